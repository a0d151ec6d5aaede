"""Perception on every frame: detections become tracks, and tracks get positions and identities."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from oavat_drivers.contract import Frame, Observation
from oavat_drivers.geometry import Point
from oavat_models.boxes import Box
from oavat_models.images import Image, get_image_box
from oavat_models.options import ModelOptions
from oavat_models.target import Target
from oavat_skills.perception.detection import run_detection
from oavat_skills.perception.detection_request import DetectionRequest, TrackSummary
from oavat_skills.perception.detection_scheduler import DetectionScheduler
from oavat_skills.perception.localisation import CameraPose
from oavat_skills.perception.networks import PerceptionNetworks, get_model_versions
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.people import PeopleMonitor
from oavat_skills.perception.percept import Candidate, Percept, TargetState
from oavat_skills.perception.pose_history import PoseHistory
from oavat_skills.perception.range_scanner import RangeScanner
from oavat_skills.perception.target_set import TargetSet
from oavat_skills.perception.track_positions import TrackPositions
from oavat_skills.perception.worker import Worker
from oavat_skills.tracking.camera_motion import CameraMotionEstimator
from oavat_skills.tracking.measurements import Detections, Measurement
from oavat_skills.tracking.multi_tracker import MultiTracker
from oavat_skills.tracking.track import COMMON_CLASSES, Track

NEIGHBOUR_BOX_SIZES = 3.0
"""The side of the square around a lock in which another track keeps the detector at its full rate."""
REPORTED_AGE_S = 0.75
"""A track is reported, and can be clicked, for this long after its last measurement, or until the detector
has missed it."""


class PerceptionPipeline:
    """The `Perception` of one mission. Constructing it loads the networks and enrolls the photos.

    `moves` says whether the camera is on a vehicle that must keep clear of obstacles, and `lock_step` whether
    the clock waits for the worker.
    """

    def __init__(
        self,
        targets: Mapping[str, TargetOptions | Target],
        models: ModelOptions | PerceptionNetworks,
        *,
        moves: bool,
        lock_step: bool,
    ) -> None:
        options = [each for each in targets.values() if isinstance(each, TargetOptions)]
        class_names = [name for each in options for name in (each.kind, *each.classes) if name]
        self._networks = networks = (
            models if isinstance(models, PerceptionNetworks) else PerceptionNetworks(models, class_names)
        )
        self.versions = get_model_versions(networks.options)
        """The name and hash of the model in each role."""
        self._tracker = MultiTracker(
            networks.identity.calibration.for_same_camera(), networks.options.method.kalman
        )
        self._targets = TargetSet(targets, networks, self._tracker)
        self._scheduler = DetectionScheduler(lock_step=lock_step)
        self._worker: Worker[Detections] = Worker(lock_step=lock_step)
        self._range_scanner = RangeScanner(networks.options, lock_step=lock_step) if moves else None
        self._camera_motion = CameraMotionEstimator()
        self._poses = PoseHistory()
        self._people = PeopleMonitor()
        self._positions = TrackPositions(self._targets, self._people)
        self._moves = moves
        self._frame: Frame | None = None
        self._detection_time: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def portraits(self) -> dict[str, Image]:
        """The reference image of each target that has one."""
        return {name: target.reference.portrait for name, target in self._targets.trackers.items()}

    def update(self, observation: Observation) -> Percept:
        self._poses.add_telemetry(observation.telemetry)
        frame, range_scan = observation.frame, None
        if frame is not None and (self._frame is None or frame.time > self._frame.time):
            self._process_frame(frame)
            if self._range_scanner:
                pose = self._poses.interpolate_pose(frame.time)
                range_scan = self._range_scanner.update(frame, pose)
                self._people.update_intrusions(frame, pose)
        states = dict.fromkeys(self._targets.options, TargetState())
        if self._frame:
            self._positions.locate_targets(self._get_camera_pose(self._frame))
            states |= {name: each.update_state(self._frame) for name, each in self._targets.trackers.items()}
        return Percept(
            states,
            tuple(self._describe_track(track, box) for track, box in self._list_visible_tracks()),
            self._people.predict_positions(observation.time),
            range_scan,
            self._people.has_people_nearby(observation.time),
            self._detection_time,
        )

    def reset_target(self, target: str) -> None:
        self._targets.reset_target(target)

    def enroll_view(self, target: str) -> None:
        if tracker := self._targets.trackers.get(target):
            tracker.identity.prototype.enroll_latest()

    def confirm_target(self, target: str) -> None:
        if self._frame:
            self._targets.confirm_target(target, self._frame)

    def reject_target(self, target: str) -> None:
        self._targets.reject_target(target)

    def designate_target(self, target: str, pixel: tuple[float, float]) -> bool:
        clicked = [
            track
            for track, box in self._list_visible_tracks()
            if box.intersection(Box.from_centre(*pixel, 1, 1)).area
            and self._targets.can_be_target(target, track)
        ]
        if clicked:
            self.select_track(target, min(clicked, key=lambda track: math.dist(track.box.centre, pixel)).id)
        return bool(clicked)

    def undo_designation(self, target: str) -> bool:
        return self._targets.undo_choice(target)

    def select_track(self, target: str, track_id: int) -> None:
        for track, _ in self._list_visible_tracks():
            if track.id == track_id and self._frame:
                self._targets.choose_track(target, track, self._frame)

    def request_paths(self, position: Point, height: float) -> None:
        if self._range_scanner:
            self._range_scanner.path_request = position, height

    def export_state(self) -> dict[str, object]:
        """Return what was learned of the targets, as JSON data."""
        return {"identity_model": self.versions["identity"], "targets": self._targets.export_state()}

    def import_state(self, state: Mapping[str, Any]) -> None:
        """Continue from `export_state`, before the first frame. Another model's embeddings are not used."""
        has_same_embeddings = state["identity_model"] == self.versions["identity"]
        self._targets.import_state(state["targets"], has_same_embeddings=has_same_embeddings)

    def close(self) -> None:
        self._worker.close()
        if self._range_scanner:
            self._range_scanner.close()

    def _process_frame(self, frame: Frame) -> None:
        previous, self._frame = self._frame, frame
        warp = self._camera_motion.update(frame.image)
        measurements: dict[int, Measurement] = {}
        for target in self._targets:
            measurements |= target.measure_track(previous, frame, warp) if previous else {}
        incumbent_ids = {track.id for target in self._targets if (track := target.identity.incumbent)}
        self._tracker.advance(frame.time, warp, measurements, incumbent_ids)
        if previous is None:
            self._detection_time = frame.time
            self._targets.start_from_boxes(frame)
        if detections := self._worker.poll_result(frame.time):
            self._apply_detections(detections)
        if self._worker.is_idle:
            self._request_detections(frame)

    def _request_detections(self, frame: Frame) -> None:
        targets, has_people_nearby = self._targets, self._moves and self._people.has_people_nearby(frame.time)
        is_searching = sum(each.identity.locked is not None for each in targets) < len(targets.options)
        is_idle = bool(targets.options) and not (
            is_searching or has_people_nearby or self._needs_full_detection_rate()
        )
        if not (regions := self._scheduler.select_regions(frame, is_searching=is_searching, is_idle=is_idle)):
            return
        request = DetectionRequest(
            frame,
            regions,
            tuple(self._summarise_track(track, frame) for track in self._tracker.tracks.values()),
            COMMON_CLASSES | targets.class_names,
            targets.class_names or (frozenset() if self._moves else COMMON_CLASSES),
            tuple(search for target in targets for search in target.create_searches(max(frame.image.shape))),
            tuple(fitter for target in targets if (fitter := target.get_box_fitter())),
            targets.max_person_aspect_ratio,
            has_people_nearby,
            self._people.has_person_at_close_range(frame.time),
            is_segmentation_due=self._scheduler.is_even_slot,
            partial_photos=tuple(
                (ratio, each.identity.prototype.anchor)
                for each in targets
                if (ratio := each.reference.partial_aspect_ratio)
            ),
        )
        self._tracker.mark_detection_frame()
        self._worker.submit_job(partial(run_detection, request, self._networks), frame.time)

    def _needs_full_detection_rate(self) -> bool:
        """Whether any lock is unverified, unmeasured, or near another track of its class."""
        for target in self._targets:
            if not ((track := target.measured_track) and target.identity.is_verified):
                return True
            surroundings = track.box.to_square(NEIGHBOUR_BOX_SIZES)
            for other, box in self._list_visible_tracks():
                if (
                    other is not track
                    and other.class_name == track.class_name
                    and box.intersection(surroundings).area
                ):
                    return True
        return False

    def _summarise_track(self, track: Track, frame: Frame) -> TrackSummary:
        is_followed = any(each.measured_track is track for each in self._targets)
        refiners = (refiner for each in self._targets if (refiner := each.get_refiner(track, frame)))
        return TrackSummary(
            track.id, track.box, track.embedded_time, track.class_name, is_followed, next(refiners, None)
        )

    def _apply_detections(self, detections: Detections) -> None:
        events, tracks = self._tracker.add_detections(detections), self._tracker.tracks
        self._detection_time = events.time
        named_targets = [each for each in self._targets if not each.options.classes]
        for target in self._targets:
            others = named_targets if target in named_targets else []
            taken_ids = {
                track.id for each in others if each is not target and (track := each.identity.locked)
            }
            target.update(self._tracker, detections.frame, events, taken_ids)
        self._positions.add_detections(tracks, events.detected, self._get_camera_pose(detections.frame))

    def _get_camera_pose(self, frame: Frame) -> CameraPose:
        return CameraPose(frame.time, frame.camera, self._poses.interpolate_pose(frame.time))

    def _list_visible_tracks(self) -> list[tuple[Track, Box]]:
        """Return the recently measured tracks, each with the part of its box inside the newest frame."""
        if self._frame is None or self._detection_time is None:
            return []
        time, image_box = (
            min(self._frame.time - REPORTED_AGE_S, self._detection_time),
            get_image_box(self._frame.image),
        )
        recent = (track for track in self._tracker.tracks.values() if track.measured_time >= time)
        return [(track, box) for track in recent if (box := track.box.intersection(image_box)).area]

    def _describe_track(self, track: Track, box: Box) -> Candidate:
        match = max((each.identity.probabilities.get(track.id, 0.0) for each in self._targets), default=0.0)
        position_filter, class_targets = (
            self._positions.get_locator(track).filter,
            self._targets.list_class_targets(track),
        )
        return Candidate(
            box,
            track.class_name,
            match,
            track.id,
            position_filter.position,
            position_filter.error_m,
            class_targets,
        )
