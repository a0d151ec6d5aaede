"""`oavat test` and the `expect` block."""

import json
import shlex
from dataclasses import fields
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fakes import FakeDriver, FakePerception, build_mission
from oavat_bt import Summary, fly
from oavat_bt.errors import MissionError
from oavat_bt.mission.expectations import Expectations
from oavat_bt.mission_testing.checker import ExpectationChecker

STEPS = ["takeoff", {"notify": "Gate open"}, {"goto": [6, 0]}, {"notify": "Gate closed"}, "land"]
MISSION_TEXT = """
name: "a <b> \\x01"
driver: {site: {faults: [{time: [0.5, 8], name: falling_battery}]}, width: 64, height: 48, frame_rate: 5}
tree: [takeoff: 1, notify: {message: Up, webhook: "http://127.0.0.1:9/hook"}, hover: 1, land]
expect: {duration_s: {max: 30}, warnings: 0, events: [{kind: notify, count: 1}]}
"""


@pytest.fixture
def mission_path(tmp_path, monkeypatch):
    monkeypatch.setattr("oavat_bt.flight.loop.load_perception", lambda *_, **__: FakePerception())
    monkeypatch.chdir(tmp_path)
    (path := Path("my mission.yaml")).write_text(MISSION_TEXT)
    return path


def list_failures(expect):
    mission = build_mission(STEPS, expect={"collisions": {"min": 0}} | expect)
    checker, driver = ExpectationChecker(mission.expect), FakeDriver()
    driver.score = lambda: {"collisions": 0}
    return checker.list_failures(
        fly(mission, driver=driver, perception=FakePerception(), watch=lambda _: [checker])
    )


def test_met_expectations_give_no_failure():
    events = [
        {"kind": "notify", "count": 2},
        {"kind": "notify", "message": "OPEN", "by": 2, "count": 1},
        {"kind": "notify", "inside": {"centre": [6, 0], "radius": 1}, "after": 3, "count": 1},
        {"kind": "activity", "message": "goto", "count": 1},
        {"kind": "safety", "count": 0},
    ]
    assert (
        list_failures(
            {"distance_m": {"min": 5, "max": 7}, "recoveries": 0, "reason": "land", "events": events}
        )
        == []
    )


@pytest.mark.parametrize(
    ("expect", "expected_failure"),
    [
        (
            {"status": ["stopped", "aborted"]},
            "status: expected stopped or aborted, but got success ('land' succeeded)",
        ),
        ({"landed": False}, "landed: expected false, but got true"),
        ({"reason": "battery"}, "reason: expected it to contain 'battery', but got \"'land' succeeded\""),
        ({"collisions": 1}, "collisions: expected 1, but got 0"),
        (
            {"lead_in_view": {"min": 0.5}},
            "lead_in_view: expected at least 0.5, but this flight has no such figure",
        ),
        ({"events": [{"kind": "snapshot"}]}, "events[0], snapshot: expected at least 1, but got 0"),
        (
            {"events": [{"kind": "notify", "message": "open", "by": 1}]},
            "events[0], notify 'open' by 1 s: expected at least 1, but got 0 (it occurred at 1.6 s)",
        ),
    ],
)
def test_unmet_expectation_is_described(expect, expected_failure):
    assert list_failures(expect) == [expected_failure]


@pytest.mark.parametrize(
    ("expect", "expected_error"),
    [
        ({"colisions": 0}, "Did you mean 'collisions'"),
        ({"duration_s": {"min": 5, "max": 1}}, r"`min` \(5\) is above `max` \(1\)"),
        ({"events": [{"kind": "notfy", "count": 0}]}, "Did you mean 'notify'"),
        ({"events": [{"kind": "notify", "after": 9, "by": 5}]}, "is later than `by`"),
    ],
)
def test_invalid_expectation_is_refused(expect, expected_error):
    with pytest.raises(MissionError, match=expected_error):
        build_mission(expect=expect)


def test_every_figure_of_the_summary_can_be_expected():
    names = {field.name for field in fields(Summary)} - {"mission", "driver", "seed", "score"}
    assert names <= Expectations.model_fields.keys()


def test_passing_seeds_are_reported_as_json_and_post_no_webhook(oavat, mission_path, monkeypatch):
    monkeypatch.setattr("requests.Session.send", lambda *_, **__: pytest.fail("A webhook was posted"))
    result = oavat("test", mission_path, "--seeds", 2, "--seed", 4, "--json")
    report = json.loads(result.out)
    assert (result.code, report["passed"], report["failed"]) == (0, 2, 0)
    assert [entry["summary"]["seed"] for entry in report["seeds"]] == [4, 5]


def test_failed_seed_exits_with_1_and_its_command_repeats_it_with_video(oavat, mission_path):
    result = oavat(
        "test", mission_path, "--seeds", 1, "--set", "expect.stop_after=1", "--junit", "report.xml"
    )
    assert result.code == 1 and "expected success, but got stopped" in result.out
    failure = ElementTree.parse("report.xml").find(
        "testsuite[@failures='1']/testcase[@name='seed 0']/failure"
    )
    command = failure.text.partition("Repeat with video: ")[2]
    assert command in result.out

    repeated = oavat(*shlex.split(command)[1:])
    assert repeated.code == 1 and failure.get("message") in repeated.out
    assert Path("runs/test-1/seed-0/annotated.mp4").stat().st_size
    assert oavat(*shlex.split(command)[1:]).code == 2


def test_real_driver_and_foreign_report_file_are_refused_before_any_flight(oavat, mission_path):
    result = oavat("test", mission_path, "--driver", "mavlink")
    assert result.code == 2 and "flies only the sim driver" in result.err
    assert oavat("test", mission_path, "--junit", mission_path).code == 2
    assert mission_path.read_text() == MISSION_TEXT
