"""Polygons and flat-faced meshes, with textures that repeat at a metric scale."""

from itertools import pairwise

import numpy as np
import shapely
from panda3d import core

from oavat_drivers.simulation.figures.meshes import build_mesh


def build_prism(
    footprint: shapely.Polygon, base: float, top: float, texture: core.Texture, tile_size: tuple[float, float]
) -> core.NodePath:
    """Build the vertical faces of `footprint`, extruded from `base` to `top`.

    `texture` covers about `tile_size` (width, height) metres, stretched to fit each face.
    """
    rings = shapely.get_rings(shapely.orient_polygons(shapely.remove_repeated_points(footprint)))
    points, normals, uvs = [], [], []
    for start, end in (edge for ring in rings for edge in pairwise(shapely.get_coordinates(ring))):
        length = np.linalg.norm(end - start)
        max_u = max(round(length / tile_size[0]), min(length / tile_size[0], 1))
        max_v = (top - base) / tile_size[1]
        points += [(*start, base), (*end, base), (*end, top), (*start, top)]
        normals += [((end[1] - start[1]) / length, (start[0] - end[0]) / length, 0)] * 4
        uvs += [(0, 0), (max_u, 0), (max_u, max_v), (0, max_v)]
    node = build_mesh(points, normals, uvs, np.arange(0, len(points), 4)[:, None] + (0, 1, 2, 0, 2, 3))
    node.set_texture(texture)
    return node


def build_plane(area: shapely.Geometry, height: float = 0.0, tile_size: float = 1.0) -> core.NodePath:
    """Build a horizontal, upward-facing mesh of `area`. Its texture repeats every `tile_size` metres."""
    triangles = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(area)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    points = np.column_stack([corners, np.full(len(corners), height)])
    return build_mesh(
        points, np.tile((0, 0, 1), (len(points), 1)), corners / tile_size, np.arange(len(points))
    )


def create_rectangle(length: float, width: float, x: float = 0.0, y: float = 0.0) -> shapely.Polygon:
    """Create a rectangle centred on (x, y), with `length` along x and `width` along y."""
    return shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)


def create_disc(radius: float, x: float = 0.0, y: float = 0.0) -> shapely.Polygon:
    """Create a regular polygon that approximates a circle centred on (x, y)."""
    return shapely.Point(x, y).buffer(radius, quad_segs=2 if radius < 0.5 else 5)
