"""State and base classes shared by the nodes of one follow subtree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from oavat_drivers.contract import Velocity
from oavat_drivers.geometry import Point
from oavat_skills.area import Area
from oavat_skills.context import Context
from oavat_skills.matches import apply_guard_match
from oavat_skills.navigation.steering import YAW_GAIN, compute_bearing
from oavat_skills.perception.percept import TargetState, TrackingState
from oavat_skills.skill import Skill, SkillOptions, TargetNames

MAX_TIME_STEP_S = 0.5
CONFIRMATION_TIMEOUT_S = 30.0


class TargetSkillOptions(SkillOptions):
    """Base class of the options of nodes that act on a target."""

    shorthand: ClassVar[str | None] = "target"

    target: TargetNames
    """The target's name, or several names in order of priority."""


class TargetMotionOptions(TargetSkillOptions):
    """Base class of the options of nodes that fly after a target."""

    steers: ClassVar[bool] = True

    turn_only: bool = False
    """Only rotate, without translating. For first flights and small rooms."""


@dataclass
class FollowState:
    """State shared by Acquire, Track, Occluded and Recover. It survives their pre-emption."""

    target: str
    """Name of the target that is currently followed."""
    is_lost: bool = False
    """Whether Recover has run since Track last did."""
    is_unconfirmed: bool = False
    """Whether the last lock still needed the operator's confirmation, so that nothing may fly towards it."""


TargetOptionsT = TypeVar("TargetOptionsT", bound=TargetSkillOptions)


class TargetSkill(Skill[TargetOptionsT]):
    """Base class of the follow nodes. Nodes with the same `target` option share one `FollowState`."""

    _last_tick_time = math.inf
    _confirmation_wait_s = 0.0

    @property
    def follow_state(self) -> FollowState:
        return self.context.get_shared_state(
            (FollowState, self.options.target), lambda: FollowState(self.options.target[0])
        )

    @property
    def target_state(self) -> TargetState:
        """This tick's state of the target that is currently followed."""
        return self.context.percept.targets[self.follow_state.target]

    def initialise(self) -> None:
        self._last_tick_time = self.context.time

    def tick(self) -> Iterator[Behaviour]:
        apply_guard_match(self, self.context, self.follow_state.target)
        yield from super().tick()

    def measure_time_step(self) -> float:
        """Return the seconds since the previous call or `initialise`, at most `MAX_TIME_STEP_S`."""
        step_s, self._last_tick_time = self.context.time - self._last_tick_time, self.context.time
        return min(max(step_s, 0.0), MAX_TIME_STEP_S)

    def list_tracked_targets(self, area: Area | None) -> list[str]:
        """Return the targets in state TRACK that are inside the fence and `area`, in order of priority."""
        target_states = ((name, self.context.percept.targets[name]) for name in self.options.target)
        return [
            name
            for name, target_state in target_states
            if target_state.state is TrackingState.TRACK
            and is_within_bounds(self.context, target_state.position, area)
        ]

    def turn_towards(self, position: Point) -> None:
        self.context.intent = Velocity(yaw_rate=YAW_GAIN * compute_bearing(self.context.pose, position))

    def get_unsure_position(self) -> Point | None:
        """Return the position of a track that perception wants a better view of, if there is one."""
        percept = self.context.percept
        track_ids = [
            percept.targets[name].track_id for name in self.options.target if percept.targets[name].checking
        ]
        return next((track.position for track in percept.candidates if track.track_id in track_ids), None)

    def await_confirmation(self, name: str, step_s: float) -> Status:
        """Hover facing the locked track. Fails after `CONFIRMATION_TIMEOUT_S`."""
        self._confirmation_wait_s += step_s
        if self._confirmation_wait_s >= CONFIRMATION_TIMEOUT_S:
            return self.report_failure(f"{name} was not confirmed within {CONFIRMATION_TIMEOUT_S:g} s")
        if position := self.context.percept.targets[name].position:
            self.turn_towards(position)
        self.feedback_message = f"waiting for {name} to be confirmed"
        return Status.RUNNING

    def select_target(self, name: str) -> None:
        """Make `name` the followed target.

        Its trail is discarded: only the line of sight is known to lead to it from the current position.
        """
        self.follow_state.target, self.follow_state.is_lost = name, False
        self.follow_state.is_unconfirmed = False
        self.context.target_trails.pop(name, None)


def is_within_bounds(context: Context, position: Point | None, area: Area | None) -> bool:
    """Whether `position` is inside the fence and `area`. True if it is None or the vehicle cannot move."""
    if position is None or not context.vehicle.moves:
        return True
    is_inside = all(bound.contains(position) for bound in (context.fence, area) if bound)
    return is_inside and math.hypot(*position) <= context.vehicle.fence_radius
