"""Plain-language descriptions of what the drone is doing, and why it is waiting or slow."""

import math

from oavat_bt.flight.flight_state import FlightState, get_flight_state
from oavat_bt.flight.tick import ControlMode, FlightMetadata, Tick
from oavat_bt.safety.faults import FAULT_DESCRIPTIONS, FAULT_TERMINATIONS, PAUSING_FAULTS, Fault
from oavat_skills.perception.percept import TargetState, TrackingState

TRACKING_STATE_LABELS = {
    TrackingState.SEARCH: "not found",
    TrackingState.TRACK: "in view",
    TrackingState.PREDICT: "hidden",
    TrackingState.RECOVER: "lost",
}
LIMIT_DESCRIPTIONS = {
    Fault.FENCE: "Slowed or stopped by the fence",
    Fault.CEILING: "It cannot climb: it is at the ceiling",
    Fault.GROUND: "It cannot descend: it is too near the ground",
    Fault.STANDOFF: "Slowed or stopped to keep clear of a person",
    Fault.OBSTACLE: "Slowed or stopped by an obstacle",
}
STATE_DESCRIPTIONS = {
    FlightState.PILOT: "The pilot has control",
    FlightState.ABORTING: "Aborting: the vehicle is ending the flight by itself",
    FlightState.FINAL_LANDING: "Landing",
    FlightState.LANDING: "Landing",
    FlightState.TAKING_OFF: "Taking off",
}
"""The states in which the vehicle, not the mission, determines the motion."""


def describe_status(metadata: FlightMetadata, tick: Tick) -> str:
    """Return up to two sentences: the current activity, and whatever restricts it."""
    state = get_flight_state(tick.observation.telemetry.phase, tick.mode, tick.command)
    if state is FlightState.TAKING_OFF and tick.mode is ControlMode.HOLD:
        return "Taking off. It will hold when the takeoff ends."
    if state in STATE_DESCRIPTIONS:
        causes = [FAULT_DESCRIPTIONS[fault] for fault in tick.faults if fault in FAULT_TERMINATIONS]
        return _join_sentences(STATE_DESCRIPTIONS[state], *causes[:1])
    if pausing_faults := [fault for fault in tick.faults if fault in PAUSING_FAULTS]:
        return _join_sentences("Waiting", FAULT_DESCRIPTIONS[pausing_faults[0]])
    restrictions = [LIMIT_DESCRIPTIONS.get(fault, FAULT_DESCRIPTIONS[fault]) for fault in tick.faults]
    if (
        tick.percept.company
        and metadata.vehicle.moves
        and state in (FlightState.FLYING, FlightState.RETURNING)
    ):
        restrictions.append("People are nearby, so tighter speed limits apply")
    return _join_sentences(_describe_activity(tick), *restrictions[:1])


def _describe_activity(tick: Tick) -> str:
    if tick.mode is ControlMode.HOLD:
        return "Holding until you press Resume"
    if tick.mode is ControlMode.RETURN:
        return f"Returning home, {math.hypot(*tick.observation.telemetry.pose.point):.0f} m away"
    if any(not tick.percept.targets.get(name, TargetState()).is_unsure for name in tick.tree.awaiting):
        return "Waiting for your answer"
    return tick.tree.feedback or f"Running '{tick.tree.leaf}'"


def _join_sentences(*sentences: str) -> str:
    return " ".join(f"{sentence[:1].upper()}{sentence[1:].rstrip('.')}." for sentence in sentences)
