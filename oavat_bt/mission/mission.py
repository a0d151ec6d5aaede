"""The validated mission, and the schema of its file."""

from dataclasses import dataclass, field
from typing import Any, Literal

from py_trees.behaviour import Behaviour
from pydantic import ConfigDict, Field, SkipValidation

from oavat_bt.errors import EventError, MissionError, UnknownEventError
from oavat_bt.mission.events import EventBoundOptions, validate_event_values
from oavat_bt.mission.expectations import Expectations
from oavat_bt.mission.validation import format_value
from oavat_bt.safety.options import SafetyOptions
from oavat_drivers.contract import DriverOptions, Vehicle
from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_models.options import ModelOptions
from oavat_skills.context import Context
from oavat_skills.external_events import EventDeclarations, EventFieldOptions, ExternalEvent
from oavat_skills.perception.options import TargetOptions
from oavat_skills.routes.geodesy import GeoReference, Home
from oavat_skills.skill import Node, SkillOptions
from oavat_skills.spelling import format_suggestion

MISSION_FORMAT_VERSION = 1

EndAction = Literal["abort", "land", "return"]


class Subtree(Options):
    """A named tree that is used like a skill."""

    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters and their defaults, referenced as `$name` in the tree. One left empty is required."""
    tree: SkipValidation[Node]
    """The root node of the subtree."""


class MissionFile(Options):
    """The top-level keys of a mission file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    version: Literal[1] = 1
    """Version of the mission format."""
    name: str | None = None
    """Name of the mission. By default, the file name without its suffix."""
    include: SkipValidation[str | list[str] | None] = None
    """Files to merge in, relative to this file. This file's values take precedence, except in `safety`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters, referenced as `$name` anywhere in the mission. `--set name=value` overrides one."""
    driver: SkipValidation[str | dict[str, Any]] = "sim"
    """A driver's name, or its options with the name as `type`."""
    home: SkipValidation[Home | str | None] = None
    """Position of the takeoff point, or `site.geojson#NAME`. Needed only for latitudes and longitudes."""
    targets: SkipValidation[dict[str, TargetOptions]] = Field(default_factory=dict)
    """The people and objects to find, by name."""
    events: SkipValidation[dict[str, dict[str, EventFieldOptions] | None]] = Field(default_factory=dict)
    """The external events that the mission accepts, by name, each with its values."""
    models: SkipValidation[ModelOptions] = Field(default_factory=ModelOptions)
    """The neural networks to run."""
    safety: SkipValidation[SafetyOptions] = Field(default_factory=SafetyOptions)
    """Safety limits that apply to every skill."""
    on_end: EndAction = "return"
    """Action if the tree ends in the air: `return` and land, `land`, or the driver's `abort` action."""
    keep_stream: bool = False
    """Save the camera's own stream as `camera.mp4`, without re-encoding, if the aircraft sends one."""
    subtrees: SkipValidation[dict[str, Subtree]] = Field(default_factory=dict)
    """Named trees that are used like skills."""
    tree: SkipValidation[Node]
    """The root node of the behaviour tree."""
    expect: SkipValidation[Expectations] = Field(default_factory=Expectations)
    """What `oavat test` requires of each flight."""


@dataclass(frozen=True)
class Mission:
    """A validated mission. No model is loaded and no driver is connected until it is flown."""

    name: str
    driver_name: str
    driver: DriverOptions
    vehicle: Vehicle
    """The effective limits: the driver's, overridden by the `safety` block."""
    home: Home | None
    targets: dict[str, TargetOptions]
    models: ModelOptions
    safety: SafetyOptions
    on_end: EndAction
    tree: SkillOptions
    data: dict[str, Any]
    """The mission as JSON data that `parse` accepts, with includes, subtrees and plans expanded."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """The parts of the mission and its plans that have no effect, or another effect than is written."""
    expect: Expectations = field(default_factory=Expectations)
    events: EventDeclarations = field(default_factory=dict)

    @property
    def validation_context(self) -> dict[str, Any]:
        """The context in which pydantic checks options and event values against this mission."""
        return {
            "targets": list(self.targets),
            "events": self.events,
            "vehicle": self.vehicle,
            "fence": self.safety.fence.area,
            "geo_reference": GeoReference(self.home),
        }

    def validate_event(self, event_type: str, data: Any) -> ExternalEvent:
        """Check an event's `data`, and the options of each node that would use it. Raises `EventError`."""
        if event_type not in self.events:
            hint = format_suggestion(event_type, self.events)
            raise UnknownEventError(f"{format_value(event_type)} is not an event of this mission. {hint}")
        try:
            values = validate_event_values(event_type, self.events[event_type], data, self.validation_context)
            for node in self.tree.iterate_nodes():
                if isinstance(node, EventBoundOptions) and node.template.event_type == event_type:
                    node.template.bind_values(values)
        except MissionError as error:
            raise EventError(" ".join(problem.message for problem in error.problems)) from None
        return ExternalEvent(event_type, values)

    def build_tree(self, context: Context) -> Behaviour:
        """Build a new py_trees tree and return its root."""
        return self.tree.make(context)

    @property
    def routes(self) -> tuple[tuple[Point, ...], ...]:
        """The distinct routes that are known before the flight, in the local frame, for the map."""
        return tuple(dict.fromkeys(route for node in self.tree.iterate_nodes() if (route := node.route)))
