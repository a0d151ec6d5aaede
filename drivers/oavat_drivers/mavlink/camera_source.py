"""Camera sources for the MAVLink driver: the interface, and the aircraft's live video stream."""

import io
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from urllib.parse import urlsplit

import av

from oavat_drivers.contract import Frame, Image, VideoPacket
from oavat_drivers.errors import DriverError
from oavat_drivers.geometry import Camera
from oavat_drivers.mavlink.checks import MAX_GIMBAL_YAW_RAD
from oavat_drivers.mavlink.config import MavlinkConfig
from oavat_drivers.supervisor import LinkReport
from oavat_drivers.video.decoding import DecodedImages, decode_container
from oavat_drivers.video.live import LiveVideo
from oavat_drivers.video.packet_tap import PacketTap
from oavat_drivers.video.sources import STREAM_DATA_TIMEOUT_S, STREAM_OPTIONS, open_video
from oavat_drivers.video.urls import redact_url

FRAME_WAIT_S = 0.08
SDP_TEMPLATE = "v=0\nc=IN IP4 {host}\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n"
REPORT_HISTORY_LENGTH = 60
NOMINAL_FRAME_RATE_HZ = 30.0


class CameraSource(ABC):
    """Supplies frames with their capture time and camera geometry."""

    @abstractmethod
    def wait_for_image(self) -> None:
        """Block until the next image is available, for at most `FRAME_WAIT_S`."""

    @abstractmethod
    def get_frame(self, report: LinkReport, now: float) -> Frame | None:
        """Return the newest valid frame, or None if there is none yet. `now` is on the driver's clock."""

    @abstractmethod
    def close(self) -> None: ...

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:  # noqa: B027
        """See `Driver.set_packet_sink`. Only a live stream has packets."""

    def get_metrics(self) -> dict[str, float]:
        """Return ground-truth metrics for `Driver.score`. Only a simulated source has any."""
        return {}


class CameraGeometryEstimator:
    """Estimates the camera pitch at an image's capture time from recent link reports."""

    def __init__(self, options: MavlinkConfig) -> None:
        self._options = options
        self._reports: deque[LinkReport] = deque(maxlen=REPORT_HISTORY_LENGTH)

    def add_report(self, report: LinkReport) -> None:
        self._reports.append(report)

    def estimate_camera(self, image: Image, capture_time: float) -> Camera | None:
        """Return the camera at `capture_time`, or None if the gimbal yaw exceeded `MAX_GIMBAL_YAW_RAD`."""
        details = min(
            reversed(self._reports), key=lambda report: abs(report.telemetry.time - capture_time)
        ).details
        if abs(details.get("gimbal_yaw", 0.0)) > MAX_GIMBAL_YAW_RAD:
            return None
        height, width = image.shape[:2]
        fixed_pitch = math.radians(self._options.pitch) - (
            0.0 if self._options.stabilised else details["body_pitch"]
        )
        pitch = details.get("gimbal_pitch", fixed_pitch)
        is_levelled = self._options.stabilised or "gimbal_pitch" in details
        roll = 0.0 if is_levelled else details.get("body_roll", 0.0) * math.cos(pitch)
        return Camera(width, height, math.radians(self._options.field_of_view), pitch, roll)


class StreamCameraSource(CameraSource):
    """Reads a live stream or camera. Capture time is arrival time minus `options.video_delay`."""

    def __init__(self, options: MavlinkConfig) -> None:
        self._video = _open_live_video(options)
        self._camera_geometry = CameraGeometryEstimator(options)
        self._delay_s = options.video_delay
        self._video_frame = self._video.read()
        self._frame: Frame | None = None

    def wait_for_image(self) -> None:
        if self._video.wait_for_frame(FRAME_WAIT_S):
            self._video_frame = self._video.read()

    def get_frame(self, report: LinkReport, now: float) -> Frame | None:
        video_frame = self._video_frame
        self._camera_geometry.add_report(report)
        if self._frame is None or video_frame.index != self._frame.index:
            capture_time = now - (self._video.get_time() - video_frame.time) - self._delay_s
            capture_time = max(capture_time, self._frame.time) if self._frame else capture_time
            if camera := self._camera_geometry.estimate_camera(video_frame.image, capture_time):
                self._frame = Frame(video_frame.image, capture_time, video_frame.index, camera)
        return self._frame

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:
        self._video.packet_tap.sink = sink

    def close(self) -> None:
        self._video.close()


def _open_live_video(options: MavlinkConfig) -> LiveVideo:
    source = options.video
    if not (isinstance(source, str) and source.startswith("rtp://")):
        video = open_video(source, timeout_s=options.timeout)
        if isinstance(video, LiveVideo):
            return video
        video.close()
        raise DriverError("driver.video is a recording; expected a live stream or a camera.")
    packet_tap = PacketTap()
    video = LiveVideo(
        _open_rtp_stream(source, options.timeout, packet_tap),
        lambda: _open_rtp_stream(source, STREAM_DATA_TIMEOUT_S, packet_tap),
        NOMINAL_FRAME_RATE_HZ,
        packet_tap,
    )
    if not video.wait_for_frame(options.timeout):
        video.close()
        raise DriverError(
            f"No image received at {redact_url(source)} within {options.timeout:g} s. "
            "Check that H.264 is sent there."
        )
    return video


def _open_rtp_stream(url: str, timeout_s: float, packet_tap: PacketTap) -> DecodedImages:
    """Open H.264 over RTP. Raw RTP does not identify its codec, so FFmpeg is given an SDP description."""
    try:
        host, port = urlsplit(url).hostname, urlsplit(url).port
        if not (host and port):
            raise ValueError("expected rtp://ADDRESS:PORT, such as rtp://0.0.0.0:5600")
        sdp_file = io.BytesIO(SDP_TEMPLATE.format(host=host, port=port).encode())
        ffmpeg_options = STREAM_OPTIONS | {
            "protocol_whitelist": "rtp,udp",
            "localaddr": host,
            "max_delay": "50000",
        }
        return decode_container(
            av.open(sdp_file, "r", "sdp", ffmpeg_options, timeout=(timeout_s, STREAM_DATA_TIMEOUT_S)),
            packet_tap,
        )
    except (av.FFmpegError, ValueError) as error:
        raise DriverError(
            f"Cannot read video at {redact_url(url)} ({error}). Check that H.264 is sent there."
        ) from None
