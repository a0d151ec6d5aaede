"""`oavat run` and `oavat demo`: fly a mission."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from oavat_bt.cli.check import load_mission
from oavat_bt.cli.console import ConsoleSession
from oavat_bt.cli.parameters import (
    DriverOption,
    MissionArgument,
    OutputDirectoryOption,
    OverridesOption,
    SeedOption,
    YesOption,
)
from oavat_bt.cli.preflight import confirm_takeoff, print_checks
from oavat_bt.cli.terminal import ExitCode, stderr, stdout

if TYPE_CHECKING:
    from oavat_bt.flight.loop import Flight
    from oavat_bt.flight.tick import TickListener

ConsoleOption = Annotated[bool, Option("--console", help="Monitor and control the flight from a browser.")]
HostOption = Annotated[str, Option(metavar="ADDRESS", help="The address that the console binds to.")]
PortOption = Annotated[
    int, Option(min=0, max=65535, metavar="N", help="The console's port. 0 selects a free port.")
]


def run_mission(
    mission_path: MissionArgument,
    driver: DriverOption = None,
    overrides: OverridesOption = None,
    seed: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Random seed of the simulator. [default: 0, or the resumed run's]"),
    ] = None,
    out: OutputDirectoryOption = None,
    console: ConsoleOption = False,
    host: HostOption = "127.0.0.1",
    port: PortOption = 0,
    yes: YesOption = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Run on live video, with the motors off.")] = False,
    resume: Annotated[
        Path | None, Option(metavar="RUN", help="Continue from the progress saved in this run's directory.")
    ] = None,
    listen: Annotated[
        bool, Option("--listen", help="Accept the mission's events by HTTP, without waiting for a browser.")
    ] = False,
) -> None:
    """Fly a mission. Exits with 0 if it succeeds, 1 if it does not, and 2 for bad input."""
    from oavat_bt.mission.readiness import validate_unattended_flight

    mission = load_mission(mission_path, driver, overrides)
    if not console:
        validate_unattended_flight(mission)

    from oavat_bt.cli.progress import print_summary
    from oavat_bt.flight.saved_state import STATE_FILE_NAME, read_saved_state
    from oavat_bt.recording.output_directory import reserve_output_directory
    from oavat_bt.runner import fly

    console_session = ConsoleSession(host, port, mission.events)
    if mission.events and not (console or listen):
        stderr.print("Note: the mission has `events`. Pass --listen to accept them by HTTP.", style="yellow")

    def create_listeners(flight: "Flight") -> "list[TickListener]":
        open_console = partial(console_session.start_server, flight, output_directory, wait_for_page=console)
        return prepare_operator_interface(
            flight, require_confirmation=not yes, open_console=open_console if console or listen else None
        )

    stderr.print(f"Loading the {mission.driver_name} driver and the models for '{mission.name}'", style="dim")
    with reserve_output_directory(out, mission.name) as output_directory:
        summary = fly(
            mission, seed=seed, out=output_directory, watch=create_listeners, dry_run=dry_run, resume=resume
        )
    metrics = {
        "duration": f"{summary.duration_s:.1f} s",
        "flown": f"{summary.distance_m:.1f} m",
        "target in sight": f"{summary.tracked_s:.1f} s",
        "recoveries": summary.recoveries,
        **{name.replace("_", " "): f"{value:g}" for name, value in summary.score.items()},
    }
    print_summary(
        summary,
        ", ".join(f"{name} {value}" for name, value in metrics.items()).capitalize() + ".",
        output_directory,
    )
    if (output_directory / STATE_FILE_NAME).exists() and not read_saved_state(output_directory).is_finished:
        stdout.print(
            f"To continue the mission, run it again with: --resume {shlex.quote(str(output_directory))}"
        )
    console_session.serve_report()
    raise Exit(ExitCode.SUCCESS if summary.succeeded else ExitCode.FAILED_MISSION)


def run_demo(
    overrides: OverridesOption = None,
    seed: SeedOption = 0,
    out: OutputDirectoryOption = None,
    console: ConsoleOption = False,
    host: HostOption = "127.0.0.1",
    port: PortOption = 0,
) -> None:
    """Fly the simulator demo: find a person from a photo, follow them, and recover after an occlusion."""
    from oavat_bt.mission import shipped

    run_mission(shipped("demo.yaml"), None, overrides, seed, out, console, host, port)


def prepare_operator_interface(
    flight: "Flight", *, require_confirmation: bool, open_console: "Callable[[], TickListener] | None" = None
) -> "list[TickListener]":
    """Print the preflight checks and return the listeners for the terminal log, console and keyboard.

    With `require_confirmation`, this blocks until the operator confirms the takeoff of a real aircraft.
    """
    from oavat_bt.cli.progress import TerminalFlightLog
    from oavat_bt.recording.background import BackgroundWriter

    print_checks(flight.preflight_checks, stderr)
    listeners = [open_console()] if open_console else []
    if not flight.metadata.lock_step and sys.stdin.isatty():
        from prompt_toolkit.input import create_input

        from oavat_bt.cli.keys import KEY_HELP, KeyboardController

        stderr.print(f"Keys: {KEY_HELP}")
        listeners.append(KeyboardController(create_input(), flight.submit_command))
    if require_confirmation and flight.metadata.vehicle.is_real:
        confirm_takeoff(flight)
    terminal_log = BackgroundWriter(
        "The terminal log", TerminalFlightLog(flight.metadata), flight.report_warning, lock_step=False
    )
    return [terminal_log, *listeners]
