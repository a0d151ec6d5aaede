"""Crowd benchmark: acquire and track each person of a real multi-person video from one reference photo."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import shapely

from oavat_bt.benchmarks.datasets.crowds import CrowdSequence
from oavat_bt.benchmarks.result_store import BenchmarkResult
from oavat_bt.benchmarks.trackers import BenchmarkTracker, TrackerOutput
from oavat_bt.errors import DatasetError
from oavat_models.boxes import Box
from oavat_models.images import get_image_box

METRIC_KEYS = ("right", "stranger", "false_lock")
MIN_LABELLED_S = 3.0
MIN_CLEAR_HEIGHT_PX = 60
MIN_CLEAR_VISIBILITY = 0.8
MAX_CLEAR_COVERAGE = 0.1
HIDDEN_VISIBILITY = 0.5
MIN_MATCH_IOU = 0.3

RELABELLED_PERSON_IDS = {"PETS09-S2L1": (1, 2, 3, 4, 5, 6, 8, 14, 18)}
"""Per sequence, the people who appear earlier under another id.

A track that starts before their first labelled frame may be correct, so `false_lock` excludes them.
"""


def select_photo_indices(sequence: CrowdSequence) -> dict[int, int]:
    """Return the frame of each scored person's photo: their largest clear box in the last third."""
    [image] = sequence.clip.slice_frames(0, 1).read_images()
    min_frame_count = round(MIN_LABELLED_S * sequence.clip.measure_frame_rate())
    photo_indices = {}
    for person_id in sorted(sequence.scored_person_ids):
        boxes = sequence.boxes_by_person[person_id]
        last_third = sorted(boxes)[2 * len(boxes) // 3 :]
        clear_indices = [
            index for index in last_third if is_clear(sequence, person_id, index, get_image_box(image))
        ]
        if len(boxes) >= min_frame_count and clear_indices:
            photo_indices[person_id] = max(clear_indices, key=lambda index: boxes[index].area)
    if not photo_indices:
        raise DatasetError(
            f"No person in '{sequence.name}' is labelled for {MIN_LABELLED_S:g} s "
            "with a clear box in the last third."
        )
    return photo_indices


def is_clear(sequence: CrowdSequence, person_id: int, frame_index: int, image_box: Box) -> bool:
    others = sequence.get_boxes(frame_index)
    box = others.pop(person_id)
    if box.h < MIN_CLEAR_HEIGHT_PX or box.intersection(image_box).area < box.area - 1e-6:
        return False
    if (visibility := sequence.visibilities.get((person_id, frame_index))) is not None:
        return visibility >= MIN_CLEAR_VISIBILITY
    return _compute_covered_ratio(box, others.values()) < MAX_CLEAR_COVERAGE


def is_hidden(sequence: CrowdSequence, person_id: int, frame_index: int) -> bool:
    """Without a stated visibility, a box whose bottom is lower in the image counts as nearer."""
    if (visibility := sequence.visibilities.get((person_id, frame_index))) is not None:
        return visibility < HIDDEN_VISIBILITY
    box = sequence.boxes_by_person[person_id][frame_index]
    nearer_boxes = (other for other in sequence.get_boxes(frame_index).values() if other.bottom > box.bottom)
    return _compute_covered_ratio(box, nearer_boxes) >= 1 - HIDDEN_VISIBILITY


def evaluate_person(
    sequence: CrowdSequence, person_id: int, photo_index: int, tracker: BenchmarkTracker
) -> BenchmarkResult:
    """Track one person from their photo, up to the last third of their frames, and return the metrics."""
    boxes = sequence.boxes_by_person[person_id]
    scored_indices = sorted(boxes)[: 2 * len(boxes) // 3]
    photo = sequence.clip.crop_photo(photo_index, boxes[photo_index])
    outputs = tracker.track_from_photo(sequence.clip.slice_frames(0, scored_indices[-1] + 1), photo)
    return compute_crowd_metrics(outputs, sequence, person_id, scored_indices)


def compute_crowd_metrics(
    outputs: Sequence[TrackerOutput], sequence: CrowdSequence, person_id: int, frame_indices: Sequence[int]
) -> BenchmarkResult:
    """Score `outputs`, which start at the clip's first frame, on `frame_indices`, less the hidden ones.

    `right` is the fraction of those frames in which the box matches the person, and `stranger` the fraction
    in which it matches only someone else. `false_lock` is the fraction of frames before the person first
    appears in which the tracker reports a track.
    """

    def matches_person(labelled_id: int, frame_index: int) -> bool:
        box = sequence.boxes_by_person[labelled_id].get(frame_index)
        return box is not None and outputs[frame_index].compute_iou(box) > MIN_MATCH_IOU

    visible_indices = [index for index in frame_indices if not is_hidden(sequence, person_id, index)]
    right_flags = [matches_person(person_id, index) for index in visible_indices]
    stranger_flags = [
        not is_right and any(matches_person(other_id, index) for other_id in sequence.boxes_by_person)
        for index, is_right in zip(visible_indices, right_flags, strict=True)
    ]
    false_lock_flags = [output.is_tracking for output in outputs[: frame_indices[0]]]
    means = (fmean(flags) if flags else None for flags in (right_flags, stranger_flags, false_lock_flags))
    return {"frames": len(visible_indices)} | dict(zip(METRIC_KEYS, means, strict=True))


def _compute_covered_ratio(box: Box, others: Iterable[Box]) -> float:
    covering = shapely.union_all(
        [shapely.box(other.x, other.y, other.right, other.bottom) for other in others]
    )
    return float(covering.intersection(shapely.box(box.x, box.y, box.right, box.bottom)).area / box.area)
