"""`oavat test`: fly a mission in the simulator on several seeds, and check its expectations."""

import json
import shlex
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from oavat_bt.cli.check import load_mission
from oavat_bt.cli.jobs import JobsOption, parse_jobs
from oavat_bt.cli.parameters import DriverOption, MissionArgument, OverridesOption
from oavat_bt.cli.terminal import ExitCode, create_progress, stdout
from oavat_bt.errors import MissionError

if TYPE_CHECKING:
    from oavat_bt.mission import Mission

REPORT_VERSION = 1
MAX_SEED_COUNT = 10_000


def run_mission_tests(
    mission_path: MissionArgument,
    seeds: Annotated[int, Option(min=1, max=MAX_SEED_COUNT, metavar="N", help="Number of flights.")] = 5,
    seed: Annotated[
        int, Option(min=0, metavar="K", help="Seed of the first flight. Each further one adds 1.")
    ] = 0,
    driver: DriverOption = None,
    overrides: OverridesOption = None,
    sensing: Annotated[
        Literal["pixels", "model"],
        Option(help="`model` replaces the rendering and the networks by a fast model of their errors."),
    ] = "pixels",
    jobs: JobsOption = "1",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object instead of text.")] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Save each flight's video and record in DIR/seed-K.")
    ] = None,
) -> None:
    """Fly a mission in the simulator on several seeds, and check its `expect` block. Exits 1 on a failure."""
    parallelism = parse_jobs(jobs)
    mission = load_mission(mission_path, driver, overrides)
    _validate_testable(mission, is_modelled := sensing == "model")

    from oavat_bt.jobs import run_jobs
    from oavat_bt.mission_testing.junit import JUNIT_SIGNATURE, format_junit
    from oavat_bt.mission_testing.trial import run_trial
    from oavat_bt.recording.output_directory import check_directory_unused
    from oavat_models.files import check_replaceable, write_file

    directories = {each: out and out.absolute() / f"seed-{each}" for each in range(seed, seed + seeds)}
    for directory in filter(None, directories.values()):
        check_directory_unused(directory)
    if junit:
        check_replaceable(junit, JUNIT_SIGNATURE)
    trials = [
        partial(run_trial, mission.data, *seed_and_directory, is_modelled=is_modelled)
        for seed_and_directory in directories.items()
    ]
    with create_progress() as progress:
        results = list(progress.track(run_jobs(trials, parallelism), seeds, description="Flying"))

    arguments = [str(mission_path), *(["--driver", driver] if driver else [])]
    arguments += [argument for override in overrides or () for argument in ("--set", override)]
    arguments += ["--sensing", sensing] * is_modelled
    format_command = partial(_format_repeat_command, arguments)
    failed_results = [result for result in results if result.failures]
    if as_json:
        seed_reports = [
            asdict(result) | {"passed": not result.failures, "command": format_command(result.seed)}
            for result in results
        ]
        totals = {"passed": seeds - len(failed_results), "failed": len(failed_results)}
        print(
            json.dumps(
                {
                    "version": REPORT_VERSION,
                    "mission": mission.name,
                    "sensing": sensing,
                    **totals,
                    "seeds": seed_reports,
                }
            )
        )
    else:
        for result in failed_results:
            stdout.print(f"Seed {result.seed} failed:", style="bold red")
            for line in (*result.failures, f"Repeat with video: {format_command(result.seed)}"):
                stdout.print(f"  {line}")
        verdict = f"{mission.name}: {seeds - len(failed_results)} of {seeds} seeds passed."
        stdout.print(verdict, style="bold red" if failed_results else "bold green")
    if junit:
        write_file(junit, format_junit(mission.name, results, format_command), signature=JUNIT_SIGNATURE)
    raise Exit(ExitCode.FAILED_MISSION if failed_results else ExitCode.SUCCESS)


def _validate_testable(mission: "Mission", is_modelled: bool) -> None:
    from oavat_bt.mission.readiness import validate_input_files, validate_unattended_flight
    from oavat_drivers.plugins import SimOptions

    if not isinstance(mission.driver, SimOptions):
        raise MissionError(
            f"`oavat test` flies only the sim driver, but the mission's is '{mission.driver_name}'. "
            "Add `--driver sim`, with `--set driver.aircraft=tello` or `copter` for that aircraft's limits."
        )
    validate_unattended_flight(mission)
    if is_modelled and mission.driver.aircraft == "tello":
        raise MissionError(
            "--sensing model cannot fly a Tello, whose driver measures the video delay from pixels."
        )
    if is_modelled and any(target.box for target in mission.targets.values()):
        raise MissionError("--sensing model needs targets by `any` or by `reference`, but one has a `box`.")
    if not is_modelled or any(target.reference for target in mission.targets.values()):
        validate_input_files(mission)


def _format_repeat_command(arguments: list[str], seed: int) -> str:
    """Return the command that flies `seed` again, into a directory that is not in use."""
    from oavat_bt.recording.constants import RUNS_DIRECTORY

    directories = (RUNS_DIRECTORY / f"test-{number}" for number in count(1))
    directory = next(each for each in directories if not (each / f"seed-{seed}").exists())
    return shlex.join(
        ["oavat", "test", *arguments, "--seed", str(seed), "--seeds", "1", "--out", str(directory)]
    )
