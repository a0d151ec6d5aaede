"""Writes a flight's ticks to an MCAP record."""

import base64
import json
import math
import time
from dataclasses import replace
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path

import av
from mcap.writer import Writer

from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.recording.redaction import redact_metadata
from oavat_bt.recording.topics import (
    MCAP_METADATA_NAME,
    RECORD_VERSION,
    TOPICS,
    Base64,
    CommandMessage,
    CompressedMedia,
    DecisionMessage,
    FrameInfo,
    Timestamp,
)
from oavat_bt.ui.encoding import configure_h264_encoder, convert_to_video_frame, encode_jpeg
from oavat_drivers.contract import Frame, Image

FLUSH_INTERVAL_S = 0.4
"""The file is flushed when this much has elapsed on either the flight clock or the wall clock."""
KEYFRAME_INTERVAL_FRAMES = 30


class RecordWriter:
    """A tick listener that writes an MCAP file, which stays readable up to its last flush after a crash."""

    def __init__(self, path: Path, metadata: FlightMetadata) -> None:
        self._file = path.open("xb")
        self._mcap = Writer(self._file)
        self._mcap.start(library=f"oavat-bt {version('oavat-bt')}")
        self._mcap.add_metadata(MCAP_METADATA_NAME, {"version": str(RECORD_VERSION)})
        self._channels = {
            name: self._mcap.register_channel(
                name,
                "json",
                self._mcap.register_schema(
                    topic.schema_name, "jsonschema", json.dumps(topic.schema).encode()
                ),
            )
            for name, topic in TOPICS.items()
        }
        self._now_ns = self._start_ns = round(metadata.started.timestamp() * 1e9)
        self._first_tick_time: float | None = None
        self._previous_tick: Tick | None = None
        self._encoded_frame_index: int | None = None
        self._encoder: av.VideoCodecContext | None = None
        self._image_shape: tuple[int, ...] = ()
        self._portraits: dict[str, Image] = {}
        self._flush_tick_time = self._flush_wall_time = -math.inf
        self._write_message("/briefing", redact_metadata(metadata))
        self._mcap.flush()

    def handle_tick(self, tick: Tick) -> None:
        if self._first_tick_time is None:
            self._first_tick_time = tick.time
        self._now_ns = max(self._start_ns + round((tick.time - self._first_tick_time) * 1e9), self._now_ns)
        frame = tick.observation.frame
        if frame is not None and frame.image.size and frame.index != self._encoded_frame_index:
            self._write_video_frame(frame)
        for name, portrait in tick.portraits.items():
            if portrait is not self._portraits.get(name):
                self._write_media("/portrait", name, encode_jpeg(portrait), "jpeg")
        self._write_message("/telemetry", tick.observation.telemetry)
        for operator_command in tick.operator_commands:
            self._write_message("/order", operator_command)
        for external_event in tick.external_events:
            self._write_message("/external_event", external_event)
        self._write_message("/percept", tick.percept)
        if self._previous_tick is None or tick.tree != self._previous_tick.tree:
            self._write_message("/tree", tick.tree)
        for event in tick.events:
            self._write_message("/event", replace(event, webhook=None))
        frame_info = FrameInfo(frame.time, frame.index, frame.camera) if frame else None
        intent, command, sent = map(CommandMessage.from_command, (tick.intent, tick.command, tick.sent))
        self._write_message(
            "/decision",
            DecisionMessage(
                tick.index,
                tick.time,
                tick.mode,
                tick.work_s,
                tick.faults,
                tick.route,
                frame_info,
                intent,
                command,
                sent,
                tick.wall_time,
            ),
        )
        self._previous_tick, self._portraits = tick, tick.portraits
        if (
            max(tick.time - self._flush_tick_time, time.monotonic() - self._flush_wall_time)
            >= FLUSH_INTERVAL_S
        ):
            self._mcap.flush()
            self._flush_tick_time, self._flush_wall_time = tick.time, time.monotonic()

    def close(self, summary: Summary) -> None:
        with self._file:
            self._write_message("/summary", summary)
            self._mcap.finish()

    def _write_video_frame(self, frame: Frame) -> None:
        if self._encoder is None or frame.image.shape != self._image_shape:
            self._encoder, self._image_shape = av.CodecContext.create("libx264", "w"), frame.image.shape
            self._encoder.framerate = Fraction(30)
            configure_h264_encoder(
                self._encoder,
                self._image_shape[1],
                self._image_shape[0],
                g=str(KEYFRAME_INTERVAL_FRAMES),
                crf="22",
            )
        self._encoded_frame_index = frame.index
        for packet in self._encoder.encode(
            convert_to_video_frame(frame.image, (self._now_ns - self._start_ns) / 1e9)
        ):
            self._write_media("/camera", "camera", bytes(packet), "h264")

    def _write_media(self, topic: str, frame_id: str, data: bytes, media_format: str) -> None:
        timestamp = Timestamp(*divmod(self._now_ns, 10**9))
        encoded_data = Base64(base64.b64encode(data).decode())
        self._write_message(topic, CompressedMedia(timestamp, frame_id, encoded_data, media_format))

    def _write_message(self, topic: str, message: object) -> None:
        self._mcap.add_message(
            self._channels[topic], self._now_ns, TOPICS[topic].encode(message), self._now_ns
        )
