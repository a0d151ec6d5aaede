"""The targets of one mission, and the commands that define, confirm or rule out each one's individual."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from oavat_drivers.contract import Frame
from oavat_models.predictors.detector import validate_class_name
from oavat_models.target import Target, View
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.references import (
    Reference,
    create_box_reference,
    create_photo_reference,
    create_track_reference,
    enroll_from_photos,
)
from oavat_skills.perception.saved_target import SavedTarget
from oavat_skills.perception.target_tracker import TargetTracker
from oavat_skills.tracking.association import is_compatible_class
from oavat_skills.tracking.multi_tracker import MultiTracker
from oavat_skills.tracking.rejections import Rejections
from oavat_skills.tracking.track import COMMON_CLASSES, UNCLASSIFIED, EmbeddedDetection, Track

CONFIRMED_DETECTION_COUNT = 2
"""A track with fewer detections may be a false alarm, so it is no member of a class target."""


class TargetSet:
    """A target has a `TargetTracker` once it has a reference: from photos, a box, or a chosen track."""

    def __init__(
        self,
        targets: Mapping[str, TargetOptions | Target],
        networks: PerceptionNetworks,
        tracker: MultiTracker,
    ) -> None:
        self._networks, self._tracker = networks, tracker
        self.options = {
            name: each if isinstance(each, TargetOptions) else TargetOptions()
            for name, each in targets.items()
        }
        for options in self.options.values():
            for class_name in options.classes:
                validate_class_name(class_name, networks.detector)
        self._photo_references = {
            name: create_photo_reference(enrolled)
            for name, each in targets.items()
            if (enrolled := each if isinstance(each, Target) else enroll_from_photos(each, networks.detector))
        }
        self.max_person_aspect_ratio = min(
            (each.upper_body_aspect_ratio or math.inf for each in self._photo_references.values()),
            default=math.inf,
        )
        if any(options.box and options.kind not in COMMON_CLASSES for options in self.options.values()):
            networks.patch_matcher  # noqa: B018 - Loads it before the first frame.
        self._rejections = {name: Rejections(networks.identity.calibration) for name in self.options}
        self.trackers: dict[str, TargetTracker] = {}
        self._replaced_references: dict[str, Reference | None] = {}
        for name, reference in self._photo_references.items():
            self._add_target(name, reference)

    def __iter__(self) -> Iterator[TargetTracker]:
        return iter(self.trackers.values())

    @property
    def locked_ids(self) -> set[int]:
        return {track.id for target in self if (track := target.identity.locked)}

    @property
    def class_names(self) -> frozenset[str]:
        """The classes that any target may have. `UNCLASSIFIED` stands for all."""
        return frozenset(each for name in self.options for each in self._list_class_names(name))

    def list_class_targets(self, track: Track) -> tuple[str, ...]:
        """Return the names of the class targets that `track` qualifies for."""
        return tuple(
            name
            for name, options in self.options.items()
            if options.classes
            and track.detection_count >= CONFIRMED_DETECTION_COUNT
            and self.can_be_target(name, track)
            and track not in self._rejections[name]
            and not any(
                self.trackers[other].may_be_track(track)
                for other in options.excluded_targets
                if other in self.trackers
            )
        )

    def start_from_boxes(self, frame: Frame) -> None:
        """Lock on the `box` of each target that has one. `frame` is the first."""
        for name, options in self.options.items():
            if options.box and name not in self.trackers:
                reference, box = create_box_reference(name, options, frame.image, self._networks.detector)
                track = self._tracker.create_track(
                    frame.time, EmbeddedDetection(box, 1.0, reference.class_name)
                )
                self._add_target(name, reference).confirm_track(track, View(frame.image, box))

    def reset_target(self, name: str) -> None:
        if self.options[name].classes:
            self.trackers.pop(name, None)
        elif name in self.trackers:
            self.trackers[name].clear_last_position()

    def confirm_target(self, name: str, frame: Frame) -> None:
        if (target := self.trackers.get(name)) and (track := target.chosen_track):
            self._release_track(name, track)
            target.confirm_track(track, View(frame.image, track.box))

    def reject_target(self, name: str) -> None:
        if (target := self.trackers.get(name)) and (
            track := target.chosen_track or target.identity.incumbent
        ):
            target.reject_track(track)

    def can_be_target(self, name: str, track: Track) -> bool:
        class_names = self.options[name].classes or [self.options[name].kind or UNCLASSIFIED]
        return class_names == [UNCLASSIFIED] or (
            track.class_name != UNCLASSIFIED
            and any(is_compatible_class(track.class_name, each) for each in class_names)
        )

    def choose_track(self, name: str, track: Track, frame: Frame) -> None:
        """Make `track` the target, with its newest clear view as the reference."""
        self._replaced_references[name] = self.trackers[name].reference if name in self.trackers else None
        self._release_track(name, track)
        view = View(frame.image, track.box)
        self._add_target(name, create_track_reference(track.class_name, track.view or view)).confirm_track(
            track, view
        )

    def undo_choice(self, name: str) -> bool:
        """Restore the reference that the last choice replaced, and search for it. False if there was none."""
        if name not in self._replaced_references:
            return False
        if reference := self._replaced_references.pop(name):
            self._add_target(name, reference)
        else:
            self.trackers.pop(name, None)
        return True

    def export_state(self) -> dict[str, object]:
        return {
            name: SavedTarget.from_tracker(
                target, target.reference is not self._photo_references.get(name)
            ).model_dump()
            for name, target in self.trackers.items()
            if not self.options[name].classes
        }

    def import_state(self, state: Mapping[str, Any], *, has_same_embeddings: bool) -> None:
        for name in state.keys() & self.options.keys():
            saved = SavedTarget.model_validate(state[name])
            if reference := saved.create_reference():
                self._add_target(name, reference)
            if name in self.trackers and has_same_embeddings:
                saved.restore_identity(self.trackers[name].identity)

    def _list_class_names(self, name: str) -> tuple[str, ...]:
        options, target = self.options[name], self.trackers.get(name)
        return options.classes or (target.reference.class_name if target else options.kind or UNCLASSIFIED,)

    def _add_target(self, name: str, reference: Reference) -> TargetTracker:
        self.trackers[name] = TargetTracker(
            reference,
            self.options[name],
            self._networks,
            self._rejections[name],
            self.max_person_aspect_ratio,
        )
        return self.trackers[name]

    def _release_track(self, name: str, track: Track) -> None:
        """A track is at most one named target. It may also be the individual of a class target."""
        for other_name, other in self.trackers.items():
            is_exclusive = other_name != name and not (self.options[name].classes or other.options.classes)
            if is_exclusive and other.identity.locked is track:
                other.reject_track(track)
