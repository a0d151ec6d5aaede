"""Creation of a run's output directory and of the writers that fill it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from oavat_bt.flight.loop import Flight
from oavat_bt.flight.operator_commands import describe_error
from oavat_bt.flight.saved_state import STATE_FILE_NAME
from oavat_bt.flight.tick import TickListener
from oavat_bt.recording.background import BackgroundWriter
from oavat_bt.recording.constants import (
    BOXES_FILE_NAME,
    CAMERA_STREAM_FILE_NAME,
    EVENT_LOG_FILE_NAME,
    RECORD_FILE_NAME,
    RUNS_DIRECTORY,
    SNAPSHOT_DIRECTORY_NAME,
    SUMMARY_FILE_NAME,
    TRACKS_FILE_NAME,
    VIDEO_FILE_NAME,
)
from oavat_bt.recording.event_writers import EventLogWriter, SnapshotWriter, sanitise_file_name
from oavat_bt.recording.state_writer import StateWriter
from oavat_bt.recording.stream_writer import CameraStreamWriter
from oavat_bt.recording.writer import RecordWriter
from oavat_bt.ui.video import AnnotatedVideoWriter
from oavat_models.files import write_file


def check_directory_unused(output_directory: Path) -> None:
    """Raise `FileExistsError` if a run could overwrite a file in `output_directory`."""
    if output_directory.exists() and not output_directory.is_dir():
        raise FileExistsError(
            errno.EEXIST, "this is a file; expected an output directory.", str(output_directory)
        )
    for name in (
        SUMMARY_FILE_NAME,
        VIDEO_FILE_NAME,
        CAMERA_STREAM_FILE_NAME,
        RECORD_FILE_NAME,
        EVENT_LOG_FILE_NAME,
        SNAPSHOT_DIRECTORY_NAME,
        BOXES_FILE_NAME,
        STATE_FILE_NAME,
        TRACKS_FILE_NAME,
    ):
        if (output_directory / name).exists():
            message = f"already contains {name} from an earlier run. Use another directory, or remove it."
            raise FileExistsError(errno.EEXIST, message, str(output_directory))


@contextmanager
def reserve_output_directory(requested_directory: Path | None, mission_name: str) -> Iterator[Path]:
    """Yield `requested_directory` or else a new one below `runs`, named after the time and the mission.

    The new directory is created at once, so concurrent runs never share one. It is removed if it stays empty.
    """
    if requested_directory is not None:
        yield requested_directory
        return
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{sanitise_file_name(mission_name)}"
    for suffix in count(1):
        directory = RUNS_DIRECTORY / (stem if suffix == 1 else f"{stem}-{suffix}")
        try:
            directory.mkdir(parents=True)
            break
        except FileExistsError:
            if not RUNS_DIRECTORY.is_dir():
                raise
    try:
        yield directory
    finally:
        with suppress(OSError):
            directory.rmdir()
            RUNS_DIRECTORY.rmdir()


def open_output_writers(flight: Flight, output_directory: Path, *, record: bool = True) -> list[TickListener]:
    """Create `output_directory` and return the listeners that write its files.

    Each runs on a background thread, so none can block or end a real-time flight. With `record` false, no
    MCAP record is written.
    """
    check_directory_unused(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    metadata = flight.metadata
    writers: dict[str, TickListener] = {
        EVENT_LOG_FILE_NAME: EventLogWriter(output_directory / EVENT_LOG_FILE_NAME),
        SNAPSHOT_DIRECTORY_NAME: SnapshotWriter(
            output_directory / SNAPSHOT_DIRECTORY_NAME, flight.report_warning
        ),
        STATE_FILE_NAME: StateWriter(output_directory / STATE_FILE_NAME),
        VIDEO_FILE_NAME: AnnotatedVideoWriter(output_directory / VIDEO_FILE_NAME, metadata),
    }
    if record:
        writers[RECORD_FILE_NAME] = RecordWriter(output_directory / RECORD_FILE_NAME, metadata)
    listeners: list[TickListener] = [
        BackgroundWriter(name, writer, flight.report_warning, lock_step=metadata.lock_step)
        for name, writer in writers.items()
    ]
    if metadata.mission.get("keep_stream"):
        stream_writer = CameraStreamWriter(output_directory / CAMERA_STREAM_FILE_NAME, flight.report_warning)
        flight.driver.set_packet_sink(stream_writer.add_packet)
        listeners.append(stream_writer)
    return listeners


def write_summary(flight: Flight, output_directory: Path) -> None:
    """Write `summary.json`. An I/O error becomes a flight warning."""
    try:
        write_file(output_directory / SUMMARY_FILE_NAME, flight.summary.to_json())
    except OSError as error:
        flight.report_warning(f"{SUMMARY_FILE_NAME} could not be written ({describe_error(error)})")
