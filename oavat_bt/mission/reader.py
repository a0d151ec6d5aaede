"""Converts a file or plain data to a `Mission`, or raises one error that lists every problem."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.assembly import DocumentLoader, Override
from oavat_bt.mission.document import (
    INVALID_VALUE,
    MAX_VALUE_COUNT,
    ExpansionBudget,
    LocatedDict,
    SizeLimitError,
    find_location,
)
from oavat_bt.mission.events import MAX_FIELD_COUNT, EventBoundOptions
from oavat_bt.mission.expectations import Expectations
from oavat_bt.mission.limits import LimitCombiner
from oavat_bt.mission.mission import MISSION_FORMAT_VERSION, Mission, MissionFile, Subtree
from oavat_bt.mission.nodes import TreeParser
from oavat_bt.mission.params import escape_dollar_signs, substitute_params
from oavat_bt.mission.registry import DRIVERS, SKILLS
from oavat_bt.mission.site_reader import read_site, validate_scripted_events
from oavat_bt.mission.validation import Model, correct_misspelled_keys, format_value, validate_model
from oavat_bt.safety.options import SafetyOptions
from oavat_drivers.contract import DriverOptions
from oavat_models.options import ModelOptions
from oavat_skills.area import Area
from oavat_skills.control.event import EventOptions
from oavat_skills.external_events import EventDeclarations, EventFieldOptions
from oavat_skills.perception.options import TargetOptions
from oavat_skills.placeholders import BUILT_IN_FIELDS
from oavat_skills.routes.geodesy import GeoReference, Home
from oavat_skills.routes.geojson import is_geojson_reference, read_home
from oavat_skills.routes.input_files import PlanFindings
from oavat_skills.skill import SkillOptions
from oavat_skills.spelling import find_closest_match, format_suggestion

OVERRIDABLE_KEYS = [key for key in MissionFile.model_fields if key != "include"]
MAX_PLAIN_VALUE_COUNT = 4 * MAX_VALUE_COUNT
"""The limit of `parse`. `Mission.data` is larger than its file: it has long forms and plans expanded."""


def load(path: str | PathLike[str], driver: str | None = None, overrides: Iterable[str] = ()) -> Mission:
    """Read and validate a mission file.

    `driver` replaces the file's driver, and `overrides` are `KEY=VALUE` strings as for `--set`.
    Raises `MissionError`, which lists every problem with its file and line.
    """
    path = Path(path)
    parser = _MissionParser(path.parent, SourceLocation(str(path), 1), MAX_VALUE_COUNT)
    return parser.parse_mission(lambda loader: loader.load_file(path), path.stem, driver, overrides)


def parse(
    data: Mapping[str, Any], folder: str | PathLike[str] = ".", overrides: Iterable[str] = ()
) -> Mission:
    """Validate a mission that is given as plain data, such as `Mission.data`.

    Relative paths start at the directory `folder`. Raises `MissionError`, which lists every problem.
    """
    directory, location = Path(folder), SourceLocation("mission")

    def load_document(loader: DocumentLoader) -> LocatedDict:
        return loader.expand_document(loader.budget.copy_data(data, location), location, directory)

    parser = _MissionParser(directory, location, MAX_PLAIN_VALUE_COUNT)
    return parser.parse_mission(load_document, "mission", None, overrides)


class _MissionParser:
    """Validates each block in turn, and continues after an invalid one so as to report every problem."""

    def __init__(self, directory: Path, root_location: SourceLocation, max_value_count: int) -> None:
        self._loader = DocumentLoader(ExpansionBudget(max_value_count))
        self._expansion_budget = ExpansionBudget(max_value_count)
        self._problems, self._root_location = self._loader.problems, root_location
        self._limit_combiner, self._plan_findings = LimitCombiner(self._problems), PlanFindings()
        self._context: dict[str, Any] = {
            "base_directory": directory.absolute(),
            "plan_findings": self._plan_findings,
            "read_site": read_site,
        }
        """The validation context, through which option models check against the earlier blocks."""
        self._document = LocatedDict()

    def parse_mission(
        self,
        load_document: Callable[[DocumentLoader], LocatedDict],
        default_name: str,
        driver_name: str | None,
        settings: Iterable[str],
    ) -> Mission:
        try:
            with self._collect_problems():
                self._document = load_document(self._loader)
                overrides = self._loader.parse_overrides(settings)
                if mission := self._build_mission(default_name, driver_name, overrides):
                    return mission
        except SizeLimitError as error:
            raise error.mission_error from None
        raise MissionError(
            Problem(message.replace("\n", "\\n"), location) for message, location in self._problems
        )

    def _build_mission(
        self, default_name: str, driver_name: str | None, overrides: list[Override]
    ) -> Mission | None:
        """Return the mission, or None if any problem was collected."""
        if str(version := self._document.pop("version", MISSION_FORMAT_VERSION)) != str(
            MISSION_FORMAT_VERSION
        ):
            message = (
                f"Unsupported mission format {format_value(version)}; expected {MISSION_FORMAT_VERSION}."
            )
            raise MissionError([Problem(message, self._document.locations["version"])])
        self._select_driver(driver_name)
        node_overrides = self._apply_overrides(overrides)
        params = self._resolve_params()
        self._combine_safety_blocks(params)
        mission_file = self._validate_data(MissionFile, self._document, "", self._root_location)
        subtrees = self._parse_subtrees(params)

        home = self._parse_home() if "home" in self._document else None
        geo_reference = GeoReference(home, is_home_invalid=home is None and "home" in self._document)
        self._context["geo_reference"] = geo_reference
        driver_name, driver = self._parse_driver()
        self._context["vehicle"] = driver and driver.vehicle
        models = self._validate_block(ModelOptions, "models")
        safety = self._validate_block(SafetyOptions, "safety")
        targets = self._parse_targets()
        vehicle = safety.apply_limits(driver.vehicle) if safety and driver else None
        self._context |= {"vehicle": vehicle}
        if safety:
            fence_area = self._context["fence"] = safety.fence.area
            if fence_area and not fence_area.contains((0.0, 0.0)):
                area_location = find_location(self._document, ["safety", "fence", "area"])[0]
                message = "The takeoff point, [0, 0], is outside safety.fence.area."
                self._problems.append(Problem(message, area_location))

        expectations = self._validate_block(Expectations, "expect")
        events = self._context["events"] = self._parse_events(params)

        def parse_tree() -> tuple[TreeParser, SkillOptions | None]:
            parser = TreeParser(
                copy(self._expansion_budget),
                self._context,
                params=params,
                subtrees=subtrees,
                overrides=node_overrides,
                stationary_driver_name=driver_name if driver and not driver.vehicle.moves else None,
            )
            location = self._document.locations.get("tree")
            return parser, parser.parse_tree(self._document["tree"], location) if location else None

        tree_parser, tree = parse_tree()
        if safety and (restricted_safety := self._add_plan_fences(safety)) is not safety:
            # A plan's geofence binds every node, including those that were parsed before the plan.
            safety, self._context["fence"] = restricted_safety, restricted_safety.fence.area
            tree_parser, tree = parse_tree()
        self._problems += tree_parser.problems
        self._problems += [
            Problem(f"The tree has no '{override.path[0]}' node to override.", override.location)
            for override in node_overrides
            if tree and override.path[0] not in tree_parser.used_names
        ]
        if tree:
            self._check_events_are_taken(tree)
        if self._problems or not (mission_file and driver and models and safety and vehicle and tree):
            return None

        assert expectations
        name = mission_file.name or default_name
        valid_targets = {key: target for key, target in targets.items() if target}
        data = {
            "version": MISSION_FORMAT_VERSION,
            "name": name,
            "driver": {"type": driver_name, **_serialise_options(driver)},
            "home": geo_reference.home and _serialise_options(geo_reference.home),
            "targets": {key: _serialise_options(target) for key, target in valid_targets.items()},
            **({"events": _serialise_events(events)} if events else {}),
            "models": _serialise_options(models),
            "safety": _serialise_options(safety),
            "on_end": mission_file.on_end,
            **({"keep_stream": True} if mission_file.keep_stream else {}),
            "tree": tree_parser.serialise_node(tree),
            "expect": _serialise_options(expectations) or None,
        }
        mission = Mission(
            name=name,
            driver_name=driver_name,
            driver=driver,
            vehicle=vehicle,
            home=geo_reference.home,
            targets=valid_targets,
            models=models,
            safety=safety,
            on_end=mission_file.on_end,
            tree=tree,
            expect=expectations,
            data=escape_dollar_signs(data),
            notes=(*map(str, self._limit_combiner.notes), *dict.fromkeys(self._plan_findings.notes)),
            events=events,
        )
        self._problems += validate_scripted_events(mission, self._document.locations["driver"])
        return None if self._problems else mission

    def _select_driver(self, name: str | None) -> None:
        """Set the driver's type, by default `sim`. A change of type discards the old driver's options."""
        block = self._document.get("driver")
        if name and not (isinstance(block, LocatedDict) and block.get("type") == name):
            location = SourceLocation("--driver")
        elif block is None:
            name, location = "sim", self._root_location
        else:
            return
        self._document.set_item("driver", LocatedDict.from_item("type", name, location), location)

    def _apply_overrides(self, overrides: list[Override]) -> list[Override]:
        """Apply the overrides of blocks and parameters, and return those of nodes."""
        node_overrides = []
        safety_block, file_count = None, len(self._loader.safety_blocks)
        for override in overrides:
            params, subtrees = self._get_mapping("params"), self._get_mapping("subtrees")
            path = ("params", *override.path) if override.path[0] in params else override.path
            with self._collect_problems(override.location):
                if path[0] == "params" and len(path) > 1 and path[1] not in params:
                    hint = format_suggestion(path[1], params)
                    raise MissionError(f"'{path[1]}' is not a parameter. {hint}")
                if path in (("driver",), ("driver", "type")) and isinstance(override.value, str):
                    self._select_driver(override.value)
                elif path[0] == "safety":
                    _check_not_blank(override.value, ".".join(path))
                    safety_block = override.apply_to(safety_block, path[1:])
                    self._loader.safety_blocks[file_count:] = [(safety_block, override.location)]
                elif path[0] in OVERRIDABLE_KEYS:
                    override.apply_to(self._document, path)
                elif len(path) > 1 and (path[0] in SKILLS or path[0] in subtrees):
                    node_overrides.append(override)
                else:
                    known_keys = {*OVERRIDABLE_KEYS, *params, *subtrees, *SKILLS}
                    match = find_closest_match(path[0], known_keys - {path[0]})
                    hint = f"Did you mean '{match}'?" if match else "Try a key such as follow.distance."
                    raise MissionError(f"'{path[0]}' is not a block, a parameter or a node's option. {hint}")
        return node_overrides

    def _resolve_params(self) -> LocatedDict:
        """Substitute the mission's parameters in every block except `subtrees`, and return them."""
        params = self._get_mapping("params")
        for key in [key for key in params if params[key] is None]:
            message = f"The parameter '{key}' has no value. Set one here, or with --set {key}=VALUE."
            self._problems.append(Problem(message, params.locations[key]))
            params[key] = INVALID_VALUE
        for key in self._document.keys() - {"params", "subtrees"}:
            location = self._document.locations[key]
            self._document[key] = self._substitute_params(self._document[key], params, location)
        return params

    def _combine_safety_blocks(self, params: LocatedDict) -> None:
        blocks = [
            (self._substitute_params(block, params, location), location)
            for block, location in self._loader.safety_blocks
        ]
        if blocks:
            self._document.set_item("safety", *self._limit_combiner.combine_values("safety", blocks))

    def _add_plan_fences(self, safety: SafetyOptions) -> SafetyOptions:
        """Return `safety` with its area restricted to the geofences of the plans that the tree flies."""
        areas = [safety.fence.area] if safety.fence.area else []
        initial_count = len(areas)
        for plan_name, plan_area in self._plan_findings.fences:
            if not plan_area.contains((0.0, 0.0)):
                message = f"The takeoff point, [0, 0], is outside the geofence of {plan_name}."
                self._problems.append(Problem(message, self._document.locations["tree"]))
            elif plan_area not in areas:
                areas.append(plan_area)
        if len(areas) == initial_count:
            return safety
        try:
            area = Area(within=tuple(areas)) if len(areas) > 1 else areas[0]
        except ValueError:
            message = "The geofences of the plans and safety.fence.area have no area in common."
            raise MissionError([*self._problems, Problem(message, self._root_location)]) from None
        return safety.model_copy(update={"fence": safety.fence.model_copy(update={"area": area})})

    def _parse_home(self) -> Home | None:
        if not is_geojson_reference(reference := self._document["home"]):
            return self._validate_block(Home, "home")
        try:
            return read_home(reference, self._context)
        except (OSError, RuntimeError, ValueError) as error:
            self._problems.append(Problem(f"home: {error}", self._document.locations["home"]))
        return None

    def _parse_targets(self) -> dict[str, TargetOptions | None]:
        block = self._get_mapping("targets")
        class_targets = [name for name, data in block.items() if isinstance(data, dict) and "any" in data]
        self._context |= {"targets": list(block), "class_targets": class_targets}
        return self._validate_entries(TargetOptions, "targets")

    def _parse_events(self, params: LocatedDict) -> EventDeclarations:
        block, problem_count = self._get_mapping("events"), len(self._problems)
        events: EventDeclarations = {}
        for event_type, fields in block.items():
            location, events[event_type] = block.locations[event_type], {}
            if event_type in params or event_type in BUILT_IN_FIELDS:
                message = f"'${event_type}' already names a parameter or built-in values. Rename the event."
                self._problems.append(Problem(message, location))
            if (
                not isinstance(fields := LocatedDict() if fields is None else fields, LocatedDict)
                or len(fields) > MAX_FIELD_COUNT
            ):
                message = (
                    f"expected at most {MAX_FIELD_COUNT} `name: type` pairs, such as `position: position`"
                )
                self._problems.append(Problem(f"events.{event_type}: {message}.", location))
                continue
            for name, name_location in [(event_type, location), *fields.locations.items()]:
                if not (name.isascii() and name.isidentifier()):
                    message = f"events: {format_value(name)} is not a valid name. Use letters, digits and _."
                    self._problems.append(Problem(message, name_location))
            for name, data in fields.items():
                path = f"events.{event_type}.{name}"
                if options := self._validate_data(EventFieldOptions, data, path, fields.locations[name]):
                    events[event_type][name] = options
        if len(self._problems) > problem_count:  # Every use of an invalid event would be reported as well.
            raise MissionError([])
        return events

    def _check_events_are_taken(self, tree: SkillOptions) -> None:
        nodes = list(tree.iterate_nodes())
        used_types = {node.template.event_type for node in nodes if isinstance(node, EventBoundOptions)}
        for event_type in used_types - {node.type for node in nodes if isinstance(node, EventOptions)}:
            message = (
                f"The tree uses the values of '{event_type}', but has no `event: {event_type}` to take one."
            )
            self._problems.append(Problem(message, self._document["events"].locations[event_type]))

    def _parse_subtrees(self, params: LocatedDict) -> dict[str, Subtree | None]:
        block = self._get_mapping("subtrees")
        for name, subtree in block.items():
            location = block.locations[name]
            if name in SKILLS:
                self._problems.append(Problem(f"'{name}' is a skill. Rename the subtree.", location))
            if isinstance(subtree, LocatedDict) and subtree.keys() & {"params", "tree"}:
                subtree["params"] = self._substitute_params(subtree.get("params") or {}, params, location)
            else:
                block[name] = LocatedDict.from_item("tree", subtree, location)
        return self._validate_entries(Subtree, "subtrees")

    def _parse_driver(self) -> tuple[str, DriverOptions | None]:
        block, location = self._get_mapping("driver"), self._document.locations["driver"]
        name = str(block.pop("type", "sim"))
        with self._collect_problems(block.locations.get("type", location)):
            if name not in DRIVERS:
                hint = format_suggestion(name, DRIVERS)
                raise MissionError(f"{format_value(name)} is not a driver. {hint}")
            return name, validate_model(DRIVERS[name], block, "driver", location, self._context)
        if name in DRIVERS:
            # The problem is collected. Retry with corrected keys, to check the tree against the limits.
            with suppress(MissionError):
                corrected_block = correct_misspelled_keys(DRIVERS[name], block)
                return name, validate_model(DRIVERS[name], corrected_block, "", location, self._context)
        return name, None

    def _substitute_params(self, data: Any, params: LocatedDict, location: SourceLocation) -> Any:
        return substitute_params(
            data, params, location, self._expansion_budget, self._problems, self._get_mapping("events")
        )

    def _get_mapping(self, block_name: str) -> LocatedDict:
        """Return a top-level block. One that is not a mapping is reported and replaced by an empty one."""
        block = self._document.get(block_name, LocatedDict())
        if isinstance(block, LocatedDict):
            return block
        message = f"{block_name}: expected `key: value` pairs, but got {format_value(block)}."
        self._problems.append(Problem(message, self._document.locations[block_name]))
        self._document[block_name] = LocatedDict()
        return LocatedDict()

    def _validate_block(self, model: type[Model], block_name: str) -> Model | None:
        location = self._document.locations.get(block_name)
        return self._validate_data(model, self._document.get(block_name, {}), block_name, location)

    def _validate_entries(self, model: type[Model], block_name: str) -> dict[str, Model | None]:
        entries = self._get_mapping(block_name)
        return {
            name: self._validate_data(
                model, {} if data is None else data, f"{block_name}.{name}", entries.locations[name]
            )
            for name, data in entries.items()
        }

    def _validate_data(
        self, model: type[Model], data: Any, name: str, location: SourceLocation | None
    ) -> Model | None:
        """Return `data` as a `model`, or collect its problems and return None."""
        with self._collect_problems():
            return validate_model(model, data, name, location, self._context)
        return None

    @contextmanager
    def _collect_problems(self, default_location: SourceLocation | None = None) -> Iterator[None]:
        """Suppress a `MissionError` and add its problems to the list."""
        try:
            yield
        except MissionError as error:
            self._problems += [
                Problem(message, location or default_location) for message, location in error.problems
            ]


def _check_not_blank(value: Any, key: str) -> None:
    if value is None:
        raise MissionError(f"{key} is blank, but a limit cannot be erased. Give a value.")


def _serialise_events(events: EventDeclarations) -> dict[str, Any]:
    return {
        event_type: {name: _serialise_options(options) for name, options in fields.items()}
        for event_type, fields in events.items()
    }


def _serialise_options(options: BaseModel) -> dict[str, Any]:
    return options.model_dump(mode="json", by_alias=True, exclude_unset=True)
