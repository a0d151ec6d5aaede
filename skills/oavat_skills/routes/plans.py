"""Parsers for QGroundControl `.plan` and Mission Planner `.waypoints` files."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)
from pydantic.alias_generators import to_camel

from oavat_drivers.options import InputPath
from oavat_skills.routes.geodesy import GeoReference, Home
from oavat_skills.routes.input_files import parse_json, read_size_limited_file
from oavat_skills.routes.mission_items import (
    POSITION_COMMANDS,
    Firmware,
    MissionItem,
    Route,
    convert_to_route,
)

WAYPOINTS_HEADERS = (["QGC", "WPL", "110"], ["QGC", "WPL", "120"])
WAYPOINTS_COLUMN_COUNT = 12
FIRMWARES_BY_TYPE = {3: Firmware.ARDUPILOT, 12: Firmware.PX4}
"""By the MAV_AUTOPILOT number in a plan's `firmwareType`."""


@dataclass(frozen=True)
class Plan:
    """The contents of a plan file. Areas and waypoints use the mission-file format."""

    name: str
    home: Home
    home_altitude: float
    """Metres above sea level."""
    items: list[MissionItem]
    fence: dict[str, Any] = field(default_factory=dict)
    surveys: list[dict[str, Any]] = field(default_factory=list)
    firmware: Firmware = Firmware.UNKNOWN
    default_speed: float | None = None
    """Metres per second until an item changes the speed."""
    notes: list[str] = field(default_factory=list)
    """Remarks on the file as a whole."""

    def to_route(self, default_speed: float | None = None) -> Route:
        """Return the route. Raise ValueError, with the file name, if an item is not supported.

        `default_speed`, in m/s, replaces the plan's.
        """
        try:
            return convert_to_route(
                self.items, self.home, self.home_altitude, self.firmware, default_speed or self.default_speed
            )
        except ValueError as error:
            raise ValueError(f"{self.name}, {error}") from None

    def to_area(self) -> dict[str, Any]:
        """Return the geofence or, if there is none, the polygon of the plan's only survey."""
        if not self.fence and len(self.surveys) != 1:
            raise ValueError(f"{self.name} has neither a geofence nor a single survey to take an area from")
        return self.fence or self.surveys[0]


def read_plan(name: str, info: ValidationInfo) -> Plan:
    """Read the plan file that an option names. Its home becomes the mission's, if the mission has none."""
    path = TypeAdapter[Path](InputPath).validate_python(name, context=info.context)
    content = read_size_limited_file(path)
    try:
        plan = (_parse_plan_file if path.suffix.lower() in (".plan", ".json") else _parse_waypoints_file)(
            path.name, content
        )
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the file"
        raise ValueError(f"{path.name} is not a valid plan. {location}: {first_error['msg']}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from None
    geo_reference: GeoReference = (info.context or {}).get("geo_reference", GeoReference())
    geo_reference.home = geo_reference.home or plan.home
    return plan


def _parse_waypoints_file(name: str, content: bytes) -> Plan:
    lines = enumerate(content.decode("utf-8-sig").splitlines(), start=1)
    rows = [
        (line_number, columns) for line_number, line in lines if (columns := line.partition("#")[0].split())
    ]
    if len(rows) < 2 or rows[0][1] not in WAYPOINTS_HEADERS:
        raise ValueError(f"{name} is neither a `.plan` file nor a list that starts with 'QGC WPL 110'")
    items = []
    for line_number, columns in rows[1:]:
        if len(columns) != WAYPOINTS_COLUMN_COUNT:
            raise ValueError(
                f"{name}, line {line_number}: {len(columns)} columns; expected {WAYPOINTS_COLUMN_COUNT}"
            )
        try:
            index, _, frame, command = map(int, columns[:4])
            *params, auto_continue = map(float, columns[4:])
            location = f"item {index} (line {line_number})"
            items.append(MissionItem(location, index, command, frame, tuple(params), bool(auto_continue)))
        except ValueError as error:
            raise ValueError(
                f"{name}, line {line_number}: expected a number with a decimal point ({error})"
            ) from None
    first_item, version = items[0], rows[0][1][2]
    has_home_row = first_item.index == 0 and first_item.is_home_position
    if version == "110" and not has_home_row:
        raise ValueError(
            f"{name}, {first_item.source_location}: the first row must be the home position, as row 0"
        )
    if has_home_row:
        lat, lon, altitude = first_item.params[4:]
        notes = [] if version == "110" else ["row 0 is taken as the home position, and is not flown to."]
        return Plan(name, Home(lat=lat, lon=lon), altitude, items[1:], notes=notes)
    # Version 120 has no home row. Like QGroundControl, plan from the first position.
    lat, lon = next((item.params[4:6] for item in items if item.has_position), (0.0, 0.0))
    notes = ["the file has no home row. Unless the mission has a `home`, its first position stands in."]
    return Plan(name, Home(lat=lat, lon=lon), float("nan"), items, notes=notes)


class _JsonModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


_LatLon = Annotated[tuple[float, float], AfterValidator(lambda pair: {"lat": pair[0], "lon": pair[1]})]


class _Transects(_JsonModel):
    items: list["_Item"] = Field(default=[], alias="Items")


class _Item(_JsonModel):
    command: int | None = None
    frame: int = -1
    params: list[float | None] = []
    coordinate: list[float | None] = []
    """Older files keep the last three parameters here."""
    do_jump_id: int | None = None
    auto_continue: bool = True
    complex_item_type: str = "item"
    polygon: list[_LatLon] = []
    transects: _Transects | None = Field(default=None, alias="TransectStyleComplexItem")

    def iterate_mission_items(self, location: str) -> Iterator[MissionItem]:
        """Yield this item or, for a complex item such as a survey, the simple items nested in it."""
        params = tuple(float("nan") if value is None else value for value in self.params + self.coordinate)
        if self.transects and any(item.command in POSITION_COMMANDS for item in self.transects.items):
            for number, item in enumerate(self.transects.items, start=1):
                yield from item.iterate_mission_items(f"{location}.{number}")
        elif self.command is not None and len(params) == 7:
            yield MissionItem(location, self.do_jump_id, self.command, self.frame, params, self.auto_continue)
        else:
            yield MissionItem(location, None, 0, 0, (), unsupported_reason=self._describe_defect(len(params)))

    def _describe_defect(self, param_count: int) -> str:
        if self.command is not None:
            return f"MAVLink command {self.command} has {param_count} parameters; expected 7"
        fix = "Open the plan in QGroundControl, and save it again" if self.transects else "Use a survey"
        return f"this {self.complex_item_type} stores no waypoints. {fix}."


class _Circle(_JsonModel):
    center: _LatLon
    radius: float


class _FenceCircle(_JsonModel):
    inclusion: bool
    circle: _Circle


class _FencePolygon(_JsonModel):
    inclusion: bool
    polygon: list[_LatLon]


class _Fence(_JsonModel, extra="allow"):
    circles: list[_FenceCircle] = []
    polygons: list[_FencePolygon] = []
    polygon: list[_LatLon] = []
    """Older files have a single inclusion polygon."""

    def to_area(self) -> dict[str, Any]:
        zones: list[tuple[bool, Any]] = [(zone.inclusion, zone.polygon) for zone in self.polygons]
        zones += [(z.inclusion, {"centre": z.circle.center, "radius": z.circle.radius}) for z in self.circles]
        zones += [(True, self.polygon)] if self.polygon else []
        area_options: dict[str, Any] = {}
        for inclusion, zone in zones:
            area_options.setdefault("within" if inclusion else "without", []).append(zone)
        return area_options


class _Mission(_JsonModel):
    items: list[_Item]
    planned_home_position: tuple[float, float, float | None]
    firmware_type: int = 0
    hover_speed: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class _RallyPoints(_JsonModel):
    points: list[Any] = []


class _PlanFile(_JsonModel, extra="allow"):
    file_type: Literal["Plan"]
    version: Literal[1]
    mission: _Mission
    geo_fence: _Fence = Field(default_factory=_Fence)
    rally_points: _RallyPoints = Field(default_factory=_RallyPoints)

    def list_unused_keys(self) -> list[str]:
        """Return the keys that have content, but no effect on the route or the fence."""
        entries = {f"geoFence.{key}": value for key, value in (self.geo_fence.model_extra or {}).items()}
        entries |= {"rallyPoints": self.rally_points.points, **(self.model_extra or {})}
        return [key for key, value in entries.items() if value and isinstance(value, dict | list)]


def _parse_plan_file(name: str, content: bytes) -> Plan:
    plan_file = _PlanFile.model_validate(parse_json(name, content))
    lat, lon, altitude = plan_file.mission.planned_home_position
    numbered_items = enumerate(plan_file.mission.items, start=1)
    return Plan(
        name,
        Home(lat=lat, lon=lon),
        float("nan") if altitude is None else altitude,
        [
            mission_item
            for number, item in numbered_items
            for mission_item in item.iterate_mission_items(f"item {number}")
        ],
        plan_file.geo_fence.to_area(),
        [{"polygon": item.polygon} for item in plan_file.mission.items if item.polygon],
        FIRMWARES_BY_TYPE.get(plan_file.mission.firmware_type, Firmware.UNKNOWN),
        plan_file.mission.hover_speed or None,
        [f"{reprlib.repr(key)} is not used." for key in plan_file.list_unused_keys()],
    )
