"""Stand-ins for the detector, identity model, tracker and segmenter, which read label images."""

import math
import zlib
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from oavat_bt.benchmarks.sensor_model import errors
from oavat_bt.benchmarks.sensor_model.label_camera import PHOTO_ASPECT, crop_to_box
from oavat_models.boxes import Box
from oavat_models.images import BLACK, Colour, Floats, Image, Mask, get_image_box
from oavat_models.options import ModelOptions
from oavat_models.predictors.detector import MIN_SCORE, Detection, tighten_box
from oavat_models.predictors.identity import FineTunedIdentity
from oavat_models.predictors.segmenter import MaskQuality, Segmentation, Segmenter
from oavat_models.predictors.tracker import Peak, Template, Tracker
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.tracking.prototype import normalise_embedding

SEARCH_FACTOR = 4.0
"""Side of the region in which the tracker and the segmenter search, as a multiple of `Box.size`."""
TRACKER_CONFIDENCE = 0.8


class ModelledDetector:
    """A `Detector`. `label_classes` is the class name of each label, from 1."""

    class_names = ("person", "car", "truck", "bus")

    def __init__(self, label_classes: Sequence[str]) -> None:
        self._label_classes = label_classes

    def detect_objects(
        self, image: Image, input_side_px: int = 640, min_score: float = MIN_SCORE
    ) -> list[Detection]:
        label_image, detections = cv2.extractChannel(image, 0), []
        occupied_box = Box(*cv2.boundingRect(label_image))
        for label in np.flatnonzero(np.bincount(crop_to_box(image, occupied_box)[..., 0].ravel())).tolist():
            if label and (box := _find_label(image, label, occupied_box)):
                quantile = _read_dominant_pixel(image, box, label)[1] / 255
                score = errors.compute_score(box.size * input_side_px / max(image.shape), quantile)
                if score >= min_score:
                    detections.append(Detection(box, score, self._label_classes[label - 1]))
        return sorted(detections, key=lambda detection: -detection.score)


class ModelledIdentity:
    """An `IdentityModel`: a sum of random vectors for all objects, the object, its aspect and the crop."""

    calibration = FineTunedIdentity.calibration

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def compute_embeddings(
        self, image: Image, boxes: Sequence[Box], masks: Sequence[Mask | None] = ()
    ) -> Floats:
        return np.array([self._embed_crop(image, box) for box in boxes], np.float32)

    def _embed_crop(self, image: Image, box: Box) -> Floats:
        label, quantile, aspect = _read_dominant_pixel(image, box)
        # Seeded by the crop, so that the result does not depend on the order of calls from two threads.
        crop_key = zlib.crc32(np.array([*box, quantile, aspect], float).tobytes())
        noise: Floats = _draw_unit_vectors((self._seed, 1, crop_key))[0]
        if not label:
            return noise
        identity, front, side = _get_appearance(self._seed, label)
        angle = math.tau * aspect / PHOTO_ASPECT
        components = [
            _get_appearance(self._seed, 0)[0],
            identity,
            math.cos(angle) * front + math.sin(angle) * side,
            noise,
        ]
        similarities = 0, errors.DIFFERENT_SIMILARITY, errors.SAME_SIMILARITY, errors.SAME_VIEW_SIMILARITY, 1
        weights = np.sqrt(np.diff(similarities)) * (1, 1, aspect != PHOTO_ASPECT, 1)
        embedding: Floats = weights @ components
        return normalise_embedding(embedding)


class ModelledTracker(Tracker):
    """Finds the template's object wherever it is visible in the search region. It never drifts to another."""

    def __init__(self) -> None:
        self.search_factor = SEARCH_FACTOR

    def create_template(self, image: Image, box: Box, fill: Colour = BLACK) -> Template:
        return Template(np.array([[_read_dominant_pixel(image, box)]], np.uint8), np.ones(2, np.float32))

    def find_peaks(self, template: Template, image: Image, prior_box: Box) -> list[Peak]:
        box = _find_label(image, int(template.pixels[0, 0, 0]), prior_box.to_square(SEARCH_FACTOR))
        return [Peak(tighten_box(box), TRACKER_CONFIDENCE)] if box else []


class ModelledSegmenter(Segmenter):
    """Its memory is the label of the object in the first prompt."""

    def __init__(self) -> None:
        pass

    def propagate_mask(
        self, memories: Sequence[Floats], image: Image, prior_box: Box, fill: Colour = BLACK
    ) -> Segmentation:
        label = int(memories[0].flat[0]) or _read_dominant_pixel(image, prior_box)[0]
        box, memory = (
            _find_label(image, label, prior_box.to_square(SEARCH_FACTOR)),
            np.array([label], np.float32),
        )
        return Segmentation(
            tighten_box(box or prior_box), MaskQuality.HIGH if box else MaskQuality.ABSENT, memory
        )


class ModelledNetworks(PerceptionNetworks):
    """The networks of a mission, with none loaded."""

    def __init__(self, options: ModelOptions, label_classes: Sequence[str], seed: int) -> None:
        self.options, self.has_loose_boxes = options, True
        self.detector, self.identity = ModelledDetector(label_classes), ModelledIdentity(seed)
        self.tracker, self.segmenter = ModelledTracker(), ModelledSegmenter()


def _find_label(image: Image, label: int, region: Box) -> Box | None:
    """Return the bounding box of the pixels of a non-zero `label` inside `region`, if there are any."""
    region = region.intersection(get_image_box(image))
    mask = crop_to_box(image, region)[..., 0] == label
    if not (label and mask.any()):
        return None
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(float(round(region.x) + x), float(round(region.y) + y), float(width), float(height))


def _read_dominant_pixel(image: Image, box: Box, label: int | None = None) -> list[int]:
    """Return a pixel of `label` in `box`, by default of the object that covers most of it. Zeros if none."""
    crop = crop_to_box(image, box)
    labels = crop[..., 0]
    if not labels.any():
        return [0, 0, 0]
    label = label or 1 + int(np.bincount(labels.ravel())[1:].argmax())
    return [int(value) for value in crop[np.unravel_index((labels == label).argmax(), labels.shape)]]


@cache
def _get_appearance(seed: int, label: int) -> Floats:
    return _draw_unit_vectors((seed, 0, label))


def _draw_unit_vectors(key: tuple[int, ...]) -> Floats:
    vectors = np.random.default_rng(key).standard_normal((3, errors.EMBEDDING_DIM), np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
