"""Which track is the target: one probability distribution over the tracks and "not here".

It combines two kinds of evidence: how well each track matches the photos, and whether it is the incumbent,
the object that was locked last. The incumbent is the target only as far as its own photo evidence, or the
operator, says so. So what is learned from a lock can find that object again, but never raises the belief
that it is the right one.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from oavat_models.images import Floats
from oavat_models.options import Method
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.association import is_compatible_class
from oavat_skills.tracking.link_evidence import BROKEN_CONTINUITY, GAP_S, IncumbentLinks
from oavat_skills.tracking.multi_tracker import MAX_PREDICTION_S, TrackEvents
from oavat_skills.tracking.photo_evidence import PhotoScorer
from oavat_skills.tracking.prototype import Prototype, to_probability
from oavat_skills.tracking.rejections import Rejections
from oavat_skills.tracking.track import Track

# Evidence and thresholds are log-odds.
LOCK_THRESHOLD = 1.9
LINK_THRESHOLD = 1.5
"""The link evidence at which a track counts as the incumbent, and its crops are learned."""
RELOCK_THRESHOLD = 0.85
"""For the incumbent, since finding it again is no new claim that it is the target."""
RELEASE_THRESHOLD = 0.0
"""A lock holds while its track is more probably the target than not."""
UNSURE_THRESHOLD = -2.0
PRESENT_PRIOR = 6.5
"""How much less probable "not here" is when the mission says that the target is present. It falls by
`PRESENT_CLUTTER_GAIN` for each factor of e in the number of tracks, of which one may lead by chance."""
PRESENT_CLUTTER_GAIN = 1.0
OPERATOR_EVIDENCE = 30.0
"""Of a box or a confirmation from the operator. No photo evidence outweighs it."""
INCUMBENT_GAINS = (0.04, 0.3)
"""How fast the incumbent's photo evidence falls, and rises. A target often turns from the photo's side."""


class TargetIdentity:
    """The belief about one target, and its answer: `locked`, or unsure of a `candidate`, or neither."""

    def __init__(
        self,
        prototype: Prototype,
        class_name: str,
        calibration: SimilarityCalibration,
        method: Method,
        rejections: Rejections,
        *,
        is_present: bool = False,
    ) -> None:
        self.prototype, self._class_name, self._method = prototype, class_name, method
        self._calibration, self._is_present = calibration.for_same_camera(), is_present
        self._photos = PhotoScorer(prototype, calibration, uses_cohort=method.verify)
        self._links = IncumbentLinks(prototype, calibration)
        self.locked: Track | None = None
        self.candidate: Track | None = None
        self.probabilities: dict[int, float] = {}
        """By track id. The remainder is "not here"."""
        self.incumbent_evidence = -math.inf
        """That the incumbent is the target."""
        self.rejections = rejections

    @property
    def incumbent(self) -> Track | None:
        return self._links.incumbent

    @property
    def is_verified(self) -> bool:
        """Whether there is a lock, with no open question of a close pass or a gap."""
        return self.locked is not None and self._links.continuity > BROKEN_CONTINUITY

    def confirm_track(self, track: Track) -> None:
        """Lock on a track that the operator has chosen."""
        self.rejections.accept_track(track)
        self._lock_track(track, is_incumbent=track is self.incumbent)
        self.incumbent_evidence, self.probabilities = OPERATOR_EVIDENCE, {track.id: 1.0}

    def reject_track(self, track: Track) -> None:
        """Rule out a track and its appearance for good, and discard what was learned from it."""
        self.rejections.reject_track(track)
        if track is self.incumbent:
            self._discard_incumbent()
        self.locked = self.candidate = None

    def score_crop(self, embedding: Floats, track: Track) -> float:
        """Return the log-odds that a crop shows the object of `track`, the lock or the candidate."""
        if track is not self.incumbent:
            return self._calibration.to_log_odds(track.compute_similarity(embedding) or 0.0)
        return self._links.score_crop(embedding) + max(self._links.continuity - BROKEN_CONTINUITY, 0.0)

    def update(
        self, tracks: Mapping[int, Track], events: TrackEvents, taken_ids: Collection[int] = ()
    ) -> None:
        """Gather the evidence of one frame's detections, and decide. Other targets hold `taken_ids`."""
        eligible = [
            track
            for track in tracks.values()
            if track is self.incumbent or is_compatible_class(track.class_name, self._class_name)
        ]
        self._links.update(eligible, events, is_locked=self.locked is not None)
        for track in events.embedded:
            if track in eligible:
                self._photos.add_track(track)
        visible = [
            track
            for track in eligible
            if events.time - track.measured_time <= MAX_PREDICTION_S
            and track.id not in taken_ids
            and (track is self.incumbent or track not in self.rejections)
        ]
        if self._method.verify or self.locked not in visible:
            self._update_lock(visible, events.time)
        if self.locked and self.locked in events.embedded:
            self._learn_appearance(self.locked, events)

    def _update_lock(self, tracks: list[Track], time: float) -> None:
        """The hypotheses are the incumbent, wherever it is; each other track; and "not here"."""
        link_odds = np.exp(
            [self._links.get_evidence(each, time, is_locked=each is self.locked) for each in tracks]
        )
        links = link_odds / (1 + link_odds.sum())
        photo_odds = np.exp([self._photos.score_track(track) for track in tracks])
        incumbent_odds = math.exp(self.incumbent_evidence)
        odds = links * np.maximum(incumbent_odds, photo_odds) + (1 - links) * photo_odds
        present_prior = PRESENT_PRIOR - PRESENT_CLUTTER_GAIN * math.log1p(self._photos.cohort_size)
        total = math.exp(-present_prior * self._is_present) + (1 - links.sum()) * incumbent_odds + odds.sum()
        self.probabilities = {track.id: float(each / total) for track, each in zip(tracks, odds, strict=True)}
        self._release_improbable_lock(time)
        self.candidate = None
        if not tracks or (best := tracks[odds.argmax()]) is self.locked:
            return
        probability, is_incumbent = (
            self.probabilities[best.id],
            links[odds.argmax()] >= to_probability(LINK_THRESHOLD),
        )
        threshold = (RELOCK_THRESHOLD if is_incumbent else LOCK_THRESHOLD) * self._method.verify
        if probability >= to_probability(threshold):
            self._lock_track(best, is_incumbent=is_incumbent)
        elif not self.locked and probability >= to_probability(UNSURE_THRESHOLD):
            self.candidate = best

    def _release_improbable_lock(self, time: float) -> None:
        if self.locked is None or GAP_S < time - self.locked.measured_time <= MAX_PREDICTION_S:
            return
        if self.probabilities.get(self.locked.id, 0.0) < to_probability(RELEASE_THRESHOLD):
            if self._links.continuity < 0:  # The box has drifted, so the background may have been learned.
                self.prototype.reset_adaptation()
            self.locked = None

    def _learn_appearance(self, locked: Track, events: TrackEvents) -> None:
        """Update the prototype from a crop that is near certain, and remember whoever is seen beside it."""
        assert locked.embedding is not None
        if self.incumbent_evidence < OPERATOR_EVIDENCE and self.is_verified:
            change = self._photos.score_track(locked) - self.incumbent_evidence
            self.incumbent_evidence += INCUMBENT_GAINS[change > 0] * change
        score = self._links.score_crop(locked.embedding)
        is_certain = self.is_verified and self._links.continuity + score > LINK_THRESHOLD
        if is_certain or self._method.update == "ungated":
            self.prototype.update(locked.embedding)
        if is_certain and score > 0:
            self._links.separate_tracks(events, score)

    def _lock_track(self, track: Track, *, is_incumbent: bool) -> None:
        if not is_incumbent:
            self._discard_incumbent()
            self.incumbent_evidence = self._photos.score_track(track)
            if track.appearance is not None:
                self.prototype.update(track.appearance)
        self._links.set_incumbent(track)
        self.locked, self.candidate = track, None

    def _discard_incumbent(self) -> None:
        self.incumbent_evidence = -math.inf
        self._links.clear_incumbent()
        self.prototype.reset_adaptation()
