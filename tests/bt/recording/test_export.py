"""`oavat export`, and the camera's own stream."""

import csv
import json
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import shapely

import autopilots
import tellos
from fakes import FakeDriver, FakePerception, ScriptedTracks, build_mission
from oavat_bt import fly, parse
from oavat_bt.recording.crop_window import plan_crop_window
from oavat_bt.recording.stream_writer import CameraStreamWriter, PacketClock
from oavat_drivers.contract import VideoPacket
from oavat_drivers.video.decoding import decode_container
from oavat_drivers.video.packet_tap import PacketTap
from oavat_models.boxes import Box
from oavat_skills.perception.percept import Percept, TargetState, TrackingState
from oavat_skills.perception.recorded import RecordedPerception

RELEASE_DIRECTORY = Path(__file__).parents[2] / "compatibility" / "v0.1.0"


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A flight 2 m east from the equator, past one person who stands and one who walks north."""
    steps = [{"takeoff": 1}, {"seen": "intruder"}, {"notify": "=1+$track.id, é"}, {"goto": [2, 0]}]
    mission = build_mission(
        steps,
        targets={"intruder": {"any": "person"}},
        home={"lat": 0, "lon": 10, "heading": 90},
        events={"alarm": {"position": "position"}},
        on_end="land",
    )
    directory, tracks = (
        tmp_path_factory.mktemp("run"),
        ScriptedTracks(lambda t: {1: (11.13, 0), 2: (0, 9 + t)}),
    )

    def submit_alarm(flight):
        flight.submit_event("alarm", {"position": [0, -11.06]})
        return []

    fly(mission, driver=FakeDriver(), perception=tracks, out=directory, watch=submit_alarm)
    return directory


def decode_video(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_geojson_has_the_path_the_tracks_the_alerts_and_the_events(oavat, run_directory, tmp_path):
    assert oavat("export", run_directory, "--out", tmp_path / "a.geojson").code == 0
    features = {
        (each["properties"]["layer"], each["properties"].get("track_id")): shapely.geometry.shape(
            each["geometry"]
        )
        for each in json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    }
    assert features.keys() == {
        ("path", None),
        ("track", 1),
        ("track", 2),
        ("alert", 1),
        ("alert", 2),
        ("event", None),
    }
    assert features["path", None].bounds == pytest.approx((10, 0, 10.000018, 0), abs=3e-6)
    assert features["alert", 1] == features["track", 1]
    assert features["alert", 1].coords[0] == pytest.approx((10.0001, 0), abs=1e-7)
    assert features["event", None].coords[0] == pytest.approx((10, -0.0001), abs=1e-7)
    assert features["track", 2].distance(features["alert", 2]) < 1e-7 < features["track", 2].length


def test_csv_keeps_numbers_and_disables_formulas(oavat, run_directory, tmp_path):
    assert oavat("export", run_directory, "--out", tmp_path / "a.csv", "--home", "0,-20,90").code == 0
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    alert = next(row for row in rows if row["layer"] == "alert" and row["track_id"] == "1")
    assert (alert["text"], alert["kind"], alert["forward_m"], alert["error_m"]) == (
        "'=1+1, é",
        "person",
        "11.13",
        "0.5",
    )
    assert float(alert["lon"]) == pytest.approx(-19.9999, abs=1e-7)
    assert [row["height_m"] for row in rows if row["layer"] == "path"][-1] == "0.0"


@pytest.mark.parametrize("name", ["a.csv", "a.geojson", "a.mp4"])
def test_export_replaces_no_file_of_the_user(oavat, run_directory, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert oavat("export", run_directory, "--out", tmp_path / name).code == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["a.kml"], "ends in .geojson"),
        (["a.csv", "--home", "47,8"], "expected LAT,LON,HEADING"),
        (["a.csv", "--home", "95,8,0"], "expected LAT,LON,HEADING"),
        (["a.csv", "--crop", "wide"], "--crop has no effect"),
        (["a.mp4", "--crop", "wide", "--target", "nobody"], "is not a target"),
        (["a.geojson"], "has no takeoff position"),
    ],
)
def test_invalid_export_is_refused(oavat, tmp_path, arguments, expected_message):
    code, _, error_text = oavat("export", RELEASE_DIRECTORY, "--out", tmp_path / arguments[0], *arguments[1:])
    assert code == 2 and expected_message in error_text
    assert not list(tmp_path.iterdir())


def test_released_record_exports(oavat, tmp_path):
    assert oavat("export", RELEASE_DIRECTORY, "--out", tmp_path / "a.csv").code == 0
    assert oavat("export", RELEASE_DIRECTORY, "--out", tmp_path / "a.mp4").code == 0
    assert [image.shape for _, image in decode_video(tmp_path / "a.mp4")] == 46 * [(192, 256, 3)]


class ShakingCamera(FakeDriver, RecordedPerception):
    """A textured scene that shakes by several pixels, in which a red target walks to the right."""

    SCENE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (140, 180), np.uint8), (0, 0), 1)

    def observe(self):
        observation = super().observe()
        x, y = np.random.default_rng(self.step_index).integers(7, 14, 2).tolist()
        scene, left = np.dstack([self.SCENE] * 3), 50 + 2 * self.step_index
        scene[55:85, left : left + 10] = 255, 0, 0
        self.percept = Percept({"ann": TargetState(TrackingState.TRACK, Box(left - x, 55 - y, 10, 30))})
        return replace(
            observation, frame=replace(observation.frame, image=scene[y : y + 120, x : x + 160].copy())
        )


def find_target_centres(path):
    masks = [(image[..., 0] > 200) & (image[..., 1] < 60) for _, image in decode_video(path)]
    return np.array([np.argwhere(mask).mean(axis=0)[::-1] for mask in masks]), masks[0].shape


def test_crop_follows_the_target_and_removes_the_shake(oavat, tmp_path):
    camera = ShakingCamera()
    fly(build_mission([{"wait": 3}], targets={"ann": {}}), driver=camera, perception=camera, out=tmp_path)
    assert oavat("export", tmp_path, "--out", tmp_path / "whole.mp4").code == 0
    assert oavat("export", tmp_path, "--out", tmp_path / "crop.mp4", "--crop", "upright").code == 0
    whole_centres, _ = find_target_centres(tmp_path / "whole.mp4")
    centres, (height, width) = find_target_centres(tmp_path / "crop.mp4")
    assert len(centres) == len(whole_centres) == 31 and width / height == pytest.approx(9 / 16, abs=0.02)
    assert np.abs(centres - (width / 2, height / 2)).max() < 2
    assert np.diff(centres, axis=0).std() < 0.2 * np.diff(whole_centres, axis=0).std()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("aspect_ratio", [9 / 16, 16 / 9])
def test_window_stays_inside_the_image_and_contains_the_target(seed, aspect_ratio):
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.uniform(0, (560, 330), (50, 2)), rng.uniform(20, (80, 150), (50, 2))])
    window = plan_crop_window(np.arange(50) / 10, boxes, rng.normal(0, 30, (50, 2)), (640, 480), aspect_ratio)
    assert (window.corners >= 0).all() and (window.corners + window.size <= (640, 480)).all()
    assert (window.corners <= boxes[:, :2] + 1e-9).all()
    assert (window.corners + window.size >= boxes[:, :2] + boxes[:, 2:] - 1e-9).all()


@pytest.mark.parametrize(
    ("codec_name", "file_name"), [("libx264", "a.ts"), ("libx265", "a.ts"), ("libx264", "a.flv")]
)
def test_kept_stream_decodes_to_the_same_pixels(tmp_path, codec_name, file_name):
    with av.open(str(tmp_path / file_name), "w") as container:
        stream = container.add_stream(
            codec_name,
            30,
            {"x265-params": "log-level=0:pools=none"} if codec_name == "libx265" else {},
            width=64,
            height=48,
        )
        for index in range(12):
            image = np.dstack([ShakingCamera.SCENE[index : index + 48, :64]] * 3)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    warnings, packet_tap = [], PacketTap()
    writer = CameraStreamWriter(tmp_path / "camera.mp4", warnings.append)
    packet_tap.sink = lambda packet: writer.add_packet(replace(packet, arrival_time=1000 + packet.pts_s))
    with closing(decode_container(av.open(str(tmp_path / file_name)), packet_tap)) as decoded_images:
        assert len(list(decoded_images)) == 12
    writer.close(None)
    assert not warnings
    (source_times, source_images), (times, images) = (
        zip(*decode_video(tmp_path / name), strict=True) for name in (file_name, "camera.mp4")
    )
    assert np.array_equal(images, source_images)
    assert np.diff(times) == pytest.approx(np.diff(source_times), abs=1e-3)


def test_unsupported_stream_is_a_warning(tmp_path):
    warnings = []
    writer = CameraStreamWriter(tmp_path / "camera.mp4", warnings.append)
    writer.add_packet(VideoPacket(b"\xff\xd8", "mjpeg", (64, 48), time.time()))
    writer.close(None)
    assert "the stream is mjpeg" in warnings[0] and not list(tmp_path.iterdir())


def test_clock_removes_jitter_and_keeps_gaps():
    arrival_times = 1000 + np.arange(300) / 25 + np.random.default_rng(0).uniform(0, 0.03, 300)
    arrival_times[200:] += 2
    clock = PacketClock()
    times = np.array(
        [clock.compute_timestamps(VideoPacket(b"", "h264", (2, 2), each))[0] for each in arrival_times]
    )
    assert np.abs(np.diff(times[100:200]) - 1 / 25).max() < 0.003
    assert np.abs(times - arrival_times).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver_name", "run_emulator"), [("tello", tellos.run_emulator), ("mavlink", autopilots.run_emulator)]
)
def test_emulated_aircrafts_stream_is_kept_and_cropped(oavat, tmp_path, driver_name, run_emulator):
    perception = FakePerception("ann")
    with run_emulator() as (options, _):
        driver = {"type": driver_name, **options.model_dump(mode="json", exclude_unset=True)}
        mission = parse({"driver": driver, "targets": {"ann": {}}, "keep_stream": True, "tree": {"wait": 4}})

        def designate_target(flight):
            perception.designate_target("ann", (0, 0))
            return []

        summary = fly(mission, perception=perception, out=tmp_path, watch=designate_target, dry_run=True)
    assert (summary.status, summary.warnings) == ("success", ())
    assert oavat("export", tmp_path, "--out", tmp_path / "whole.mp4").code == 0
    assert oavat("export", tmp_path, "--out", tmp_path / "crop.mp4", "--crop", "wide").code == 0
    kept, whole, crop = (decode_video(tmp_path / f"{name}.mp4") for name in ("camera", "whole", "crop"))
    assert len(kept) == len(crop) > 10 and 1.5 < kept[-1][0] < 5
    assert np.array_equal([image for _, image in kept], [image for _, image in whole])
