"""Top-down map of a flight in the local frame. Up is +x, the heading at takeoff, and left is +y."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.ui import drawing
from oavat_bt.ui.drawing import STATE_COLOURS, Canvas, blend_colour
from oavat_drivers.contract import Image
from oavat_drivers.geometry import Point, rotate_vector
from oavat_skills.area import Area
from oavat_skills.navigation.trail import Trail
from oavat_skills.perception.percept import TrackingState
from oavat_skills.routes.geodesy import MAX_LOCAL_DISTANCE_M

MAX_TRAIL_POINTS = 4000
MARGIN_M = 4.0
MARGIN_RATIO = 0.1
"""Margin as a fraction of a large route's extent, which keeps the route clear of the legend."""
VIEWPORT_SMOOTHING = 0.08
"""Exponential smoothing factor per tick, with which the viewport approaches the desired one."""
VIEW_CONE_LENGTH_PX = 60
"""Length of the sector that shows the camera's field of view."""
FONT_SIZE = 17
"""The text is 12 px high when the map is shown 340 px wide, as on a phone."""


class MapRenderer:
    """Draws the geofence, the areas of nodes, routes, trails, people and planned path.

    One thread may call `add_tick` while another calls `render_image`.
    """

    def __init__(self, metadata: FlightMetadata, *, include_fence: bool = False) -> None:
        """The viewport covers routes, areas, all positions flown and, with `include_fence`, the geofence."""
        self._metadata = metadata
        self._drone_trail = Trail(MAX_TRAIL_POINTS)
        self._target_trails: defaultdict[str, Trail] = defaultdict(lambda: Trail(MAX_TRAIL_POINTS))
        self._routes = [np.array(route) for route in metadata.routes if route]
        radius = metadata.vehicle.fence_radius
        fence = metadata.fence_outlines or [[(-radius, -radius), (radius, radius)]]
        self._area_outlines = list(dict.fromkeys(_find_area_outlines(metadata.mission.get("tree"))))
        area_points = [np.clip(outline, -radius, radius) for outline in self._area_outlines]
        planned_points = np.concatenate(
            [np.zeros((1, 2)), *self._routes, *area_points, *(fence if include_fence else ())]
        )
        margin_m = max(MARGIN_M, MARGIN_RATIO * np.ptp(planned_points, axis=0).max())
        self._desired_viewport = np.array(
            [planned_points.min(axis=0) - margin_m, planned_points.max(axis=0) + margin_m]
        )
        self._viewport = self._desired_viewport.copy()
        self._latest_tick: Tick | None = None

    def add_tick(self, tick: Tick) -> None:
        """Extend the trails of the drone and the tracked targets, and grow the viewport to include them."""
        trail_points = [(self._drone_trail, tick.observation.telemetry.pose.point)] + [
            (self._target_trails[name], target.position)
            for name, target in tick.percept.targets.items()
            if target.state is TrackingState.TRACK and target.position is not None
        ]
        for trail, point in trail_points:
            if math.hypot(*point) <= MAX_LOCAL_DISTANCE_M:
                trail.add_point(point)
                min_corner, max_corner = self._desired_viewport
                np.minimum(min_corner, np.subtract(point, MARGIN_M), out=min_corner)
                np.maximum(max_corner, np.add(point, MARGIN_M), out=max_corner)
        self._viewport = self._viewport + VIEWPORT_SMOOTHING * (self._desired_viewport - self._viewport)
        self._latest_tick = tick

    def render_image(self, side_px: int) -> Image:
        """Return a new RGB image of shape (side_px, side_px, 3)."""
        canvas = _MapCanvas(side_px, *self._viewport)
        canvas.draw_grid()
        for outline in self._metadata.floor_plan:
            canvas.fill_polygon(canvas.project_points(outline), drawing.SLATE)
        angles = np.linspace(0, math.tau, 181)
        fence = self._metadata.vehicle.fence_radius * np.column_stack([np.cos(angles), np.sin(angles)])
        for line in (fence, *self._metadata.fence_outlines):
            canvas.draw_polyline(canvas.project_points(line), blend_colour(drawing.RED, 0.7))
        for outline in self._area_outlines:
            canvas.draw_polyline(canvas.project_points(outline), drawing.AMBER, 2)
        for route in self._routes:
            canvas.draw_polyline(canvas.project_points(route), blend_colour(drawing.GREY, 0.7))
            for pixel in canvas.project_points(route[:: len(route) // 100 + 1]):
                canvas.draw_circle(pixel, 3, drawing.GREY, hollow=True)
        home_pixel = canvas.project_points((0, 0))[0]
        canvas.draw_circle(home_pixel, 13, drawing.BACKGROUND)
        canvas.draw_circle(home_pixel, 13, drawing.GREY, hollow=True)
        canvas.draw_text("H", home_pixel + np.array([-6, 6.5]) * canvas.scale, drawing.GREY, FONT_SIZE)
        if self._latest_tick is not None:
            self._draw_flight(canvas, self._latest_tick)
        canvas.draw_legend()
        return canvas.image

    def _draw_flight(self, canvas: "_MapCanvas", tick: Tick) -> None:
        telemetry, frame = tick.observation.telemetry, tick.observation.frame
        drone_pixel = canvas.project_points(telemetry.pose.point)[0]
        yaw = telemetry.pose.yaw if math.isfinite(telemetry.pose.yaw) else 0.0

        def convert_body_offsets_to_pixels(offsets: Sequence[Point]) -> NDArray[np.float64]:
            rotated_offsets = np.array([rotate_vector(offset, yaw)[::-1] for offset in offsets])
            return np.asarray(drone_pixel - canvas.scale * rotated_offsets)

        if frame is not None:
            cone_angles = np.linspace(-0.5, 0.5, 12) * frame.camera.field_of_view
            background = canvas.image.copy()
            canvas.fill_polygon(
                convert_body_offsets_to_pixels(
                    [(0, 0), *(rotate_vector((VIEW_CONE_LENGTH_PX, 0), angle) for angle in cone_angles)]
                ),
                drawing.BLUE,
            )
            cv2.addWeighted(canvas.image, 0.18, background, 0.82, 0, dst=canvas.image)
        for trail in list(self._target_trails.values()):
            canvas.draw_polyline(canvas.project_points(trail.points[:]), blend_colour(drawing.GREEN, 0.6), 1)
        canvas.draw_polyline(
            [*canvas.project_points(self._drone_trail.points[:]), drone_pixel], drawing.BLUE, 2
        )
        if tick.route:
            canvas.draw_polyline([drone_pixel, *canvas.project_points(tick.route)], drawing.VIOLET, 2)
        for pixel in canvas.project_points(telemetry.obstacles):
            canvas.draw_circle(pixel, 2, drawing.RED)
        for pixel in canvas.project_points(tick.percept.people):
            canvas.draw_circle(pixel, 4, drawing.GREY)
        for name, target in tick.percept.targets.items():
            if target.state is not TrackingState.SEARCH and target.position is not None:
                pixel, colour = canvas.project_points(target.position)[0], STATE_COLOURS[target.state]
                canvas.draw_circle(pixel, 6, colour)
                canvas.draw_text(name, pixel + np.array([10, 6]) * canvas.scale, colour, FONT_SIZE)
        canvas.fill_polygon(
            convert_body_offsets_to_pixels([(11, 0), (-7, 7), (-3, 0), (-7, -7)]), drawing.WHITE
        )


def _find_area_outlines(node_data: Any) -> Iterator[tuple[Point, ...]]:
    """Yield the boundary rings of every `area` option in a serialised tree."""
    if isinstance(node_data, list | tuple):
        for child in node_data:
            yield from _find_area_outlines(child)
    elif isinstance(node_data, dict):
        for key, value in node_data.items():
            if key == "area" and isinstance(value, dict):
                with suppress(ValidationError):  # A plug-in's `area` may have another type.
                    yield from Area.model_validate(value).boundary_rings
            else:
                yield from _find_area_outlines(value)


class _MapCanvas(Canvas):
    """A square canvas that shows the ground from `min_corner` to `max_corner`, in metres."""

    def __init__(
        self, side_px: int, min_corner: NDArray[np.float64], max_corner: NDArray[np.float64]
    ) -> None:
        super().__init__(np.empty((side_px, side_px, 3), np.uint8))
        cv2.rectangle(self.image, (0, 0), (side_px, side_px), drawing.BACKGROUND, cv2.FILLED)
        self._centre, self._span_m = (min_corner + max_corner) / 2, float(max(max_corner - min_corner))
        decade = 10 ** math.floor(math.log10(self._span_m / 5))
        self._grid_spacing_m = max(
            multiplier * decade for multiplier in (1, 2, 5) if multiplier * decade <= self._span_m / 5
        )

    def project_points(self, points: ArrayLike) -> NDArray[np.float64]:
        """Convert local-frame points in metres to pixels, with shape (N, 2)."""
        offsets = np.asarray(points, float).reshape(-1, 2) - self._centre
        return np.asarray(self.width * (0.5 - offsets[:, ::-1] / self._span_m))

    def draw_grid(self) -> None:
        spacing_px = self.width * self._grid_spacing_m / self._span_m
        left, top = self.project_points((0, 0))[0] % spacing_px
        self.image[np.arange(top, self.height, spacing_px).astype(int).clip(max=self.height - 1)] = (
            drawing.GRID
        )
        self.image[:, np.arange(left, self.width, spacing_px).astype(int).clip(max=self.width - 1)] = (
            drawing.GRID
        )

    def draw_legend(self) -> None:
        scale, y = self.scale, self.height - 9 * self.scale
        self.image[round(y - 21 * scale) :] = drawing.BACKGROUND
        left, right = 12 * scale, 12 * scale + self.width * self._grid_spacing_m / self._span_m
        top, bottom = y - 32 * scale, y - 27 * scale
        self.draw_polyline([(left, top), (left, bottom), (right, bottom), (right, top)], drawing.GREY)
        self.draw_text(f"{self._grid_spacing_m:g} m", (left + 4 * scale, top), drawing.GREY, FONT_SIZE)
        legend_colours = {
            "drone": drawing.BLUE,
            "target": drawing.GREEN,
            "plan": drawing.VIOLET,
            "people": drawing.GREY,
            "area": drawing.AMBER,
            "fence": drawing.RED,
        }
        for index, (name, colour) in enumerate(legend_colours.items()):
            x = (14 + 79 * index) * scale
            self.draw_circle((x, y - 6 * scale), 4, colour)
            self.draw_text(name, (x + 8 * scale, y), drawing.GREY, FONT_SIZE)
