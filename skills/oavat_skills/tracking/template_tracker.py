"""Measuring one track on every frame, between detections: optical flow, and then ORTrack."""

import math
from collections.abc import Callable, Sequence

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import Image, get_image_box
from oavat_models.predictors.tracker import Peak, Tracker
from oavat_models.target import View
from oavat_skills.tracking.box_flow import propagate_box
from oavat_skills.tracking.camera_motion import Warp
from oavat_skills.tracking.kalman import BoxEstimate, BoxMotion
from oavat_skills.tracking.measurements import Measurement
from oavat_skills.tracking.multi_tracker import MAX_PREDICTION_S
from oavat_skills.tracking.prototype import to_probability
from oavat_skills.tracking.track import Track

BoxScorer = Callable[[Image, Sequence[Box]], Sequence[float]]
"""Returns the log-odds that each box of an image shows the followed object."""

NETWORK_PERIOD_S = 0.06
"""ORTrack runs no more often than this. On faster video, optical flow alone covers the frames between."""
MIN_CONFIDENCE = 0.3
"""A peak's weight is its confidence, lowered by its distance from the prediction and its change of size."""
UNCHECKED_WEIGHT = 0.6
"""A single peak of this weight is accepted without an identity check, unless it follows a gap."""
SECOND_PEAK_RATIO = 0.3
"""Identity decides between the best peak and any other with this fraction of its weight."""
WEIGHT_LOG_ODDS = 5.0
"""What a weight of 1 adds to an identity check. Without a gap, it adds twice as much."""
CENTRE_STD = 0.7
"""Of a peak around the prediction, in box sizes."""
LOG_SIZE_STD = 0.6
SAME_PEAK_IOU = 0.4


class TemplateTracker:
    """ORTrack's template for one track.

    It is cut only from a corrected box. One that was cut from ORTrack's box alone would keep any drift.
    """

    def __init__(self, network: Tracker, track: Track, view: View) -> None:
        self._network, self.track = network, track
        self.set_template(view)
        self._network_time = -math.inf
        self.is_measured = True
        """Whether the last run of ORTrack found the object."""

    def set_template(self, view: View) -> None:
        self.template = self._network.create_template(view.image, view.box)

    def measure_track(self, previous: Frame, frame: Frame, warp: Warp, score_boxes: BoxScorer) -> Measurement:
        """Measure in `frame`, while the track is still at the `previous` one."""
        track, step_s = self.track, frame.time - previous.time
        if not self.is_measured and frame.time - track.measured_time > MAX_PREDICTION_S:
            return Measurement()
        shift = warp.compute_shift(track.box)
        expected, motion = track.estimate.predict(step_s, shift), None
        if self.is_measured and (box := propagate_box(previous.image, frame.image, track.box, expected.box)):
            offset = box.centre[0] - track.box.centre[0], box.centre[1] - track.box.centre[1]
            motion = BoxMotion(offset, box.size / track.box.size)
            expected = track.estimate.predict_from_flow(step_s, shift, motion)
        if motion and frame.time - self._network_time < NETWORK_PERIOD_S:
            return Measurement(motion)
        peak = self._find_peak(frame.image, expected, score_boxes)
        self._network_time, self.is_measured = frame.time, peak is not None
        return Measurement(motion, peak)

    def _find_peak(self, image: Image, expected: BoxEstimate, score_boxes: BoxScorer) -> Peak | None:
        image_box, (x, y) = get_image_box(image), expected.box.centre
        window = Box.from_centre(min(max(x, 0), image_box.w), min(max(y, 0), image_box.h), *expected.box[2:])
        weights = {
            peak: _compute_weight(peak, expected)
            for peak in self._network.find_peaks(self.template, image, window)
            if peak.confidence >= MIN_CONFIDENCE
        }
        peaks: list[Peak] = []
        for peak in sorted(weights, key=weights.__getitem__, reverse=True):
            is_competitive = (
                weights[peak] >= SECOND_PEAK_RATIO * max(weights.values()) or not self.is_measured
            )
            if is_competitive and all(peak.box.iou(other.box) < SAME_PEAK_IOU for other in peaks):
                peaks.append(peak)
        if not peaks or (self.is_measured and len(peaks) == 1 and weights[peaks[0]] >= UNCHECKED_WEIGHT):
            return next(iter(peaks), None)
        scores = dict(zip(peaks, score_boxes(image, [peak.box for peak in peaks]), strict=True))
        best = max(peaks, key=lambda peak: weights[peak] * (to_probability(scores[peak]) + 0.1))
        return best if scores[best] + WEIGHT_LOG_ODDS * weights[best] * (1 + self.is_measured) > 0 else None


def _compute_weight(peak: Peak, expected: BoxEstimate) -> float:
    centre_std_px = math.hypot(CENTRE_STD * expected.box.size, expected.centre_std_px)
    shift = math.dist(peak.box.centre, expected.box.centre) / centre_std_px
    growth = math.log(peak.box.size / expected.box.size) / LOG_SIZE_STD
    return peak.confidence * math.exp(-(shift**2 + growth**2) / 2)
