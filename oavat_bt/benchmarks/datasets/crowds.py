"""Reader for MOTChallenge sequences, in which every person is labelled."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from oavat_bt.benchmarks.datasets.clips import Clip, count_frames, find_source, read_frame_rate
from oavat_bt.benchmarks.datasets.tables import BOX_COLUMNS, read_table
from oavat_bt.errors import DatasetError
from oavat_models.boxes import Box

REQUIRED_COLUMNS = (("frame", "frame_id"), ("id", "identity", "track_id"), *BOX_COLUMNS)
OPTIONAL_COLUMNS = (("conf", "flag", "confidence"), ("class",), ("visibility",))
PEDESTRIAN_CLASS_ID = 1
"""Also assumed for the editions of MOTChallenge that have no class column."""
PERSON_CLASS_IDS = (1, 2, 7)
"""Pedestrian, person on a vehicle and static person."""


@dataclass(frozen=True)
class CrowdSequence:
    """A clip with the ground-truth boxes of every person."""

    name: str
    clip: Clip
    boxes_by_person: dict[int, dict[int, Box]]
    """Person id to zero-based frame index to box."""
    scored_person_ids: frozenset[int]
    """The pedestrians that the dataset marks for evaluation."""
    visibilities: dict[tuple[int, int], float] = field(default_factory=dict)
    """The visible fraction by person id and frame index, if the dataset states it."""

    def get_boxes(self, frame_index: int) -> dict[int, Box]:
        """Return the boxes of one frame by person id."""
        return {
            key: boxes[frame_index] for key, boxes in self.boxes_by_person.items() if frame_index in boxes
        }


def find_crowd_directories(directory: Path) -> list[Path]:
    """Return the directory of each sequence in `directory`, which may itself be one."""
    patterns = ("gt.txt", "*/gt.txt", "*/gt/gt.txt")
    parents = (path.parent for pattern in patterns for path in directory.resolve().glob(pattern))
    directories = sorted({parent.parent if parent.name == "gt" else parent for parent in parents})
    if not directories:
        raise DatasetError(f"'{directory}' contains no gt.txt; expected MOTChallenge sequences.")
    return directories


def read_crowd_sequence(directory: Path) -> CrowdSequence:
    """Read the sequence whose labels are `gt.txt` or `gt/gt.txt` in `directory`."""
    label_path = directory / "gt.txt" if (directory / "gt.txt").exists() else directory / "gt" / "gt.txt"
    boxes_by_person: dict[int, dict[int, Box]] = defaultdict(dict)
    scored_person_ids, visibilities = set(), {}
    for line_number, values in read_table(label_path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS):
        if all(map(math.isnan, values)):
            continue
        if len(values) < 6 or any(map(math.isnan, values[:6])) or values[0] < 1 or min(values[4:6]) <= 0:
            raise DatasetError(
                f"{label_path}:{line_number}: expected frame,id,x,y,w,h, with frames counted from 1."
            )
        frame_number, person_id, x, y, w, h, *optional_values = values
        class_id = (
            optional_values[1]
            if len(optional_values) == 3 and optional_values[1] > 0
            else PEDESTRIAN_CLASS_ID
        )
        if class_id in PERSON_CLASS_IDS:
            boxes_by_person[int(person_id)][int(frame_number) - 1] = Box(x - 1, y - 1, w, h)
            if len(optional_values) == 3 and optional_values[2] >= 0:
                visibilities[int(person_id), int(frame_number) - 1] = optional_values[2]
        if class_id == PEDESTRIAN_CLASS_ID and optional_values[:1] != [0]:
            scored_person_ids.add(int(person_id))
    source = find_source(directory)
    labelled_frame_count = max((max(boxes) + 1 for boxes in boxes_by_person.values()), default=0)
    frame_count = count_frames(source)
    if frame_count is not None and frame_count < labelled_frame_count:
        raise DatasetError(
            f"'{label_path}' has labels up to frame {labelled_frame_count}, "
            f"but '{source}' has {frame_count} frames."
        )
    clip = Clip(source, labelled_frame_count, frame_rate=read_frame_rate(directory))
    return CrowdSequence(
        directory.name, clip, dict(boxes_by_person), frozenset(scored_person_ids), visibilities
    )
