"""Range bounds from the visible ground: the geometry on exact masks, and the whole scan on real images."""

import json
import math

import numpy as np
import pytest

from oavat_drivers.geometry import Camera
from oavat_models.predictors.ground import SurfaceClass
from oavat_skills.perception.free_space import compute_ray_matrix, constrain_ranges

BEARINGS = np.linspace(0.3, -0.3, 8)
HEIGHT_M = 1.5


def bound_ranges(estimate_m, camera, wall_m, wall_class=SurfaceClass.OTHER):
    """Return the bounded ranges along x, for an exact mask of a wall across the view at `wall_m`."""
    u, v = np.meshgrid(np.arange(camera.width) + 0.5, np.arange(camera.height) + 0.5)
    forward, _, up = np.tensordot(compute_ray_matrix(camera), [u, v, np.ones_like(u)], 1)
    labels = np.where(up / forward < -HEIGHT_M / wall_m, SurfaceClass.GROUND, wall_class)
    surfaces = np.eye(len(SurfaceClass), dtype=np.float32)[labels]
    ranges = constrain_ranges(np.full(len(BEARINGS), estimate_m), BEARINGS, surfaces, camera, HEIGHT_M)
    return ranges * np.cos(BEARINGS)


@pytest.mark.parametrize("estimate_m", [1.0, 8.0])
@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (0.5, 0), (0.2, 0.14), (0.2, -0.14)])
def test_visible_base_of_a_wall_corrects_the_range(estimate_m, pitch, roll):
    camera = Camera(240, 180, math.radians(85), pitch, roll)
    assert bound_ranges(estimate_m, camera, 4.0) == pytest.approx(4.0, abs=0.25)


def test_range_is_only_capped_if_no_ground_is_visible():
    camera = Camera(240, 180, math.radians(55))
    nearest_visible_ground_m = HEIGHT_M * camera.focal_px / 90
    assert bound_ranges(1.0, camera, 2.0) == pytest.approx(np.cos(BEARINGS))
    assert bound_ranges(8.0, camera, 2.0) == pytest.approx(nearest_visible_ground_m, abs=0.2)


def test_person_is_not_an_obstacle():
    assert bound_ranges(7.0, Camera(240, 180, 1.5), 3.0, SurfaceClass.PERSON).min() > 6


@pytest.mark.slow
def test_error_rates_on_real_images(oavat, data):
    metrics = json.loads(oavat("bench", "obstacles", data / "depth", "--json").out)
    assert metrics["missed"] < 0.2 and metrics["phantom"] < 0.45
