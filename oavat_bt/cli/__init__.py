"""The `oavat` command line, with one module per subcommand.

Every subcommand module is imported at start-up, even for `--help`, so each imports its heavy dependencies
inside its command function.
"""

from collections.abc import Sequence
from typing import Annotated

import typer

from oavat_bt.cli.bench import bench_app
from oavat_bt.cli.calibrate import calibrate_tello
from oavat_bt.cli.check import check_mission
from oavat_bt.cli.emulate import emulate_app
from oavat_bt.cli.enroll import create_target_file
from oavat_bt.cli.export import export_flight
from oavat_bt.cli.mission_test import run_mission_tests
from oavat_bt.cli.models import models_app
from oavat_bt.cli.new import create_starter_mission
from oavat_bt.cli.portrait import write_portrait
from oavat_bt.cli.preflight import run_preflight
from oavat_bt.cli.records import replay_flight, write_report
from oavat_bt.cli.render import render_mission
from oavat_bt.cli.run import run_demo, run_mission
from oavat_bt.cli.schema import print_schema
from oavat_bt.cli.skills import list_skills
from oavat_bt.cli.terminal import ExitCode, configure_output, stderr, stdout
from oavat_bt.cli.track import track_target
from oavat_bt.cli.train import train_app
from oavat_bt.errors import DatasetError, MissionError, RecordError
from oavat_drivers.errors import DriverError
from oavat_drivers.video.urls import redact_urls_in_text
from oavat_models.errors import ModelError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        stdout.print(f"oavat {version('oavat-bt')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Behaviour-tree missions for drones that find and follow one person or object from a photo."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. Invalid input prints its cause and exits with code 2, without a traceback."""
    configure_output()
    try:
        app(arguments, prog_name="oavat")
    except (MissionError, DatasetError, DriverError, ModelError, RecordError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        stderr.print(redact_urls_in_text(message), style="red")
        raise SystemExit(ExitCode.BAD_INPUT) from None


# Commands, in the order that `--help` lists them.
app.command("demo")(run_demo)
app.command("run")(run_mission)
app.command("preflight")(run_preflight)
app.command("calibrate")(calibrate_tello)
app.command("track")(track_target)
app.command("enroll")(create_target_file)
app.command("report")(write_report)
app.command("replay")(replay_flight)
app.command("export")(export_flight)
app.command("new")(create_starter_mission)
app.command("check")(check_mission)
app.command("test")(run_mission_tests)
app.command("render")(render_mission)
app.command("skills")(list_skills)
app.command("schema")(print_schema)
app.command("portrait")(write_portrait)
app.add_typer(emulate_app, name="emulate")
app.add_typer(train_app, name="train")
app.add_typer(models_app, name="models")
app.add_typer(bench_app, name="bench")
