"""Keeps the camera's own compressed stream during a flight."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from queue import Full, Queue
from threading import Thread

from oavat_bt.flight.operator_commands import describe_error
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import Tick
from oavat_bt.recording.packet_muxer import PacketMuxer
from oavat_drivers.contract import VideoPacket

MAX_QUEUED_PACKETS = 600
MAX_CLOCK_ERROR_S = 0.5
"""A packet that arrives this far from its predicted time follows a gap or a reconnection."""
INITIAL_INTERVAL_S = 1 / 30
TIME_GAIN = 0.1
INTERVAL_GAIN = 0.005
"""The gains of the alpha-beta filter that removes network jitter from arrival times."""


class PacketClock:
    """Gives packets evenly spaced timestamps on the wall clock."""

    def __init__(self) -> None:
        self._time, self._interval_s, self._source_offset_s = 0.0, INITIAL_INTERVAL_S, 0.0

    def compute_timestamps(self, packet: VideoPacket) -> tuple[float, float]:
        """Return the presentation and decoding times, from the source's timestamps if it has any."""
        if packet.pts_s is not None:
            dts_s = packet.pts_s if packet.dts_s is None else packet.dts_s
            if abs(dts_s + self._source_offset_s - packet.arrival_time) > MAX_CLOCK_ERROR_S:
                self._source_offset_s = packet.arrival_time - dts_s
            return packet.pts_s + self._source_offset_s, dts_s + self._source_offset_s
        error_s = packet.arrival_time - (self._time + self._interval_s)
        if abs(error_s) > MAX_CLOCK_ERROR_S:
            self._time = packet.arrival_time
        else:
            self._time += self._interval_s + TIME_GAIN * error_s
            self._interval_s += INTERVAL_GAIN * error_s
        return self._time, self._time


class CameraStreamWriter:
    """Writes the packets that `add_packet` receives to an MP4 file, on its own thread.

    It is a tick listener only so that it is closed with the flight. A failure is a warning.
    """

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn = path, warn
        self._queue: Queue[VideoPacket | None] = Queue(MAX_QUEUED_PACKETS)
        self._is_accepting, self._has_overflowed = True, False
        self._thread = Thread(target=self._write_packets, name=path.name, daemon=True)
        self._thread.start()

    def add_packet(self, packet: VideoPacket) -> None:
        """Queue `packet` without blocking, since the caller also decodes the flight's video."""
        try:
            if self._is_accepting:
                self._queue.put_nowait(packet)
        except Full:
            if not self._has_overflowed:
                self._warn(f"{self._path.name} cannot keep up with the camera, so it will have gaps")
            self._has_overflowed = True

    def handle_tick(self, tick: Tick) -> None:
        pass

    def close(self, summary: Summary) -> None:
        self._is_accepting = False
        self._queue.put(None)
        self._thread.join()

    def _write_packets(self) -> None:
        clock, packets = PacketClock(), iter(self._queue.get, None)
        try:
            with closing(PacketMuxer(self._path)) as muxer:
                for packet in packets:
                    muxer.write_packet(packet, *clock.compute_timestamps(packet))
        except Exception as error:
            self._is_accepting = False
            self._warn(f"{self._path.name} is incomplete: writing failed ({describe_error(error)})")
            for _ in packets:  # Until `close`, which must not block on a full queue.
                pass
