"""The ground position of every track, for the targets' states and for the safety filter."""

from collections.abc import Iterable, Mapping

from oavat_models.boxes import Box
from oavat_skills.perception.localisation import CameraPose, TrackLocator
from oavat_skills.perception.people import PeopleMonitor
from oavat_skills.perception.percept import TrackingState
from oavat_skills.perception.ranging import OBJECT_SIZES, UNKNOWN_OBJECT_SIZE
from oavat_skills.perception.target_set import TargetSet
from oavat_skills.tracking.track import Track


class TrackPositions:
    """A locked track is ranged on every frame by its target's height, and any other at each detection."""

    def __init__(self, targets: TargetSet, people: PeopleMonitor) -> None:
        self._targets, self._people = targets, people
        self._locators: dict[tuple[int, bool], TrackLocator] = {}
        """By track id, and by whether it ranges a person who is locked as another class."""

    def get_locator(self, track: Track, *, as_person: bool = False) -> TrackLocator:
        if (key := (track.id, as_person)) not in self._locators:
            size = OBJECT_SIZES.get("person" if as_person else track.class_name, UNKNOWN_OBJECT_SIZE)
            self._locators[key] = TrackLocator(size)
        return self._locators[key]

    def add_detections(
        self, tracks: Mapping[int, Track], detected: Iterable[Track], camera_pose: CameraPose
    ) -> None:
        """`camera_pose` is that of the frame in which the tracks were `detected`."""
        self._locators = {key: locator for key, locator in self._locators.items() if key[0] in tracks}
        other_class_tracks = [
            each.identity.locked for each in self._targets if each.reference.class_name != "person"
        ]
        for track in detected:
            is_person = "person" in (track.class_name, track.detection.class_name)
            locator = self.get_locator(track, as_person=is_person and track in other_class_tracks)
            self._locate_track(track, locator, track.detection.box, camera_pose, is_person=is_person)
        self._people.review_people(tracks, camera_pose, self._targets.locked_ids)

    def locate_targets(self, camera_pose: CameraPose) -> None:
        """`camera_pose` is that of the newest frame."""
        for target in self._targets:
            if not (track := target.identity.locked):
                continue
            if (locator := self.get_locator(track)) is not target.locator:
                size = OBJECT_SIZES.get(target.reference.class_name, locator.object_size)
                locator.object_size = size._replace(height=target.options.height or size.height)
                target.locator = locator
            if target.get_tracking_state(camera_pose.time) is TrackingState.TRACK:
                is_person = target.reference.class_name == "person"
                self._locate_track(
                    track,
                    locator,
                    track.full_box if is_person else track.box,
                    camera_pose,
                    is_person=is_person,
                )
            else:
                locator.update_bearing(track.box, camera_pose)

    def _locate_track(
        self, track: Track, locator: TrackLocator, box: Box, camera_pose: CameraPose, *, is_person: bool
    ) -> None:
        if camera_pose.time <= locator.filter.time:
            return
        is_target = track.id in self._targets.locked_ids
        locator.update(box, camera_pose, is_target=is_target)
        if is_person:
            self._people.record_person(track, locator, camera_pose, is_target=is_target)
