"""Detecting people at arm's length, whom the detector often misses or takes for furniture."""

from collections.abc import Sequence
from dataclasses import replace

from oavat_models.enrollment.crop_classification import VEHICLE_CLASSES
from oavat_models.images import Image
from oavat_models.predictors.detector import Detection, Detector
from oavat_skills.tracking.multi_tracker import NEAR_HEIGHT_RATIO

INPUT_SIZE_PX = 256
"""At this size, a near person has a scale that the detector knows."""
MIN_BOTTOM_RATIO = 0.95
MAX_WIDTH_RATIO = 1.3
MAX_DUPLICATE_IOU = 0.25


def detect_close_people(
    image: Image, detector: Detector, detections: Sequence[Detection], *, accepts_any_class: bool
) -> list[Detection]:
    """The people at the bottom of `image` who are not among `detections`, from a second, smaller pass.

    With `accepts_any_class`, any tall object there counts, a vehicle excepted. That includes walls.
    """
    people = [detection for detection in detections if detection.class_name == "person"]
    known_count = len(people)
    for detection in (*detector.detect_objects(image, INPUT_SIZE_PX), *detections):
        box, class_name = detection.box, detection.class_name
        is_near = box.h > NEAR_HEIGHT_RATIO * len(image) and box.bottom > MIN_BOTTOM_RATIO * len(image)
        is_upright = class_name not in VEHICLE_CLASSES and box.w < MAX_WIDTH_RATIO * box.h
        is_new = all(box.iou(person.box) <= MAX_DUPLICATE_IOU for person in people)
        if is_near and is_new and (class_name == "person" or (accepts_any_class and is_upright)):
            people.append(replace(detection, class_name="person"))
    return people[known_count:]
