"""Where the simulator's actors appear in the image, without rendering it."""

import math
from typing import Literal, NamedTuple

import numpy as np
import shapely

from oavat_drivers.geometry import Camera, Pose, Position
from oavat_drivers.simulation.actors.actor import Actor
from oavat_drivers.simulation.figures.vehicle import Car
from oavat_drivers.simulation.simulation import Simulation
from oavat_drivers.simulation.solids import Solid, SolidIndex
from oavat_models.boxes import Box

SLICE_COUNT = 4
"""Occlusion by the world is tested for this many horizontal slices of an actor."""


class TrueView(NamedTuple):
    """The true pose, camera and actor geometry at the time of one image."""

    pose: Pose
    camera: Camera
    actor_solids: SolidIndex

    @classmethod
    def from_simulation(cls, simulation: Simulation) -> "TrueView":
        pose = Pose(*simulation.camera_position, simulation.aircraft.pose.yaw)
        return cls(pose, simulation.camera, simulation.actor_solids)

    @property
    def position(self) -> Position:
        return self.pose.x, self.pose.y, self.pose.z

    def project_position(self, x: float, y: float, z: float) -> tuple[float, float] | None:
        return self.camera.project_point(*self.pose.to_body((x, y)), z - self.pose.z)


def get_class_name(actor: Actor) -> Literal["person", "car"]:
    return "car" if isinstance(actor.figure, Car) else "person"


def project_actor(view: TrueView, world_solids: SolidIndex, actor: Actor, solid: Solid) -> Box | None:
    """Return the box of the part of `solid` that the world does not hide, or None. It is not clipped."""
    if view.pose.to_body(actor.pose.point)[0] < -solid.top:
        return None
    corners = shapely.get_coordinates(solid.footprint)[:-1].tolist()
    box = _project_prism(view, corners, 0.0, solid.top)
    if box is None or not box.intersection(Box(0, 0, view.camera.width, view.camera.height)).area:
        return None
    slice_height = solid.top / SLICE_COUNT
    visible_slices = [
        index
        for index in range(SLICE_COUNT)
        if world_solids.cast_ray(view.position, (*actor.pose.point, (index + 0.5) * slice_height)) == 1
    ]
    if len(visible_slices) in (0, SLICE_COUNT):
        return box if visible_slices else None
    return _project_prism(
        view, corners, visible_slices[0] * slice_height, (visible_slices[-1] + 1) * slice_height
    )


def scan_true_ranges(
    view: TrueView, world_solids: SolidIndex, bearings: list[float], max_range: float
) -> list[float]:
    """Return the metres to the first solid at the camera's height along each bearing, up to `max_range`."""
    headings = view.pose.yaw + np.array(bearings)
    scans = [
        solids.scan_ranges(view.position, headings, max_range) for solids in (world_solids, view.actor_solids)
    ]
    return [min(*ranges, max_range) for ranges in zip(*(scan.tolist() for scan in scans), strict=True)]


def compute_aspect_angle(view: TrueView, actor: Actor) -> float:
    """Return the direction from which the camera sees `actor`, in radians from its heading, in [0, tau)."""
    return (math.atan2(view.pose.y - actor.pose.y, view.pose.x - actor.pose.x) - actor.pose.yaw) % math.tau


def _project_prism(view: TrueView, corners: list[list[float]], base: float, top: float) -> Box | None:
    pixels = [pixel for x, y in corners for z in (base, top) if (pixel := view.project_position(x, y, z))]
    if len(pixels) < 2 * len(corners):
        return None
    columns, rows = zip(*pixels, strict=True)
    return Box(min(columns), min(rows), max(columns) - min(columns), max(rows) - min(rows))
