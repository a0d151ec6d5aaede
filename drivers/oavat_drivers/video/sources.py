"""Opening a video source by its path, URL or webcam index."""

import time
from pathlib import Path

import av
from av.container import InputContainer

from oavat_drivers.errors import DriverError
from oavat_drivers.video.base import VideoError, VideoSource
from oavat_drivers.video.decoding import PIXEL_LIMIT_OPTIONS, decode_container, select_video_stream
from oavat_drivers.video.file import VideoFile
from oavat_drivers.video.image_directory import ImageDirectory
from oavat_drivers.video.live import RETRY_INTERVAL_S, LiveVideo
from oavat_drivers.video.packet_tap import PacketTap
from oavat_drivers.video.urls import redact_url
from oavat_drivers.video.webcam import connect_webcam

CONNECT_TIMEOUT_S = 5.0
STREAM_DATA_TIMEOUT_S = 2.0
"""A stream that sends no data for this long is reconnected."""

STREAM_OPTIONS = {
    "analyzeduration": "200000",  # Microseconds. FFmpeg's default delays the first frame by 5 s.
    "fpsprobesize": "0",
    "overrun_nonfatal": "1",
    "rtsp_flags": "prefer_tcp",
}

TEXT_FORMATS = ("tty", "bin")
"""FFmpeg demuxers that would render a text file as video."""


def open_video(source: Path | str | int, *, frame_rate: float = 30.0, timeout_s: float = 10.0) -> VideoSource:
    """Open a file or directory (`Path`), a URL (`str`) or a webcam (`int`). Raises `DriverError` on failure.

    `frame_rate` applies to sources that report none. A live source must deliver a frame within `timeout_s`.
    """
    if isinstance(source, Path):
        if source.is_dir():
            return ImageDirectory(source, frame_rate)
        return open_video_file(source, frame_rate)

    deadline = time.monotonic() + timeout_s
    if isinstance(source, int):
        name = f"webcam {source}"
        video = LiveVideo(connect_webcam(source), lambda: connect_webcam(source), frame_rate)
    else:
        name = redact_url(source)
        container = _connect_with_retries(source, deadline)
        if container.duration:
            return VideoFile(container, name, frame_rate)
        stream = select_video_stream(container)
        rate = float((stream and stream.average_rate) or frame_rate)
        packet_tap = PacketTap()
        video = LiveVideo(
            decode_container(container, packet_tap),
            lambda: decode_container(_open_container(source, CONNECT_TIMEOUT_S), packet_tap),
            rate,
            packet_tap,
        )
    if not video.wait_for_frame(max(deadline - time.monotonic(), RETRY_INTERVAL_S)):
        video.close()
        raise DriverError(
            f"No frame arrived from {name} within {timeout_s:g} s. Check that it is sending video."
        )
    return video


def open_video_file(path: Path, frame_rate: float = 30.0) -> VideoFile:
    """Open a video file. Raises `VideoError` on failure. `frame_rate` applies if the file reports none."""
    return VideoFile(_open_container(path.absolute(), CONNECT_TIMEOUT_S), str(path), frame_rate)


def _connect_with_retries(url: str, deadline: float) -> InputContainer:
    """Retry until `deadline` (monotonic seconds), since a camera refuses connections while it boots."""
    while True:
        try:
            return _open_container(
                url, min(CONNECT_TIMEOUT_S, max(deadline - time.monotonic(), RETRY_INTERVAL_S))
            )
        except DriverError as error:
            is_transient = isinstance(error.__context__, ConnectionError | TimeoutError | av.ExitError)
            if not is_transient or time.monotonic() + RETRY_INTERVAL_S >= deadline:
                raise
        time.sleep(RETRY_INTERVAL_S)


def _open_container(source: Path | str, timeout_s: float) -> InputContainer:
    try:
        if isinstance(source, Path):
            name = str(source)
            container = av.open(name, options=PIXEL_LIMIT_OPTIONS)
        else:
            name = redact_url(source)
            timeouts = timeout_s, STREAM_DATA_TIMEOUT_S
            container = av.open(source, options=STREAM_OPTIONS, timeout=timeouts)
    except av.FFmpegError as error:
        cause = "timed out waiting for data" if isinstance(error, av.ExitError) else error.strerror
        # Do not chain FFmpeg's error: its message contains the URL's password.
        raise VideoError(f"'{name}' cannot be opened as video: {cause}.") from None
    if select_video_stream(container) is None or container.format.name in TEXT_FORMATS:
        container.close()
        raise VideoError(f"'{name}' contains no video stream.")
    return container
