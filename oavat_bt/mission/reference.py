"""Generates the reference of the mission language from the option models."""

import json
from typing import Any, NamedTuple

from pydantic import BaseModel

from oavat_bt.errors import MissionError
from oavat_bt.mission.expectations import Expectations, ExpectedEvent, Range
from oavat_bt.mission.mission import MissionFile, Subtree
from oavat_bt.mission.registry import DRIVERS, SKILLS
from oavat_bt.safety.options import FenceOptions, SafetyOptions
from oavat_drivers.sim import site
from oavat_models.options import ModelOptions
from oavat_skills.area import Area
from oavat_skills.control.composites import CompositeOptions
from oavat_skills.control.decorators import DecoratorOptions, WaitForOptions
from oavat_skills.external_events import EventFieldOptions
from oavat_skills.perception.options import TargetOptions
from oavat_skills.routes.geodesy import Home
from oavat_skills.routes.waypoint import Waypoint
from oavat_skills.skill import SkillOptions

COLUMN_TITLES = ("Option", "Type", "Default", "Description")
BLOCK_MODELS: dict[str, type[BaseModel]] = {
    "mission": MissionFile,
    "target": TargetOptions,
    "event-value": EventFieldOptions,
    "safety": SafetyOptions,
    "fence": FenceOptions,
    "models": ModelOptions,
    "home": Home,
    "subtree": Subtree,
    "waypoint": Waypoint,
    "area": Area,
    "expect": Expectations,
    "expected_event": ExpectedEvent,
    "range": Range,
    "site": site.Site,
    "building": site.Building,
    "wall": site.Wall,
    "site_tree": site.Tree,
    "person": site.SitePerson,
    "car": site.SiteCar,
    "route_point": site.RoutePoint,
    "scripted_event": site.ScriptedEvent,
    "scripted_fault": site.ScriptedFault,
}
TYPE_NAMES = {model.__name__: name for name, model in BLOCK_MODELS.items()}
TYPE_NAMES |= {"SiteHome": "home", "JsonValue": "any", "boolean": "true or false", "object": "mapping"}

INTRODUCTION = """\
# Mission reference

Generated from the option models by `oavat skills --markdown`. [Missions](missions.md) explains the language.
Lengths are metres, times seconds and angles degrees. A position is `[forward, left]` from the takeoff point,
or `{lat: ..., lon: ...}`. Every node also takes a `name`, for diagrams and records.
"""


class OptionRow(NamedTuple):
    """One option, with a field for each of `COLUMN_TITLES`."""

    option: str
    type: str
    default: str
    description: str


class ReferenceEntry(NamedTuple):
    """The reference of one node, block or driver. `summary` is the first paragraph of `text`."""

    name: str
    summary: str
    text: str
    rows: list[OptionRow]


def describe_model(name: str, model: type[BaseModel]) -> ReferenceEntry:
    """Build the reference entry of `model` from its docstring and options, with the required ones first."""
    root_schema = model.model_json_schema()
    schema = root_schema["$defs"][model.__name__] if "$ref" in root_schema else root_schema
    required, options = schema.get("required", []), schema.get("properties", {})
    paragraphs = [_collapse_whitespace(part) for part in schema.get("description", "").split("\n\n")]
    if issubclass(model, SkillOptions):
        del options["name"]
        if model.shorthand:
            paragraphs.append(f"Short form: `{name}: {model.shorthand.upper()}`.")
    rows = [
        OptionRow(
            key,
            _format_type(option),
            "required" if key in required else _format_default(option),
            _collapse_whitespace(option.get("description", "")),
        )
        for key, option in sorted(options.items(), key=lambda item: item[0] not in required)
    ]
    return ReferenceEntry(name, paragraphs[0], " ".join(paragraphs), rows)


def describe_nodes() -> tuple[dict[str, list[ReferenceEntry]], list[MissionError]]:
    """Return the entries of the installed nodes by group, and the errors of plug-ins that fail to load."""
    groups: dict[str, list[ReferenceEntry]] = {"Skills": [], "Conditions": [], "Control": []}
    models, errors = SKILLS.load_all()
    for name, model in models.items():
        if issubclass(model, CompositeOptions | DecoratorOptions | WaitForOptions):
            group = "Control"
        else:
            group = "Conditions" if model.model_construct().is_condition else "Skills"
        groups[group].append(describe_model(name, model))
    return groups, errors


def render_markdown() -> str:
    """Return the content of `docs/reference.md`."""
    sections = describe_nodes()[0] | {
        "Blocks and values": [describe_model(name, model) for name, model in BLOCK_MODELS.items()],
        "Drivers": [describe_model(name, model) for name, model in DRIVERS.load_all()[0].items()],
    }
    lines = [INTRODUCTION, "| Section | Entries |", "|---|---|"]
    lines += [
        _format_table_row(title, ", ".join(f"[{entry.name}](#{entry.name})" for entry in group))
        for title, group in sections.items()
    ]
    for title, entries in sections.items():
        lines += ["", f"## {title}"]
        for entry in entries:
            lines += ["", f"### {entry.name}", "", entry.text]
            if entry.rows:
                lines += ["", _format_table_row(*COLUMN_TITLES), "|---|---|---|---|"]
                lines += [_format_table_row(f"`{option}`", *cells) for option, *cells in entry.rows]
    return "\n".join([*lines, ""])


def _format_type(schema: dict[str, Any]) -> str:
    if schema.get("format") == "node":
        return "node"
    if "anyOf" in schema:
        type_names = [_format_type(part) for part in schema["anyOf"] if part.get("type") != "null"]
        return "position" if "LatLon" in type_names else " or ".join(dict.fromkeys(type_names))
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema.get("type") == "array":
        return (
            f"list of {_format_type(schema['items'])}"
            if "items" in schema
            else f"{schema['maxItems']} numbers"
        )
    if isinstance(entries := schema.get("additionalProperties"), dict):
        return f"{_format_type(entries)} by name"
    name = schema["$ref"].rpartition("/")[2] if "$ref" in schema else str(schema.get("type", "any"))
    name = schema["title"] if "properties" in schema else name
    return TYPE_NAMES.get(name, name)


def _format_default(schema: dict[str, Any]) -> str:
    default = schema.get("default")
    if default is None or default == []:
        return ""
    return f"{default:g}" if isinstance(default, float) else json.dumps(default).strip('"')


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _format_table_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
