"""The path of a crop window that keeps a target in view and cancels the camera's shake."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from oavat_drivers.contract import Image

Array = NDArray[np.float64]

SMOOTHING_SIGMA_S = 0.4
WINDOW_TO_TARGET_RATIO = 1.6
TARGET_SIZE_PERCENTILE = 95
WINDOW_SCALE_RANGE = (0.6, 0.92)
"""Relative to the largest window that fits. The lower bound keeps detail; the upper leaves room to steady."""
SHIFT_IMAGE_WIDTH_PX = 320
MIN_CORRELATION = 0.1


@dataclass(frozen=True)
class CropWindow:
    """A window of constant `size` (width, height), and its top left corner in each frame. All in pixels."""

    size: tuple[int, int]
    corners: Array


class ShiftEstimator:
    """Accumulates the translation of the scene between consecutive images, by phase correlation."""

    def __init__(self) -> None:
        self._shifts: list[tuple[float, float]] = []
        self._previous_image: NDArray[np.float32] | None = None

    def add_image(self, image: Image) -> None:
        scale = min(SHIFT_IMAGE_WIDTH_PX / image.shape[1], 1.0)
        grey = cv2.resize(
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
        )
        window = cv2.createHanningWindow(grey.shape[1::-1], cv2.CV_32F)
        tapered_image = np.asarray((grey - grey.mean()) * window, np.float32)
        (x, y), correlation = (0.0, 0.0), 0.0
        if self._previous_image is not None:
            (x, y), correlation = cv2.phaseCorrelate(self._previous_image, tapered_image)
        self._shifts.append((x / scale, y / scale) if correlation >= MIN_CORRELATION else (0.0, 0.0))
        self._previous_image = tapered_image

    @property
    def offsets(self) -> Array:
        """The displacement (x, y) of the scene in each image since the first, in pixels."""
        return np.cumsum(self._shifts, axis=0)


def plan_crop_window(
    times: Array, boxes: Array, scene_offsets: Array, image_size: tuple[int, int], aspect_ratio: float
) -> CropWindow:
    """Plan the window for frames at `times` (s), with the target's `boxes` (x, y, w, h) in pixels.

    The target's path is smoothed relative to the scene, so the window moves with the shake and cancels it.
    """
    max_height = min(image_size[1], image_size[0] / aspect_ratio)
    required_heights = np.maximum(boxes[:, 3], boxes[:, 2] / aspect_ratio)
    height = np.clip(
        WINDOW_TO_TARGET_RATIO * np.percentile(required_heights, TARGET_SIZE_PERCENTILE),
        *np.multiply(WINDOW_SCALE_RANGE, max_height),
    )
    size = np.maximum(np.array([height * aspect_ratio, height]) // 2 * 2, 2)
    box_centres = boxes[:, :2] + boxes[:, 2:] / 2
    centres = scene_offsets + _smooth_path(times, box_centres - scene_offsets)
    margins = np.maximum((size - boxes[:, 2:]) / 2, 0)
    centres = np.clip(centres, box_centres - margins, box_centres + margins)
    return CropWindow((int(size[0]), int(size[1])), np.clip(centres - size / 2, 0, image_size - size))


def _smooth_path(times: Array, points: Array) -> Array:
    """Apply a Gaussian filter, which has no lag. Each end is extended along its trend, to avoid a bias."""
    if len(times) < 3:
        return points
    sigma = SMOOTHING_SIGMA_S / float(np.median(np.diff(times)))
    padding = min(round(4 * sigma) + 1, len(times) - 1)
    padded_points = np.pad(points, ((padding, padding), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(gaussian_filter1d(padded_points, sigma, axis=0, mode="nearest"))[padding:-padding]
