"""Detecting by optical flow a person who steps in from the side."""

import math

import pytest

from oavat_drivers.contract import Frame
from oavat_skills.perception.intrusion import IntrusionDetector


def detect_intrusions(images, yaws, camera):
    detector = IntrusionDetector()
    frames = (Frame(image, index / 10, index, camera) for index, image in enumerate(images))
    return [detector.update(frame, yaw) for frame, yaw in zip(frames, yaws, strict=True)]


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("speed", [0.0, 1.0])
def test_a_person_who_steps_in_at_arms_length_is_detected_before_they_block_the_path(
    render, camera, side, speed
):
    positions = [(speed * step / 10, side * (1.0 - 0.08 * step)) for step in range(8)]
    images = [render(camera_x=x, bob=(x + 0.7, left)) for x, left in positions]
    bearing_lists = detect_intrusions(images, [0.0] * len(positions), camera)
    assert {math.copysign(1, bearing) for bearings in bearing_lists for bearing in bearings} == {side}


@pytest.mark.parametrize(("speed", "yaw_rate"), [(1.5, 0.0), (1.0, 0.4), (0.0, -1.5)])
def test_own_motion_and_distant_pedestrians_are_no_intrusion(render, camera, speed, yaw_rate):
    times = [step / 10 for step in range(15)]
    images = [render(yaw_rate * time, speed * time, bob=(7, 5 - 1.2 * time), ann=(2, -1)) for time in times]
    assert not any(detect_intrusions(images, [yaw_rate * time for time in times], camera))
