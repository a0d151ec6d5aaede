"""Stand-ins for the camera-motion estimator and the range scanner, which need a textured image."""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from oavat_bt.benchmarks.sensor_model.errors import LOG_RANGE_ERROR, PersistentNoise
from oavat_bt.benchmarks.sensor_model.label_camera import LabelCamera
from oavat_bt.benchmarks.sensor_model.projection import TrueView, scan_true_ranges
from oavat_drivers.contract import Frame, Image
from oavat_drivers.geometry import Point, Pose
from oavat_drivers.simulation.solids import SolidIndex
from oavat_models.networks.dimensions import MAX_RANGE_M
from oavat_models.predictors.planner import MIN_CAMERA_HEIGHT_M
from oavat_skills.perception.percept import RangeScan
from oavat_skills.perception.range_scanner import RangeScanner, compute_viewpoint
from oavat_skills.perception.scan_scale import SCAN_PERIOD_S, compute_scan_scale
from oavat_skills.tracking.camera_motion import CameraMotionEstimator, Warp

GRID_FRACTIONS = tuple(product((0.25, 0.75), (0.3, 0.6)))
MAX_BACKGROUND_DEPTH_M = 30.0


class ModelledCameraMotion(CameraMotionEstimator):
    """Fits the warp to the true motion of a few points of the ground, or of a distant background."""

    def __init__(self, camera: LabelCamera) -> None:
        self._camera = camera
        self._previous_view: TrueView | None = None

    def update(self, image: Image) -> Warp:
        previous, view = self._previous_view, self._camera.get_view(image)
        self._previous_view = view
        if previous is None:
            return Warp()
        sources, destinations, pose = [], [], previous.pose
        for x_fraction, y_fraction in GRID_FRACTIONS:
            pixel = x_fraction * previous.camera.width, y_fraction * previous.camera.height
            forward, left, up = previous.camera.unproject_pixel(*pixel)
            depth = pose.z / max(-up, pose.z / MAX_BACKGROUND_DEPTH_M)
            if moved := view.project_position(
                *pose.to_local((depth * forward, depth * left)), pose.z + depth * up
            ):
                sources.append([complex(*pixel), 1])
                destinations.append(complex(*moved))
        if len(sources) < 2:
            return Warp()
        return Warp(*np.linalg.lstsq(np.array(sources), np.array(destinations))[0].tolist())


class ModelledRangeScanner(RangeScanner):
    """Reports the true ranges with a persistent error of scale, one frame late. It proposes no paths."""

    def __init__(self, camera: LabelCamera, world_solids: SolidIndex, rng: Generator) -> None:
        self._camera, self._world_solids, self._noise = camera, world_solids, PersistentNoise(rng, (1,))
        self._last_request_time = -math.inf
        self._pending_scan: RangeScan | None = None

    def update(self, frame: Frame, pose: Pose) -> RangeScan | None:
        scan, self._pending_scan = self._pending_scan, None
        if frame.time - self._last_request_time >= SCAN_PERIOD_S and pose.z >= MIN_CAMERA_HEIGHT_M:
            self._last_request_time, self._pending_scan = frame.time, self.compute_scan(frame, pose)
        return scan

    def close(self) -> None:
        pass

    def compute_scan(
        self, frame: Frame, pose: Pose, path_request: tuple[Point, float] | None = None
    ) -> RangeScan:
        bearings = compute_viewpoint(frame.camera, pose).compute_beam_bearings().tolist()
        max_range = MAX_RANGE_M * compute_scan_scale(pose.z)
        true_ranges = scan_true_ranges(
            self._camera.get_view(frame.image), self._world_solids, bearings, max_range
        )
        scale = math.exp(LOG_RANGE_ERROR[0] + LOG_RANGE_ERROR[1] * self._noise.sample_values(frame.time)[0])
        ranges = (min(scale * each, max_range) if each < max_range else each for each in true_ranges)
        return RangeScan(pose, tuple(bearings), tuple(ranges))
