"""Ground positions of tracks, from their boxes."""

import math
from collections import deque
from dataclasses import dataclass

from oavat_drivers.geometry import Camera, Point, Pose, rotate_vector
from oavat_models.boxes import Box
from oavat_skills.perception.ranging import (
    OVERHEAD_HEIGHT_M,
    ObjectSize,
    estimate_position,
    is_bottom_visible,
)
from oavat_skills.tracking.position_filter import RESET_GAP_S, PositionFilter

FULL_VIEW_DELAY_S = 0.5
"""How long a box has to stay clear of the image's bottom edge to count as fully visible."""
SHORTENED_RATIO = 0.72
SHORTENED_WINDOW_S = 0.6
"""A box that shrinks to this fraction of its height within this time is partly hidden, or crouching."""
HEIGHT_RATIO_MEMORY_S = 10.0
NARROW_WIDTH_M = 0.4
"""Of a person in profile. With it, a bystander who is cut off is never ranged further than they are."""
ARM_LENGTH_M = 0.9
"""The range assumed of a bystander whose box is cut off both below and at the side."""
SIDE_MARGIN_RATIO = 0.02


@dataclass(frozen=True)
class CameraPose:
    """The camera and the vehicle's pose when a frame was taken, at `time`."""

    time: float
    camera: Camera
    pose: Pose


class TrackLocator:
    """Updates one track's `PositionFilter`, and says whether its range can be trusted."""

    def __init__(self, object_size: ObjectSize) -> None:
        self.filter, self.object_size = PositionFilter(), object_size
        self.is_fully_visible = False
        """False while the box is cut off or shortened, so that the object may be nearer than it looks."""
        self.measured_position: Point = (0.0, 0.0)
        """From the last box alone."""
        self._cut_off_time = -math.inf
        self._boxes: deque[tuple[float, Box]] = deque()
        self._full_aspect_ratio = 0.0
        self._usual_height_ratio = 0.0
        self._was_range_assumed = False

    def update(self, box: Box, camera_pose: CameraPose, *, is_target: bool) -> None:
        """Apply a measured box. A bystander who is cut off is taken to be as near as they could be."""
        time, camera, pose = camera_pose.time, camera_pose.camera, camera_pose.pose
        size = self.object_size if is_target else self.object_size._replace(width=NARROW_WIDTH_M)
        measurement, step_s = estimate_position(box, camera, pose, size), time - self.filter.time
        if step_s > RESET_GAP_S:
            self._usual_height_ratio, self._full_aspect_ratio = measurement.height_ratio, 0.0
        is_shortened = self._detect_shortening(time, box)
        if not is_bottom_visible(box, camera):
            self._cut_off_time = time
        self.is_fully_visible = (
            measurement.is_fully_visible
            and not is_shortened
            and measurement.height_ratio >= SHORTENED_RATIO * self._usual_height_ratio
            and time - self._cut_off_time > FULL_VIEW_DELAY_S
        )
        height_gain = min(step_s / HEIGHT_RATIO_MEMORY_S, 1.0)
        self._usual_height_ratio += height_gain * (measurement.height_ratio - self._usual_height_ratio)
        forward_m, left_m = pose.to_body(measurement.position)
        if self.is_fully_visible:
            error_m = box.w * forward_m / camera.focal_px - self.object_size.width
            self.object_size = self.object_size._replace(
                width=self.object_size.width + error_m * min(step_s, 1.0)
            )

        range_m = math.hypot(forward_m, left_m)
        if is_shortened and self.filter.position:
            range_m = min(range_m, math.dist(self.filter.position, pose.point))
        is_at_side = min(box.x, camera.width - box.right) < SIDE_MARGIN_RATIO * camera.width
        is_range_assumed = (
            not is_target and is_at_side and self._cut_off_time == time and pose.z < OVERHEAD_HEIGHT_M
        )
        if is_range_assumed:
            range_m = min(range_m, ARM_LENGTH_M)
        self.measured_position = _offset_position(pose, range_m, math.atan2(left_m, forward_m))
        if is_range_assumed != self._was_range_assumed:  # Such a jump is no motion.
            self.filter.set_position(self.measured_position)
        self._was_range_assumed = is_range_assumed
        self.filter.update(time, self.measured_position, pose.point)

    def update_bearing(self, box: Box, camera_pose: CameraPose) -> None:
        """Take the bearing of a box that is only predicted, and keep the range."""
        if self.filter.position:
            forward, left, _ = camera_pose.camera.unproject_pixel(*box.centre)
            range_m = math.dist(self.filter.position, camera_pose.pose.point)
            self.filter.set_position(_offset_position(camera_pose.pose, range_m, math.atan2(left, forward)))

    def _detect_shortening(self, time: float, box: Box) -> bool:
        """True from a sudden drop in height, as behind a low wall, until the aspect ratio has recovered."""
        self._boxes.append((time, box))
        while self._boxes[0][0] < time - SHORTENED_WINDOW_S:
            self._boxes.popleft()
        tallest = max((earlier for _, earlier in self._boxes), key=lambda earlier: earlier.h)
        if box.h < SHORTENED_RATIO * tallest.h:
            self._full_aspect_ratio = tallest.h / tallest.w * self.object_size.is_slender
            return True
        if box.h / box.w >= SHORTENED_RATIO * self._full_aspect_ratio:
            self._full_aspect_ratio = 0.0
        return self._full_aspect_ratio > 0


def _offset_position(pose: Pose, range_m: float, bearing_rad: float) -> Point:
    return pose.to_local(rotate_vector((range_m, 0.0), bearing_rad))
