"""One target of a mission: its identity, the track that ORTrack follows for it, and its reported state."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import Image, compute_border_colour, get_image_box
from oavat_models.predictors.tracker import Template
from oavat_models.target import View
from oavat_skills.perception.crop_selection import crop_upper_body
from oavat_skills.perception.localisation import TrackLocator
from oavat_skills.perception.mask_refiner import MaskRefiner
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.object_search import (
    MAX_FITTED_SIZE_RATIO,
    BoxFitter,
    Search,
    search_around_box,
    search_by_patches,
)
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import TargetState, TrackingState
from oavat_skills.perception.references import Reference
from oavat_skills.tracking.association import is_compatible_class
from oavat_skills.tracking.camera_motion import Warp
from oavat_skills.tracking.identity import TargetIdentity
from oavat_skills.tracking.link_evidence import NEARBY_S
from oavat_skills.tracking.measurements import Measurement
from oavat_skills.tracking.multi_tracker import MAX_PREDICTION_S, MultiTracker, TrackEvents
from oavat_skills.tracking.prototype import Prototype
from oavat_skills.tracking.rejections import Rejections
from oavat_skills.tracking.template_tracker import TemplateTracker
from oavat_skills.tracking.track import COMMON_CLASSES, Track

MAX_UNDECIDED_DETECTION_COUNT = 6
"""A track that is never seen clearly is taken for someone else after this many detections."""
CLOSER_LOOK_S = 3.0
"""How long the drone faces a track that it is unsure of, before it goes on searching."""
MIN_VISIBLE_RATIO = 1 / 3
"""A predicted box with less of its area inside the image is not reported."""


class TargetTracker:
    """It exists once the target has a reference: from its photos, its box, or the operator's choice."""

    def __init__(
        self,
        reference: Reference,
        options: TargetOptions,
        networks: PerceptionNetworks,
        rejections: Rejections,
        max_person_aspect_ratio: float,
    ) -> None:
        self.reference, self.options, self._networks = reference, options, networks
        views, method = reference.views, networks.options.method
        views = tuple(
            replace(view, box=crop_upper_body(view.box, reference.class_name, max_person_aspect_ratio))
            for view in views
        )
        self.identity = TargetIdentity(
            Prototype(views, networks.identity, method, is_person=reference.class_name == "person"),
            reference.class_name,
            networks.identity.calibration,
            method,
            rejections,
            is_present=options.present,
        )
        self.follower: TemplateTracker | None = None
        """Follows the locked track, or else the candidate."""
        self._refiner: MaskRefiner | None = None
        self._lost_template: Template | None = None
        """ORTrack's template when the lock was last verified."""
        self.locator: TrackLocator | None = None
        """That of the last locked track."""
        self._last_state: TargetState | None = None
        self._verified_state: TargetState | None = None
        self._unsure_times: dict[int, float] = {}
        view, tracker = views[0], networks.tracker
        template = tracker.create_template(view.image, view.box, compute_border_colour(view.image))
        self._box_fitter = BoxFitter(tracker, template, reference.class_name)
        self._photo_search: Search | None = None
        # A choice in flight must not load a network on the control thread.
        if reference.class_name not in COMMON_CLASSES and (reference.is_photo or options.box):
            matcher = networks.patch_matcher
            self._photo_search = partial(
                search_by_patches, matcher, matcher.create_template(view), tracker, template
            )
        self._search_count = 0
        has_whole_photo = reference.is_photo and not reference.upper_body_aspect_ratio
        self._photo_memory = networks.segmenter.initialise_mask(view).memory if has_whole_photo else None

    @property
    def chosen_track(self) -> Track | None:
        return self.identity.locked or self.identity.candidate

    @property
    def measured_track(self) -> Track | None:
        """The chosen track, if ORTrack has it in the newest frame."""
        return self.chosen_track if self.follower and self.follower.is_measured else None

    def may_be_track(self, track: Track) -> bool:
        """Whether `track` is the chosen one, or has not yet been seen clearly enough to tell."""
        is_undecided = track.crop_count < 2 and track.detection_count < MAX_UNDECIDED_DETECTION_COUNT
        return track is self.chosen_track or (
            is_undecided and is_compatible_class(track.class_name, self.reference.class_name)
        )

    def confirm_track(self, track: Track, view: View) -> None:
        """Lock on a track that the operator has chosen. `view` shows it."""
        self.identity.confirm_track(track)
        if self.follower is None or self.follower.track is not track:
            self._follow_track(track, view)

    def reject_track(self, track: Track) -> None:
        if track is self.identity.incumbent:
            self.clear_last_position()
        self.identity.reject_track(track)
        self.follower = None

    def measure_track(self, previous: Frame, frame: Frame, warp: Warp) -> dict[int, Measurement]:
        """Return ORTrack's measurement of the chosen track by its id, or nothing if there is none."""
        if not (self.follower and (track := self.chosen_track)):
            return {}
        return {
            track.id: self.follower.measure_track(previous, frame, warp, partial(self._score_boxes, track))
        }

    def update(
        self, tracker: MultiTracker, frame: Frame, events: TrackEvents, taken_ids: Collection[int]
    ) -> None:
        """Update the identity from the detections of `frame`, and renew ORTrack's template."""
        locked = self.identity.locked
        self.identity.update(tracker.tracks, events, taken_ids)
        if locked and not self.identity.locked and locked in events.embedded:
            # The track has passed to another object, whose position would mislead the search.
            self._last_state = self._verified_state or self._last_state
        self._unsure_times = {key: time for key, time in self._unsure_times.items() if key in tracker.tracks}
        if self.identity.candidate:
            self._unsure_times.setdefault(self.identity.candidate.id, events.time)
        track = self.chosen_track
        if track is None:
            return
        if self.follower is None or self.follower.track is not track:
            self._follow_track(track, track.view or View(frame.image, tracker.get_marked_box(track)))
        elif track in events.supported:
            self.follower.set_template(View(frame.image, tracker.get_marked_box(track)))
            self.follower.is_measured = True
        if self.identity.is_verified and self.follower and track in events.supported:
            self._lost_template = self.follower.template

    def get_box_fitter(self) -> BoxFitter | None:
        """None while there is a lock, or if the photo shows only a part of what the detector boxes."""
        return None if self.identity.locked or self.reference.upper_body_aspect_ratio else self._box_fitter

    def get_refiner(self, track: Track, frame: Frame) -> MaskRefiner | None:
        """The segmenter inspects the chosen track, and looks for the incumbent for a while after a loss."""
        is_followed = self.follower is not None and self.follower.track is track
        is_due = track is self.measured_track or (
            track is self.identity.incumbent
            and frame.time - track.measured_time < NEARBY_S
            and self._needs_search(track, max(frame.image.shape))
        )
        return self._refiner if is_followed and is_due and self._networks.options.method.verify else None

    def create_searches(self, image_size_px: int) -> list[Search]:
        """Without a measured lock, search around the last box, and by the photo if the class needs it."""
        if self.identity.locked and self.measured_track:
            return []
        self._search_count += 1
        searches = [self._photo_search] if self._photo_search and self._search_count % 2 else []
        if (
            (lost := self.identity.incumbent)
            and self._lost_template
            and self._last_state
            and self._needs_search(lost, image_size_px)
        ):
            tracker = self._networks.tracker
            searches.append(
                partial(search_around_box, tracker, self._lost_template, lost.box, self._search_count)
            )
        return searches

    def _needs_search(self, track: Track, image_size_px: int) -> bool:
        return (
            track.class_name not in COMMON_CLASSES or track.box.size < MAX_FITTED_SIZE_RATIO * image_size_px
        )

    def _follow_track(self, track: Track, view: View) -> None:
        self.follower = TemplateTracker(self._networks.tracker, track, view)
        self._refiner = MaskRefiner(self._networks.segmenter, view, self._photo_memory)

    def _score_boxes(self, track: Track, image: Image, boxes: Sequence[Box]) -> list[float]:
        if not self._networks.options.method.verify:
            return [0.0] * len(boxes)
        embeddings = self._networks.identity.compute_embeddings(image, boxes)
        return [self.identity.score_crop(embedding, track) for embedding in embeddings]

    def get_tracking_state(self, time: float) -> TrackingState:
        if (track := self.identity.locked) and time - track.measured_time <= MAX_PREDICTION_S:
            return TrackingState.TRACK if self.measured_track else TrackingState.PREDICT
        return TrackingState.RECOVER if self._last_state else TrackingState.SEARCH

    def clear_last_position(self) -> None:
        """With no lock, the state is then `search`."""
        self._last_state = self._verified_state = None

    def update_state(self, frame: Frame) -> TargetState:
        """Return the state in the newest frame, and remember its position for when the target is lost."""
        tracking_state, track = self.get_tracking_state(frame.time), self.chosen_track
        state = replace(
            self._last_state or TargetState(), state=tracking_state, box=None, confidence=0.0, whole=False
        )
        if track and self.locator and state.is_locked:
            box = self.reference.to_marked_box(track.box)
            visible_box, is_measured = (
                box.intersection(get_image_box(frame.image)),
                tracking_state is TrackingState.TRACK,
            )
            self._last_state = state = TargetState(
                tracking_state,
                visible_box if visible_box.area >= MIN_VISIBLE_RATIO * box.area else None,
                track.confidence * is_measured,
                position=self.locator.filter.position,
                velocity=self.locator.filter.velocity,
                height=self.locator.object_size.height,
                whole=self.locator.is_fully_visible and is_measured,
                kind=track.class_name,
                position_error_m=self.locator.filter.error_m,
            )
            self._verified_state = state if self.identity.is_verified else self._verified_state
        is_unsure = track is not None and track is self.identity.candidate
        return replace(
            state,
            match=self.identity.probabilities.get(track.id, 0.0) if track else 0.0,
            checking=bool(track and is_unsure and frame.time - self._unsure_times[track.id] < CLOSER_LOOK_S),
            track_id=track.id if track and (is_unsure or state.is_locked) else None,
        )
