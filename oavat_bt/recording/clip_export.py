"""Export of a flight's video without annotations, whole or as a steadied crop round a target."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from oavat_bt.errors import RecordError
from oavat_bt.recording.constants import CAMERA_STREAM_FILE_NAME
from oavat_bt.recording.crop_window import ShiftEstimator, plan_crop_window
from oavat_bt.recording.packet_muxer import PacketMuxer, read_start_time
from oavat_bt.recording.reader import RecordReader
from oavat_bt.ui.encoding import TIME_BASE, configure_h264_encoder, convert_to_video_frame
from oavat_drivers.contract import Image
from oavat_drivers.video.decoding import ContainerDecoder
from oavat_skills.spelling import format_suggestion

CLIP_OPTIONS = {"movflags": "faststart"}
CLIP_ENCODER_OPTIONS = {"preset": "veryfast", "tune": "film", "crf": "18"}


@dataclass(frozen=True)
class CleanVideo:
    """An MP4 file from a `PacketMuxer`."""

    path: Path
    is_camera_stream: bool
    """If true, its clock is the wall clock. Otherwise it is the record's."""


def prepare_clean_video(record: RecordReader, scratch_directory: Path) -> CleanVideo:
    """Return the run's camera stream or, without one, the record's video copied into `scratch_directory`."""
    if (
        record.path.stem == "flight"
        and (stream_path := record.path.with_name(CAMERA_STREAM_FILE_NAME)).exists()
    ):
        return CleanVideo(stream_path, is_camera_stream=True)
    path = scratch_directory / "record-video.mp4"
    with closing(PacketMuxer(path)) as muxer:
        for packet in record.read_video_packets():
            muxer.write_packet(packet, packet.arrival_time, packet.arrival_time)
    if muxer.start_time is None:
        raise RecordError(f"'{record.path}' contains no video.")
    return CleanVideo(path, is_camera_stream=False)


def copy_video(video: CleanVideo, output_path: Path) -> None:
    """Copy the packets to an ordinary MP4 file, without re-encoding."""
    with (
        av.open(str(video.path.absolute())) as source,
        av.open(str(output_path), "w", "mp4", CLIP_OPTIONS) as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)


def write_cropped_video(
    record: RecordReader,
    video: CleanVideo,
    output_path: Path,
    aspect_ratio: float,
    target: str | None,
    on_progress: Callable[[int, int | None], None] = lambda completed, total: None,
) -> None:
    """Encode a window of `aspect_ratio` (width / height) that follows `target`, by default the first seen.

    `on_progress` receives the completed and total frame counts of both passes over the video.
    """
    box_times, boxes = _read_target_boxes(record, video, target)
    shift_estimator, frame_times = ShiftEstimator(), list[float]()
    for time_s, image in _decode_images(video):
        frame_times.append(time_s)
        shift_estimator.add_image(image)
        on_progress(len(frame_times), None)
    if not frame_times:
        raise RecordError(f"'{video.path}' contains no frame that can be decoded.")
    image_size = image.shape[1], image.shape[0]
    frame_boxes = np.column_stack([np.interp(frame_times, box_times, column) for column in boxes.T])
    window = plan_crop_window(
        np.array(frame_times),
        frame_boxes * np.tile(image_size, 2),
        shift_estimator.offsets,
        image_size,
        aspect_ratio,
    )
    with av.open(str(output_path), "w", "mp4", CLIP_OPTIONS) as output:
        stream = output.add_stream("libx264", rate=Fraction(30))
        stream.time_base = TIME_BASE
        configure_h264_encoder(stream.codec_context, window.size[0], window.size[1], **CLIP_ENCODER_OPTIONS)
        for index, (time_s, image) in enumerate(_decode_images(video)):
            transform = np.column_stack([np.eye(2), -window.corners[index]])
            crop = cv2.warpAffine(
                image, transform, window.size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            )
            output.mux(
                stream.encode(convert_to_video_frame(np.asarray(crop, np.uint8), time_s - frame_times[0]))
            )
            on_progress(len(frame_times) + index + 1, 2 * len(frame_times))
        output.mux(stream.encode())


def _decode_images(video: CleanVideo) -> Iterator[tuple[float, Image]]:
    """Yield each image with its time on the video's clock. Times increase by at least a millisecond."""
    with av.open(str(video.path.absolute())) as container:
        try:
            start_time, previous_time = read_start_time(container), -math.inf
        except ValueError:
            raise RecordError(f"'{video.path}' is not the stream that the flight wrote.") from None
        decoder = ContainerDecoder(container)
        for frame in decoder.decode_frames():
            previous_time = max(start_time + (decoder.get_timestamp(frame) or 0.0), previous_time + 0.001)
            yield previous_time, decoder.convert_frame(frame)


def _read_target_boxes(
    record: RecordReader, video: CleanVideo, target: str | None
) -> tuple[list[float], NDArray[np.float64]]:
    """Return the times on the video's clock, and the boxes (x, y, w, h) as fractions of the image size."""
    metadata = record.metadata
    if target is not None and target not in metadata.targets:
        raise RecordError(f"{target!r} is not a target. {format_suggestion(target, metadata.targets)}")
    times, boxes, first_tick_time, last_frame_index = [], [], None, None
    for tick in record.read_ticks(decode_images=False):
        first_tick_time = tick.time if first_tick_time is None else first_tick_time
        if (frame := tick.observation.frame) is None or frame.index == last_frame_index:
            continue
        last_frame_index = frame.index
        visible_boxes = {name: state.box for name, state in tick.percept.targets.items() if state.box}
        target = target or next(iter(visible_boxes), None)
        if target and (box := visible_boxes.get(target)):
            if video.is_camera_stream and tick.wall_time:
                times.append(tick.wall_time - tick.work_s)
            else:
                times.append(metadata.started.timestamp() + tick.time - first_tick_time)
            boxes.append(np.divide(box, np.tile((frame.camera.width, frame.camera.height), 2)))
    if not boxes:
        raise RecordError(
            f"{target or 'A target'} is never in view in '{record.path}'. Export it without --crop."
        )
    return times, np.array(boxes)
