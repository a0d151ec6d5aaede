"""Replaces the simulator's rendering by label images, which only the modelled networks can read.

Each actor is a filled box, with its error already applied. The channels hold its label (its index plus 1),
the quantile of its detection score, and the direction from which it is seen. Crops and delays need no model.
"""

import math
from collections import deque
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from oavat_bt.benchmarks.sensor_model.errors import BOX_ERRORS_BY_CLASS, PersistentNoise
from oavat_bt.benchmarks.sensor_model.projection import (
    TrueView,
    compute_aspect_angle,
    get_class_name,
    project_actor,
)
from oavat_drivers.contract import Image
from oavat_drivers.simulation.simulation import Simulation
from oavat_models.boxes import Box

PHOTO_ASPECT = 255
"""The third channel of a reference photo. Lower values span a full turn."""
VIEW_HISTORY_LENGTH = 64
"""Exceeds the number of frames in any driver's video delay."""


class LabelCamera:
    """Draws the label images of `simulation`, and remembers the true view of the recent ones."""

    def __init__(self, simulation: Simulation, rng: Generator) -> None:
        self._simulation = simulation
        self._noise = PersistentNoise(rng, (len(simulation.actors), 5))
        self._history: deque[tuple[Image, TrueView]] = deque(maxlen=VIEW_HISTORY_LENGTH)

    def render_image(self) -> Image:
        simulation, view = self._simulation, TrueView.from_simulation(self._simulation)
        image = np.zeros((view.camera.height, view.camera.width, 3), np.uint8)
        noise = self._noise.sample_values(simulation.time)
        distances = [math.dist(actor.pose.point, view.pose.point) for actor in simulation.actors]
        for index in np.argsort(distances)[::-1].tolist():
            actor = simulation.actors[index]
            if box := project_actor(view, simulation.world.solids, actor, view.actor_solids.items[index]):
                mean, std = BOX_ERRORS_BY_CLASS[get_class_name(actor)]
                x, y, log_width, log_height = (mean + std * noise[index, :4]).tolist()
                centre = box.centre[0] + x * box.w, box.centre[1] + y * box.h
                box = Box.from_centre(*centre, box.w * math.exp(log_width), box.h * math.exp(log_height))
                aspect = int(PHOTO_ASPECT * compute_aspect_angle(view, actor) / math.tau) % PHOTO_ASPECT
                crop_to_box(image, box)[:] = index + 1, round(255 * NormalDist().cdf(noise[index, 4])), aspect
        self._history.appendleft((image, view))
        return image

    def get_view(self, image: Image) -> TrueView:
        """Return the view from which `image`, a recent result of `render_image`, was drawn."""
        return next(view for recent_image, view in self._history if recent_image is image)


def crop_to_box(image: Image, box: Box) -> Image:
    """Return a view of the pixels of `image` inside `box`, which may be empty."""
    left, top, right, bottom = (max(round(edge), 0) for edge in (box.x, box.y, box.right, box.bottom))
    return image[top:bottom, left:right]
