"""Validation of external events, and the nodes whose options take their values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, product
from re import Match
from typing import Any

import shapely
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import Field, InstanceOf, create_model

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.document import ExpansionBudget, LocatedDict
from oavat_bt.mission.validation import format_value, validate_model
from oavat_drivers.options import Options
from oavat_skills import matches
from oavat_skills.context import Context
from oavat_skills.external_events import EventDeclarations, EventFieldOptions, EventValue, ExternalEvent
from oavat_skills.placeholders import PLACEHOLDER_PATTERN, check_placeholder, format_placeholder_value
from oavat_skills.routes.checkpoints import get_checkpoints
from oavat_skills.skill import Skill, SkillOptions

MAX_FIELD_COUNT = 32
MAX_SAMPLE_COUNT = 16
"""Combinations of sample values that are tried when a node is validated before the flight."""
RUNTIME_CONTEXT_KEYS = ("base_directory", "targets", "events", "vehicle", "fence", "geo_reference")


def validate_event_values(
    event_type: str, fields: Mapping[str, EventFieldOptions], data: Any, context: dict[str, Any]
) -> dict[str, EventValue]:
    """Return the values of one event, with defaults filled in. Raises `MissionError`."""
    if not isinstance(data, Mapping):
        raise MissionError(f"{event_type}: expected `key: value` pairs, but got {format_value(data)}.")
    if len(data) > MAX_FIELD_COUNT:
        raise MissionError(f"{event_type} has {len(data):,} values; the limit is {MAX_FIELD_COUNT}.")
    # Aliases keep the users' names apart from the attributes of pydantic's models.
    definitions: dict[str, Any] = {
        f"value_{index}": (options.build_annotation(), Field(alias=name))
        for index, (name, options) in enumerate(fields.items())
    }
    defaults = {name: options.default for name, options in fields.items() if options.default is not None}
    located_data = LocatedDict()
    for name, value in (defaults | dict(data)).items():
        located_data.set_item(str(name), value, SourceLocation(""))
    model = create_model("EventValues", __base__=Options, **definitions)
    return validate_model(model, located_data, event_type, None, context).model_dump(by_alias=True)


@dataclass(frozen=True)
class NodeTemplate:
    """The options of a leaf node, with placeholders for the values of one event type."""

    skill_name: str
    event_type: str
    options: dict[str, Any]
    sample: SkillOptions = field(compare=False)
    """The node with sample values, which determines its role in the tree."""
    validation_context: dict[str, Any] = field(compare=False)

    def bind_values(self, values: Mapping[str, EventValue]) -> SkillOptions:
        """Return the node with `values`, validated as in a mission file. Raises `MissionError`."""
        options = _substitute_values(self.options, self.event_type, values, SourceLocation(""))
        return validate_model(type(self.sample), options, self.skill_name, None, self.validation_context)


class EventBoundOptions(SkillOptions):
    """A node that is built again from its template for each event."""

    template: InstanceOf[NodeTemplate]

    @property
    def steers(self) -> bool:  # type: ignore[override]
        return self.template.sample.steers

    @property
    def needs_motion(self) -> bool:  # type: ignore[override]
        return self.template.sample.needs_motion

    @property
    def is_condition(self) -> bool:
        return self.template.sample.is_condition

    @property
    def watches(self) -> bool:
        return self.template.sample.watches

    def build(self, context: Context) -> Behaviour:
        template = self.template
        placeholders = dict.fromkeys(
            each[0] for each in _find_placeholders(template.options, [template.event_type])
        )
        name = f"{template.skill_name} {' '.join(placeholders)}{'?' * self.is_condition}"
        return EventBoundNode(name, context, self)


class EventBoundNode(Skill[EventBoundOptions]):
    """Ticks the subtree for the current event. It is a leaf, because a flight's outline is constant."""

    _event: ExternalEvent | None = None
    _subtree: Behaviour | None = None

    @property
    def match(self) -> matches.Match | None:
        return matches.get_subtree_match(self._subtree) if self._subtree else None

    def update(self) -> Status:
        template = self.options.template
        if (event := self.context.event_inbox.current_events.get(template.event_type)) is None:
            return self.report_failure(f"no '{template.event_type}' event has been taken yet")
        if self._subtree is None or event is not self._event:
            self.shutdown()
            self._event, self._subtree = event, template.bind_values(event.values).build(self.context)
            self._subtree.parent = self
            for node in self._subtree.iterate():
                node.setup()
        self._subtree.tick_once()
        self.feedback_message = (self._subtree.tip() or self._subtree).feedback_message
        return self._subtree.status

    def terminate(self, new_status: Status) -> None:
        if self._subtree and self._subtree.status is Status.RUNNING:
            self._subtree.stop(Status.INVALID)

    def shutdown(self) -> None:
        self.terminate(Status.INVALID)
        for node in self._subtree.iterate() if self._subtree else ():
            get_checkpoints(self.context).pop(node, None)
            node.shutdown()
        self._subtree = None


def parse_event_bound_node(
    model: type[SkillOptions],
    options: LocatedDict,
    skill_name: str,
    location: SourceLocation,
    context: dict[str, Any],
) -> EventBoundOptions | None:
    """Validate a node whose `options` have placeholders, using sample values. None if they have none."""
    events: EventDeclarations = context.get("events", {})
    own_options = {key: value for key, value in options.items() if not model.is_literal_option(key)}
    if not (placeholders := list(_find_placeholders(own_options, events))):
        return None
    try:
        event_type = _check_placeholders(placeholders, events)
    except ValueError as error:
        raise MissionError([Problem(f"{skill_name}: {error}", location)]) from None
    field_names = dict.fromkeys(placeholder["field"] for placeholder in placeholders)
    samples = [_list_sample_values(events[event_type][name], context) for name in field_names]
    problems: list[Problem] = []
    for combination in islice(product(*samples), MAX_SAMPLE_COUNT):
        values = dict(zip(field_names, combination, strict=True))
        try:
            sample_options = _substitute_values(options, event_type, values, location)
            sample = validate_model(model, sample_options, skill_name, location, context)
            break
        except MissionError as error:
            note = ", ".join(f"${event_type}.{k} = {format_placeholder_value(v)}" for k, v in values.items())
            problems = problems or [
                Problem(f"{text} (Checked with {note}.)", at) for text, at in error.problems
            ]
    else:
        raise MissionError(problems)
    if sample.branches or getattr(sample, "confirm", False):
        cause = "has child nodes" if sample.branches else "sets `confirm`"
        raise MissionError(
            [Problem(f"{skill_name} {cause}, so it cannot use {placeholders[0][0]}.", location)]
        )
    # Constant options are stored in their validated form, so that the files they name are not read again.
    template_options = sample.model_dump(mode="json", by_alias=True, exclude_unset=True) | {
        key: value for key, value in own_options.items() if any(_find_placeholders(value, events))
    }
    runtime_context = {key: context[key] for key in RUNTIME_CONTEXT_KEYS if key in context}
    template = NodeTemplate(skill_name, event_type, template_options, sample, runtime_context)
    return EventBoundOptions(name=sample.name, template=template)


def _check_placeholders(placeholders: list[Match[str]], events: EventDeclarations) -> str:
    """Return the one event type of `placeholders`, or raise ValueError."""
    event_type = placeholders[0]["source"]
    for placeholder in placeholders:
        check_placeholder(placeholder, events)
        if placeholder["source"] != event_type:
            raise ValueError(
                f"expected the values of one event, but got {event_type} and {placeholder['source']}."
            )
        if placeholder[0] != placeholder.string:
            raise ValueError(f"{placeholder[0]} must be a whole value. Only a message can contain it.")
        options = events[event_type][placeholder["field"]]
        if options.type == "text" and not options.choices:
            raise ValueError(
                f"{placeholder[0]} is free text. Declare its `choices`, or use it only in messages."
            )
    return event_type


def _list_sample_values(options: EventFieldOptions, context: dict[str, Any]) -> list[Any]:
    """Return plausible values of a field. A node must be valid with one of them."""
    samples: list[Any]
    if options.default is not None:
        samples = [options.default]
    elif options.type == "position":
        samples = [(0.0, 0.0)]
        if (fence := context.get("fence")) and (vehicle := context.get("vehicle")):
            permitted_area = fence.shape & shapely.Point(0, 0).buffer(vehicle.fence_radius)
            if not permitted_area.is_empty:
                samples.append(shapely.maximum_inscribed_circle(permitted_area).coords[0])
    elif options.type == "number":
        samples = [bound for bound in (options.min, options.max) if bound is not None]
        if (options.min is None or options.min < 1) and (options.max is None or options.max > 1):
            samples.append(1.0)
    else:
        samples = list(options.choices) or [False]
    return samples


def _find_placeholders(data: Any, event_types: Any) -> Iterator[Match[str]]:
    if isinstance(data, str):
        yield from (each for each in PLACEHOLDER_PATTERN.finditer(data) if each["source"] in event_types)
    elif isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _find_placeholders(value, event_types)


def _substitute_values(
    data: Any, event_type: str, values: Mapping[str, Any], location: SourceLocation
) -> Any:
    replacements = {f"${event_type}.{name}": value for name, value in values.items()}
    return ExpansionBudget().copy_data(data, location, 0, lambda text, *_: replacements.get(text, text))
