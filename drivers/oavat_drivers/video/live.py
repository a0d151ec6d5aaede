"""A live video source that keeps only its latest frame."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from oavat_drivers.errors import DriverError
from oavat_drivers.video.base import VideoFrame, VideoSource
from oavat_drivers.video.decoding import DecodedImages
from oavat_drivers.video.packet_tap import PacketTap

READ_TIMEOUT_S = 0.08
"""Leaves a margin below the 0.1 s that `Driver.observe` may block."""
RETRY_INTERVAL_S = 0.2
CLOSE_TIMEOUT_S = 6.0
"""Longer than any single connection attempt or read."""


class LiveVideo(VideoSource):
    """Decodes continuously on a background thread, so that a slow consumer never lags behind the camera.

    Frames are timestamped on arrival. When the source ends or times out, `reconnect` is retried until it
    stops raising `DriverError`. Meanwhile the last frame keeps its timestamp, so consumers can detect that it
    is stale.
    """

    def __init__(
        self,
        decoded_images: DecodedImages,
        reconnect: Callable[[], DecodedImages],
        frame_rate: float,
        packet_tap: PacketTap | None = None,
    ) -> None:
        self.packet_tap = packet_tap or PacketTap()
        """The tap that the decoder of `decoded_images` publishes to, if it decodes a compressed stream."""
        self.frame_rate = frame_rate
        self._start_time = time.perf_counter()
        self._frame_condition = threading.Condition()
        self._latest_frame: VideoFrame | None = None
        self._last_read_frame: VideoFrame | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._run_receiver, args=(decoded_images, reconnect), name="video", daemon=True
        )
        self._thread.start()

    def get_time(self) -> float:
        """Return the source's clock: seconds since it was opened."""
        return time.perf_counter() - self._start_time

    def wait_for_frame(self, timeout_s: float) -> bool:
        """Block until an unread frame is available. Returns False if `timeout_s` expires first."""
        with self._frame_condition:
            return self._frame_condition.wait_for(
                lambda: self._latest_frame is not self._last_read_frame, timeout_s
            )

    def read(self) -> VideoFrame:
        """Return the latest frame, which repeats if no new one arrives within `READ_TIMEOUT_S`."""
        self.wait_for_frame(READ_TIMEOUT_S)
        self._last_read_frame = frame = self._latest_frame
        if frame is None:
            raise DriverError("The live video source has not delivered a frame yet.")
        return frame

    def close(self) -> None:
        self._closed.set()
        self._thread.join(CLOSE_TIMEOUT_S)

    def _run_receiver(self, decoded_images: DecodedImages, reconnect: Callable[[], DecodedImages]) -> None:
        self._receive_frames(decoded_images)
        while not self._closed.wait(RETRY_INTERVAL_S):
            with suppress(DriverError):
                self._receive_frames(reconnect())

    def _receive_frames(self, decoded_images: DecodedImages) -> None:
        with closing(decoded_images):
            for image, _ in decoded_images:
                with self._frame_condition:
                    index = 0 if self._latest_frame is None else self._latest_frame.index + 1
                    self._latest_frame = VideoFrame(image, self.get_time(), index)
                    self._frame_condition.notify_all()
                if self._closed.is_set():
                    return
