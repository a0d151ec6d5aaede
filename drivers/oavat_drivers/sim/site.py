"""A user's own site for the simulator: its structures, its actors and what is scripted to happen."""

import math
import reprlib
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

import shapely
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_drivers.sim.figure_ids import FigureId

MAX_SITE_RADIUS_M = 400.0
"""The simulated terrain ends a little further out."""
MAX_VERTEX_COUNT = 500
MAX_TIME_S = 86_400.0
TAKEOFF_CLEARANCE_M = 0.5


def _check_within_terrain(point: Point) -> Point:
    if (distance := math.hypot(*point)) > MAX_SITE_RADIUS_M:
        raise ValueError(
            f"this position is {distance:.0f} m from the takeoff point; the limit is {MAX_SITE_RADIUS_M:g} m"
        )
    return point


def _expand_time(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _check_time_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"expected `[earliest, latest]`, but {bounds[0]:g} s is after {bounds[1]:g} s")
    return bounds


def _check_polygon(vertices: tuple[Point, ...]) -> tuple[Point, ...]:
    if not shapely.Polygon(vertices).is_valid:
        raise ValueError("the polygon's edges cross or are collinear. List its vertices in boundary order.")
    return vertices


def _expand_position(value: Any) -> Any:
    return {"at": value} if isinstance(value, list | tuple) else value


SitePoint = Annotated[Point, AfterValidator(_check_within_terrain)]
Outline = Annotated[
    tuple[SitePoint, ...], Field(min_length=3, max_length=MAX_VERTEX_COUNT), AfterValidator(_check_polygon)
]
Seconds = Annotated[float, Field(ge=0, le=MAX_TIME_S)]
TimeRange = Annotated[
    tuple[Seconds, Seconds],
    AfterValidator(_check_time_order),
    BeforeValidator(_expand_time, json_schema_input_type=float | tuple[float, float]),
]
"""Seconds since the start of the simulation, or the bounds between which the seed draws them."""


class Building(Options):
    """A building of a site, with a flat roof."""

    outline: Outline
    """Vertices of the footprint, in order."""
    courtyards: tuple[Outline, ...] = Field(default=(), max_length=20)
    """Outlines of the holes in the footprint."""
    height: float = Field(default=6.0, ge=0.5, le=200)
    """Metres."""

    @model_validator(mode="after")
    def _check_footprint(self) -> Self:
        if not self.footprint.is_valid:
            raise ValueError("`courtyards` must lie inside `outline`, and must not overlap")
        _check_takeoff_clearance(self.footprint, "building")
        return self

    @property
    def footprint(self) -> Any:
        return shapely.Polygon(self.outline, self.courtyards)


class Wall(Options):
    """A wall of a site."""

    line: tuple[SitePoint, ...] = Field(min_length=2, max_length=MAX_VERTEX_COUNT)
    """Vertices of the centre line, in order."""
    height: float = Field(default=2.0, ge=0.2, le=50)
    """Metres."""

    @model_validator(mode="after")
    def _check_line(self) -> Self:
        _check_takeoff_clearance(shapely.LineString(self.line), "wall")
        return self


class Tree(Options):
    """A tree of a site. Short form: its position."""

    at: SitePoint
    """Position of the trunk."""
    height: float = Field(default=7.0, ge=1, le=50)
    """Metres. The crown is about two thirds as wide."""

    @model_validator(mode="after")
    def _check_trunk(self) -> Self:
        _check_takeoff_clearance(shapely.Point(self.at), "tree")
        return self


class RoutePoint(Options):
    """A point of an actor's route. Short form: its position."""

    at: SitePoint
    """The position."""
    time: Seconds | None = None
    """Arrival time, in seconds after the actor's `start`. By default, it follows from the `speed`."""
    wait: Seconds = 0.0
    """Seconds to stand here."""


class SiteActor(Options):
    """Base class of the people and cars of a site."""

    max_speed: ClassVar[float]
    """Metres per second."""

    route: tuple[
        Annotated[RoutePoint, BeforeValidator(_expand_position, json_schema_input_type=RoutePoint | Point)],
        ...,
    ] = Field(min_length=1, max_length=MAX_VERTEX_COUNT)
    """The points to pass. The actor stands at the first until `start`, and stays at the last."""
    start: TimeRange = (0.0, 0.0)
    """When the route begins, in seconds. With `[earliest, latest]`, the seed draws it."""
    speed: float
    loop: bool = False
    """Go back from the last point to the first, and repeat the route."""
    figure: FigureId | None = None
    """Figure ID, as for `oavat portrait`. By default, the seed draws the appearance."""

    @model_validator(mode="after")
    def _check_timetable(self) -> Self:
        self.compute_timetable()
        return self

    def compute_timetable(self) -> list[tuple[float, Point]]:
        """Return one lap as (seconds after `start`, position) pairs, between which the motion is uniform."""
        timetable: list[tuple[float, Point]] = [(0.0, self.route[0].at)]
        closing_points = [RoutePoint(at=self.route[0].at)] if self.loop else []
        for index, point in enumerate([*self.route, *closing_points]):
            departure_s, distance = timetable[-1][0], math.dist(timetable[-1][1], point.at)
            arrival_s = departure_s + distance / self.speed if point.time is None else point.time
            if arrival_s < (earliest_s := departure_s + distance / self.max_speed) - 1e-9:
                raise ValueError(
                    f"route[{index}].time is {arrival_s:g} s, but at the limit of "
                    f"{self.max_speed:g} m/s the earliest arrival is at {earliest_s:.1f} s"
                )
            timetable += [(arrival_s, point.at), (arrival_s + point.wait, point.at)]
        return timetable


class SitePerson(SiteActor):
    """A person who walks a route, through any structure on it, and keeps clear of the drone."""

    max_speed: ClassVar = 5.0

    speed: float = Field(default=1.2, ge=0.1, le=max_speed)
    """Metres per second."""


class SiteCar(SiteActor):
    """A car that drives a route, through any structure on it."""

    max_speed: ClassVar = 30.0

    speed: float = Field(default=4.0, ge=0.1, le=max_speed)
    """Metres per second."""


class ScriptedEvent(Options):
    """An external event that the simulator sends to the mission."""

    time: TimeRange
    """Seconds. With `[earliest, latest]`, the seed draws it."""
    name: str
    """One of the mission's `events`."""
    data: dict[str, JsonValue] = Field(default_factory=dict)
    """The event's fields."""


class ScriptedFault(Options):
    """A fault that the simulator injects into the aircraft."""

    time: TimeRange
    """Seconds. With `[earliest, latest]`, the seed draws it."""
    name: str
    """A fault of the chosen `aircraft`, such as `frozen_video`."""
    duration: float | None = Field(default=None, gt=0)
    """Seconds. By default, until the end of the flight."""


class SiteHome(Options):
    """The geodetic position of a site's takeoff point."""

    lat: float = Field(ge=-90, le=90)
    """Degrees north."""
    lon: float = Field(ge=-180, le=180)
    """Degrees east."""
    heading: float = Field(default=0.0, ge=-360, le=360)
    """Heading at takeoff, in degrees clockwise from true north."""


class Site(Options):
    """A site for the simulator. Short form: the name of a YAML or GeoJSON file."""

    include: str | list[str] | None = None
    """Site files to build on. Their lists are joined, and a key of this site replaces theirs."""
    home: SiteHome | None = None
    """Ties latitudes and longitudes to the takeoff point, if the mission has no `home`."""
    ground: Literal["asphalt", "paving", "gravel", "grass"] = "asphalt"
    """The surface of the site. Grass surrounds it."""
    buildings: tuple[Building, ...] = Field(default=(), max_length=500)
    """The buildings."""
    walls: tuple[Wall, ...] = Field(default=(), max_length=500)
    """The walls."""
    trees: tuple[
        Annotated[Tree, BeforeValidator(_expand_position, json_schema_input_type=Tree | Point)], ...
    ] = Field(default=(), max_length=1000)
    """The trees."""
    people: tuple[SitePerson, ...] = Field(default=(), max_length=50)
    """The people."""
    cars: tuple[SiteCar, ...] = Field(default=(), max_length=50)
    """The cars. One whose route is a single point is parked."""
    events: tuple[ScriptedEvent, ...] = Field(default=(), max_length=1000)
    """The external events."""
    faults: tuple[ScriptedFault, ...] = Field(default=(), max_length=100)
    """The faults."""

    def check_fault_names(self, names: Iterable[str], owner: str) -> None:
        """Raise ValueError unless each fault has one of `names`, which are the faults of `owner`."""
        known_names = list(names)
        for index, fault in enumerate(self.faults):
            if fault.name not in known_names:
                raise ValueError(
                    f"site.faults[{index}]: {reprlib.repr(fault.name)} is not a fault of {owner}. "
                    f"Choose from: {', '.join(known_names)}."
                )


def _check_takeoff_clearance(shape: Any, description: str) -> None:
    if shapely.dwithin(shape, shapely.Point(0, 0), TAKEOFF_CLEARANCE_M):
        raise ValueError(
            f"this {description} is within {TAKEOFF_CLEARANCE_M:g} m of the takeoff point, [0, 0]"
        )


def _read_site(value: Any, info: ValidationInfo) -> Any:
    """Let the mission reader resolve files and geodetic positions, which a driver knows nothing of."""
    if value is not None and (read_site := (info.context or {}).get("read_site")):
        return read_site(value, info)
    return value


SiteOption = Annotated[Site | None, BeforeValidator(_read_site, json_schema_input_type=Site | str | None)]
