"""Converts GeoJSON features to the entries of a simulator site, by their `kind` or OpenStreetMap tags."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import shapely
from pydantic import ValidationInfo

from oavat_bt.errors import SourceLocation
from oavat_bt.mission.document import ExpansionBudget, LocatedDict, LocatedList
from oavat_skills.routes.geojson import Feature
from oavat_skills.routes.input_files import get_plan_findings
from oavat_skills.spelling import find_closest_match

SITE_KEYS_BY_KIND = {
    "building": "buildings",
    "wall": "walls",
    "tree": "trees",
    "person": "people",
    "car": "cars",
    "event": "events",
    "fault": "faults",
}
PROPERTIES_BY_KIND = {
    **dict.fromkeys(("building", "wall", "tree"), ("height",)),
    **dict.fromkeys(("person", "car"), ("start", "speed", "loop", "figure")),
    "event": ("time", "name"),
    "fault": ("time", "name", "duration"),
}
OSM_BARRIERS = ("wall", "fence", "hedge", "retaining_wall", "city_wall")
OSM_LEVEL_HEIGHT_M = 3.0
METRES_PATTERN = re.compile(r"\s*([\d.]+)\s*m\s*")


def convert_features(file_name: str, features: Sequence[Feature], info: ValidationInfo) -> LocatedDict:
    """Return the site that `features` describe. Those of no known kind, such as zones, are left out."""
    site = LocatedDict()
    for feature in features:
        kind = _classify_feature(feature)
        if kind in SITE_KEYS_BY_KIND:
            key, location = SITE_KEYS_BY_KIND[kind], SourceLocation(feature.label)
            site.set_item(key, site.get(key, LocatedList()), SourceLocation(file_name))
            for entry in _iterate_entries(feature, kind, info):
                site[key].append_item(ExpansionBudget().copy_data(entry, location), location)
        elif (match := find_closest_match(kind, SITE_KEYS_BY_KIND)) and (findings := get_plan_findings(info)):
            findings.notes.append(f"{feature.label}: kind '{kind}' is not simulated. Did you mean '{match}'?")
    if not site:
        raise ValueError(
            f"{file_name} has nothing to simulate. Give features a `kind`: {', '.join(SITE_KEYS_BY_KIND)}."
        )
    return site


def _classify_feature(feature: Feature) -> str:
    properties = feature.properties
    if "kind" in properties:
        return str(properties["kind"]).strip().lower()
    if properties.get("building", "no") != "no":
        return "building"
    if properties.get("barrier") in OSM_BARRIERS:
        return "wall"
    return "tree" if properties.get("natural") == "tree" else ""


def _iterate_entries(feature: Feature, kind: str, info: ValidationInfo) -> Iterator[dict[str, Any]]:
    properties = feature.properties
    options = {key: properties[key] for key in PROPERTIES_BY_KIND[kind] if key in properties}
    if match := METRES_PATTERN.fullmatch(str(options.get("height"))):
        options["height"] = match[1]
    if kind == "building" and "height" not in options:
        with suppress(KeyError, TypeError, ValueError):
            options["height"] = OSM_LEVEL_HEIGHT_M * float(properties["building:levels"])
    parts = shapely.get_parts(shapely.get_parts(feature.to_local(info))).tolist()
    for part in parts or [shapely.GeometryCollection()]:
        geometry_type = "missing geometry" if part.is_empty else part.geom_type
        vertices = shapely.get_coordinates(getattr(part, "exterior", part)).tolist()
        match kind, geometry_type:
            case "building", "Polygon":
                courtyards = [ring.coords[:-1] for ring in part.interiors]
                yield options | {"outline": vertices[:-1], "courtyards": courtyards}
            case "wall", "LineString" | "Polygon":
                yield options | {"line": vertices}
            case "tree", "Point":
                yield options | {"at": vertices[0]}
            case "person" | "car", "Point" | "LineString" | "Polygon":
                yield options | {"route": vertices}
            case "event", "Point":
                yield options | {"data": {"position": vertices[0]}}
            case "event" | "fault", "Point" | "missing geometry":
                yield options
            case _:
                raise ValueError(f"{feature.label}: a feature of kind '{kind}' cannot be a {geometry_type}")
