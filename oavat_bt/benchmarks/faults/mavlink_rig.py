"""A MAVLink copter in a lock-step fault-injection trial."""

from collections.abc import Set

from oavat_bt.benchmark_choices import InjectedFault
from oavat_bt.benchmarks.faults.rig import TrialRig
from oavat_drivers.mavlink.config import MavlinkConfig, Scene
from oavat_drivers.mavlink.link import MavlinkLink
from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault
from oavat_drivers.simulation.emulators.mavlink.firmwares import FlightMode
from oavat_drivers.simulation.emulators.mavlink.lock_step import LockStepMavlinkDriver
from oavat_drivers.supervisor import Link

COPTER_SCENE = Scene(world="park", lead_at=(14, 0), bystanders=0, width=64, height=48, battery=45)


class MavlinkRig(TrialRig):
    height_m, speed_mps = 4.0, 1.5

    def __init__(self, firmware_name: str, seed: int) -> None:
        self._autopilot = EmulatedAutopilot(firmware_name, COPTER_SCENE, seed)
        self.driver = self._mavlink_driver = LockStepMavlinkDriver(self._autopilot, MavlinkConfig(), seed)
        # The driver does not read the pixels, so one image serves for the whole trial.
        image = self._autopilot.simulation.render_image()
        self._autopilot.simulation.render_image = lambda: image  # type: ignore[method-assign]
        self.simulation, self.driver_block = self._autopilot.simulation, {"type": "mavlink"}

    @property
    def time(self) -> float:
        return self._autopilot.time

    @property
    def is_under_mission_control(self) -> bool:
        return self._autopilot.mode is FlightMode.GUIDED

    @property
    def has_received_land_command(self) -> bool:
        return self._autopilot.mode in (FlightMode.LAND, FlightMode.RETURN)

    def step_aircraft(self, dt: float) -> None:
        self._mavlink_driver.endpoint.step(dt)

    def set_faults(self, faults: Set[InjectedFault]) -> None:
        self._autopilot.faults.clear()
        self._autopilot.faults.update(fault for fault in AutopilotFault if fault.value in faults)

    def create_standby_link(self) -> Link:
        return MavlinkLink(MavlinkConfig(), self._mavlink_driver.transport)
