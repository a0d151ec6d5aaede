"""Frame ranges of a video file or an image directory."""

import configparser
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oavat_bt.errors import DatasetError
from oavat_drivers.video.image_directory import IMAGE_SUFFIXES
from oavat_drivers.video.sources import open_video
from oavat_models.boxes import Box
from oavat_models.images import Image, get_image_box

SOURCE_NAMES = ("video.mp4", "img", "img1", "color")
DEFAULT_FRAME_RATE = 30.0


@dataclass(frozen=True)
class Clip:
    """`frame_count` consecutive frames of a video file or an image directory, from `start_index`."""

    source: Path
    frame_count: int
    start_index: int = 0
    frame_rate: float = DEFAULT_FRAME_RATE
    """Frames per second of an image directory. A video file uses its own timestamps."""

    @property
    def replay_overrides(self) -> list[str]:
        """Mission overrides that make the `replay` driver start at this clip's first frame."""
        return [f"driver.frame_rate={self.frame_rate}", f"driver.start={self.start_index}"]

    def slice_frames(self, start_index: int, end_index: int) -> "Clip":
        """Return frames `start_index` to `end_index` (exclusive), counted from this clip's first frame."""
        return replace(self, start_index=self.start_index + start_index, frame_count=end_index - start_index)

    def read_images(self) -> Iterator[Image]:
        """Yield each RGB image. Raises `DatasetError` if the source ends before the clip does."""
        with closing(open_video(self.source, frame_rate=self.frame_rate)) as video:
            try:
                for index in range(self.start_index + self.frame_count):
                    image = video.read().image
                    if index >= self.start_index:
                        yield image
            except EOFError:
                raise self.make_truncation_error() from None

    def measure_frame_rate(self) -> float:
        """Return the frames per second, from the times of the first two frames."""
        with closing(open_video(self.source, frame_rate=self.frame_rate)) as video:
            first_time = video.read().time
            return 1 / (video.read().time - first_time)

    def crop_photo(self, index: int, box: Box) -> Image:
        """Return the pixels inside `box` in frame `index`, with no margin."""
        [image] = self.slice_frames(index, index + 1).read_images()
        x, y, w, h = box.intersection(get_image_box(image))
        return image[round(y) : round(y + h), round(x) : round(x + w)]

    def make_truncation_error(self) -> DatasetError:
        return DatasetError(
            f"'{self.source}' ends before its ground truth: expected at least "
            f"{self.start_index + self.frame_count} frames. The file may be corrupt."
        )


def find_source(directory: Path) -> Path:
    """Return the video file or image directory that belongs to the ground truth in `directory`."""
    if source := next((directory / name for name in SOURCE_NAMES if (directory / name).exists()), None):
        return source
    if not any(path.suffix.lower() in IMAGE_SUFFIXES for path in directory.iterdir()):
        raise DatasetError(
            f"'{directory}' has ground truth, but no images and none of {', '.join(SOURCE_NAMES)}."
        )
    return directory


def count_frames(source: Path) -> int | None:
    """Return the number of frames in `source`, or None if a video file does not state it."""
    with closing(open_video(source)) as video:
        return video.frame_count


def read_frame_rate(directory: Path) -> float:
    """Return the frame rate in MOTChallenge's `seqinfo.ini` or VOT's `sequence` file, or the default."""
    for file_name, key in (("seqinfo.ini", "frameRate"), ("sequence", "fps")):
        parser = configparser.ConfigParser(strict=False)
        with suppress(OSError, ValueError, configparser.Error):
            parser.read_string("[Sequence]\n" + (directory / file_name).read_text("utf-8-sig"))
            return parser.getfloat("Sequence", key)
    return DEFAULT_FRAME_RATE
