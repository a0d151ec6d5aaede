"""Passes a live stream's compressed packets to a sink, so that it can be kept without re-encoding."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import av

from oavat_drivers.contract import VideoPacket


class PacketTap:
    """Called by a decoder, on its thread, with each packet. It does nothing until `sink` is set."""

    sink: Callable[[VideoPacket], None] | None = None

    def publish_packet(self, packet: "av.Packet[Any]", codec: av.VideoCodecContext) -> None:
        if (sink := self.sink) is None or not codec.width:
            return
        time_base = float(packet.time_base or 0)
        pts_s, dts_s = (
            None if ticks is None or not time_base else ticks * time_base
            for ticks in (packet.pts, packet.dts)
        )
        sink(
            VideoPacket(
                _convert_to_annex_b(packet, codec),
                codec.codec.canonical_name,
                (codec.width, codec.height),
                time.time(),
                codec.extradata or b"",
                pts_s,
                dts_s,
            )
        )


def _convert_to_annex_b(packet: "av.Packet[Any]", codec: av.VideoCodecContext) -> bytes:
    """Return the packet's data with start codes in place of the length prefixes that RTMP and MP4 use."""
    data = bytes(packet)
    if (codec.extradata or b"").startswith(b"\x01"):  # The version byte of an avcC or hvcC record.
        with suppress(av.FFmpegError, ValueError):  # Another codec, or a corrupt packet.
            converter = av.BitStreamFilterContext(f"{codec.codec.canonical_name}_mp4toannexb", packet.stream)
            return b"".join(map(bytes, converter.filter(av.Packet(data))))
    return data
