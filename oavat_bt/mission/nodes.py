"""Parses a mission's tree. Each node is a skill from the registry or a call of one of the subtrees."""

from typing import Any

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.assembly import Override
from oavat_bt.mission.document import INVALID_VALUE, ExpansionBudget, LocatedDict, LocatedList, check_depth
from oavat_bt.mission.events import EventBoundOptions, parse_event_bound_node
from oavat_bt.mission.mission import Subtree
from oavat_bt.mission.params import substitute_params
from oavat_bt.mission.registry import SKILLS
from oavat_bt.mission.validation import format_value, validate_model
from oavat_skills.skill import SkillOptions
from oavat_skills.spelling import find_closest_match, format_suggestion

MAX_INVALID_NODE_COUNT = 100
"""Parsing stops after this many invalid nodes, because each spelling suggestion searches every name."""


class TreeParser:
    """Converts tree nodes to `SkillOptions` and back.

    Options that contain nodes call the parser recursively through pydantic's validation context.
    """

    def __init__(
        self,
        budget: ExpansionBudget,
        context: dict[str, Any],
        *,
        params: dict[str, Any],
        subtrees: dict[str, Subtree | None],
        overrides: list[Override],
        stationary_driver_name: str | None,
    ) -> None:
        """A subtree is None if its definition is invalid. An override applies to every node of its name.

        `stationary_driver_name` is set if the mission's driver cannot move the vehicle.
        """
        self._budget = budget
        self._context: dict[str, Any] = context | {"read_node": self._parse_node}
        self.problems: list[Problem] = []
        self._invalid_node_count = 0
        self._params, self._subtrees, self._overrides = params, subtrees, overrides
        self._stationary_driver_name = stationary_driver_name
        self._location_stack: list[SourceLocation] = []
        """The location of the tree, then of each node that is being parsed."""
        self._call_stack: list[tuple[str, dict[str, Any]]] = []
        """The name and arguments of each subtree that is being expanded."""
        self._skill_names: dict[type[SkillOptions], str] = {}
        self.used_names: set[str] = set()
        """The skills and subtrees that the tree refers to."""

    def parse_tree(self, tree: Any, location: SourceLocation) -> SkillOptions | None:
        """Return the root's options, or add to `problems` and return None."""
        self._location_stack = [location]
        try:
            return self._parse_node(tree)
        except MissionError as error:
            self.problems += [Problem(each.message, each.location or location) for each in error.problems]
        return None

    def serialise_node(self, node: SkillOptions) -> dict[str, Any]:
        """Convert a node that this parser created to JSON data."""
        if isinstance(node, EventBoundOptions):
            return {node.template.skill_name: node.template.options}
        context = {"write_node": self.serialise_node}
        options = node.model_dump(mode="json", by_alias=True, exclude_unset=True, context=context)
        return {self._skill_names[type(node)]: options}

    @property
    def _current_location(self) -> SourceLocation:
        return self._location_stack[-1]

    def _parse_node(self, node: Any) -> SkillOptions:
        if self._invalid_node_count >= MAX_INVALID_NODE_COUNT:
            raise MissionError([])
        try:
            return self._parse_named_node(node)
        except MissionError:
            self._invalid_node_count += 1
            raise

    def _parse_named_node(self, node: Any) -> SkillOptions:
        name, raw_options, location = self._unpack_node(node)
        self.used_names.add(name)
        self._location_stack.append(location or self._current_location)
        try:
            check_depth(self._current_location, len(self._location_stack) - 1)
            if name in self._subtrees:
                return self._expand_subtree(name, raw_options, location)
            return self._parse_skill(name, raw_options, location)
        finally:
            self._location_stack.pop()

    def _unpack_node(self, node: Any) -> tuple[str, Any, SourceLocation | None]:
        """Return a node's name, raw options and location. The location is None if only its parent has it."""
        if node is INVALID_VALUE:
            raise MissionError([])
        if isinstance(node, str):
            name, raw_options, location = node, None, None
        elif isinstance(node, LocatedDict) and len(node) == 1:
            ((name, raw_options),) = node.items()
            location = node.locations[name]
        elif isinstance(node, LocatedDict) and node:
            first_key, second_key, *_ = node
            hint = "Start it with '- '" if second_key in SKILLS else f"Indent it further than '{first_key}'"
            message = (
                f"'{second_key}' is at the same level as '{first_key}', but a node has one name. {hint}."
            )
            raise MissionError([Problem(message, node.locations[second_key])])
        elif isinstance(node, LocatedList) and node:
            name, raw_options, location = "sequence", node, None
        else:
            raise MissionError(f"Expected a node, such as `land` or `wait: 3`, but got {format_value(node)}.")
        if name not in SKILLS and name not in self._subtrees:
            node_names = [*SKILLS, *self._subtrees]
            match = find_closest_match(name, node_names)
            hint = f"Did you mean '{match}'? " if match else ""
            if ":" in name and name.partition(":")[0] in node_names:
                hint = "Put a space after the colon. "
            message = f"{format_value(name)} is not a skill. {hint}`oavat skills` lists them all."
            raise MissionError([Problem(message, location)])
        return name, raw_options, location

    def _parse_skill(self, name: str, raw_options: Any, location: SourceLocation | None) -> SkillOptions:
        model = SKILLS[name]
        self._skill_names[model] = name
        if model.needs_motion and self._stationary_driver_name:
            message = (
                f"'{name}' requires motion, but the {self._stationary_driver_name} driver cannot move "
                "the drone. Remove the node, or use another driver."
            )
            self.problems.append(Problem(message, self._current_location))
        if model.shorthand and model.has_node_shorthand() and self._is_child_node(raw_options, model):
            raw_options = LocatedDict.from_item(model.shorthand, raw_options, self._current_location)
        options = self._resolve_options(name, raw_options, model.shorthand, location)
        event_bound_node = parse_event_bound_node(model, options, name, self._current_location, self._context)
        return event_bound_node or validate_model(model, options, name, location, self._context)

    def _is_child_node(self, raw_options: Any, parent_model: type[SkillOptions]) -> bool:
        """Whether `raw_options` is a node, possibly misspelled, rather than one option of `parent_model`."""
        if not (isinstance(raw_options, LocatedDict) and len(raw_options) == 1):
            return False
        node_names = {*SKILLS, *self._subtrees}
        key = next(iter(raw_options))
        if key in node_names:
            return True
        return find_closest_match(key, [*node_names, *parent_model.model_fields]) in node_names

    def _expand_subtree(self, name: str, raw_options: Any, location: SourceLocation | None) -> SkillOptions:
        if (subtree := self._subtrees[name]) is None:
            raise MissionError([])
        arguments = self._resolve_options(name, raw_options, next(iter(subtree.params), None), location)
        problems = [
            Problem(
                f"'{key}' is not an option of {name}. {format_suggestion(key, subtree.params)}",
                arguments.locations[key],
            )
            for key in arguments
            if key not in subtree.params
        ]
        values = subtree.params | arguments
        problems = problems or [
            Problem(f"{name} needs `{key}`.", location) for key in values if values[key] is None
        ]
        if problems:
            raise MissionError(problems)
        # Only equal arguments prove infinite recursion: a call may receive another call as a parameter.
        if (call := (name, values)) in self._call_stack:
            cycle_calls = (*self._call_stack[self._call_stack.index(call) :], call)
            cycle = " -> ".join(caller for caller, _ in cycle_calls)
            raise MissionError([Problem(f"A subtree cannot be recursive: {cycle}. Use `repeat`.", location)])
        self._budget.release_values(arguments)
        tree = substitute_params(
            subtree.tree,
            self._params | values,
            self._current_location,
            self._budget,
            self.problems,
            self._context["events"],
        )
        self._call_stack.append(call)
        try:
            node = self._parse_node(tree)
        finally:
            self._call_stack.pop()
        return node.model_copy(update={"name": name}) if node.branches and not node.name else node

    def _resolve_options(
        self, name: str, raw_options: Any, shorthand: str | None, location: SourceLocation | None
    ) -> LocatedDict:
        """Convert a node's raw options to a mapping, and apply the command-line overrides."""
        options: LocatedDict
        if raw_options is None:
            options = LocatedDict()
        elif isinstance(raw_options, LocatedDict):
            options = raw_options
        elif shorthand is None:
            message = f"{name}: expected `option: value` pairs, but got {format_value(raw_options)}."
            raise MissionError([Problem(f"{message} `oavat skills {name}` lists its options.", location)])
        else:
            options = LocatedDict.from_item(shorthand, raw_options, self._current_location)
        for override in self._overrides:
            if override.path[0] == name:
                options = override.apply_to(options, override.path[1:])
        return options
