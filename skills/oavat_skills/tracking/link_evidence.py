"""Which track is the *incumbent*, the object that was locked last. All evidence is in log-odds.

A track's link evidence is a continuity prior, from motion alone, plus how well its crops match the
appearance that was learned from the incumbent.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oavat_models.images import Floats
from oavat_models.predictors.identity import SimilarityCalibration
from oavat_skills.tracking.multi_tracker import TrackEvents
from oavat_skills.tracking.photo_evidence import compute_crop_penalty
from oavat_skills.tracking.prototype import Prototype
from oavat_skills.tracking.track import Track

MAX_CONTINUITY = 9.0
"""Of an unbroken track. Its negative is that of a track which was seen beside the incumbent."""
BROKEN_CONTINUITY = 4.0
"""The most that remains after a close pass or a miss. A lock with more is *verified*."""
CONTINUITY_STEP = 2.5
"""Gained each time a detection or a mask supports the box, and lost each time neither finds anything."""
MISMATCH = -6.0
"""A person's crop that scores less breaks the continuity. Other objects do change so much as they turn."""
NEARBY_CONTINUITY = 2.0
NEARBY_BOX_SIZES = 2.5
NEARBY_S = 4.0
"""The continuity of a track that appears this near to where the incumbent was lost, and this soon."""
APPEARANCE_GAIN = 0.5
"""The weight of a new crop in a track's appearance evidence."""
GAP_S = 0.1
"""ORTrack measures a visible object more often than this."""
MAX_NEGATIVE_COUNT = 64


@dataclass
class Link:
    continuity: float = 0.0
    appearance: float | None = None
    """None until the track has a clear crop."""


class IncumbentLinks:
    """The `incumbent`'s track, and a `Link` for each track by its id."""

    def __init__(self, prototype: Prototype, calibration: SimilarityCalibration) -> None:
        self._prototype, self._calibration = prototype, calibration.for_same_camera()
        self.incumbent: Track | None = None
        self.links: dict[int, Link] = {}
        self._negatives: deque[Floats] = deque(maxlen=MAX_NEGATIVE_COUNT)

    @property
    def continuity(self) -> float:
        """That of the incumbent's track."""
        return self.links[self.incumbent.id].continuity if self.incumbent else 0.0

    def set_incumbent(self, track: Track) -> None:
        for link in self.links.values():
            link.continuity = min(link.continuity, 0.0)
        self.incumbent, self.links[track.id] = track, Link(MAX_CONTINUITY - CONTINUITY_STEP)

    def clear_incumbent(self) -> None:
        self.incumbent, self.links = None, {key: Link() for key in self.links}
        self._negatives.clear()

    def update(self, tracks: Iterable[Track], events: TrackEvents, *, is_locked: bool) -> None:
        """Gather one frame's evidence for `tracks`, and forget all others."""
        self.links = {
            track.id: self.links.get(track.id) or self._create_link(track, events.time) for track in tracks
        }
        if not (self.incumbent or self._prototype.learned_embeddings):
            return
        for track in events.embedded:
            if (link := self.links.get(track.id)) and track.embedding is not None:
                score = self.score_crop(track.embedding)
                previous = score if link.appearance is None else link.appearance
                if track is self.incumbent and track.class_name == "person" and score < MISMATCH:
                    link.continuity = min(link.continuity, BROKEN_CONTINUITY - CONTINUITY_STEP)
                link.appearance = previous + APPEARANCE_GAIN * (score - previous)
        if self.incumbent:
            self._update_continuity(self.incumbent, events, is_locked)

    def score_crop(self, embedding: Floats) -> float:
        """Match the photos or the learned appearance, up to the margin over the nearest stranger."""
        similarity = max(
            self._prototype.compute_reference_similarity(embedding),
            self._prototype.compute_learned_similarity(embedding) or -1.0,
        )
        margin = (
            similarity - float((np.array(self._negatives) @ embedding).max()) if self._negatives else math.inf
        )
        return min(self._calibration.to_log_odds(similarity), 1 + margin / self._calibration.scale)

    def get_evidence(self, track: Track, time: float, *, is_locked: bool = False) -> float:
        """Against the incumbent being out of view. A track takes the lock only on its appearance."""
        link = self.links[track.id]
        if is_locked:
            return 0.0 if time - track.measured_time > GAP_S else link.continuity + (link.appearance or 0.0)
        if link.appearance is None:
            return -math.inf
        return link.continuity + link.appearance - compute_crop_penalty(track)

    def separate_tracks(self, events: TrackEvents, score: float) -> None:
        """Mark the tracks beside the incumbent as other objects. Its newest crop has scored `score`."""
        assert self.incumbent is not None
        for track in events.detected:
            link = self.links.get(track.id)
            if (
                link
                and not track.box.intersection(self.incumbent.box).area
                and (link.appearance or 0.0) < score
            ):
                link.continuity = -MAX_CONTINUITY
                if track in events.embedded and track.embedding is not None:
                    self._negatives.append(track.embedding)

    def _create_link(self, track: Track, time: float) -> Link:
        lost = self.incumbent
        if lost is None or time - lost.measured_time > NEARBY_S:
            return Link()
        return Link(
            NEARBY_CONTINUITY
            * (math.dist(track.box.centre, lost.box.centre) < NEARBY_BOX_SIZES * lost.box.size)
        )

    def _update_continuity(self, incumbent: Track, events: TrackEvents, is_locked: bool) -> None:
        link = self.links[incumbent.id]
        other_tracks = (
            track for track in events.detected if track is not incumbent and track.id in self.links
        )
        best_other_evidence = max(
            (self.get_evidence(track, events.time) for track in other_tracks), default=-math.inf
        )
        is_settled = (
            link.continuity > BROKEN_CONTINUITY
            or link.continuity + (link.appearance or 0.0) > best_other_evidence + CONTINUITY_STEP
        )
        if is_locked and is_settled and incumbent in events.supported:
            link.continuity = min(link.continuity + CONTINUITY_STEP, MAX_CONTINUITY)
        elif incumbent in events.missing:
            link.continuity = max(min(link.continuity - CONTINUITY_STEP, BROKEN_CONTINUITY), -MAX_CONTINUITY)
        if events.time - incumbent.measured_time > GAP_S:
            link.continuity = min(link.continuity, NEARBY_CONTINUITY)
        if incumbent not in events.supported and incumbent not in events.embedded:
            link.appearance = None
        for pair in events.close_passes:
            if incumbent in pair and (other := self.links.get(pair[pair[0] is incumbent].id)):
                link.continuity = min(link.continuity, BROKEN_CONTINUITY)
                other.continuity = max(other.continuity, link.continuity - NEARBY_CONTINUITY)
