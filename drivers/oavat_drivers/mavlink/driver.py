"""The `mavlink` driver."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from oavat_drivers.contract import Check, Command, Driver, FlightArea, GeoPose, Observation, VideoPacket
from oavat_drivers.mavlink.camera_source import CameraSource
from oavat_drivers.mavlink.config import MavlinkConfig
from oavat_drivers.mavlink.link import MavlinkLink
from oavat_drivers.mavlink.transport import PymavlinkTransport
from oavat_drivers.supervisor import LinkSupervisor


class MavlinkDriver(Driver):
    """Reads video in this process. The MAVLink connection is held by the supervisor process."""

    lock_step = False

    def __init__(self, options: MavlinkConfig, open_camera: Callable[[], CameraSource]) -> None:
        link = MavlinkLink(options, PymavlinkTransport(options.connection, options.baud))
        with ExitStack() as exit_stack:
            self.supervisor = exit_stack.enter_context(closing(LinkSupervisor(link)))
            self.camera_source = open_camera()
            exit_stack.callback(self.camera_source.close)
            self._exit_stack = exit_stack.pop_all()
        self.report = self.supervisor.get_report()

    def observe(self) -> Observation:
        self.camera_source.wait_for_image()
        self.report = self.supervisor.get_report()
        frame = self.camera_source.get_frame(self.report, self.supervisor.get_time())
        return Observation(self.supervisor.get_time(), frame, self.report.telemetry)

    def send(self, command: Command) -> Command | None:
        return self.supervisor.send(command)

    def checks(self) -> tuple[Check, ...]:
        return self.report.checks

    def set_flight_area(self, area: FlightArea) -> None:
        self.supervisor.set_flight_area(area)

    def get_home(self) -> GeoPose | None:
        return self.report.home

    def score(self) -> dict[str, float]:
        return self.camera_source.get_metrics()

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:
        self.camera_source.set_packet_sink(sink)

    def close(self) -> None:
        self.supervisor.close()
        self._exit_stack.close()
