"""The confidence-adaptive Kalman filter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oavat_models.boxes import Box
from oavat_skills.tracking.kalman import BoxEstimate, compute_measurement_variance


def test_measurement_noise_follows_the_papers_curve():
    assert [compute_measurement_variance(c) for c in (0.4, 0.5, 0.6)] == pytest.approx(
        [0.881, 0.5, 0.119], abs=1e-3
    )


@given(st.floats(-150, 150), st.floats(0.2, 5), st.integers(0, 99))
def test_filter_extrapolates_constant_velocity_at_any_scale_and_time_step(speed, scale, seed):
    def compute_true_box(time):
        return Box(scale * speed * time, 0, 40 * scale, 100 * scale)

    estimate, time = BoxEstimate.from_box(compute_true_box(0)), 0.0
    for step_s in np.random.default_rng(seed).uniform(0.02, 0.15, 30):
        time += step_s
        estimate = estimate.predict(step_s, (0, 0))
        estimate = estimate.update(compute_true_box(time), 0.9)
    estimate = estimate.predict(0.5, (0, 0))
    assert estimate.box.iou(compute_true_box(time + 0.5)) > 0.85


def test_low_confidence_measurement_moves_the_state_less():
    displacements = []
    for confidence in (0.2, 0.9):
        estimate = BoxEstimate.from_box(Box(0, 0, 50, 50))
        for _ in range(10):
            estimate = estimate.predict(0.03, (0, 0))
            estimate = estimate.update(Box(0, 0, 50, 50), 0.9)
        estimate = estimate.predict(0.03, (0, 0))
        estimate = estimate.update(Box(20, 0, 50, 50), confidence)
        displacements.append(estimate.box.x)
    assert displacements[0] < 3 and displacements[1] > 12


def test_camera_motion_is_not_attributed_to_target_velocity():
    estimate = BoxEstimate.from_box(Box(0, 0, 50, 50))
    for step in range(1, 11):
        estimate = estimate.predict(0.1, (30, 0))
        estimate = estimate.update(Box(30 * step, 0, 50, 50), 0.9)
    estimate = estimate.predict(1.0, (0, 0))
    assert estimate.box.x == pytest.approx(300)
