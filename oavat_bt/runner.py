"""`fly`: runs a mission from start to finish, and writes its output files."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from oavat_bt.flight.loop import Flight
from oavat_bt.flight.saved_state import read_saved_state
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import TickListener
from oavat_bt.flight.tree import TreeBuilder
from oavat_bt.mission import Mission, load
from oavat_bt.mission.readiness import validate_input_files, validate_unattended_flight
from oavat_bt.recording.output_directory import check_directory_unused, open_output_writers, write_summary
from oavat_bt.recording.webhooks import WebhookNotifier
from oavat_drivers.contract import Driver
from oavat_skills.perception.percept import Perception


def fly(
    mission: Mission | str | PathLike[str],
    *,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    record: bool = True,
    watch: Callable[[Flight], Sequence[TickListener]] | None = None,
    tree: TreeBuilder | None = None,
    driver: Driver | None = None,
    perception: Perception | None = None,
    dry_run: bool = False,
    resume: str | PathLike[str] | None = None,
) -> Summary:
    """Fly a mission or mission file. Invalid input raises before takeoff; later errors are in the summary.

    The directory `out` receives the summary, the event log, snapshots, the annotated video and, if
    `record` is set, the flight record.
    `watch` is called just before the first tick, and returns additional listeners. Without it, nobody can
    designate or confirm a target, so a mission that needs that is refused.
    `tree`, `driver` and `perception` replace the mission's own. A `dry_run` leaves the motors off.
    `resume` is the directory of an earlier run, whose progress this flight continues. `seed` defaults to that
    run's, or else to 0.
    """
    if not isinstance(mission, Mission):
        mission = load(Path(mission))
    resumed_state = None if resume is None else read_saved_state(Path(resume))
    if seed is None:
        seed = resumed_state.seed if resumed_state else 0
    if perception is None:
        if watch is None:
            validate_unattended_flight(mission, include_tree=tree is None)
        validate_input_files(mission)
    if out is not None:
        check_directory_unused(Path(out))
    with Flight(
        mission,
        seed=seed,
        tree=tree,
        driver=driver,
        perception=perception,
        dry_run=dry_run,
        resumed_state=resumed_state,
    ) as flight:
        for note in mission.notes:
            flight.report_warning(note)
        listeners = [
            *(watch(flight) if watch else ()),
            WebhookNotifier(flight.metadata, flight.report_warning),
        ]
        if out is None:
            return _run_flight(flight, listeners)
        listeners += open_output_writers(flight, Path(out), record=record)
        try:
            _run_flight(flight, listeners)
        finally:
            write_summary(flight, Path(out))
        return flight.summary


def _run_flight(flight: Flight, listeners: Sequence[TickListener]) -> Summary:
    flight.run(listeners)
    for warning in getattr(flight.driver, "warnings", ()):  # Such as a recording that was truncated.
        flight.report_warning(warning)
    return flight.summary
