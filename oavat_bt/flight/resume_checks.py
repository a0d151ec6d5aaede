"""Checks that a mission is still the one whose progress was saved."""

import math
import re
from collections.abc import Iterator
from itertools import zip_longest

import shapely

from oavat_bt.errors import EventError, MissionError, Problem
from oavat_bt.flight.saved_state import NodeDefinition, RouteDefinition, SavedState
from oavat_bt.flight.tree import TreeRunner
from oavat_bt.mission import Mission
from oavat_skills.motion.resumable import RouteSkill
from oavat_skills.routes.position import format_point

WAYPOINT_TOLERANCE_M = 0.01
FENCE_TOLERANCE_M = 1.0
"""A flown path may overshoot the fence by this distance."""
NUMBER_PATTERN = re.compile(r"-?[\d.]+")


def describe_nodes(tree: TreeRunner) -> tuple[NodeDefinition, ...]:
    """Return the definition of each node of `tree`, in pre-order."""
    definitions = []
    for node, outline_node in zip(tree.nodes, tree.outline, strict=True):
        route = None
        if isinstance(node, RouteSkill):
            waypoints = tuple((*each.at, each.height or node.options.height) for each in node.waypoints)
            route = RouteDefinition(
                waypoints=waypoints, laps=None if math.isinf(node.laps) else int(node.laps)
            )
        definitions.append(NodeDefinition(name=outline_node.name, depth=outline_node.depth, route=route))
    return tuple(definitions)


def validate_resumable(state: SavedState, mission: Mission, tree: TreeRunner) -> None:
    """Raise `MissionError`, with each cause, unless `mission` and its `tree` can continue from `state`."""
    if state.is_finished:
        raise MissionError("Cannot resume: the saved run completed its mission. Start a new run.")
    causes = [
        *_list_frame_changes(state, mission),
        *_list_tree_changes(state.nodes, describe_nodes(tree)),
    ] or list(_list_progress_defects(state, mission))
    if causes:
        raise MissionError(Problem(f"Cannot resume: {cause}.") for cause in causes)


def _list_frame_changes(state: SavedState, mission: Mission) -> Iterator[str]:
    if state.driver != mission.driver_name:
        yield f"the driver was '{state.driver}', and is now '{mission.driver_name}'"
    if state.home and mission.home and state.home.model_dump() != mission.home.model_dump():
        yield f"`home` was {state.home}, and is now {mission.home}"


def _list_tree_changes(
    saved_nodes: tuple[NodeDefinition, ...], nodes: tuple[NodeDefinition, ...]
) -> Iterator[str]:
    for number, (saved, node) in enumerate(zip_longest(saved_nodes, nodes), start=1):
        if not (saved and node and _get_structure_key(saved) == _get_structure_key(node)):
            was, now = (
                f"'{each.name}' at depth {each.depth}" if each else "absent" for each in (saved, node)
            )
            yield f"the tree has changed. Node {number} of `oavat render` was {was}, and is now {now}"
            return
        if saved.route and node.route and (change := _describe_route_change(saved.route, node.route)):
            yield f"the route of '{saved.name}' has changed. {change}"


def _get_structure_key(node: NodeDefinition) -> tuple[str, int, bool]:
    """Numbers in a name are options that may change, such as the duration of a `hover`."""
    return NUMBER_PATTERN.sub("", node.name), node.depth, node.route is None


def _describe_route_change(saved: RouteDefinition, route: RouteDefinition) -> str | None:
    if len(saved.waypoints) != len(route.waypoints):
        return f"It had {len(saved.waypoints)} waypoints, and now has {len(route.waypoints)}"
    for number, pair in enumerate(zip(saved.waypoints, route.waypoints, strict=True), start=1):
        if math.dist(*((x, y, height or 0.0) for x, y, height in pair)) > WAYPOINT_TOLERANCE_M:
            was, now = (f"[{', '.join(f'{round(v, 2):g}' for v in each if v is not None)}]" for each in pair)
            return f"Waypoint {number} was {was}, and is now {now}"
    if saved.laps != route.laps:
        return f"`laps` was {saved.laps or 'forever'}, and is now {route.laps or 'forever'}"
    return None


def _list_progress_defects(state: SavedState, mission: Mission) -> Iterator[str]:
    """Yield the references to nodes that do not exist, and the flown paths that the fence now forbids."""
    paths = [progress.path for progress in state.route_progress.values()]
    if point := state.resume_point:
        paths.append(point.path)
        if (index := max([point.leaf, *point.iteration_counts, *point.exhausted_nodes])) >= len(state.nodes):
            yield f"the saved state is damaged. It names node index {index}, of {len(state.nodes)} nodes"
    for index, progress in state.route_progress.items():
        route = state.nodes[index].route if index < len(state.nodes) else None
        if not route or progress.reached_count >= len(route.waypoints) * (route.laps or math.inf):
            yield f"the saved state is damaged. Node index {index} has no such route progress"
    for event in state.current_events:
        try:
            mission.validate_event(event.type, event.values)
        except EventError as error:
            yield f"the saved event is no longer valid. {str(error).rstrip('.')}"
    vehicle, area = mission.vehicle, mission.safety.fence.area
    permitted_shape = area and area.shape.buffer(FENCE_TOLERANCE_M)
    for x, y, height in (position for path in paths for position in path):
        excess_m = max(math.hypot(x, y) - vehicle.fence_radius, height - vehicle.ceiling)
        if excess_m > FENCE_TOLERANCE_M or (area and not shapely.intersects_xy(permitted_shape, x, y)):
            yield (
                f"the saved path passes {format_point((x, y))} at a height of {height:.1f} m, "
                "which is outside the fence"
            )
            return
