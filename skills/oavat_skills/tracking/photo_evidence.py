"""How well a track matches a target's photos, given the other objects that the scene has shown."""

import math

import numpy as np

from oavat_models.images import Floats
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.prototype import Prototype
from oavat_skills.tracking.track import Track

# Offsets and penalties are log-odds.
FIRST_CROP_PENALTY = 3.0
"""Divided by the square of a track's crop count, because one crop can be lucky."""
LOW_DETAIL_OFFSET = 2.5
"""A photo with little detail matches its own object less well. It applies where few others could match."""
LOW_DETAIL_COHORT_SIZE = 1.5
"""The number of other tracks that divides that offset by e."""
COHORT_PRIOR_COUNT = 3.0
"""The number of other tracks at which a scene's statistics start to count."""
MAX_COHORT_SIZE = 64
SAME_OBJECT_LOG_ODDS = 2.0
"""A cohort member that matches a track this well may be an earlier track of the same object."""


class PhotoScorer:
    """The *cohort* is the mean embedding of each recent track.

    What its members have in common, such as dark coats, is subtracted before a track meets the photos.
    """

    def __init__(
        self, prototype: Prototype, calibration: SimilarityCalibration, *, uses_cohort: bool
    ) -> None:
        self._prototype, self._calibration, self._uses_cohort = prototype, calibration, uses_cohort
        self._cohort: dict[int, Floats] = {}

    @property
    def cohort_size(self) -> int:
        return len(self._cohort)

    def add_track(self, track: Track) -> None:
        if track.appearance is not None:
            self._cohort[track.id] = track.appearance
        if len(self._cohort) > MAX_COHORT_SIZE:
            del self._cohort[next(iter(self._cohort))]

    def score_track(self, track: Track) -> float:
        """Return the log-odds that `track` is the target and not a stranger."""
        if (appearance := track.appearance) is None:
            return -math.inf
        if not self._uses_cohort:
            return self._calibration.to_log_odds(self._prototype.compute_reference_similarity(appearance))
        cohort = np.reshape(
            [each for key, each in self._cohort.items() if key != track.id], (-1, len(appearance))
        )
        midpoint, scale = self._calibration.for_same_camera()
        others = cohort[cohort @ appearance < midpoint + SAME_OBJECT_LOG_ODDS * scale]
        common = others.sum(axis=0) / (len(others) + COHORT_PRIOR_COUNT)
        return (
            self._calibration.to_log_odds(self._prototype.compute_reference_similarity(appearance, common))
            + LOW_DETAIL_OFFSET
            * (1 - self._prototype.detail)
            * math.exp(-len(others) / LOW_DETAIL_COHORT_SIZE)
            - compute_crop_penalty(track)
        )


def compute_crop_penalty(track: Track) -> float:
    return FIRST_CROP_PENALTY / max(track.crop_count, 1) ** 2
