"""Areas, coverage paths and return paths."""

import math

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from oavat_drivers.geometry import Pose, rotate_vector
from oavat_skills.area import Area
from oavat_skills.routes.coverage import plan_coverage_path
from oavat_skills.routes.return_path import HOME_COLUMN_RADIUS_M, LOOP_CLOSURE_DISTANCE_M, ReturnPath

STAR_POLYGONS = st.lists(st.integers(8, 25), min_size=4, max_size=9).map(
    lambda radii: [rotate_vector((radius, 0), math.tau * k / len(radii)) for k, radius in enumerate(radii)]
)


def test_area_intersects_within_and_subtracts_without():
    area = Area.model_validate(
        {"radius": 10, "within": [[[0, -20], [20, 0], [0, 20]]], "without": [{"centre": [5, 0], "radius": 1}]}
    )
    assert [area.contains(p) for p in [(2, 2), (-2, 2), (5, 0.5), (11, 0)]] == [True, False, False, False]
    assert len(area.boundary_rings) == 2


@given(STAR_POLYGONS, st.booleans(), st.floats(1, 5))
@settings(max_examples=60)
def test_coverage_path_covers_the_area_and_stays_inside_it(vertices, has_hole, spacing):
    shape = Area.model_validate({"polygon": vertices, "without": [{"radius": 3}] if has_hole else []}).shape
    line = shapely.LineString(plan_coverage_path(shape, spacing))
    assert shape.covers(line)
    assert line.buffer(spacing / 2 + 0.01).covers(shape.buffer(-spacing / 2 - 0.6))


def test_coverage_lanes_run_along_the_long_side_from_the_near_end():
    points = plan_coverage_path(shapely.box(2, 2, 7, 42), 2)
    assert len(points) == 4
    assert points[0][1] == pytest.approx(2.5)


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6), st.integers(1, 2)), min_size=1, max_size=8))
@settings(max_examples=40)
def test_return_path_stays_on_the_flown_path_and_is_no_longer(vertices):
    path = shapely.segmentize(shapely.LineString([(0.5, 0.5, 1), *vertices]), 0.3)
    return_path = ReturnPath()
    for point in path.coords:
        return_path.add_pose(Pose(*point))
    return_line = shapely.LineString([path.coords[-1], *return_path.points])
    assert return_path.points[-1] == (0.5, 0.5, 1)
    home_column = shapely.Point(0.5, 0.5).buffer(HOME_COLUMN_RADIUS_M + 0.01)
    assert (path.buffer(LOOP_CLOSURE_DISTANCE_M / 2) | home_column).covers(return_line)
    assert return_line.length <= path.length + 0.3


def test_return_path_does_not_close_loops_across_heights():
    return_path = ReturnPath()
    for point in [(0, 0, 1), (5, 0, 1), (5, 0, 3), (1, 0, 3)]:
        return_path.add_pose(Pose(*point))
    assert return_path.length == pytest.approx(11, abs=0.5)
    return_path.add_pose(Pose(0, 0, 3))
    assert return_path.length == pytest.approx(2, abs=0.1)


def test_closing_a_loop_shortens_the_path_from_its_earlier_points():
    return_path = ReturnPath()
    for point in [(0, 0), (8, 0), (8, 8), (0, 8), (0, 0), (8, 0), (8, 8), (0, 8)]:
        return_path.add_pose(Pose(*point, 1))
    assert return_path.length == pytest.approx(8, abs=0.5)
    assert shapely.LineString(return_path.points).length == pytest.approx(8, abs=0.5)
    detour = return_path.find_path(return_path.current_node, 0, lambda point: math.dist(point, (0, 4)) > 1)
    assert shapely.LineString(detour).length == pytest.approx(24, abs=0.5)


def test_circling_keeps_the_return_path_short():
    return_path = ReturnPath()
    for step in range(3000):
        return_path.add_pose(Pose(*rotate_vector((3, 0), step / 10), 1))
    assert return_path.length < 3 * math.pi + 0.5


def test_lap_that_ends_just_short_of_home_is_not_retraced():
    return_path = ReturnPath()
    for x, y in [(0, 0), (8, 0), (8, 8), (0, 8), (0, 0.55)]:
        return_path.add_pose(Pose(x, y, 6.0))
    assert return_path.length < 1
