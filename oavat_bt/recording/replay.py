"""Replays a record's inputs through the flight controller and compares the decisions."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import astuple, dataclass, field, replace

from oavat_bt.errors import RecordError
from oavat_bt.flight.controller import FlightController
from oavat_bt.flight.loop import load_perception
from oavat_bt.flight.tick import Tick
from oavat_bt.flight.tree import TreeBuilder
from oavat_bt.mission import Mission, parse
from oavat_bt.recording.reader import RecordReader
from oavat_drivers.contract import Command, Takeoff, Velocity
from oavat_skills.perception.recorded import RecordedPerception

COMMAND_TOLERANCE = 1e-6
"""Absolute tolerance on command fields: trigonometric functions round differently between machines."""


@dataclass
class ReplayDifference:
    """An interval of consecutive ticks whose replayed decisions differ from the recorded ones."""

    start_s: float
    end_s: float
    tick_count: int = 0
    max_deviation: float = -1.0
    """Largest difference in a command field; infinite if the activity, state or command type differs."""
    recorded: str = ""
    """The recorded decision at the tick of `max_deviation`, as text."""
    replayed: str = ""
    """The replayed decision at the same tick, as text."""


@dataclass
class ReplayComparison:
    """The result of replaying a whole record."""

    tick_count: int = 0
    missing_tick_count: int = 0
    """Ticks that were flown but dropped from the record, because its writer fell behind."""
    differences: list[ReplayDifference] = field(default_factory=list)


def replay_record(
    record: RecordReader,
    overrides: Sequence[str] = (),
    *,
    run_perception: bool = False,
    tree: TreeBuilder | None = None,
    on_tick: Callable[[], None] = lambda: None,
) -> ReplayComparison:
    """Recompute the decision of every recorded tick, and compare it with the recorded one.

    The replay is open-loop: observations come from the record, whatever is commanded. With `run_perception`,
    the models run on the recorded video instead of their recorded results being used. `tree` is required if
    the flight's tree was built in Python.
    """
    if record.metadata.own_tree and tree is None:
        raise RecordError(
            f"'{record.path}' was flown with a tree built in Python. Pass it to `replay_record` as `tree`."
        )
    mission = _parse_recorded_mission(record, overrides, run_perception)
    recorded_perception = RecordedPerception()
    comparison, previous_keys = ReplayComparison(), None
    with closing(
        load_perception(mission, lock_step=True) if run_perception else recorded_perception
    ) as perception:
        controller = FlightController(mission, perception, tree, record.metadata.resumed_state)
        controller.tree.setup()
        for recorded_tick in record.read_ticks(decode_images=run_perception):
            recorded_perception.percept = recorded_tick.percept
            replayed_tick = controller.compute_tick(
                recorded_tick.observation, recorded_tick.operator_commands, recorded_tick.external_events
            )
            comparison.tick_count += 1
            comparison.missing_tick_count = recorded_tick.index + 1 - comparison.tick_count
            decision_keys = (_get_decision_key(recorded_tick), _get_decision_key(replayed_tick))
            deviation = (
                _compute_command_deviation(recorded_tick.command, replayed_tick.command)
                if decision_keys[0] == decision_keys[1]
                else math.inf
            )
            if deviation > COMMAND_TOLERANCE:
                if decision_keys != previous_keys:
                    comparison.differences.append(ReplayDifference(recorded_tick.time, recorded_tick.time))
                _extend_difference(comparison.differences[-1], recorded_tick, replayed_tick, deviation)
            previous_keys = decision_keys if deviation > COMMAND_TOLERANCE else None
            on_tick()
        controller.tree.shutdown()
    return comparison


def _parse_recorded_mission(record: RecordReader, overrides: Sequence[str], run_perception: bool) -> Mission:
    """Parse the recorded mission without the file paths that a replay does not need.

    Those files may exist only on the machine that made the record.
    """
    mission_data = dict(record.metadata.mission)
    if record.metadata.driver == "replay":
        mission_data["driver"] = mission_data["driver"] | {"source": str(record.path.absolute())}
    elif record.metadata.driver == "tello":
        mission_data["driver"] = mission_data["driver"] | {"calibration": None}
    if not run_perception:
        mission_data.pop("models", None)
        mission_data["targets"] = {
            name: {key: value for key, value in target.items() if key not in ("reference", "pick", "height")}
            for name, target in mission_data.get("targets", {}).items()
        }
    # Nothing flies in a replay, so an override replaces a recorded limit even if it is less strict.
    mission_data["safety"] = safety = deepcopy(mission_data.get("safety", {}))
    for override in overrides:
        match override.partition("=")[0].strip().split("."):
            case ["safety", "fence", key]:
                safety.get("fence", {}).pop(key, None)
            case ["safety", key] if key != "fence":
                safety.pop(key, None)
    mission = parse(mission_data, record.path.parent, overrides)
    return replace(mission, vehicle=replace(mission.vehicle, moves=record.metadata.vehicle.moves))


def _get_decision_key(tick: Tick) -> tuple[object, ...]:
    return tick.activity, tick.tracking_state, type(tick.command)


def _compute_command_deviation(first: Command | None, second: Command | None) -> float:
    pairs = zip(astuple(first), astuple(second), strict=True) if first and second else ()
    return max((abs(a - b) for a, b in pairs), default=0.0)


def _extend_difference(
    difference: ReplayDifference, recorded_tick: Tick, replayed_tick: Tick, deviation: float
) -> None:
    difference.end_s, difference.tick_count = recorded_tick.time, difference.tick_count + 1
    if deviation > difference.max_deviation:
        difference.max_deviation = deviation
        difference.recorded = _format_decision(recorded_tick)
        difference.replayed = _format_decision(replayed_tick)


def _format_decision(tick: Tick) -> str:
    match tick.command:
        case Velocity(forward, left, up, yaw_rate):
            command = f"{forward:+.2f} {left:+.2f} {up:+.2f} m/s {math.degrees(yaw_rate):+.0f}°/s"
        case Takeoff(height):
            command = f"take off to {height:g} m"
        case None:
            command = "nothing sent"
        case other:
            command = type(other).__name__.lower()
    state = f" ({tick.tracking_state})" if tick.percept.targets else ""
    return f"{tick.activity}{state}: {command}"
