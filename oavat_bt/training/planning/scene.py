"""A random simulated scene that renders views and computes their ground truth: ranges and expert paths."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray

from oavat_bt.training.images.camera_augmentation import CameraAugmentation
from oavat_drivers.contract import Image
from oavat_drivers.geometry import Camera, Point, Pose
from oavat_drivers.grid_search import GridPlanner
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.options import WorldName
from oavat_drivers.simulation.actors.actor import Actor, create_person
from oavat_drivers.simulation.figures.canvas import Canvas
from oavat_drivers.simulation.figures.meshes import attach_node
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.solids import SolidIndex
from oavat_drivers.simulation.worlds.builder import sample_point
from oavat_drivers.simulation.worlds.generators import WORLD_TEMPLATES
from oavat_drivers.simulation.worlds.layouts import LayoutName, sample_clutter, sample_layout, sample_texture
from oavat_drivers.simulation.worlds.world import World
from oavat_models.images import Floats
from oavat_models.networks.dimensions import BEAM_COUNT, MAX_RANGE_M, PATH_POINT_COUNT, PATH_STEP_M
from oavat_models.predictors.ground import SurfaceClass
from oavat_models.predictors.planner import MAX_CAMERA_HEIGHT_M, MIN_CAMERA_HEIGHT_M, Viewpoint

WORLD_NAMES: tuple[WorldName, ...] = ("courtyard", "park", "street", "car_park", "room")
IMAGE_WIDTH_PX = 384
VERTICAL_CLEARANCE_M = 0.35
"""A solid within this vertical distance of the flight height is an obstacle."""
HORIZONTAL_CLEARANCE_M = 0.4
"""Obstacles are inflated by this distance for the expert paths."""
RAYS_PER_BEAM = 3
PERSON_COUNT = 3
"""The target and the bystanders."""


def select_obstacles(solids: SolidIndex, flight_height_m: float) -> SolidIndex:
    """Return the solids that obstruct flight at `flight_height_m`, extruded to infinite height."""
    return SolidIndex(
        type(solid)(solid.footprint, 0, math.inf)
        for solid in solids.items
        if solid.base - VERTICAL_CLEARANCE_M < flight_height_m < solid.top + VERTICAL_CLEARANCE_M
    )


class PlanningScene:
    """A random world with one of the three occlusion layouts, clutter, and a fixed flight height.

    `obstacles` and `free_space` are 2-D shapes at that height, in metres in the local frame.
    """

    def __init__(self, rng: Generator, textures: Sequence[Image]) -> None:
        world_name = WORLD_NAMES[rng.integers(len(WORLD_NAMES))]
        boundary = WORLD_TEMPLATES[world_name].boundary
        side = -1 if world_name == "street" or rng.random() < 0.5 else 1
        self.layout = sample_layout(rng.choice(get_args(LayoutName)), rng, side, textures)
        route_corridor = shapely.LineString([(4, 0), *self.layout.route]).buffer(1.0)
        clutter_points = (
            sample_point(rng, boundary - route_corridor.buffer(2.5)) for _ in range(rng.integers(12))
        )
        fixtures = [
            *self.layout.fixtures,
            *(sample_clutter(rng, point, textures) for point in clutter_points),
        ]
        floor_texture = sample_texture(rng) if rng.random() < 0.3 else None
        self.world = World(world_name, rng, route_corridor, fixtures, floor_texture)

        max_height_m = 3.0 if world_name == "room" else MAX_CAMERA_HEIGHT_M
        self.flight_height_m = (
            rng.uniform(1.0, 2.0) if rng.random() < 0.8 else rng.uniform(MIN_CAMERA_HEIGHT_M, max_height_m)
        )
        self._obstacle_solids = select_obstacles(self.world.solids, self.flight_height_m)
        self.obstacles = self._obstacle_solids.compute_footprint(math.inf)
        self.free_space = (boundary & create_disc(20, 8)) - self.obstacles.buffer(HORIZONTAL_CLEARANCE_M, 2)
        shapely.prepare([self.free_space, self.obstacles, self.world.walkable_area])
        self._expert_planner = GridPlanner(self.free_space)

        image_height_px = round(IMAGE_WIDTH_PX * (9 / 16 if rng.random() < 0.2 else 3 / 4))
        self._canvas = Canvas(IMAGE_WIDTH_PX, image_height_px)
        self.world.attach_to_canvas(self._canvas)
        figure_ids = rng.integers(RESERVED_FIGURE_ID_COUNT, 2**31, PERSON_COUNT).tolist()
        self._people = [
            Actor(figure_id, create_person(figure_id), Pose(), self.world.weather) for figure_id in figure_ids
        ]
        for actor in self._people:
            attach_node(self._canvas.scene, actor.node)

    def sample_camera(self, rng: Generator) -> Camera:
        """Sample a field of view from 50 (a Tello's) to 100 degrees, and a pitch that grows with height."""
        pitch = rng.normal(0.06 + 0.1 * max(self.flight_height_m - 2, 0), 0.1) * (rng.random() < 0.8)
        return Camera(self._canvas.width, self._canvas.height, math.radians(rng.uniform(50, 100)), pitch)

    def render_image(self, rng: Generator, pose: Pose, camera: Camera, target: Point) -> Image:
        """Render an augmented view from `pose`, with a person at `target` and random bystanders ahead."""
        bystander_points = (pose.to_local(tuple(rng.uniform((1.3, -4), (7, 4)))) for _ in self._people[1:])
        for actor, point in zip(self._people, (target, *bystander_points), strict=True):
            actor.pose = Pose(*point, 0.0, rng.uniform(0, math.tau))
            actor.update_node()
        self._canvas.set_camera(
            (*pose.point, pose.z), pose.yaw, camera.pitch + rng.normal(0, 0.015), camera.field_of_view
        )
        image = self._canvas.render_image()
        augmentation = CameraAugmentation.sample_random(rng, min_resolution_scale=0.5, grey_probability=0.02)
        return augmentation.augment_image(rng, image, 0.0)

    def render_labels(self) -> NDArray[np.uint8]:
        """Return the `SurfaceClass` of each pixel in the view that `render_image` rendered last."""
        flat_nodes = [
            node for node in self._canvas.scene.find_all_matches("**") if node.get_bin_name() == "background"
        ]
        layers = []
        for hidden_nodes in (flat_nodes, [actor.node for actor in self._people]):
            for node in hidden_nodes:
                node.hide()
            layers.append(self._canvas.render_image(alpha=True))
        for node in (*flat_nodes, *(actor.node for actor in self._people)):
            node.show()
        upright, scenery = layers
        pitch = math.radians(self._canvas.camera.get_p())
        focal_px = self._canvas.width / 2 / math.tan(math.radians(self._canvas.lens.get_hfov()) / 2)
        is_below_horizon = np.arange(len(upright))[:, None] > len(upright) / 2 + focal_px * math.tan(pitch)
        conditions = [(upright != scenery).any(axis=2), is_below_horizon & (upright[..., 3] == 0)]
        labels = np.select(conditions, [SurfaceClass.PERSON, SurfaceClass.GROUND], SurfaceClass.OTHER)
        return labels.astype(np.uint8)

    def is_occluded(self, pose: Pose, target: Point) -> bool:
        """Whether a solid blocks the line of sight from `pose` to the point 1 m above `target`."""
        return self.world.solids.cast_ray((*pose.point, pose.z), (*target, 1.0)) < 1

    def compute_ranges(self, pose: Pose, viewpoint: Viewpoint) -> Floats:
        """Return each beam's range in metres: the minimum over several rays, so thin poles are not missed."""
        headings = pose.yaw + viewpoint.compute_beam_bearings(RAYS_PER_BEAM * BEAM_COUNT).astype(float)
        ray_ranges = self._obstacle_solids.scan_ranges((*pose.point, pose.z), headings, MAX_RANGE_M)
        beam_ranges = ray_ranges.reshape(BEAM_COUNT, RAYS_PER_BEAM).min(axis=1)
        return np.asarray(beam_ranges.clip(0.2, MAX_RANGE_M), np.float32)

    def compute_expert_path(self, start: Point, target: Point) -> list[Point]:
        """Return the first `PATH_POINT_COUNT` points of the grid planner's path, `PATH_STEP_M` apart.

        A shorter path is padded with its last point. The result is empty if there is no path.
        """
        if not (waypoints := self._expert_planner.plan_path(start, target)):
            return []
        points = shapely.LineString(waypoints).interpolate(PATH_STEP_M * np.arange(1, PATH_POINT_COUNT + 1))
        return [(x, y) for x, y in shapely.get_coordinates(points).tolist()]

    def close(self) -> None:
        self._canvas.close()
