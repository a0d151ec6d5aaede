"""Reads a simulator site from YAML or GeoJSON, and converts its positions to the local frame."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from oavat_bt.errors import EventError, MissionError, Problem, SourceLocation
from oavat_bt.mission.document import ExpansionBudget, LocatedDict, LocatedList
from oavat_bt.mission.mission import Mission
from oavat_bt.mission.site_features import convert_features
from oavat_bt.mission.syntax import parse_yaml
from oavat_bt.mission.validation import format_value, validate_model
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.sim.site import Site
from oavat_skills.routes.geodesy import GeoReference, Home, InvalidHomeError, LatLon, geodetic_to_local
from oavat_skills.routes.geojson import is_geojson_reference, select_features
from oavat_skills.routes.input_files import read_size_limited_file
from oavat_skills.skill import ensure_list

MAX_FILE_COUNT = 20
"""Also ends a cycle of includes."""


def read_site(value: Any, info: ValidationInfo) -> Site:
    """Return the site that a driver's `site` option gives inline or names. Raises `MissionError`."""
    assert info.context is not None
    geo_reference: GeoReference = info.context["geo_reference"]
    reader = _SiteReader(info, geo_reference)
    data = reader.expand_site(value, info.context["base_directory"], None)
    data.pop("home", None)
    for key in data:
        data[key] = reader.convert_positions(data[key], data.locations[key])
    if reader.problems:
        raise MissionError(reader.problems)
    if home := geo_reference.home:
        data["home"] = home.model_dump()
    return validate_model(Site, data, "site", None, {})


def validate_scripted_events(mission: Mission, location: SourceLocation) -> Iterator[Problem]:
    """Yield a problem for each event of the site that the mission would refuse, unless it declares none."""
    if mission.events and isinstance(mission.driver, SimConfig) and mission.driver.site:
        for index, event in enumerate(mission.driver.site.events):
            try:
                mission.validate_event(event.name, event.data)
            except EventError as error:
                yield Problem(f"site.events[{index}]: {error}", location)


class _SiteReader:
    def __init__(self, info: ValidationInfo, geo_reference: GeoReference) -> None:
        self._info, self._geo_reference = info, geo_reference
        self._budget, self._file_count = ExpansionBudget(), 0
        self.problems: list[Problem] = []

    def expand_site(self, value: Any, directory: Path, location: SourceLocation | None) -> LocatedDict:
        """Return the site `value`, a mapping or a file name in `directory`, with its includes merged."""
        if isinstance(value, str):
            return self._load_file(directory / Path(value).expanduser(), location)
        if not isinstance(value, LocatedDict):
            message = f"site: expected a file name or `key: value` pairs, but got {format_value(value)}."
            raise MissionError([Problem(message, location)])
        if value.get("home") is not None and not self._geo_reference.is_home_invalid:
            home = validate_model(Home, value["home"], "site.home", value.locations["home"], {})
            self._geo_reference.home = self._geo_reference.home or home
        site = LocatedDict()
        for name in ensure_list(value.get("include") or []):
            included = self.expand_site(str(name), directory, value.locations["include"])
            for key in included:
                site.set_item(key, _concatenate_lists(site.get(key), included[key]), included.locations[key])
        for key in value:
            if key != "include" and value[key] is not None:
                site.set_item(key, value[key], value.locations[key])
        return site

    def convert_positions(self, data: Any, location: SourceLocation) -> Any:
        """Replace each `{lat: ..., lon: ...}` in `data` by its local position."""
        if isinstance(data, LocatedDict) and data.keys() == LatLon.model_fields.keys():
            try:
                return list(geodetic_to_local(validate_model(LatLon, data, "site", location, {}), self._info))
            except (InvalidHomeError, MissionError):
                raise
            except ValueError as error:
                raise MissionError([Problem(f"site: {error}", location)]) from None
        if isinstance(data, LocatedDict | LocatedList):
            container: Any = data
            for key in data if isinstance(data, LocatedDict) else range(len(data)):
                container[key] = self.convert_positions(container[key], container.locations[key])
        return data

    def _load_file(self, path: Path, location: SourceLocation | None) -> LocatedDict:
        self._file_count += 1
        try:
            if self._file_count > MAX_FILE_COUNT:
                raise ValueError(
                    f"more than {MAX_FILE_COUNT} files are included. Does {path.name} include itself?"
                )
            if is_geojson_reference(str(path)):
                return convert_features(path.name, select_features(str(path), self._info), self._info)
            content = read_size_limited_file(path)
        except InvalidHomeError:
            raise
        except ValueError as error:
            raise MissionError([Problem(f"site: {error}", location)]) from None
        data = parse_yaml(content, str(path), self._budget, self.problems)
        if not isinstance(data, LocatedDict):
            message = f"Expected `key: value` pairs, such as `buildings`, but got {format_value(data)}."
            raise MissionError([Problem(message, SourceLocation(str(path), 1))])
        return self.expand_site(data, path.parent, location)


def _concatenate_lists(first: Any, second: Any) -> Any:
    """Join the entries of two included files, such as GIS layers. Any other value is replaced."""
    if not (isinstance(first, LocatedList) and isinstance(second, LocatedList)):
        return second
    for item, location in zip(second, second.locations, strict=True):
        first.append_item(item, location)
    return first
