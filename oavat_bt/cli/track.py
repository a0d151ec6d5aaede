"""`oavat track`: track targets in a video, without a drone."""

import math
import re
import time
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from oavat_bt.cli.parameters import OutputDirectoryOption, OverridesOption, PresentOption
from oavat_bt.cli.terminal import ExitCode, stderr
from oavat_bt.errors import MissionError

if TYPE_CHECKING:
    from oavat_bt.flight.loop import Flight
    from oavat_bt.flight.tick import TickListener


def track_target(
    video: Annotated[
        str,
        Argument(metavar="VIDEO", help="A video file, an image directory, a stream URL or a webcam index."),
    ],
    extra_photos: Annotated[list[Path] | None, Argument(metavar="", hidden=True)] = None,
    reference: Annotated[
        list[Path] | None,
        Option(
            metavar="PHOTO...", help="Photos of the target, a short video, or a file from `oavat enroll`."
        ),
    ] = None,
    box: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="The target in the first frame, in pixels from the top left."),
    ] = None,
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help="Object class, such as person or car. [default: detected in the photo]"),
    ] = None,
    pick: Annotated[
        int | None, Option(min=1, metavar="N", help="Subject number, if the photo shows several.")
    ] = None,
    named_photos: Annotated[
        list[str] | None,
        Option(
            "--target",
            metavar="NAME=PHOTO",
            help="One of several targets, or a further photo of it. Repeatable.",
        ),
    ] = None,
    present: PresentOption = False,
    mot: Annotated[
        bool, Option("--mot", help="Also write everyone's tracks to tracks.txt, as MOTChallenge results.")
    ] = False,
    overrides: OverridesOption = None,
    out: OutputDirectoryOption = None,
) -> None:
    """Track people or objects through a video. Writes annotated.mp4 and boxes.csv."""
    given_count = sum([bool(reference), box is not None, bool(named_photos)])
    if given_count > 1 or not (given_count or mot):
        raise BadParameter("pass either --reference PHOTO or --box X,Y,W,H, or else --target NAME=PHOTO.")
    photos_by_name = _parse_named_photos(named_photos or [])
    if extra_photos and not reference:
        raise BadParameter(f"unexpected extra argument '{extra_photos[0]}'.")
    photos = [*(reference or ()), *(extra_photos or ())]
    source: Path | str | int = Path(video)
    if not Path(video).exists() and ("://" in video or video.isdecimal()):
        source = int(video) if video.isdecimal() else video
    for path in (source, *photos, *chain(*photos_by_name.values())):
        if isinstance(path, Path):
            path.stat()  # Raises for a missing file before the models are loaded.
    initial_box = None if box is None else _parse_box(box)
    if initial_box and isinstance(source, Path):
        _check_box_overlaps_image(initial_box, source)

    from oavat_bt.cli.progress import FrameProgressBar, print_summary
    from oavat_bt.recording.constants import BOXES_FILE_NAME, TRACKS_FILE_NAME
    from oavat_bt.recording.output_directory import reserve_output_directory
    from oavat_bt.runner import fly
    from oavat_bt.video_tracking import (
        TARGET_NAME,
        build_tracking_mission,
        create_box_writer,
        create_mot_writer,
    )

    if photos or initial_box:
        photos_by_name = {TARGET_NAME: photos}
    shared_options = {"box": initial_box, "kind": kind, "pick": pick, "present": present}
    targets: dict[str, dict[str, object]] = {
        name: {
            key: value
            for key, value in {"reference": list(map(str, paths)), **shared_options}.items()
            if value
        }
        for name, paths in photos_by_name.items()
    }
    mission = build_tracking_mission(source, targets, overrides or ())
    start_time, driver = 0.0, None

    def create_listeners(flight: "Flight") -> "list[TickListener]":
        nonlocal start_time, driver
        start_time, driver = time.perf_counter(), flight.driver
        return [
            create_box_writer(output_directory / BOXES_FILE_NAME, list(targets)),
            *([create_mot_writer(output_directory / TRACKS_FILE_NAME)] if mot else []),
            FrameProgressBar(getattr(flight.driver, "frame_count", None)),
        ]

    stderr.print("Loading the models", style="dim")
    with reserve_output_directory(out, mission.name) as output_directory:
        summary = fly(mission, out=output_directory, record=False, watch=create_listeners)
    frame_rate = summary.ticks / (time.perf_counter() - start_time)
    tracked_fraction = summary.tracked_s / (summary.duration_s or 1)
    print_summary(
        summary,
        f"{summary.ticks} frames at {frame_rate:.0f} a second, "
        f"with the target in sight in {tracked_fraction:.0%}.",
        output_directory,
    )
    has_incomplete_output = set(summary.warnings) - set(getattr(driver, "warnings", ()))
    raise Exit(
        ExitCode.SUCCESS if summary.succeeded and not has_incomplete_output else ExitCode.FAILED_MISSION
    )


def _parse_named_photos(arguments: list[str]) -> dict[str, list[Path]]:
    photos_by_name: dict[str, list[Path]] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not (name and path):
            raise BadParameter(
                f"'{argument}' is not NAME=PHOTO, such as visitor=visitor.jpg.", param_hint="--target"
            )
        photos_by_name.setdefault(name, []).append(Path(path).expanduser())
    return photos_by_name


def _parse_box(text: str) -> list[float]:
    try:
        x, y, w, h = map(float, re.split(r"[\s,;]+", text.strip("[]() \t\r\n")))
    except ValueError:
        raise BadParameter(
            f"'{text}' is not four numbers, such as 320,180,40,90.", param_hint="--box"
        ) from None
    if not (math.isfinite(x + y + w + h) and w > 0 and h > 0):
        raise BadParameter(f"'{text}' needs a finite width and height greater than 0.", param_hint="--box")
    return [x, y, w, h]


def _check_box_overlaps_image(box: list[float], source: Path) -> None:
    from oavat_drivers.video.sources import open_video
    from oavat_models.boxes import Box
    from oavat_models.images import get_image_box
    from oavat_skills.perception.options import MIN_BOX_SIZE_PX

    with closing(open_video(source)) as video:
        image_bounds = get_image_box(video.read().image)
    if min(Box(*box).intersection(image_bounds)[2:]) < MIN_BOX_SIZE_PX:
        raise MissionError(
            f"--box {box} lies outside the {image_bounds.w:g}x{image_bounds.h:g} image, or covers less than "
            f"{MIN_BOX_SIZE_PX}x{MIN_BOX_SIZE_PX} pixels of it."
        )
