"""The tracks of all detected objects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import combinations, count
from typing import NamedTuple

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import Floats
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_models.predictors.segmenter import MaskQuality
from oavat_models.target import View
from oavat_skills.tracking.association import assign_detections, is_compatible_class, is_duplicate
from oavat_skills.tracking.camera_motion import Warp
from oavat_skills.tracking.kalman import BoxEstimate, NoiseModel
from oavat_skills.tracking.measurements import Detections, Inspection, Measurement
from oavat_skills.tracking.track import EmbeddedDetection, Track

SMALL_OBJECT_SCORE = 0.6
NEAR_OBJECT_SCORE = 0.3
NEAR_HEIGHT_RATIO = 0.4
"""The score that starts a track falls with the box's height, up to this fraction of the image's: most false
detections are small, and a near person has to count on little evidence."""
MAX_PREDICTION_S = 1.0
"""How long a constant-velocity prediction holds without a measurement."""
TRACK_TIMEOUT_S = 2.5
"""A track with no measurement for this long is deleted."""
CLOSE_PASS_IOU = 0.25
"""Two tracks that overlap this much may have exchanged objects."""
CORRECTION_WEIGHT = 0.5
CLEAR_MASK_WEIGHT = 0.8
"""How far a followed box moves towards a detection or a mask, and towards a mask of high quality."""
MAX_CORRECTION_LOSS = 2.0
"""A detection corrects a followed box unless it matches the track worse by more log-odds than this."""


class _Step(NamedTuple):
    duration_s: float
    warp: Warp
    measurements: Mapping[int, Measurement]


@dataclass
class TrackEvents:
    """What one frame's detections changed. Identity is updated from these."""

    time: float
    detected: list[Track] = field(default_factory=list)
    supported: list[Track] = field(default_factory=list)
    """The tracks whose box a detection or a mask has corrected."""
    missing: list[Track] = field(default_factory=list)
    """The followed tracks at whose box there is evidently no object."""
    embedded: list[Track] = field(default_factory=list)
    close_passes: list[tuple[Track, Track]] = field(default_factory=list)


class MultiTracker:
    """Advances every track on each frame, and applies late detections at their own frame's time.

    Call `mark_detection_frame` on the frame that goes to the detector. `add_detections` rewinds to it,
    assigns there, and repeats the steps since.
    """

    def __init__(self, calibration: SimilarityCalibration, noise_model: NoiseModel = "adaptive") -> None:
        self._calibration, self._noise_model = calibration, noise_model
        self.tracks: dict[int, Track] = {}
        self.time: float | None = None
        self._ids = count(1)
        self._marked_estimates: dict[int, BoxEstimate] = {}
        self._steps: list[_Step] = []

    def advance(
        self, time: float, warp: Warp, measurements: Mapping[int, Measurement], kept_ids: Collection[int] = ()
    ) -> None:
        """Move to a new frame. `measurements` are by track id. The tracks in `kept_ids` never time out."""
        step = _Step(0.0 if self.time is None else time - self.time, warp, measurements)
        self.time = time
        self._steps.append(step)
        for track in list(self.tracks.values()):
            if peak := measurements.get(track.id, Measurement()).peak:
                track.measured_time, track.confidence = time, peak.confidence
            if time - track.measured_time > TRACK_TIMEOUT_S and track.id not in kept_ids:
                del self.tracks[track.id]
            else:
                self._apply_step(track, step, time - track.measured_time > MAX_PREDICTION_S)

    def create_track(self, time: float, detection: EmbeddedDetection) -> Track:
        track = Track(next(self._ids), time, detection)
        self.tracks[track.id] = track
        return track

    def mark_detection_frame(self) -> None:
        self._marked_estimates = {track.id: track.estimate for track in self.tracks.values()}
        self._steps = []

    def add_detections(self, detections: Detections) -> TrackEvents:
        """Assign the detections of the marked frame, and start tracks from confident unassigned ones."""
        frame, estimates, events = (
            detections.frame,
            self._marked_estimates,
            TrackEvents(detections.frame.time),
        )
        tracks = [
            track
            for track in self.tracks.values()
            if track.id in estimates and frame.time - track.measured_time <= TRACK_TIMEOUT_S
        ]
        marked = [estimates[track.id] for track in tracks]
        assignment = assign_detections(tracks, marked, detections.objects, self._calibration)
        assigned = {tracks[row].id: detections.objects[column] for column, row in assignment.items()}
        embeddings: dict[int, Floats | None] = {}
        for track in tracks:
            detection = assigned.get(track.id)
            if inspection := detections.inspections.get(track.id):
                embeddings[track.id] = self._correct_followed(track, inspection, detection, events)
            elif detection:
                estimates[track.id] = estimates[track.id].update(detection.box, 1.0, self._noise_model)
                embeddings[track.id] = detection.embedding
                events.supported.append(track)
            if detection:
                track.record_detection(frame.time, detection)
                track.measure_overhang(estimates[track.id].box, detection.box)
                events.detected.append(track)
        followed = [
            (estimates[track.id].box, track) for track in tracks if track.id in detections.inspections
        ]
        for column, detection in enumerate(detections.objects):
            if (
                column not in assignment
                and can_start_track(detection.score, detection.box, frame)
                and not any(
                    is_duplicate(detection.box, detection.class_name, box, track.class_name, len(frame.image))
                    for box, track in followed
                )
            ):
                track = self.create_track(frame.time, detection)
                estimates[track.id], embeddings[track.id] = track.estimate, detection.embedding
                events.detected.append(track)
                events.supported.append(track)
        events.close_passes = self._find_close_passes(frame.time)
        for pair in events.close_passes:
            for track in pair:
                track.crop_count = min(track.crop_count, 1)
        for track_id, embedding in embeddings.items():
            track = self.tracks[track_id]
            if embedding is not None:
                track.add_embedding(frame.time, embedding, View(frame.image, estimates[track_id].box))
                events.embedded.append(track)
            track.estimate = estimates[track_id]
            for step in self._steps:
                self._apply_step(track, step)
        return events

    def get_marked_box(self, track: Track) -> Box:
        """Return the track's box in the frame of the last detections."""
        return self._marked_estimates[track.id].box

    def _correct_followed(
        self,
        track: Track,
        inspection: Inspection,
        detection: EmbeddedDetection | None,
        events: TrackEvents,
    ) -> Floats | None:
        """Correct ORTrack's drift by the mask, or else by the detection. Return the crop's embedding."""
        estimate, embedding = self._marked_estimates[track.id], inspection.embedding
        if inspection.has_mask:
            weight = CLEAR_MASK_WEIGHT if inspection.mask_quality is MaskQuality.HIGH else CORRECTION_WEIGHT
            estimate = estimate.move_towards(inspection.box, weight)
        elif detection and self._can_correct(track, inspection, detection):
            estimate = estimate.move_towards(detection.box, CORRECTION_WEIGHT)
            embedding = detection.embedding
        else:
            if detection is None and inspection.mask_quality in (None, MaskQuality.ABSENT):
                events.missing.append(track)
            return embedding
        self._marked_estimates[track.id] = estimate
        events.supported.append(track)
        return embedding

    def _can_correct(self, track: Track, inspection: Inspection, detection: EmbeddedDetection) -> bool:
        """A detector's box may take in a neighbour or a shadow, or leave out a rider's bicycle."""
        own, other = (track.compute_similarity(each.embedding) for each in (inspection, detection))
        if own is None or other is None:
            return inspection.mask_quality is None or (own is None and other is not None)
        return other >= own - MAX_CORRECTION_LOSS * self._calibration.scale

    def _find_close_passes(self, time: float) -> list[tuple[Track, Track]]:
        live = [
            (track, self._marked_estimates[track.id].box)
            for track in self.tracks.values()
            if time - track.measured_time <= MAX_PREDICTION_S and track.id in self._marked_estimates
        ]
        return [
            (first, second)
            for (first, first_box), (second, second_box) in combinations(live, 2)
            if first_box.iou(second_box) > CLOSE_PASS_IOU
            and is_compatible_class(first.class_name, second.class_name)
        ]

    def _apply_step(self, track: Track, step: _Step, is_lost: bool = False) -> None:
        """A lost track moves with the background only."""
        motion, peak = step.measurements.get(track.id, Measurement())
        estimate, shift = track.estimate, step.warp.compute_shift(track.box)
        if motion:
            estimate = estimate.predict_from_flow(step.duration_s, shift, motion)
        else:
            estimate = estimate.predict(0.0 if is_lost else step.duration_s, shift)
        track.estimate = estimate.update(*peak, self._noise_model) if peak else estimate


def can_start_track(score: float, box: Box, frame: Frame) -> bool:
    nearness = min(box.h / len(frame.image) / NEAR_HEIGHT_RATIO, 1.0)
    return score >= SMALL_OBJECT_SCORE + nearness * (NEAR_OBJECT_SCORE - SMALL_OBJECT_SCORE)
