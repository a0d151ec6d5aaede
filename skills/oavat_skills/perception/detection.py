"""The worker's job for one frame: detect objects, and embed the clear crops."""

from collections.abc import Sequence
from dataclasses import replace

from oavat_models.boxes import Box
from oavat_models.images import Floats, Image, get_image_box
from oavat_models.predictors.detector import MIN_SCORE, Detection, Detector, tighten_box
from oavat_models.predictors.identity import IdentityModel
from oavat_models.predictors.segmenter import MaskQuality
from oavat_skills.perception.close_range import detect_close_people
from oavat_skills.perception.crop_selection import (
    SAME_OBJECT_IOU,
    crop_upper_body,
    is_cut_off,
    remove_edge_margin,
    select_crops,
)
from oavat_skills.perception.detection_request import DetectionRegion, DetectionRequest, TrackSummary
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.tracking.association import LARGE_HEIGHT_RATIO, is_compatible_class, is_duplicate
from oavat_skills.tracking.measurements import Detections, Inspection
from oavat_skills.tracking.multi_tracker import SMALL_OBJECT_SCORE
from oavat_skills.tracking.track import UNCLASSIFIED, EmbeddedDetection

AGREEMENT_IOU = 0.5
"""A detection that overlaps a followed box this much shows that it has not drifted."""


def run_detection(request: DetectionRequest, networks: PerceptionNetworks) -> Detections:
    """Detect, inspect the followed tracks, and embed. It reads no state of the control thread."""
    image = request.frame.image
    detections, inspections = _detect_objects(request, networks), {}
    for track in request.tracks:
        inspection, mask_box = _inspect_track(request, track, detections)
        if track.is_followed:
            inspections[track.id] = inspection
        if mask_box and (not track.is_followed or mask_box.iou(track.box) < SAME_OBJECT_IOU):
            detections = _suppress_duplicates(
                [Detection(mask_box, SMALL_OBJECT_SCORE, UNCLASSIFIED), *detections], len(image)
            )
    class_names = {track.id: track.class_name for track in request.tracks}
    objects = [
        *detections,
        *(Detection(each.box, 1.0, class_names[key]) for key, each in inspections.items()),
    ]
    indices = select_crops(request, detections, list(inspections.values()), objects)
    for index in indices:
        if index < len(detections) and all(
            detections[index].box.iou(each.box) < SAME_OBJECT_IOU for each in inspections.values()
        ):
            boxes = (box for fitter in request.box_fitters if (box := fitter.fit_box(image, objects[index])))
            objects[index] = replace(objects[index], box=next(boxes, objects[index].box))
    vectors = _embed_objects(request, networks.identity, [objects[index] for index in indices])
    embeddings = dict(zip(indices, vectors, strict=True))
    return Detections(
        request.frame,
        [
            EmbeddedDetection(each.box, each.score, each.class_name, embeddings.get(index))
            for index, each in enumerate(objects[: len(detections)])
        ],
        {
            key: inspection._replace(embedding=embeddings.get(index))
            for index, (key, inspection) in enumerate(inspections.items(), len(detections))
        },
    )


def _embed_objects(
    request: DetectionRequest, identity: IdentityModel, objects: Sequence[Detection]
) -> list[Floats]:
    """If a photo may lack the legs, embed a large person's upper part too, and keep the better match."""
    image = request.frame.image
    crops = [crop_upper_body(each.box, each.class_name, request.max_person_aspect_ratio) for each in objects]
    embeddings = (
        list(identity.compute_embeddings(image, crops, [each.mask for each in objects])) if objects else []
    )
    for aspect_ratio, anchor in request.partial_photos:
        for index, each in enumerate(objects):
            crop = crop_upper_body(crops[index], each.class_name, aspect_ratio)
            if crop != crops[index] and each.box.h >= LARGE_HEIGHT_RATIO * len(image):
                [embedding] = identity.compute_embeddings(image, [crop])
                embeddings[index] = max(
                    embeddings[index], embedding, key=lambda vector: float(vector @ anchor)
                )
    return embeddings


def _detect_objects(request: DetectionRequest, networks: PerceptionNetworks) -> list[Detection]:
    image, detector = request.frame.image, networks.detector
    detections = [
        each for region in reversed(request.regions) for each in detect_in_region(detector, image, region)
    ]
    if request.has_people_nearby:
        detections += detect_close_people(
            image, detector, detections, accepts_any_class=request.has_person_at_close_range
        )
    detections = [
        replace(each, box=_tighten_inner_box(each.box, image)) if networks.has_loose_boxes else each
        for each in detections
        if any(is_compatible_class(each.class_name, name) for name in request.class_names)
    ]
    detections += [each for search in request.searches for each in search(image)]
    return _suppress_duplicates(detections, len(image))


def _inspect_track(
    request: DetectionRequest, track: TrackSummary, detections: Sequence[Detection]
) -> tuple[Inspection, Box | None]:
    """To save time, a box that a detection agrees with is segmented only in every second pass.

    Among people, a large person is left to the detector altogether.
    """
    image = request.frame.image
    boxes = [each.box for each in detections if each.class_name == track.class_name != UNCLASSIFIED]
    iou = max(map(track.box.iou, boxes), default=0.0)
    is_large_person = track.class_name == "person" and track.box.h >= LARGE_HEIGHT_RATIO * len(image)
    if track.refiner is None or (is_large_person and request.has_people_nearby and iou > SAME_OBJECT_IOU):
        return Inspection(None, track.box), None
    if iou > AGREEMENT_IOU and not request.is_segmentation_due:
        return Inspection(MaskQuality.MEDIUM, track.box), None
    return track.refiner.inspect_box(image, track.box, boxes)


def detect_in_region(detector: Detector, image: Image, region: DetectionRegion) -> list[Detection]:
    """Detections in the pixels of `image`, without those that the region cuts inside the image."""
    left, top, width, height = map(round, region.box.intersection(get_image_box(image)))
    detections = detector.detect_objects(
        image[top : top + height, left : left + width], region.input_size_px, MIN_SCORE
    )
    region_box, image_box = (
        remove_edge_margin(Box(left, top, width, height)),
        remove_edge_margin(get_image_box(image)),
    )
    shifted = (
        replace(each, box=each.box._replace(x=each.box.x + left, y=each.box.y + top)) for each in detections
    )
    return [
        each
        for each in shifted
        if each.box.intersection(region_box).area >= each.box.intersection(image_box).area - 1
    ]


def _suppress_duplicates(detections: Sequence[Detection], image_height: int) -> list[Detection]:
    """Keep one detection of each object: the first box, with the highest score and any class."""
    kept: list[Detection] = []
    for detection in detections:
        for index, other in enumerate(kept):
            if (
                detection.box.iou(other.box) > SAME_OBJECT_IOU
                if UNCLASSIFIED in (detection.class_name, other.class_name)
                else is_duplicate(
                    detection.box, detection.class_name, other.box, other.class_name, image_height
                )
            ):
                class_name = detection.class_name if other.class_name == UNCLASSIFIED else other.class_name
                kept[index] = replace(other, score=max(other.score, detection.score), class_name=class_name)
                break
        else:
            kept.append(detection)
    return kept


def _tighten_inner_box(box: Box, image: Image) -> Box:
    """A box that is cut off keeps its width, from which its range is then judged."""
    return box if is_cut_off(box, remove_edge_margin(get_image_box(image))) else tighten_box(box)
