"""Writing, reading and replaying flight records, and the reports made from them."""

import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from fakes import FakeDriver, FakePerception, build_mission
from oavat_bt import Summary, fly
from oavat_bt.errors import RecordError
from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand
from oavat_bt.recording.reader import RecordReader
from oavat_bt.recording.replay import replay_record
from oavat_bt.recording.topics import TOPICS
from oavat_bt.recording.writer import RecordWriter
from oavat_drivers.geometry import Camera
from oavat_skills.motion.land import LandOptions
from oavat_skills.perception.percept import Percept, TargetState

MARKUP_NAME = '<img src=x onerror="window.hacked=1"> & </script>'


class RecordedFlight(NamedTuple):
    directory: Path
    ticks: list
    summary: Summary


class TickCollector(list):
    handle_tick = list.append

    def close(self, summary):
        pass


@pytest.fixture(scope="module")
def recorded_flight(tmp_path_factory):
    """A flight with a designated target, an operator hold, frozen video and an odd image size."""
    directory, ticks, driver = tmp_path_factory.mktemp("run"), TickCollector(), FakeDriver()

    def create_listeners(flight):
        driver.script = {
            1: lambda _: flight.submit_command(
                OperatorCommand(OperatorAction.DESIGNATE, "guest", (30.0, 60.0))
            ),
            3: lambda _: flight.submit_command(OperatorCommand(OperatorAction.HOLD)),
            3.5: lambda _: flight.submit_command(OperatorCommand(OperatorAction.RESUME)),
            4: lambda _: setattr(driver, "is_video_frozen", True),
            5: lambda _: vars(driver).update(is_video_frozen=False, camera=Camera(161, 121, 1.5)),
        }
        return [ticks]

    steps = ["takeoff", {"notify": MARKUP_NAME}, {"goto": [5, 1]}, "snapshot", "land"]
    test_mission = build_mission(steps, name=MARKUP_NAME, targets={"guest": {}})
    summary = fly(
        test_mission, driver=driver, perception=FakePerception("guest"), out=directory, watch=create_listeners
    )
    return RecordedFlight(directory, ticks, summary)


def strip_images(tick):
    frame = replace(tick.observation.frame, image=None)
    return replace(tick, observation=replace(tick.observation, frame=frame), portraits=list(tick.portraits))


def test_every_tick_round_trips_through_a_record(recorded_flight):
    directory, ticks, summary = recorded_flight
    record = RecordReader(directory)
    for original_tick, decoded_tick in zip(ticks, record.read_ticks(), strict=True):
        assert strip_images(decoded_tick) == strip_images(original_tick)
        pixel_errors = (
            decoded_tick.observation.frame.image.astype(int) - original_tick.observation.frame.image
        )
        assert np.abs(pixel_errors).mean() < 3
    assert (record.summary, record.metadata.versions) == (summary, FakePerception().versions)


def test_record_is_indexed_mcap_with_the_foxglove_video_schema(recorded_flight):
    with (recorded_flight.directory / "flight.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().chunk_indexes
        schema, _, message = next(reader.iter_messages("/camera"))
    assert schema.name == "foxglove.CompressedVideo"
    assert list(json.loads(schema.data)["properties"]) == ["timestamp", "frame_id", "data", "format"]
    assert json.loads(message.data)["data"].startswith("AAAAAWd")  # Annex B, starting with the SPS.


def test_numpy_and_non_finite_numbers_are_written_as_strict_json():
    target_state = TargetState(confidence=np.float32(0.5), position=(math.inf, np.float64(1)), whole=np.True_)
    data = TOPICS["/percept"].encode(Percept({"a": target_state}))
    json.loads(data, parse_constant=pytest.fail)
    assert TOPICS["/percept"].decode(data).targets == {"a": target_state}


def test_stream_url_credentials_are_not_recorded(recorded_flight, tmp_path):
    metadata = RecordReader(recorded_flight.directory).metadata
    driver = {"type": "replay", "source": "rtsp://me:s3cret@127.0.0.1/live?key=s3cret"}
    RecordWriter(tmp_path / "a.mcap", replace(metadata, mission={"driver": driver})).close(
        recorded_flight.summary
    )
    assert RecordReader(tmp_path / "a.mcap").metadata.mission["driver"]["source"] == "rtsp://127.0.0.1"


def test_truncated_record_yields_the_ticks_before_the_truncation(recorded_flight, tmp_path):
    content, tick_counts = (recorded_flight.directory / "flight.mcap").read_bytes(), []
    for offset in range(len(content) // 4, len(content), len(content) // 17):
        (tmp_path / "flight.mcap").write_bytes(content[:offset])
        commands = [tick.command for tick in RecordReader(tmp_path).read_ticks(decode_images=False)]
        assert commands == [tick.command for tick in recorded_flight.ticks[: len(commands)]]
        tick_counts.append(len(commands))
    assert 0 < min(tick_counts) < len(recorded_flight.ticks) / 2 < max(tick_counts)


def test_damage_is_named_by_replay_and_report(oavat, recorded_flight, tmp_path):
    content = bytearray((recorded_flight.directory / "flight.mcap").read_bytes())
    content[content.index(b"zstd", len(content) // 4) + 100] ^= 1
    (tmp_path / "flight.mcap").write_bytes(content)
    replay, report = oavat("replay", tmp_path), oavat("report", tmp_path)
    assert (replay.code, replay.out, report.code) == (2, "", 0)
    for text in (replay.err, report.err, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "is damaged after" in text


def write_empty_mcap(path, version=None):
    with path.open("wb") as file:
        mcap = Writer(file)
        mcap.start()
        if version:
            mcap.add_metadata("oavat", {"version": version})
        mcap.finish()


@pytest.mark.parametrize("command", ["report", "replay"])
@pytest.mark.parametrize(
    ("create_file", "expected_message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "not a flight record"),
        (lambda path: path.write_text("tree: takeoff"), "not a flight record"),
        (write_empty_mcap, "not a flight record"),
        (lambda path: write_empty_mcap(path, "2"), "version 2"),
    ],
)
def test_invalid_record_is_rejected_with_the_cause(oavat, tmp_path, command, create_file, expected_message):
    create_file(tmp_path / "a.mcap")
    result = oavat(command, tmp_path / "a.mcap")
    assert (result.code, expected_message in result.err) == (2, True)


def test_unchanged_code_replays_to_identical_commands(oavat, recorded_flight):
    result = oavat("replay", recorded_flight.directory)
    assert (result.code, result.out) == (
        0,
        f"Identical: all {len(recorded_flight.ticks)} ticks were decided as recorded.\n",
    )


def test_replay_reports_the_intervals_that_an_override_changes(oavat, recorded_flight):
    differences = replay_record(RecordReader(recorded_flight.directory), ["safety.top_speed=1"]).differences
    overspeed_times = [tick.time for tick in recorded_flight.ticks if getattr(tick.command, "forward", 0) > 1]
    assert all(
        any(difference.start_s <= time <= difference.end_s for difference in differences)
        for time in overspeed_times
    )
    assert differences[0].start_s == pytest.approx(overspeed_times[0], abs=0.15)
    result = oavat("replay", recorded_flight.directory / "flight.mcap", "--set", "safety.top_speed=1")
    assert result.code == 1
    assert "  replayed  goto" in result.out


def test_replay_does_not_need_the_reference_photos(tmp_path):
    (photo := tmp_path / "me.jpg").touch()
    test_mission = build_mission(["takeoff", "land"], targets={"me": {"reference": str(photo)}})
    fly(test_mission, driver=FakeDriver(), perception=FakePerception("me"), out=tmp_path)
    photo.unlink()
    assert not replay_record(RecordReader(tmp_path)).differences


def test_replay_of_a_python_tree_requires_the_tree(tmp_path):
    fly(
        build_mission(),
        driver=FakeDriver(),
        perception=FakePerception(),
        out=tmp_path,
        tree=LandOptions().build,
    )
    with pytest.raises(RecordError, match="built in Python"):
        replay_record(RecordReader(tmp_path))
    assert not replay_record(RecordReader(tmp_path), tree=LandOptions().build).differences


def test_report_shows_the_flight_and_requests_no_external_resources(oavat, recorded_flight, page, tmp_path):
    assert oavat("report", recorded_flight.directory, "--out", tmp_path / "page.html").code == 0
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    assert (page.inner_text("h1"), page.inner_text("#status")) == (MARKUP_NAME, "success")
    for expected_text in (
        MARKUP_NAME,
        "Acquired, with probability 0.80",
        "Operator command: 'hold'",
        "The video is frozen",
    ):
        assert expected_text in page.inner_text("#transitions")
    assert (page.locator("#timeline svg").count(), page.locator("figure img").count()) == (3, 2)
    assert page.evaluate("document.querySelector('#map').naturalWidth") > 0
    assert page.evaluate("window.hacked") is None
    page.click("#transitions .time:text-is('3.0 s')")
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(3.0)
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]


def test_report_overwrites_only_an_earlier_report(oavat, tmp_path):
    fly(build_mission(["land"]), driver=FakeDriver(), perception=FakePerception(), out=tmp_path)
    original_content = (tmp_path / "flight.mcap").read_bytes()
    assert [oavat("report", tmp_path).code for _ in range(2)] == [0, 0]
    assert oavat("report", tmp_path, "--out", tmp_path / "flight.mcap").code == 2
    assert (tmp_path / "flight.mcap").read_bytes() == original_content


KILLED_FLIGHT_SCRIPT = """
import os, signal, sys
from oavat_bt import fly
from fakes import FakeDriver, FakePerception, build_mission

def kill_process(driver):
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

fly(build_mission(), driver=FakeDriver({6: kill_process}), perception=FakePerception(), out=sys.argv[1])
"""


def test_killed_flight_loses_at_most_one_second_and_supports_report_and_replay(oavat, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_FLIGHT_SCRIPT, tmp_path]).returncode != 0
    record = RecordReader(tmp_path)
    assert max(tick.time for tick in record.read_ticks()) >= 5 - 1e-6
    assert (record.summary.status, record.summary.landed) == ("unfinished", False)
    assert oavat("report", tmp_path).code == 0
    assert "The record is truncated" in (tmp_path / "report.html").read_text(encoding="utf-8")
    replay = oavat("replay", tmp_path)
    assert (replay.code, "truncated" in replay.err) == (0, True)
    with av.open(tmp_path / "annotated.mp4") as video:
        assert max(frame.time for frame in video.decode(video=0)) >= 4


def test_replay_can_raise_a_recorded_limit(tmp_path):
    mission = build_mission(["takeoff", {"goto": [2, 0]}, "land"], safety={"top_speed": 0.5})
    fly(mission, driver=FakeDriver(), perception=FakePerception(), out=tmp_path)
    assert not replay_record(RecordReader(tmp_path)).differences
    assert replay_record(RecordReader(tmp_path), ["safety.top_speed=1"]).differences
