"""The default networks' errors on 140 rendered frames, as `measure.py` prints them."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SCORE_QUANTILES_BY_SIZE_PX = {
    5.0: (0.0,) * 11,  # Not measured: a smaller object is assumed to be missed.
    8.7: (0.0, 0.54, 0.64, 0.71, 0.75, 0.76, 0.82, 0.89, 0.91, 0.93, 0.95),
    11.6: (0.0, 0.62, 0.76, 0.83, 0.91, 0.93, 0.94, 0.95, 0.97, 0.98, 0.99),
    16.6: (0.0, 0.0, 0.87, 0.9, 0.92, 0.93, 0.95, 0.97, 0.99, 0.99, 1.0),
    25.9: (0.0, 0.46, 0.94, 0.98, 0.99, 0.99, 0.99, 1.0, 1.0, 1.0, 1.0),
    48.8: (0.0, 0.94, 0.99, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0),
}
"""The deciles of the detector's score, by `Box.size`. A miss has the score 0."""
BOX_ERRORS_BY_CLASS = {
    "person": ((-0.012, -0.021, 0.113, -0.044), (0.177, 0.069, 0.236, 0.116)),
    "car": ((-0.02, -0.006, -0.111, -0.11), (0.044, 0.057, 0.082, 0.094)),
}
"""Mean and standard deviation of a box's centre, as a fraction of its sides, and of the log of its sides."""
ERROR_TIME_CONSTANT_S = -0.3 / math.log(0.63)
"""The errors of a box's height correlate by 0.63 after 0.3 s. All errors are given that persistence."""
DIFFERENT_SIMILARITY, SAME_SIMILARITY, SAME_VIEW_SIMILARITY = 0.056, 0.562, 0.855
"""Mean cosines between two objects, between two random views of one, and between successive views of one."""
EMBEDDING_DIM = round(1 / 0.187**2)
"""Random vectors of this length have the measured spread of the cosines between two objects."""
LOG_RANGE_ERROR = 0.418, 0.652
"""Mean and standard deviation of the log ratio of an estimated range to the true one."""


def compute_score(size_px: float, quantile: float) -> float:
    """Return the detector's score at `quantile`, from 0 to 1, for an object of `size_px` in its input."""
    deciles = np.linspace(0, 1, 11)
    scores = [np.interp(quantile, deciles, row) for row in SCORE_QUANTILES_BY_SIZE_PX.values()]
    return float(np.interp(size_px, list(SCORE_QUANTILES_BY_SIZE_PX), scores))


class PersistentNoise:
    """Standard normal values of `shape` that decorrelate over `ERROR_TIME_CONSTANT_S` (Gauss-Markov)."""

    def __init__(self, rng: Generator, shape: tuple[int, ...]) -> None:
        self._rng, self._values, self._time = rng, np.zeros(shape), -math.inf

    def sample_values(self, time: float) -> NDArray[np.float64]:
        correlation, self._time = math.exp((self._time - time) / ERROR_TIME_CONSTANT_S), time
        innovation = math.sqrt(1 - correlation**2) * self._rng.standard_normal(self._values.shape)
        self._values = correlation * self._values + innovation
        return self._values
