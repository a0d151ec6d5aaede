"""Tracks targets through a video, with the same loop and tree as a flight."""

import csv
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TextIO

from oavat_bt.flight.loop import Flight
from oavat_bt.flight.summary import FlightStatus, Summary
from oavat_bt.flight.tick import Tick
from oavat_bt.mission import Mission, parse
from oavat_models.boxes import Box
from oavat_models.options import ModelOptions
from oavat_models.target import Target
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import TargetState, TrackingState

if TYPE_CHECKING:
    from oavat_skills.perception.networks import PerceptionNetworks

TARGET_NAME = "target"


class TrackingRow(NamedTuple):
    """The tracking result of one frame. `frame_index` starts at 0, and `box` is in pixels."""

    frame_index: int
    state: TrackingState
    box: Box | None
    confidence: float

    @classmethod
    def from_tick(cls, tick: Tick, name: str = TARGET_NAME) -> Self:
        assert tick.observation.frame is not None, "the replay driver always provides a frame"
        target_state = tick.percept.targets.get(name, TargetState())
        return cls(
            tick.observation.frame.index, target_state.state, target_state.box, target_state.confidence
        )


def build_tracking_mission(
    source: Path | str | int, targets: dict[str, dict[str, object]], overrides: Sequence[str] = ()
) -> Mission:
    """Build a mission that tracks `targets`, given as their mission options, until `source` ends."""
    follow = {"repeat": {"do": {"follow": {"target": list(targets)}}, "on_failure": "continue"}}
    data = {
        "name": source.stem if isinstance(source, Path) else "stream",
        "driver": {"type": "replay", "source": str(source) if isinstance(source, Path) else source},
        "targets": targets,
        "tree": {"sequence": ["takeoff", follow if targets else {"repeat": {"do": {"wait": 60}}}]},
    }
    return parse(data, Path(), overrides)


def track_video(
    video: Path,
    target: TargetOptions | Target,
    models: "ModelOptions | PerceptionNetworks | None" = None,
    overrides: Sequence[str] = (),
) -> Generator[TrackingRow, None, None]:
    """Yield one row for each frame of a video file or an image directory. Writes no files."""
    from oavat_skills.perception.video import VideoPerception

    mission = build_tracking_mission(video, {TARGET_NAME: {}}, overrides)
    perception = VideoPerception({TARGET_NAME: target}, models or mission.models)
    with Flight(mission, perception=perception) as flight:
        for tick in flight.iterate_ticks():
            if flight.summary.status is FlightStatus.ERROR:
                break
            yield TrackingRow.from_tick(tick)
        if (summary := flight.summary).status is FlightStatus.STOPPED:
            raise KeyboardInterrupt
        if summary.status in (FlightStatus.ERROR, FlightStatus.ABORTED):
            raise RuntimeError(f"Tracking in '{video}' failed: {summary.reason}")


class FrameTableWriter:
    """Tick listener that writes `format_rows(tick)` once for each frame. The first tick creates the file."""

    def __init__(
        self, path: Path, header: str, format_rows: Callable[[Tick], Iterable[Sequence[object]]]
    ) -> None:
        self._path, self._header, self._format_rows = path, header, format_rows
        self._file: TextIO | None = None
        self._last_frame_index: int | None = None

    def handle_tick(self, tick: Tick) -> None:
        if self._file is None:
            self._file = self._path.open("x", encoding="utf-8")
            self._file.write(self._header)
        if (frame := tick.observation.frame) and frame.index != self._last_frame_index:
            csv.writer(self._file, lineterminator="\n").writerows(self._format_rows(tick))
            self._last_frame_index = frame.index

    def close(self, summary: Summary) -> None:
        if self._file is not None:
            self._file.close()


def create_box_writer(path: Path, names: Sequence[str]) -> FrameTableWriter:
    """Write one row for each frame and target. With several targets, a last column has the name."""

    def format_rows(tick: Tick) -> Iterator[Sequence[object]]:
        for name in names:
            row = TrackingRow.from_tick(tick, name)
            box = [f"{number:.1f}" for number in row.box] if row.box else [""] * 4
            yield [
                row.frame_index,
                row.state,
                *box,
                f"{row.confidence:.3f}",
                *([name] if len(names) > 1 else []),
            ]

    return FrameTableWriter(
        path, f"frame,state,x,y,w,h,confidence{',target' * (len(names) > 1)}\n", format_rows
    )


def create_mot_writer(path: Path) -> FrameTableWriter:
    """Write the tracks of all people as MOTChallenge results, whose frames and pixels count from 1."""

    def format_rows(tick: Tick) -> Iterator[Sequence[object]]:
        frame_number = TrackingRow.from_tick(tick).frame_index + 1
        for track in tick.percept.candidates:
            if track.kind == "person":
                box = (
                    f"{number:.1f}" for number in (track.box.x + 1, track.box.y + 1, track.box.w, track.box.h)
                )
                yield [frame_number, track.track_id, *box, 1, -1, -1, -1]

    return FrameTableWriter(path, "", format_rows)
