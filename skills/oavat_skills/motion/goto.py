"""The `goto` skill."""

import math
from collections.abc import Sequence
from typing import ClassVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import Field

from oavat_drivers.geometry import Point, wrap_angle
from oavat_skills.context import Context
from oavat_skills.motion.resumable import RouteOptions, RouteSkill
from oavat_skills.navigation.steering import compute_hold_velocity
from oavat_skills.routes.position import format_point
from oavat_skills.routes.waypoint import Waypoint

HEADING_TOLERANCE_RAD = math.radians(5)


class GotoOptions(RouteOptions):
    """Fly straight to a waypoint, with a detour round anything in the way. Fails if blocked for 30 s."""

    shorthand: ClassVar = "to"

    to: Waypoint
    """The destination."""
    face: float | None = Field(default=None, ge=-360, le=360)
    """Heading to turn to on arrival, in degrees left of the heading at takeoff."""

    def build(self, context: Context) -> Behaviour:
        return Goto(f"goto {format_point(self.to.at)}", context, self)

    @property
    def route(self) -> tuple[Point, ...]:
        return (self.to.at,)


class Goto(RouteSkill[GotoOptions]):
    """Flies to one waypoint, then turns to the `face` heading if one is given."""

    @property
    def waypoints(self) -> Sequence[Waypoint]:
        return (self.options.to,)

    def update_in_flight(self) -> Status:
        status = Status.SUCCESS if self.follower and self.follower.is_finished else super().update_in_flight()
        if status is not Status.SUCCESS or self.options.face is None:
            return status
        return turn_to_heading(self.context, self.options.to.at, math.radians(self.options.face))


def turn_to_heading(context: Context, point: Point, yaw: float) -> Status:
    """Set the intent to hold `point` and turn to `yaw` radians. Returns SUCCESS once the drone faces it."""
    pose = context.pose
    if abs(wrap_angle(yaw - pose.yaw)) <= HEADING_TOLERANCE_RAD:
        return Status.SUCCESS
    context.intent = compute_hold_velocity(pose, point, pose.z, yaw)
    return Status.RUNNING
