"""The annotated camera view: boxes, tracking state, planned path and telemetry drawn over the image."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.safety.faults import FAULT_DESCRIPTIONS
from oavat_bt.ui.drawing import BACKGROUND, GREY, RED, STATE_COLOURS, VIOLET, WHITE, Canvas, Colour
from oavat_bt.ui.status import TRACKING_STATE_LABELS
from oavat_drivers.contract import Image
from oavat_models.boxes import Box
from oavat_models.enrollment.crop_classification import is_equivalent_class
from oavat_skills.perception.percept import Candidate, TrackingState

SHORT_SIDE_RANGE_PX = (480, 720)
MAX_LONG_SIDE_PX = 1600
MARGIN_PX = 10
MAX_PORTRAIT_SIZE_PX = (72, 104)
MAX_PORTRAITS = 4
DUPLICATE_BOX_IOU = 0.4
"""A candidate's box is not drawn if its IoU with a target's box is at least this."""


def compute_view_size(tick: Tick) -> tuple[int, int]:
    """Return an even (width, height) with the frame's aspect ratio: legible, but quick to render."""
    frame = tick.observation.frame
    width, height = (frame.camera.width, frame.camera.height) if frame else (640, 480)
    short_side = min(width, height)
    scale = min(
        float(np.clip(short_side, *SHORT_SIDE_RANGE_PX)) / short_side, MAX_LONG_SIDE_PX / max(width, height)
    )
    return 2 * math.ceil(width * scale / 2), 2 * math.ceil(height * scale / 2)


def render_camera_view(metadata: FlightMetadata, tick: Tick, size: tuple[int, int]) -> Image:
    """Return a new RGB image of `size` (width, height) with boxes, state, reference photos and faults."""
    canvas = Canvas(render_boxed_view(metadata, tick, size))
    _draw_portraits(canvas, tick)
    _draw_status(canvas, metadata, tick)
    return canvas.image


def render_boxed_view(metadata: FlightMetadata, tick: Tick, size: tuple[int, int]) -> Image:
    """Return a new RGB image of `size` (width, height) with only the boxes and the planned path."""
    frame = tick.observation.frame
    if frame is None or not frame.image.size:
        canvas = Canvas(np.full((size[1], size[0], 3), BACKGROUND, np.uint8))
    else:
        canvas = Canvas(resize_image(frame.image, size))
    if frame is not None:
        scale_x, scale_y = size[0] / frame.camera.width, size[1] / frame.camera.height
        pose = tick.observation.telemetry.pose
        if metadata.vehicle.moves and math.isfinite(pose.yaw):
            for point in tick.route:
                if pixel := frame.camera.project_point(*pose.to_body(point), -pose.z):
                    canvas.draw_circle((pixel[0] * scale_x, pixel[1] * scale_y), 3, VIOLET)
        _draw_boxes(canvas, metadata, tick, (scale_x, scale_y))
    return canvas.image


def list_selectable_candidates(metadata: FlightMetadata, tick: Tick, names: Iterable[str]) -> list[Candidate]:
    """Return the candidates whose class any of the targets `names` accepts."""
    kinds = {metadata.mission.get("targets", {}).get(name, {}).get("kind") for name in names}
    return [
        candidate
        for candidate in tick.percept.candidates
        if any(kind is None or is_equivalent_class(candidate.kind, kind) for kind in kinds)
    ]


def resize_image(image: Image, size: tuple[int, int]) -> Image:
    """Return a copy of `image` with `size` (width, height)."""
    interpolation = cv2.INTER_AREA if image.shape[1] > 2 * size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)


def _draw_boxes(canvas: Canvas, metadata: FlightMetadata, tick: Tick, scale: tuple[float, float]) -> None:
    def scale_box(box: Box) -> Box:
        return Box(box.x * scale[0], box.y * scale[1], box.w * scale[0], box.h * scale[1])

    boxed_targets = {
        name: (target, target.box)
        for name, target in tick.percept.targets.items()
        if target.box is not None and all(map(math.isfinite, target.box))
    }
    # While the operator is asked about a track, no label is drawn, because it could cover that person.
    has_labels, selectable = (
        not tick.tree.awaiting,
        list_selectable_candidates(metadata, tick, metadata.targets),
    )
    unsure_ids = {target.track_id for target in tick.percept.targets.values() if target.is_unsure}
    for candidate in tick.percept.candidates:
        is_relevant = candidate.kind == "person" or candidate in selectable
        if candidate.track_id in unsure_ids:
            _draw_corner_brackets(canvas, scale_box(candidate.box), VIOLET, 3)
        elif is_relevant and all(
            candidate.box.iou(box) < DUPLICATE_BOX_IOU for _, box in boxed_targets.values()
        ):
            box = scale_box(candidate.box)
            _draw_corner_brackets(canvas, box, WHITE, 2)
            if has_labels:  # A match needs a reference image.
                label = (
                    f"{candidate.match:.2f}" if tick.portraits and candidate in selectable else candidate.kind
                )
                canvas.draw_label(label, (box.x, box.y - 23 * canvas.scale), WHITE, 12)
    for name, (target, box) in boxed_targets.items():
        box, colour = scale_box(box), STATE_COLOURS[target.state]
        if target.state is TrackingState.TRACK:
            canvas.draw_polyline(_get_box_corners(box), colour, 1, closed=True)
        _draw_corner_brackets(canvas, box, colour, 3)
        match = tick.get_current_match(name)
        label = f"{name}  {TRACKING_STATE_LABELS[target.state] if match is None else f'{match:.2f}'}"
        if metadata.vehicle.moves and (distance := tick.compute_target_distance(name)) is not None:
            label += f"  {distance:.1f} m"
        if has_labels:
            canvas.draw_label(
                label, (box.x - canvas.scale, box.y - 28 * canvas.scale), colour, 14, solid=True
            )


def _get_box_corners(box: Box) -> list[tuple[float, float]]:
    return [(box.x, box.y), (box.right, box.y), (box.right, box.bottom), (box.x, box.bottom)]


def _draw_corner_brackets(canvas: Canvas, box: Box, colour: Colour, line_width: float) -> None:
    bracket_length = min(0.3 * min(box.w, box.h), 16 * canvas.scale)
    for (x, y), (dx, dy) in zip(_get_box_corners(box), ((1, 1), (-1, 1), (-1, -1), (1, -1)), strict=True):
        canvas.draw_polyline(
            [(x + dx * bracket_length, y), (x, y), (x, y + dy * bracket_length)], colour, line_width
        )


def _draw_portraits(canvas: Canvas, tick: Tick) -> None:
    top = round(MARGIN_PX * canvas.scale)
    right = canvas.width - top
    for name, portrait in list(tick.portraits.items())[:MAX_PORTRAITS]:
        height, width = portrait.shape[:2]
        scale = canvas.scale * min(MAX_PORTRAIT_SIZE_PX[0] / width, MAX_PORTRAIT_SIZE_PX[1] / height)
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        canvas.image[top : top + height, right - width : right] = resize_image(portrait, (width, height))
        target = tick.percept.targets.get(name)
        colour = STATE_COLOURS[target.state] if target else GREY
        canvas.draw_polyline(_get_box_corners(Box(right - width, top, width, height)), colour, 2, closed=True)
        right -= width + top


def _draw_status(canvas: Canvas, metadata: FlightMetadata, tick: Tick) -> None:
    margin, gap = MARGIN_PX * canvas.scale, 4 * canvas.scale
    _, bottom = canvas.draw_label(tick.activity or "waiting", (margin, margin), WHITE, 14, solid=True)
    for name, target in list(tick.percept.targets.items())[:MAX_PORTRAITS]:
        label = f"{name}: {TRACKING_STATE_LABELS[target.state]}"
        _, bottom = canvas.draw_label(label, (margin, bottom + gap), STATE_COLOURS[target.state], 12)
    for fault in tick.faults:
        _, bottom = canvas.draw_label(FAULT_DESCRIPTIONS[fault], (margin, bottom + gap), RED, 12)

    telemetry = tick.observation.telemetry
    readings = [f"{tick.time:.1f} s"]
    if metadata.vehicle.moves:
        readings += [f"height {telemetry.pose.z:.1f} m", f"{tick.ground_speed:.1f} m/s"]
    if telemetry.battery is not None:
        readings.append(f"battery {telemetry.battery:.0%}")
    right = margin - gap
    for reading in readings:
        right, _ = canvas.draw_label(
            reading, (right + gap, canvas.height - margin - 20 * canvas.scale), WHITE, 12
        )
