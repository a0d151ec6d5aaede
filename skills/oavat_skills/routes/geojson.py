"""A reader of GeoJSON (RFC 7946), and the conversion of its features to areas, routes and positions.

A mission refers to features as `FILE.geojson`, `FILE.geojson#NAME` or `FILE.geojson#PROPERTY=VALUE`.
"""

import re
import reprlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic import TypeAdapter, ValidationError, ValidationInfo

from oavat_drivers.geometry import Point
from oavat_drivers.options import InputPath
from oavat_skills.routes.geodesy import GeoReference, Home, InvalidHomeError, LatLon, geodetic_to_local
from oavat_skills.routes.input_files import get_plan_findings, parse_json, read_size_limited_file
from oavat_skills.spelling import format_suggestion

MAX_FEATURE_COUNT = 5_000
MAX_ARRAY_COUNT = 50_000
"""Each vertex is one JSON array, so this bounds their number before any is parsed."""
REFERENCE_PATTERN = re.compile(r"(?P<file>.*?\.(?:geojson|json(?=#)))(?:#(?P<selector>.*))?", re.I | re.S)
WGS84_CRS_PATTERN = re.compile(r".*(CRS:?84h?|EPSG\D+(?:[\d.]+\D+)?(4326|4979))", re.I)
COORDINATE_DEPTHS = {
    "Point": 0,
    "MultiPoint": 1,
    "LineString": 1,
    "MultiLineString": 2,
    "Polygon": 2,
    "MultiPolygon": 3,
}
"""The number of lists round each position, by geometry type."""
HOME_FEATURE_NAME = "home"
WAYPOINT_PROPERTIES = ("height", "speed", "hold")
REPROJECTION_HINT = "Export the layer with the CRS EPSG:4326 (WGS 84)."


@dataclass(frozen=True)
class Feature:
    """One GeoJSON feature."""

    label: str
    """The file name and the feature's number and name, for error messages."""
    name: str | None
    """The `name` property, or else the feature's id."""
    properties: dict[str, Any]
    """With lower-case keys, and without the null values that QGIS writes for empty attributes."""
    geometry: Any
    """A two-dimensional shapely geometry, with the longitude as x and the latitude as y. May be empty."""
    has_altitudes: bool = False
    """Whether the file gives a non-zero third coordinate, which `geometry` omits."""

    def to_local(self, info: ValidationInfo) -> Any:
        """Return the geometry in the local frame of the mission's `home`."""

        def convert_vertices(vertices: Any) -> Any:
            points = [geodetic_to_local(LatLon(lat=lat, lon=lon), info) for lon, lat in vertices.tolist()]
            return np.reshape(points, (-1, 2))

        try:
            return shapely.transform(self.geometry, convert_vertices)
        except InvalidHomeError:
            raise
        except ValueError as error:
            raise ValueError(f"{self.label}: {error}") from None


def is_geojson_reference(value: Any) -> bool:
    return isinstance(value, str) and REFERENCE_PATTERN.fullmatch(value) is not None


def split_reference(reference: str) -> tuple[str, str]:
    """Return the file name, and the selector that follows `#` or an empty string."""
    match = REFERENCE_PATTERN.fullmatch(reference)
    return (match["file"], match["selector"] or "") if match else (reference, "")


def read_geojson(path: Path) -> tuple[Feature, ...]:
    """Read a FeatureCollection, a Feature or a geometry. Raises ValueError, with the file name and cause."""
    content = read_size_limited_file(path)
    if content.count(b"[") > MAX_ARRAY_COUNT:
        raise ValueError(f"{path.name} has more than the limit of {MAX_ARRAY_COUNT:,} vertices and lists")
    document = parse_json(path.name, content)
    if not isinstance(document, dict) or not isinstance(document.get("type"), str):
        raise ValueError(f"{path.name} is not GeoJSON: expected an object with a `type`")
    _check_crs(path.name, document.get("crs"))
    if document["type"] == "FeatureCollection":
        entries = document.get("features")
    else:
        entries = [document if document["type"] == "Feature" else {"geometry": document}]
    if not isinstance(entries, list):
        raise ValueError(f"{path.name}: `features` is {reprlib.repr(entries)}; expected a list")
    if len(entries) > MAX_FEATURE_COUNT:
        raise ValueError(f"{path.name} has {len(entries):,} features; the limit is {MAX_FEATURE_COUNT:,}")
    return tuple(
        _parse_feature(f"{path.name}, feature {number}", entry)
        for number, entry in enumerate(entries, start=1)
    )


def select_features(reference: str, info: ValidationInfo) -> tuple[Feature, ...]:
    """Return the features that an option refers to. The file's `home` stands in for a missing one."""
    context = info.context or {}
    features = _read_referenced_file(reference, context)
    geo_reference: GeoReference = context.get("geo_reference", GeoReference())
    if geo_reference.home is None and (home_features := list(filter(_is_home, features))):
        geo_reference.home = _convert_to_home(reference, home_features)
    return _filter_features(reference, features)


def read_home(reference: str, context: dict[str, Any]) -> Home:
    """Return the point that `reference` selects, by default the one named `home`, with its `heading`."""
    file_name, selector = split_reference(reference)
    reference = f"{file_name}#{selector or HOME_FEATURE_NAME}"
    return _convert_to_home(reference, _filter_features(reference, _read_referenced_file(reference, context)))


def read_position(reference: str, info: ValidationInfo) -> Point:
    """Return the one point that `reference` selects, in the local frame."""
    feature = _require_single(reference, _filter_by_type(select_features(reference, info), "Point"), "point")
    point = _require_single(reference, list(_iterate_parts(feature.to_local(info), "Point")), "point")
    return point.x, point.y


def read_area(reference: str, info: ValidationInfo) -> dict[str, Any]:
    """Return the union of the polygons that `reference` selects, as the options of an `Area`."""
    features = _filter_by_type(select_features(reference, info), "Polygon")
    has_distinct_names = len({feature.name for feature in features}) > 1
    if not features or (has_distinct_names and not split_reference(reference)[1]):
        _require_single(reference, features, "polygon")
    parts = []
    for feature in features:
        for polygon in _iterate_parts(feature.geometry, "Polygon"):
            if not polygon.is_valid:
                raise ValueError(f"{feature.label}: invalid polygon ({shapely.is_valid_reason(polygon)})")
        parts += [
            {"polygon": polygon.exterior.coords[:-1]}
            | ({"without": [ring.coords[:-1] for ring in polygon.interiors]} if polygon.interiors else {})
            for polygon in _iterate_parts(feature.to_local(info), "Polygon")
        ]
    return parts[0] if len(parts) == 1 else {"parts": parts}


def read_route(reference: str, info: ValidationInfo) -> list[tuple[str, dict[str, Any]]]:
    """Return the source location and the options of each waypoint of a line, an outline or some points."""
    features = select_features(reference, info)
    lines, polygons = _filter_by_type(features, "LineString"), _filter_by_type(features, "Polygon")
    points = _filter_by_type(features, "Point")
    has_waypoints = not all(map(_is_home, points))
    if lines or not (points or polygons):
        route_features = [_require_single(reference, lines, "line")]
    elif polygons:
        route_features = [_require_single(reference, polygons + points * has_waypoints, "route")]
    else:
        route_features = points if len(points) == 1 else [point for point in points if not _is_home(point)]
    waypoints = []
    for feature in route_features:
        options = {key: feature.properties[key] for key in WAYPOINT_PROPERTIES if key in feature.properties}
        if feature.has_altitudes and "height" not in options and (findings := get_plan_findings(info)):
            findings.notes.append(f"{feature.label}: altitudes are not used. Give it a `height` property.")
        vertices = _list_route_vertices(feature, feature.to_local(info))
        waypoints += [
            (feature.label + (f", vertex {number}" if len(vertices) > 1 else ""), {"at": vertex, **options})
            for number, vertex in enumerate(vertices, start=1)
        ]
    return waypoints


def _list_route_vertices(feature: Feature, geometry: Any) -> list[Point]:
    paths = list(_iterate_parts(geometry, "LineString")) or [
        polygon.exterior for polygon in _iterate_parts(geometry, "Polygon")
    ]
    if len(paths) > 1:
        paths = list(shapely.get_parts(shapely.line_merge(shapely.MultiLineString(paths), directed=True)))
    if len(paths) > 1:
        raise ValueError(f"{feature.label} has {len(paths)} separate parts; expected one continuous route")
    return [(x, y) for x, y in shapely.get_coordinates(paths or geometry).tolist()]


def _read_referenced_file(reference: str, context: dict[str, Any]) -> tuple[Feature, ...]:
    try:
        path = TypeAdapter[Path](InputPath).validate_python(split_reference(reference)[0], context=context)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    features_by_path: dict[Path, tuple[Feature, ...]] = context.setdefault("geojson_files", {})
    if path not in features_by_path:
        features_by_path[path] = read_geojson(path)
    return features_by_path[path]


def _filter_features(reference: str, features: Sequence[Feature]) -> tuple[Feature, ...]:
    file_name, selector = split_reference(reference)
    if not selector:
        return tuple(features)
    key, expected_value = selector.split("=", 1) if "=" in selector else ("name", selector)
    values = [feature.name if key == "name" else feature.properties.get(key.lower()) for feature in features]
    selected_features = tuple(
        feature
        for feature, value in zip(features, values, strict=True)
        if value is not None and str(value).strip().casefold() == expected_value.casefold()
    )
    if not selected_features:
        choices = list(dict.fromkeys(str(value) for value in values if value is not None))
        hint = format_suggestion(expected_value, choices) if choices else f"No feature has a `{key}`."
        raise ValueError(f"{Path(file_name).name} has no feature whose {key} is {expected_value!r}. {hint}")
    return selected_features


def _filter_by_type(features: Sequence[Feature], geometry_type: str) -> list[Feature]:
    return [feature for feature in features if any(_iterate_parts(feature.geometry, geometry_type))]


def _iterate_parts(geometry: Any, geometry_type: str) -> Iterator[Any]:
    """Yield the non-empty simple geometries of `geometry_type` in a simple or a multi-part geometry."""
    for part in shapely.get_parts(shapely.get_parts(geometry)):
        if part.geom_type == geometry_type and not part.is_empty:
            yield part


def _require_single(reference: str, items: Sequence[Any], description: str) -> Any:
    if len(items) == 1:
        return items[0]
    file_name, selector = split_reference(reference)
    subject = Path(file_name).name + (f"#{selector}" if selector else "")
    names = [item.name for item in items if isinstance(item, Feature) and item.name]
    hint = f" Select one by its `name`, such as {Path(file_name).name}#{names[0] if names else 'NAME'}."
    raise ValueError(f"{subject}: expected one {description}, but got {len(items)}.{hint if items else ''}")


def _is_home(feature: Feature) -> bool:
    is_named_home = (feature.name or "").strip().casefold() == HOME_FEATURE_NAME
    return is_named_home and any(_iterate_parts(feature.geometry, "Point"))


def _convert_to_home(reference: str, features: Sequence[Feature]) -> Home:
    feature = _require_single(reference, _filter_by_type(features, "Point"), "home point")
    point = _require_single(reference, list(_iterate_parts(feature.geometry, "Point")), "home point")
    options = {key: value for key, value in feature.properties.items() if key == "heading"}
    try:
        return Home(lat=point.y, lon=point.x, **options)
    except ValidationError:
        heading = reprlib.repr(options["heading"])
        raise ValueError(f"{feature.label}: `heading` is {heading}; expected -360 to 360 degrees") from None


def _check_crs(file_name: str, crs: Any) -> None:
    """Refuse a `crs` member other than WGS 84. RFC 7946 removed that member, but QGIS writes it."""
    properties = crs.get("properties") if isinstance(crs, dict) else None
    name = str(properties.get("name", properties) if isinstance(properties, dict) else crs)[:80]
    if crs is not None and not WGS84_CRS_PATTERN.fullmatch(name):
        raise ValueError(f"{file_name} has the CRS {name!r}. {REPROJECTION_HINT}")


def _parse_feature(label: str, entry: Any) -> Feature:
    if not isinstance(entry, dict) or "geometry" not in entry:
        raise ValueError(f"{label}: expected an object with a `geometry`, but got {reprlib.repr(entry)}")
    if not isinstance(raw_properties := entry.get("properties") or {}, dict):
        raise ValueError(f"{label}: `properties` is {reprlib.repr(raw_properties)}; expected an object")
    properties = {key.lower(): value for key, value in raw_properties.items() if value not in (None, "")}
    name = properties.get("name", entry.get("id", properties.get("id")))
    label += "" if name is None else f" ({reprlib.repr(name)})"
    try:
        geometry = _parse_geometry(entry["geometry"])
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    has_altitudes = bool(np.nan_to_num(shapely.get_coordinates(geometry, include_z=True)[:, 2]).any())
    return Feature(
        label, None if name is None else str(name), properties, shapely.force_2d(geometry), has_altitudes
    )


def _parse_geometry(data: Any, *, is_member: bool = False) -> Any:
    if data is None:
        return shapely.GeometryCollection()
    geometry_type = str(data.get("type")) if isinstance(data, dict) else None
    if geometry_type == "GeometryCollection" and not is_member and isinstance(data.get("geometries"), list):
        members = [_parse_geometry(member, is_member=True) for member in data["geometries"]]
        return shapely.GeometryCollection(members)
    if geometry_type not in COORDINATE_DEPTHS:
        expected_types = ", ".join(COORDINATE_DEPTHS)
        raise ValueError(f"the geometry is {reprlib.repr(geometry_type or data)}; expected {expected_types}")
    if data.get("coordinates") == []:
        return shapely.GeometryCollection()
    coordinates = _parse_coordinates(data.get("coordinates"), COORDINATE_DEPTHS[geometry_type])
    try:
        return shapely.geometry.shape({"type": geometry_type, "coordinates": coordinates})
    except (ValueError, shapely.errors.ShapelyError):
        raise ValueError(f"the {geometry_type} has too few vertices") from None


def _parse_coordinates(value: Any, depth: int) -> Any:
    """Validate positions that are nested in `depth` lists, and give each an altitude."""
    if not isinstance(value, list) or not value:
        raise ValueError(f"expected a list of coordinates, but got {reprlib.repr(value)}")
    if depth:
        return [_parse_coordinates(item, depth - 1) for item in value]
    if len(value) < 2 or not all(map(_is_number, value[:2])):
        raise ValueError(f"expected a position as [longitude, latitude], but got {reprlib.repr(value)}")
    if not (abs(value[0]) <= 180 and abs(value[1]) <= 90):
        raise ValueError(
            f"{reprlib.repr(value)} is not [longitude, latitude] in degrees. {REPROJECTION_HINT}"
        )
    return [*value[:2], value[2] if len(value) > 2 and _is_number(value[2]) else 0.0]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max
