"""The `patrol` skill."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import (
    PositiveInt,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from oavat_drivers.geometry import Point
from oavat_skills.context import Context, Event
from oavat_skills.motion.resumable import RouteOptions, RouteSkill
from oavat_skills.routes.waypoint import Waypoint, Waypoints, check_legs_inside_fence


class PatrolOptions(RouteOptions):
    """Fly through waypoints. After an interruption, take a flown path back to the route and resume.

    It detours round anything on a leg, and fails if it stays blocked for 30 s.
    """

    shorthand: ClassVar = "waypoints"

    waypoints: Waypoints
    """A list, a QGroundControl `.plan`, a Mission Planner `.waypoints` file, or `site.geojson#NAME`."""
    laps: PositiveInt | Literal["forever"] = 1
    """Number of laps. Each lap ends at the last waypoint."""

    @field_validator("laps", mode="wrap")
    @classmethod
    def _validate_laps(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f"expected a whole number or `forever`, and at least one lap, but got {reprlib.repr(value)}"
            ) from None

    @model_validator(mode="after")
    def _check_legs(self, info: ValidationInfo) -> Self:
        check_legs_inside_fence(self.route, info)
        return self

    def build(self, context: Context) -> Behaviour:
        return Patrol("patrol", context, self)

    @property
    def route(self) -> tuple[Point, ...]:
        points = tuple(waypoint.at for waypoint in self.waypoints)
        return points if self.laps == 1 else (*points, points[0])


class Patrol(RouteSkill[PatrolOptions]):
    """Follows the waypoints for the given number of laps, and emits a `waypoint` event at each."""

    @property
    def waypoints(self) -> Sequence[Waypoint]:
        return self.options.waypoints

    @property
    def laps(self) -> float:
        return math.inf if self.options.laps == "forever" else self.options.laps

    def update_in_flight(self) -> Status:
        previous_count = self.follower.reached_count if self.follower else 0
        status = super().update_in_flight()
        for count in range(previous_count, self.follower.reached_count if self.follower else 0):
            lap, number = (index + 1 for index in divmod(count, len(self.waypoints)))
            message = f"Reached waypoint {number} of {len(self.waypoints)}, on lap {lap}"
            self.context.events.append(Event("waypoint", message, {"number": number, "lap": lap}))
        return status
