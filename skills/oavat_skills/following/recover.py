"""The `recover` skill: search for a lost target within a budget of time, distance and battery."""

import math
from dataclasses import dataclass
from typing import Literal

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import Field, NonNegativeFloat, PositiveFloat

from oavat_drivers.contract import Velocity
from oavat_drivers.geometry import Point, rotate_vector
from oavat_skills.context import Context
from oavat_skills.following.acquire import SCAN_YAW_RATE_RAD_S
from oavat_skills.following.follow_state import TargetMotionOptions, TargetSkill
from oavat_skills.following.recovery_state import PlannerRecoveryState, RecoveryAction, TrailRecoveryState
from oavat_skills.navigation.steering import compute_approach_velocity, compute_bearing
from oavat_skills.perception.percept import TrackingState

OCCLUDER_WAIT_S = 1.5
"""Time to wait while a person stands between the drone and the target's last known position."""
MAX_OCCLUDER_ANGLE_RAD = math.radians(20)
"""A person within this angle of the line of sight to the target counts as an occluder."""
NEAR_OCCLUDER_WAIT_S = 5.0
NEAR_OCCLUDER_DISTANCE_M = 2.0
MAX_EXTRAPOLATION_S = 2.5
"""During the wait, the target's position is extrapolated for at most this long, at half its velocity."""
CLOSE_PASS_DISTANCE_M = 2.0
CLOSE_PASS_BEARING_RATE_RAD_S = 0.25
"""A target lost within `CLOSE_PASS_DISTANCE_M`, at a higher bearing rate, has walked past the drone."""
FAST_YAW_RATE_RAD_S = 1.1
MIN_PROGRESS_M = 0.2
STALL_TIMEOUT_S = 4.0
STANDOFF_MARGIN_M = 0.3
"""Time spent waiting for a person within the standoff plus this margin does not count as a stall."""
VERIFICATION_SPEED_FRACTION = 0.3
"""Fraction of the recovery speed used while perception is unsure of a track."""
DISTANCE_BUDGET_FACTOR = 8
"""The default distance budget, as a multiple of the following distance."""


class RecoverOptions(TargetMotionOptions):
    """Fly around the occlusion to find a lost target. Fails when out of budget or out of feasible paths."""

    recover_by: Literal["planner", "trail", "hover"] = "planner"
    """Fly the `planner`'s paths, fly only the target's `trail` to its last position, or `hover` and wait."""
    explore: bool | None = None
    """Fly planned paths that leave known free space. By default, only in a simulator."""
    recover_time: PositiveFloat = 30.0
    """Time budget for finding a lost target, in seconds."""
    recover_distance: NonNegativeFloat | None = None
    """Distance budget in metres. By default eight times the driver's following distance; 0 only rotates."""
    recover_battery: float = Field(default=0.1, gt=0, le=1)
    """Battery budget, as a fraction of a full charge."""

    def build(self, context: Context) -> Behaviour:
        return Recover("Recover", context, self)


@dataclass
class BudgetUsage:
    """The resources consumed since the target was lost."""

    initial_battery: float | None
    elapsed_s: float = 0.0
    distance_m: float = 0.0


class Recover(TargetSkill[RecoverOptions]):
    """Searches for a lost target until reacquisition pre-empts it. The budget resets once Track has run."""

    def __init__(self, name: str, context: Context, options: RecoverOptions) -> None:
        super().__init__(name, context, options)
        self._usage = BudgetUsage(None)

    def initialise(self) -> None:
        super().initialise()
        context, options, target_state = self.context, self.options, self.target_state
        if not self.follow_state.is_lost:
            self.follow_state.is_lost = True
            self._usage = BudgetUsage(context.observation.telemetry.battery)
        trail = context.target_trails[self.follow_state.target].points
        explore = context.vehicle.simulated if options.explore is None else options.explore
        self._recovery_state = (
            PlannerRecoveryState(context, trail, target_state, explore=explore)
            if options.recover_by == "planner"
            else TrailRecoveryState(context, trail, target_state)
        )
        self._last_position, self._last_progress_s = context.pose.point, self._usage.elapsed_s
        target_position = target_state.position or self._last_position
        distance_m = math.dist(self._last_position, target_position)
        bearing = compute_bearing(context.pose, target_position)
        tangential_speed = rotate_vector(target_state.velocity, -context.pose.yaw - bearing)[1]
        self._scan_yaw_rate, self._scanned_angle = math.copysign(SCAN_YAW_RATE_RAD_S, tangential_speed), 0.0
        self._is_close_pass = (
            distance_m < CLOSE_PASS_DISTANCE_M
            and abs(tangential_speed) > CLOSE_PASS_BEARING_RATE_RAD_S * distance_m
        )

    def update(self) -> Status:
        context, name, step_s = self.context, self.follow_state.target, self.measure_time_step()
        self._update_progress(step_s)
        if self._is_budget_exhausted():
            self.follow_state.is_lost = False
            context.perception.reset_target(name)
            return self.report_failure(f"{name} was lost")
        lost_s, is_verifying = self._usage.elapsed_s, self.target_state.checking
        occluded_position = self._predict_position_behind_person()
        action = (
            self._recovery_state.compute_action(lost_s)
            if self._can_translate() and not occluded_position
            else RecoveryAction()
        )
        if self.options.recover_by == "hover":
            self.feedback_message = f"waiting for {name} to reappear"
        elif occluded_position:
            self.turn_towards(occluded_position)
            self.feedback_message, self._last_progress_s = f"waiting for {name} to reappear", lost_s
        elif self._is_close_pass and lost_s < math.pi / FAST_YAW_RATE_RAD_S and not is_verifying:
            context.intent = Velocity(yaw_rate=math.copysign(FAST_YAW_RATE_RAD_S, self._scan_yaw_rate))
            self.feedback_message = f"turning towards {name}"
        elif action.path:
            self._follow_path(action.path)
            path_description = "a planned path to" if action.is_planned else "the trail of"
            self.feedback_message = f"flying {path_description} {name}"
        elif unsure_position := self.get_unsure_position():
            self.turn_towards(unsure_position)
        else:
            yaw_rate = (
                math.copysign(FAST_YAW_RATE_RAD_S, compute_bearing(context.pose, action.look_at))
                if action.look_at
                else self._scan_yaw_rate
            )
            self._scanned_angle += 0.0 if action.look_at else SCAN_YAW_RATE_RAD_S * step_s
            context.intent = Velocity(yaw_rate=yaw_rate)
            self.feedback_message, self._last_progress_s = f"scanning for {name}", lost_s
        return Status.RUNNING

    def _update_progress(self, step_s: float) -> None:
        """Accumulate the budget usage, and abandon the current path after a stall."""
        usage, position = self._usage, self.context.pose.point
        usage.elapsed_s += step_s
        if (step_m := math.dist(position, self._last_position)) >= MIN_PROGRESS_M:
            usage.distance_m += step_m
            self._last_position, self._last_progress_s, self._scanned_angle = position, usage.elapsed_s, 0.0
        elif self._is_blocked_by_person():
            self._last_progress_s = usage.elapsed_s
        elif usage.elapsed_s - self._last_progress_s > STALL_TIMEOUT_S:
            self._recovery_state.abandon_path()
            self._last_progress_s = usage.elapsed_s

    def _is_budget_exhausted(self) -> bool:
        """Whether the battery or time budget is used up, or two full rotations have found no path."""
        charge, usage = self.context.observation.telemetry.battery, self._usage
        return (
            (charge is not None and (usage.initial_battery or 0.0) - charge >= self.options.recover_battery)
            or usage.elapsed_s >= self.options.recover_time
            or self._scanned_angle >= 2 * math.tau
        )

    def _can_translate(self) -> bool:
        budget_m = self.options.recover_distance
        if budget_m is None:
            budget_m = DISTANCE_BUDGET_FACTOR * self.context.vehicle.follow_distance
        has_lead = (
            self.target_state.state is not TrackingState.SEARCH and not self.follow_state.is_unconfirmed
        )
        return has_lead and self._usage.distance_m < budget_m and not self.options.turn_only

    def _predict_position_behind_person(self) -> Point | None:
        """Return the target's extrapolated position if a person occludes it, else None.

        The wait for an occluder ends after `OCCLUDER_WAIT_S`, or `NEAR_OCCLUDER_WAIT_S` for a near one.
        """
        pose, lost_s, target_state = self.context.pose, self._usage.elapsed_s, self.target_state
        if target_state.position is None or lost_s > NEAR_OCCLUDER_WAIT_S:
            return None
        extrapolation_s = min(1 + lost_s, MAX_EXTRAPOLATION_S) / 2
        x, y = (
            coordinate + extrapolation_s * rate
            for coordinate, rate in zip(target_state.position, target_state.velocity, strict=True)
        )
        # `percept.people` still includes the target at its last known position; the margin excludes it.
        max_distance_m = math.dist(pose.point, target_state.position) - MIN_PROGRESS_M
        if lost_s >= OCCLUDER_WAIT_S:
            max_distance_m = min(max_distance_m, NEAR_OCCLUDER_DISTANCE_M)
        is_occluded = any(
            math.dist(pose.point, person) < max_distance_m
            and abs(compute_bearing(pose, person) - compute_bearing(pose, (x, y))) < MAX_OCCLUDER_ANGLE_RAD
            for person in self.context.percept.people
        )
        return (x, y) if is_occluded else None

    def _is_blocked_by_person(self) -> bool:
        context = self.context
        radius_m = context.vehicle.min_distance + STANDOFF_MARGIN_M
        return any(math.dist(context.pose.point, person) < radius_m for person in context.percept.people)

    def _follow_path(self, path: list[Point]) -> None:
        context = self.context
        speed_fraction = VERIFICATION_SPEED_FRACTION if self.target_state.checking else 1.0
        speed = context.vehicle.recover_speed * speed_fraction
        context.planned_route = [context.pose.point, *path]
        context.intent = compute_approach_velocity(context.pose, path[0], speed)
