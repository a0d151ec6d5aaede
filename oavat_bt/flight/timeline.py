"""The timeline of a flight: state transitions and events, each with its cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oavat_bt.flight.flight_state import TARGET_ACTIONS
from oavat_bt.flight.tick import ControlMode, Tick
from oavat_bt.safety.faults import Fault
from oavat_skills.context import Event
from oavat_skills.perception.percept import TargetState, TrackingState


@dataclass(frozen=True)
class TimelineEntry:
    """One state transition or event. `time` is in seconds on the driver's clock."""

    time: float
    subject: str
    """`drone`, a target's name, or the kind of an event."""
    state: str
    """The new state, or an empty string for an event."""
    reason: str
    is_target_entry: bool = False
    event: Event | None = None
    """The event itself, or the event that caused the transition."""

    @property
    def headline(self) -> str:
        """The reason, prefixed with the target's name in a target entry."""
        return f"{self.subject}: {self.reason}" if self.is_target_entry else self.reason

    def __str__(self) -> str:
        """Format as one line, with control characters replaced by spaces."""
        label = f"{self.subject}: {self.state}" if self.is_target_entry else self.state or self.subject
        line = f"{self.time:6.1f} s  {label:<16}  {self.reason}"
        return "".join(character if character.isprintable() else " " for character in line)


def build_timeline_entries(previous_tick: Tick | None, tick: Tick) -> Iterator[TimelineEntry]:
    """Yield the transitions from `previous_tick` to `tick`, and the events of `tick`."""
    for name, current in tick.percept.targets.items():
        previous = previous_tick.percept.targets.get(name) if previous_tick else None
        if previous is None or previous.state is not current.state:
            yield TimelineEntry(
                tick.time,
                name,
                current.state,
                _describe_state_change(previous, current),
                is_target_entry=True,
            )
    order_messages = {event.message for event in tick.events if event.kind == "order"}
    events = [event for event in tick.events if event.kind != "end" or event.message not in order_messages]
    cause = None
    has_new_activity = tick.activity and (previous_tick is None or tick.activity != previous_tick.activity)
    if has_new_activity and tick.mode is not (previous_tick.mode if previous_tick else ControlMode.MISSION):
        cause = next(filter(_can_change_mode, reversed(events)), None)
    transition = TimelineEntry(
        tick.time,
        "drone",
        tick.activity,
        cause.message if cause else _describe_activity_change(previous_tick, tick),
        event=cause,
    )
    if has_new_activity and cause is None:
        yield transition
    for event in events:
        yield (
            transition
            if event is cause
            else TimelineEntry(tick.time, event.kind, "", event.message, event=event)
        )


def is_refusal(event: Event | None) -> bool:
    """Whether `event` reports a refused operator command."""
    return event is not None and event.kind == "order" and event.details.get("result") == "refused"


def _can_change_mode(event: Event) -> bool:
    is_target_command = event.details.get("action") in TARGET_ACTIONS
    return event.kind == "end" or (event.kind == "order" and not is_refusal(event) and not is_target_command)


def _describe_state_change(previous: TargetState | None, current: TargetState) -> str:
    match current.state:
        case TrackingState.SEARCH:
            return "The lock was given up" if previous else "Not found yet"
        case TrackingState.TRACK if previous is None or previous.state is TrackingState.SEARCH:
            return f"Acquired, with probability {current.match:.2f}"
        case TrackingState.TRACK:
            return "In view again"
        case TrackingState.PREDICT:
            return "Hidden; the position is predicted"
        case TrackingState.RECOVER if previous and previous.state is TrackingState.TRACK:
            return "Lost: its identity is in doubt"
        case TrackingState.RECOVER:
            return "Lost: hidden for too long to predict"


def _describe_activity_change(previous_tick: Tick | None, tick: Tick) -> str:
    """Describe a change of activity that no event of `tick` explains."""
    if Fault.PILOT in tick.faults:
        return "The pilot took control"
    if previous_tick and Fault.PILOT in previous_tick.faults:
        return "The pilot returned control"
    if tick.mode is ControlMode.MISSION or previous_tick is None:
        return tick.tree.reason
    if (previous_tick.mode, tick.mode) == (ControlMode.RETURN, ControlMode.LAND):
        distance_m = math.hypot(*tick.observation.telemetry.pose.point)
        return f"The return ended {distance_m:.1f} m from the takeoff point"
    if tick.mode is not previous_tick.mode and tick.operator_commands:
        return f"Operator command: '{tick.operator_commands[-1].label}'"
    return f"The flight phase changed to '{tick.observation.telemetry.phase}'"
