"""Deciding when the detector runs, and on which parts of the frame."""

import math

from oavat_drivers.contract import Frame
from oavat_models.boxes import Box
from oavat_models.images import get_image_box
from oavat_skills.perception.detection_request import DetectionRegion

DETECTION_PERIOD_S = 0.3
"""Or as often as the worker can, if that is slower. It doubles while nothing is in doubt."""
INPUT_SIZE_PX = 448
"""The longest side at which the detector sees a whole frame."""
SEARCH_INPUT_SIZE_PX = 640
"""The same while a target has no lock."""
MAX_SEARCH_SLOT_GAP = 2
"""That size is used only while a pass takes no more periods than this, and a tile only within one."""
MIN_TILED_SIDE_PX = 800
TILE_RATIO = 0.58
"""A tile's side as a fraction of the frame's, so that tiles overlap."""
TILE_CORNERS = ((0.5, 0.5), (0, 0), (1, 1), (1, 0), (0, 1))


class DetectionScheduler:
    """Detection runs in slots of a fixed grid of times, so that a benchmark can reuse it between targets."""

    def __init__(self, *, lock_step: bool) -> None:
        self._lock_step = lock_step
        self._start_time: float | None = None
        self._slot = -1

    @property
    def is_even_slot(self) -> bool:
        """For the last regions. Work that is due at half the rate runs in even slots."""
        return self._slot % 2 == 0

    def select_regions(
        self, frame: Frame, *, is_searching: bool, is_idle: bool
    ) -> tuple[DetectionRegion, ...]:
        """Return the regions to detect in now, if any. With `is_idle`, odd slots are skipped."""
        if self._start_time is None:
            self._start_time = frame.time
        slot = int((frame.time - self._start_time) / DETECTION_PERIOD_S + 1e-6)
        if slot - (is_idle and slot % 2) <= self._slot:
            return ()
        # In real time, the larger input and the tile must not make the results stale.
        slot_gap = 0 if self._lock_step else slot - self._slot if self._slot >= 0 else math.inf
        is_searching &= slot_gap <= MAX_SEARCH_SLOT_GAP
        self._slot, image_box = slot, get_image_box(frame.image)
        regions = [DetectionRegion(image_box, SEARCH_INPUT_SIZE_PX if is_searching else INPUT_SIZE_PX)]
        if is_searching and slot_gap <= 1 and self.is_even_slot and max(image_box[2:]) > MIN_TILED_SIDE_PX:
            x, y = TILE_CORNERS[slot // 2 % len(TILE_CORNERS)]
            width, height = TILE_RATIO * image_box.w, TILE_RATIO * image_box.h
            tile = Box(x * (image_box.w - width), y * (image_box.h - height), width, height)
            regions.append(DetectionRegion(tile, SEARCH_INPUT_SIZE_PX))
        return tuple(regions)
