"""One object followed from frame to frame, and the detections that it is built from."""

import math
from collections import Counter
from dataclasses import dataclass

from oavat_models.boxes import Box
from oavat_models.enrollment.crop_classification import VEHICLE_CLASSES
from oavat_models.images import Floats
from oavat_models.target import View
from oavat_skills.tracking.kalman import BoxEstimate
from oavat_skills.tracking.prototype import normalise_embedding

UNCLASSIFIED = "thing"
"""The class of an object that was found without the detector. Flight records store this value."""
COMMON_CLASSES = frozenset({"person", *VEHICLE_CLASSES})
"""Always tracked, and reliably detected. A target of any other class is also searched for by its photo."""
PART_HEIGHT_RATIO = 0.88
"""A box under this fraction of its detection's height holds only a part of the object."""
APPEARANCE_GAIN = 0.3
"""The weight of a new crop in a track's mean embedding: a memory of about a second, or half a turn."""


@dataclass(frozen=True, eq=False)
class EmbeddedDetection:
    """A detection in the pixels of its frame. Only a clear crop has an embedding: a unit vector (D,)."""

    box: Box
    score: float
    class_name: str
    embedding: Floats | None = None


class Track:
    """An id, a Kalman estimate of the box, and an appearance. Times are those of frames, in seconds."""

    def __init__(self, track_id: int, time: float, detection: EmbeddedDetection) -> None:
        self.id = track_id
        self.estimate = BoxEstimate.from_box(detection.box)
        self.embedding: Floats | None = None
        """Of the newest clear crop."""
        self.appearance: Floats | None = None
        """The moving average of the embeddings, as a unit vector."""
        self.crop_count = 0
        """The number of clear crops in `appearance`. A close pass resets it."""
        self.view: View | None = None
        """The frame and box of the newest clear crop."""
        self.measured_time = time
        """That of the newest box, from the detector or from ORTrack."""
        self.embedded_time = -math.inf
        self._overhang = 0.0, 0.0
        self._class_scores: Counter[str] = Counter()
        self.detection_count = 0
        self.record_detection(time, detection)

    @property
    def box(self) -> Box:
        """The estimate in the newest frame. It may extend outside the image."""
        return self.estimate.box

    @property
    def full_box(self) -> Box:
        """`box`, extended to the detector's top and bottom if it holds only a part of the object."""
        box, (above, below) = self.box, self._overhang
        return Box(box.x, box.y - above * box.h, box.w, (above + 1 + below) * box.h)

    @property
    def class_name(self) -> str:
        """The class that it has been detected as most often."""
        return max(self._class_scores, key=self._class_scores.__getitem__, default=UNCLASSIFIED)

    def record_detection(self, time: float, detection: EmbeddedDetection) -> None:
        """Count an assigned detection. The Kalman update is the caller's."""
        if time >= self.measured_time:
            self.measured_time, self.confidence = time, detection.score
        self.detection, self.detected_time = detection, time
        self.detection_count += 1
        if detection.class_name != UNCLASSIFIED:
            self._class_scores[detection.class_name] += 1

    def measure_overhang(self, box: Box, detected_box: Box) -> None:
        """Compare the track's `box` in one frame with its detection there."""
        above, below = (
            max(box.y - detected_box.y, 0) / box.h,
            max(detected_box.bottom - box.bottom, 0) / box.h,
        )
        self._overhang = (above, below) if box.h < PART_HEIGHT_RATIO * detected_box.h else (0.0, 0.0)

    def add_embedding(self, time: float, embedding: Floats, view: View) -> None:
        self.crop_count += 1
        gain = max(1 / self.crop_count, APPEARANCE_GAIN)
        previous = embedding if self.appearance is None else self.appearance
        self.appearance = normalise_embedding(previous + gain * (embedding - previous))
        self.embedding, self.embedded_time, self.view = embedding, time, view

    def compute_similarity(self, embedding: Floats | None) -> float | None:
        """Return the higher cosine of `embedding` with the mean and the newest crop, if both exist."""
        if embedding is None or self.appearance is None or self.embedding is None:
            return None
        return float(max(self.appearance @ embedding, self.embedding @ embedding))
