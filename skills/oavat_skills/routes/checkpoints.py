"""The progress of unfinished routes, and the shortest known paths from there to home and back."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from oavat_skills.context import Context
from oavat_skills.routes.return_path import ROOT_NODE, SPACING_M, Point3D, interpolate_points
from oavat_skills.routes.route_follower import RouteFollower, simplify_path

MIN_SHORTCUT_SAVING_M = 2.0
"""Legs that are planned but not yet flown are used only if they save at least this distance."""
MAX_SHORTCUT_SAMPLE_COUNT = 4000
"""Bounds the time of one search, and so the length of a shortcut, to about 1 km."""


@dataclass(frozen=True)
class Checkpoint:
    """The latest position of the drone on a route, and its node in `context.return_path`."""

    position: Point3D
    node: int | None
    follower: RouteFollower | None
    """Holds the remaining legs. None if the next leg was blocked."""


def get_checkpoints(context: Context) -> dict[Hashable, Checkpoint]:
    """Return the checkpoint of each unfinished route, by skill."""
    return context.get_shared_state(Checkpoint, dict)


def find_flown_path(context: Context, goal_node: int | None = ROOT_NODE) -> list[Point3D]:
    """Return the shortest flown path from the drone to `goal_node`, inside the fence if there is one."""
    return _find_path(context, context.return_path.current_node, goal_node)


def find_outbound_path(context: Context, goal_node: int | None) -> tuple[Point3D, ...]:
    """Return the corners of the shortest flown path from the takeoff point to `goal_node`."""
    return tuple(simplify_path(_find_path(context, goal_node, ROOT_NODE)[::-1]))


def find_shortcut_home(context: Context) -> list[Point3D] | None:
    """Return a path home along the remaining legs of an interrupted route, if that is shorter.

    The mission declares those legs to be free, and they are validated against the fence.
    """
    best_path, max_length_m = None, context.return_path.length - MIN_SHORTCUT_SAVING_M
    for checkpoint in get_checkpoints(context).values():
        path = find_flown_path(context, checkpoint.node)
        length_m, junction = _compute_length(path), None
        for point in islice(_sample_remaining_legs(checkpoint), MAX_SHORTCUT_SAMPLE_COUNT):
            length_m += math.dist(path[-1], point) if path else math.inf
            if length_m >= max_length_m or (context.fence and not context.fence.contains(point[:2])):
                break
            path.append(point)
            nearest = context.return_path.find_nearest_node(point)
            if nearest and length_m + nearest[1] < max_length_m:
                max_length_m, junction = length_m + nearest[1], (len(path), nearest[0])
        if junction:
            best_path = path[: junction[0]] + _find_path(context, junction[1], ROOT_NODE)
    return best_path


def _find_path(context: Context, start_node: int | None, goal_node: int | None) -> list[Point3D]:
    def is_inside_fence(point: tuple[float, float]) -> bool:
        is_inside_area = context.fence is None or context.fence.contains(point)
        return is_inside_area and math.hypot(*point) <= context.vehicle.fence_radius

    return context.return_path.find_path(start_node, goal_node, is_inside_fence)


def _sample_remaining_legs(checkpoint: Checkpoint) -> Iterator[Point3D]:
    if checkpoint.follower:
        for start, end in pairwise(checkpoint.follower.iterate_remaining_points(checkpoint.position)):
            yield from interpolate_points(start, end, max(math.ceil(math.dist(start, end) / SPACING_M), 1))


def _compute_length(path: list[Point3D]) -> float:
    return sum(math.dist(start, end) for start, end in pairwise(path))
