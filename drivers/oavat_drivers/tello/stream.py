"""Receiver for the Tello's video: raw H.264 in UDP datagrams.

djitellopy's reader is not used: it starts with a black frame, has no timestamps, and stops at the first
corrupt packet.
"""

import socket
import time
from contextlib import suppress

import av

from oavat_drivers.errors import DriverError
from oavat_drivers.tello.config import TelloConfig
from oavat_drivers.tello.ports import MAX_DATAGRAM_BYTES, bind_udp_socket
from oavat_drivers.video.decoding import DecodedImages, H264Decoder
from oavat_drivers.video.live import LiveVideo
from oavat_drivers.video.packet_tap import PacketTap

FRAME_RATE_HZ = 30.0
RECEIVE_BUFFER_BYTES = 1 << 20
RECEIVE_TIMEOUT_S = 0.5
FIRST_IMAGE_TIMEOUT_S = 10.0


class TelloVideoStream(LiveVideo):
    """Live video from `options.video_port`. Datagrams from hosts other than `options.host` are ignored."""

    def __init__(self, options: TelloConfig) -> None:
        self._options = options
        self._socket = bind_udp_socket(options.host, options.video_port, "video")
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        self._socket.settimeout(RECEIVE_TIMEOUT_S)
        packet_tap = PacketTap()
        self._decoder = H264Decoder(packet_tap)
        self._has_received_data = False
        super().__init__(self._receive_images(), self._receive_images, FRAME_RATE_HZ, packet_tap)

    def wait_for_first_image(self) -> None:
        """Block until an image is decoded. Raises `DriverError` after `FIRST_IMAGE_TIMEOUT_S`."""
        if self.wait_for_frame(FIRST_IMAGE_TIMEOUT_S):
            return
        cause = "the received data could not be decoded" if self._has_received_data else "no data received"
        raise DriverError(
            f"No video from the Tello after {FIRST_IMAGE_TIMEOUT_S:g} s: {cause}. Allow inbound UDP port "
            f"{self._options.video_port} in your firewall, move nearer, or restart the Tello. "
            f"The decoder is PyAV {av.__version__}."
        )

    def close(self) -> None:
        super().close()
        self._socket.close()

    def _receive_images(self) -> DecodedImages:
        """Yield images until none arrives for `RECEIVE_TIMEOUT_S`. Decoder state persists between calls."""
        deadline = time.perf_counter() + RECEIVE_TIMEOUT_S
        with suppress(OSError):
            while time.perf_counter() < deadline:
                data, (sender, _) = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
                if data and sender == str(self._options.host):
                    self._has_received_data = True
                    for image in self._decoder.decode_chunk(data):
                        yield image, None
                        deadline = time.perf_counter() + RECEIVE_TIMEOUT_S
