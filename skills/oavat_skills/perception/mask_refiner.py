"""A tight box for one followed track, from SAM 2. The detector boxes small objects loosely, or not at all."""

from collections.abc import Sequence

from oavat_models.boxes import Box
from oavat_models.images import Floats, Image
from oavat_models.predictors.segmenter import MaskQuality, Segmenter
from oavat_models.target import View
from oavat_skills.tracking.measurements import Inspection

MIN_SIZE_PX = 14.0
"""A smaller object has no outline that would separate it from its surroundings."""
MIN_MASK_IOU = 0.3
MAX_AREA_RATIO = 1.45
"""A mask that is this much larger than the track's box has probably taken in a neighbour."""
MIN_HEIGHT_RATIO = 0.72
"""A mask inside a detection, and this much shorter, is of a garment and not of its wearer."""
TOUCHING_RATIO = 0.15
"""Of a detection's area, inside the mask's box."""


class MaskRefiner:
    """SAM 2's memories of `first_view`, of the object's last clear mask, and of the target's photo.

    With `photo_memory`, the first mask is the photo's object, and not all that a loose box holds, such as a
    shadow. Only the worker calls it.
    """

    def __init__(self, segmenter: Segmenter, first_view: View, photo_memory: Floats | None = None) -> None:
        self._segmenter, self._first_view = segmenter, first_view
        self._photo_memories = [] if photo_memory is None else [photo_memory]
        self._memories: list[Floats] = []

    def inspect_box(
        self, image: Image, track_box: Box, detected_boxes: Sequence[Box]
    ) -> tuple[Inspection, Box | None]:
        """Segment the object near `track_box`. `detected_boxes` are those of its class.

        Also returns the box of any mask of high quality, which may be elsewhere.
        """
        if track_box.size < MIN_SIZE_PX:
            return Inspection(MaskQuality.LOW, track_box), None
        self._memories = self._memories or [self._create_first_memory()] * 2
        memories = [*self._memories, *self._photo_memories]
        box, quality, memory = self._segmenter.propagate_mask(memories, image, track_box)
        touching = [
            other for other in detected_boxes if other.intersection(box).area > TOUCHING_RATIO * other.area
        ]
        is_garment = bool(touching) and all(
            box.h < MIN_HEIGHT_RATIO * other.h and box.intersection(other).area > 0.8 * box.area
            for other in touching
        )
        clear_box = box if quality is MaskQuality.HIGH and not is_garment else None
        if (
            quality < MaskQuality.MEDIUM
            or is_garment
            or box.iou(track_box) < MIN_MASK_IOU
            or box.area > MAX_AREA_RATIO * track_box.area
        ):
            return Inspection(min(quality, MaskQuality.LOW), track_box), clear_box
        if len(touching) > 1:
            quality = MaskQuality.MEDIUM
        if quality is MaskQuality.HIGH:
            self._memories = [self._memories[0], memory]
        return Inspection(quality, box), clear_box

    def _create_first_memory(self) -> Floats:
        view = self._first_view
        if self._photo_memories:
            box, quality, memory = self._segmenter.propagate_mask(self._photo_memories, view.image, view.box)
            if quality >= MaskQuality.MEDIUM and box.iou(view.box) >= MIN_MASK_IOU:
                return memory
        return self._segmenter.initialise_mask(view).memory
