"""Tests the manual's mission examples, its reference page and the example plug-in."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from oavat_bt.mission import load, parse, reference, shipped
from oavat_bt.mission.schema import build_mission_schema

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page).read_text("utf-8"), re.DOTALL)


def test_the_reference_matches_the_option_models():
    page = (DOCS_DIRECTORY / "reference.md").read_text("utf-8")
    assert page == reference.render_markdown(), "Run: oavat skills --markdown > docs/reference.md"


def test_every_option_has_a_description():
    assert not re.findall(r"^\| `.*\|  \|$", reference.render_markdown(), re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [
        "alerts",
        "console",
        "mavlink",
        "missions",
        "models",
        "replay",
        "safety",
        "simulator",
        "targets",
        "testing",
        "unrealcv",
    ],
)
def test_missions_in_the_manual_are_valid(write_file, page):
    shutil.copytree(shipped("photos"), "photos")
    write_file(b"", "clip.mp4"), write_file(b"", "ORTrack_ep0300.pth.tar")
    schema_validator, examples = (
        Draft202012Validator(build_mission_schema()),
        read_code_blocks(f"{page}.md", "yaml"),
    )
    assert examples
    for text in examples:
        load(write_file(text))
        schema_validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("column", "driver"),
    [
        (3, "sim"),
        (4, {"type": "sim", "world": "road"}),
        (5, {"type": "tello", "host": "127.0.0.1"}),
        (6, "mavlink"),
    ],
)
def test_documented_limits_equal_the_driver_defaults(column, driver):
    limits = (DOCS_DIRECTORY / "safety.md").read_text("utf-8").partition("## Limits")[2]
    rows = [line.split("|") for line in limits.splitlines() if re.match(r"\|.*\| `[a-z_.]+` \|", line)]
    documented_limits = [f"safety.{row[2].strip(' `')}={row[column]}" for row in rows]
    data = {"driver": driver, "tree": "land"}
    assert documented_limits and parse(data, overrides=documented_limits).vehicle == parse(data).vehicle


@pytest.fixture(scope="module")
def run_with_plugin(tmp_path_factory):
    """A function that runs Python with the example plug-in installed."""
    site_directory = tmp_path_factory.mktemp("site")
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "--target", site_directory, DOCS_DIRECTORY / "plugin"],
        check=True,
    )

    def run_python(*arguments):
        path = os.pathsep.join([os.environ["PYTHONPATH"], str(Path.cwd()), str(site_directory)])
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)

    return run_python


def test_plugin_skill_and_driver_run_in_a_flight(run_with_plugin, write_file):
    write_file(read_code_blocks("extending.md", "yaml")[0])
    script = """
from oavat_bt import Flight, load
from oavat_skills.perception.recorded import RecordedPerception
with Flight(load("m.yaml"), perception=RecordedPerception()) as flight:
    *_, last = flight.iterate_ticks()
    print(flight.summary.status, f"{last.observation.telemetry.pose.yaw:.1f}")
"""
    result = run_with_plugin("-c", script)
    assert result.stdout.split() == ["success", "1.6"], result.stderr


def test_plugin_options_are_validated_and_listed(run_with_plugin, write_file):
    write_file("tree: {spin: {duration: 1, rat: 3}}")
    assert (
        "m.yaml:1: 'rat' is not an option of spin. Did you mean 'rate'?"
        in run_with_plugin("-m", "oavat_bt", "check", "m.yaml").stderr
    )
    assert "Turn on the spot." in run_with_plugin("-m", "oavat_bt", "skills").stdout


def test_broken_plugin_fails_only_the_missions_that_use_it(run_with_plugin, write_file):
    write_file("import a_module_that_is_missing", "oavat_example.py")
    assert run_with_plugin("-m", "oavat_bt", "check", write_file("tree: land")).returncode == 0
    result = run_with_plugin("-m", "oavat_bt", "check", write_file("tree: {spin: 1}"))
    assert result.returncode == 2 and re.match(r"m.yaml:1: .*a_module_that_is_missing", result.stderr)
