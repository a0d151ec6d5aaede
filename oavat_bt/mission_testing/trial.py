"""One seeded test flight. It can run in another process, and it posts to no webhook."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oavat_bt.benchmarks.sensor_model.pipeline import ModelledPipeline
from oavat_bt.flight.loop import Flight
from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import Tick, TickListener
from oavat_bt.mission import Mission, parse
from oavat_bt.mission_testing.checker import ExpectationChecker
from oavat_bt.recording.output_directory import open_output_writers, write_summary
from oavat_drivers.contract import Driver
from oavat_drivers.simulation.driver import SimulationDriver
from oavat_skills.perception.percept import Perception


@dataclass(frozen=True)
class TrialResult:
    """The outcome of one seed."""

    seed: int
    failures: list[str]
    """One message for each expectation that was not met."""
    cpu_s: float
    """Processor time, including the loading of models and the building of the world."""
    summary: dict[str, Any]
    """As in `summary.json`."""


def run_trial(
    mission_data: dict[str, Any],
    seed: int,
    output_directory: Path | None = None,
    *,
    is_modelled: bool = False,
) -> TrialResult:
    """Fly the mission `mission_data` and check its expectations. `output_directory` gets a run's files.

    With `is_modelled`, a model of the networks replaces them and the rendering.
    """
    start_cpu_s = time.process_time()
    # One thread per network makes the results independent of the number of jobs.
    mission = parse(mission_data, overrides=["models.threads=1"])
    checker = ExpectationChecker(mission.expect)
    with (
        mission.driver.open(seed) as driver,
        Flight(
            mission,
            seed=seed,
            driver=driver,
            perception=_create_modelled_perception(mission, driver, seed) if is_modelled else None,
        ) as flight,
    ):
        listeners: list[TickListener] = [
            checker,
            stop_monitor := _StopMonitor(flight, mission.expect.stop_after),
        ]
        if output_directory:
            listeners += open_output_writers(flight, output_directory)
        summary = flight.run(listeners)
        if output_directory:
            write_summary(flight, output_directory)
    if stop_monitor.was_interrupted:
        raise KeyboardInterrupt
    cpu_s = round(time.process_time() - start_cpu_s, 1)
    return TrialResult(seed, checker.list_failures(summary), cpu_s, json.loads(summary.to_json()))


def _create_modelled_perception(mission: Mission, driver: Driver, seed: int) -> Perception:
    assert isinstance(driver, SimulationDriver)
    return ModelledPipeline(mission, driver.simulation, seed)


class _StopMonitor:
    """A tick listener that stops the mission at `limit_s` on the driver's clock, and detects Ctrl-C."""

    def __init__(self, flight: Flight, limit_s: float) -> None:
        self._flight, self._limit_s = flight, limit_s
        self._stop_command: OperatorCommand | None = None
        self.was_interrupted = False
        """Whether a signal ended the flight, which the flight loop converts to an operator command."""

    def handle_tick(self, tick: Tick) -> None:
        self.was_interrupted |= any(
            command is not self._stop_command and command.action is not OperatorAction.FAIL
            for command in tick.operator_commands
        )
        if tick.time >= self._limit_s and not self._stop_command:
            reason = f"The mission was still running at `expect.stop_after`, {self._limit_s:g} s"
            self._stop_command = OperatorCommand(OperatorAction.STOP, reason=reason)
            self._flight.submit_command(self._stop_command)

    def close(self, summary: Summary) -> None:
        pass
