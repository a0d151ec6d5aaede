"""The follow subtree, with target states set by the test."""

import math
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from py_trees.common import Status

from oavat_drivers.contract import Velocity
from oavat_models.boxes import Box
from oavat_skills.perception.percept import Candidate, TargetState, TrackingState


@pytest.fixture(scope="session")
def create_follow_flight(create_flight):
    return lambda target="ann", **options: create_flight({"follow": {"target": target, **options}})


@settings(max_examples=15)
@given(st.floats(0.2, 1.4), st.floats(-1, 1))
def test_follow_holds_the_distance_and_faces_the_target(create_follow_flight, speed, heading):
    flight = create_follow_flight(distance=3)
    position = flight.move_target((5, 0), (speed * math.cos(heading), speed * math.sin(heading)), 14)
    forward, left = flight.pose.to_body(position)
    assert math.hypot(forward, left) == pytest.approx(3, abs=0.35)
    assert abs(math.atan2(left, forward)) < 0.1


@pytest.mark.parametrize(("side", "mirrored_side"), [("behind", "behind"), ("any", "any"), ("left", "right")])
def test_mirrored_scene_gives_a_mirrored_trajectory(create_follow_flight, side, mirrored_side):
    flights = create_follow_flight(side=side), create_follow_flight(side=mirrored_side)
    for flight, sign in zip(flights, (1, -1), strict=True):
        flight.move_target((4, sign), (0.6, 0.7 * sign), 6)
        flight.occlude_target()
        flight.run(10)
    for pose, mirrored_pose in zip(*(flight.poses for flight in flights), strict=True):
        assert astuple(pose) == pytest.approx(
            (mirrored_pose.x, -mirrored_pose.y, mirrored_pose.z, -mirrored_pose.yaw), abs=1e-6
        )


@pytest.mark.parametrize(("side", "offset"), [("left", 3), ("right", -3)])
def test_side_option_offsets_the_drone_laterally(create_follow_flight, side, offset):
    flight = create_follow_flight(side=side, distance=3)
    position = flight.move_target((4, 0), (0.8, 0), 25)
    assert (flight.pose.x - position[0], flight.pose.y) == pytest.approx((0, offset), abs=0.7)


def test_follow_does_not_cut_corners(create_follow_flight):
    flight = create_follow_flight(distance=3)
    flight.move_target(flight.move_target((3, 0), (1, 0), 6), (0, -1), 9)
    assert flight.pose.y < -4
    assert all(pose.y > -0.35 or pose.x > 8.5 for pose in flight.poses)


@settings(max_examples=20)
@given(st.floats(3.5, 12), st.floats(-1.2, 1.2), st.floats(0, 2))
def test_follow_never_approaches_a_truncated_target(create_follow_flight, distance_m, angle, speed):
    flight = create_follow_flight(distance=3)
    position, velocity = (
        (length * math.cos(angle), length * math.sin(angle)) for length in (distance_m, speed)
    )
    flight.target_states["ann"] = TargetState(
        TrackingState.TRACK, position=position, velocity=velocity, whole=False
    )
    flight.run(3)
    assert flight.pose.point == (0, 0)
    assert flight.pose.yaw == pytest.approx(angle, abs=0.05)


def test_follow_reverses_only_along_the_flown_path(create_follow_flight):
    flight = create_follow_flight(distance=3)
    turning_point = flight.move_target((3, 0), (1, 0), 4)
    flight.move_target(turning_point, (-0.5, 0), 11)
    assert max(pose.x for pose in flight.poses) > 3
    assert -0.1 < flight.pose.x < 0.5


def test_each_loss_stops_the_drone_and_each_recovery_emits_an_event(create_follow_flight):
    flight, position = create_follow_flight(), (4, 0)
    for _ in range(3):
        position = flight.move_target(position, (1, 0), 3)
        assert flight.context.intent.forward > 0.5
        flight.target_states["ann"] = TargetState(TrackingState.PREDICT, position=position, velocity=(1, 0))
        flight.tick()
        assert flight.context.intent.forward == 0
        flight.occlude_target()
        flight.tick()
        assert flight.leaf_name == "Recover"
    assert [event.kind for event in flight.events] == ["recovered"] * 2


def test_duration_is_summed_over_reacquisitions(create_follow_flight):
    flight = create_follow_flight(duration=5)
    flight.move_target((3, 0), (0, 0), 3)
    flight.occlude_target()
    flight.run(4)
    flight.show_target("ann")
    assert flight.run() is Status.SUCCESS
    assert flight.time == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize("sign", [1, -1])
def test_recover_flies_to_the_last_position_and_scans_in_the_direction_of_motion(create_follow_flight, sign):
    flight = create_follow_flight()
    last_position = flight.move_target(flight.move_target((3, 0), (1, 0), 4), (0.7, 0.7 * sign), 0.5)
    flight.occlude_target()
    flight.run(10, until=lambda: "scanning" in flight.root.tip().feedback_message)
    assert math.dist(flight.pose.point, last_position) < 0.7
    assert flight.context.intent.yaw_rate * sign > 0


def test_recover_is_bounded_in_time_and_distance(create_follow_flight):
    flight = create_follow_flight(distance=8, recover_time=12, recover_distance=2)
    flight.move_target((8, 0), (0, 0), 1)
    flight.occlude_target()
    assert flight.run() is Status.FAILURE
    assert flight.time == pytest.approx(13, abs=0.3)
    assert 1.5 < flight.pose.x < 2.6
    assert flight.target_states["ann"].state is TrackingState.SEARCH


@pytest.mark.parametrize("search", [0, 8])
def test_acquire_fails_after_its_search_timeout(create_follow_flight, search):
    flight = create_follow_flight(search=search)
    flight.reset_target("ann")
    assert flight.run() is Status.FAILURE
    assert flight.time == pytest.approx(search, abs=0.25)
    assert flight.pose.point == (0, 0)


def test_acquire_faces_a_track_that_perception_is_unsure_of(create_follow_flight):
    flight = create_follow_flight()
    flight.reset_target("ann")
    flight.run(5)
    assert flight.context.intent.yaw_rate > 0
    flight.target_states["ann"] = TargetState(checking=True, track_id=4)
    flight.candidates = (Candidate(Box(0, 0, 9, 9), "person", 0.5, 4, flight.pose.to_local((4, -1))),)
    flight.tick()
    assert flight.context.intent.yaw_rate < 0 == flight.context.intent.forward


@pytest.mark.parametrize(("match", "expected_yaw"), [(0.01, 2.9), (0.3, 0.5)])
def test_acquire_rotates_slowly_while_a_candidate_nearly_matches(create_follow_flight, match, expected_yaw):
    flight = create_follow_flight()
    flight.reset_target("ann")
    flight.candidates = (Candidate(Box(20, 10, 8, 20), "person", match),)
    flight.run(8)
    assert flight.pose.yaw == pytest.approx(expected_yaw, abs=0.2)


def test_follow_fails_when_the_target_leaves_the_area(create_follow_flight):
    flight = create_follow_flight(area={"radius": 6})
    flight.show_target("ann", (5, 0))
    assert flight.run(1) is Status.RUNNING
    flight.show_target("ann", (6.5, 0))
    assert flight.tick() is Status.FAILURE
    assert flight.root.tip().feedback_message == "ann left the area"


def test_target_is_not_approached_before_operator_confirmation(create_follow_flight):
    flight = create_follow_flight(confirm=True)
    flight.show_target("ann", (9, 0))
    flight.run(5)
    assert (flight.leaf_name, flight.context.intent) == ("Acquire", Velocity())
    flight.context.confirmed_targets["ann"] = None
    flight.run(3)
    assert flight.pose.x > 1


def test_only_a_target_of_higher_priority_pre_empts_the_followed_one(create_follow_flight):
    flight = create_follow_flight(["ann", "bob"])
    flight.reset_target("ann")
    for name in ("bob", "ann"):
        flight.show_target(name)
        flight.run(1)
        assert flight.root.tip().feedback_message == f"following {name}"
    flight.occlude_target("ann")
    flight.run(1)
    assert flight.leaf_name == "Recover"


def test_follow_does_not_reverse_with_people_nearby(create_follow_flight):
    flight = create_follow_flight(distance=3)
    turning_point = flight.move_target((3, 0), (1, 0), 4)
    flight.has_people_nearby = True
    flight.move_target(turning_point, (-0.5, 0), 4)
    assert flight.pose.x > max(pose.x for pose in flight.poses) - 0.01 > 3


@settings(max_examples=15)
@given(st.floats(-math.pi, math.pi))
def test_follow_approaches_only_within_the_field_of_view(create_follow_flight, heading):
    flight = create_follow_flight(distance=2)
    flight.has_people_nearby, position = True, (5, 0)
    for _ in range(30):
        position = flight.move_target(position, (2 * math.cos(heading), 2 * math.sin(heading)), 0.2)
        intent = flight.context.intent
        assert abs(intent.left) <= intent.forward


@pytest.mark.parametrize(("has_people_nearby", "takes_shortcut"), [(False, False), (True, True)])
def test_line_of_sight_shortcut_is_taken_only_with_people_nearby(
    create_follow_flight, has_people_nearby, takes_shortcut
):
    flight = create_follow_flight(distance=3)
    flight.has_people_nearby = has_people_nearby
    flight.move_target(flight.move_target((8, 0), (0, 2), 2), (0, 0), 6)
    assert (max(pose.y for pose in flight.poses if pose.x < 4) > 1) == takes_shortcut


def test_turn_only_faces_the_target_without_translating(create_follow_flight):
    flight = create_follow_flight(turn_only=True)
    position = flight.move_target((6, 0), (0, 0.5), 8)
    assert flight.pose.point == (0, 0)
    assert flight.pose.yaw == pytest.approx(math.atan2(*position[::-1]), abs=0.1)


@pytest.mark.parametrize("side", [-1, 1])
def test_recover_turns_towards_a_target_that_passed_the_drone(create_follow_flight, side):
    flight = create_follow_flight()
    flight.move_target((2.0, 0.9 * side), (-1, 0), 1.5)
    flight.occlude_target()
    flight.run(1.5)
    assert flight.pose.yaw * side > 2
    assert math.hypot(*flight.pose.point) < 0.1


def test_fast_vehicle_recovers_along_the_trail_at_recovery_speed(create_flight):
    flight = create_flight(
        {"follow": {"target": "ann", "recover_by": "trail"}}, driver={"type": "sim", "world": "road"}
    )
    for step in range(120):
        flight.show_target("ann", (3 + step / 2, 0), is_fully_visible=False)
        flight.tick()
    flight.target_states["ann"] = TargetState(TrackingState.RECOVER, position=(63, 0))
    flight.run(5)
    assert flight.velocity.forward > 0.7 * flight.mission.vehicle.recover_speed
