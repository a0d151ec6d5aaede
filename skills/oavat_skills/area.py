"""A region of the ground plane, used by skill options and by the geofence."""

from functools import cached_property
from typing import Any, Self

import shapely
from pydantic import Field, PositiveFloat, ValidationError, ValidationInfo, model_validator

from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_skills.routes.geodesy import MAX_LOCAL_DISTANCE_M
from oavat_skills.routes.geojson import is_geojson_reference, read_area
from oavat_skills.routes.plans import read_plan
from oavat_skills.routes.position import Position, format_point

CIRCLE_QUARTER_SEGMENTS = 32


class Area(Options):
    """A polygon or a circle. Short forms: a list of vertices, a `.plan` file (its fence or survey), and
    GeoJSON polygons, as `site.geojson#NAME`.
    """

    polygon: tuple[Position, ...] | None = Field(default=None, min_length=3)
    """Vertices of the polygon, in order."""
    radius: PositiveFloat | None = Field(default=None, le=MAX_LOCAL_DISTANCE_M)
    """Radius of the circle, in metres."""
    centre: Position = (0.0, 0.0)
    """Centre of the circle."""
    parts: tuple["Area", ...] = ()
    """Areas whose union is this area, instead of a polygon or a circle."""
    within: tuple["Area", ...] = ()
    """Intersect with each of these areas."""
    without: tuple["Area", ...] = ()
    """Subtract these areas."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any, info: ValidationInfo) -> Any:
        if is_geojson_reference(value):
            return read_area(value, info)
        if isinstance(value, str):
            return read_plan(value, info).to_area()
        return {"polygon": value} if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.polygon and self.radius:
            raise ValueError(f"expected `polygon` or `radius`, but got both (`radius` is {self.radius:g})")
        if self.parts and (self.polygon or self.radius):
            raise ValueError("`parts` cannot be combined with `polygon` or `radius`. Make that a part too.")
        if self.radius is None and "centre" in self.model_fields_set:
            raise ValueError(f"`centre` is {format_point(self.centre)}, but `radius` is missing")
        if not (self.polygon or self.radius or self.parts or self.within or self.without):
            raise ValueError("expected `polygon` or `radius`, but got neither")
        if self.polygon and not shapely.Polygon(self.polygon).is_valid:
            raise ValueError(
                "the polygon's edges cross or are collinear. List its vertices in boundary order."
            )
        if self.shape.area == 0:
            raise ValueError("the area is empty after applying `within` and `without`")
        return self

    @cached_property
    def shape(self) -> Any:
        """The area as a shapely polygon or multipolygon, in the local frame."""
        if self.polygon:
            shape = shapely.Polygon(self.polygon)
        elif self.parts:
            shape = shapely.union_all([part.shape for part in self.parts])
        else:
            shape = shapely.Point(self.centre).buffer(
                self.radius or MAX_LOCAL_DISTANCE_M, CIRCLE_QUARTER_SEGMENTS
            )
        for area in self.within:
            shape &= area.shape
        for area in self.without:
            shape -= area.shape
        shape = shape.buffer(0)  # Removes the degenerate lines and points where two areas only touch.
        shapely.prepare(shape)
        return shape

    @cached_property
    def boundary_rings(self) -> tuple[tuple[Point, ...], ...]:
        """The exterior and interior boundaries, as closed rings of local points."""
        return tuple(tuple(ring.coords) for ring in shapely.get_rings(shapely.get_parts(self.shape)))

    def contains(self, point: Point) -> bool:
        """Whether a local point is inside the area or on its edge."""
        return bool(shapely.intersects_xy(self.shape, *point))


def parse_plan_fence(plan_name: str, fence: dict[str, Any], info: ValidationInfo) -> Area:
    """Validate the geofence of a plan. Raises ValueError, with `plan_name` and the first cause."""
    try:
        return Area.model_validate(fence, context=info.context)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"{plan_name}, geofence: {cause}") from None
