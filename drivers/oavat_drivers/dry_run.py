"""Dry runs: missions whose commands never reach an aircraft."""

from collections.abc import Callable
from dataclasses import replace

from oavat_drivers.contract import (
    Abort,
    Check,
    Command,
    Driver,
    FlightArea,
    GeoPose,
    Land,
    Observation,
    Phase,
    Takeoff,
    Velocity,
    VideoPacket,
)
from oavat_drivers.geometry import Pose


class NullVehicle:
    """A vehicle that takes off and lands instantly and ignores velocities, so that any mission can run."""

    def __init__(self) -> None:
        self.phase, self.pose = Phase.GROUND, Pose()

    def handle_command(self, command: Command) -> Command | None:
        """Update the phase and pose. Returns `command`, or None if the current phase forbids it."""
        match command, self.phase:
            case Takeoff(height), Phase.GROUND:
                self.phase, self.pose = Phase.GUIDED, Pose(z=height)
            case Land() | Abort(), Phase.GUIDED:
                self.phase, self.pose = Phase.GROUND, Pose()
            case Velocity(), Phase.GUIDED:
                pass
            case _:
                return None
        return command


class DryRunDriver(Driver):
    """Wraps a driver: passes on its video, battery and checks, but never sends it a command.

    The reported phase and pose are those of a `NullVehicle`, and the reported velocity is zero.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver, self._null_vehicle = driver, NullVehicle()
        self.lock_step = driver.lock_step

    def observe(self) -> Observation:
        observation, null_vehicle = self._driver.observe(), self._null_vehicle
        telemetry = replace(
            observation.telemetry, phase=null_vehicle.phase, pose=null_vehicle.pose, velocity=Velocity()
        )
        return replace(observation, telemetry=telemetry)

    def send(self, command: Command) -> Command | None:
        return self._null_vehicle.handle_command(command)

    def checks(self) -> tuple[Check, ...]:
        return self._driver.checks()

    def set_flight_area(self, area: FlightArea) -> None:
        self._driver.set_flight_area(area)

    def get_home(self) -> GeoPose | None:
        return self._driver.get_home()

    def set_packet_sink(self, sink: Callable[[VideoPacket], None]) -> None:
        self._driver.set_packet_sink(sink)

    def close(self) -> None:
        self._driver.close()
