"""Decoding of compressed video to RGB images, through PyAV."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from oavat_drivers.contract import Image
from oavat_drivers.video.bit_depth import MAX_PIXEL_COUNT
from oavat_drivers.video.display import DisplayConverter
from oavat_drivers.video.packet_tap import PacketTap

DecodedImages = Generator[tuple[Image, float | None], None, None]
"""Yields each image with its presentation timestamp in seconds, or None if the source has none."""


PIXEL_LIMIT_OPTIONS = {"max_pixels": str(MAX_PIXEL_COUNT)}
FORMATS_WITHOUT_PTS = ("avi", "asf")
"""Containers that store only decoding timestamps. FFmpeg's guess of the PTS is wrong with B-frames."""


class H264Decoder:
    """Decoder for H.264 data without a container. It uses one thread, since frame threading adds latency."""

    def __init__(self, packet_tap: PacketTap | None = None) -> None:
        self._packet_tap = packet_tap or PacketTap()
        self._codec = av.CodecContext.create("h264", "r")
        self._codec.thread_count = 1
        self._converter = DisplayConverter()

    def decode_packet(self, data: bytes) -> list[Image]:
        """Decode one complete packet to RGB images at their own size. Raises `av.FFmpegError` if corrupt."""
        return [
            cast(Image, frame.to_ndarray(format="rgb24")) for frame in self._codec.decode(av.Packet(data))
        ]

    def decode_chunk(self, data: bytes) -> Iterator[Image]:
        """Parse the next bytes of a stream, and yield the RGB images that they complete.

        Every image has the size of the stream's first. Packets that cannot be decoded are skipped: they are
        normal before the first key frame and on a lossy link.
        """
        for packet in self._codec.parse(data):
            self._packet_tap.publish_packet(packet, self._codec)
            with suppress(av.FFmpegError):
                for frame in self._codec.decode(packet):
                    yield self._converter.convert_frame(frame)


class ContainerDecoder:
    """Decodes a container's main video stream. Corrupt packets are skipped and counted."""

    def __init__(self, container: InputContainer, packet_tap: PacketTap | None = None) -> None:
        self._packet_tap = packet_tap or PacketTap()
        stream = select_video_stream(container)
        assert stream is not None, "the caller checks that there is a video stream"
        self._container, self.stream = container, stream
        stream.codec_context.options = {**PIXEL_LIMIT_OPTIONS}
        self._converter = DisplayConverter()
        # A container's pixel aspect ratio overrides the codec's, which can change within a stream.
        is_overridden = stream.sample_aspect_ratio != stream.codec_context.sample_aspect_ratio
        self._container_aspect_ratio = stream.sample_aspect_ratio if is_overridden else None
        self.error_count = 0
        """Errors after the first frame. Earlier ones are normal if a stream starts between key frames."""
        self.demuxed_until_s = 0.0
        """The latest end time of any packet so far."""

    def decode_frames(self) -> Generator[av.VideoFrame, None, None]:
        """Yield frames in presentation order until the end of the data, and then close the container."""
        has_frame = False
        with self._container:
            for packet in self._demux_packets():
                try:
                    for frame in self.stream.decode(packet):
                        self.error_count += has_frame and bool(frame.is_corrupt or frame.decode_error_flags)
                        has_frame = True
                        yield frame
                except av.FFmpegError:
                    self.error_count += has_frame

    def convert_frame(self, frame: av.VideoFrame) -> Image:
        """Return the image of the latest decoded frame, as a player displays it."""
        aspect_ratio = self._container_aspect_ratio or self.stream.codec_context.sample_aspect_ratio
        return self._converter.convert_frame(frame, float(aspect_ratio or 1))

    def get_timestamp(self, frame: av.VideoFrame) -> float | None:
        """Return the presentation time of `frame` in seconds, or None if it is unknown."""
        ticks = frame.dts if self._container.format.name in FORMATS_WITHOUT_PTS else frame.pts
        return None if ticks is None or not self.stream.time_base else ticks * float(self.stream.time_base)

    def _demux_packets(self) -> "Iterator[av.Packet[Any] | None]":
        """Yield the video packets, and then None to flush the decoder."""
        # Matroska declares only the duration of its longest stream, so the others' packets are timed too.
        streams = () if "matroska" in self._container.format.name else (self.stream,)
        try:
            for packet in self._container.demux(*streams):
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_s = (ticks + (packet.duration or 0)) * float(packet.time_base or 0)
                    self.demuxed_until_s = max(self.demuxed_until_s, end_s)
                if packet.size and packet.stream_index == self.stream.index:
                    self._packet_tap.publish_packet(packet, self.stream.codec_context)
                    yield packet
        except av.FFmpegError:
            self.error_count += 1
        yield None


def select_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Return the main video stream: never cover art, and a thumbnail or preview only if there is no other."""
    return max(
        (
            stream
            for stream in container.streams.video
            if stream.codec_context is not None and not stream.disposition & Disposition.attached_pic
        ),
        key=lambda stream: (
            stream.frames != 1,
            bool(stream.disposition & Disposition.default),
            stream.codec_context.width * stream.codec_context.height,
        ),
        default=None,
    )


def decode_container(container: InputContainer, packet_tap: PacketTap | None = None) -> DecodedImages:
    """Yield the images of a live stream until its connection fails, and then close `container`."""
    decoder = ContainerDecoder(container, packet_tap)
    with closing(decoder.decode_frames()) as frames, suppress(av.FFmpegError):
        for frame in frames:
            yield decoder.convert_frame(frame), decoder.get_timestamp(frame)
