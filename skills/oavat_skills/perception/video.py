"""Perception without a drone: images and times in, tracks and targets out."""

import math
from collections.abc import Mapping
from itertools import count

import numpy as np

from oavat_drivers.contract import Frame, Observation, Phase, Telemetry, Velocity
from oavat_drivers.geometry import Camera, Pose
from oavat_models.images import Image
from oavat_models.options import ModelOptions
from oavat_models.predictors.detector import Detector
from oavat_models.target import Target
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import Percept
from oavat_skills.perception.pipeline import PerceptionPipeline


class VideoPerception(PerceptionPipeline):
    """The perception of a flight, for frames from any source. Use it in a `with` block.

    Args:
        targets: By name. With none, it only tracks everyone.
        models: The networks, or which to load.
        detector: Replaces the detector of `models`.
        field_of_view_deg: Across the image's width. It affects positions only.
        lock_step: Wait for the detector, so that results repeat exactly. Turn it off for a live stream.
    """

    def __init__(
        self,
        targets: Mapping[str, TargetOptions | Target] | None = None,
        models: ModelOptions | PerceptionNetworks | None = None,
        *,
        detector: Detector | None = None,
        field_of_view_deg: float = 70.0,
        lock_step: bool = True,
    ) -> None:
        models = models or ModelOptions()
        if detector:
            options = models.options if isinstance(models, PerceptionNetworks) else models
            models = PerceptionNetworks(options, detector=detector)
        super().__init__(targets or {}, models, moves=False, lock_step=lock_step)
        self._field_of_view_rad = math.radians(field_of_view_deg)
        self._frame_indices, self._last_time = count(), -math.inf

    def process_image(self, image: Image, time: float) -> Percept:
        """Process an RGB uint8 `image` (height, width, 3) that was captured at `time`, in seconds."""
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise ValueError(f"image is {image.dtype} {image.shape}; expected uint8 (height, width, 3).")
        if not self._last_time < time < math.inf:
            raise ValueError(f"time is {time}; expected a finite time after {self._last_time}.")
        self._last_time = time
        camera = Camera(image.shape[1], image.shape[0], self._field_of_view_rad)
        # The worker reads the image later, and the caller may reuse its buffer.
        frame = Frame(image.copy(), time, next(self._frame_indices), camera)
        return self.update(Observation(time, frame, Telemetry(time, Phase.GROUND, Pose(), Velocity())))
