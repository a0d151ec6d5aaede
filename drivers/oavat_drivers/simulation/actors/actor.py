"""The base class of moving figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from panda3d import core

from oavat_drivers.geometry import Pose
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.options import RESERVED_PERSON_HEIGHT_M
from oavat_drivers.simulation.figures.meshes import attach_node, create_texture
from oavat_drivers.simulation.figures.person import Person
from oavat_drivers.simulation.figures.vehicle import Car
from oavat_drivers.simulation.scenery.shapes import build_plane, create_disc, create_rectangle
from oavat_drivers.simulation.scenery.sky import Weather
from oavat_drivers.simulation.solids import Solid
from oavat_drivers.simulation.worlds.builder import set_ground_draw_order

SHADOW_DRAW_ORDER = 1000
PERSON_RADIUS_M = 0.25


@dataclass(frozen=True)
class StepInput:
    """The state that actors react to during one step of `dt` seconds."""

    dt: float
    drone_pose: Pose
    actors: Sequence["Actor"]
    lead_in_view_s: float
    """Seconds for which the lead (the actor to follow) has been continuously in view in guided flight."""


class Actor:
    """A figure with a shadow, stationary unless a subclass overrides `step`.

    `figure_id` identifies its appearance, and `solid` is its collision shape.
    """

    def __init__(self, figure_id: int, figure: Person | Car, pose: Pose, weather: Weather) -> None:
        self.figure_id, self.figure, self.pose = figure_id, figure, pose
        self.speed = 0.0
        """Ground speed along `pose.yaw`, in m/s."""
        if isinstance(figure, Car):
            self.solid = Solid(create_rectangle(*figure.size[:2]), 0, figure.size[2])
        else:
            self.solid = Solid(create_disc(PERSON_RADIUS_M), 0, figure.height)
        self.node = core.NodePath("actor")
        attach_node(self.node, figure.node)
        x, y = (self.solid.top * component for component in weather.shadow_offset)
        self._shadow = attach_node(self.node, _build_shadow(weather.shadow_opacity + 0.15), x / 2.2, y / 2.2)
        if isinstance(figure, Car):
            self._shadow.set_scale(1.35 * figure.size[0], 1.7 * figure.size[1], 1)
        else:
            self._shadow.set_scale(math.hypot(x, y) + 0.7, 0.7, 1)
            self._shadow.set_h(math.degrees(math.atan2(y, x)))

    def step(self, step_input: StepInput) -> None:
        """Advance by `step_input.dt` seconds."""

    def update_node(self) -> None:
        """Copy the current pose to the scene graph."""
        self.node.set_pos(self.pose.x, self.pose.y, 0)
        self.figure.node.set_h(math.degrees(self.pose.yaw))
        if isinstance(self.figure, Car):
            self._shadow.set_h(math.degrees(self.pose.yaw))


def create_person(figure_id: int) -> Person:
    """Create the person with this ID. Reserved IDs have a fixed height; the others a random one."""
    return Person(
        figure_id, height=RESERVED_PERSON_HEIGHT_M if figure_id < RESERVED_FIGURE_ID_COUNT else None
    )


def _build_shadow(opacity: float) -> core.NodePath:
    """Build a soft-edged shadow of 1 m by 1 m on the ground."""
    x, y = np.abs(np.mgrid[-1:1:64j, -1:1:64j])
    image = np.zeros((64, 64, 4), np.uint8)
    image[..., 3] = 255 * opacity * (2.5 * (1 - (x**3 + y**3) ** (1 / 3))).clip(0, 1)
    node = core.NodePath("shadow")
    attach_node(node, build_plane(create_rectangle(1, 1, 0.5, 0.5)), -0.5, -0.5).set_texture(
        create_texture(image)
    )
    node.set_light_off()
    node.set_transparency(core.TransparencyAttrib.M_alpha)
    return set_ground_draw_order(node, SHADOW_DRAW_ORDER)
