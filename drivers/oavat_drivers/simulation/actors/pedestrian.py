"""A person who follows a script and avoids other people and the drone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import shapely

from oavat_drivers.geometry import Point, Pose, clip_symmetric, wrap_angle
from oavat_drivers.simulation.actors.actor import Actor, StepInput
from oavat_drivers.simulation.figures.person import Person
from oavat_drivers.simulation.scenery.sky import Weather

PERSON_CLEARANCE_M = 0.75
DRONE_CLEARANCE_M = 1.7
"""Default minimum horizontal distance that a pedestrian keeps from the drone."""
LOOK_AHEAD_M = 0.8
GOAL_TOLERANCE_M = 0.4
ACCELERATION_MPS2 = 2.5
TURN_RATE_RAD_PER_S = 2.2
"""Applies up to a walking speed of 1 m/s, and is proportional to the speed above that."""
DETOUR_ANGLES_RAD = [math.radians(angle) for angle in (0, -25, 25, -50, 50, -80, 80, -110, 110)]
STRIDE_LENGTH_M = 1.35
"""Length of one gait cycle (two steps)."""
CROUCH_DURATION_S = 0.6
CROUCHED_HEIGHT_FRACTION = 0.62


@dataclass(frozen=True)
class Walk:
    """Walk to `goal` at `speed` m/s. Times out after twice the nominal duration plus 3 s."""

    goal: Point
    speed: float


@dataclass(frozen=True)
class Wait:
    """Stand for `duration_s`, or until the lead has been in view for `until_in_view_s`."""

    duration_s: float
    until_in_view_s: float = math.inf
    is_crouching: bool = False


Script = Iterator[Walk | Wait]


class Pedestrian(Actor):
    """A person who stays in `walkable_area`. `script` is called once and must yield actions indefinitely."""

    def __init__(
        self,
        figure_id: int,
        figure: Person,
        pose: Pose,
        weather: Weather,
        walkable_area: shapely.Geometry,
        script: Callable[["Pedestrian"], Script],
        drone_clearance: float = DRONE_CLEARANCE_M,
    ) -> None:
        super().__init__(figure_id, figure, pose, weather)
        self._person, self._drone_clearance = figure, drone_clearance
        self.walkable_area = walkable_area
        shapely.prepare(walkable_area)
        self.drone_point: Point = (0.0, 0.0)
        """The drone's position at the latest step."""
        self.elapsed_s = 0.0
        """Seconds since the script started."""
        self._script = script(self)
        self._gait_phase = self._crouch_fraction = 0.0
        self._start_next_action()

    def step(self, step_input: StepInput) -> None:
        self.drone_point = step_input.drone_pose.point
        self.elapsed_s += step_input.dt
        self._timeout_s -= step_input.dt
        if self._is_action_finished(step_input):
            self._start_next_action()
        clearances = [
            (actor.pose.point, PERSON_CLEARANCE_M) for actor in step_input.actors if actor is not self
        ]
        clearances.append((self.drone_point, self._drone_clearance))

        yaw, desired_speed = self.pose.yaw, 0.0
        if (
            isinstance(self._action, Walk)
            and (heading := self._find_free_heading(self._action.goal, clearances)) is not None
        ):
            heading_error, max_turn = (
                wrap_angle(heading - yaw),
                TURN_RATE_RAD_PER_S * max(self._action.speed, 1) * step_input.dt,
            )
            yaw += clip_symmetric(heading_error, max_turn)
            desired_speed = self._action.speed * max(math.cos(heading_error), 0.15)
        self.speed += clip_symmetric(desired_speed - self.speed, ACCELERATION_MPS2 * step_input.dt)
        if not self._is_free(yaw, self.speed * step_input.dt, clearances):
            self.speed = 0.0
        self.pose = Pose(*self._compute_point_ahead(yaw, self.speed * step_input.dt), 0.0, wrap_angle(yaw))
        self._gait_phase += (
            math.tau * self.speed * step_input.dt / (STRIDE_LENGTH_M * max(self.speed, 0.3) ** 0.4)
        )
        crouch_direction = 1 if isinstance(self._action, Wait) and self._action.is_crouching else -1
        self._crouch_fraction = min(
            max(self._crouch_fraction + crouch_direction * step_input.dt / CROUCH_DURATION_S, 0.0), 1.0
        )
        self.solid = replace(
            self.solid, top=self._person.height * (1 - self._crouch_fraction * (1 - CROUCHED_HEIGHT_FRACTION))
        )

    def update_node(self) -> None:
        super().update_node()
        self._person.set_pose(self._gait_phase, min(self.speed, 2.5) ** 0.6 * 0.9, self._crouch_fraction)

    def _start_next_action(self) -> None:
        self._action = action = next(self._script)
        if isinstance(action, Walk):
            self._timeout_s = 3 + 2 * math.dist(self.pose.point, action.goal) / action.speed
        else:
            self._timeout_s = action.duration_s

    def _is_action_finished(self, step_input: StepInput) -> bool:
        if self._timeout_s <= 0:
            return True
        if isinstance(self._action, Wait):
            return step_input.lead_in_view_s >= self._action.until_in_view_s
        return math.dist(self.pose.point, self._action.goal) < GOAL_TOLERANCE_M

    def _find_free_heading(self, goal: Point, clearances: list[tuple[Point, float]]) -> float | None:
        """Return the unobstructed heading closest to the bearing of `goal`, or None if all are blocked."""
        goal_heading = math.atan2(goal[1] - self.pose.y, goal[0] - self.pose.x)
        look_ahead = min(LOOK_AHEAD_M, math.dist(self.pose.point, goal))
        headings = (goal_heading + detour for detour in DETOUR_ANGLES_RAD)
        return next(
            (
                heading
                for heading in headings
                if all(self._is_free(heading, look_ahead * fraction, clearances) for fraction in (0.2, 1))
            ),
            None,
        )

    def _is_free(self, heading: float, distance: float, clearances: list[tuple[Point, float]]) -> bool:
        next_point = self._compute_point_ahead(heading, distance)
        violates_clearance = any(
            math.dist(next_point, other) < min(clearance, math.dist(self.pose.point, other))
            for other, clearance in clearances
        )
        return not violates_clearance and bool(shapely.contains_xy(self.walkable_area, *next_point))

    def _compute_point_ahead(self, heading: float, distance: float) -> Point:
        return self.pose.x + distance * math.cos(heading), self.pose.y + distance * math.sin(heading)
