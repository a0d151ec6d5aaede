"""The world of a user's own site."""

import math
from functools import partial
from itertools import pairwise

import shapely
from numpy.random import Generator

from oavat_drivers.contract import Image
from oavat_drivers.sim.site import Site
from oavat_drivers.simulation.scenery import props, surfaces
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.worlds.builder import WorldBuilder
from oavat_drivers.simulation.worlds.generators import (
    ASPHALT_COLOURS,
    GRAVEL_COLOURS,
    TERRAIN_AREA,
    WorldTemplate,
)

GROUND_MARGIN_M = 5.0
MIN_GROUND_RADIUS_M = 10.0
WALL_THICKNESS_M = 0.3
VARIANT_COUNT = 3
"""Number of distinct facades and trees, which a site's buildings and trees share."""


def create_site_template(site: Site) -> WorldTemplate:
    """Return the template of a world that has the structures of `site`, and no random props."""
    points = [
        *(point for building in site.buildings for point in building.outline),
        *(point for wall in site.walls for point in wall.line),
        *(point.at for actor in (*site.people, *site.cars) for point in actor.route),
    ]
    open_area = create_disc(MIN_GROUND_RADIUS_M)
    boundary = shapely.union_all([open_area, *map(shapely.Point, points)]).convex_hull
    return WorldTemplate(partial(_populate_site, site), boundary.buffer(GROUND_MARGIN_M, 2), open_area)


def _populate_site(site: Site, builder: WorldBuilder, boundary: shapely.Polygon) -> None:
    rng = builder.rng
    builder.add_ground_layer(TERRAIN_AREA, surfaces.generate_grass(rng), 5)
    if site.ground != "grass":
        builder.add_ground_layer(boundary, _generate_ground(rng, site.ground))
    structures, masonry = props.Prop(), surfaces.generate_masonry(rng)
    roof = surfaces.generate_rough(rng, surfaces.STONE_COLOURS)
    for variant in range(min(VARIANT_COUNT, len(site.buildings))):
        facade = surfaces.generate_facade(rng, surfaces.generate_smooth(rng, surfaces.PLASTER_COLOURS))
        buildings = [(each.footprint, each.height) for each in site.buildings[variant::VARIANT_COUNT]]
        structures.add_extrusions(buildings, facade, roof, (3.0, props.STOREY_HEIGHT_M))
    wall_segments = [
        (shapely.LineString(segment).buffer(WALL_THICKNESS_M / 2, cap_style="square"), wall.height)
        for wall in site.walls
        for segment in pairwise(wall.line)
    ]
    structures.add_extrusions(wall_segments, masonry, roof, (3.0, 3.0))
    builder.add_prop(structures, 0, 0)
    tree_variants = [props.build_tree(rng) for _ in site.trees[:VARIANT_COUNT]]
    for index, tree in enumerate(site.trees):
        prop = tree_variants[index % VARIANT_COUNT].scale_to_height(tree.height)
        builder.add_prop(prop, *tree.at, rng.uniform(0, math.tau))


def _generate_ground(rng: Generator, ground: str) -> Image:
    if ground == "paving":
        return surfaces.generate_paving(rng)
    return surfaces.generate_rough(rng, GRAVEL_COLOURS if ground == "gravel" else ASPHALT_COLOURS)
