"""Waypoint following along straight legs, in constant time per tick."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, islice, pairwise, takewhile
from typing import Self

import shapely
from py_trees.common import Status

from oavat_drivers.contract import Velocity
from oavat_skills.context import Context
from oavat_skills.navigation.steering import (
    POSITION_GAIN,
    YAW_GAIN,
    compute_hold_velocity,
    compute_stopping_speed,
)
from oavat_skills.routes.return_path import Point3D
from oavat_skills.routes.waypoint import Waypoint

ARRIVAL_RADIUS_M = 0.25
ARRIVAL_TIME_S = 0.1
"""A fast vehicle's arrival radius is the distance that it covers in this time at top speed."""
LOOK_AHEAD_M = 0.6
LOOK_AHEAD_S = 0.5
"""The aim point is `LOOK_AHEAD_M + LOOK_AHEAD_S * speed` along the leg, which corrects cross-track error."""
MAX_OVERSHOOT_M = 2.0
MAX_SETTLING_RADIUS_M = 2.0
SETTLING_SPEED_MPS = 0.5
"""Maximum speed of a position correction in a direction that the drone does not face."""
WAYPOINT_HORIZON = 30
"""Maximum number of waypoints that one tick examines, displays or passes."""
RETRACE_TOLERANCE_M = 0.1
STALL_TIMEOUT_S = 30.0


class ProgressChecker:
    """Detects a stall: the remaining distance has stopped decreasing."""

    MIN_PROGRESS_M = 0.1
    MAX_SETBACK_M = 2.0

    def __init__(self, context: Context) -> None:
        self._context = context
        self._best_remaining_m, self._last_progress_time = math.inf, context.elapsed

    def update(self, remaining_m: float) -> None:
        if remaining_m < self._best_remaining_m - self.MIN_PROGRESS_M:
            self._best_remaining_m, self._last_progress_time = remaining_m, self._context.elapsed
        self._best_remaining_m = max(self._best_remaining_m, remaining_m - self.MAX_SETBACK_M)

    @property
    def stalled_s(self) -> float:
        """Seconds since the remaining distance last decreased by `MIN_PROGRESS_M`."""
        return self._context.elapsed - self._last_progress_time


class RouteFollower:
    """Follows waypoints with look-ahead steering. The drone faces each leg, so the camera sees ahead.

    `speed` (m/s) and `height` (m) apply to waypoints that have none. `laps` may be infinite.
    """

    def __init__(
        self,
        context: Context,
        waypoints: Sequence[Waypoint],
        *,
        speed: float | None = None,
        height: float | None = None,
        laps: float = 1,
    ) -> None:
        self._context, self._waypoints, self._height = context, waypoints, height
        self._speed = speed or context.vehicle.top_speed
        self._total_count = laps * len(waypoints)
        self._is_path_known = False
        self.reached_count = 0
        """Number of waypoints reached, over all laps."""
        self._begin_leg((context.pose.x, context.pose.y, context.pose.z))

    @classmethod
    def from_path(cls, context: Context, path: list[Point3D], speed: float | None) -> Self:
        """Create a follower for a path that starts near the drone and is known to be free."""
        position = (context.pose.x, context.pose.y, context.pose.z)
        corners = simplify_path([position, *(path[1:] or path or [position])])[1:]
        waypoints = [Waypoint.model_construct(at=(x, y), height=z) for x, y, z in corners]
        follower = cls(context, waypoints, speed=speed)
        follower._is_path_known = True
        return follower

    def iterate_remaining_points(self, start: Point3D) -> Iterator[Point3D]:
        """Yield `start`, then each waypoint that is not yet reached, with its height. May be endless."""
        point = start
        yield point
        for index in takewhile(lambda index: index < self._total_count, count(self.reached_count)):
            waypoint = self._waypoints[index % len(self._waypoints)]
            point = (*waypoint.at, waypoint.height or self._height or point[2])
            yield point

    @property
    def is_finished(self) -> bool:
        return self.reached_count >= self._total_count

    @property
    def current_waypoint(self) -> Waypoint:
        """The waypoint at the end of the current leg."""
        return self._waypoints[self.reached_count % len(self._waypoints)]

    @property
    def leg_start(self) -> Point3D:
        return self._leg_start

    def skip_to_leg(self, reached_count: int, leg_start: Point3D) -> None:
        """Continue on the leg from `leg_start`, with `reached_count` waypoints behind it."""
        self.reached_count = reached_count
        self._begin_leg(leg_start)

    def reset_timers(self) -> None:
        """Restart the stall and hold timers, so that an interruption counts towards neither."""
        self.progress_checker = ProgressChecker(self._context)
        self._hold_deadline_and_yaw: tuple[float, float] | None = None

    def update(self) -> Status:
        """Set this tick's intent. Return FAILURE after `STALL_TIMEOUT_S` without progress."""
        context, pose = self._context, self._context.pose
        position = (pose.x, pose.y, pose.z)
        for _ in range(WAYPOINT_HORIZON):
            if self._hold_deadline_and_yaw is None and self._has_arrived(position):
                self._hold_deadline_and_yaw = (context.elapsed + self.current_waypoint.hold, pose.yaw)
            if self._hold_deadline_and_yaw is None or context.elapsed < self._hold_deadline_and_yaw[0]:
                break
            self.reached_count += 1
            if self.is_finished:
                return Status.SUCCESS
            self._begin_leg(self._leg_end)
        context.planned_route = [pose.point, *(waypoint.at for waypoint in self._upcoming_waypoints)]
        if self._hold_deadline_and_yaw:
            context.intent = compute_hold_velocity(
                pose, self._leg_end[:2], self._leg_end[2], self._hold_deadline_and_yaw[1]
            )
            return Status.RUNNING
        self.progress_checker.update(math.dist(position, self._leg_end))
        if self.progress_checker.stalled_s > STALL_TIMEOUT_S:
            return Status.FAILURE
        context.intent = self._compute_velocity(position)
        return Status.RUNNING

    def _begin_leg(self, start: Point3D) -> None:
        points = list(islice(self.iterate_remaining_points(start), WAYPOINT_HORIZON + 1))
        self._upcoming_waypoints = [
            self._waypoints[(self.reached_count + offset) % len(self._waypoints)]
            for offset in range(len(points) - 1)
        ]
        self._leg_start, self._leg_end = points[:2]
        self._leg_length_m = math.dist(self._leg_start, self._leg_end)
        # The run-out is the braking distance available beyond the end of this leg.
        # A bend shortens it; a sharp corner or a hold makes it zero.
        self._run_out_m = 0.0
        for index in range(len(self._upcoming_waypoints) - 1, 0, -1):
            before, corner, after = points[index - 1 : index + 2]
            straightness = (
                max(
                    _dot_product(_compute_unit_vector(before, corner), _compute_unit_vector(corner, after)),
                    0.0,
                )
                ** 16
            )
            has_hold = self._upcoming_waypoints[index - 1].hold > 0
            self._run_out_m = 0.0 if has_hold else straightness * (math.dist(corner, after) + self._run_out_m)
        self.reset_timers()

    def _compute_along_track_distance(self, position: Point3D) -> float:
        """Return the metres from the start of the leg to the projection of `position` on it."""
        leg_direction = _compute_unit_vector(self._leg_start, self._leg_end)
        return _dot_product(position, leg_direction) - _dot_product(self._leg_start, leg_direction)

    def _has_arrived(self, position: Point3D) -> bool:
        arrival_radius_m = max(ARRIVAL_RADIUS_M, ARRIVAL_TIME_S * self._context.vehicle.top_speed)
        if self._compute_along_track_distance(position) >= self._leg_length_m:
            arrival_radius_m += min(self._run_out_m, MAX_OVERSHOOT_M)
        return math.dist(position, self._leg_end) <= arrival_radius_m

    def _is_settling(self, position: Point3D) -> bool:
        """Whether the rest of the leg is drift or overshoot, which the drone corrects without turning.

        So near to a point, the bearing changes faster than a vehicle with latency can follow it. The space
        is not unknown: the drone has faced this leg, or the leg is vertical, or it ends a known path.
        """
        vehicle = self._context.vehicle
        radius_m = min(vehicle.top_speed * vehicle.delay, MAX_SETTLING_RADIUS_M)
        if math.dist(position[:2], self._leg_end[:2]) > radius_m:
            return False
        leg_length_m = math.dist(self._leg_start[:2], self._leg_end[:2])
        if self._is_path_known:
            is_steep = abs(self._leg_end[2] - self._leg_start[2]) > leg_length_m
            if is_steep or math.dist(position[:2], self._waypoints[-1].at) <= radius_m:
                return True
        return self._run_out_m < radius_m and (leg_length_m > 2 * radius_m or leg_length_m < ARRIVAL_RADIUS_M)

    def _compute_velocity(self, position: Point3D) -> Velocity:
        vehicle, telemetry = self._context.vehicle, self._context.observation.telemetry
        look_ahead_m = LOOK_AHEAD_M + LOOK_AHEAD_S * math.hypot(
            telemetry.velocity.forward, telemetry.velocity.left
        )
        aim_distance_m = min(
            max(self._compute_along_track_distance(position), 0.0) + look_ahead_m, self._leg_length_m
        )
        leg_direction = _compute_unit_vector(self._leg_start, self._leg_end)
        x, y, z = (
            start + aim_distance_m * component
            for start, component in zip(self._leg_start, leg_direction, strict=True)
        )
        forward, left, up = _compute_unit_vector(
            (0.0, 0.0, 0.0), (*telemetry.pose.to_body((x, y)), z - position[2])
        )

        braking_distance_m = math.dist(position, self._leg_end) + self._run_out_m
        speed = min(
            self.current_waypoint.speed or self._speed,
            POSITION_GAIN * braking_distance_m,
            compute_stopping_speed(vehicle, braking_distance_m),
        )
        if abs(up) * speed > vehicle.climb_speed:
            speed = vehicle.climb_speed / abs(up)
        bearing = math.atan2(left, forward) if math.dist(position[:2], (x, y)) > ARRIVAL_RADIUS_M else 0.0
        if self._is_settling(position):
            horizontal_fraction = math.hypot(forward, left)
            if abs(bearing) > math.pi / 4 and speed * horizontal_fraction > SETTLING_SPEED_MPS:
                speed = SETTLING_SPEED_MPS / horizontal_fraction
            return Velocity(speed * forward, speed * left, speed * up)
        speed *= math.cos(2 * bearing) if abs(bearing) < math.pi / 4 else 0.0
        return Velocity(speed * forward, speed * left, speed * up, YAW_GAIN * bearing)


def _compute_unit_vector(start: Point3D, end: Point3D) -> Point3D:
    length = math.dist(start, end) or 1.0
    return (end[0] - start[0]) / length, (end[1] - start[1]) / length, (end[2] - start[2]) / length


def _dot_product(a: Point3D, b: Point3D) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def simplify_path(points: list[Point3D]) -> list[Point3D]:
    """Return the points that Douglas-Peucker simplification keeps in the plan view or the height profile."""
    if len(points) < 3:
        return points
    distances = accumulate((math.dist(a[:2], b[:2]) for a, b in pairwise(points)), initial=0.0)
    # shapely simplifies in two dimensions and preserves the third, which here holds each point's index.
    plan_view = [(x, y, index) for index, (x, y, _) in enumerate(points)]
    profile_view = [(distance, points[index][2], index) for index, distance in enumerate(distances)]
    views = shapely.simplify(
        shapely.linestrings([plan_view, profile_view]), RETRACE_TOLERANCE_M, preserve_topology=False
    )
    return [points[int(index)] for index in sorted(set(shapely.get_coordinates(views, include_z=True)[:, 2]))]
