"""Monocular ranging and position filtering from synthetic boxes."""

import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from oavat_drivers.contract import Phase, Telemetry, Velocity
from oavat_drivers.geometry import Camera, Pose
from oavat_models.boxes import Box
from oavat_skills.perception.localisation import CameraPose, TrackLocator
from oavat_skills.perception.pose_history import PoseHistory
from oavat_skills.perception.ranging import OBJECT_SIZES, estimate_position

WIDE_CAMERA = Camera(640, 480, math.radians(90))
NARROW_CAMERA = Camera(960, 720, math.radians(55), math.radians(10))
PERSON_SIZE = OBJECT_SIZES["person"]


def project_cuboid(position, camera, pose, height=PERSON_SIZE.height, length=0.3, width=0.5):
    """Return the bounding box of a cuboid that stands at `position`, clipped to the image."""
    forward, left = pose.to_body(position)
    corners = [
        camera.project_point(forward + forward_offset, left + left_offset, up - pose.z)
        for forward_offset in (-length / 2, length / 2)
        for left_offset in (-width / 2, width / 2)
        for up in (0, height)
    ]
    us, vs = zip(*corners, strict=True)
    box = Box(min(us), min(vs), max(us) - min(us), max(vs) - min(vs))
    return box.intersection(Box(0, 0, camera.width, camera.height))


POSES = st.builds(Pose, st.floats(-9, 9), st.floats(-9, 9), st.floats(1, 3), st.floats(-3, 3))


@given(POSES, st.sampled_from([WIDE_CAMERA, NARROW_CAMERA]), st.floats(3, 15), st.floats(-0.3, 0.3))
def test_position_of_a_fully_visible_person_is_accurate(pose, camera, range_m, lateral_ratio):
    position = pose.to_local((range_m, range_m * lateral_ratio))
    measurement = estimate_position(project_cuboid(position, camera, pose), camera, pose, PERSON_SIZE)
    assume(measurement.is_fully_visible)
    assert math.dist(measurement.position, position) < 0.06 * range_m


@given(POSES, st.sampled_from([WIDE_CAMERA, NARROW_CAMERA]), st.floats(1, 12), st.floats(0.8, 2.0))
def test_range_of_a_fully_visible_person_is_not_overestimated(pose, camera, range_m, height):
    box = project_cuboid(pose.to_local((range_m, 0)), camera, pose, height)
    assume(box.area)
    measurement = estimate_position(box, camera, pose, PERSON_SIZE)
    assert not measurement.is_fully_visible or math.dist(measurement.position, pose.point) < 1.05 * range_m


@pytest.mark.parametrize("position", [(1.2, 0), (2, 0), (4, 4), (4, -4)])
def test_box_at_any_image_edge_is_not_fully_visible(position):
    assert not estimate_position(
        project_cuboid(position, WIDE_CAMERA, Pose(z=1.6)), WIDE_CAMERA, Pose(z=1.6), PERSON_SIZE
    ).is_fully_visible


@given(st.floats(4, 12), st.floats(25, 50), st.floats(0.2, 0.8))
def test_a_distant_person_cut_off_at_the_top_is_ranged_by_the_ground(height_m, range_m, visible_ratio):
    pitch = math.atan2(height_m - visible_ratio * PERSON_SIZE.height, range_m) + math.atan(240 / 320)
    camera, pose = Camera(640, 480, math.radians(90), pitch), Pose(z=height_m)
    box = project_cuboid((range_m, 0), camera, pose, width=1.5)
    assert estimate_position(box, camera, pose, PERSON_SIZE).position[0] == pytest.approx(range_m, rel=0.1)


def test_car_seen_from_above_is_ranged_by_ground_contact():
    camera, pose = Camera(640, 480, math.radians(90), math.radians(45)), Pose(z=15)
    box = project_cuboid((15, 2), camera, pose, height=1.5, length=4.4, width=1.8)
    assert estimate_position(box, camera, pose, OBJECT_SIZES["car"]).position == pytest.approx(
        (15, 2), abs=0.8
    )


@pytest.mark.parametrize("occluded_part", ["head", "legs"])
def test_abrupt_height_drop_does_not_increase_the_range(occluded_part):
    pose, locator = Pose(z=1.6), TrackLocator(PERSON_SIZE)
    box = project_cuboid((4, 0), WIDE_CAMERA, pose)
    for step in range(10):
        locator.update(box, CameraPose(step / 10, WIDE_CAMERA, pose), is_target=True)
    assert locator.is_fully_visible
    half_box = box._replace(h=box.h / 2, y=box.y + box.h / 2 * (occluded_part == "head"))
    for step in range(10, 40):
        locator.update(half_box, CameraPose(step / 10, WIDE_CAMERA, pose), is_target=True)
        assert not locator.is_fully_visible
        assert locator.filter.position[0] < 4.3


def test_yaw_and_video_latency_do_not_shift_the_position():
    history, locator = PoseHistory(), TrackLocator(PERSON_SIZE)
    for step in range(30):
        now = step / 10
        history.add_telemetry(
            Telemetry(now, Phase.GUIDED, Pose(z=1.6, yaw=0.5 * math.sin(2 * now)), Velocity())
        )
        if (capture_time := now - 0.35) > 0:
            box = project_cuboid((5, 0), WIDE_CAMERA, Pose(z=1.6, yaw=0.5 * math.sin(2 * capture_time)))
            locator.update(
                box,
                CameraPose(capture_time, WIDE_CAMERA, history.interpolate_pose(capture_time)),
                is_target=True,
            )
            assert math.dist(locator.filter.position, (5, 0)) < 0.2


@given(st.floats(0, 0.06), st.integers(100, 400))
def test_box_that_ends_just_above_the_bottom_edge_is_not_fully_visible(margin_fraction, height):
    camera, locator = Camera(640, 480, 1.5), TrackLocator(PERSON_SIZE)
    for step, margin_px in enumerate([margin_fraction * height] * 3 + [0.1 * height] * 3):
        locator.update(
            Box(300, 480 - margin_px - height, 60, height),
            CameraPose(step / 10, camera, Pose(z=1.5)),
            is_target=True,
        )
        assert not locator.is_fully_visible


@pytest.mark.parametrize("scale", [0.66, 1.5])
def test_one_bad_box_moves_the_position_little(scale):
    pose, locator = Pose(z=2), TrackLocator(PERSON_SIZE)
    for step, range_m in enumerate([12] * 10 + [12 * scale] + [12] * 3):
        box = project_cuboid((range_m, 0), WIDE_CAMERA, pose)
        locator.update(box, CameraPose(step / 10, WIDE_CAMERA, pose), is_target=True)
        assert locator.filter.position[0] == pytest.approx(12, abs=1)
