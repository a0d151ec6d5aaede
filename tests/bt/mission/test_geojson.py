"""Fences, zones, routes and positions from GeoJSON, as QGIS and geojson.io save it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pymap3d import enu2geodetic

from oavat_bt.errors import MissionError
from oavat_bt.mission import load, parse
from oavat_bt.mission.schema import build_mission_schema
from oavat_drivers.contract import GeoPose
from oavat_skills.routes.geodesy import local_to_geodetic

HOME_LAT, HOME_LON = 47.4, 8.5


def convert_to_lon_lat(points):
    """Convert nested [east, north] metres to GeoJSON coordinates."""
    if isinstance(points[0], list):
        return [convert_to_lon_lat(item) for item in points]
    lat, lon, _ = enu2geodetic(points[0], points[1], 0, HOME_LAT, HOME_LON, 0)
    return [float(lon), float(lat), *points[2:]]


def build_feature(name, geometry_type, points, **properties):
    geometry = {"type": geometry_type, "coordinates": convert_to_lon_lat(points)}
    return {"type": "Feature", "properties": {"name": name, **properties}, "geometry": geometry}


def build_square(east, north, half_side):
    corners = [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    return [[east + half_side * x, north + half_side * y] for x, y in corners]


def build_collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members}, indent=1)


HOME = build_feature("home", "Point", [0, 0], heading=90)
SITE = build_collection(
    HOME,
    build_feature(
        "Fence", "MultiPolygon", [[build_square(0, 0, 20), build_square(-10, -10, 2)]], height=None
    ),
    build_feature("shed", "Polygon", [build_square(10, 10, 2)], kind="building"),
    build_feature("barn", "Polygon", [build_square(-10, 10, 2)], kind="building"),
    build_feature("round", "MultiLineString", [[[5, 0], [5, 5]], [[5, 5], [0, 5]]], height=2, hold=None),
    build_feature("gate", "Point", [3, -4]),
    {"type": "Feature", "properties": None, "geometry": None},
    crs={"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}},
)
MISSION = {
    "safety": {
        "fence": {"area": {"within": ["site.geojson#fence"], "without": ["site.geojson#kind=building"]}}
    },
    "tree": [{"patrol": "site.geojson#round"}, {"goto": "site.geojson#gate"}],
}


def round_route(route):
    return [(round(x, 2), round(y, 2)) for x, y in route]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_file_gives_the_home_the_fence_and_the_routes(write_file, encoding):
    write_file(SITE.replace("\n", "\r\n").encode(encoding), "site.geojson")
    mission = load(write_file(json.dumps(MISSION)))
    assert (mission.home.lat, mission.home.heading) == (pytest.approx(HOME_LAT), 90)
    assert [round_route(route) for route in mission.routes] == [[(5, 0), (5, 5), (0, 5)], [(3, -4)]]
    assert [waypoint.height for waypoint in mission.tree.children[0].waypoints] == [2, 2, 2]
    fence = mission.safety.fence.area
    assert fence.shape.area == pytest.approx(40**2 - 3 * 4**2, abs=0.1)
    assert not any(map(fence.contains, [(10, 10), (-10, 10), (-10, -10)]))


def test_mission_data_needs_no_file_and_matches_the_schema(write_file, tmp_path):
    write_file(SITE, "site.geojson")
    data = MISSION | {"home": "site.geojson#home"}
    Draft202012Validator(build_mission_schema()).validate(data)
    mission = parse(data)
    (tmp_path / "site.geojson").unlink()
    assert parse(mission.data).safety.fence.area.shape == mission.safety.fence.area.shape


def test_included_file_resolves_a_reference_beside_itself(write_file):
    write_file(SITE, "yard/site.geojson")
    write_file("tree: {goto: site.geojson#gate}", "yard/tree.yaml")
    assert round_route(load(write_file("include: yard/tree.yaml")).routes[0]) == [(3, -4)]


@pytest.mark.parametrize(
    ("features", "expected_route"),
    [
        ([build_feature("a", "Point", [1, 2]), build_feature("b", "Point", [3, 4])], [(1, 2), (3, 4)]),
        (
            [build_feature("a", "Polygon", [[[1, 0], [2, 0], [2, 1], [1, 0]]])],
            [(1, 0), (2, 0), (2, 1), (1, 0)],
        ),
    ],
)
def test_route_from_points_or_an_outline(write_file, features, expected_route):
    write_file(build_collection(HOME, *features), "map.geojson")
    assert round_route(parse({"tree": {"patrol": "map.geojson"}}).routes[0]) == expected_route


def test_unused_altitudes_are_noted(write_file):
    write_file(build_collection(HOME, build_feature("a", "LineString", [[1, 2, 440], [3, 4]])), "m.geojson")
    [note] = parse({"tree": {"patrol": "m.geojson"}}).notes
    assert note.startswith("m.geojson, feature 2 ('a'): altitudes are not used")


BOW_TIE = build_feature("a", "Polygon", [[[0, 0], [4, 4], [4, 0], [0, 4], [0, 0]]])
SEPARATE_LINES = build_feature("a", "MultiLineString", [[[0, 0], [1, 0]], [[2, 0], [3, 0]]])


@pytest.mark.parametrize(
    ("node", "content", "expected_message"),
    [
        ("patrol: site.geojson#rond", SITE, "no feature whose name is 'rond'. Did you mean 'round'?"),
        ("inside: site.geojson", SITE, "expected one polygon, but got 3. Select one by its `name`"),
        ("inside: site.geojson#gate", SITE, "site.geojson#gate: expected one polygon, but got 0"),
        ("goto: site.geojson#round", SITE, "expected one point, but got 0"),
        ("goto: other.geojson", SITE, "other.geojson' does not exist"),
        ("inside: site.geojson", build_collection(HOME, BOW_TIE), "feature 2 ('a'): invalid polygon (Self-"),
        ("patrol: site.geojson", build_collection(HOME, SEPARATE_LINES), "has 2 separate parts"),
        ("inside: site.geojson", '{"type": "Point",\n"coordinates": [1, 2],}', "line 2: this is not JSON"),
        ("goto: site.geojson", '{"type": "Point", "coordinates": [8, 47]}', "Add `home: {lat"),
        ("goto: site.geojson", '{"type": "Point", "coordinates": [465000, 5250000]}', "EPSG:4326"),
        ("goto: site.geojson", '{"type": "Point", "coordinates": [NaN, 1]}', "[longitude, latitude]"),
        ("goto: site.geojson", '{"type": "LineString", "coordinates": [[1, 2]]}', "too few vertices"),
        ("goto: site.geojson", build_collection(crs={"properties": {"name": "EPSG::3857"}}), "has the CRS"),
        ("goto: site.geojson", "[" * 40_000, "nested too deeply"),
        (
            "goto: site.geojson",
            json.dumps({"type": "MultiPoint", "coordinates": [[1, 2]] * 50_001}),
            "50,000",
        ),
        (
            "patrol: site.geojson",
            build_collection(HOME, build_feature("a", "LineString", [[0, 0], [900, 0]])),
            "site.geojson, feature 2 ('a'), vertex 2: [900, 0] is 900.0 m from home, outside the fence",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_input_names_the_line_and_the_cause(
    write_file, get_problems, node, content, expected_message
):
    write_file(content, "site.geojson")
    [problem] = get_problems(f"tree:\n  - takeoff\n  - {node}")
    assert problem.startswith("m.yaml:3: ") and expected_message in problem


JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["Polygon", "Feature", "GeometryCollection"]),
    lambda values: st.lists(values, max_size=4) | st.dictionaries(st.sampled_from(["type", "name"]), values),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(key=st.sampled_from(["type", "coordinates", "properties", "geometry", "id"]), value=JSON_VALUES)
def test_any_corrupted_member_is_read_or_refused_with_a_message(tmp_path_factory, key, value):
    feature = build_feature("a", "Polygon", [build_square(0, 0, 5)])
    (feature["geometry"] if key in feature["geometry"] else feature)[key] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed.geojson"
    path.write_text(build_collection(HOME, feature))
    try:
        assert parse({"tree": {"inside": str(path)}}).tree.area.shape.area == pytest.approx(100, abs=0.1)
    except MissionError as error:
        assert "fuzzed.geojson" in str(error)


@pytest.mark.parametrize("heading", [0, 37, -120])
def test_local_to_geodetic_inverts_the_missions_conversion(heading):
    lat, lon = local_to_geodetic((12.0, -7.0), GeoPose(HOME_LAT, HOME_LON, heading))
    home = {"lat": HOME_LAT, "lon": HOME_LON, "heading": heading}
    mission = parse({"home": home, "tree": {"goto": {"to": {"lat": lat, "lon": lon}}}})
    assert mission.routes[0][0] == pytest.approx((12, -7), abs=0.005)
