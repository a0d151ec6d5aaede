"""Events from outside: their validation, their use in nodes, HTTP, and the record."""

import json
import math
from itertools import islice

import pytest
import requests
from jsonschema import Draft202012Validator

import autopilots
import tellos
from fakes import FakeDriver, FakePerception, ScriptedTracks
from oavat_bt import Flight, fly, parse
from oavat_bt.errors import EventError, EventRateError, MissionError
from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand
from oavat_bt.mission.schema import build_mission_schema
from oavat_bt.recording.reader import RecordReader
from oavat_bt.recording.replay import replay_record
from oavat_bt.ui.console.server import ConsoleServer
from oavat_drivers.contract import Phase, Takeoff
from oavat_drivers.mavlink.firmwares import ARDUPILOT, PX4
from oavat_skills.perception.percept import Percept

ALARM = {
    "position": "position",
    "source": {"type": "text", "default": "gate"},
    "seconds": {"type": "number", "min": 0, "max": 9, "default": 0.5},
}
RESPONSE = [
    {"goto": "$alarm.position"},
    {"hover": "$alarm.seconds"},
    {"notify": "$alarm.source: $alarm.position"},
]
SORTIE = [{"wait_for": {"event": "alarm"}}, "takeoff", *RESPONSE, "return_home", "land"]
FENCE = {"radius": 12, "area": {"radius": 11, "without": [{"centre": [0, -5], "radius": 1}]}}


def build_data(tree=SORTIE, **blocks):
    home = {"lat": 47.4, "lon": 8.5}
    return {
        "events": {"alarm": ALARM, "recall": None},
        "home": home,
        "safety": {"fence": FENCE},
        "tree": tree,
    } | blocks


class EventScript:
    """A tick listener that submits each `(time, type, data)` when it is due, and keeps the ticks."""

    def __init__(self, *entries):
        self.entries, self.ticks = list(entries), []

    def __call__(self, flight):
        self.flight = flight
        return [self]

    def handle_tick(self, tick):
        self.ticks.append(tick)
        assert tick.time < 200
        while self.entries and self.entries[0][0] <= tick.time:
            self.flight.submit_event(*self.entries.pop(0)[1:])

    def close(self, summary):
        pass

    def list_messages(self, kind):
        return [event.message for tick in self.ticks for event in tick.events if event.kind == kind]

    def list_notification_points(self):
        ticks = [tick for tick in self.ticks if any(event.kind == "notify" for event in tick.events)]
        return [tuple(map(round, tick.observation.telemetry.pose.point)) for tick in ticks]


def fly_script(data, *entries, **options):
    script = EventScript(*entries)
    summary = fly(parse(data), watch=script, driver=FakeDriver(), perception=FakePerception(), **options)
    assert summary.succeeded, summary.reason
    return script


@pytest.fixture
def perception():
    return FakePerception()


@pytest.fixture
def flight(perception):
    with Flight(parse(build_data()), driver=FakeDriver(), perception=perception) as flight:
        yield flight


def test_drone_waits_on_the_ground_flies_lands_and_waits_again_and_the_record_replays(tmp_path):
    script = fly_script(
        build_data({"repeat": {"times": 2, "do": SORTIE}}),
        (1, "alarm", {"position": [2, 0]}),
        (12, "alarm", {"position": {"lat": 47.4, "lon": 8.49996}, "source": "$drone.lat"}),
        out=tmp_path,
    )
    assert script.list_notification_points() == [(2, 0), (0, 3)]
    assert script.list_messages("notify") == ["gate: [2, 0]", "$drone.lat: [0, 3]"]
    waiting_ticks = [tick for tick in script.ticks if tick.time < 1 or 11 < tick.time < 12]
    assert {(tick.observation.telemetry.phase, tick.command) for tick in waiting_ticks} == {
        (Phase.GROUND, None)
    }
    recorded_events = [
        tick.external_events for tick in RecordReader(tmp_path).read_ticks(decode_images=False)
    ]
    assert recorded_events == [tick.external_events for tick in script.ticks]
    assert not replay_record(RecordReader(tmp_path)).differences
    assert (
        "Received 'alarm': position [2, 0], source gate, seconds 0.5" in (tmp_path / "events.log").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver_options", "open_driver"),
    [
        ({"type": "tello", "host": "127.0.0.1"}, tellos.open_lock_step_driver),
        ("mavlink", lambda: autopilots.open_lock_step_driver(ARDUPILOT)),
        ("mavlink", lambda: autopilots.open_lock_step_driver(PX4)),
    ],
    ids=["tello", "ardupilot", "px4"],
)
def test_emulated_aircraft_takes_off_again_for_a_second_event(driver_options, open_driver):
    data = build_data({"repeat": {"times": 2, "do": SORTIE}}, driver=driver_options, home=None)
    script = EventScript((30, "alarm", {"position": [2, 0]}), (120, "alarm", {"position": [0, 2]}))
    with open_driver() as driver:
        summary = fly(parse(data), watch=script, driver=driver, perception=FakePerception())
    assert (summary.status, summary.landed, summary.score["collisions"]) == ("success", True, 0), summary
    assert script.list_notification_points() == [(2, 0), (0, 2)]
    assert {tick.observation.telemetry.phase for tick in script.ticks if 100 < tick.time < 120} == {
        Phase.GROUND
    }


def test_takeoff_waits_without_a_timeout_while_a_person_is_within_the_standoff(flight, perception):
    perception.percept = Percept(people=((1.0, 0.0),))
    flight.submit_event("alarm", {"position": [2, 0]})
    ticks = flight.iterate_ticks()
    waiting_ticks = list(islice(ticks, 400))
    assert {(tick.command, tick.tree.feedback) for tick in waiting_ticks} == {
        (None, "waiting for a person to step away")
    }
    perception.percept = Percept(people=((3.0, 0.0),))
    assert isinstance(next(ticks).command, Takeoff)


def test_events_interrupt_a_patrol_in_order_and_equal_ones_merge():
    patrol = {"patrol": {"waypoints": [[5, 0], [0, 0]], "laps": 2}}
    tree = ["takeoff", {"selector": {"resume": True, "children": [[{"event": "alarm"}, *RESPONSE], patrol]}}]
    alarms = [
        (3 + index, "alarm", {"position": point}) for index, point in enumerate([[2, 4], [4, 4], [4, 4]])
    ]
    assert fly_script(build_data(tree), *alarms).list_notification_points() == [(2, 4), (4, 4)]


def test_event_without_values_ends_a_guard_and_an_old_one_expires():
    guard = {"guard": {"until": {"event": {"type": "recall", "max_age": 2}}, "do": "wait"}}
    script = fly_script(build_data([{"wait": 4}, guard]), (0, "recall"), (6, "recall"))
    assert script.ticks[-1].time == pytest.approx(6.1)
    assert "discarded after `max_age`" in script.list_messages("warning")[0]


def test_pending_events_are_bounded():
    alarms = [(index / 5, "alarm", {"position": [index / 2, 0]}) for index in range(17)]
    script = fly_script(build_data([{"wait": 4}, {"event": "alarm"}, {"notify": "$alarm.position"}]), *alarms)
    assert script.list_messages("notify") == ["[0.5, 0]"]
    assert "was discarded" in script.list_messages("warning")[0]


def test_condition_uses_event_values_in_a_subtree():
    arrived = {"inside": {"area": {"centre": "$alarm.position", "radius": "$radius"}, "for": 1}}
    data = build_data(
        [
            {"wait_for": {"event": "alarm"}},
            "takeoff",
            {"guard": {"until": {"near": 2}, "do": {"goto": [10, 0]}}},
        ],
        subtrees={"near": {"params": {"radius": None}, "tree": arrived}},
        on_end="land",
    )
    script = fly_script(data, (0, "alarm", {"position": [5, 0]}))
    assert 3.5 < script.ticks[-1].observation.telemetry.pose.x < 7


def test_resumed_flight_keeps_the_event_and_does_not_repeat_an_alert(tmp_path):
    alert = [{"seen": "intruder"}, {"notify": "intruder"}]
    tree = [
        "takeoff",
        {"selector": {"resume": True, "children": [alert, [{"wait_for": {"event": "alarm"}}, *RESPONSE]]}},
    ]
    data = build_data(tree, targets={"intruder": {"any": "person"}}, on_end="land")
    first_script, second_script = EventScript((2, "alarm", {"position": [9, 0]})), EventScript()
    driver = FakeDriver(
        {4: lambda _: first_script.flight.submit_command(OperatorCommand(OperatorAction.LAND))}
    )
    tracks = ScriptedTracks(lambda time: {1: (5.0, 8.0)})
    fly(parse(data), watch=first_script, driver=driver, perception=tracks, out=tmp_path, record=False)
    tracks = ScriptedTracks(lambda time: {2: (5.5, 8.0)} if time > 1 else {})
    fly(parse(data), watch=second_script, driver=FakeDriver(), perception=tracks, resume=tmp_path)
    assert first_script.list_messages("notify") == ["intruder"]
    assert second_script.list_messages("notify") == ["gate: [9, 0]"]
    with pytest.raises(MissionError, match="the saved event is no longer valid"):
        fly(parse(data | {"safety": {"fence": {"radius": 8}}}), perception=tracks, resume=tmp_path)


def test_mission_data_round_trips_and_matches_the_schema():
    Draft202012Validator(build_mission_schema()).validate(build_data())
    mission = parse(build_data())
    assert parse(json.loads(json.dumps(mission.data))).tree == mission.tree


@pytest.mark.parametrize(
    ("event_type", "data", "expected_message"),
    [
        ("alram", {}, "Did you mean 'alarm'"),
        ("alarm", {}, "alarm needs `position`"),
        ("alarm", {"positon": [1, 1]}, "Did you mean 'position'"),
        ("alarm", [1, 1], "expected `key: value` pairs"),
        ("alarm", {"position": [20, 0]}, "outside the fence of 12 m"),
        ("alarm", {"position": [0, -5]}, r"\[0, -5\] is outside the fence"),
        ("alarm", {"position": {"lat": 8.5, "lon": 47.4}}, "swapped"),
        ("alarm", {"position": [math.nan, 0]}, "alarm.position"),
        ("alarm", {"position": "site.geojson#gate"}, "but got a string"),
        ("alarm", {"position": [1, 1], "seconds": 10}, "less than or equal to 9"),
        ("alarm", {"position": [1, 1], "source": "x" * 201}, "at most 200"),
        ("alarm", {"position": [1, 1], "source": "\x1b[2J"}, "printable"),
        ("alarm", dict.fromkeys(map(str, range(33))), "the limit is 32"),
    ],
)
def test_invalid_event_is_refused_and_logged(flight, event_type, data, expected_message):
    with pytest.raises(EventError, match=expected_message):
        flight.submit_event(event_type, data)
    tick = next(flight.iterate_ticks())
    assert not tick.external_events and tick.events[0].message.startswith("An event was refused")


def test_event_is_checked_against_every_node_that_would_use_it():
    orbit = {"orbit": {"centre": "$alarm.position", "radius": 3}}
    corner_fence = {"fence": {"area": [[-1, -1], [9, -1], [9, 9], [-1, 9]]}}
    mission = parse(build_data([{"event": "alarm"}, orbit], safety=corner_fence))
    assert mission.validate_event("alarm", {"position": [4, 4]}).values["position"] == (4, 4)
    with pytest.raises(EventError, match=r"orbit: .* is outside the fence"):
        mission.validate_event("alarm", {"position": [8, 4]})


def test_rate_is_limited_on_the_flights_clock(flight):
    ticks = flight.iterate_ticks()
    for _ in range(10):
        flight.submit_event("recall")
    with pytest.raises(EventRateError):
        flight.submit_event("recall")
    assert sum(len(next(ticks).external_events) for _ in range(12)) == 10
    flight.submit_event("recall")


@pytest.mark.parametrize(
    ("node", "events", "expected_message"),
    [
        ({"event": "alram"}, {}, "'alram' is not an event. Did you mean 'alarm'"),
        ({"goto": "$alarm.positon"}, {}, "alarm has no value 'positon'"),
        ({"notify": "$alarm.sorce"}, {}, "Did you mean 'source'"),
        ({"goto": "$alarm.seconds"}, {}, r"expected a waypoint .*Checked with \$alarm.seconds = 0.5"),
        ({"goto": {"to": "$alarm.position", "height": 900}}, {}, "above the ceiling"),
        ({"patrol": "$alarm.source"}, {}, "is free text"),
        ({"notify": {"message": "x", "webhook": "http://$alarm.source/"}}, {}, "must be a whole value"),
        ({"retry": {"times": "$n.count", "do": "land"}}, {"n": {"count": "number"}}, "has child nodes"),
        ({"hover": "$n.count"}, {"n": {"count": "number"}}, "has no `event: n`"),
        ("land", {"n": {"count": "numbr"}}, "Did you mean 'number'"),
        ("land", {"n": {"at": {"type": "position", "default": [50, 0]}}}, "outside the fence"),
        ("land", {"n": {"x": {"type": "number", "max": 1, "default": 2}}}, "less than or equal to 1"),
        ("land", {"n": {"x": {"type": "text", "min": 1}}}, "apply to a number"),
        ("land", {"n": ["position"]}, "`name: type` pairs"),
        ("land", {"gate open": None}, "not a valid name"),
        ("land", {"track": None}, "Rename the event"),
    ],
)
def test_invalid_mission_is_refused(node, events, expected_message):
    with pytest.raises(MissionError, match=expected_message):
        parse(build_data([{"event": "alarm"}, node], events={"alarm": ALARM} | events))


def test_http_needs_the_token_which_authorises_nothing_else(flight):
    server = ConsoleServer(flight)
    url, headers = f"{server.events_url}alarm", {"Authorization": f"Bearer {server.event_token}"}
    alarm, ticks = {"position": [1, 2]}, flight.iterate_ticks()
    try:
        responses = [
            (403, requests.post(url, json=alarm)),
            (403, requests.post(url, json=alarm, headers={"Authorization": "Bearer wrong"})),
            (403, requests.post(url, json=alarm, headers=headers | {"Origin": "http://127.0.0.1:1"})),
            (
                403,
                requests.post(url.replace("events/alarm", "order"), json={"action": "land"}, headers=headers),
            ),
            (403, requests.get(url.replace("events/alarm", "state"), headers=headers)),
            (404, requests.post(f"{url}s", json=alarm, headers=headers)),
            (400, requests.post(url, data="position=1", headers=headers)),
            (413, requests.post(url, data=iter([b" " * 3000] * 2), headers=headers)),
            (422, requests.post(url, json={"position": [20, 0]}, headers=headers)),
            (202, requests.post(url, json=alarm, headers=headers)),
            (202, requests.post(f"{server.events_url}recall", params={"token": server.event_token})),
        ]
        assert [response.status_code for _, response in responses] == [status for status, _ in responses]
        assert [event.type for event in next(ticks).external_events] == ["alarm", "recall"]
        assert [requests.post(url, json=alarm, headers=headers).status_code for _ in range(7)][-2:] == [
            202,
            429,
        ]
        assert all(ticks) and requests.post(url, json=alarm, headers=headers).status_code == 409
    finally:
        server.close(flight.summary)
