"""Relating what the user gave of a target, a photo or a box, to what the detector sees."""

from dataclasses import dataclass

from oavat_models.boxes import Box
from oavat_models.enrollment import enroll_target
from oavat_models.enrollment.subjects import is_confident
from oavat_models.errors import ModelError
from oavat_models.images import Image, crop_image, get_image_box
from oavat_models.predictors.detector import Detector, validate_class_name
from oavat_models.target import Target, View
from oavat_skills.perception.options import MIN_BOX_SIZE_PX, TargetOptions, check_target_height
from oavat_skills.perception.ranging import OBJECT_SIZES
from oavat_skills.tracking.track import UNCLASSIFIED

ZOOM_FACTOR = 4.0
ZOOM_SIZE_PX = 256
"""A box's class is read from a square of `ZOOM_FACTOR` box sizes, at this size."""
MIN_MARKED_IOU = 0.5
MIN_CONTAINED_RATIO = 0.8
MAX_PART_HEIGHT_RATIO = 0.8
"""A box inside a person's detection, and shorter than this fraction of it, marks a part of them."""
UPPER_BODY_ASPECT_RATIO = 1.6
"""A person's box with a lower ratio of height to width lacks the legs."""
WHOLE_BODY_ASPECT_RATIO = 2.2
UNIT_BOX = Box(0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Reference:
    """A target's class, views and portrait."""

    class_name: str
    views: tuple[View, ...]
    portrait: Image
    extent: Box = UNIT_BOX
    """The user's box, in units of the track's. Reported boxes keep this relation."""
    is_photo: bool = False
    """False if it was cut from the flight's own video."""

    @property
    def upper_body_aspect_ratio(self) -> float | None:
        """Height over width, if the first view shows a person without their legs."""
        box = self.views[0].box
        return (
            box.h / box.w if self.class_name == "person" and box.h < UPPER_BODY_ASPECT_RATIO * box.w else None
        )

    @property
    def partial_aspect_ratio(self) -> float | None:
        """Height over width, if a photo may show either a person down to the thighs or a whole one."""
        ratio = self.views[0].box.h / self.views[0].box.w
        is_ambiguous = UPPER_BODY_ASPECT_RATIO <= ratio < WHOLE_BODY_ASPECT_RATIO
        return ratio if self.is_photo and self.class_name == "person" and is_ambiguous else None

    def to_marked_box(self, box: Box) -> Box:
        """What the user would have marked, given the track's `box`."""
        x, y, width, height = self.extent
        return Box(box.x + x * box.w, box.y + y * box.h, width * box.w, height * box.h)


def enroll_from_photos(options: TargetOptions, detector: Detector) -> Target | None:
    """None if the target has no photos, and will be given by a box or by the operator."""
    if options.kind:
        validate_class_name(options.kind, detector)
    if not options.reference:
        return None
    target = enroll_target(options.reference, detector, kind=options.kind, pick=options.pick)
    try:
        check_target_height(options.height, target.kind)
    except ValueError as error:
        raise ModelError(f"'{options.reference[0]}' shows a {target.kind}. {error}") from None
    return target


def create_track_reference(class_name: str, view: View) -> Reference:
    view = View.from_image(view.image, view.box.intersection(get_image_box(view.image)))
    return Reference(class_name, (view,), view.box_pixels)


def create_photo_reference(target: Target) -> Reference:
    return Reference(target.kind or UNCLASSIFIED, target.views, target.views[0].box_pixels, is_photo=True)


def create_box_reference(
    name: str, options: TargetOptions, image: Image, detector: Detector
) -> tuple[Reference, Box]:
    """The reference for `options.box` in the first frame, and the box that its track starts from.

    If the box is on a part of a person, the track is of the whole person, who is then ranged correctly.
    """
    image_box = get_image_box(image)
    box = Box(*(options.box or ())).intersection(image_box)
    if min(box.w, box.h) < MIN_BOX_SIZE_PX:
        raise ModelError(
            f"The `box` of '{name}' covers {box.w:g}x{box.h:g} px of the {image_box.w}x{image_box.h} "
            f"first frame; expected at least {MIN_BOX_SIZE_PX}x{MIN_BOX_SIZE_PX} px."
        )
    class_name, track_box, extent = options.kind or _classify_box(image, box, detector), box, UNIT_BOX
    if class_name == "person":
        people = (
            each.box
            for each in detector.detect_objects(image)
            if each.class_name == "person" and is_confident(each, None)
        )
        bodies = [body for body in people if body.intersection(box).area >= MIN_CONTAINED_RATIO * box.area]
        body = max(bodies, key=box.iou, default=box)
        if box.h < MAX_PART_HEIGHT_RATIO * body.h:
            track_box = body
            extent = Box((box.x - body.x) / body.w, (box.y - body.y) / body.h, box.w / body.w, box.h / body.h)
    portrait = View.from_image(image, box).box_pixels
    return Reference(class_name, (View.from_image(image, track_box),), portrait, extent), track_box


def _classify_box(image: Image, box: Box, detector: Detector) -> str:
    """The detector has a name for any patch, so only the classes of objects that move about are accepted."""
    square = box.to_square(ZOOM_FACTOR)
    scale = ZOOM_SIZE_PX / square.w
    zoomed_box = Box.from_centre(ZOOM_SIZE_PX / 2, ZOOM_SIZE_PX / 2, scale * box.w, scale * box.h)
    for detection in detector.detect_objects(
        crop_image(image, square, ZOOM_SIZE_PX, ZOOM_SIZE_PX), ZOOM_SIZE_PX
    ):
        if (
            detection.box.iou(zoomed_box) >= MIN_MARKED_IOU
            and detection.class_name in OBJECT_SIZES
            and is_confident(detection, None)
        ):
            return detection.class_name
    return UNCLASSIFIED
