"""Monocular ranging: from an image box to a ground position. The shortest range estimate is used."""

import math
from dataclasses import replace
from typing import NamedTuple

from oavat_drivers.geometry import Camera, Point, Pose, rotate_vector
from oavat_models.boxes import Box


class ObjectSize(NamedTuple):
    """The typical height and horizontal length of an object, in metres."""

    height: float
    length: float
    width: float = 0.65
    """Width of the bounding box of a slender object, in metres."""

    @property
    def is_slender(self) -> bool:
        """Whether the object's apparent width is similar from all sides, as for a person."""
        return self.length < self.height / 3


OBJECT_SIZES = {
    "person": ObjectSize(1.7, 0.25),
    "bicycle": ObjectSize(1.0, 1.2),
    "motorcycle": ObjectSize(1.1, 1.5),
    "car": ObjectSize(1.5, 4.2),
    "truck": ObjectSize(2.4, 5.5),
    "bus": ObjectSize(3.0, 9.0),
    "boat": ObjectSize(1.5, 4.0),
    "horse": ObjectSize(1.7, 1.5),
    "cow": ObjectSize(1.4, 1.5),
    "sheep": ObjectSize(0.8, 0.8),
    "dog": ObjectSize(0.5, 0.5),
}
UNKNOWN_OBJECT_SIZE = ObjectSize(0.3, 0.2)
"""Small, so that the range of an object of unknown size is underestimated."""
EDGE_MARGIN_FRACTION = 0.01
BOX_BOTTOM_TOLERANCE_FRACTION = 0.07
OVERHEAD_HEIGHT_M = 3.0
"""From above this height, nobody is at arm's length, and a visible ground contact gives the range."""
STEEP_VIEW_SLOPE = 0.4
"""Beyond this downward ray slope, the box of a long object is a poor measure of its height."""
MAX_BOX_ROLL_RAD = math.radians(35)
"""Near 45 degrees of roll, a box no longer determines the height and width of its object."""


class PositionMeasurement(NamedTuple):
    """The ground position estimated from one box, in the local frame."""

    position: Point
    is_fully_visible: bool
    """False if the image edge truncates the box, in which case the object may be nearer."""
    height_ratio: float
    """The object's apparent height at that position, divided by its typical height."""


def estimate_position(box: Box, camera: Camera, pose: Pose, object_size: ObjectSize) -> PositionMeasurement:
    """Estimate an object's position from its box, assuming level ground.

    `pose` is the vehicle's pose at the frame's capture time. The range comes from the box height, the ground
    contact point and, for a truncated slender object, the box width.
    """
    margin = EDGE_MARGIN_FRACTION * camera.height
    has_full_height = is_bottom_visible(box, camera) and box.y > margin
    is_fully_visible = has_full_height and box.x > margin and box.right < camera.width - margin
    if camera.roll:
        box, camera = _remove_roll(box, camera), replace(camera, roll=0.0)
    u, v = box.centre
    forward, left, _ = camera.unproject_pixel(u, v)
    top_slope, bottom_slope = (_compute_ray_slope(camera, u, row) for row in (box.y, box.bottom))
    slope_span = max(top_slope - bottom_slope, 1e-6)
    range_from_height = (
        object_size.height - min(top_slope, 0.0) * object_size.length
    ) / slope_span + object_size.length / 2
    range_from_ground = (
        pose.z / -bottom_slope + object_size.length / 2 if bottom_slope < 0 < pose.z - 0.3 else math.inf
    )
    range_m = (
        range_from_ground
        if object_size.length > object_size.height
        and -bottom_slope > STEEP_VIEW_SLOPE
        and range_from_ground < math.inf
        else min(range_from_height, range_from_ground)
    )
    is_ranged_from_above = pose.z > OVERHEAD_HEIGHT_M and is_bottom_visible(box, camera)
    if not (has_full_height or is_ranged_from_above) and object_size.is_slender:
        range_m = min(range_m, object_size.width * camera.focal_px / box.w)
    return PositionMeasurement(
        pose.to_local((range_m, range_m * left / max(forward, 0.05))),
        is_fully_visible,
        range_m / range_from_height,
    )


def is_bottom_visible(box: Box, camera: Camera) -> bool:
    """Whether the box ends clear of the bottom edge. A truncated person's box often ends just above it."""
    return box.bottom + BOX_BOTTOM_TOLERANCE_FRACTION * box.h < (1 - EDGE_MARGIN_FRACTION) * camera.height


def _remove_roll(box: Box, camera: Camera) -> Box:
    """Return the box that the camera would see without roll, modelling the object as an upright ellipse."""
    u, v = rotate_vector((box.centre[0] - camera.width / 2, box.centre[1] - camera.height / 2), camera.roll)
    sin_squared = math.sin(min(abs(camera.roll), MAX_BOX_ROLL_RAD)) ** 2
    squared_change = (box.h**2 - box.w**2) * sin_squared / (1 - 2 * sin_squared)
    width = math.sqrt(max(box.w**2 - squared_change, (box.w / 3) ** 2))
    height = math.sqrt(max(box.h**2 + squared_change, (box.h / 3) ** 2))
    return Box.from_centre(u + camera.width / 2, v + camera.height / 2, width, height)


def _compute_ray_slope(camera: Camera, u: float, v: float) -> float:
    """Return the vertical slope (up / forward) of the ray through pixel (u, v)."""
    forward, _, up = camera.unproject_pixel(u, v)
    return up / max(forward, 0.05)
