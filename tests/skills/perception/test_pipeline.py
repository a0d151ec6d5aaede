"""Tracks, locks and people, with the real networks on rendered pixels."""

import itertools
import json
import math

import cv2
import numpy as np
import pytest

from oavat_drivers.contract import Frame
from oavat_drivers.geometry import rotate_vector
from oavat_models.boxes import Box
from oavat_models.images import get_image_box
from oavat_models.predictors.detector import Detection
from oavat_models.target import Target, View
from oavat_skills.perception.detection import run_detection
from oavat_skills.perception.detection_request import DetectionRegion, DetectionRequest
from oavat_skills.perception.detection_scheduler import INPUT_SIZE_PX
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import TrackingState
from oavat_skills.perception.video import VideoPerception


def get_states(percepts):
    return [percept.targets["ann"].state for percept in percepts]


def get_leftmost_track(percept):
    return min(percept.candidates, key=lambda track: track.box.x)


@pytest.fixture
def session(start_pipeline, ann):
    return start_pipeline(ann=TargetOptions(**ann))


def test_target_is_locked_and_ranged_beside_a_stranger(render, session):
    percepts = session.show([render(ann=(4, 1), bob=(4, -1))] * 12)
    assert get_states(percepts)[0] is TrackingState.SEARCH
    assert get_states(percepts)[-1] is TrackingState.TRACK
    assert percepts[-1].targets["ann"].position == pytest.approx((4, 1), abs=0.5)


def test_every_person_counts_for_safety_before_and_after_the_lock(render, session):
    percepts = session.show([render(ann=(4, 1), bob=(4, -1))] * 12)
    assert [len(percept.people) for percept in percepts[1:]] == [2] * 11
    assert percepts[-1].company


@pytest.mark.parametrize(("kind", "height"), [("bicycle", None), ("horse", 3.0), ("car", None)])
def test_a_person_counts_for_safety_when_locked_as_another_class(
    render, start_pipeline, networks, kind, height
):
    image = render(bob=(4, 0))
    box = networks.detector.detect_objects(image)[0].box
    [position] = (
        start_pipeline(other=TargetOptions(box=box, kind=kind, height=height)).show([image] * 8)[-1].people
    )
    assert 2.5 < position[0] < 4.6 and abs(position[1]) < 0.3


def test_a_target_alone_is_not_people_nearby(render, session):
    assert not any(percept.company for percept in session.show([render(ann=(4, 0))] * 15))


def test_absent_target_gives_no_lock_and_no_question(render, session):
    targets = [percept.targets["ann"] for percept in session.show([render(bob=(4, 0))] * 15)]
    assert {(target.state, target.track_id) for target in targets} == {(TrackingState.SEARCH, None)}


def test_twins_are_unsure_and_the_lock_follows_once_one_has_left(render, session):
    percepts = session.show([render(ann=(4, 0.8), twin=(4, -0.8))] * 15)
    assert set(get_states(percepts)) == {TrackingState.SEARCH}
    assert percepts[-1].targets["ann"].is_unsure
    assert get_states(session.show([render(ann=(4, 0.8))] * 30))[-1] is TrackingState.TRACK


@pytest.mark.slow
def test_an_unsure_track_holds_up_the_search_only_briefly(render, session):
    is_checking = [
        percept.targets["ann"].checking
        for percept in session.show([render(ann=(4, 0.8), twin=(4, -0.8))] * 70)
    ]
    assert all(is_checking[5:25]) and not is_checking[-1]


def test_operator_yes_locks_the_unsure_track_for_good(render, session):
    image = render(ann=(4, 0.8), twin=(4, -0.8))
    track_id = session.show([image] * 10)[-1].targets["ann"].track_id
    session.pipeline.confirm_target("ann")
    targets = [percept.targets["ann"] for percept in session.show([image] * 20)]
    assert {(target.state, target.track_id) for target in targets} == {(TrackingState.TRACK, track_id)}


def test_operator_no_lasts_after_the_person_leaves_and_returns(render, session):
    image = render(ann=(4, 0))
    assert get_states(session.show([image] * 12))[-1] is TrackingState.TRACK
    session.pipeline.reject_target("ann")
    percepts = session.show([image] * 10 + [render()] * 30 + [render(ann=(4.5, 1))] * 15)
    assert {(percept.targets["ann"].state, percept.targets["ann"].track_id) for percept in percepts} == {
        (TrackingState.SEARCH, None)
    }


def test_one_track_is_at_most_one_target(render, start_pipeline, ann):
    percept = start_pipeline(ann=TargetOptions(**ann), double=TargetOptions(**ann)).show(
        [render(ann=(4, 0))] * 15
    )[-1]
    assert [target.is_locked for target in percept.targets.values()] == [True, False]


def test_a_click_takes_a_track_from_another_target(render, start_pipeline, ann):
    session, image = start_pipeline(ann=TargetOptions(**ann), guest=TargetOptions()), render(ann=(4, 0))
    assert session.pipeline.designate_target(
        "guest", session.show([image] * 12)[-1].targets["ann"].box.centre
    )
    assert [target.is_locked for target in session.show([image] * 5)[-1].targets.values()] == [False, True]


def test_late_detections_land_on_the_target_while_the_camera_turns(render, session):
    yaws = [0.05 * step - 0.35 for step in range(14)]
    percepts = session.show([render(yaw, ann=(4, 0), bob=(4, 1.2)) for yaw in yaws], yaws)
    positions = [percept.targets["ann"].position for percept in percepts if percept.targets["ann"].is_locked]
    assert positions and all(abs(left) < 0.25 for _, left in positions)


def test_lock_leaves_a_bystander_who_replaces_the_target_and_finds_the_target_again(render, session):
    percepts = session.show(
        [render(ann=(4, 0))] * 12 + [render(bob=(4, 0))] * 20 + [render(bob=(4, 0), ann=(4, 2))] * 12
    )
    assert TrackingState.TRACK not in get_states(percepts[24:32])
    assert get_states(percepts)[-1] is TrackingState.TRACK
    assert percepts[-1].targets["ann"].position == pytest.approx((4, 2), abs=0.5)


def test_lock_holds_while_the_target_walks_up_to_the_camera(render, session):
    ranges_m = [4] * 12 + [*np.arange(4, 1.0, -0.1)] + [1.0] * 15
    percepts = session.show([render(ann=(range_m, 0)) for range_m in ranges_m])
    assert set(get_states(percepts[12:])) == {TrackingState.TRACK}
    assert percepts[-1].targets["ann"].position[0] < 1.5 and not percepts[-1].targets["ann"].whole


def test_prediction_carries_a_vanished_target_on(render, session):
    percepts = session.show([render(ann=(5, 0.1 * step - 1.5)) for step in range(20)] + [render()] * 8)
    assert get_states(percepts)[-1] is TrackingState.PREDICT
    assert percepts[-1].targets["ann"].position[1] > percepts[19].targets["ann"].position[1] + 0.3


def test_a_click_selects_only_a_track_of_the_stated_class(render, start_pipeline):
    session, image = (
        start_pipeline(guest=TargetOptions(kind="person"), van=TargetOptions(kind="car")),
        render(ann=(4, 1), bob=(4, -1)),
    )
    track = get_leftmost_track(session.show([image] * 5)[-1])
    assert not session.pipeline.designate_target("guest", (5.0, 5.0))
    assert not session.pipeline.designate_target("van", track.box.centre)
    assert session.pipeline.designate_target("guest", track.box.centre)
    assert session.show([image] * 5)[-1].targets["guest"].track_id == track.track_id


@pytest.mark.slow
def test_a_click_on_an_occluded_person_takes_the_reference_from_a_clear_view(render, start_pipeline):
    session = start_pipeline(guest=TargetOptions(kind="person"))
    percepts = session.show([render(ann=(6, 0), bob=(3, -0.1 * step)) for step in range(15, 0, -1)])
    first_box = get_leftmost_track(percepts[3]).box
    assert session.pipeline.designate_target("guest", (first_box.x + 3, first_box.centre[1]))
    assert session.pipeline.portraits["guest"].shape[0] == pytest.approx(first_box.h, rel=0.2)
    assert session.show([render(ann=(6, 0), bob=(3, 0.1 * step)) for step in range(15)])[-1].targets[
        "guest"
    ].position == pytest.approx((6, 0), abs=0.8)


def test_a_class_target_leaves_out_a_named_target_and_stays_with_its_choice(render, start_pipeline, ann):
    intruder = TargetOptions.model_construct(classes=("person",), excluded_targets=("ann",))
    session, image = (
        start_pipeline(ann=TargetOptions(**ann), intruder=intruder),
        render(ann=(4, 1), bob=(4, -1)),
    )
    members = [
        track for percept in session.show([image] * 10) for track in percept.candidates if track.targets
    ]
    assert members and all(track.position[1] < 0 for track in members)
    session.pipeline.select_track("intruder", members[0].track_id)
    assert session.show([image] * 4)[-1].targets["intruder"].track_id == members[0].track_id
    assert session.show([render(ann=(4, 1))] * 16)[-1].targets["intruder"].state is TrackingState.RECOVER
    session.pipeline.reject_target("intruder")
    session.pipeline.reset_target("intruder")
    assert not any(track.targets for track in session.show([image] * 10)[-1].candidates)


def test_a_choice_and_a_rejection_last_into_a_resumed_flight(render, start_pipeline, ann):
    targets, image = (
        {"ann": TargetOptions(**ann), "guest": TargetOptions(kind="person")},
        render(ann=(4, 1), bob=(4, -1)),
    )
    session = start_pipeline(**targets)
    tracks = session.show([image] * 8)[-1].candidates
    assert session.pipeline.designate_target("guest", max(track.box for track in tracks).centre)
    session.pipeline.reject_target("ann")
    resumed = start_pipeline(**targets)
    resumed.pipeline.import_state(json.loads(json.dumps(session.pipeline.export_state())))
    states = resumed.show([image] * 8)[-1].targets
    assert states["guest"].position == pytest.approx((4, -1), abs=0.5) and not states["ann"].is_locked


@pytest.fixture(scope="module")
def sign():
    sign = np.full((60, 60, 3), (250, 220, 20), np.uint8)
    cv2.circle(sign, (30, 30), 20, (200, 20, 140), 7)
    cv2.line(sign, (5, 55), (55, 5), (20, 20, 20), 5)
    return sign


def test_an_object_with_no_class_keeps_a_tight_box_while_it_changes_shape(render, start_pipeline, sign):
    images = [render().copy() for _ in range(45)]
    for step, image in enumerate(images):
        box = Box(200 + step, 200, 40 + min(step, 30), 60 - min(step, 30))
        image[box.y : box.bottom, box.x : box.right] = cv2.resize(sign, (box.w, box.h))
    target = start_pipeline(sign=TargetOptions(box=(200, 200, 40, 60))).show(images)[-1].targets["sign"]
    assert target.state is TrackingState.TRACK
    assert target.box.iou(box) > 0.76


def test_an_object_with_no_class_is_found_from_its_photo(render, start_pipeline, sign):
    image = render().copy()
    image[200:248, 300:348] = cv2.resize(sign, (48, 48))
    target = (
        start_pipeline(sign=Target(None, (View(sign, Box(0, 0, 60, 60)),)))
        .show([image] * 15)[-1]
        .targets["sign"]
    )
    assert target.state is TrackingState.TRACK
    assert target.box.iou(Box(300, 200, 48, 48)) > 0.5


def test_people_at_arms_length_at_the_edge_of_the_image_are_detected(render, networks, camera):
    detected_count = 0
    for range_m, bearing in itertools.product((0.55, 0.7, 0.85), (-0.7, -0.6, 0.6, 0.7)):
        frame = Frame(render(bob=rotate_vector((range_m, 0), bearing)), 0.0, 0, camera)
        regions = (DetectionRegion(get_image_box(frame.image), INPUT_SIZE_PX),)
        request = DetectionRequest(
            frame,
            regions,
            (),
            frozenset({"person"}),
            frozenset(),
            has_people_nearby=True,
            has_person_at_close_range=True,
        )
        detected_count += any(
            each.box.h > 0.4 * camera.height for each in run_detection(request, networks).objects
        )
    assert detected_count >= 11


@pytest.mark.parametrize("height_ratio", [0.3, 0.6, 0.75])
@pytest.mark.parametrize("source", ["photo", "box"])
def test_a_marked_upper_body_is_ranged_by_the_whole_person(
    render, start_pipeline, networks, source, height_ratio
):
    image = render(ann=(4, 0))
    body_box = networks.detector.detect_objects(image)[0].box
    box = body_box._replace(h=height_ratio * body_box.h)
    target = (
        TargetOptions(box=box, kind="person")
        if source == "box"
        else Target("person", (View.from_image(image, box),))
    )
    targets = [percept.targets["ann"] for percept in start_pipeline(ann=target).show([image] * 14)[8:]]
    assert all(3.2 < target.position[0] < 4.6 for target in targets)
    assert targets[-1].whole


class RedSquareDetector:
    class_names = ("person",)

    def detect_objects(self, image, input_side_px=640, min_score=0.3):
        box = Box(*cv2.boundingRect(cv2.inRange(image, (255, 0, 0), (255, 0, 0))))
        return [Detection(box, 0.9, "person")] if box.area else []


def test_video_perception_tracks_with_the_users_detector_and_a_reused_buffer(render, networks):
    background, track_ids = render(), set()
    image = background.copy()
    with VideoPerception(models=networks, detector=RedSquareDetector()) as perception:
        for step in range(15):
            image[:] = background
            image[100:180, 50 + 5 * step : 80 + 5 * step] = (255, 0, 0)
            tracks = perception.process_image(image, step / 10).candidates
            track_ids.update(track.track_id for track in tracks)
    assert track_ids == {1}
    assert tracks[0].box == pytest.approx((120, 100, 30, 80), abs=2)


@pytest.mark.parametrize(
    ("image", "time", "message"),
    [
        (np.zeros((48, 64), np.uint8), 1.0, "image is uint8"),
        (np.zeros((48, 64, 3)), 1.0, "image is float64"),
        (np.zeros((48, 64, 3), np.uint8), 0.0, "time is 0.0"),
        (np.zeros((48, 64, 3), np.uint8), math.nan, "time is nan"),
    ],
)
def test_video_perception_refuses_a_bad_image_or_time(networks, image, time, message):
    with VideoPerception(models=networks) as perception, pytest.raises(ValueError, match=message):
        perception.process_image(np.zeros((48, 64, 3), np.uint8), 0.0)
        perception.process_image(image, time)
