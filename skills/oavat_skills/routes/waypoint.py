"""Waypoint and route option types, given inline or as a plan or GeoJSON file."""

import reprlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import shapely
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_skills.area import parse_plan_fence
from oavat_skills.limits import Height
from oavat_skills.routes.geodesy import LatLon
from oavat_skills.routes.geojson import is_geojson_reference, read_route
from oavat_skills.routes.input_files import get_plan_findings
from oavat_skills.routes.plans import read_plan
from oavat_skills.routes.position import Destination, format_point


class Waypoint(Options):
    """A position to fly to. Short forms: `[forward, left]`, `[forward, left, height]`, `lat` and `lon`
    instead of `at`, and a GeoJSON point, as `site.geojson#NAME`.
    """

    at: Destination
    """The horizontal position."""
    height: Height | None = None
    """Metres above the takeoff point. By default, the skill's `height`, or else the current height."""
    speed: PositiveFloat | None = None
    """Metres per second on the leg to this waypoint. By default, the skill's `speed`."""
    hold: NonNegativeFloat = 0.0
    """Seconds to hover at this waypoint."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if is_geojson_reference(value):
            return {"at": value}
        if isinstance(value, list | tuple) and len(value) in (2, 3):
            return {"at": value[:2], "height": value[2]} if len(value) == 3 else {"at": value}
        if not isinstance(value, dict | Waypoint):
            raise ValueError(
                "expected a waypoint as `[forward, left]` or `[forward, left, height]` in metres, "
                f"but got {reprlib.repr(value)}"
            )
        if isinstance(value, dict) and "at" not in value and value.keys() & LatLon.model_fields:
            other_options = dict(value)
            return {
                "at": {key: other_options.pop(key) for key in LatLon.model_fields if key in other_options},
                **other_options,
            }
        return value


def _parse_route(value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return validate(value)
    if is_geojson_reference(value):
        locations, waypoints = zip(*read_route(value, info), strict=True)
        return _validate_file_waypoints(waypoints, locations, validate)
    plan = read_plan(value, info)
    if findings := get_plan_findings(info):
        if plan.fence:
            findings.fences.append((plan.name, parse_plan_fence(plan.name, plan.fence, info)))
    elif plan.fence:
        raise ValueError(f"{plan.name} has a geofence, which applies only if a mission file names the plan")
    route = plan.to_route(info.data.get("speed") if info.data else None)
    if findings:
        findings.notes += [f"{plan.name}: {note}" for note in plan.notes]
        findings.notes += [f"{plan.name}, {note}" for note in route.format_notes()]
    locations = tuple(f"{plan.name}, {location}" for location in route.source_locations)
    return _validate_file_waypoints(route.waypoints, locations, validate)


def _validate_file_waypoints(
    waypoints: Sequence[Any], locations: Sequence[str], validate: ValidatorFunctionWrapHandler
) -> Any:
    try:
        return validate(waypoints)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    # A file can have thousands of waypoints: report the first error of each field, and count the others.
    errors_by_field: dict[object, list[Any]] = {}
    for waypoint_error in errors:
        if waypoint_error["loc"]:
            errors_by_field.setdefault(waypoint_error["loc"][1:2], []).append(waypoint_error)
    raise ValueError(
        " ".join(
            f"{locations[first['loc'][0]]}"
            f"{f' and {len(others):,} more' if others else ''}: "
            f"{first['msg'].removeprefix('Value error, ').rstrip('.')}."
            for first, *others in errors_by_field.values()
        )
    )


Waypoints = Annotated[
    tuple[Waypoint, ...],
    Field(min_length=1),
    WrapValidator(_parse_route, json_schema_input_type=list[Waypoint] | str),
]
"""A list of waypoints, or the name of a `.plan`, `.waypoints` or `.geojson` file."""


def check_legs_inside_fence(points: Sequence[Point], info: ValidationInfo) -> None:
    """Raise ValueError if a straight leg between consecutive `points` leaves the fence's area."""
    fence, legs = (info.context or {}).get("fence"), list(pairwise(points))
    if fence and legs:
        for (start, end), is_inside in zip(
            legs, shapely.covers(fence.shape, shapely.linestrings(legs)), strict=True
        ):
            if not is_inside and start != end:
                raise ValueError(
                    f"the leg from {format_point(start)} to {format_point(end)} crosses the fence. "
                    "Add a waypoint that keeps it inside."
                )
