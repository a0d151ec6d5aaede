"""A mission's `safety` block."""

import math
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from oavat_drivers.contract import Vehicle
from oavat_drivers.options import Options
from oavat_skills.area import Area

ChargeFraction = Annotated[float, Field(ge=0, lt=1)]


class FenceOptions(Options):
    """The geofence: a cylinder centred on the takeoff point, and optionally an area."""

    radius: PositiveFloat | None = None
    """Metres from the takeoff point. By default, the driver's."""
    ceiling: PositiveFloat | None = None
    """Metres above the takeoff point. By default, the driver's."""
    area: Area | None = None
    """Also stay inside this area, such as a polygon, `site.geojson#NAME` or the fence of a `.plan` file."""


class SafetyOptions(Options):
    """Safety limits that apply to every skill."""

    fence: FenceOptions = Field(default_factory=FenceOptions)
    """The geofence: maximum distance, maximum height and permitted area."""
    min_distance: NonNegativeFloat | None = None
    """Standoff: minimum distance from people, in metres. By default, the driver's."""
    min_height: NonNegativeFloat | None = None
    """Minimum height while following, in metres. By default, the driver's."""
    top_speed: PositiveFloat | None = None
    """Maximum ground speed, in m/s. By default, the driver's."""
    recover_speed: PositiveFloat | None = None
    """Maximum speed while recovering a lost target, in m/s. By default, the driver's."""
    climb_speed: PositiveFloat | None = None
    """Maximum climb and descent speed, in m/s. By default, the driver's."""
    yaw_rate: PositiveFloat | None = None
    """Maximum yaw rate, in degrees per second. By default, the driver's."""
    flight_time: PositiveFloat | None = None
    """Seconds in the air after which the drone returns and lands. By default, only the battery limits it."""
    battery_reserve: ChargeFraction = 0.2
    """State of charge, from 0 to 1, that must remain at home. The drone returns in time to keep it."""
    battery_critical: ChargeFraction = 0.1
    """State of charge, from 0 to 1, at which the drone lands at its current position."""

    @model_validator(mode="after")
    def _check_battery_thresholds(self) -> Self:
        if self.battery_reserve < self.battery_critical:
            raise ValueError(
                f"battery_reserve ({self.battery_reserve:g}) is below "
                f"battery_critical ({self.battery_critical:g}), so the drone would never return home"
            )
        return self

    def apply_limits(self, vehicle: Vehicle) -> Vehicle:
        """Return `vehicle` with its limits overridden by the values that this block sets."""
        overrides = {
            "fence_radius": self.fence.radius,
            "ceiling": self.fence.ceiling,
            "min_distance": self.min_distance,
            "min_height": self.min_height,
            "top_speed": self.top_speed,
            "recover_speed": self.recover_speed,
            "climb_speed": self.climb_speed,
            "yaw_rate": self.yaw_rate and math.radians(self.yaw_rate),
        }
        changes: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
        limits = replace(vehicle, **changes)
        # Clamp the driver's defaults to the limits that the mission sets.
        return replace(
            limits,
            recover_speed=min(limits.recover_speed, limits.top_speed),
            takeoff_height=min(max(limits.takeoff_height, limits.min_height), limits.ceiling),
            follow_distance=max(limits.follow_distance, limits.min_distance),
        )
