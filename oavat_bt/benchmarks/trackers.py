"""Trackers under evaluation: the oavat pipeline, and OpenCV's trackers as baselines."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import cv2
import PIL.Image

from oavat_bt.benchmarks.datasets.clips import Clip
from oavat_bt.benchmarks.network_cache import load_cached_networks
from oavat_bt.errors import DatasetError
from oavat_bt.video_tracking import track_video
from oavat_models.boxes import Box
from oavat_models.enrollment import AmbiguousSubjectError
from oavat_models.errors import ModelError
from oavat_models.images import Image, get_image_box
from oavat_models.options import ModelOptions
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import TrackingState

BaselineName = Literal["nano", "vit"]

WRONG_TARGET_IOU = 0.1
"""A reported box whose IoU with the true box is below this is on another object."""


class TrackerOutput(NamedTuple):
    """A tracker's output for one frame. `is_tracking` means that it reports the target as visible."""

    box: Box | None = None
    is_tracking: bool = False

    def compute_iou(self, true_box: Box) -> float:
        return self.box.iou(true_box) if self.box else 0.0

    def is_wrong_target(self, true_box: Box | None) -> bool:
        """Return whether the box misses `true_box` or, if that is None, a track is reported anyway."""
        if true_box is None:
            return self.is_tracking
        return self.box is not None and self.compute_iou(true_box) < WRONG_TARGET_IOU


class BenchmarkTracker(Protocol):
    """A tracker that returns one `TrackerOutput` for each frame of a clip."""

    def track_from_box(self, clip: Clip, box: Box) -> list[TrackerOutput]: ...

    def track_from_photo(self, clip: Clip, photo: Image) -> list[TrackerOutput]: ...


class PipelineTracker:
    """Tracks with the same flight loop, tree and perception as `oavat track`."""

    def __init__(self, model_options: ModelOptions, *, is_present: bool = False) -> None:
        self.networks, self._is_present = load_cached_networks(model_options), is_present

    def track_from_box(self, clip: Clip, box: Box) -> list[TrackerOutput]:
        return self._track_clip(clip, TargetOptions(box=box))

    def track_from_photo(self, clip: Clip, photo: Image) -> list[TrackerOutput]:
        """Track from a photo. One with several subjects gives empty outputs, as no user can select one."""
        with tempfile.TemporaryDirectory() as directory:
            PIL.Image.fromarray(photo).save(path := Path(directory) / "photo.png")
            try:
                return self._track_clip(clip, TargetOptions(reference=(path,), present=self._is_present))
            except AmbiguousSubjectError:
                return [TrackerOutput()] * clip.frame_count

    def _track_clip(self, clip: Clip, target: TargetOptions) -> list[TrackerOutput]:
        with closing(track_video(clip.source, target, self.networks, clip.replay_overrides)) as rows:
            outputs = [
                TrackerOutput(row.box, row.state is TrackingState.TRACK)
                for row in islice(rows, clip.frame_count)
            ]
        if len(outputs) < clip.frame_count:
            raise clip.make_truncation_error()
        return outputs


class BaselineTracker:
    """`cv2.TrackerNano` or `cv2.TrackerVit` with default parameters and the ONNX files of a directory."""

    def __init__(self, name: BaselineName, weights_directory: Path) -> None:
        self._name, self._weights_directory = name, weights_directory
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self.create_opencv_tracker()  # Fail early if the weights cannot be loaded.

    def create_opencv_tracker(self) -> cv2.Tracker:
        try:
            if self._name == "nano":
                nano_parameters = cv2.TrackerNano.Params()
                nano_parameters.backbone = self._find_weights_file("nanotrack_backbone")
                nano_parameters.neckhead = self._find_weights_file("nanotrack_head")
                return cv2.TrackerNano.create(nano_parameters)
            vit_parameters = cv2.TrackerVit.Params()
            vit_parameters.net = self._find_weights_file("vittrack")
            return cv2.TrackerVit.create(vit_parameters)
        except cv2.error as error:
            raise ModelError(
                f"OpenCV cannot load the {self._name} tracker in '{self._weights_directory}'."
            ) from error

    def track_from_box(self, clip: Clip, box: Box) -> list[TrackerOutput]:
        images, tracker = _read_bgr_images(clip), self.create_opencv_tracker()
        x, y, w, h = map(round, box.intersection(get_image_box(first_image := next(images))))
        tracker.init(first_image, (x, y, max(w, 1), max(h, 1)))
        updates = map(tracker.update, images)
        return [
            TrackerOutput(box, True),
            *(
                TrackerOutput(Box(*coordinates), True) if is_found else TrackerOutput()
                for is_found, coordinates in updates
            ),
        ]

    def track_from_photo(self, clip: Clip, photo: Image) -> list[TrackerOutput]:
        raise DatasetError("OpenCV's trackers cannot start from a photo. Use --start box.")

    def _find_weights_file(self, name_fragment: str) -> str:
        for path in sorted(self._weights_directory.glob("*.onnx")):
            if name_fragment in path.name.lower():
                return str(path)
        raise ModelError(f"'{self._weights_directory}' has no ONNX file with '{name_fragment}' in its name.")


def _read_bgr_images(clip: Clip) -> Iterator[Image]:
    return (cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in clip.read_images())  # type: ignore[misc]
