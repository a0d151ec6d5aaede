"""MAVLink mission items, and their conversion to waypoints."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from oavat_skills.routes.geodesy import Home

# MAV_CMD and MAV_FRAME numbers, from MAVLink's common message set.
NAV_WAYPOINT = 16
NAV_LOITER_TIME = 19
NAV_RETURN_TO_LAUNCH = 20
NAV_LAND = 21
NAV_TAKEOFF = 22
NAV_SPLINE_WAYPOINT = 82
NAV_DELAY = 93
CONDITION_DELAY = 112
CONDITION_DISTANCE = 114
DO_JUMP = 177
DO_CHANGE_SPEED = 178
CONDITION_GATE = 4501
WAYPOINT_COMMANDS = {NAV_WAYPOINT, NAV_SPLINE_WAYPOINT, NAV_LOITER_TIME}
FINAL_COMMANDS = {NAV_LAND, NAV_RETURN_TO_LAUNCH}
"""Commands after which the autopilot is on the ground."""
POSITION_COMMANDS = {*WAYPOINT_COMMANDS, NAV_TAKEOFF, NAV_LAND}
CONDITION_COMMANDS = {CONDITION_DELAY, CONDITION_DISTANCE, CONDITION_GATE}
"""Commands that postpone the DO commands after them, while the vehicle flies on."""
CAMERA_COMMANDS = {115, *range(195, 198), *range(200, 207), 214, *range(530, 533), 1000, 1001}
CAMERA_COMMANDS |= {534, 2000, 2001, 2003, 2500, 2501}
"""Commands that aim or trigger a camera. They do not affect the route."""
MEAN_SEA_LEVEL_FRAMES = {0, 5}
HOME_RELATIVE_FRAMES = {3, 6}
GLOBAL_FRAMES = {*MEAN_SEA_LEVEL_FRAMES, *HOME_RELATIVE_FRAMES, 10, 11}
"""Frames whose positions are latitudes and longitudes. 10 and 11 have altitudes above terrain."""
HORIZONTAL_SPEED_TYPES = {0, 1}
DEFAULT_SPEED_VALUE = -2
"""The speed of a DO_CHANGE_SPEED that restores the default. Other values up to zero change nothing."""

MAX_STEP_COUNT = 20_000
MAX_LOCATIONS_PER_NOTE = 5


class Firmware(Enum):
    """The autopilot that a plan was written for."""

    UNKNOWN = auto()
    ARDUPILOT = auto()
    PX4 = auto()


@dataclass(frozen=True)
class MissionItem:
    """One command of a plan. `source_location` locates it in its file, and jumps refer to its `index`."""

    source_location: str
    index: int | None
    command: int
    frame: int
    params: tuple[float, ...]
    auto_continue: bool = True
    unsupported_reason: str = ""

    @property
    def has_position(self) -> bool:
        return self.command in POSITION_COMMANDS and any(map(_is_specified, self.params[4:6]))

    @property
    def is_home_position(self) -> bool:
        return self.command in (0, NAV_WAYPOINT) and self.frame in MEAN_SEA_LEVEL_FRAMES

    def create_error(self, reason: str) -> ValueError:
        """Return a ValueError that prefixes `reason` with the item's location in its file."""
        return ValueError(f"{self.source_location}: {reason}")


@dataclass
class Route:
    """A plan's waypoints in the mission-file format, and what the conversion changed or left out."""

    waypoints: list[dict[str, Any]] = field(default_factory=list)
    source_locations: list[str] = field(default_factory=list)
    """The location of each waypoint's item."""
    locations_by_remark: dict[str, dict[str, None]] = field(default_factory=dict)
    """For each remark, the ordered set of the locations of the items that it applies to."""

    def add_remark(self, item: MissionItem, remark: str) -> None:
        self.locations_by_remark.setdefault(remark, {})[item.source_location] = None

    def format_notes(self) -> list[str]:
        """Return one line for each remark, which names its first items and counts the others."""
        notes = []
        for remark, locations in self.locations_by_remark.items():
            omitted_count = len(locations) - MAX_LOCATIONS_PER_NOTE
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            notes.append(f"{', '.join(list(locations)[:MAX_LOCATIONS_PER_NOTE])}{suffix}: {remark}.")
        return notes


def convert_to_route(
    items: list[MissionItem],
    home: Home,
    home_altitude: float,
    firmware: Firmware,
    default_speed: float | None,
) -> Route:
    """Convert every item to a waypoint, a hold, a speed or a remark, or raise ValueError.

    `home_altitude` is in metres above sea level, and `default_speed` in m/s. Takeoff, return and landing
    items become plain waypoints, because the mission's own skills take off and land.
    """
    converter = _ItemConverter(home, home_altitude, firmware, default_speed)
    executed_items = list(_iterate_in_execution_order(items))
    for step, item in enumerate(executed_items, start=1):
        if item.unsupported_reason:
            raise item.create_error(item.unsupported_reason)
        if not item.auto_continue and step < len(executed_items):
            if firmware is not Firmware.ARDUPILOT:
                raise item.create_error(
                    "autocontinue is 0, but a patrol cannot wait for an operator. "
                    "Set it to 1, or split the plan here."
                )
            converter.route.add_remark(item, "autocontinue 0 is ignored, as by ArduPilot")
        converter.convert_item(item)
    executed_locations = {item.source_location for item in executed_items}
    for item in items:
        if item.source_location not in executed_locations:
            converter.route.add_remark(item, "skipped by a jump")
    if not converter.route.waypoints:
        raise ValueError("all items: no waypoint was found; expected at least one")
    return converter.route


class _ItemConverter:
    """Appends items to a route, and keeps the position, height and speed that later items inherit."""

    def __init__(
        self, home: Home, home_altitude: float, firmware: Firmware, default_speed: float | None
    ) -> None:
        self.route = Route()
        self._home, self._home_altitude, self._firmware = home, home_altitude, firmware
        self._default_speed = self._speed = default_speed
        self._position: Any = (0.0, 0.0)
        self._height: float | None = None
        self._final_item: MissionItem | None = None

    def convert_item(self, item: MissionItem) -> None:
        if item.command in CAMERA_COMMANDS:
            self.route.add_remark(item, "camera, gimbal and yaw commands are not executed")
        elif item.command in CONDITION_COMMANDS:
            self.route.add_remark(
                item, "conditions are not awaited, so a speed change after one applies to its whole leg"
            )
        elif item.command == DO_CHANGE_SPEED:
            self._change_speed(item)
        elif item.command in (NAV_DELAY, NAV_RETURN_TO_LAUNCH, *POSITION_COMMANDS):
            self._convert_navigation_item(item)
        elif item.command != DO_JUMP:
            raise item.create_error(f"MAVLink command {item.command} cannot be part of a route. Remove it.")

    def _change_speed(self, item: MissionItem) -> None:
        speed_type, speed = item.params[:2]
        if speed_type not in HORIZONTAL_SPEED_TYPES:
            self.route.add_remark(item, "vertical speeds are not changed; `safety.climb_speed` sets them")
        elif speed > 0:
            self._speed = speed
        elif speed == DEFAULT_SPEED_VALUE:
            self._speed = self._default_speed

    def _convert_navigation_item(self, item: MissionItem) -> None:
        if self._final_item and (item.command not in FINAL_COMMANDS or self._is_elsewhere(item)):
            action = "landing" if self._final_item.command == NAV_LAND else "return to launch"
            raise item.create_error(
                f"the plan continues after the {action} at {self._final_item.source_location}, but a patrol "
                "does not land. Split the plan there, and put `land` and `takeoff` between the patrols."
            )
        if item.command == NAV_DELAY:
            self._add_delay(item)
            return
        if item.command in FINAL_COMMANDS:
            self._final_item = item
        elif _is_specified(item.params[6]) or (item.params[6] == 0 and self._firmware is Firmware.PX4):
            self._height = _compute_height_above_home(item, self._home_altitude)
        self._update_position(item)
        if item.command == NAV_SPLINE_WAYPOINT:
            self.route.add_remark(item, "splines are flown as straight lines")
        if item.command == NAV_WAYPOINT and _is_specified(item.params[3]):
            self.route.add_remark(item, "headings are not held; the drone faces along each leg")
        hold_s = item.params[0] if item.command in WAYPOINT_COMMANDS and item.params[0] > 0 else 0.0
        self._add_waypoint(item, hold_s)

    def _is_elsewhere(self, item: MissionItem) -> bool:
        """Whether a landing or return item leads away from the current position."""
        if item.command == NAV_RETURN_TO_LAUNCH or self._is_at_home(item):
            return bool(self._position not in ((0.0, 0.0), {"lat": self._home.lat, "lon": self._home.lon}))
        return item.has_position and self._position != {"lat": item.params[4], "lon": item.params[5]}

    def _is_at_home(self, item: MissionItem) -> bool:
        return item.params[4:6] == (self._home.lat, self._home.lon)

    def _update_position(self, item: MissionItem) -> None:
        if item.command == NAV_RETURN_TO_LAUNCH:
            self._position = (0.0, 0.0)
        elif item.has_position and item.command == NAV_TAKEOFF and self._firmware is not Firmware.PX4:
            if not self._is_at_home(item):
                self.route.add_remark(item, "a takeoff's coordinates are ignored, as by ArduCopter")
        elif item.has_position:
            if item.frame not in GLOBAL_FRAMES:
                raise item.create_error(
                    f"a position in frame {item.frame} is not supported; expected a latitude and longitude"
                )
            self._position = {"lat": item.params[4], "lon": item.params[5]}

    def _add_delay(self, item: MissionItem) -> None:
        if not (delay_s := item.params[0]) >= 0:
            raise item.create_error("a delay until a time of day is not supported. Give it in seconds.")
        if self.route.waypoints:
            self.route.waypoints[-1]["hold"] += delay_s
        else:
            self._add_waypoint(item, delay_s)

    def _add_waypoint(self, item: MissionItem, hold_s: float) -> None:
        self.route.waypoints.append(
            {"at": self._position, "height": self._height, "speed": self._speed, "hold": hold_s}
        )
        self.route.source_locations.append(item.source_location)


def _is_specified(value: float) -> bool:
    """In a mission item, both zero and NaN mean that the current value is kept."""
    return value != 0 and not math.isnan(value)


def _compute_height_above_home(item: MissionItem, home_altitude: float) -> float:
    height = item.params[6]
    if item.frame in MEAN_SEA_LEVEL_FRAMES:
        if not _is_specified(home_altitude):
            raise item.create_error(
                "the altitude is above sea level, but the plan's home has none. Make it relative to home."
            )
        height -= home_altitude
    elif item.frame not in HOME_RELATIVE_FRAMES:
        raise item.create_error(
            f"an altitude in frame {item.frame} is not supported. Make it relative to home."
        )
    if height <= 0:
        relation = f"{-height:g} m below" if height else "level with"
        raise item.create_error(
            f"the altitude is {relation} home, but a patrol stays above its takeoff point. "
            "Raise it, or take off from lower ground."
        )
    return height


def _iterate_in_execution_order(items: list[MissionItem]) -> Iterator[MissionItem]:
    """Yield the items, including each DO_JUMP, with the loops unrolled."""
    index_counts = Counter(item.index for item in items)
    list_indices = {item.index: list_index for list_index, item in enumerate(items)}
    remaining_jumps: dict[int, float] = {}
    list_index = 0
    for _ in range(MAX_STEP_COUNT + 1):
        if list_index == len(items):
            return
        item = items[list_index]
        yield item
        if item.command != DO_JUMP:
            list_index += 1
            continue
        jump_target, repeat_count = item.params[:2]
        if not repeat_count >= 0:
            raise item.create_error(
                f"a jump with repeat count {repeat_count:g} never ends. "
                "Remove it, and give the patrol `laps: forever`."
            )
        if not jump_target.is_integer() or int(jump_target) not in list_indices:
            raise item.create_error(f"the jump target, item {jump_target:g}, does not exist")
        if index_counts[int(jump_target)] > 1:
            raise item.create_error(f"the jump target, item {jump_target:g}, is not unique")
        remaining_jumps[list_index] = remaining_jumps.get(list_index, repeat_count) - 1
        list_index = list_indices[int(jump_target)] if remaining_jumps[list_index] >= 0 else list_index + 1
    raise items[-1].create_error(f"the plan has over {MAX_STEP_COUNT:,} steps with its jumps unrolled")
