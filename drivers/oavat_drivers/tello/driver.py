"""The `tello` driver."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

from oavat_drivers.contract import Check, Command, Driver, Observation, VideoPacket
from oavat_drivers.supervisor import LinkSupervisor
from oavat_drivers.tello.camera_source import TelloCameraSource
from oavat_drivers.tello.config import TelloConfig
from oavat_drivers.tello.link import TelloLink
from oavat_drivers.tello.stream import TelloVideoStream
from oavat_drivers.tello.transport import UdpTransport

FRAME_WAIT_S = 0.05


class TelloDriver(Driver):
    """Decodes video in this process. Commands and state packets pass through the supervisor process."""

    lock_step = False

    def __init__(self, options: TelloConfig) -> None:
        self.camera_source = TelloCameraSource(options)
        with ExitStack() as exit_stack:
            self._stream = exit_stack.enter_context(closing(TelloVideoStream(options)))
            self.supervisor = exit_stack.enter_context(
                closing(LinkSupervisor(TelloLink(options, UdpTransport(options))))
            )
            self._stream.wait_for_first_image()
            self._exit_stack = exit_stack.pop_all()
        self._stream_epoch = self.supervisor.get_time() - self._stream.get_time()
        self._video_frame, self.report = self._stream.read(), self.supervisor.get_report()

    def observe(self) -> Observation:
        if self._stream.wait_for_frame(FRAME_WAIT_S):
            self._video_frame = self._stream.read()
        self.report = self.supervisor.get_report()
        video_frame = replace(self._video_frame, time=self._video_frame.time + self._stream_epoch)
        frame = self.camera_source.get_frame(video_frame, self.report.telemetry)
        return Observation(self.supervisor.get_time(), frame, self.report.telemetry)

    def send(self, command: Command) -> Command | None:
        return self.supervisor.send(
            self.camera_source.add_yaw_probe(command, self.supervisor.get_time(), self.report.telemetry.phase)
        )

    def checks(self) -> tuple[Check, ...]:
        return self.report.checks

    def cut_motors(self) -> bool:
        self.supervisor.cut_motors()
        return True

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:
        self._stream.packet_tap.sink = sink

    def close(self) -> None:
        self._exit_stack.close()
