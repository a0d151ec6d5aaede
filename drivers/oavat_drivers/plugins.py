"""The built-in driver plug-ins, registered in the entry-point group `oavat.drivers`.

Each adds a factory to a driver's configuration. `open` imports the driver lazily, so that missions load fast.
"""

from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from oavat_drivers.contract import Driver, DriverOptions, Vehicle
from oavat_drivers.extras import require_extra
from oavat_drivers.mavlink.config import COPTER, MavlinkConfig, Scene
from oavat_drivers.replay.config import ReplayConfig
from oavat_drivers.sim.faults import IdealFault
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault
from oavat_drivers.simulation.emulators.tello.faults import TelloFault
from oavat_drivers.tello.config import TELLO, TelloConfig
from oavat_drivers.unrealcv.config import UnrealConfig

FAULT_TYPES: dict[str, type[StrEnum]] = {"ideal": IdealFault, "tello": TelloFault, "copter": AutopilotFault}
"""The faults that a site can inject, by `aircraft`."""


class SimOptions(SimConfig, DriverOptions):
    """Fly in the built-in simulator. Whatever is not set here is generated from the seed."""

    aircraft: Literal["ideal", "tello", "copter"] = "ideal"
    """`tello` and `copter` fly the real driver on its emulator, with its limits, camera and lag."""

    @model_validator(mode="after")
    def _validate_aircraft(self) -> Self:
        if self.aircraft == "tello" and (
            keys := self.model_fields_set & {"field_of_view", "pitch", "range_sensors"}
        ):
            raise ValueError(f"a Tello's sensors are fixed. Remove `{'`, `'.join(sorted(keys))}`.")
        if self.site:
            self.site.check_fault_names(FAULT_TYPES[self.aircraft], f"aircraft '{self.aircraft}'")
        return self

    @property
    def vehicle(self) -> Vehicle:
        if self.aircraft == "ideal":
            return super().vehicle
        return replace(TELLO if self.aircraft == "tello" else COPTER, simulated=True)

    def open(self, seed: int) -> Driver:
        if self.aircraft == "tello":
            from oavat_drivers.simulation.emulators.tello.lock_step import LockStepTelloDriver

            return LockStepTelloDriver(self, seed)
        if self.aircraft == "copter":
            require_extra("mavlink", "pymavlink", "serial")
            from oavat_drivers.simulation.emulators.mavlink.lock_step import CopterSimDriver

            scene = Scene(**{key: getattr(self, key) for key in self.model_fields_set - {"aircraft"}})
            return CopterSimDriver(scene, seed)
        from oavat_drivers.simulation.driver import SimDriver

        return SimDriver(self, seed)


class ReplayOptions(ReplayConfig, DriverOptions):
    """Run a mission on recorded or live video. Commands have no effect."""

    def open(self, seed: int) -> Driver:
        from oavat_drivers.replay.driver import ReplayDriver

        return ReplayDriver(self)


class TelloOptions(TelloConfig, DriverOptions):
    """Fly a Ryze Tello over its Wi-Fi, or the emulator that `oavat emulate tello` starts."""

    def open(self, seed: int) -> Driver:
        from oavat_drivers.tello.driver import TelloDriver

        return TelloDriver(self)


class MavlinkOptions(MavlinkConfig, DriverOptions):
    """Fly ArduPilot Copter or PX4, their own simulators, or `oavat emulate mavlink`."""

    def open(self, seed: int) -> Driver:
        require_extra("mavlink", "pymavlink", "serial")
        from oavat_drivers.mavlink.camera_source import StreamCameraSource
        from oavat_drivers.mavlink.driver import MavlinkDriver

        if self.scene is None:
            return MavlinkDriver(self, partial(StreamCameraSource, self))
        from oavat_drivers.simulation.emulators.mavlink.scene_camera import SceneCameraSource

        return MavlinkDriver(self, partial(SceneCameraSource, self, seed))


class UnrealOptions(UnrealConfig, DriverOptions):
    """Fly in a running Unreal map that has the UnrealCV plug-in, or in `oavat emulate unrealcv`."""

    def open(self, seed: int) -> Driver:
        require_extra("unrealcv", "unrealcv")
        from oavat_drivers.unrealcv.driver import UnrealDriver

        return UnrealDriver(self)
