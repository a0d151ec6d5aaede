"""The plain data that a flight publishes: its metadata once, then one `Tick` per control cycle."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Protocol

from py_trees.common import Status

from oavat_bt.flight.operator_commands import OperatorCommand
from oavat_bt.flight.saved_state import SavedState
from oavat_bt.flight.summary import Summary
from oavat_bt.safety.faults import Fault
from oavat_drivers.contract import Command, GeoPose, Image, Observation, Phase, Vehicle
from oavat_drivers.geometry import Point
from oavat_skills.context import Event
from oavat_skills.external_events import ExternalEvent
from oavat_skills.perception.percept import Percept, TrackingState


class ControlMode(StrEnum):
    """The source of the intent."""

    MISSION = "mission"
    HOLD = "hold"
    RETURN = "return"
    ABORT = "abort"
    LAND = "land"


@dataclass(frozen=True)
class OutlineNode:
    """One node of a flattened tree. The root has `depth` 0."""

    name: str
    depth: int


@dataclass(frozen=True)
class FlightMetadata:
    """The constant properties of a flight, known before the first tick."""

    name: str
    driver: str
    seed: int
    started: datetime
    mission: dict[str, Any]
    """The mission as plain data, which `oavat_bt.mission.parse` accepts."""
    lock_step: bool
    vehicle: Vehicle
    outline: tuple[OutlineNode, ...]
    """The tree's nodes in pre-order."""
    targets: tuple[str, ...] = ()
    own_tree: bool = False
    """Whether a tree built in Python replaced the mission's."""
    routes: tuple[tuple[Point, ...], ...] = ()
    fence_outlines: tuple[tuple[Point, ...], ...] = ()
    floor_plan: tuple[tuple[Point, ...], ...] = ()
    """Polygons of a simulator's obstacles in the local frame, used only for the map."""
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each perception model."""
    resumed_state: SavedState | None = None
    """The progress of an earlier flight, from which this one continues."""
    home: GeoPose | None = None
    """The origin and heading of the local frame, if the mission or the vehicle gives them."""


@dataclass(frozen=True)
class TreeState:
    """The state of the mission's tree after a tick."""

    statuses: tuple[Status, ...] = ()
    """The status of each node of `FlightMetadata.outline`."""
    leaf: str = ""
    """The name of the active leaf: the tip of the tree."""
    reason: str = ""
    """The cause of the transition to that leaf."""
    awaiting: tuple[str, ...] = ()
    """Targets that will not be followed until the operator confirms them."""
    feedback: str = ""
    """The feedback message of the active leaf while it is running."""


@dataclass(frozen=True)
class Tick:
    """The inputs and outputs of one control cycle."""

    index: int
    observation: Observation
    operator_commands: tuple[OperatorCommand, ...] = ()
    percept: Percept = field(default_factory=Percept)
    mode: ControlMode = ControlMode.MISSION
    tree: TreeState = field(default_factory=TreeState)
    route: tuple[Point, ...] = ()
    """The running skill's planned route, in the local frame."""
    intent: Command | None = None
    faults: tuple[Fault, ...] = ()
    command: Command | None = None
    """The output of the safety filter for `intent`."""
    sent: Command | None = None
    """The command that the driver actually sent."""
    events: tuple[Event, ...] = ()
    work_s: float = 0.0
    """Latency: wall-clock seconds from receiving the observation to sending the command."""
    portraits: dict[str, Image] = field(default_factory=dict)
    """Each target's reference image."""
    saved_state: SavedState | None = field(default=None, compare=False)
    """The mission's progress. It is set only in ticks in which it is due to be saved, and is not recorded."""
    external_events: tuple[ExternalEvent, ...] = ()
    """The events that arrived from outside since the previous tick."""
    wall_time: float | None = field(default=None, compare=False)
    """Seconds since the Unix epoch. None in lock-step, and in records that did not store it."""

    @property
    def time(self) -> float:
        return self.observation.time

    @property
    def ground_speed(self) -> float:
        """Horizontal speed, in m/s."""
        velocity = self.observation.telemetry.velocity
        return math.hypot(velocity.forward, velocity.left)

    @property
    def tracking_state(self) -> TrackingState:
        """The best state of any target, in the order TRACK, PREDICT, RECOVER, SEARCH."""
        states = {target_state.state for target_state in self.percept.targets.values()}
        priority = (TrackingState.TRACK, TrackingState.PREDICT, TrackingState.RECOVER)
        return next((state for state in priority if state in states), TrackingState.SEARCH)

    @property
    def activity(self) -> str:
        """A short label: `pilot`, the name of the active leaf, the control mode, or what overrides it."""
        phase = self.observation.telemetry.phase
        if Fault.PILOT in self.faults:
            return "pilot"
        if self.mode in (ControlMode.HOLD, ControlMode.RETURN) and phase in (Phase.TAKING_OFF, Phase.LANDING):
            return "takeoff" if phase is Phase.TAKING_OFF else "land"
        return self.tree.leaf if self.mode is ControlMode.MISSION else self.mode.value

    def get_current_match(self, target: str) -> float | None:
        """Return the identity match of `target`, or None if it is out of view or has not been verified."""
        target_state = self.percept.targets.get(target)
        is_in_view = target_state is not None and target_state.state is TrackingState.TRACK
        return target_state.match if target_state and is_in_view and target_state.match > 0 else None

    def compute_target_distance(self, target: str) -> float | None:
        """Return the horizontal distance to `target` in metres, or None unless it is tracked and located."""
        target_state = self.percept.targets.get(target)
        if (
            target_state is None
            or target_state.state is not TrackingState.TRACK
            or target_state.position is None
        ):
            return None
        return math.dist(target_state.position, self.observation.telemetry.pose.point)


class TickListener(Protocol):
    """A consumer of every tick, such as a file writer or the console. It is closed after the last tick."""

    def handle_tick(self, tick: Tick) -> None: ...

    def close(self, summary: Summary) -> None: ...
