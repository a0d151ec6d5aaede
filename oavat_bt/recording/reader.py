"""Reads an MCAP flight record back as ticks."""

import base64
import textwrap
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from mcap.records import Channel, Message, Metadata

from oavat_bt.errors import RecordError
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.summary_accumulator import SummaryAccumulator
from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.recording.constants import EMPTY_IMAGE, RECORD_FILE_NAME
from oavat_bt.recording.mcap_stream import CorruptDataError, is_finished, read_mcap_records
from oavat_bt.recording.redaction import redact_metadata
from oavat_bt.recording.topics import MCAP_METADATA_NAME, RECORD_VERSION, TOPICS, DecisionMessage
from oavat_drivers.contract import Frame, Image, Observation, VideoPacket
from oavat_drivers.video.decoding import H264Decoder


class RecordReader:
    """Streams a complete or truncated record in constant memory.

    `path` is the MCAP file, or the output directory that contains it. At corrupt data, `read_ticks` raises
    `RecordError` or, with `allow_damage`, stops and sets `damage`.
    """

    def __init__(self, path: Path, *, allow_damage: bool = False) -> None:
        self.path = path = path / RECORD_FILE_NAME if path.is_dir() else path
        self._allow_damage = allow_damage
        self.damage: str | None = None
        try:
            with closing(self._read_messages()) as messages:
                _, metadata = next(messages, ("", None))
        except CorruptDataError:
            metadata = None
        if not isinstance(metadata, FlightMetadata):
            raise RecordError(
                f"'{path}' is not a flight record from oavat, or is damaged or truncated before its metadata."
            )
        self.metadata = redact_metadata(metadata)  # Records of version 0.1.0 contain the paths of URLs.
        self._accumulator, self._summary = SummaryAccumulator(self.metadata), None

    @property
    def is_complete(self) -> bool:
        """Whether the record reaches the end of its flight. Valid once `read_ticks` has been exhausted."""
        return self._summary is not None

    @property
    def summary(self) -> Summary:
        """The recorded summary or, for an incomplete record, one computed from its ticks.

        It is valid only after `read_ticks` has been exhausted.
        """
        reason = self.damage or "truncated before the end of the flight"
        return self._summary or replace(self._accumulator.summary, reason=f"The record is {reason}")

    def read_ticks(self, *, decode_images: bool = True) -> Iterator[Tick]:
        """Yield every complete tick. With `decode_images` false, images are empty, which is much faster."""
        self._accumulator, self._summary = SummaryAccumulator(self.metadata), None
        try:
            yield from self._decode_ticks(decode_images)
            with self.path.open("rb") as file:
                if not self.is_complete and is_finished(file):
                    raise CorruptDataError("the summary is missing")
        except (av.FFmpegError, cv2.error, KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, CorruptDataError) else "a message is invalid or missing"
            self.damage = f"damaged after {self._accumulator.summary.ticks} ticks ({cause})"
            if not self._allow_damage:
                raise RecordError(
                    f"'{self.path}' is {self.damage}. `oavat report` shows the flight up to there."
                ) from error

    def read_video_packets(self) -> Iterator[VideoPacket]:
        """Yield the recorded H.264 packets, timed by the record's clock. Damage is handled as for ticks."""
        data, time_s = b"", 0.0
        try:
            for topic, message in self._read_messages():
                if topic == "/camera":
                    data, time_s = (
                        base64.b64decode(message.data),
                        message.timestamp.sec + message.timestamp.nsec / 1e9,
                    )
                elif data and isinstance(message, DecisionMessage) and message.frame:
                    width, height = message.frame.camera.width, message.frame.camera.height
                    yield VideoPacket(data, "h264", (width + width % 2, height + height % 2), time_s)
                    data = b""
        except ValueError as error:
            self.damage = "damaged within its video"
            if not self._allow_damage:
                raise RecordError(f"'{self.path}' is {self.damage}.") from error

    def _decode_ticks(self, decode_images: bool) -> Iterator[Tick]:
        decoder = H264Decoder()
        image, portraits = EMPTY_IMAGE, dict[str, Image]()
        latest_messages: dict[str, Any] = {}
        tick_messages: dict[str, list[Any]] = {"/order": [], "/external_event": [], "/event": []}
        for topic, message in self._read_messages(skipped_topic="" if decode_images else "/camera"):
            if topic == "/camera":
                if decoded_images := decoder.decode_packet(base64.b64decode(message.data)):
                    image = decoded_images[-1]
            elif topic == "/portrait":
                portrait = cv2.imdecode(
                    np.frombuffer(base64.b64decode(message.data), np.uint8), cv2.IMREAD_COLOR_RGB
                )
                portraits = portraits | {message.frame_id: np.asarray(portrait, np.uint8)}
            elif topic == "/summary":
                self._summary = message
            elif topic in tick_messages:
                tick_messages[topic].append(message)
            elif isinstance(message, DecisionMessage):
                tick = _assemble_tick(message, latest_messages, tick_messages, image, portraits)
                tick_messages = {topic: [] for topic in tick_messages}
                self._accumulator.add_tick(tick)
                yield tick
            else:
                latest_messages[topic] = message

    def _read_messages(self, skipped_topic: str = "") -> Generator[tuple[str, Any], None, None]:
        """Yield (topic, message) in file order, up to the end of the file. Raises `CorruptDataError`."""
        topics: dict[int, str] = {}
        with self.path.open("rb") as file:
            for entry in read_mcap_records(file):
                if isinstance(entry, Metadata) and entry.name == MCAP_METADATA_NAME:
                    self._check_version(entry.metadata.get("version"))
                elif isinstance(entry, Channel) and entry.topic in TOPICS and entry.topic != skipped_topic:
                    topics[entry.id] = entry.topic
                elif isinstance(entry, Message) and (topic := topics.get(entry.channel_id)):
                    yield topic, _decode_message(topic, entry.data)

    def _check_version(self, version: str | None) -> None:
        if version != str(RECORD_VERSION):
            raise RecordError(
                f"'{self.path}' is a record of version {textwrap.shorten(str(version), 20)}. "
                f"This oavat reads version {RECORD_VERSION}."
            )


def _decode_message(topic: str, data: bytes) -> Any:
    with suppress(ValueError):
        if (message := TOPICS[topic].decode(data)) is not None:
            return message
    raise CorruptDataError(f"an invalid {topic} message")


def _assemble_tick(
    decision: DecisionMessage,
    latest_messages: dict[str, Any],
    tick_messages: dict[str, list[Any]],
    image: Image,
    portraits: dict[str, Image],
) -> Tick:
    frame = None
    if frame_info := decision.frame:
        # The crop removes the padding that H.264 needs for an odd width or height.
        frame = Frame(
            image[: frame_info.camera.height, : frame_info.camera.width],
            frame_info.time,
            frame_info.index,
            frame_info.camera,
        )
    intent, command, sent = (
        message.command if message else None for message in (decision.intent, decision.command, decision.sent)
    )
    return Tick(
        index=decision.index,
        observation=Observation(decision.time, frame, latest_messages["/telemetry"]),
        operator_commands=tuple(tick_messages["/order"]),
        percept=latest_messages["/percept"],
        mode=decision.mode,
        tree=latest_messages["/tree"],
        route=decision.route,
        intent=intent,
        faults=decision.faults,
        command=command,
        sent=sent,
        events=tuple(tick_messages["/event"]),
        work_s=decision.work_s,
        wall_time=decision.wall_time,
        portraits=portraits,
        external_events=tuple(tick_messages["/external_event"]),
    )
