"""Conditions on a class target, and the nodes that act on the individual who satisfied them."""

import math
from dataclasses import replace
from itertools import pairwise

import pytest

from fakes import FakeDriver, ScriptedTracks, build_mission
from oavat_bt import Flight
from oavat_bt.errors import MissionError
from oavat_drivers.contract import Velocity

ZONE = {"centre": [8, 6], "radius": 4}
INSIDE, ALSO_INSIDE, OUTSIDE = (8.0, 5.0), (8.0, 9.0), (6.0, -6.0)
ALERT = {"notify": "$track.kind $track.id at $track.position"}


def inside(**options):
    return {"inside": {"target": "intruder", "area": ZONE, **options}}


def watch(*branches, duration_s=6):
    return {"selector": {"resume": True, "children": [*branches, {"wait": duration_s}]}}


def fly_ticks(steps, script, driver=None, perception=None):
    mission = build_mission(steps, targets={"intruder": {"any": "person"}}, on_end="land")
    with Flight(
        mission, driver=driver or FakeDriver(), perception=perception or ScriptedTracks(script)
    ) as flight:
        ticks = list(flight.iterate_ticks())
    assert flight.summary.status != "error", flight.summary.reason
    return ticks


def list_events(ticks, kind="notify"):
    return [
        (round(tick.time, 1), event.message) for tick in ticks for event in tick.events if event.kind == kind
    ]


def list_followed_ids(ticks):
    """Return the chosen track's id in each tick that continues to follow, without repetitions."""
    track_ids = [
        tick.percept.targets["intruder"].track_id
        for previous_tick, tick in pairwise(ticks)
        if previous_tick.activity == tick.activity == "Track"
    ]
    return [
        track_id for index, track_id in enumerate(track_ids) if track_ids[index - 1 : index] != [track_id]
    ]


def test_each_individual_inside_raises_one_alert_and_one_outside_masks_nobody():
    def script(time):
        return {1: OUTSIDE} | ({2: INSIDE} if time >= 1 else {}) | ({3: ALSO_INSIDE} if time >= 3 else {})

    ticks = fly_ticks([watch([inside(), ALERT, {"snapshot": "zone"}])], script)
    assert list_events(ticks) == [(1.0, "person 2 at [8, 5]"), (3.0, "person 3 at [8, 9]")]
    assert [message.split()[-1] for _, message in list_events(ticks, "snapshot")] == [
        f"{label}-track-{track_id}" for track_id in (2, 3) for label in ("alert", "zone")
    ]


def test_for_times_each_individual_and_bridges_only_short_gaps():
    def script(time):
        positions = {} if 1 <= time < 1.5 else {1: INSIDE}
        return positions | {2: OUTSIDE if 1 <= time < 2.95 else ALSO_INSIDE}

    ticks = fly_ticks([watch([inside(**{"for": 2}), {"notify": "$track.id"}])], script)
    assert list_events(ticks) == [(2.0, "1"), (5.0, "2")]


def test_for_is_timed_while_the_node_is_not_ticked():
    steps = [{"wait": 3}, {"seen": {"target": "intruder", "for": 2}}, {"notify": "seen"}]
    assert list_events(fly_ticks(steps, lambda time: {1: INSIDE})) == [(3.0, "seen")]
    assert not list_events(fly_ticks(steps, lambda time: {1: INSIDE} if time > 2 else {}))


def test_for_applies_to_any_condition_and_restarts_when_it_fails():
    def set_battery(charge):
        return lambda driver: driver.telemetry_overrides.update(battery=charge)

    driver = FakeDriver({1: set_battery(0.4), 2: set_battery(0.9), 3: set_battery(0.4)})
    steps = [{"wait_for": {"battery": {"below": 0.5, "for": 2}}}, {"notify": "$drone.battery"}]
    assert list_events(fly_ticks(steps, lambda time: {}, driver)) == [(5.0, "40%")]


def test_count_needs_that_many_individuals_at_once():
    def script(time):
        return {1: INSIDE, 2: ALSO_INSIDE if time >= 2 else OUTSIDE}

    ticks = fly_ticks([{"wait_for": inside(count=2)}, {"notify": "$track.id"}], script)
    assert list_events(ticks) == [(2.0, "1"), (2.0, "2")]


@pytest.mark.parametrize(
    ("first_speed", "second_position", "expected_ids"),
    [(0.0, (8.5, 5.5), ["1"]), (0.0, ALSO_INSIDE, ["1", "7"]), (1.0, INSIDE, ["1", "7"])],
    ids=["stationary", "elsewhere", "walked away"],
)
def test_new_track_on_the_next_lap_is_known_only_where_a_stationary_one_was(
    first_speed, second_position, expected_ids
):
    def script(time):
        if time < 3:
            return {1: (8.0, 5.0 + first_speed * (time - 3))}
        return {7: second_position} if time > 5 else {}

    ticks = fly_ticks([watch([inside(), {"notify": "$track.id"}])], script)
    assert [message for _, message in list_events(ticks)] == expected_ids


@pytest.mark.parametrize(
    "steps",
    [
        [inside(), {"follow": {"target": "intruder", "duration": 3, "search": 0}}],
        [{"follow": {"target": "intruder", "duration": 3, "search": 0, "area": ZONE}}],
        [inside(), {"orbit": {"target": "intruder", "laps": 0.05}}],
    ],
)
def test_drone_flies_to_the_individual_who_satisfied_the_condition(steps):
    ticks = fly_ticks(["takeoff", *steps, ALERT], lambda time: {1: OUTSIDE, 2: INSIDE})
    intents = [tick.intent for tick in ticks if tick.activity in ("Track", "orbit intruder")]
    assert isinstance(intents[0], Velocity) and intents[0].yaw_rate > 0
    assert math.dist(ticks[-1].observation.telemetry.pose.point, INSIDE) < math.hypot(*INSIDE) - 1
    assert [message for _, message in list_events(ticks)] == ["person 2 at [8, 5]"]


def test_follow_takes_nobody_else_if_the_matched_individual_has_gone():
    steps = ["takeoff", inside(), {"hover": 3}, {"follow": {"target": "intruder", "search": 1}}]
    ticks = fly_ticks(steps, lambda time: {1: OUTSIDE} | ({2: INSIDE} if time < 3 else {}))
    assert not list_followed_ids(ticks)
    assert "intruder was not found" in list_events(ticks, "end")[0][1]


def test_once_follows_each_individual_in_turn_and_alerts_do_not_change_the_chosen_one():
    follow = [inside(once=True), {"follow": {"target": "intruder", "duration": 2}}]
    ticks = fly_ticks(
        ["takeoff", watch([inside(), {"notify": "$track.id"}], follow, duration_s=1)],
        lambda time: {1: OUTSIDE, 2: ALSO_INSIDE} | ({3: INSIDE} if time >= 3 else {}),
    )
    assert list_followed_ids(ticks) == [2, 3]
    assert list_events(ticks)[1] == (3.0, "3")


@pytest.mark.parametrize(("once", "expected_ids"), [(False, [2, 3]), (True, [2])])
def test_guard_stays_with_the_chosen_individual_while_they_qualify(once, expected_ids):
    def script(time):
        return {2: ALSO_INSIDE if time < 5 else OUTSIDE} | ({3: INSIDE} if time >= 3 else {})

    guard = {"while": inside(once=once), "do": {"follow": {"target": "intruder", "duration": 5}}}
    ticks = fly_ticks(["takeoff", {"guard": guard}, {"notify": "$track.id"}], script)
    assert [message for _, message in list_events(ticks)] == ([] if once else ["3"])
    assert list_followed_ids(ticks) == expected_ids
    assert list_followed_ids([tick for tick in ticks if tick.time < 5]) == [2]


@pytest.mark.parametrize(("is_recognised", "expected_count"), [(True, 1), (False, 2)])
def test_chosen_individual_who_is_recognised_as_a_new_track_raises_no_second_alert(
    is_recognised, expected_count
):
    def script(time):
        if time >= 3 and is_recognised:
            perception.chosen_id = 2
        return {1: INSIDE} if time < 1 else {2: ALSO_INSIDE} if time >= 3 else {}

    perception = ScriptedTracks(script)
    assert (
        len(list_events(fly_ticks([watch([inside(), ALERT])], script, perception=perception)))
        == expected_count
    )


def test_recovery_waits_for_the_chosen_individual():
    def script(time):
        return {1: ALSO_INSIDE} | ({} if 3 <= time < 5 else {2: INSIDE})

    follow = {"follow": {"target": "intruder", "duration": 3, "area": {"centre": [8, 4], "radius": 3}}}
    ticks = fly_ticks(["takeoff", follow], script)
    assert "Recover" in {tick.activity for tick in ticks}
    assert list_followed_ids(ticks) == [2]


def test_excluded_individual_satisfies_nothing_although_it_is_still_the_chosen_one():
    class RecognisedGuard(ScriptedTracks):
        def update(self, observation):
            percept = super().update(observation)
            targets = ("intruder",) if observation.time < 1 else ()
            return replace(percept, candidates=(replace(percept.candidates[0], targets=targets),))

    steps = [watch([inside(**{"for": 2}), ALERT])]
    assert not list_events(fly_ticks(steps, None, perception=RecognisedGuard(lambda time: {1: INSIDE})))


def test_message_after_another_flight_leg_is_about_nobody():
    steps = ["takeoff", inside(), {"goto": [1, 0]}, {"notify": "$track.id, $5 and $$x"}]
    [event] = [
        event
        for tick in fly_ticks(steps, lambda time: {1: INSIDE})
        for event in tick.events
        if event.kind == "notify"
    ]
    assert (event.message, event.track, event.has_snapshot) == ("unknown, $5 and $x", None, False)


@pytest.mark.parametrize(
    ("node", "expected_message"),
    [
        ({"notify": "$track.knd"}, "track has no value 'knd'. Did you mean 'kind'"),
        ({"notify": "$trak.kind"}, r"Did you mean '\$track'"),
        ({"inside": {"area": ZONE, "count": 2}}, "need a `target`"),
        ({"wait_for": "land"}, "expected a condition"),
    ],
)
def test_invalid_option_is_refused(node, expected_message):
    with pytest.raises(MissionError, match=expected_message):
        build_mission([node])
