"""The inputs of the multi-object tracker. They are plain data, so they can be cached or modelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import Floats
from oavat_models.predictors.segmenter import MaskQuality
from oavat_models.predictors.tracker import Peak
from oavat_skills.tracking.kalman import BoxMotion
from oavat_skills.tracking.track import EmbeddedDetection


class Measurement(NamedTuple):
    """What the control thread measured of a followed track in one frame."""

    motion: BoxMotion | None = None
    peak: Peak | None = None


class Inspection(NamedTuple):
    """What the worker found at the box of a followed track."""

    mask_quality: MaskQuality | None
    """MEDIUM or better only if the mask fits the track. None if the segmenter did not run."""
    box: Box
    """The mask's box if it fits, and otherwise the track's."""
    embedding: Floats | None = None
    """Of `box`, if its crop is clear."""

    @property
    def has_mask(self) -> bool:
        return self.mask_quality is not None and self.mask_quality >= MaskQuality.MEDIUM


@dataclass(frozen=True)
class Detections:
    """The worker's result for one frame, in that frame's pixels."""

    frame: Frame
    objects: Sequence[EmbeddedDetection]
    inspections: Mapping[int, Inspection] = field(default_factory=dict)
    """By track id, for each track that ORTrack measured in this frame."""
