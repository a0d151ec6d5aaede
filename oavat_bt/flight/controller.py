"""Computes each tick's command. It uses no driver and no clock, so a replay gives the same commands."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from py_trees.common import Status

from oavat_bt.errors import MissionError
from oavat_bt.flight.flight_state import (
    MISSION_ENDED,
    REFUSAL_REASONS,
    TARGET_ACTIONS,
    FlightState,
    describe_accepted_command,
    get_flight_state,
)
from oavat_bt.flight.operator_commands import (
    NUDGE_DURATION_S,
    NUDGE_VELOCITIES,
    OperatorAction,
    OperatorCommand,
    describe_error,
)
from oavat_bt.flight.progress_tracker import ProgressTracker, build_approach_tree
from oavat_bt.flight.saved_state import SavedState
from oavat_bt.flight.summary import FlightOutcome, FlightStatus
from oavat_bt.flight.target_commands import apply_target_command
from oavat_bt.flight.tick import ControlMode, Tick, TreeState
from oavat_bt.flight.tree import TreeBuilder, TreeRunner
from oavat_bt.mission import Mission
from oavat_bt.mission.python_tree import build_validated_tree
from oavat_bt.safety.faults import (
    FAULT_DESCRIPTIONS,
    FAULT_TERMINATIONS,
    PAUSING_FAULTS,
    Fault,
    SafetyInput,
    SafetyState,
    TerminationAction,
)
from oavat_bt.safety.filter import filter_command
from oavat_drivers.contract import Abort, Command, GeoPose, Land, Observation, Phase, Takeoff, Velocity
from oavat_skills.context import Context, Event
from oavat_skills.external_events import MAX_PENDING_COUNT, ExternalEvent
from oavat_skills.motion.return_home import ReturnHomeOptions
from oavat_skills.perception.percept import Percept, Perception
from oavat_skills.placeholders import format_placeholder_value

CONTROL_MODES = {
    TerminationAction.NONE: ControlMode.MISSION,
    TerminationAction.RETURN: ControlMode.RETURN,
    TerminationAction.ABORT: ControlMode.ABORT,
    TerminationAction.LAND: ControlMode.LAND,
}
TERMINATION_COMMANDS: dict[TerminationAction, Command] = {
    TerminationAction.ABORT: Abort(),
    TerminationAction.LAND: Land(),
}
LANDING_TIMEOUT_S = 180.0
"""Maximum wait for touchdown once the vehicle is landing or aborting."""
FAULT_DEBOUNCE_S = 2.0
"""A fault that recurs within this interval is not reported again."""
HOME_RADIUS_M = 1.0
"""A return that is requested during a takeoff within this distance of the takeoff point lands at once."""

logger = logging.getLogger(__name__)


class FlightController:
    """Runs perception, the tree and the safety filter on each observation and its operator commands."""

    def __init__(
        self,
        mission: Mission,
        perception: Perception,
        build_tree: TreeBuilder | None = None,
        resumed_state: SavedState | None = None,
        home: GeoPose | None = None,
    ) -> None:
        self._mission = mission
        self._context = Context(mission.vehicle, mission.safety.fence.area)
        self._context.perception, self._context.home = perception, home
        self._context.mission_name, self._context.event_types = mission.name, tuple(mission.events)
        self.tree = TreeRunner(
            partial(build_validated_tree, mission, build_tree) if build_tree else mission.build_tree,
            self._context,
        )
        self._return_tree = TreeRunner(ReturnHomeOptions().build, self._context)
        self.progress_tracker = ProgressTracker(self.tree, self._context)
        self._resumed_state = resumed_state
        if resumed_state and resumed_state.perception:
            _import_perception_state(perception, resumed_state)
        self._approach_tree = (
            TreeRunner(partial(build_approach_tree, resumed_state), self._context) if resumed_state else None
        )
        """Runs before the mission's tree in a resumed flight. None once it has succeeded."""
        self.outcome: FlightOutcome | None = None
        self.is_finished = False
        self._safety_state = SafetyState()
        self._safety_input: SafetyInput | None = None
        self._termination, self._is_holding = TerminationAction.NONE, False
        self._tick_index = 0
        self._paused_s, self._descending_s = 0.0, 0.0
        self._nudge_velocity, self._nudge_end_time = Velocity(), -math.inf
        self._phase = Phase.GROUND
        self._last_command: Command | None = None
        self._previous_tick_command: Command | None = None
        self._handled_safety_termination = TerminationAction.NONE
        self._last_nudge_event: tuple[Event | None, float] = None, -math.inf
        self._last_fault_times: dict[Fault, float] = {}
        self._pending_events: list[Event] = []

    def compute_tick(
        self,
        observation: Observation,
        operator_commands: Sequence[OperatorCommand] = (),
        external_events: Sequence[ExternalEvent] = (),
    ) -> Tick:
        """Compute one tick. An exception in perception or in a skill is caught, and aborts the flight."""
        context = self._context
        step_s = 0.0 if self._safety_input is None else observation.time - self._safety_input.time
        percept = Percept()
        previous_phase, self._phase = self._phase, observation.telemetry.phase
        for operator_command in operator_commands:
            with self._abort_on_error():
                self._handle_operator_command(operator_command, observation)
        with self._abort_on_error():
            percept = context.perception.update(observation)
        self._handle_phase_change(previous_phase, self._phase)

        frame_time = observation.frame.time if observation.frame else None
        telemetry = observation.telemetry
        telemetry = replace(
            telemetry, obstacles=telemetry.obstacles + context.obstacle_map.get_nearby_points(telemetry.pose)
        )
        self._safety_input = safety_input = SafetyInput(
            observation.time,
            telemetry,
            frame_time,
            percept.people,
            context.return_path.length,
            percept.company,
            percept.detection_time,
        )
        # Evaluate the faults first, without an intent, to decide whether the tree is ticked.
        preview_state, _ = self._filter_intent(self._safety_state, None)
        is_paused = self._is_holding or not PAUSING_FAULTS.isdisjoint(preview_state.faults)
        self._paused_s += step_s * is_paused
        with self._abort_on_error():
            context.begin_tick(_convert_to_mission_clock(observation, self._paused_s), percept)
            for external_event in external_events:
                self._handle_external_event(external_event)
            if not is_paused:
                self._tick_tree()
            self._pending_events += context.events
        is_nudging = self._is_holding and safety_input.time < self._nudge_end_time
        intent = TERMINATION_COMMANDS.get(
            self._termination, self._nudge_velocity if is_nudging else context.intent
        )

        self._safety_state, command = self._filter_intent(self._safety_state, intent)
        self._last_command, self._previous_tick_command = command or self._last_command, command
        self._handle_safety_faults(safety_input)
        self._descending_s += step_s * (self._termination >= TerminationAction.ABORT)
        self.is_finished = self.outcome is not None and (
            safety_input.telemetry.phase in (Phase.GROUND, Phase.PILOT)
            or self._descending_s > LANDING_TIMEOUT_S
        )
        events, self._pending_events = tuple(self._pending_events), []
        self._tick_index += 1
        return Tick(
            self._tick_index - 1,
            observation,
            tuple(operator_commands),
            percept,
            self._mode,
            self._tree_state,
            tuple(context.planned_route),
            intent,
            self._safety_state.faults,
            command,
            events=events,
            external_events=tuple(external_events),
        )

    def get_failsafe_commands(self, intent: Abort | None) -> Iterator[Command]:
        """Yield filtered commands that stop the vehicle and then apply `intent`, for when no tick can run."""
        if self._safety_input is None:
            return
        state, command = self._filter_intent(self._safety_state, None)
        if command is not None:
            yield command
        if intent is not None:
            # A takeoff may have been sent since the last observation.
            telemetry = self._safety_input.telemetry
            if telemetry.phase is Phase.GROUND and isinstance(self._last_command, Takeoff):
                self._safety_input = replace(
                    self._safety_input, telemetry=replace(telemetry, phase=Phase.TAKING_OFF)
                )
            _, command = self._filter_intent(state, intent)
            if command is not None:
                yield command

    def terminate_mission(self, termination: TerminationAction, status: FlightStatus, reason: str) -> None:
        """Stop the trees, and end the flight with the action `termination`.

        A call that neither escalates the termination action nor reports the first error has no effect.
        """
        is_first_error = status is FlightStatus.ERROR and (self.outcome and self.outcome.status) is not status
        if self.outcome is None or is_first_error or termination > self._termination:
            self._apply_termination(termination, status, reason)

    @property
    def _mode(self) -> ControlMode:
        return ControlMode.HOLD if self._is_holding else CONTROL_MODES[self._termination]

    @property
    def _state(self) -> FlightState:
        return get_flight_state(self._phase, self._mode, self._previous_tick_command)

    @property
    def _tree_state(self) -> TreeState:
        if self._approach_tree:
            return replace(self.tree.state, leaf="resume", reason="Continuing an earlier flight")
        leaf = self.tree.root.tip() or self.tree.root
        return replace(
            self.tree.state, feedback=leaf.feedback_message if leaf.status is Status.RUNNING else ""
        )

    def _apply_termination(self, termination: TerminationAction, status: FlightStatus, reason: str) -> None:
        outcome = FlightOutcome(status, reason)
        self.outcome = self.outcome.merge_with(outcome) if self.outcome else outcome
        self._termination, self._is_holding = max(termination, self._termination), False
        self._pending_events.append(Event("end", reason, {"status": self.outcome.status.value}))
        for tree in (self.tree, self._return_tree):
            try:
                tree.interrupt_nodes()
            except Exception:
                logger.debug("A skill raised an exception while it was interrupted", exc_info=True)
        self._context.intent = None

    def _filter_intent(
        self, state: SafetyState, intent: Command | None
    ) -> tuple[SafetyState, Command | None]:
        assert self._safety_input is not None
        return filter_command(self._mission.vehicle, self._mission.safety, state, self._safety_input, intent)

    def _handle_operator_command(self, command: OperatorCommand, observation: Observation) -> None:
        """Execute or refuse `command`, and report which in an `order` event."""
        state, first_event_index = self._state, len(self._pending_events)
        refusal_reason = self._get_refusal_reason(command.action, state)
        if refusal_reason is None and command.action in TARGET_ACTIONS:
            refusal_reason = apply_target_command(self._context, command)
        if refusal_reason is None:
            message = describe_accepted_command(command, state)
            self._execute_command(command, state, observation, message)
        else:
            message = f"Operator command '{command.label}' was refused: {refusal_reason}"
        result = "accepted" if refusal_reason is None else "refused"
        event = Event("order", message, {"action": command.action.value, "result": result})
        if command.target is not None:
            event.details["target"] = command.target
        # A held key repeats its nudge, which is reported once.
        last_event, last_time = self._last_nudge_event
        is_repeat = event == last_event and observation.time - last_time < NUDGE_DURATION_S
        self._last_nudge_event = event if command.action is OperatorAction.NUDGE else None, observation.time
        if not is_repeat and command.action is not OperatorAction.FAIL:
            self._pending_events.insert(first_event_index, event)

    def _handle_external_event(self, event: ExternalEvent) -> None:
        """Queue `event` for the tree's `event` conditions, and report it."""
        values = ", ".join(f"{key} {format_placeholder_value(value)}" for key, value in event.values.items())
        message = f"Received '{event.type}'" + (f": {values}" if values else "")
        self._pending_events.append(Event("event", message, {"type": event.type}))
        if self._context.event_inbox.add_event(event, self._context.elapsed):
            message = (
                f"The oldest '{event.type}' event was discarded: {MAX_PENDING_COUNT} newer ones are pending"
            )
            self._pending_events.append(Event("warning", message))

    def _get_refusal_reason(self, action: OperatorAction, state: FlightState) -> str | None:
        if action in REFUSAL_REASONS[state]:
            return REFUSAL_REASONS[state][action]
        if action in TARGET_ACTIONS and self.outcome is not None:
            return MISSION_ENDED
        if action is OperatorAction.RESUME and not self._is_holding:
            return "the drone is not holding"
        pausing_faults = [fault for fault in self._safety_state.faults if fault in PAUSING_FAULTS]
        if action is OperatorAction.NUDGE and pausing_faults:
            return FAULT_DESCRIPTIONS[pausing_faults[0]].lower()
        return None

    def _execute_command(
        self, command: OperatorCommand, state: FlightState, observation: Observation, message: str
    ) -> None:
        match command.action:
            case OperatorAction.HOLD | OperatorAction.RESUME:
                self._is_holding = command.action is OperatorAction.HOLD
                self._nudge_end_time = observation.time
            case OperatorAction.NUDGE if command.nudge is not None:
                self._is_holding, self._nudge_velocity = True, NUDGE_VELOCITIES[command.nudge]
                self._nudge_end_time = observation.time + NUDGE_DURATION_S
            case OperatorAction.RETURN | OperatorAction.STOP:
                if state is not FlightState.ABORTING:
                    self.terminate_mission(
                        self._select_return_action(observation), FlightStatus.STOPPED, message
                    )
                self._is_holding = False
            case OperatorAction.LAND | OperatorAction.CUT_MOTORS:
                self._apply_termination(TerminationAction.LAND, FlightStatus.STOPPED, message)
            case OperatorAction.ABORT:
                self.terminate_mission(TerminationAction.ABORT, FlightStatus.STOPPED, message)
            case OperatorAction.FAIL:
                self.terminate_mission(TerminationAction.ABORT, FlightStatus.ERROR, message)

    def _select_return_action(self, observation: Observation) -> TerminationAction:
        """Return RETURN, or LAND if the vehicle cannot fly home from its state or is still there."""
        is_home = math.hypot(*observation.telemetry.pose.point) <= HOME_RADIUS_M
        can_return = self._state in (FlightState.FLYING, FlightState.HOLDING, FlightState.RETURNING) or (
            self._phase is Phase.TAKING_OFF and self._state is FlightState.TAKING_OFF and not is_home
        )
        is_mobile = self._mission.vehicle.moves
        return TerminationAction.RETURN if can_return and is_mobile else TerminationAction.LAND

    def _tick_tree(self) -> None:
        """Tick the mission's tree or, while returning, the return-home tree."""
        if (
            self._termination is TerminationAction.NONE
            and (status := self._tick_mission_tree()) is not Status.RUNNING
        ):
            result = FlightStatus.SUCCESS if status is Status.SUCCESS else FlightStatus.FAILURE
            termination = TerminationAction[self._mission.on_end.upper()]
            if self._phase is Phase.GROUND:
                termination = TerminationAction.NONE
            elif termination is TerminationAction.RETURN:
                termination = self._select_return_action(self._context.observation)
            self.terminate_mission(termination, result, (self._approach_tree or self.tree).completion_reason)
        elif (
            self._termination is TerminationAction.RETURN
            and (status := self._return_tree.tick()) is not Status.RUNNING
        ):
            if status is Status.SUCCESS:
                self._termination = TerminationAction.LAND
            else:  # Not an abort, with which an autopilot would fly blind through whatever blocks the path.
                self.terminate_mission(
                    TerminationAction.LAND, FlightStatus.ABORTED, self._return_tree.completion_reason
                )

    def _tick_mission_tree(self) -> Status:
        """Tick the mission's tree or, until it has succeeded, the approach of a resumed flight."""
        if self._approach_tree and self._resumed_state:
            if (status := self._approach_tree.tick()) is not Status.SUCCESS:
                return status
            self._approach_tree = None
            self.progress_tracker.restore_progress(self._resumed_state)
        status = self.tree.tick()
        self.progress_tracker.update()
        return status

    def _handle_phase_change(self, previous_phase: Phase, phase: Phase) -> None:
        """End the mission if the pilot or the vehicle itself initiated a landing."""
        is_commanded = isinstance(self._last_command, Land | Abort)
        if previous_phase is Phase.PILOT and phase is Phase.GROUND:
            self.terminate_mission(TerminationAction.LAND, FlightStatus.STOPPED, "The pilot landed")
        elif previous_phase is Phase.GUIDED and phase in (Phase.LANDING, Phase.GROUND) and not is_commanded:
            self.terminate_mission(
                TerminationAction.ABORT, FlightStatus.ABORTED, "The vehicle started to land without a command"
            )

    def _handle_safety_faults(self, safety_input: SafetyInput) -> None:
        """Report new faults, and terminate the mission if the safety filter requires it."""
        faults = self._safety_state.faults
        for fault in faults:
            if safety_input.time - self._last_fault_times.get(fault, -math.inf) > FAULT_DEBOUNCE_S:
                self._pending_events.append(
                    Event("safety", FAULT_DESCRIPTIONS[fault], {"fault": fault.value})
                )
            self._last_fault_times[fault] = safety_input.time
        is_already_landing = self._phase is Phase.LANDING or (
            self._phase is Phase.GROUND and self.outcome is not None
        )
        termination = self._safety_state.termination
        is_new, self._handled_safety_termination = termination > self._handled_safety_termination, termination
        # A new failsafe also ends a hold that interrupted a return.
        ends_hold = is_new and self._is_holding
        if (termination > self._termination or ends_hold) and not is_already_landing:
            causes = [
                FAULT_DESCRIPTIONS[fault]
                for fault in faults
                if fault in FAULT_TERMINATIONS or fault in PAUSING_FAULTS
            ]
            reason = "; ".join(causes) or "A skill requested an abort"
            self._apply_termination(termination, FlightStatus.ABORTED, reason)

    @contextmanager
    def _abort_on_error(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.terminate_mission(TerminationAction.ABORT, FlightStatus.STOPPED, "Ctrl-C")
        except (Exception, SystemExit) as error:
            if self._termination < TerminationAction.ABORT:
                logger.error("Aborting the flight after an unhandled exception", exc_info=True)
            self.terminate_mission(TerminationAction.ABORT, FlightStatus.ERROR, describe_error(error))


def _import_perception_state(perception: Perception, state: SavedState) -> None:
    try:
        if import_state := getattr(perception, "import_state", None):
            import_state(state.perception)
    except (AttributeError, EOFError, LookupError, TypeError, ValueError) as error:
        cause = describe_error(error).splitlines()[0]
        raise MissionError(f"Cannot resume: the saved state of the targets is damaged ({cause}).") from error


def _convert_to_mission_clock(observation: Observation, paused_s: float) -> Observation:
    """Shift the timestamps back by `paused_s`: the mission clock stops while the tree is not ticked."""
    if not paused_s:
        return observation
    frame, telemetry = observation.frame, observation.telemetry
    return Observation(
        observation.time - paused_s,
        frame and replace(frame, time=frame.time - paused_s),
        replace(telemetry, time=telemetry.time - paused_s),
    )
