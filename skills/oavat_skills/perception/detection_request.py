"""What the control thread asks of the worker for one frame."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import Floats
from oavat_skills.perception.mask_refiner import MaskRefiner
from oavat_skills.perception.object_search import BoxFitter, Search


class DetectionRegion(NamedTuple):
    """A part of the frame, and the longest side to which it is resized for the detector."""

    box: Box
    input_size_px: int


class TrackSummary(NamedTuple):
    """What the worker needs of a track."""

    id: int
    box: Box
    embedded_time: float
    class_name: str
    is_followed: bool
    """Whether ORTrack has it in this frame."""
    refiner: MaskRefiner | None
    """Set for a followed track, and for one that was lost a moment ago."""


@dataclass(frozen=True)
class DetectionRequest:
    frame: Frame
    regions: tuple[DetectionRegion, ...]
    """The whole frame, and then any tile, whose detections take precedence."""
    tracks: tuple[TrackSummary, ...]
    class_names: frozenset[str]
    """The classes to track."""
    embedded_classes: frozenset[str]
    searches: tuple[Search, ...] = ()
    """Further sources of detections, for targets with no lock."""
    box_fitters: tuple[BoxFitter, ...] = ()
    max_person_aspect_ratio: float = math.inf
    """Height over width. If a reference photo shows only an upper body, so do the crops of people."""
    has_people_nearby: bool = False
    has_person_at_close_range: bool = False
    """These two turn on, and then widen, the second pass for people at arm's length."""
    is_segmentation_due: bool = True
    partial_photos: tuple[tuple[float, Floats], ...] = ()
    """The ratio of height to width, and the anchor embedding, of each photo that may lack the legs."""
