"""Generators of the six world types. The drone takes off from the origin, facing +x."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import shapely
from shapely import box

from oavat_drivers.geometry import Point, Pose
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.sim.options import WorldName
from oavat_drivers.simulation.figures import textures
from oavat_drivers.simulation.scenery import props, surfaces
from oavat_drivers.simulation.scenery.shapes import create_disc, create_rectangle
from oavat_drivers.simulation.worlds.builder import WorldBuilder

TERRAIN_AREA = create_disc(450)
ASPHALT_COLOURS = [(92, 92, 96), (112, 110, 108)]
GRAVEL_COLOURS = [(196, 176, 140), (170, 162, 148)]
RUG_COLOURS = [(140, 62, 56), (66, 86, 120), (96, 116, 92), (186, 166, 130)]
ROAD_MARKING_TEXTURE = textures.fill_colour((232, 230, 220), 2)
PATROL_ROUTE = shapely.LinearRing([(0, 0), (10, 0), (10, 10)])
RING_ROAD = box(-20, -58, 60, -33).buffer(26).exterior
"""The road's centre line. It runs clockwise and passes to the right of the takeoff point."""
BRIDGE_FRACTIONS = (0.2, 0.5, 0.8)
"""Positions of the bridges, as fractions of the road's length. Overhanging trees follow each bridge."""
WHEELBASE_M = 3.0
ROOM_HEIGHT_M = 4.4


@dataclass(frozen=True)
class WorldTemplate:
    """The generator of one world type, and the areas that its people use."""

    populate: Callable[[WorldBuilder, shapely.Polygon], None]
    boundary: shapely.Polygon
    """People stay inside this polygon."""
    open_area: shapely.Polygon
    """The area of a wandering lead: convex and free of props, so that the drone can fly directly to it."""


def populate_courtyard(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.reserve_area(PATROL_ROUTE.buffer(1.5))
    builder.add_ground_layer(boundary.buffer(9, join_style="mitre"), surfaces.generate_paving(rng))
    lawns = (
        boundary.buffer(-1.5)
        - boundary.buffer(-5.5).buffer(1)
        - create_rectangle(60, 4)
        - create_rectangle(4, 60, 8)
    )
    builder.add_ground_layer(lawns, surfaces.generate_grass(rng))
    builder.add_ground_layer(
        create_disc(3.4, 8, 3) - create_disc(2.6, 8, 3) | create_disc(1.2, 8, 3),
        surfaces.generate_tiles(rng, surfaces.BRICK_COLOURS, 32, 16, 0.7),
    )
    corners = shapely.get_coordinates(shapely.orient_polygons(boundary).exterior).tolist()
    for start, end in pairwise(corners):
        _add_building_row(builder, start, end, has_shops=False)
    builder.try_add_prop(props.build_fountain(rng), rng.uniform(17, 19), rng.uniform(2, 6))
    builder.scatter_props([props.build_tree(rng) for _ in range(3)], 9, lawns)
    builder.scatter_props([props.build_bush(rng) for _ in range(2)], 8, lawns)
    _add_street_furniture(builder, 14, boundary.buffer(-1) - lawns)


def populate_park(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.add_ground_layer(TERRAIN_AREA, surfaces.generate_grass(rng), 5)
    axis_samples = np.linspace(-60, 80, 50)
    lateral_offsets = [
        rng.uniform(2, 4) * np.sin(axis_samples / rng.uniform(7, 12) + rng.uniform(0, 6)) for _ in range(2)
    ]
    centre_lines = shapely.multilinestrings(
        [
            np.column_stack([axis_samples, lateral_offsets[0]]),
            np.column_stack([16 + lateral_offsets[1], axis_samples]),
        ]
    )
    paths = centre_lines.buffer(1.3)
    builder.add_ground_layer(paths, surfaces.generate_rough(rng, GRAVEL_COLOURS))
    builder.reserve_area(paths)
    builder.try_add_prop(props.build_house(rng, 12, 2), 44, rng.uniform(-20, 20), math.pi)
    for _ in range(3):
        builder.scatter_props([props.build_hedge(rng, rng.uniform(4, 8), rng.uniform(1.1, 2.3))], 1, boundary)
    trees = [props.build_tree(rng) for _ in range(4)]
    builder.scatter_props(trees, 12, boundary)
    builder.scatter_props(trees, 26, boundary.buffer(22) - boundary)
    builder.scatter_props([props.build_bush(rng) for _ in range(3)], 20, boundary.buffer(8))
    _add_street_furniture(builder, 10, centre_lines.buffer(3) & boundary)


def populate_street(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.add_ground_layer(box(-50, -24, 70, 26), surfaces.generate_paving(rng))
    builder.add_ground_layer(box(-50, 5.7, 70, 14.3), surfaces.generate_smooth(rng, surfaces.STONE_COLOURS))
    builder.add_ground_layer(box(-50, 6, 70, 14), surfaces.generate_rough(rng, ASPHALT_COLOURS))
    dashes = [create_rectangle(2, 0.14, x, 11) for x in range(-40, 60, 5) if not 8 < x < 16]
    crossing = [create_rectangle(3, 0.5, 12, y + 0.5) for y in range(6, 14)]
    builder.add_ground_layer(shapely.multipolygons(dashes + crossing), ROAD_MARKING_TEXTURE)
    builder.reserve_area(create_rectangle(3, 8, 12, 10))
    for start, end in (
        ((-26, -14), (46, -14)),
        ((46, -14), (46, 17)),
        ((46, 17), (-26, 17)),
        ((-26, 17), (-26, -14)),
    ):
        _add_building_row(builder, start, end, has_shops=True)
    _add_parked_cars(builder, [(x, 7.2, 0.0) for x in range(-16, 40, 6)], 0.6)
    tree, lamp = props.build_tree(rng), props.build_lamp(rng)
    for x in range(-18, 44, 12):
        builder.try_add_prop(tree, x, rng.choice([-10.5, 3.2]), rng.uniform(0, math.tau))
        builder.try_add_prop(lamp, x + 5, 5.2)
    builder.scatter_props([props.build_table(rng)], 6, box(-6, -13, 30, -10.5))
    _add_street_furniture(builder, 12, boundary)


def populate_car_park(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.add_ground_layer(TERRAIN_AREA, surfaces.generate_grass(rng), 5)
    builder.add_ground_layer(boundary.buffer(1.3), surfaces.generate_smooth(rng, surfaces.STONE_COLOURS))
    builder.add_ground_layer(boundary.buffer(1), surfaces.generate_rough(rng, ASPHALT_COLOURS))
    bays = [(x, y, math.pi / 2) for x in np.arange(-5, 23, 2.8) for y in (-13, -7.5, 7.5, 13)]
    lines = [create_rectangle(0.12, 5, x + side, y) for x, y, _ in bays for side in (-1.4, 1.4)]
    builder.add_ground_layer(shapely.union_all(lines), ROAD_MARKING_TEXTURE)
    _add_building_row(builder, (26, -18), (26, 18), has_shops=True)
    builder.add_prop(props.build_hedge(rng, 30, 1.4), 8, 18)
    builder.add_prop(props.build_wall(rng, 30, 2.0), 8, -18)
    _add_parked_cars(builder, bays, 0.4)
    builder.scatter_props([props.build_lamp(rng), props.build_litter_bin(rng)], 8, boundary)
    builder.scatter_props(
        [props.build_tree(rng) for _ in range(3)], 16, boundary.buffer(12) - boundary.buffer(3)
    )


def populate_room(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    if rng.random() < 0.6:
        floor_texture = surfaces.generate_tiles(rng, surfaces.WOOD_COLOURS, 16, 2, 0.6)
    else:
        floor_texture = surfaces.generate_paving(rng)
    builder.add_ground_layer(boundary.buffer(1), floor_texture, 3)
    builder.add_ground_layer(
        create_rectangle(5, 3.5, *rng.uniform((4, -2), (8, 2))), surfaces.generate_rough(rng, RUG_COLOURS)
    )
    builder.add_prop(props.build_room_shell(rng, boundary, ROOM_HEIGHT_M), 0, 0, casts_shadow=False)
    min_x, min_y, max_x, max_y = boundary.bounds
    wall_furniture = [
        props.build_bookcase(rng),
        props.build_sofa(rng),
        props.build_planter(rng),
        props.build_bookcase(rng),
        props.build_sofa(rng),
    ]
    wall_poses = [
        (x, y, -math.copysign(math.pi / 2, y))
        for x in np.arange(min_x + 2.5, max_x - 2, 2.6)
        for y in (min_y + 0.6, max_y - 0.6)
    ]
    wall_poses += [
        (x, y, math.pi * (x > 0))
        for y in np.arange(min_y + 2.5, max_y - 2, 2.6)
        for x in (min_x + 0.6, max_x - 0.6)
    ]
    for wall_pose in wall_poses:
        if rng.random() < 0.7:
            builder.try_add_prop(wall_furniture[rng.integers(len(wall_furniture))], *wall_pose)
    builder.scatter_props(
        [props.build_table(rng), props.build_planter(rng), props.build_sofa(rng)], 9, boundary.buffer(-1.5)
    )


def populate_road(builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.add_ground_layer(TERRAIN_AREA, surfaces.generate_grass(rng), 16)
    for _ in range(7):
        field = create_rectangle(*rng.uniform(20, 45, 2), *rng.uniform((-70, -110), (110, 40)))
        builder.add_ground_layer(
            field,
            surfaces.generate_tiles(rng, [(176, 158, 88), (122, 96, 70), (104, 140, 64)], 32, 1, 0.75),
            24,
        )
    builder.add_ground_layer(RING_ROAD.buffer(4.8), surfaces.generate_rough(rng, GRAVEL_COLOURS), 12)
    builder.add_ground_layer(RING_ROAD.buffer(4), surfaces.generate_rough(rng, ASPHALT_COLOURS), 12)
    dash_endpoints = [
        RING_ROAD.interpolate([dash_start, dash_start + 3])
        for dash_start in np.arange(0, RING_ROAD.length - 4, 8)
    ]
    dashes = shapely.multilinestrings([shapely.get_coordinates(ends) for ends in dash_endpoints]).buffer(
        0.1, cap_style="flat"
    )
    builder.add_ground_layer(dashes | RING_ROAD.buffer(3.8) - RING_ROAD.buffer(3.6), ROAD_MARKING_TEXTURE)
    tree = props.build_tree(rng)
    for arc_length in RING_ROAD.project(shapely.Point(0, 0)) + RING_ROAD.length * np.array(BRIDGE_FRACTIONS):
        crossing = compute_road_pose(RING_ROAD, arc_length)
        builder.add_prop(props.build_bridge(rng, rng.uniform(4, 6)), *crossing.point, crossing.yaw)
        for tree_offset in rng.uniform(20, 45, 3):
            builder.add_prop(
                tree, *compute_road_pose(RING_ROAD, arc_length + tree_offset).to_local((0, -4.4))
            )
    builder.reserve_area(RING_ROAD.buffer(5))
    verges = RING_ROAD.buffer(28)
    builder.scatter_props([props.build_house(rng, rng.uniform(9, 14), 2) for _ in range(4)], 14, verges)
    builder.scatter_props([props.build_tree(rng) for _ in range(4)], 90, verges)


def compute_road_pose(ring: shapely.LinearRing, arc_length: float) -> Pose:
    """Return the pose of a car that is `arc_length` metres along `ring`."""
    axle_arc_lengths = [(arc_length + side * WHEELBASE_M / 2) % ring.length for side in (-1, 1)]
    (x0, y0), (x1, y1) = shapely.get_coordinates(ring.interpolate(axle_arc_lengths)).tolist()
    return Pose((x0 + x1) / 2, (y0 + y1) / 2, 0.0, math.atan2(y1 - y0, x1 - x0))


def _add_building_row(builder: WorldBuilder, start: Point, end: Point, *, has_shops: bool) -> None:
    """Add adjacent buildings from `start` to `end`, facing left of that direction."""
    length = math.dist(start, end)
    count, heading = round(length / 13), math.atan2(end[1] - start[1], end[0] - start[0])
    for x, y in np.linspace(start, end, 2 * count + 1)[1::2]:
        house = props.build_house(
            builder.rng, length / count, int(builder.rng.integers(2, 4 + has_shops)), has_shops=has_shops
        )
        builder.add_prop(house, x, y, heading + math.pi / 2)


def _add_street_furniture(builder: WorldBuilder, count: int, area: shapely.Geometry) -> None:
    prop_factories = (
        props.build_bench,
        props.build_planter,
        props.build_lamp,
        props.build_bench,
        props.build_litter_bin,
    )
    builder.scatter_props([build_prop(builder.rng) for build_prop in prop_factories], count, area)


def _add_parked_cars(builder: WorldBuilder, bays: list[tuple[float, float, float]], occupancy: float) -> None:
    for x, y, yaw in bays:
        if builder.rng.random() < occupancy:
            car = props.build_parked_car(int(builder.rng.integers(RESERVED_FIGURE_ID_COUNT, 2**31)))
            builder.try_add_prop(
                car, x, y, yaw + math.pi * builder.rng.integers(2) + builder.rng.normal(0, 0.02)
            )


WORLD_TEMPLATES: dict[WorldName, WorldTemplate] = {
    "courtyard": WorldTemplate(populate_courtyard, box(-8, -15, 23, 17), box(2, -4, 13, 8)),
    "park": WorldTemplate(populate_park, box(-8, -17, 23, 17), box(2, -6, 15, 6)),
    "street": WorldTemplate(populate_street, box(-10, -14, 26, 5.5), box(2, -7, 19, 1.5)),
    "car_park": WorldTemplate(populate_car_park, box(-8, -16, 23, 16), box(2, -3, 20, 3)),
    "room": WorldTemplate(populate_room, box(-4, -7.5, 15, 7.5), box(2, -3, 10.5, 3)),
    "road": WorldTemplate(populate_road, RING_ROAD.convex_hull, create_disc(3)),
}
