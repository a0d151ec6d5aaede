"""Searching with a template, from a photo or a lost lock, for what the detector misses or boxes badly."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from oavat_models.boxes import Box
from oavat_models.images import Image, get_image_box
from oavat_models.predictors.detector import Detection
from oavat_models.predictors.patch_matcher import PatchMatcher, PatchTemplate
from oavat_models.predictors.tracker import Template, Tracker
from oavat_skills.tracking.association import is_compatible_class
from oavat_skills.tracking.multi_tracker import SMALL_OBJECT_SCORE
from oavat_skills.tracking.track import UNCLASSIFIED

Search = Callable[[Image], list[Detection]]

MIN_CONFIDENCE = 0.5
"""ORTrack's confidence at which a match starts a track."""
MAX_FITTED_SIZE_RATIO = 0.04
"""Of the image's longer side. The detector boxes larger objects well."""
MIN_FITTED_IOU = 0.25


WINDOW_COUNT = 4
WINDOW_STEP = 2.0
"""In box sizes. Successive searches for a lost target cycle through rings of windows around its last box."""
WINDOW_OFFSETS = [
    offset
    for radius in range(1, 5)
    for offset in product(range(-radius, radius + 1), repeat=2)
    if 0 < math.hypot(*offset) <= radius + 0.5
]


def search_by_patches(
    matcher: PatchMatcher, patches: PatchTemplate, tracker: Tracker, template: Template, image: Image
) -> list[Detection]:
    """Find rough boxes of a photo's object by its DINOv2 patch features, and refine them with ORTrack."""
    return _search_windows(tracker, template, image, matcher.find_matches(patches, image))


def search_around_box(
    tracker: Tracker, template: Template, last_box: Box, search_index: int, image: Image
) -> list[Detection]:
    """Look for a lost object at `last_box`, and in the next few windows around it."""
    image_box, step_px = get_image_box(image), WINDOW_STEP * last_box.size
    x, y = np.clip(last_box[:2], 0, np.maximum(np.subtract(image_box[2:], last_box[2:]), 0)).tolist()
    offsets = np.roll(WINDOW_OFFSETS, -search_index * WINDOW_COUNT, axis=0).tolist()
    windows = (last_box._replace(x=x + u * step_px, y=y + v * step_px) for u, v in [(0, 0), *offsets])
    inside = (window for window in windows if window.intersection(image_box).area)
    return _search_windows(tracker, template, image, islice(inside, WINDOW_COUNT + 1))


def _search_windows(
    tracker: Tracker, template: Template, image: Image, windows: Iterable[Box]
) -> list[Detection]:
    """ORTrack runs twice on a promising window, since it is most accurate on a centred object."""
    peaks = [
        peak
        for window in windows
        for rough in tracker.find_peaks(template, image, window)[:1]
        if rough.confidence >= MIN_CONFIDENCE / 2
        for peak in tracker.find_peaks(template, image, rough.box)[:1]
        if peak.confidence >= MIN_CONFIDENCE
    ]
    peaks.sort(key=lambda peak: -peak.confidence)
    return [Detection(peak.box, max(peak.confidence, SMALL_OBJECT_SCORE), UNCLASSIFIED) for peak in peaks]


@dataclass(frozen=True)
class BoxFitter:
    """Fits a small detection to the photo, since a loose box, or one with a shadow, embeds badly."""

    tracker: Tracker
    template: Template
    class_name: str

    def fit_box(self, image: Image, detection: Detection) -> Box | None:
        is_small = detection.box.size < MAX_FITTED_SIZE_RATIO * max(image.shape[:2])
        if not (
            is_small and detection.mask is None and is_compatible_class(detection.class_name, self.class_name)
        ):
            return None
        boxes = (peak.box for peak in self.tracker.find_peaks(self.template, image, detection.box))
        box = max(boxes, key=detection.box.iou, default=None)
        return box if box and box.iou(detection.box) > MIN_FITTED_IOU else None
