"""The interface between perception and the skills. Plain data, so that it can be recorded and replayed."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from oavat_drivers.contract import Observation
from oavat_drivers.geometry import Point, Pose
from oavat_models.boxes import Box


class TrackingState(StrEnum):
    """The tracking state of one target."""

    SEARCH = "search"
    """No track is locked."""
    TRACK = "track"
    """The locked track was measured within the last quarter of a second."""
    PREDICT = "predict"
    """The target is briefly occluded. The box, if any, is the Kalman filter's prediction."""
    RECOVER = "recover"
    """The target was locked, and has been out of view for too long to predict, or is in doubt."""


@dataclass(frozen=True)
class TargetState:
    """The state estimate of one target."""

    state: TrackingState = TrackingState.SEARCH
    box: Box | None = None
    confidence: float = 0.0
    """The tracker's confidence, from 0 to 1."""
    match: float = 0.0
    """The probability that the track `track_id` is the target."""
    position: Point | None = None
    """Current or last known ground position, in metres in the local frame."""
    velocity: Point = (0.0, 0.0)
    """Metres per second in the local frame."""
    height: float = 0.0
    """The target's height in metres."""
    whole: bool = False
    """Whether the target is fully visible.

    False while the box is truncated or abruptly shorter: the target may then be nearer than estimated.
    """
    checking: bool = False
    """True for the first seconds of being unsure of a track, during which the camera should stay on it."""
    track_id: int | None = None
    """The locked track or, in states SEARCH and RECOVER, the one that perception is unsure of."""
    kind: str | None = None
    """The class name of the locked track. None with no lock."""
    position_error_m: float | None = None
    """The standard deviation of `position` along its least certain direction, in metres."""

    @property
    def is_locked(self) -> bool:
        return self.state in (TrackingState.TRACK, TrackingState.PREDICT)

    @property
    def is_unsure(self) -> bool:
        return self.track_id is not None and not self.is_locked


@dataclass(frozen=True)
class Candidate:
    """A track: its box, its class name, and its highest probability of being any target."""

    box: Box
    kind: str
    match: float
    track_id: int | None = None
    """The same for as long as it is this individual. None if the detection belongs to no track."""
    position: Point | None = None
    """Ground position, in metres in the local frame."""
    position_error_m: float | None = None
    """The standard deviation of `position` along its least certain direction, in metres."""
    targets: tuple[str, ...] = ()
    """The names of the class targets that this track qualifies for."""


@dataclass(frozen=True)
class RangeScan:
    """The planner's output for one frame, which was captured at `pose`."""

    pose: Pose
    bearings: tuple[float, ...]
    """Bearings of horizontal beams across the image, in radians, positive to the left, leftmost first."""
    ranges: tuple[float, ...]
    """Estimated distance along each beam to the first obstacle, in metres."""
    paths: tuple[tuple[Point, ...], ...] = ()
    """Sampled paths to an occluded target, in the local frame. Empty unless requested."""


@dataclass(frozen=True)
class Percept:
    """The result of perception for one tick. Boxes are in the pixels of that tick's frame."""

    targets: dict[str, TargetState] = field(default_factory=dict)
    candidates: tuple[Candidate, ...] = ()
    people: tuple[Point, ...] = ()
    """Local positions of the people, including targets, who were seen in the last few seconds."""
    outlook: RangeScan | None = None
    """The range scan. It is set only in the tick in which the scan completes."""
    company: bool = False
    """Whether people are nearby: a bystander was seen recently, and may now be behind the drone."""
    detection_time: float | None = None
    """Capture time of the newest frame that the detector has finished. None if no detector runs."""


class Perception(Protocol):
    """Perception runs on every tick, whichever branch of the tree is active. No method blocks."""

    def update(self, observation: Observation) -> Percept:
        """Process one tick's observation."""

    def reset_target(self, target: str) -> None:
        """Give up a lost target: its state returns to SEARCH. Its learned appearance is kept."""

    def enroll_view(self, target: str) -> None:
        """Keep the current view of a locked target, to recognise it from this side later."""

    def confirm_target(self, target: str) -> None:
        """Apply the operator's yes to the target's `track_id`."""

    def reject_target(self, target: str) -> None:
        """Apply the operator's no to the target's `track_id`, for the rest of the flight."""

    def designate_target(self, target: str, pixel: tuple[float, float]) -> bool:
        """Make the track at `pixel` (x, y) the target, replacing any photo. False if there is none."""

    def select_track(self, target: str, track_id: int) -> None:
        """Make the track `track_id` the chosen individual of a class target. An unknown id is ignored."""

    def request_paths(self, position: Point, height: float) -> None:
        """Request paths in the next range scan to a target at local `position`, `height` metres tall."""

    def close(self) -> None:
        """Stop the worker threads."""
