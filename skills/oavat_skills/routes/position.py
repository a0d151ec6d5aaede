"""Ground positions, given in local metres or as latitude and longitude."""

import math
import reprlib
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from oavat_drivers.geometry import Point
from oavat_skills.limits import get_vehicle
from oavat_skills.routes.geodesy import MAX_LOCAL_DISTANCE_M, LatLon, geodetic_to_local
from oavat_skills.routes.geojson import is_geojson_reference, read_position

Metres = Annotated[float, Field(ge=-MAX_LOCAL_DISTANCE_M, le=MAX_LOCAL_DISTANCE_M)]


def _parse_position(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict | LatLon):
        return geodetic_to_local(LatLon.model_validate(value), info)
    if is_geojson_reference(value):
        return read_position(value, info)
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(
            "expected a position as `[forward, left]` in metres or as `{lat: ..., lon: ...}`, "
            f"but got {reprlib.repr(value)}"
        )
    return value


def check_inside_fence(point: Point, info: ValidationInfo) -> Point:
    """Return `point`, or raise ValueError if it is outside the fence's radius or area."""
    vehicle, fence = get_vehicle(info), (info.context or {}).get("fence")
    if vehicle and (distance := math.hypot(*point)) > vehicle.fence_radius:
        raise ValueError(
            f"{format_point(point)} is {distance:.1f} m from home, "
            f"outside the fence of {vehicle.fence_radius:g} m. Move it, or raise `safety.fence.radius`."
        )
    if fence and not fence.contains(point):
        raise ValueError(
            f"{format_point(point)} is outside the fence. Move it, or change `safety.fence.area`."
        )
    return point


def format_point(point: Point) -> str:
    """Format a local point in mission-file syntax, rounded to 0.1 m."""
    return f"[{round(point[0], 1) + 0.0:g}, {round(point[1], 1) + 0.0:g}]"


Position = Annotated[
    tuple[Metres, Metres],
    BeforeValidator(_parse_position, json_schema_input_type=tuple[float, float] | LatLon | str),
]
"""A local point, which a mission may also give by latitude and longitude, or as a GeoJSON point."""

Destination = Annotated[Position, AfterValidator(check_inside_fence)]
"""A position inside the fence."""
