"""When the detector runs, and on which regions."""

import numpy as np
import pytest

from oavat_drivers.contract import Frame
from oavat_skills.perception.detection_scheduler import DetectionScheduler

IMAGE = np.zeros((720, 1280, 3), np.uint8)


def count_regions(frame_period_s, **state):
    """Return the number of regions of each pass in six seconds."""
    scheduler = DetectionScheduler(lock_step=False)
    frames = (Frame(IMAGE, time, 0, None) for time in np.arange(0, 5.99, frame_period_s))
    return [len(regions) for frame in frames if (regions := scheduler.select_regions(frame, **state))]


@pytest.mark.parametrize("frame_rate", [7, 10, 25, 30])
@pytest.mark.parametrize(("is_idle", "pass_count"), [(False, 20), (True, 10)])
def test_the_rate_of_passes_is_independent_of_the_frame_rate(frame_rate, is_idle, pass_count):
    assert count_regions(1 / frame_rate, is_searching=False, is_idle=is_idle) == [1] * pass_count


def test_a_search_adds_tiles_only_while_the_worker_keeps_up():
    assert count_regions(0.1, is_searching=True, is_idle=False) == [1, 1] + [2, 1] * 9
    assert set(count_regions(1.2, is_searching=True, is_idle=False)) == {1}
