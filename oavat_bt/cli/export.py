"""`oavat export`: convert a flight record to GeoJSON, CSV or a video clip."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from oavat_bt.cli.records import RecordArgument
from oavat_bt.cli.terminal import create_progress, stderr, stdout
from oavat_bt.errors import RecordError
from oavat_models.files import stage_file

if TYPE_CHECKING:
    from oavat_bt.recording.reader import RecordReader
    from oavat_drivers.contract import GeoPose


class CropShape(StrEnum):
    UPRIGHT = "upright"
    WIDE = "wide"
    SQUARE = "square"


ASPECT_RATIOS = {CropShape.UPRIGHT: 9 / 16, CropShape.WIDE: 16 / 9, CropShape.SQUARE: 1.0}


def export_flight(
    record_path: RecordArgument,
    out: Annotated[Path, Option(metavar="FILE", help="Output file: .geojson, .csv or .mp4.")],
    home: Annotated[
        str | None,
        Option(
            metavar="LAT,LON,HEADING",
            help="The takeoff position and heading in degrees, replacing the record's.",
        ),
    ] = None,
    crop: Annotated[
        CropShape | None, Option(help="For .mp4: a steadied crop round the target, 9:16, 16:9 or 1:1.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="The target of --crop. [default: the first that was seen]")
    ] = None,
) -> None:
    """Export a flight's path, tracks and alerts, or its video without annotations."""
    from oavat_bt.recording.reader import RecordReader

    if (suffix := out.suffix.lower()) not in (".geojson", ".csv", ".mp4"):
        raise BadParameter(f"--out is '{out.name}'; expected a name that ends in .geojson, .csv or .mp4.")
    if (crop and suffix != ".mp4") or (home and suffix == ".mp4"):
        raise BadParameter(f"{'--home' if suffix == '.mp4' else '--crop'} has no effect on a {suffix} file.")
    if target and not crop:
        raise BadParameter("--target has no effect without --crop.")
    record = RecordReader(record_path, allow_damage=True)
    if suffix == ".mp4":
        _export_clip(record, out, crop, target)
    else:
        _export_positions(record, out, _parse_home(home) if home else None)
    if record.damage:
        stderr.print(f"'{record.path}' is {record.damage}. The export ends there.", style="yellow")
    stdout.print(str(out))


def _export_positions(record: "RecordReader", output_path: Path, home: "GeoPose | None") -> None:
    from oavat_bt.recording import geo_export

    home, is_csv = (
        home or geo_export.find_recorded_home(record.metadata),
        output_path.suffix.lower() == ".csv",
    )
    if home is None and not is_csv:
        raise RecordError(
            f"'{record.path}' has no takeoff position, which GeoJSON needs. "
            "Pass --home LAT,LON,HEADING, or export a .csv file in metres."
        )
    signature = geo_export.CSV_HEADER.encode() if is_csv else geo_export.GEOJSON_SIGNATURE
    with (
        stage_file(output_path, signature=signature) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
        create_progress() as progress,
    ):
        ticks = progress.track(record.read_ticks(decode_images=False), description="Exporting")
        rows = geo_export.iterate_position_rows(record.metadata, ticks, home)
        if is_csv:
            geo_export.write_csv(file, rows)
        else:
            geo_export.write_geojson(file, record.metadata.name, rows)


def _export_clip(
    record: "RecordReader", output_path: Path, crop: CropShape | None, target: str | None
) -> None:
    import av

    from oavat_bt.recording.clip_export import copy_video, prepare_clean_video, write_cropped_video

    with stage_file(output_path) as temporary_path, create_progress() as progress:
        try:
            scratch_directory = temporary_path.parent / "scratch"
            scratch_directory.mkdir()
            video = prepare_clean_video(record, scratch_directory)
            if crop is None:
                copy_video(video, temporary_path)
                return
            task_id = progress.add_task("Cropping", total=None)
            write_cropped_video(
                record,
                video,
                temporary_path,
                ASPECT_RATIOS[crop],
                target,
                lambda completed, total: progress.update(task_id, completed=completed, total=total),
            )
        except av.FFmpegError as error:
            raise RecordError(
                f"The video of '{record.path.parent}' cannot be exported: {error.strerror}."
            ) from None


def _parse_home(text: str) -> "GeoPose":
    from oavat_drivers.contract import GeoPose
    from oavat_skills.routes.geodesy import Home

    try:
        home = Home(**dict(zip(("lat", "lon", "heading"), map(float, text.split(",")), strict=True)))
    except ValueError:
        raise BadParameter(
            f"--home is {text!r}; expected LAT,LON,HEADING, such as 47.3977,8.5456,90."
        ) from None
    return GeoPose(home.lat, home.lon, home.heading)
