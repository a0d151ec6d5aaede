"""The graph of flown positions, which gives the shortest flown path to the start or to any other node."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Annotated

from pydantic import Field

from oavat_drivers.geometry import Point, Pose
from oavat_skills.routes.position import Metres

Point3D = tuple[float, float, float]
"""A position (x, y, z) in the local frame, in metres."""
LocalPath = Annotated[tuple[tuple[Metres, Metres, Metres], ...], Field(max_length=100_000)]
"""A validated sequence of `Point3D`."""

ROOT_NODE = 0
SPACING_M = 0.25
LOOP_CLOSURE_DISTANCE_M = 0.4
"""No obstacle fits between two passes this close together, so they are connected."""
HOME_COLUMN_RADIUS_M = 0.8
"""A route that ends at home stops short by its arrival radius, and its last node by `SPACING_M` more."""
MAX_NODES_PER_UPDATE = 40
MAX_RELAXATIONS_PER_UPDATE = 200
FORBIDDEN_COST_FACTOR = 1000.0


class ReturnPath:
    """An undirected graph of flown positions, rooted at the first and indexed by a spatial hash grid.

    Nodes are integers. The column above the takeoff point counts as flown. An update takes bounded time.
    """

    def __init__(self) -> None:
        self.current_node: int | None = None
        """The node at the latest pose."""
        self._points: list[Point3D] = []
        self._neighbours: list[dict[int, float]] = []
        self._lengths: list[float] = []
        """An upper bound on each node's path length to the root, in metres."""
        self._relaxation_queue: list[tuple[float, int]] = []
        self._cells: defaultdict[tuple[int, int], list[int]] = defaultdict(list)

    @property
    def length(self) -> float:
        """Path length from the current position to the start, in metres."""
        return 0.0 if self.current_node is None else self._lengths[self.current_node]

    @property
    def points(self) -> list[Point3D]:
        """The path from the current position to the start."""
        return self.find_path(self.current_node, ROOT_NODE)

    @property
    def root_point(self) -> Point3D | None:
        """The first flown position, or None before the takeoff has ended."""
        return self._points[ROOT_NODE] if self._points else None

    def add_branch(self, path: Sequence[Point3D]) -> int:
        """Add a `path` from the root that an earlier flight has flown, and return its last node."""
        if not self._points:
            self.current_node = self._insert_node(path[0], 0.0)
        node = ROOT_NODE
        for end in path:
            start = self._points[node]
            for point in interpolate_points(start, end, math.ceil(math.dist(start, end) / SPACING_M)):
                node = self._connect_point(node, point)
        return node

    def add_pose(self, pose: Pose) -> None:
        """Extend the graph along a straight line to `pose`. A non-finite pose is ignored."""
        if not math.isfinite(pose.x + pose.y + pose.z):
            return
        position = (pose.x, pose.y, pose.z)
        if self.current_node is None:
            self.current_node = self._insert_node(position, 0.0)
            return
        start = self._points[self.current_node]
        step_count = min(int(math.dist(start, position) / SPACING_M), MAX_NODES_PER_UPDATE)
        for point in interpolate_points(start, position, step_count):
            self.current_node = self._connect_point(self.current_node, point)
        self._relax_lengths()

    def find_nearest_node(self, point: Point3D) -> tuple[int, float] | None:
        """Return the node that connects `point` best to the start, and the path length in metres."""
        lengths = {
            node: self._lengths[node] + distance for node, distance in self._iterate_adjacent_nodes(point)
        }
        return min(lengths.items(), key=lambda entry: entry[1], default=None)

    def find_path(
        self, start: int | None, goal: int | None, is_allowed: Callable[[Point], bool] | None = None
    ) -> list[Point3D]:
        """Return the points of the shortest path between two nodes, by A*. Empty if either is None.

        The path has as few points as possible for which `is_allowed` is false.
        """
        if start is None or goal is None:
            return []
        points, lengths = self._points, self._lengths
        costs, parents, closed_nodes = {start: 0.0}, dict[int, int](), set[int]()
        queue = [(0.0, start)]
        while (node := heapq.heappop(queue)[1]) != goal:
            if node in closed_nodes:
                continue
            closed_nodes.add(node)
            factor = FORBIDDEN_COST_FACTOR if is_allowed and not is_allowed(points[node][:2]) else 1.0
            for neighbour, distance in self._neighbours[node].items():
                cost = costs[node] + factor * distance
                if neighbour not in closed_nodes and cost < costs.get(neighbour, math.inf):
                    costs[neighbour], parents[neighbour] = cost, node
                    # The root is a landmark: by the triangle inequality, it bounds the remaining distance.
                    estimate = max(
                        math.dist(points[neighbour], points[goal]), abs(lengths[neighbour] - lengths[goal])
                    )
                    heapq.heappush(queue, (cost + estimate, neighbour))
        path = [goal]
        while path[-1] != start:
            path.append(parents[path[-1]])
        return [points[node] for node in reversed(path)]

    def _iterate_adjacent_nodes(self, point: Point3D) -> Iterator[tuple[int, float]]:
        """Yield each node that has a free straight line to `point`, with its distance in metres."""
        column, row = _get_grid_cell(point)
        for cell in product((column - 1, column, column + 1), (row - 1, row, row + 1)):
            for node in self._cells.get(cell, ()):
                if (distance := math.dist(self._points[node], point)) <= LOOP_CLOSURE_DISTANCE_M:
                    yield node, distance
        if self._points and math.dist(point[:2], self._points[ROOT_NODE][:2]) <= HOME_COLUMN_RADIUS_M:
            yield ROOT_NODE, math.dist(point, self._points[ROOT_NODE])

    def _connect_point(self, previous_node: int, point: Point3D) -> int:
        distances = dict(self._iterate_adjacent_nodes(point))
        # Reuse an equivalent node, so that memory does not grow while the drone circles.
        node = next((node for node, distance in distances.items() if distance < SPACING_M / 2), None)
        if node is None:
            node = self._insert_node(point, math.inf)
        else:
            distances = {}
        distances[previous_node] = math.dist(self._points[previous_node], self._points[node])
        for neighbour, distance in distances.items():
            self._neighbours[node][neighbour] = self._neighbours[neighbour][node] = distance
            self._lengths[node] = min(self._lengths[node], self._lengths[neighbour] + distance)
        heapq.heappush(self._relaxation_queue, (self._lengths[node], node))
        return node

    def _insert_node(self, point: Point3D, length: float) -> int:
        self._cells[_get_grid_cell(point)].append(len(self._points))
        self._points.append(point)
        self._neighbours.append({})
        self._lengths.append(length)
        return len(self._points) - 1

    def _relax_lengths(self) -> None:
        """Continue Dijkstra's algorithm from the nodes that a new connection brought nearer to the root."""
        for _ in range(MAX_RELAXATIONS_PER_UPDATE):
            if not self._relaxation_queue:
                return
            _, node = heapq.heappop(self._relaxation_queue)
            for neighbour, distance in self._neighbours[node].items():
                if (length := self._lengths[node] + distance) < self._lengths[neighbour] - SPACING_M:
                    self._lengths[neighbour] = length
                    heapq.heappush(self._relaxation_queue, (length, neighbour))


def interpolate_points(start: Point3D, end: Point3D, step_count: int) -> Iterator[Point3D]:
    """Yield `step_count` evenly spaced points from `start` (excluded) to `end`."""
    for step in range(1, step_count + 1):
        x, y, z = (a + step / step_count * (b - a) for a, b in zip(start, end, strict=True))
        yield x, y, z


def _get_grid_cell(point: Point3D) -> tuple[int, int]:
    return math.floor(point[0] / LOOP_CLOSURE_DISTANCE_M), math.floor(point[1] / LOOP_CLOSURE_DISTANCE_M)
