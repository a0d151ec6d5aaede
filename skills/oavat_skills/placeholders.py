"""Placeholders for values that are known only in flight, such as `$track.kind` and `$alarm.position`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from oavat_drivers.geometry import Point
from oavat_skills.context import Context
from oavat_skills.individuals import Individual
from oavat_skills.routes.geodesy import local_to_geodetic
from oavat_skills.routes.position import format_point
from oavat_skills.spelling import format_suggestion

PLACEHOLDER_PATTERN = re.compile(r"\$(?P<source>[A-Za-z_]\w*)\.(?P<field>[A-Za-z_]\w*)", re.ASCII)
BUILT_IN_FIELDS = {
    "track": ("id", "kind", "target", "position", "lat", "lon", "error_m"),
    "drone": ("position", "lat", "lon", "height", "battery"),
    "mission": ("name", "time"),
}
"""The fields of each source that is not an event."""


def check_placeholder(placeholder: re.Match[str], fields_by_source: Mapping[str, Collection[str]]) -> None:
    """Raise ValueError if `placeholder` names one of the sources, but none of its fields."""
    source, field_name = placeholder["source"], placeholder["field"]
    if source in fields_by_source and field_name not in fields_by_source[source]:
        hint = format_suggestion(field_name, fields_by_source[source])
        raise ValueError(f"'{placeholder[0]}': {source} has no value '{field_name}'. {hint}")


def format_message(message: str, context: Context, individual: Individual | None) -> str:
    """Replace the placeholders in `message`. A value that is not available becomes `unknown`."""
    battery = context.observation.telemetry.battery
    values: dict[str, Mapping[str, object]] = {
        "drone": {
            **_describe_position(context.pose.point, context),
            "height": round(context.pose.z, 1),
            "battery": None if battery is None else f"{battery:.0%}",
        },
        "mission": {"name": context.mission_name, "time": f"{context.elapsed:.1f}"},
        "track": _describe_individual(individual, context) if individual else {},
        **{event_type: {} for event_type in context.event_types},
        **{event.type: event.values for event in context.event_inbox.current_events.values()},
    }

    def replace_placeholder(placeholder: re.Match[str]) -> str:
        if placeholder["source"] not in values:
            return placeholder[0]
        return format_placeholder_value(values[placeholder["source"]].get(placeholder["field"]))

    return PLACEHOLDER_PATTERN.sub(replace_placeholder, message)


def format_placeholder_value(value: Any) -> str:
    match value:
        case None:
            return "unknown"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"
        case (x, y):
            return format_point((x, y))
    return str(value)


def _describe_individual(individual: Individual, context: Context) -> dict[str, object]:
    error_m = individual.position_error_m
    return {
        "id": individual.track_id,
        "kind": individual.kind,
        "target": individual.target,
        "error_m": None if error_m is None else round(float(error_m), 1),
        **(_describe_position(individual.position, context) if individual.position else {}),
    }


def _describe_position(position: Point, context: Context) -> dict[str, object]:
    if context.home is None:
        return {"position": position}
    latitude, longitude = local_to_geodetic(position, context.home)
    return {"position": position, "lat": f"{latitude:.6f}", "lon": f"{longitude:.6f}"}
