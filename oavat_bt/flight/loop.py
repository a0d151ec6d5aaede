"""The flight loop, which is the only code that sends commands to a driver."""

import logging
import math
import time
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from oavat_bt.errors import EventError, EventRateError, MissionEndedError
from oavat_bt.flight.controller import FlightController
from oavat_bt.flight.event_queue import ExternalEventQueue
from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand, describe_error
from oavat_bt.flight.preflight import (
    PreflightError,
    build_flight_area,
    check_vehicle,
    require_passed_checks,
    run_preflight_checks,
)
from oavat_bt.flight.resume_checks import describe_nodes, validate_resumable
from oavat_bt.flight.saved_state import SavedState
from oavat_bt.flight.signals import handle_stop_signals
from oavat_bt.flight.summary import FlightStatus, Summary
from oavat_bt.flight.summary_accumulator import SummaryAccumulator
from oavat_bt.flight.tick import FlightMetadata, Tick, TickListener
from oavat_bt.flight.tree import TreeBuilder, TreeRunner
from oavat_bt.flight.watchdog import Watchdog
from oavat_bt.mission import Mission
from oavat_bt.safety.faults import TerminationAction
from oavat_drivers.contract import Abort, Check, Driver, GeoPose, Observation
from oavat_drivers.dry_run import DryRunDriver
from oavat_drivers.errors import DriverError
from oavat_skills.context import Context, Event
from oavat_skills.perception.percept import Perception
from oavat_skills.routes.geodesy import Home

Item = TypeVar("Item")

SAVE_INTERVAL_S = 2.0
"""The progress is saved at this interval, at each waypoint of a patrol, and at the end."""

logger = logging.getLogger(__name__)


class Flight:
    """Context manager for one mission on one driver. Nothing moves before `run` or `iterate_ticks`.

    `tree`, `driver` and `perception` replace the mission's own. The flight closes all three.
    The constructor runs the preflight checks, and raises `PreflightError` if one fails. A `dry_run` sends no
    commands, so the motors stay off. With `resumed_state`, the mission continues from an earlier flight.
    """

    def __init__(
        self,
        mission: Mission,
        *,
        seed: int = 0,
        tree: TreeBuilder | None = None,
        driver: Driver | None = None,
        perception: Perception | None = None,
        dry_run: bool = False,
        resumed_state: SavedState | None = None,
    ) -> None:
        if resumed_state:
            context = Context(mission.vehicle, mission.safety.fence.area)
            validate_resumable(resumed_state, mission, TreeRunner(tree or mission.build_tree, context))
            # The preflight then checks that the drone stands where the saved paths start.
            mission = replace(mission, home=mission.home or resumed_state.home)
        is_real_aircraft = mission.vehicle.is_real and not (driver and driver.lock_step)
        can_take_off = mission.vehicle.moves
        if dry_run:
            mission = replace(mission, vehicle=replace(mission.vehicle, moves=False))
        with ExitStack() as exit_stack:
            # Load models before connecting: an idle aircraft drains its battery and overheats.
            if is_real_aircraft:
                perception = perception or load_perception(mission, lock_step=False)
            if perception:
                exit_stack.callback(perception.close)
            driver = exit_stack.enter_context(driver or mission.driver.open(seed))
            self.driver = DryRunDriver(driver) if dry_run else driver
            self.driver.set_flight_area(build_flight_area(mission))
            if perception is None:
                perception = load_perception(mission, lock_step=driver.lock_step)
                exit_stack.callback(perception.close)
            self._mission, self._perception = mission, perception
            self._first_observation: Observation | None = None
            self._is_recheck_due = is_real_aircraft
            if is_real_aircraft:
                self.preflight_checks = self.run_preflight_checks()
            else:
                self.preflight_checks = require_passed_checks(
                    mission, self._check_simulated_vehicle() if can_take_off else ()
                )
            home = _find_frame_origin(mission, self.driver)
            self._controller = FlightController(mission, self._perception, tree, resumed_state, home)
            self._controller.tree.setup()
            exit_stack.callback(self._controller.tree.shutdown)
            self._watchdog = None
            if mission.vehicle.moves and not self.driver.lock_step:
                self._watchdog = Watchdog(self._stop_on_timeout, self._abort_on_timeout)
                exit_stack.callback(self._watchdog.close)
            self.metadata = FlightMetadata(
                name=mission.name,
                driver=mission.driver_name,
                seed=seed,
                started=datetime.now().astimezone(),
                mission=mission.data,
                lock_step=self.driver.lock_step,
                vehicle=mission.vehicle,
                outline=self._controller.tree.outline,
                targets=tuple(mission.targets),
                own_tree=tree is not None,
                routes=mission.routes,
                fence_outlines=mission.safety.fence.area.boundary_rings if mission.safety.fence.area else (),
                floor_plan=self.driver.floor_plan(),
                versions=getattr(self._perception, "versions", {}),
                resumed_state=resumed_state,
                home=home,
            )
            self._saved_state = resumed_state or SavedState(
                driver=mission.driver_name,
                seed=seed,
                home=mission.home or _measure_home(self.driver),
                nodes=describe_nodes(self._controller.tree),
            )
            exit_stack.callback(self._abort_if_unfinished)
            self._exit_stack = exit_stack.pop_all()
        self._accumulator = SummaryAccumulator(self.metadata)
        self._pending_commands: deque[OperatorCommand] = deque()
        self._pending_events: deque[Event] = deque()
        self._event_queue = ExternalEventQueue(mission)
        self._warnings: list[str] = []
        self._next_save_time = -math.inf
        self._has_timed_out = False
        """Whether the watchdog stopped the vehicle during this tick, whose command is then discarded."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def run_preflight_checks(self) -> tuple[Check, ...]:
        """Check the vehicle on the ground. Raises `PreflightError` if a check fails."""
        return run_preflight_checks(self._mission, self.driver, self._perception)

    def submit_command(self, command: OperatorCommand) -> None:
        """Queue an operator command for the next tick. Thread-safe."""
        if command.action is OperatorAction.CUT_MOTORS:  # Immediately, since the loop may be hung.
            command = replace(command, is_unsupported=not self.driver.cut_motors())
        self._pending_commands.append(command)

    def submit_event(self, event_type: str, data: Mapping[str, Any] | None = None) -> None:
        """Queue one of the mission's `events` for the next tick. Thread-safe.

        Raises `EventError` if `data` is invalid, events arrive too fast, or the mission has ended.
        """
        if self._controller.outcome is not None:
            raise MissionEndedError("The mission has ended.")
        try:
            self._event_queue.submit_event(event_type, {} if data is None else data)
        except EventError as error:
            if not isinstance(error, EventRateError):
                self._pending_events.append(Event("warning", f"An event was refused. {error}"))
            raise

    def report_warning(self, message: str) -> None:
        """Add a non-fatal problem to the summary and to the next tick's events. Thread-safe."""
        self._warnings.append(message)
        self._pending_events.append(Event("warning", message))

    @property
    def summary(self) -> Summary:
        """The summary of the flight up to the latest tick."""
        return self._accumulator.build_summary(
            self._controller.outcome, tuple(self._warnings), self.driver.score()
        )

    def run(self, listeners: Sequence[TickListener] = ()) -> Summary:
        """Fly the mission, and pass each tick to `listeners`.

        Ctrl-C returns home and lands. SIGTERM and an exception in a listener abort the flight.
        """
        active_listeners = list(listeners)
        with handle_stop_signals(self.submit_command):
            try:
                for tick in self.iterate_ticks():
                    for listener in tuple(active_listeners):
                        try:
                            with self._monitor_block():
                                listener.handle_tick(tick)
                        except Exception as error:
                            active_listeners.remove(listener)
                            self.submit_command(
                                OperatorCommand(OperatorAction.FAIL, reason=describe_error(error))
                            )
            finally:
                for listener in listeners:
                    try:
                        listener.close(self.summary)
                    except Exception as error:
                        self.report_warning(
                            f"{type(listener).__name__} failed to close ({describe_error(error)})"
                        )
        return self.summary

    def iterate_ticks(self) -> Generator[Tick, None, None]:
        """Fly the mission, yielding each tick. Closing the generator early stops the vehicle and aborts."""
        controller = self._controller
        try:
            while not controller.is_finished:
                yield self._run_tick()
        except EOFError:
            if self.metadata.vehicle.moves:
                controller.terminate_mission(TerminationAction.ABORT, FlightStatus.ABORTED, "The video ended")
            elif self.metadata.targets and not self._accumulator.summary.tracked_s:
                controller.terminate_mission(
                    TerminationAction.NONE,
                    FlightStatus.FAILURE,
                    "The video ended, and no target was found in it",
                )
            else:
                controller.terminate_mission(TerminationAction.NONE, FlightStatus.SUCCESS, "The video ended")
        except KeyboardInterrupt:
            controller.terminate_mission(TerminationAction.ABORT, FlightStatus.STOPPED, "Stopped by Ctrl-C")
        except DriverError as error:
            controller.terminate_mission(TerminationAction.ABORT, FlightStatus.ERROR, str(error))
        except Exception as error:
            logger.error("Aborting the flight after an unhandled exception", exc_info=True)
            controller.terminate_mission(TerminationAction.ABORT, FlightStatus.ERROR, describe_error(error))
        finally:
            self._abort_if_unfinished()

    def _check_simulated_vehicle(self) -> tuple[Check, ...]:
        """Check one observation. In lock-step it becomes that of the first tick, so that no step is lost."""
        observation = self.driver.observe()
        self._first_observation = observation if self.driver.lock_step else None
        return check_vehicle(self._mission, self.driver, observation)

    def _recheck_vehicle(self, observation: Observation) -> None:
        """Cancel the flight if a check has failed since the preflight, such as during the prompt."""
        self._is_recheck_due = False
        checks = check_vehicle(self._mission, self.driver, observation)
        if any(check.has_failed for check in checks):
            reason = " ".join(str(PreflightError(checks)).splitlines())
            self.submit_command(OperatorCommand(OperatorAction.FAIL, reason=reason))

    def _run_tick(self) -> Tick:
        observation, self._first_observation = self._first_observation or self.driver.observe(), None
        if self._is_recheck_due:
            self._recheck_vehicle(observation)
        self._submit_driver_events()
        start_time, self._has_timed_out = time.perf_counter(), False
        with self._monitor_block():
            tick = self._controller.compute_tick(
                observation,
                _drain_queue(self._pending_commands),
                self._event_queue.drain_events(observation.time),
            )
        sent = None if tick.command is None or self._has_timed_out else self.driver.send(tick.command)
        self._pending_events += self._accumulator.detect_collisions(self.driver.score())
        tick = replace(
            tick,
            sent=sent,
            wall_time=None if self.driver.lock_step else time.time(),
            events=tick.events + _drain_queue(self._pending_events),
            work_s=time.perf_counter() - start_time,
            portraits=dict(getattr(self._perception, "portraits", {})),
            saved_state=self._export_state_if_due(tick),
        )
        self._accumulator.add_tick(tick)
        return tick

    def _submit_driver_events(self) -> None:
        for event_type, data in self.driver.pop_events() if self._mission.events else ():
            with suppress(EventError):  # `submit_event` reports an invalid one.
                try:
                    self.submit_event(event_type, data)
                except EventRateError as error:
                    self.report_warning(f"The driver's '{event_type}' event was dropped. {error}")

    def _export_state_if_due(self, tick: Tick) -> SavedState | None:
        is_due = (
            tick.time >= self._next_save_time
            or self._controller.is_finished
            or any(event.kind in ("waypoint", "end") for event in tick.events)
        )
        if not (is_due and self.metadata.vehicle.moves):
            return None
        self._next_save_time = tick.time + SAVE_INTERVAL_S
        with suppress(ValidationError):  # The pose is not finite. The last valid progress stays.
            self._saved_state = self._controller.progress_tracker.export_progress(self._saved_state)
        if export_state := getattr(self._perception, "export_state", None):
            self._saved_state = self._saved_state.model_copy(update={"perception": export_state()})
        return self._saved_state

    def _abort_if_unfinished(self) -> None:
        """Stop and abort a flight that has not finished, so that the last command does not stay in effect."""
        if not self._controller.is_finished:
            self._send_failsafe_commands(Abort())
            self._controller.is_finished = True

    def _monitor_block(self) -> AbstractContextManager[None]:
        return self._watchdog.monitor_block() if self._watchdog else nullcontext()

    def _stop_on_timeout(self) -> None:
        self._has_timed_out = True
        self._send_failsafe_commands(None)

    def _abort_on_timeout(self) -> None:
        self._send_failsafe_commands(Abort())
        self.submit_command(
            OperatorCommand(OperatorAction.FAIL, reason="Watchdog timeout: the control loop hung")
        )

    def _send_failsafe_commands(self, intent: Abort | None) -> None:
        for command in self._controller.get_failsafe_commands(intent):
            with suppress(Exception):
                self.driver.send(command)


def load_perception(mission: Mission, *, lock_step: bool) -> Perception:
    """Load the mission's models and enroll its targets from their photos."""
    from oavat_skills.perception.pipeline import PerceptionPipeline

    return PerceptionPipeline(
        mission.targets, mission.models, moves=mission.vehicle.moves, lock_step=lock_step
    )


def _find_frame_origin(mission: Mission, driver: Driver) -> GeoPose | None:
    """Return the mission's `home`, or else the vehicle's. Without a compass, `home` needs its `heading`."""
    home, measured_pose = mission.home, driver.get_home()
    if home and (measured_pose or mission.vehicle.simulated or "heading" in home.model_fields_set):
        return GeoPose(home.lat, home.lon, home.heading)
    return measured_pose


def _measure_home(driver: Driver) -> Home | None:
    pose = driver.get_home()
    return Home(lat=pose.latitude_deg, lon=pose.longitude_deg, heading=pose.heading_deg) if pose else None


def _drain_queue(queue: deque[Item]) -> tuple[Item, ...]:
    return tuple(queue.popleft() for _ in range(len(queue)))
