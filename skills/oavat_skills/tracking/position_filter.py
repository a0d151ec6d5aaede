"""A constant-velocity Kalman filter over a position on the ground, in the local frame."""

import math

import numpy as np
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import predict, update

from oavat_drivers.geometry import Point

RANGE_STD_RATIO = 0.04
BEARING_STD_RAD = 0.025
"""The error of a position that is measured from a box: along the line of sight, and across it."""
HEIGHT_STD_RATIO = 0.08
"""How much objects of one class differ in height. It biases the range, so filtering does not reduce it."""
ACCELERATION_DENSITY = 0.07
"""Process noise in m²/s³ for each m² of squared range. Objects that are followed from afar are faster."""
INITIAL_SPEED_STD_RATIO = 0.25
"""Metres a second for each metre of range."""
OUTLIER_DISTANCE = 2.0
"""A measurement at a greater Mahalanobis distance has its noise scaled up, so one bad box counts little."""
RESET_GAP_S = 1.0
"""After a longer gap, the velocity says nothing and the filter starts again."""

_POSITION_ROWS = np.eye(4)[:2]


class PositionFilter:
    """The state is `[x, y, vx, vy]` in metres and metres a second, as of `time`."""

    def __init__(self) -> None:
        self.time, self._squared_range = -math.inf, 0.0
        self._mean, self.covariance = np.zeros(4), np.eye(4)

    @property
    def position(self) -> Point | None:
        """None before the first measurement."""
        return (float(self._mean[0]), float(self._mean[1])) if math.isfinite(self.time) else None

    @property
    def error_m(self) -> float | None:
        """The standard deviation along the least certain direction, with the error of an assumed height."""
        if self.position is None:
            return None
        return math.sqrt(
            np.linalg.eigvalsh(self.covariance[:2, :2])[-1] + HEIGHT_STD_RATIO**2 * self._squared_range
        )

    @property
    def velocity(self) -> Point:
        return float(self._mean[2]), float(self._mean[3])

    def update(self, time: float, position: Point, camera_position: Point) -> None:
        """Apply a `position` that was measured from `camera_position`."""
        offset = np.subtract(position, camera_position)
        axes = np.array([offset * RANGE_STD_RATIO, offset[::-1] * (-BEARING_STD_RAD, BEARING_STD_RAD)])
        noise, squared_range = axes.T @ axes + 1e-4 * np.eye(2), float(offset @ offset)
        step_s, self.time, self._squared_range = time - self.time, time, squared_range
        if step_s > RESET_GAP_S:
            self._mean = np.array([*position, 0.0, 0.0])
            self.covariance = np.eye(4) * INITIAL_SPEED_STD_RATIO**2 * squared_range
            self.covariance[:2, :2] = noise
            return
        density = ACCELERATION_DENSITY * max(squared_range, 9.0)
        process_noise = Q_continuous_white_noise(2, step_s, density, block_size=2, order_by_dim=False)
        mean, covariance = predict(
            self._mean, self.covariance, np.eye(4) + step_s * np.eye(4, k=2), process_noise
        )
        residual = position - mean[:2]
        squared_distance = residual @ np.linalg.solve(covariance[:2, :2] + noise, residual)
        noise *= max(squared_distance / OUTLIER_DISTANCE**2, 1.0)
        self._mean, self.covariance = update(mean, covariance, np.array(position), noise, _POSITION_ROWS)

    def set_position(self, position: Point) -> None:
        """Move the estimate, and keep its velocity."""
        self._mean = np.array([*position, *self._mean[2:]])
