"""Writes compressed H.264 or H.265 packets to an MP4 file, without decoding them."""

import re
from fractions import Fraction
from pathlib import Path

import av

from oavat_bt.ui.encoding import TIME_BASE
from oavat_drivers.contract import VideoPacket

MP4_OPTIONS = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "500000", "flush_packets": "1"}
"""Fragments keep the file playable after a crash. The header waits for the first packet's parameter sets."""
NAL_HEADER_PATTERN = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)
START_CODES = (b"\x00\x00\x01", b"\x00\x00\x00\x01")
CODEC_NAMES = ("h264", "hevc")


class PacketMuxer:
    """Starts the file at the first key frame, at time 0, and stores `start_time` as its comment."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stream: av.stream.Stream | None = None
        self._last_dts = -1
        self.start_time: float | None = None
        """The decoding time of the first packet that was written, in seconds."""

    def write_packet(self, packet: VideoPacket, pts_s: float, dts_s: float) -> None:
        """Write `packet` with these timestamps. Raises ValueError if its format is not supported."""
        if packet.codec_name not in CODEC_NAMES:
            raise ValueError(f"the stream is {packet.codec_name}; expected H.264 or H.265")
        is_keyframe, data = _is_keyframe(packet), packet.data
        if self._stream is None or self.start_time is None:
            if not is_keyframe:
                return
            self.start_time, data = dts_s, packet.extradata * packet.extradata.startswith(START_CODES) + data
            self._container = av.open(str(self._path.absolute()), "w", "mp4", options=MP4_OPTIONS)
            self._container.metadata["comment"] = f"{dts_s:.3f}"
            width, height = packet.size
            self._stream = self._container.add_mux_stream(
                packet.codec_name, Fraction(30), width=width, height=height
            )
            self._stream.time_base = TIME_BASE
        output_packet = av.Packet(data)
        output_packet.stream, output_packet.time_base = self._stream, TIME_BASE
        output_packet.dts = self._last_dts = max(
            round((dts_s - self.start_time) / TIME_BASE), self._last_dts + 1
        )
        output_packet.pts = max(round((pts_s - self.start_time) / TIME_BASE), self._last_dts)
        output_packet.duration, output_packet.is_keyframe = round(1 / (30 * TIME_BASE)), is_keyframe
        self._container.mux(output_packet)

    def close(self) -> None:
        if self._stream is not None:
            self._container.close()


def read_start_time(container: av.container.InputContainer) -> float:
    """Return the `start_time` of the `PacketMuxer` that wrote `container`. Raises ValueError without one."""
    return float(container.metadata.get("comment", ""))


def _is_keyframe(packet: VideoPacket) -> bool:
    """Whether the packet has an IDR or IRAP picture, or the parameter sets from which decoding can start."""
    headers = [header[0] for header in NAL_HEADER_PATTERN.findall(packet.data)]
    if packet.codec_name == "h264":
        return any(header & 0x1F in (5, 7) for header in headers)
    return any(16 <= header >> 1 <= 23 for header in headers)
