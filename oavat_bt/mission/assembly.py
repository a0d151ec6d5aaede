"""Assembles a mission document from its file, its includes and the command-line overrides."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os.path import exists, expanduser, normpath
from pathlib import Path
from typing import Any

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.document import ExpansionBudget, LocatedDict, LocatedList, find_location
from oavat_bt.mission.syntax import parse_yaml
from oavat_bt.mission.validation import format_value
from oavat_skills.routes.geojson import split_reference
from oavat_skills.routes.input_files import read_size_limited_file
from oavat_skills.skill import ensure_list

SHORTHAND_KEYS = {"driver": "type", "models": "preset"}
"""For each block that may be written as a single string, the key that the string sets."""
VALUES_PER_INCLUDE = 100
"""Each included file counts as this many values against the expansion budget."""


@dataclass(frozen=True)
class Override:
    """One `--set KEY=VALUE` argument. `path` is KEY, split at its dots."""

    path: tuple[str, ...]
    value: Any
    location: SourceLocation

    def apply_to(self, data: Any, path: tuple[str, ...]) -> Any:
        """Set the value at `path` in `data`, creating missing mappings, and return the result."""
        if not path:
            return self.value
        key, remaining_path = path[0], path[1:]
        if isinstance(data, LocatedList):
            if not (key.isdecimal() and int(key) < len(data)):
                message = f"'{key}' is not an index of this list; expected one from 0 to {len(data) - 1}."
                raise MissionError([Problem(message, self.location)])
            index = int(key)
            data[index] = self.apply_to(data[index], remaining_path)
            data.locations[index] = data.locations[index] if remaining_path else self.location
            return data
        if data is not None and not isinstance(data, LocatedDict):
            message = f"Cannot set '{key}' in {format_value(data)}; expected a mapping or a list."
            raise MissionError([Problem(message, self.location)])
        data = LocatedDict() if data is None else data
        location = data.locations.get(key, self.location) if remaining_path else self.location
        data.set_item(key, self.apply_to(data.get(key), remaining_path), location)
        return data


@dataclass
class DocumentLoader:
    """Loads the documents of one mission, with a shared expansion budget and list of problems."""

    budget: ExpansionBudget = field(default_factory=ExpansionBudget)
    problems: list[Problem] = field(default_factory=list)
    safety_blocks: list[tuple[Any, SourceLocation]] = field(default_factory=list)
    """Each file's `safety` block, in order of loading. Unlike other blocks, none overrides another."""

    def load_file(
        self, path: Path, include_stack: tuple[Path, ...] = (), include_location: SourceLocation | None = None
    ) -> LocatedDict:
        """Read a file and merge its includes. `include_stack` lists the including files, outermost first."""
        try:
            content = read_size_limited_file(path)
        except ValueError as error:
            raise MissionError([Problem(f"{error}.", include_location)]) from None
        data = parse_yaml(content, str(path), self.budget, self.problems)
        if include_stack:
            data = self._resolve_paths(data, SourceLocation(str(path)), path.parent)
        return self.expand_document(data, SourceLocation(str(path), 1), path.parent, (*include_stack, path))

    def expand_document(
        self, data: Any, location: SourceLocation, directory: Path, include_stack: tuple[Path, ...] = ()
    ) -> LocatedDict:
        """Expand the shorthand blocks of `data` and merge its includes, which are relative to `directory`."""
        if not isinstance(data, LocatedDict):
            message = f"Expected `key: value` pairs with a `tree`, but got {format_value(data)}."
            raise MissionError([Problem(f"{message} `oavat new` creates a starter mission.", location)])
        for key in [key for key in data if data[key] is None and key != "tree"]:
            del data[key]
        for block_name, key in SHORTHAND_KEYS.items():
            if isinstance(data.get(block_name), str):
                data[block_name] = LocatedDict.from_item(key, data[block_name], data.locations[block_name])
        document = LocatedDict()
        for index, file_name in enumerate(ensure_list(data.get("include", []))):
            include_location = find_location(data, ["include", index])[0] or location
            for _ in range(VALUES_PER_INCLUDE):
                self.budget.count_value(include_location, len(include_stack))
            if not isinstance(file_name, str):
                message = f"include: expected a file name, but got {format_value(file_name)}."
                raise MissionError([Problem(message, include_location)])
            path = Path(normpath(directory / expanduser(file_name)))  # noqa: PTH111
            if exists(path) and any(path.samefile(ancestor) for ancestor in include_stack):  # noqa: PTH110
                cycle = " -> ".join(file.name for file in (*include_stack, path))
                self.problems.append(Problem(f"Circular include: {cycle}.", include_location))
                continue
            try:
                included = self.load_file(path, include_stack, include_location)
                _merge_mappings(document, included, self.problems)
            except MissionError as error:
                self.problems += error.problems
        if "safety" in data:
            self.safety_blocks.append((data.pop("safety"), data.locations["safety"]))
        _merge_mappings(document, data, self.problems)
        return document

    def parse_overrides(self, settings: Iterable[str]) -> list[Override]:
        """Parse `KEY=VALUE` strings. VALUE is YAML; a path in it is tried in the working directory first."""
        overrides = []
        for setting in settings:
            key, separator, text = (part.strip() for part in setting.partition("="))
            location = SourceLocation(f"--set {key}")
            if not (separator and all(key.split("."))):
                self.problems.append(Problem("Expected KEY=VALUE, such as safety.top_speed=0.8.", location))
                continue
            try:
                content = text.encode(errors="surrogatepass")  # Undecodable arguments become invalid UTF-8.
                value = parse_yaml(
                    content, location.source, self.budget, self.problems, has_line_numbers=False
                )
            except MissionError as error:
                self.problems += error.problems
                continue
            path = tuple(key.split("."))
            value = self._resolve_paths(value, location, Path(), len(path))
            overrides.append(Override(path, value, location))
        return overrides

    def _resolve_paths(self, data: Any, location: SourceLocation, directory: Path, depth: int = 0) -> Any:
        """Copy `data`, making absolute each string that names an existing path relative to `directory`.

        Validation resolves relative paths against the main mission file, whose directory may differ.
        """

        def resolve_path(text: str, *_: object) -> str:
            name = split_reference(text)[0]
            is_path_like = "." in name.strip(".") or "/" in name or "\\" in name
            is_existing_path = is_path_like and exists(directory / name)  # noqa: PTH110
            return normpath((directory / name).absolute()) + text[len(name) :] if is_existing_path else text

        return ExpansionBudget().copy_data(data, location, depth, resolve_path)


def _merge_mappings(
    base: LocatedDict, overlay: LocatedDict, problems: list[Problem], path: tuple[str, ...] = ()
) -> None:
    """Merge `overlay` into `base` recursively. `path` is the key path of both in the document.

    A tree, a subtree, a parameter and a driver of a different type replace the old value whole.
    """
    is_top_level = not path
    for key, value in overlay.items():
        base_value = base.get(key)
        are_mappings = isinstance(base_value, LocatedDict) and isinstance(value, LocatedDict)
        if value is None and base_value is not None and path[:1] == ("targets",):
            message = f"{'.'.join((*path, key))} is blank, but {base.locations[key]} sets it."
            problems.append(Problem(f"{message} Give a value, or remove the key.", overlay.locations[key]))
        elif not are_mappings or (is_top_level and key == "tree"):
            base.set_item(key, value, overlay.locations[key])
        elif is_top_level and key in ("subtrees", "params"):
            for name in value:
                base[key].set_item(name, value[name], value.locations[name])
        elif is_top_level and key == "driver" and _has_different_type(base[key], value):
            base.set_item(key, value, overlay.locations[key])
        else:
            _merge_mappings(base[key], value, problems, (*path, key))


def _has_different_type(base_driver: LocatedDict, overlay_driver: LocatedDict) -> bool:
    return bool(overlay_driver.get("type", base_driver.get("type")) != base_driver.get("type"))
