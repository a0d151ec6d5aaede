"""The `orbit` skill."""

import math
from typing import ClassVar, Literal, Self

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import PositiveFloat, ValidationInfo, model_validator

from oavat_drivers.contract import Velocity
from oavat_drivers.geometry import Point, clip_symmetric, rotate_vector, wrap_angle
from oavat_skills.context import Context
from oavat_skills.control.conditions import get_visible_target
from oavat_skills.limits import check_min_height, check_standoff
from oavat_skills.matches import Match, apply_guard_match, choose_individual
from oavat_skills.motion.airborne import AirborneSkill
from oavat_skills.motion.resumable import RouteOptions
from oavat_skills.navigation.steering import POSITION_GAIN, YAW_GAIN, compute_bearing
from oavat_skills.perception.percept import TargetState
from oavat_skills.routes.position import Position, check_inside_fence, format_point
from oavat_skills.routes.route_follower import STALL_TIMEOUT_S, ProgressChecker
from oavat_skills.routes.waypoint import check_legs_inside_fence
from oavat_skills.skill import TargetName

VIEWS_PER_LAP = 8
CIRCLE_SEGMENT_COUNT = 48
MAX_YAW_RATE_FRACTION = 0.4
"""Fraction of the vehicle's yaw rate used for circling. The rest keeps the centre in the image."""
RADIAL_TOLERANCE_FRACTION = 0.3
"""Fraction of the radius. With a larger radial error, the drone only approaches the circle."""


class OrbitOptions(RouteOptions):
    """Circle a point or a target, facing it. Around a target, it also enrolls eight views per lap.

    The drone flies sideways, outside the camera's view, so below 2.5 m it is limited to a very low speed
    while bystanders are nearby. Fails if the target is not in view.
    """

    shorthand: ClassVar = "target"

    target: TargetName | None = None
    """The target to circle."""
    centre: Position | None = None
    """The point to circle, instead of a target."""
    radius: PositiveFloat | None = None
    """Metres. Around a target, the default is the driver's following distance."""
    laps: PositiveFloat = 1.0
    """Number of laps. May be fractional, such as 0.5."""
    direction: Literal["anticlockwise", "clockwise"] = "anticlockwise"
    """As seen from above."""
    speed: PositiveFloat | None = None
    """Metres per second. By default, the driver's `recover_speed`."""

    @model_validator(mode="after")
    def _check_circle(self, info: ValidationInfo) -> Self:
        if (self.target is None) == (self.centre is None):
            raise ValueError("expected exactly one of `target` and `centre`")
        if self.centre and not self.radius:
            raise ValueError(f"`centre` is {format_point(self.centre)}, but `radius` is missing")
        if self.target and self.radius:
            check_standoff(self.radius, info)
        if self.target and self.height:
            check_min_height(self.height, info)
        if self.laps >= 1:
            for point in self.route:
                check_inside_fence(point, info)
            check_legs_inside_fence(self.route, info)
        return self

    def build(self, context: Context) -> Behaviour:
        return Orbit(f"orbit {format_point(self.centre) if self.centre else self.target}", context, self)

    @property
    def watches(self) -> bool:
        return self.target is not None

    @property
    def route(self) -> tuple[Point, ...]:
        if not (self.centre and self.radius):
            return ()
        offsets = (
            rotate_vector((self.radius, 0.0), math.tau * index / CIRCLE_SEGMENT_COUNT)
            for index in range(CIRCLE_SEGMENT_COUNT + 1)
        )
        return tuple((self.centre[0] + x, self.centre[1] + y) for x, y in offsets)


class Orbit(AirborneSkill[OrbitOptions]):
    """Flies a circle with the camera pointed at its centre."""

    def initialise(self) -> None:
        options, vehicle = self.options, self.context.vehicle
        self._direction_sign = 1 if options.direction == "anticlockwise" else -1
        self._radius = options.radius or vehicle.follow_distance
        self._height = options.height or max(self.context.pose.z, vehicle.min_height if options.target else 0)
        self._last_angle: float | None = None
        self._swept_angle, self._view_count = 0.0, 0
        self._progress_checker = ProgressChecker(self.context)
        self.match: Match | None = None

    def update_in_flight(self) -> Status:
        context, options = self.context, self.options
        target_state = self._get_target_state(options.target) if options.target else None
        centre = target_state.position if target_state else options.centre
        if centre is None:
            return self.report_failure(f"{options.target} is not in view")

        radial_error_m = math.dist(context.pose.point, centre) - self._radius
        angle = math.atan2(context.pose.y - centre[1], context.pose.x - centre[0])
        tangential_weight = max(1 - abs(radial_error_m) / (RADIAL_TOLERANCE_FRACTION * self._radius), 0.0)
        if tangential_weight and self._last_angle is not None:
            self._swept_angle += self._direction_sign * wrap_angle(angle - self._last_angle)
        self._last_angle = angle
        if (remaining_angle := options.laps * math.tau - self._swept_angle) <= 0:
            return Status.SUCCESS
        self._progress_checker.update(remaining_angle * self._radius + abs(radial_error_m))
        if self._progress_checker.stalled_s > STALL_TIMEOUT_S:
            return self.report_failure("the orbit is blocked")
        if (
            options.target
            and tangential_weight
            and self._swept_angle >= self._view_count * math.tau / VIEWS_PER_LAP
        ):
            context.perception.enroll_view(options.target)
            self._view_count += 1
        # Never approach a target whose box is truncated: it may be nearer than estimated.
        context.intent = self._compute_velocity(
            centre,
            min(radial_error_m, 0.0) if target_state and not target_state.whole else radial_error_m,
            tangential_weight,
        )
        return Status.RUNNING

    def _get_target_state(self, target: str) -> TargetState | None:
        """Choose the individual to circle in the first tick, and return its state if it is in view."""
        if self.match:
            apply_guard_match(self, self.context, target)
        elif individual := choose_individual(self, self.context, target):
            self.match = Match((individual,), self.context.time)
        return get_visible_target(self.context, target) if self.match else None

    def _compute_velocity(self, centre: Point, radial_error_m: float, tangential_weight: float) -> Velocity:
        """Return the body-frame velocity. `radial_error_m` is positive outside the circle."""
        vehicle, pose = self.context.vehicle, self.context.pose
        speed = min(self.options.speed or vehicle.recover_speed, vehicle.top_speed)
        bearing = compute_bearing(pose, centre)
        alignment = max(math.cos(bearing), 0.0) ** 4
        radial_speed = alignment * clip_symmetric(POSITION_GAIN * radial_error_m, speed)
        tangential_speed = (
            self._direction_sign
            * alignment
            * tangential_weight
            * min(speed, MAX_YAW_RATE_FRACTION * vehicle.yaw_rate * self._radius)
        )
        forward, left = rotate_vector((radial_speed, -tangential_speed), bearing)
        climb_rate = POSITION_GAIN * (self._height - pose.z)
        return Velocity(forward, left, climb_rate, YAW_GAIN * bearing + tangential_speed / self._radius)
