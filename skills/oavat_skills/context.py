"""State shared by the skills of one mission. It replaces py_trees' blackboard, which is process-wide."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from oavat_drivers.contract import Command, GeoPose, Observation, Phase, Vehicle
from oavat_drivers.geometry import Point, Pose
from oavat_skills.area import Area
from oavat_skills.external_events import EventInbox
from oavat_skills.individuals import Individual
from oavat_skills.navigation.obstacle_map import ObstacleMap
from oavat_skills.navigation.trail import Trail
from oavat_skills.perception.percept import Candidate, Percept, Perception, TargetState, TrackingState
from oavat_skills.routes.return_path import ReturnPath

StateT = TypeVar("StateT")

TARGET_TRAIL_CAPACITY = 400


@dataclass(frozen=True)
class Event:
    """A notification from a skill to the operator. The flight loop logs and records it."""

    kind: str
    message: str
    details: dict[str, str | float] = field(default_factory=dict)
    webhook: str | None = field(default=None, repr=False)
    """A URL to post the event to. It may hold a secret, so it is neither shown nor recorded."""
    track: Individual | None = None
    """The individual that the event is about."""
    has_snapshot: bool = False
    """Whether the webhook also receives the tick's camera image."""


class Context:
    """The inputs and outputs of skills. A skill sets `intent`; it never calls a driver or blocks.

    Creating a context and building a tree on it loads no model. `perception` must be set before the first
    tick, and `begin_tick` must be called before every tick.
    """

    perception: Perception
    observation: Observation

    def __init__(self, vehicle: Vehicle, fence: Area | None = None) -> None:
        self.vehicle = vehicle
        """The effective limits: the driver's defaults, overridden by the mission's `safety` block."""
        self.fence = fence
        """The geofence area, if the mission defines one in addition to the fence radius."""
        self.mission_name = ""
        self.home: GeoPose | None = None
        """The origin and heading of the local frame, if they are known."""
        self.percept = Percept()
        self.class_targets: set[str] = set()
        """The names of the class targets that a candidate has qualified for so far."""
        self.event_inbox = EventInbox()
        """The external events that are pending, and those whose values are in use."""
        self.event_types: tuple[str, ...] = ()
        """The names that the mission declares under `events`."""
        self.tick_callbacks: list[Callable[[], None]] = []
        """Called at the start of every tick, for nodes that must observe while they are not ticked."""
        self.intent: Command | None = None
        """The command requested in this tick, before the safety filter. None means hover."""
        self.planned_route: list[Point] = []
        """Local points that the active skill intends to fly through, for the map display."""
        self.events: list[Event] = []
        """The events emitted in this tick."""
        self.flown_path = Trail()
        """Past positions of the drone."""
        self.return_path = ReturnPath()
        """The shortest path to the takeoff point through positions that the drone has flown."""
        self.target_trails: defaultdict[str, Trail] = defaultdict(lambda: Trail(TARGET_TRAIL_CAPACITY))
        """Observed positions of each target, by target name."""
        self.obstacle_map = ObstacleMap()
        """Obstacles estimated from the camera."""
        self.confirmed_targets: dict[str, int | None] = {}
        """The id of the track that the operator confirmed, by target name, while that lock is unbroken."""
        self.elapsed = 0.0
        """Seconds on the mission's clock since the first tick."""
        self._start_time: float | None = None
        self._chosen_track_ids: dict[str, int | None] = {}
        """The id of each target's latest locked track."""
        self._first_track_ids: dict[int | None, int | None] = {}
        self._shared_states: dict[Hashable, object] = {}

    @property
    def time(self) -> float:
        """The mission's clock, in seconds."""
        return self.observation.time

    @property
    def pose(self) -> Pose:
        """The latest pose of the drone, in the local frame."""
        return self.observation.telemetry.pose

    def begin_tick(self, observation: Observation, percept: Percept) -> None:
        """Store the tick's inputs, clear its outputs, and update the paths and the obstacle map."""
        self._link_recovered_tracks(self.percept, percept)
        self.observation, self.percept = observation, percept
        self.intent, self.planned_route, self.events = None, [], []
        if self._start_time is None:
            self._start_time = self.time
        self.elapsed = self.time - self._start_time
        self.flown_path.add_point(self.pose.point)
        self.obstacle_map.update(self.time, self.pose, percept.outlook, percept.people)
        if observation.telemetry.phase in (Phase.GUIDED, Phase.PILOT):
            self.return_path.add_pose(self.pose)
        for name, target_state in percept.targets.items():
            if not target_state.is_locked or target_state.track_id != self.confirmed_targets.get(name):
                self.confirmed_targets.pop(name, None)
            if target_state.state is TrackingState.SEARCH:
                self.target_trails.pop(name, None)
            elif target_state.state is TrackingState.TRACK and target_state.position is not None:
                self.target_trails[name].add_point(target_state.position)
        self.class_targets.update(name for candidate in percept.candidates for name in candidate.targets)
        for callback in self.tick_callbacks:
            callback()

    def list_individuals(self, target: str) -> list[Individual]:
        """Return everyone in view who qualifies for `target`. A brief occlusion counts as in view."""
        candidates, state = self.percept.candidates, self.percept.targets.get(target, TargetState())
        is_class = target in self.class_targets
        sources: list[Candidate | TargetState] = [
            each for each in candidates if target in each.targets and each.track_id is not None
        ]
        has_candidate = is_class and any(each.track_id == state.track_id for each in candidates)
        return [
            Individual(
                target,
                each.track_id,
                each.kind,
                each.position,
                each.position_error_m,
                each.box,
                is_class,
                self._first_track_ids.get(each.track_id),
            )
            for each in ([*sources, state] if state.is_locked and not has_candidate else sources)
        ]

    def list_all_individuals(self) -> list[Individual]:
        """Return the result of `list_individuals` for every target."""
        targets = sorted(self.class_targets | self.percept.targets.keys())
        return [individual for target in targets for individual in self.list_individuals(target)]

    def get_latest_observation(self, individual: Individual) -> Individual:
        """Return `individual` as of this tick or, if it is out of view, with its last known position."""
        for visible_individual in self.list_individuals(individual.target):
            if visible_individual.identity == individual.identity:
                return visible_individual
        state = self.percept.targets.get(individual.target, TargetState())
        source = state if self.is_chosen(individual) and state.position else individual
        return replace(
            individual, position=source.position, position_error_m=source.position_error_m, box=None
        )

    def is_chosen(self, individual: Individual) -> bool:
        """Whether the `TargetState` of the individual's target describes this individual."""
        target_state = self.percept.targets.get(individual.target, TargetState())
        return not individual.is_class_member or target_state.track_id == individual.track_id

    def select_individual(self, individual: Individual) -> None:
        """Make `individual` the chosen one of its target. Later nodes of this tick already see the change."""
        if individual.track_id is None or self.is_chosen(individual):
            return
        self.perception.select_track(individual.target, individual.track_id)
        target_state = TargetState(
            TrackingState.TRACK,
            individual.box,
            position=individual.position,
            track_id=individual.track_id,
            kind=individual.kind,
            position_error_m=individual.position_error_m,
        )
        self.percept = replace(self.percept, targets=self.percept.targets | {individual.target: target_state})
        self._chosen_track_ids[individual.target] = individual.track_id
        self.target_trails.pop(individual.target, None)
        self.confirmed_targets.pop(individual.target, None)

    def get_shared_state(self, key: Hashable, factory: Callable[[], StateT]) -> StateT:
        """Return the state stored under `key`, created by `factory` on first use. It survives pre-emption."""
        if key not in self._shared_states:
            self._shared_states[key] = factory()
        return cast(StateT, self._shared_states[key])

    def _link_recovered_tracks(self, previous: Percept, current: Percept) -> None:
        """Keep the identity of a chosen individual whom perception finds again as a new track."""
        for name, state in current.targets.items():
            if state.is_locked:
                lost_id, self._chosen_track_ids[name] = self._chosen_track_ids.get(name), state.track_id
                was_lost = previous.targets.get(name, state).state is TrackingState.RECOVER
                if was_lost and name in self.class_targets:
                    self._first_track_ids[state.track_id] = self._first_track_ids.get(lost_id, lost_id)
