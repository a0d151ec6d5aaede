"""Saving a mission's progress, and continuing it in a later flight."""

import json
import math
from contextlib import closing
from dataclasses import replace

import pytest

from fakes import FakeDriver, FakePerception, build_mission
from oavat_bt import Flight, fly
from oavat_bt.errors import MissionError
from oavat_bt.flight.preflight import PreflightError
from oavat_bt.flight.saved_state import SavedState, read_saved_state
from oavat_bt.recording.reader import RecordReader
from oavat_bt.recording.replay import replay_record
from oavat_drivers.contract import GeoPose, Phase

SQUARE = [[6, 0], [6, 6], [0, 6], [0, 0]]
PATROL_STEPS = ["takeoff", {"patrol": {"waypoints": SQUARE, "laps": 3}}, "return_home", "land"]


class DrainingDriver(FakeDriver):
    """Starts with a full battery, which lasts `endurance_s`."""

    def __init__(self, endurance_s=math.inf, home=None):
        super().__init__()
        self.endurance_s, self.home = endurance_s, home

    def observe(self):
        self.telemetry_overrides["battery"] = 1 - max(self.time, 0) / self.endurance_s
        return super().observe()

    def get_home(self):
        return self.home


def fly_once(steps, state=None, *, crash_if=lambda tick: False, vehicle=None, **blocks):
    """Return the ticks of a flight and the last saved state, after a round trip through JSON."""
    ticks = []
    mission, driver = build_mission(steps, **blocks), vehicle or DrainingDriver()
    with (
        Flight(
            mission, driver=driver, perception=FakePerception(*mission.targets), resumed_state=state
        ) as flight,
        closing(flight.iterate_ticks()) as tick_iterator,
    ):
        for tick in tick_iterator:
            ticks.append(tick)
            if crash_if(tick):
                break
    last_state = next(tick.saved_state for tick in reversed(ticks) if tick.saved_state)
    return ticks, SavedState.model_validate_json(last_state.model_dump_json())


def list_events(ticks, kind):
    return [event for tick in ticks for event in tick.events if event.kind == kind]


def list_waypoints(ticks):
    return [(event.details["lap"], event.details["number"]) for event in list_events(ticks, "waypoint")]


def list_messages(ticks):
    return [event.message for event in list_events(ticks, "notify")]


def list_poses(ticks):
    return [tick.observation.telemetry.pose for tick in ticks]


@pytest.fixture(scope="module")
def patrol_state():
    return fly_once(PATROL_STEPS, crash_if=lambda tick: tick.time > 12)[1]


def test_patrol_that_needs_three_batteries_reaches_every_waypoint_once():
    state, waypoints, reasons = None, [], []
    while not (state and state.is_finished):
        ticks, state = fly_once(PATROL_STEPS, state, vehicle=DrainingDriver(56))
        waypoints += list_waypoints(ticks)
        reasons.append(list_events(ticks, "end")[0].message)
        assert len(reasons) <= 3
    assert reasons == [*2 * ["The battery is at its reserve"], "'land' succeeded"]
    assert waypoints == [(lap, number) for lap in (1, 2, 3) for number in (1, 2, 3, 4)]
    with pytest.raises(MissionError, match="completed its mission"):
        fly_once(PATROL_STEPS, state)


def test_route_is_rejoined_along_the_flown_path(patrol_state):
    ticks, _ = fly_once(PATROL_STEPS, patrol_state, crash_if=lambda tick: list_waypoints([tick]))
    assert list_waypoints(ticks) == [(1, 3)]
    assert not any(1 < pose.x < 5 and 1 < pose.y < 5 for pose in list_poses(ticks))


def test_crash_during_the_approach_loses_no_progress(patrol_state):
    assert fly_once(PATROL_STEPS, patrol_state, crash_if=lambda tick: tick.time > 1)[1] == patrol_state
    _, state = fly_once(PATROL_STEPS, patrol_state, crash_if=lambda tick: tick.time > 5)
    assert [progress.reached_count for progress in state.route_progress.values()] == [2]


def test_completed_steps_are_skipped_and_an_interrupted_one_restarts_at_its_pose():
    lap = [{"goto": [4, 0]}, {"notify": "first"}, {"goto": {"to": [4, 3], "face": -90}}, {"hover": 5}]
    steps = ["takeoff", {"repeat": {"times": 2, "do": [*lap, {"notify": "second"}]}}, "return_home", "land"]
    ticks, state = fly_once(steps, crash_if=lambda tick: tick.time > 27)
    assert (list_messages(ticks), ticks[-1].activity) == (["first", "second", "first"], "hover 5 s")
    ticks, state = fly_once(steps, state)
    assert list_messages(ticks) == ["second"] and state.is_finished
    pose = list_poses(tick for tick in ticks if tick.activity == "hover 5 s")[-1]
    assert math.dist(pose.point, (4, 3)) < 0.6 and pose.yaw == pytest.approx(-math.pi / 2, abs=0.2)


def test_route_that_a_guard_ended_is_resumed_although_the_mission_succeeded():
    patrol = {"guard": {"until": {"battery": {"below": 0.8}}, "do": {"patrol": SQUARE}}}
    steps = ["takeoff", patrol, "return_home", "land"]
    ticks, state = fly_once(steps, vehicle=DrainingDriver(40))
    assert list_events(ticks, "end")[0].details["status"] == "success" and not state.is_finished
    assert list_waypoints(ticks + fly_once(steps, state)[0]) == [(1, 1), (1, 2), (1, 3), (1, 4)]


def test_crash_during_an_interruption_resumes_the_interrupted_route():
    interruption = [{"battery": {"below": 0.9}}, {"hover": 20}]
    routes = [{"notify": "start"}, {"patrol": SQUARE}]
    steps = ["takeoff", {"selector": {"resume": True, "children": [interruption, routes]}}, "land"]
    first_ticks, state = fly_once(steps, vehicle=DrainingDriver(70), crash_if=lambda tick: tick.time > 12)
    assert first_ticks[-1].activity == "hover 20 s"
    ticks, _ = fly_once(steps, state)
    assert list_messages(ticks) == [] and len(list_waypoints(first_ticks + ticks)) == 4


def test_area_search_continues_in_its_lane():
    search = {"target": "ann", "area": [[1, 1], [9, 1], [9, 7], [1, 7]], "spacing": 2}
    steps, targets = ["takeoff", {"search": search}], {"ann": {}}
    _, state = fly_once(steps, targets=targets, crash_if=lambda tick: tick.time > 15)
    (progress,) = state.route_progress.values()
    ticks, _ = fly_once(steps, state, targets=targets, crash_if=lambda tick: tick.time > 3)
    assert progress.reached_count == 3
    assert math.dist(ticks[-1].route[-1], progress.path[-1][:2]) < 0.01


def test_steps_before_a_wait_for_are_not_repeated():
    steps = [
        "takeoff",
        {"goto": [3, 0]},
        {"notify": "arrived"},
        {"wait_for": {"elapsed": 12}},
        {"notify": "done"},
    ]
    ticks, _ = fly_once(steps, fly_once(steps, crash_if=lambda tick: tick.time > 9)[1])
    assert list_messages(ticks) == ["done"] and max(pose.x for pose in list_poses(ticks)) > 2.3


def test_wait_on_the_ground_resumes_without_a_takeoff():
    steps = ["takeoff", "land", {"wait": 5}, {"notify": "done"}]
    ticks, _ = fly_once(steps, fly_once(steps, crash_if=lambda tick: tick.time > 7)[1])
    assert list_messages(ticks) == ["done"]
    assert {tick.observation.telemetry.phase for tick in ticks} == {Phase.GROUND}


@pytest.mark.parametrize(
    ("patrol", "blocks", "expected_cause"),
    [
        ({"waypoints": [[6, 0], [6, 7], *SQUARE[2:]]}, {}, r"Waypoint 2 was \[6, 6\], and is now \[6, 7\]"),
        ({"waypoints": SQUARE[:3]}, {}, "It had 4 waypoints, and now has 3"),
        ({"height": 3}, {}, r"Waypoint 1 was \[6, 0\], and is now \[6, 0, 3\]"),
        ({"laps": "forever"}, {}, "`laps` was 3, and is now forever"),
        ({"name": "other"}, {}, "Node 3 .* was 'patrol' at depth 1, and is now 'other'"),
        ({}, {"driver": "mavlink"}, "the driver was 'sim', and is now 'mavlink'"),
        ({}, {"safety": {"fence": {"ceiling": 0.5}}}, "height of 1.6 m, which is outside the fence"),
    ],
)
def test_changed_mission_is_refused_with_the_cause(patrol_state, patrol, blocks, expected_cause):
    steps = ["takeoff", {"patrol": {"waypoints": SQUARE, "laps": 3} | patrol}, "return_home", "land"]
    driver = DrainingDriver()
    with pytest.raises(MissionError, match=expected_cause):
        fly_once(steps, patrol_state, vehicle=driver, **blocks)
    assert not driver.sent


def test_perception_state_is_saved_and_imported_and_a_damaged_one_is_refused():
    class CountingPerception(FakePerception):
        flight_count = 1

        def export_state(self):
            return {"flight_count": self.flight_count}

        def import_state(self, state):
            self.flight_count = state["flight_count"] + 1

    def fly_one_tick(state):
        with Flight(
            build_mission(), driver=FakeDriver(), perception=CountingPerception(), resumed_state=state
        ) as flight:
            return next(flight.iterate_ticks()).saved_state

    state = fly_one_tick(fly_one_tick(None))
    assert state.perception == {"flight_count": 2}
    with pytest.raises(MissionError, match="state of the targets is damaged"):
        fly_one_tick(state.model_copy(update={"perception": {"other": 1}}))


def test_changed_speed_is_accepted(patrol_state):
    steps = ["takeoff", {"patrol": {"waypoints": SQUARE, "laps": 3, "speed": 1}}, "return_home", "land"]
    assert fly_once(steps, patrol_state, crash_if=lambda tick: tick.time > 3)[0][-1].activity == "patrol"


def test_vehicle_with_gnss_must_stand_at_the_first_takeoff_point():
    home = GeoPose(47.0, 8.0, 30.0)
    _, state = fly_once(PATROL_STEPS, vehicle=DrainingDriver(home=home), crash_if=lambda tick: tick.time > 3)
    with pytest.raises(PreflightError, match=r"home: 11.1 m"):
        fly_once(PATROL_STEPS, state, vehicle=DrainingDriver(home=replace(home, latitude_deg=47.0001)))


@pytest.mark.parametrize(
    ("changes", "expected_cause"),
    [
        ({"version": 2}, "has version 2. This oavat reads version 1"),
        ({"version": None}, "not a saved state"),
        ({"takeoff_height": "high"}, "damaged at takeoff_height"),
        ({"resume_point": {"leaf": 99, "is_airborne": True}}, "node index 99"),
    ],
)
def test_invalid_state_file_is_refused(patrol_state, tmp_path, changes, expected_cause):
    (tmp_path / "state.json").write_text(json.dumps(patrol_state.model_dump(mode="json") | changes))
    with pytest.raises(MissionError, match=expected_cause):
        fly_once(PATROL_STEPS, read_saved_state(tmp_path))


def test_run_command_resumes_from_a_directory_and_its_record_replays(oavat, tmp_path, monkeypatch):
    monkeypatch.setattr("oavat_bt.flight.loop.load_perception", lambda *_, **__: FakePerception())
    driver = {"type": "sim", "world": "room", "lead": None, "bystanders": 0, "width": 64, "height": 48}
    data = {"driver": driver | {"frame_rate": 5}, "tree": ["takeoff", {"patrol": [[1, 0], [3, 0]]}, "land"]}
    (path := tmp_path / "mission.yaml").write_text(json.dumps(data))
    mission = build_mission(data["tree"], safety={"flight_time": 4})
    fly(mission, seed=7, out=tmp_path / "1", record=False, driver=FakeDriver(), perception=FakePerception())

    result = oavat("run", path, "--resume", tmp_path)
    assert result.code == 2 and "state.json: No such file" in result.err
    assert oavat("run", path, "--resume", tmp_path / "1", "--out", tmp_path / "2").code == 0
    record = RecordReader(tmp_path / "2")
    assert list_waypoints(record.read_ticks(decode_images=False)) == [(1, 2)] and record.metadata.seed == 7
    assert replay_record(record).differences == []
