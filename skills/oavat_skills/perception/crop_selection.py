"""Choosing the crops to embed. One that is cut off, occluded or tiny says nothing of identity."""

import math
from collections.abc import Sequence

from oavat_models.boxes import Box
from oavat_models.enrollment.crop_classification import is_equivalent_class
from oavat_models.images import get_image_box
from oavat_models.predictors.detector import Detection
from oavat_skills.perception.detection_request import DetectionRequest
from oavat_skills.tracking.association import is_compatible_class
from oavat_skills.tracking.measurements import Inspection
from oavat_skills.tracking.multi_tracker import can_start_track

SAME_OBJECT_IOU = 0.4
MAX_EMBEDDING_COUNT = 8
"""For each frame. After the targets, large crops with old embeddings come first."""
MAX_EMBEDDING_AGE_S = 1.0
"""An older embedding raises a crop's priority no further."""
MIN_CROP_SIZE_PX = 7.0
MAX_OCCLUDED_RATIO = 0.25
"""A crop is not clear if a nearer object covers more than this fraction of it."""
EDGE_MARGIN_PX = 2
WHOLE_ASPECT_RATIOS = (2.0, 4.0)
"""A person at the image's edge lacks little while their box has such a ratio of height to width."""


def crop_upper_body(box: Box, class_name: str, max_aspect_ratio: float) -> Box:
    """Return the box to embed: for a person, its top part with at most this ratio of height to width."""
    return box._replace(h=min(box.h, max_aspect_ratio * box.w)) if class_name == "person" else box


def select_crops(
    request: DetectionRequest,
    detections: Sequence[Detection],
    inspections: Sequence[Inspection],
    objects: Sequence[Detection],
) -> list[int]:
    """Return the indices of the clear `objects` that are due: the `detections`, then the `inspections`."""
    priorities = []
    for index, each in enumerate(objects):
        track = max(request.tracks, key=lambda track: track.box.iou(each.box), default=None)
        track = track if track and track.box.iou(each.box) >= SAME_OBJECT_IOU / 2 else None
        is_inspection = index >= len(detections)
        is_needed = is_inspection or (
            (track or can_start_track(each.score, each.box, request.frame))
            and any(is_compatible_class(each.class_name, name) for name in request.embedded_classes)
            and not any(other.has_mask and other.box.iou(each.box) > SAME_OBJECT_IOU for other in inspections)
        )
        own = max(detections, key=lambda other: other.box.iou(each.box), default=None)
        if is_needed and _is_clear(request, each, [other for other in detections if other is not own]):
            age_s = min(request.frame.time - track.embedded_time if track else math.inf, MAX_EMBEDDING_AGE_S)
            priorities.append(
                (is_inspection, bool(track and track.is_followed), age_s * each.box.size, index)
            )
    return [index for *_, index in sorted(priorities, reverse=True)[:MAX_EMBEDDING_COUNT]]


def _is_clear(request: DetectionRequest, detection: Detection, others: Sequence[Detection]) -> bool:
    crop = crop_upper_body(detection.box, detection.class_name, request.max_person_aspect_ratio)
    visible_box = remove_edge_margin(get_image_box(request.frame.image))
    if math.isfinite(request.max_person_aspect_ratio):
        visible_box = visible_box._replace(h=math.inf)
    is_occluded = any(
        can_start_track(other.score, other.box, request.frame)
        and is_equivalent_class(other.class_name, detection.class_name)
        and other.box.bottom > detection.box.bottom - 0.05 * detection.box.h
        and other.box.intersection(crop).area > MAX_OCCLUDED_RATIO * crop.area
        for other in others
    )
    is_whole = not is_cut_off(crop, visible_box) or (
        detection.class_name == "person" and WHOLE_ASPECT_RATIOS[0] < crop.h / crop.w < WHOLE_ASPECT_RATIOS[1]
    )
    return crop.size >= MIN_CROP_SIZE_PX and is_whole and not is_occluded


def remove_edge_margin(box: Box) -> Box:
    return Box.from_centre(*box.centre, box.w - 2 * EDGE_MARGIN_PX, box.h - 2 * EDGE_MARGIN_PX)


def is_cut_off(box: Box, visible_box: Box) -> bool:
    return box.intersection(visible_box).area < box.area - 1
