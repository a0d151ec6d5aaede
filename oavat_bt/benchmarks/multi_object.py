"""IDF1 of the tracks of everyone, beside that of the `trackers` library on the same detections."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import supervision
import trackers
from numpy.typing import NDArray
from trackers.eval.identity import compute_identity_metrics

from oavat_bt.benchmarks.datasets.crowds import CrowdSequence
from oavat_bt.benchmarks.result_store import BenchmarkResult
from oavat_drivers.video.sources import open_video
from oavat_models.boxes import Box
from oavat_models.images import Image
from oavat_models.predictors.detector import MIN_SCORE, Detection, tighten_box
from oavat_skills.perception.detection_scheduler import DETECTION_PERIOD_S, INPUT_SIZE_PX
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.video import VideoPerception

BASELINES = ("SORTTracker", "ByteTrackTracker", "OCSORTTracker", "BoTSORTTracker", "CBIoUTracker")
MATCH_IOU = 0.5

BoxesById = dict[int, Box]


def evaluate_tracks(sequence: CrowdSequence, networks: PerceptionNetworks) -> BenchmarkResult:
    """Score each tracker in the frames in which it receives detections.

    The baselines get each frame's detections at once. The product gets them 0.1 s later, as in a flight.
    """
    clip, images, detection_time = sequence.clip, {}, None
    baselines = {name: getattr(trackers, name)(frame_rate=1 / DETECTION_PERIOD_S) for name in BASELINES}
    outputs: dict[str, dict[int, BoxesById]] = {name: {} for name in ("oavat", *BASELINES)}
    with (
        VideoPerception(models=networks) as perception,
        closing(open_video(clip.source, frame_rate=clip.frame_rate)) as video,
    ):
        for index, frame in enumerate(islice(iter(video.read, None), clip.frame_count)):
            percept = perception.process_image(frame.image, frame.time)
            images[frame.time] = index, frame.image
            if percept.detection_time is None or percept.detection_time in (frame.time, detection_time):
                continue
            detection_time = percept.detection_time
            detection_index, image = images[detection_time]
            images = {frame.time: images[frame.time]}
            people = (track for track in percept.candidates if track.kind == "person")
            outputs["oavat"][index] = {track.track_id or 0: track.box for track in people}
            detections = networks.detector.detect_objects(image, INPUT_SIZE_PX, MIN_SCORE)
            for name, baseline in baselines.items():
                boxes = _update_baseline(baseline, detections, image if name == "BoTSORTTracker" else None)
                outputs[name][detection_index] = boxes
    idf1 = {name: compute_idf1(sequence, frames) for name, frames in outputs.items()}
    best_name = max(BASELINES, key=idf1.__getitem__)
    return {"idf1": idf1["oavat"], "baseline_idf1": idf1[best_name], "baseline": best_name}


def compute_idf1(sequence: CrowdSequence, frames: dict[int, BoxesById]) -> float:
    """`frames` is by frame index. A box on a person who is not marked for scoring is ignored."""
    true_ids, track_ids, overlaps = [], [], []
    for index, boxes in frames.items():
        labels = sequence.get_boxes(index)
        ignored = [labels.pop(person_id) for person_id in labels.keys() - sequence.scored_person_ids]
        boxes = {
            key: box for key, box in boxes.items() if all(box.iou(other) < MATCH_IOU for other in ignored)
        }
        true_ids.append(np.array(list(labels), int))
        track_ids.append(np.array(list(boxes), int))
        ious = [[label.iou(box) for box in boxes.values()] for label in labels.values()]
        overlaps.append(np.reshape(ious, (len(labels), len(boxes))))
    return float(compute_identity_metrics(true_ids, track_ids, overlaps, MATCH_IOU)["IDF1"])


def _update_baseline(baseline: Any, detections: Sequence[Detection], image: Image | None) -> BoxesById:
    people = [detection for detection in detections if detection.class_name == "person"]
    corners, scores = _to_corners(tighten_box(each.box) for each in people), [each.score for each in people]
    result = baseline.update(supervision.Detections(corners, confidence=np.array(scores)), image)
    rows = zip(result.tracker_id.tolist(), result.xyxy.tolist(), strict=True) if len(result) else ()
    return {key: Box(x, y, right - x, bottom - y) for key, (x, y, right, bottom) in rows if key >= 0}


def _to_corners(boxes: Iterable[Box]) -> NDArray[np.float64]:
    return np.array([(box.x, box.y, box.right, box.bottom) for box in boxes], float).reshape(-1, 4)
