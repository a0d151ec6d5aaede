"""Flies every example mission in the simulator with the real networks, shortened to save time."""

import json
import math
import re
import shutil
from itertools import groupby
from pathlib import Path

import av
import pytest

from oavat_bt import Flight, load
from oavat_bt.mission import shipped
from oavat_bt.recording.reader import RecordReader
from oavat_bt.recording.replay import replay_record
from oavat_skills.perception.percept import TrackingState

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
SHORTENING_OVERRIDES = {
    "car": ["follow.duration=3"],
    "demo": ["follow.duration=3"],
    "inspection": ["orbit.radius=1"],
    "patrol": ["follow.duration=3", "patrol.laps=1"],
    "search": [],
    "starter": ["seconds=2"],
    "two-targets": ["follow.duration=4"],
}


def fly_successfully(path, overrides):
    """Fly a mission, assert that it succeeds and lands without a collision, and return its ticks."""
    with Flight(load(path, overrides=[*overrides, "driver.frame_rate=5"])) as flight:
        ticks = list(flight.iterate_ticks())
        summary = flight.summary
    assert (summary.status, summary.landed, summary.score["collisions"]) == ("success", True, 0), summary
    assert ticks[-1].activity == "land"
    return ticks


def fly_example(name):
    return fly_successfully(shipped(f"{name}.yaml"), SHORTENING_OVERRIDES[name])


def list_activities(ticks):
    return [activity for activity, _ in groupby(tick.activity for tick in ticks)]


def list_event_messages(ticks, kind):
    return [event.message for tick in ticks for event in tick.events if event.kind == kind]


def compute_min_distance(ticks, point):
    return min(math.dist(tick.observation.telemetry.pose.point, point) for tick in ticks)


def test_every_shipped_example_is_covered():
    emulator_examples = {"any-vehicle", "site-patrol", "tello-follow"}  # Flown in field and benchmarks.
    assert {path.stem for path in shipped().glob("*.yaml")} == SHORTENING_OVERRIDES.keys() | emulator_examples


@pytest.mark.slow
@pytest.mark.parametrize("name", ["starter", "car"])
def test_example_follows_the_target_and_returns_home(name):
    ticks = fly_example(name)
    assert "Track" in list_activities(ticks)
    assert compute_min_distance(ticks[-1:], (0, 0)) < 1.5


@pytest.mark.slow
def test_patrol_is_interrupted_to_follow_and_then_resumes():
    ticks = fly_example("patrol")
    assert re.match(r"takeoff patrol Track .*patrol", " ".join(list_activities(ticks)))
    assert all(compute_min_distance(ticks, waypoint) < 1 for waypoint in [(10, 0), (10, 10)])


@pytest.mark.slow
def test_search_finds_the_visitor():
    ticks = fly_example("search")
    assert list_event_messages(ticks, "notify") == ["Found the visitor."]
    assert len(list_event_messages(ticks, "snapshot")) == 1


@pytest.mark.slow
def test_first_of_two_targets_is_followed_once_detected():
    tracking_ticks = [tick for tick in fly_example("two-targets") if tick.activity == "Track"]
    assert tracking_ticks[-1].percept.targets["courier"].state is not TrackingState.SEARCH


@pytest.mark.slow
def test_inspection_takes_snapshots_and_orbits():
    ticks = fly_example("inspection")
    assert len(list_event_messages(ticks, "snapshot")) == 2
    assert all(compute_min_distance(ticks, point) < 0.5 for point in [(15, 1), (16, 0), (15, -1)])


@pytest.mark.slow
def test_first_documented_mission_runs_its_steps_in_order(tmp_path):
    shutil.copytree(shipped("photos"), tmp_path / "photos")
    text = re.findall(r"```yaml\n(.*?)```", (DOCS_DIRECTORY / "missions.md").read_text("utf-8"), re.DOTALL)[0]
    (tmp_path / "yard.yaml").write_text(text, "utf-8")
    ticks = fly_successfully(tmp_path / "yard.yaml", ["follow.duration=2", "driver.lead_at=[9, 14]"])
    assert list_activities(ticks) == ["takeoff", "patrol", "Track", "return_home", "land"]


@pytest.mark.parametrize("page_name", ["flying.md", "extending.md"])
def test_documented_python_example_succeeds(page_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS_DIRECTORY / page_name).read_text("utf-8"), re.DOTALL)
    exec(code, namespace := {"__name__": "__main__"})
    assert namespace["summary"].succeeded and namespace["summary"].tracked_s > 2


def test_documented_perception_example_locks_on_the_visitor():
    (code,) = re.findall(
        r"```python\n(.*?)```", (DOCS_DIRECTORY / "perception.md").read_text("utf-8"), re.DOTALL
    )
    exec(code, namespace := {})
    assert namespace["visitor"].state is TrackingState.TRACK


def test_demo_writes_a_video_and_a_record_that_replays_with_or_without_perception(oavat, tmp_path):
    result = oavat("demo", "--set", *SHORTENING_OVERRIDES["demo"], "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    assert (result.code, summary["status"], summary["collisions"]) == (0, "success", 0)
    assert "abort" not in result.err + (tmp_path / "events.log").read_text("utf-8")
    with av.open(tmp_path / "annotated.mp4") as video:
        assert video.streams.video[0].frames == summary["ticks"]

    assert oavat("replay", tmp_path).out.startswith("Identical")

    def count_diverging_ticks(*overrides):
        """Count ticks in another activity or state. Video compression always changes speeds slightly."""
        differences = replay_record(RecordReader(tmp_path), overrides, run_perception=True).differences
        return sum(
            difference.tick_count for difference in differences if difference.max_deviation == math.inf
        )

    assert count_diverging_ticks() < 10
    assert count_diverging_ticks(f"targets.visitor.reference={shipped('photos/courier.jpg')}") > 25
