"""Static props, in metres. Each is built at the origin, facing +x, and can be instanced many times."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.random import Generator
from panda3d import core
from shapely import affinity

from oavat_drivers.contract import Image
from oavat_drivers.simulation.figures import textures
from oavat_drivers.simulation.figures.meshes import attach_node, build_ellipsoid, build_loft, create_texture
from oavat_drivers.simulation.figures.vehicle import Car
from oavat_drivers.simulation.scenery import surfaces
from oavat_drivers.simulation.scenery.shapes import build_plane, build_prism, create_disc, create_rectangle
from oavat_drivers.simulation.solids import Solid

STOREY_HEIGHT_M = 3.2
IRON_COLOUR = (52, 56, 58)
BARK_COLOURS = [(96, 76, 58), (120, 108, 92)]
ROOF_COLOURS = [(150, 78, 58), (84, 88, 96), (118, 84, 68)]


class Prop:
    """A scene-graph node, and the solids that represent it in collisions, occlusion tests and shadows."""

    def __init__(self) -> None:
        self.node = core.NodePath("prop")
        self.solids: list[Solid] = []

    def add_block(
        self,
        footprint: shapely.Polygon,
        base: float,
        top: float,
        image: Image,
        tile_size: tuple[float, float] = (3.0, 3.0),
    ) -> None:
        """Add a vertical prism as both mesh and solid. `image` repeats every `tile_size` metres."""
        texture = create_texture(image, mipmaps=True)
        attach_node(self.node, build_prism(footprint, base, top, texture, tile_size))
        attach_node(self.node, build_plane(footprint, top, tile_size[0])).set_texture(texture)
        if base > 1:
            underside = attach_node(self.node, build_plane(footprint, base, tile_size[0]))
            underside.set_texture(texture)
            underside.set_attrib(core.CullFaceAttrib.make_reverse())
        self.solids.append(Solid(footprint, base, top))

    def add_extrusions(
        self,
        footprints_and_heights: Sequence[tuple[shapely.Polygon, float]],
        side_image: Image,
        top_image: Image,
        tile_size: tuple[float, float],
    ) -> None:
        """Add prisms that stand on the ground and share two textures. A footprint may be concave."""
        side_texture, top_texture = (create_texture(image, mipmaps=True) for image in (side_image, top_image))
        for footprint, height in footprints_and_heights:
            attach_node(self.node, build_prism(footprint, 0, height, side_texture, tile_size))
            attach_node(self.node, build_plane(footprint, height, tile_size[0])).set_texture(top_texture)
            is_convex = math.isclose(footprint.area, footprint.convex_hull.area)
            parts = [footprint] if is_convex else shapely.constrained_delaunay_triangles(footprint).geoms
            self.solids += [Solid(part, 0, height) for part in parts]

    def scale_to_height(self, height: float) -> "Prop":
        """Return a copy that is scaled uniformly about the origin to `height` metres."""
        prop, scale = Prop(), height / max(solid.top for solid in self.solids)
        self.node.copy_to(prop.node).set_scale(scale)
        prop.solids = [
            Solid(
                affinity.scale(solid.footprint, scale, scale, origin=(0, 0)),
                scale * solid.base,
                scale * solid.top,
            )
            for solid in self.solids
        ]
        return prop

    def add_foliage(self, leaves: Image, radius: float, x: float, y: float, z: float) -> None:
        """Add an ellipsoid of foliage. The darkest pixels of `leaves` become transparent."""
        transparent_mask = leaves[..., 1] < np.percentile(leaves[::8, ::8, 1], 22)
        foliage = attach_node(
            self.node, build_ellipsoid((radius, radius, radius * 0.85), leaves[:2, :2]), x, y, z
        )
        foliage.set_texture(
            create_texture(np.dstack([leaves, np.where(transparent_mask, 0, 255).astype(np.uint8)]))
        )
        foliage.set_transparency(core.TransparencyAttrib.M_binary)
        foliage.set_two_sided(True)
        self.solids.append(Solid(create_disc(radius * 0.9, x, y), max(z - radius * 0.8, 0), z + radius * 0.8))


def build_wall(rng: Generator, length: float, height: float, thickness: float = 0.3) -> Prop:
    """Build a masonry wall with a coping, along the x axis."""
    prop = Prop()
    prop.add_block(create_rectangle(length, thickness), 0, height - 0.1, surfaces.generate_masonry(rng))
    prop.add_block(
        create_rectangle(length + 0.08, thickness + 0.08), height - 0.1, height, _generate_stone_texture(rng)
    )
    return prop


def build_hedge(rng: Generator, length: float, height: float) -> Prop:
    prop = Prop()
    footprint = create_rectangle(length - 0.6, 0.3).buffer(0.3, quad_segs=2)
    prop.add_block(
        footprint, 0, height, surfaces.generate_leaves(rng, surfaces.FOLIAGE_COLOURS[:2]), (2.0, 2.0)
    )
    return prop


def build_house(rng: Generator, width: float, storey_count: int, *, has_shops: bool = False) -> Prop:
    """Build a house whose front, `width` wide, lies on the y axis. It extends 8 m towards -x."""
    prop, footprint, eaves_height = Prop(), create_rectangle(8, width, -4), storey_count * STOREY_HEIGHT_M
    wall_texture = (
        surfaces.generate_masonry(rng)
        if rng.random() < 0.45
        else surfaces.generate_smooth(rng, surfaces.PLASTER_COLOURS)
    )
    bay_size = (3.0, STOREY_HEIGHT_M)
    prop.add_block(
        footprint,
        0,
        STOREY_HEIGHT_M,
        surfaces.generate_facade(rng, wall_texture, is_shop=has_shops),
        bay_size,
    )
    prop.add_block(
        footprint, STOREY_HEIGHT_M, eaves_height, surfaces.generate_facade(rng, wall_texture), bay_size
    )
    prop.add_block(
        create_rectangle(8.5, width, -4), eaves_height, eaves_height + 0.25, _generate_stone_texture(rng)
    )
    if not has_shops:
        prop.add_block(create_rectangle(0.16, 1.9), 0, 2.6, _generate_stone_texture(rng))
        door = surfaces.generate_tiles(rng, [textures.sample_generic_colour(rng)], 1, 6, 0.6)
        prop.add_block(create_rectangle(0.2, 1.4), 0, 2.35, door, (1.4, 2.35))
    if rng.random() < 0.7:
        roof_base, roof_height = eaves_height + 0.25, rng.uniform(1.8, 3)
        roof_rings = [(0, 4.25, width / 2, 0.0), (roof_height, 0.01, width / 3, 0.0)]
        tiles = surfaces.generate_tiles(rng, ROOF_COLOURS, 16, 64, 0.7)
        attach_node(prop.node, build_loft(roof_rings, tiles, side_count=8, squareness=1), -4, 0, roof_base)
        prop.solids.append(
            Solid(create_rectangle(4, width * 0.8, -4), roof_base, roof_base + roof_height * 0.75)
        )
    return prop


def build_room_shell(rng: Generator, floor: shapely.Polygon, height: float) -> Prop:
    """Build a ceiling and four walls around the rectangle `floor`. Two walls have windows."""
    prop, plaster = Prop(), surfaces.generate_smooth(rng, surfaces.PLASTER_COLOURS)
    plaster[-40:] = surfaces.generate_tiles(rng, surfaces.WOOD_COLOURS, 1, 12, 0.7)[-40:]
    poster_wall = plaster.copy()
    poster_wall[90:160, 84:172] = IRON_COLOUR
    poster_wall[93:157, 88:168] = textures.draw_emblem(
        rng, 80, 64, textures.generate_pattern(rng, textures.sample_generic_colour(rng))
    )
    min_x, min_y, max_x, max_y = floor.bounds
    window_wall = surfaces.generate_facade(rng, plaster)
    for wall_bounds, image in (
        ((min_x - 1, min_y, min_x, max_y), poster_wall),
        ((max_x, min_y, max_x + 1, max_y), window_wall),
        ((min_x, min_y - 1, max_x, min_y), poster_wall),
        ((min_x, max_y, max_x, max_y + 1), window_wall),
    ):
        prop.add_block(shapely.box(*wall_bounds), 0, height, image, (3.8, height))
    panels = surfaces.generate_tiles(rng, [(204, 204, 200)], 4, 4, 0.8)
    panels[65:128, 97:160] = 255
    prop.add_block(floor, height, height + 0.3, panels)
    return prop


def build_bridge(rng: Generator, width: float) -> Prop:
    """Build a deck across the x axis, with a pier at each end."""
    prop = Prop()
    prop.add_block(create_rectangle(width, 16), 4.2, 4.8, _generate_stone_texture(rng))
    for y in (-7.5, 7.5):
        prop.add_block(create_rectangle(width, 1, 0, y), 0, 4.2, surfaces.generate_masonry(rng))
    return prop


def build_tree(rng: Generator) -> Prop:
    prop, trunk_height, leaves = Prop(), rng.uniform(3.2, 4.2), surfaces.generate_leaves(rng)
    trunk_footprint = create_disc(rng.uniform(0.14, 0.24))
    prop.add_block(
        trunk_footprint, 0, trunk_height + 1, surfaces.generate_rough(rng, BARK_COLOURS), (0.5, 3.0)
    )
    prop.add_foliage(leaves, rng.uniform(1.5, 1.9), 0, 0, trunk_height + 1.9)
    for angle in np.arange(4) * math.tau / 4 + rng.uniform(0, 1, 4):
        x, y = 1.2 * math.cos(angle), 1.2 * math.sin(angle)
        prop.add_foliage(leaves, rng.uniform(1.0, 1.4), x, y, trunk_height + rng.uniform(0.5, 1.3))
    return prop


def build_bush(rng: Generator) -> Prop:
    prop, leaves = Prop(), surfaces.generate_leaves(rng)[:128, :128]
    for x, y, radius in rng.uniform((-0.5, -0.5, 0.5), (0.5, 0.5, 0.85), (3, 3)):
        prop.add_foliage(leaves, radius, x, y, radius * 0.6)
    return prop


def build_planter(rng: Generator) -> Prop:
    prop, leaves = Prop(), surfaces.generate_leaves(rng, surfaces.GRASS_COLOURS)[:128, :128].copy()
    flower_colour = textures.sample_colour(rng, [(230, 150, 170), (240, 210, 70)])
    leaves[surfaces.generate_tileable_noise(rng, 32, 48, 128, 128) > 1.2] = flower_colour
    pot_texture = surfaces.generate_smooth(rng, surfaces.BRICK_COLOURS + surfaces.STONE_COLOURS)
    prop.add_block(create_disc(0.45), 0, 0.5, pot_texture)
    prop.add_foliage(leaves, 0.55, 0, 0, 0.85)
    return prop


def build_fountain(rng: Generator) -> Prop:
    prop, stone = Prop(), _generate_stone_texture(rng)
    prop.add_block(create_disc(1.7), 0, 0.5, surfaces.generate_masonry(rng))
    prop.add_block(create_disc(1.45), 0.5, 0.52, surfaces.generate_rough(rng, [(96, 150, 176)]))
    prop.add_block(create_disc(0.4), 0.5, 1.0, stone)
    prop.add_block(create_disc(0.85), 1.0, 1.2, stone)
    prop.add_block(create_disc(0.3), 1.2, 1.5, stone)
    return prop


def build_lamp(rng: Generator) -> Prop:
    prop, iron, height = Prop(), textures.fill_colour(IRON_COLOUR, 2), rng.uniform(3.4, 4.2)
    prop.add_block(create_disc(0.06), 0, height, iron)
    prop.add_block(create_disc(0.17), height, height + 0.35, textures.fill_colour((250, 244, 214), 2))
    prop.add_block(create_disc(0.25), height + 0.35, height + 0.42, iron)
    return prop


def build_litter_bin(rng: Generator) -> Prop:
    prop = Prop()
    prop.add_block(
        create_disc(0.27),
        0,
        0.85,
        surfaces.generate_smooth(rng, [(48, 92, 66), (50, 76, 128), textures.GREY]),
    )
    prop.add_block(create_disc(0.3), 0.85, 0.92, textures.fill_colour(IRON_COLOUR, 2))
    return prop


def build_bench(rng: Generator) -> Prop:
    prop, slats = Prop(), surfaces.generate_tiles(rng, surfaces.WOOD_COLOURS, 16, 1, 0.4)
    prop.add_block(create_rectangle(0.45, 1.7), 0.4, 0.47, slats, (2.0, 2.0))
    prop.add_block(create_rectangle(0.06, 1.7, -0.24), 0.55, 0.92, slats, (2.0, 2.0))
    for y in (-0.7, 0.7):
        prop.add_block(create_rectangle(0.5, 0.06, -0.03, y), 0, 0.56, textures.fill_colour(IRON_COLOUR, 2))
    return prop


def build_table(rng: Generator) -> Prop:
    """Build a round table with a stool on each side."""
    prop = Prop()
    wood = surfaces.generate_smooth(rng, surfaces.WOOD_COLOURS)
    seat = textures.fill_colour(textures.sample_generic_colour(rng), 2)
    prop.add_block(create_disc(0.55), 0.7, 0.75, wood)
    prop.add_block(create_disc(0.06), 0, 0.7, textures.fill_colour(IRON_COLOUR, 2))
    for y in (-0.85, 0.85):
        prop.add_block(create_disc(0.2, 0, y), 0, 0.45, seat)
    return prop


def build_sofa(rng: Generator) -> Prop:
    prop, cloth = Prop(), surfaces.generate_rough(rng, [textures.sample_generic_colour(rng)])
    prop.add_block(create_rectangle(0.85, 1.8), 0, 0.42, cloth)
    prop.add_block(create_rectangle(0.25, 2.2, -0.4), 0, 0.88, cloth)
    for y in (-1, 1):
        prop.add_block(create_rectangle(0.85, 0.2, 0.02, y), 0, 0.62, cloth)
    return prop


def build_bookcase(rng: Generator) -> Prop:
    prop = Prop()
    prop.add_block(create_rectangle(0.4, 1.8), 0, 2.0, surfaces.generate_bookshelves(rng), (1.8, 2.0))
    return prop


def build_parked_car(seed: int) -> Prop:
    prop, car = Prop(), Car(seed)
    attach_node(prop.node, car.node)
    prop.solids.append(Solid(create_rectangle(*car.size[:2]), 0, car.size[2]))
    return prop


def _generate_stone_texture(rng: Generator) -> Image:
    return surfaces.generate_smooth(rng, surfaces.STONE_COLOURS)
