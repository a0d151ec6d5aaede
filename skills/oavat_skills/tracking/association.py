"""Assigning detections to tracks all at once, by motion and appearance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from oavat_models.boxes import Box
from oavat_models.enrollment.crop_classification import is_equivalent_class
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.kalman import BoxEstimate
from oavat_skills.tracking.track import COMMON_CLASSES, UNCLASSIFIED, EmbeddedDetection, Track

# Costs are negative log-likelihoods, in nats.
MAX_COST = 7.0
"""Above this, a detection is more probably of a new object."""
CENTRE_STD = 0.2
"""In box sizes. It exceeds the detector's usual error, because partial occlusion moves a box's centre."""
LOG_SIZE_STD = np.array([0.35, 0.2])
"""Of width and height. Limbs and turns change the width more."""
CLASS_CHANGE_COST = 3.0
"""A detector's rarer classes flicker, as when it takes a person in profile for a fire hydrant."""
MAX_APPEARANCE_COST = 4.0
"""One embedding counts for no more than this, either way."""
DUPLICATE_RATIO = 0.65
"""Two boxes are of one object if they share this fraction of the smaller one."""
LARGE_HEIGHT_RATIO = 0.25
"""Of the image's height. The detector boxes a person of this size well."""
OCCLUDER_HEIGHT_RATIO = 1.25
"""Between boxes of more similar height, the size does not say which is in front."""


def compute_motion_costs(estimates: Sequence[BoxEstimate], boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Costs (T, N) of boxes (N, 4: x, y, w, h) under each estimate. An exact, certain match costs 0."""
    expected = np.array([estimate.box for estimate in estimates])[:, None]
    base_variance = CENTRE_STD**2 * expected[..., 2] * expected[..., 3]
    variance = base_variance + np.array([[estimate.centre_std_px**2] for estimate in estimates])
    offsets = boxes[:, :2] + boxes[:, 2:] / 2 - expected[..., :2] - expected[..., 2:] / 2
    size_errors = np.log(boxes[:, 2:] / expected[..., 2:]) / LOG_SIZE_STD
    costs: NDArray[np.float64] = (offsets**2).sum(axis=2) / variance / 2 + np.log(variance / base_variance)
    # Student's t, since an occluder or the image's edge can halve a box from one frame to the next.
    costs += 2 * np.log1p(size_errors**2 / 3).sum(axis=2)
    return costs


def assign_detections(
    tracks: Sequence[Track],
    estimates: Sequence[BoxEstimate],
    detections: Sequence[EmbeddedDetection],
    calibration: SimilarityCalibration,
) -> dict[int, int]:
    """The index of the track for each index of an assigned detection.

    `estimates` are those of `tracks` in the detections' frame, and `calibration` is for crops of one camera.
    """
    if not (tracks and detections):
        return {}
    costs = compute_motion_costs(estimates, np.array([detection.box for detection in detections], float))
    costs -= np.log([detection.score for detection in detections])
    for row, column in np.argwhere(costs < MAX_COST + MAX_APPEARANCE_COST).tolist():
        track, detection = tracks[row], detections[column]
        if not is_compatible_class(track.class_name, detection.class_name):
            is_reliable = {track.class_name, detection.class_name} <= COMMON_CLASSES
            costs[row, column] += np.inf if is_reliable else CLASS_CHANGE_COST
        if (similarity := track.compute_similarity(detection.embedding)) is not None:
            log_odds = calibration.to_log_odds(similarity)
            costs[row, column] -= min(max(log_odds, -MAX_APPEARANCE_COST), MAX_APPEARANCE_COST / 2)
    rows, columns = linear_sum_assignment(np.minimum(costs, MAX_COST))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {column: row for row, column in pairs if costs[row, column] < MAX_COST}


def is_compatible_class(class_name: str, other_class_name: str) -> bool:
    """Whether one object can be reported under both classes."""
    return UNCLASSIFIED in (class_name, other_class_name) or is_equivalent_class(class_name, other_class_name)


def is_duplicate(box: Box, class_name: str, known_box: Box, known_class_name: str, image_height: int) -> bool:
    """Whether `box` is of the object in `known_box`: detectors also box legs, or a person with their shadow.

    A large box that is much taller is no duplicate, since it may be of a person in front.
    """
    is_in_front = box.h > max(LARGE_HEIGHT_RATIO * image_height, OCCLUDER_HEIGHT_RATIO * known_box.h)
    return (
        (class_name == UNCLASSIFIED or is_equivalent_class(class_name, known_class_name))
        and box.intersection(known_box).area > DUPLICATE_RATIO * min(box.area, known_box.area)
        and not is_in_front
    )
