"""The positions that the safety filter gets, from an exact detector."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oavat_drivers.contract import Frame, Observation, Phase, Telemetry, Velocity
from oavat_drivers.geometry import Camera, Pose
from oavat_models.boxes import Box
from oavat_models.options import ModelOptions
from oavat_models.predictors.detector import Detection
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.pipeline import PerceptionPipeline

CAMERA = Camera(640, 480, math.radians(90))
POSE = Pose(z=1.6)
IMAGE_BOX = Box(0, 0, 640, 480)


def project_person(forward, left, width=0.4):
    (u, top), (_, bottom) = (CAMERA.project_point(forward, left, up - POSE.z) for up in (1.7, 0))
    width_px = width * CAMERA.focal_px / forward
    return Box(u - width_px / 2, top, width_px, bottom - top).intersection(IMAGE_BOX)


@pytest.fixture(scope="module")
def perceive_boxes():
    """Given each frame's true boxes at 10 Hz, returns the percepts from the second frame on."""
    detector = SimpleNamespace(class_names=("person",))
    networks = PerceptionNetworks(ModelOptions(identity="colour"), detector=detector)

    def perceive(box_lists, score=0.9, camera=CAMERA, pose=POSE):
        images = [np.full((480, 640, 3), index, np.uint8) for index in range(len(box_lists) + 1)]
        detector.detect_objects = lambda image, *_: [
            Detection(box, score, "person") for box in [*box_lists, []][image[0, 0, 0]] if box.area > 1
        ]
        with PerceptionPipeline({}, networks, moves=False, lock_step=True) as pipeline:
            times = [index / 10 for index in range(len(box_lists) + 1)]
            return [
                pipeline.update(
                    Observation(
                        time, Frame(image, time, 0, camera), Telemetry(time, Phase.GUIDED, pose, Velocity())
                    )
                )
                for time, image in zip(times, images, strict=True)
            ][1:]

    return perceive


@settings(max_examples=30)
@given(st.floats(-1, 1), st.floats(0.5, 1.2))
def test_range_of_a_truncated_bystander_is_not_overestimated(perceive_boxes, side, range_m):
    [percept] = perceive_boxes([[project_person(range_m, side * range_m)]])
    assert percept.people[0][0] <= max(range_m, 0.9) + 0.01


@settings(max_examples=10)
@given(st.floats(1.0, 4.0), st.floats(0.6, 1.3), st.sampled_from([-1, 1]))
def test_a_crossing_person_is_extrapolated_outside_the_image(perceive_boxes, forward, speed, sign):
    boxes = [
        project_person(forward, sign * left) for left in np.arange(-forward / 2, forward + 0.15, speed / 10)
    ]
    percepts = perceive_boxes([[box] for box in boxes] + [[]] * 10)
    assert all(percept.people for percept in percepts)
    exit_left, later_left = (sign * percepts[index].people[-1][1] for index in (-11, -1))
    assert 0 < exit_left < later_left - 0.1


def test_a_person_who_is_missed_in_plain_view_is_dropped_after_half_a_second(perceive_boxes):
    percepts = perceive_boxes([[project_person(3, 0)]] + [[]] * 8)
    assert [len(percept.people) for percept in percepts] == [1] * 6 + [0] * 3


@pytest.mark.parametrize(("forward", "is_counted"), [(2, True), (9, False)])
def test_a_low_score_is_enough_for_a_near_person(perceive_boxes, forward, is_counted):
    assert bool(perceive_boxes([[project_person(forward, 0)]], score=0.35)[0].people) == is_counted


@pytest.mark.parametrize(
    ("positions", "is_nearby"), [([(4, 0)], False), ([(4, 0), (8, 3)], True), ([(12, 0), (14, 3)], False)]
)
def test_people_are_nearby_if_there_are_several_and_one_is_within_ten_metres(
    perceive_boxes, positions, is_nearby
):
    assert (
        perceive_boxes([[project_person(*position) for position in positions]] * 5)[-1].company == is_nearby
    )


@pytest.mark.parametrize(
    ("box_height_px", "score", "is_counted"), [(25, 0.8, True), (200, 0.8, False), (200, 0.95, True)]
)
def test_an_oversized_person_seen_from_overhead_needs_a_high_score(
    perceive_boxes, box_height_px, score, is_counted
):
    box = Box(300, 150, box_height_px / 3, box_height_px)
    [percept] = perceive_boxes([[box]], score, Camera(640, 480, 1.5, 0.8), Pose(z=15))
    assert bool(percept.people) == is_counted
