"""The paper's confidence-adaptive Kalman filter over a box's centre and size, and their rates."""

import math
from typing import Literal, NamedTuple

import numpy as np
from filterpy.kalman import predict, update
from numpy.typing import NDArray

from oavat_models.boxes import Box

NoiseModel = Literal["adaptive", "fixed", "none"]

# Standard deviations of centre x, centre y, width and height, in units of `Box.size`.
MIN_MEASUREMENT_STD = np.array([0.05, 0.05, 0.14, 0.14])
"""At a confidence of 1."""
MAX_MEASUREMENT_STD = np.array([0.3, 0.3, 0.8, 0.8])
"""Added in quadrature at a confidence of 0."""
PROCESS_STD = np.array([0.25, 0.25, 0.2, 0.2, 1.2, 1.2, 0.03, 0.03])
"""Random walk in one second of the box (limbs, residual camera shake), and then of its rates."""
INITIAL_RATE_STD = np.array([2.0, 2.0, 0.05, 0.05])
"""Per second."""
FLOW_RATE_STD = 0.4
"""Of a centre's rate that is averaged over one second of optical flow."""
FIXED_VARIANCE = 0.05
"""Replaces `compute_measurement_variance` in the `fixed` ablation."""
MIN_SIDE_PX = 2.0

_BOX_ROWS, _RATE_ROWS = np.eye(8)[:4], np.eye(8)[4:6]
_RATE_COUPLING = np.eye(8, k=4)


def compute_measurement_variance(confidence: float, slope: float = 20.0, midpoint: float = 0.5) -> float:
    """Variance of a box measurement, in (0, 1): low confidence means high noise."""
    return 1.0 / (1.0 + math.exp(slope * (confidence - midpoint)))


class BoxMotion(NamedTuple):
    """How optical flow moved a box between two frames, camera motion included."""

    shift_px: tuple[float, float]
    scale: float


class BoxEstimate(NamedTuple):
    """A Gaussian over `[centre x, centre y, width, height]` in pixels, and their rates in pixels a second.

    It is immutable, so that a tracker can keep an earlier estimate and apply a late detection to it.
    """

    mean: NDArray[np.float64]
    covariance: NDArray[np.float64]
    box: Box

    @classmethod
    def from_box(cls, box: Box) -> "BoxEstimate":
        """An estimate at rest."""
        std = box.size * np.concatenate([MIN_MEASUREMENT_STD, INITIAL_RATE_STD])
        return cls.from_moments(np.array([*box.centre, box.w, box.h, 0, 0, 0, 0], float), np.diag(std**2))

    @classmethod
    def from_moments(cls, mean: NDArray[np.float64], covariance: NDArray[np.float64]) -> "BoxEstimate":
        x, y, width, height = mean[:4].tolist()
        return cls(mean, covariance, Box.from_centre(x, y, max(width, MIN_SIDE_PX), max(height, MIN_SIDE_PX)))

    @property
    def centre_std_px(self) -> float:
        return math.sqrt(self.covariance[0, 0])

    def predict(self, step_s: float, camera_shift_px: tuple[float, float]) -> "BoxEstimate":
        """Advance at constant velocity, and by the shift that the camera's motion gave the background."""
        transition = np.eye(8) + step_s * _RATE_COUPLING
        mean, covariance = predict(self.mean, self.covariance, transition, self._compute_noise(step_s))
        mean[:2] += camera_shift_px
        return self.from_moments(mean, covariance)

    def predict_from_flow(
        self, step_s: float, camera_shift_px: tuple[float, float], motion: BoxMotion
    ) -> "BoxEstimate":
        """Advance by the measured `motion`, which is also a measurement of the centre's rate."""
        rate = np.subtract(motion.shift_px, camera_shift_px) / step_s
        rate_noise = np.eye(2) * (FLOW_RATE_STD * self.box.size) ** 2 / step_s
        covariance = self.covariance + self._compute_noise(step_s)
        mean, covariance = update(self.mean, covariance, rate, rate_noise, _RATE_ROWS)
        mean[:2], mean[2:4] = self.mean[:2] + motion.shift_px, self.mean[2:4] * motion.scale
        return self.from_moments(mean, covariance)

    def update(self, box: Box, confidence: float, noise_model: NoiseModel = "adaptive") -> "BoxEstimate":
        """Apply a measured box, whose weight falls with its `confidence` in [0, 1]."""
        if noise_model == "none":
            return self.from_box(box)
        variance = compute_measurement_variance(confidence) if noise_model == "adaptive" else FIXED_VARIANCE
        noise = np.diag((MIN_MEASUREMENT_STD**2 + variance * MAX_MEASUREMENT_STD**2) * self.box.area)
        measurement = np.array([*box.centre, box.w, box.h])
        return self.from_moments(*update(self.mean, self.covariance, measurement, noise, _BOX_ROWS))

    def move_towards(self, box: Box, weight: float) -> "BoxEstimate":
        """Correct a bias that successive measurements share, which the covariance does not account for."""
        mean = self.mean.copy()
        mean[:4] += weight * (np.array([*box.centre, box.w, box.h]) - mean[:4])
        return self.from_moments(mean, self.covariance)

    def _compute_noise(self, step_s: float) -> NDArray[np.float64]:
        return np.diag(step_s * self.box.area * PROCESS_STD**2)
