"""A simulated world with its actors and drone, and their ground truth.

Drivers, emulators, benchmarks and training-data generators use it. Missions have no access to it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from panda3d import core

from oavat_drivers.contract import Image, Phase
from oavat_drivers.geometry import Point, Position, rotate_vector
from oavat_drivers.kinematics import Aircraft
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.sim.site import Site
from oavat_drivers.simulation.actors.actor import Actor, StepInput
from oavat_drivers.simulation.actors.scenarios import build_scenario
from oavat_drivers.simulation.figures.canvas import Canvas
from oavat_drivers.simulation.figures.meshes import attach_node
from oavat_drivers.simulation.schedule import Schedule
from oavat_drivers.simulation.solids import SolidIndex

MIN_CAMERA_HEIGHT_M = 0.15
VISIBILITY_HEIGHT_FRACTIONS = (0.3, 0.6, 0.9)
"""Visibility is tested by casting rays to these fractions of a figure's height."""
VIEW_RANGE_RATIO = 2.5
"""Maximum distance at which a figure counts as in view, as a multiple of `Vehicle.follow_distance`."""
BEAM_ANGLES_RAD = np.radians(np.arange(0, 360, 3))
SENSOR_RANGE_M = 6.0


@dataclass(frozen=True)
class ActorVisibility:
    """Ground-truth visibility of one actor from the drone's camera."""

    distance: float
    """Horizontal distance from the drone, in metres."""
    visible_fraction: float
    """Fraction of the actor's height that is inside the image and not occluded."""
    is_in_view: bool
    """True if the actor is more than half visible and close enough to follow."""


class Simulation:
    """A deterministic simulation: the same options, seed and commands give identical images and states."""

    def __init__(self, options: SimConfig, seed: int) -> None:
        self.camera = options.camera
        self.world, self.actors = build_scenario(
            options, np.random.default_rng([seed, *options.world.encode()])
        )
        self.lead = None if options.lead is None or options.site else self.actors[0]
        self.schedule = Schedule(options.site or Site(), np.random.default_rng([seed, *b"schedule"]))
        self.time = 0.0
        """Seconds for which the actors have moved."""
        self.is_waiting_for_takeoff = False
        """While true, the actors and `time` stand still. The first takeoff clears it."""
        self.aircraft = Aircraft(options.vehicle, options.battery / 100, options.endurance)
        self.lead_in_view_s = 0.0
        """Seconds for which the lead has been continuously in view of the drone in guided flight."""
        self.image_source: Callable[[], Image] | None = None
        """If set, it replaces the renderer."""
        self._view_range = VIEW_RANGE_RATIO * options.vehicle.follow_distance
        self.actor_solids = self._build_actor_solids()
        self._canvas = Canvas(self.camera.width, self.camera.height)
        self.world.attach_to_canvas(self._canvas)
        for actor in self.actors:
            attach_node(self._canvas.scene, actor.node)

    def step(self, dt: float) -> None:
        """Advance the actors and the aircraft by `dt` seconds."""
        step_input = StepInput(dt, self.aircraft.pose, self.actors, self.lead_in_view_s)
        self.is_waiting_for_takeoff &= self.aircraft.phase is Phase.GROUND
        if not self.is_waiting_for_takeoff:
            self.time += dt
            for actor in self.actors:
                actor.step(step_input)
        self.actor_solids = self._build_actor_solids()
        self.aircraft.step(dt, self._intersects_obstacle)
        is_lead_in_view = (
            self.lead
            and self.aircraft.phase is Phase.GUIDED
            and self.compute_visibility(self.lead).is_in_view
        )
        self.lead_in_view_s = self.lead_in_view_s + dt if is_lead_in_view else 0.0

    def render_image(self) -> Image:
        """Render the view of the drone's camera."""
        if self.image_source:
            return self.image_source()
        self._update_scene()
        return cast(Image, cv2.GaussianBlur(self._canvas.render_image(), (3, 3), 0.6))

    def compute_visibility(self, actor: Actor) -> ActorVisibility:
        """Test `actor` against the field of view, and against occlusion by the world and other actors."""
        pose, camera_position = self.aircraft.pose, self.camera_position
        other_solids = SolidIndex(
            solid
            for other, solid in zip(self.actors, self.actor_solids.items, strict=True)
            if other is not actor
        )
        visible_count = 0
        for height_fraction in VISIBILITY_HEIGHT_FRACTIONS:
            sample_position = (*actor.pose.point, height_fraction * actor.solid.top)
            pixel = self.camera.project_point(
                *pose.to_body(actor.pose.point), sample_position[2] - camera_position[2]
            )
            if pixel and 0 <= pixel[0] <= self.camera.width and 0 <= pixel[1] <= self.camera.height:
                visible_count += (
                    self.world.solids.cast_ray(camera_position, sample_position)
                    == other_solids.cast_ray(camera_position, sample_position)
                    == 1
                )
        distance = math.dist(pose.point, actor.pose.point)
        visible_fraction = visible_count / len(VISIBILITY_HEIGHT_FRACTIONS)
        return ActorVisibility(
            distance, visible_fraction, visible_fraction > 0.5 and distance <= self._view_range
        )

    def compute_bounding_box(self, actor: Actor) -> tuple[float, float, float, float] | None:
        """Return the figure's box (left, top, width, height) in pixels, with occluded and truncated parts.

        Returns None unless the whole figure is in front of the camera.
        """
        self._update_scene()
        if actor.figure.node.get_tight_bounds(self._canvas.camera)[0].y <= self._canvas.lens.get_near():
            return None
        image_plane = core.NodePath("image_plane")
        projected = actor.figure.node.copy_to(image_plane)
        projected.set_mat(
            actor.figure.node.get_mat(self._canvas.camera) * self._canvas.lens.get_projection_mat()
        )
        low, high = projected.get_tight_bounds(image_plane)
        half_width, half_height = self.camera.width / 2, self.camera.height / 2
        return (
            half_width * (1 + low.x),
            half_height * (1 - high.y),
            half_width * (high.x - low.x),
            half_height * (high.y - low.y),
        )

    def scan_obstacles(self) -> tuple[Point, ...]:
        """Return the points, in the local frame, that a horizontal ring of range sensors hits."""
        pose = self.aircraft.pose
        scans = (
            solids.scan_ranges(self.camera_position, pose.yaw + BEAM_ANGLES_RAD, SENSOR_RANGE_M)
            for solids in (self.world.solids, self.actor_solids)
        )
        beams = zip(BEAM_ANGLES_RAD.tolist(), np.minimum(*scans).tolist(), strict=True)
        return tuple(
            pose.to_local(rotate_vector((distance, 0), angle))
            for angle, distance in beams
            if distance < math.inf
        )

    def close(self) -> None:
        self._canvas.close()

    @property
    def camera_position(self) -> Position:
        return *self.aircraft.pose.point, max(self.aircraft.pose.z, MIN_CAMERA_HEIGHT_M)

    def _build_actor_solids(self) -> SolidIndex:
        return SolidIndex(actor.solid.transform_to(actor.pose) for actor in self.actors)

    def _intersects_obstacle(self, centre: Position, radius: float) -> bool:
        return any(
            solids.is_within_radius(centre, radius) for solids in (self.world.solids, self.actor_solids)
        )

    def _update_scene(self) -> None:
        for actor in self.actors:
            actor.update_node()
        self._canvas.set_camera(
            self.camera_position, self.aircraft.pose.yaw, self.camera.pitch, self.camera.field_of_view
        )
