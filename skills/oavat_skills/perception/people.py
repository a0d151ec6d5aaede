"""The positions of all people, for the safety filter."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from oavat_drivers.contract import Frame
from oavat_drivers.geometry import Point, Pose, rotate_vector
from oavat_skills.perception.intrusion import IntrusionDetector
from oavat_skills.perception.localisation import ARM_LENGTH_M, CameraPose, TrackLocator
from oavat_skills.perception.ranging import (
    OBJECT_SIZES,
    OVERHEAD_HEIGHT_M,
    ObjectSize,
    estimate_position,
    is_bottom_visible,
)
from oavat_skills.tracking.multi_tracker import SMALL_OBJECT_SCORE
from oavat_skills.tracking.track import Track

PERSON_TIMEOUT_S = 2.5
"""A person who leaves the image is taken to walk on for this long."""
MISSED_TIMEOUT_S = 0.55
"""A person whom the detector misses for this long, where they would be in plain view, has gone."""
PLAIN_VIEW_RATIO = 0.8
"""The central fraction of the image's width that counts as plain view."""
MAX_SPEED_MPS = 1.5
INTRUDER_TIMEOUT_S = 1.0
"""From the time of the frame, so it has to outlast the video's delay."""
NEARBY_RANGE_M = 10.0
NEARBY_TIMEOUT_S = 60.0
"""People count as nearby for this long after a bystander was within this range."""
CLOSE_RANGE_M = 3.5
CLOSE_RANGE_TIMEOUT_S = 8.0
"""A bystander who was this near, this recently, may by now be too near to be recognised as a person."""
OVERSIZED_PERSON = ObjectSize(5.0, 0.25, math.inf)
MIN_OVERSIZED_SCORE = 0.9
"""From overhead, a box of that height may be a person on a roof, but is more often a tree."""
NEARBY_DETECTION_COUNT = 2
"""Fewer detections may be a false alarm, which must not slow the drone for a minute."""


@dataclass
class _Person:
    position: Point
    velocity: Point
    time: float
    is_target: bool

    def predict_position(self, time: float) -> Point:
        """A target's position is not extrapolated: its own filter follows it, and Recover looks there."""
        step_s = 0.0 if self.is_target else time - self.time
        return self.position[0] + step_s * self.velocity[0], self.position[1] + step_s * self.velocity[1]


class PeopleMonitor:
    """Every track that was detected as a person counts, whatever is locked or being checked."""

    def __init__(self) -> None:
        self._people: dict[int, _Person] = {}
        self._bystander_time = self._close_range_time = -math.inf
        self._intrusion_detector = IntrusionDetector()
        self._intruders: list[tuple[float, Point]] = []

    def record_person(
        self, track: Track, locator: TrackLocator, camera_pose: CameraPose, *, is_target: bool
    ) -> None:
        """Store a track's new position. Of the filtered and the measured one, the nearer is taken."""
        if (
            camera_pose.pose.z >= OVERHEAD_HEIGHT_M
            and track.detection.score < MIN_OVERSIZED_SCORE
            and not is_target
        ):
            oversized = estimate_position(
                track.detection.box, camera_pose.camera, camera_pose.pose, OVERSIZED_PERSON
            )
            if oversized.height_ratio >= 1:
                return
        positions = locator.measured_position, locator.filter.position or locator.measured_position
        position = min(positions, key=lambda point: math.dist(point, camera_pose.pose.point))
        scale = 1 / max(math.hypot(*locator.filter.velocity) / MAX_SPEED_MPS, 1.0)
        velocity = scale * locator.filter.velocity[0], scale * locator.filter.velocity[1]
        self._people[track.id] = _Person(position, velocity, camera_pose.time, is_target)

    def review_people(
        self, tracks: Mapping[int, Track], camera_pose: CameraPose, target_ids: Collection[int]
    ) -> None:
        """After one frame's detections, drop the people who have gone, and note any bystander."""
        time = camera_pose.time
        self._people = {
            track_id: person
            for track_id, person in self._people.items()
            if time - person.time <= PERSON_TIMEOUT_S
            and (
                person.is_target
                or time - person.time <= MISSED_TIMEOUT_S
                or not _is_in_plain_view(person, camera_pose)
            )
        }
        visible = {
            track_id: person
            for track_id, person in self._people.items()
            if person.time >= time
            and track_id in tracks
            and tracks[track_id].detection_count >= NEARBY_DETECTION_COUNT
        }
        # With no lock, a person on their own may well be the target.
        if (target_ids or len(visible) > 1) and any(
            track_id not in target_ids and math.dist(person.position, camera_pose.pose.point) < NEARBY_RANGE_M
            for track_id, person in visible.items()
        ):
            self._bystander_time = time
        # A wall that was taken for a person at arm's length must not prolong this, so the feet have to show.
        if any(
            track_id not in target_ids
            and tracks[track_id].detection.score >= SMALL_OBJECT_SCORE
            and is_bottom_visible(tracks[track_id].detection.box, camera_pose.camera)
            and math.dist(person.position, camera_pose.pose.point) < CLOSE_RANGE_M
            for track_id, person in visible.items()
        ):
            self._close_range_time = time

    def update_intrusions(self, frame: Frame, pose: Pose) -> None:
        """Call it on every frame. With people nearby, optical flow reacts before the detector can."""
        self._intruders = [(expiry, position) for expiry, position in self._intruders if frame.time < expiry]
        if self.has_people_nearby(frame.time) and pose.z < OVERHEAD_HEIGHT_M:
            for bearing_rad in self._intrusion_detector.update(frame, pose.yaw):
                position = pose.to_local(rotate_vector((ARM_LENGTH_M, 0.0), bearing_rad))
                self._intruders.append((frame.time + INTRUDER_TIMEOUT_S, position))
                self._close_range_time = frame.time

    def has_people_nearby(self, time: float) -> bool:
        return time - self._bystander_time < NEARBY_TIMEOUT_S

    def has_person_at_close_range(self, time: float) -> bool:
        return time - self._close_range_time < CLOSE_RANGE_TIMEOUT_S

    def predict_positions(self, time: float) -> tuple[Point, ...]:
        """Positions at `time` in the local frame."""
        people = (person for person in self._people.values() if time - person.time <= PERSON_TIMEOUT_S)
        intruders = (position for expiry, position in self._intruders if time < expiry)
        return (*(person.predict_position(time) for person in people), *intruders)


def _is_in_plain_view(person: _Person, camera_pose: CameraPose) -> bool:
    """Tests the head, which is the last part of a near person to leave the image."""
    camera, pose = camera_pose.camera, camera_pose.pose
    head_height_m = OBJECT_SIZES["person"].height - 0.2
    pixel = camera.project_point(
        *pose.to_body(person.predict_position(camera_pose.time)), head_height_m - pose.z
    )
    half_size = np.array([camera.width, camera.height]) / 2
    return pixel is not None and bool((abs(pixel - half_size) < half_size * (PLAIN_VIEW_RATIO, 1.0)).all())
