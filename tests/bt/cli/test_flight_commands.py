"""`oavat run`, `track` and `portrait`, on the real networks."""

import csv
import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import PIL.Image
import pytest

from oavat_bt.mission import shipped
from oavat_drivers.geometry import Pose
from oavat_drivers.plugins import SimOptions
from oavat_drivers.simulation.simulation import Simulation
from oavat_models.boxes import Box

VISITOR_PHOTO = shipped("photos/visitor.jpg")

LIST_IMPORTS_SCRIPT = """
import json, sys
from oavat_bt.cli import main

try:
    main(sys.argv[1:])
finally:
    print(json.dumps(list(sys.modules)))
"""


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """A directory of images that pan across the visitor and bystanders, and the visitor's box in each."""
    directory, boxes = tmp_path_factory.mktemp("frames"), []
    with closing(Simulation(SimOptions(), 0)) as simulation:
        for index in range(40):
            simulation.step(1 / 30)
            simulation.aircraft.pose = Pose(z=1.6, yaw=0.01 * index)
            PIL.Image.fromarray(simulation.render_image()).save(directory / f"{index}.jpg")
            boxes.append(Box(*simulation.compute_bounding_box(simulation.lead)))
    return directory, boxes


@pytest.mark.parametrize("start_option", ["--reference", "--box"])
def test_track_writes_one_csv_row_per_frame(oavat, footage, tmp_path, start_option):
    directory, true_boxes = footage
    option_value = VISITOR_PHOTO if start_option == "--reference" else ",".join(map(str, true_boxes[0]))
    assert oavat("track", directory, start_option, option_value, "--out", tmp_path).code == 0
    header, *rows = csv.reader((tmp_path / "boxes.csv").read_text().splitlines())
    assert header == ["frame", "state", "x", "y", "w", "h", "confidence"]
    assert [int(row[0]) for row in rows] == list(range(40))
    assert all(row[2:6] == [""] * 4 for row in rows if row[1] == "search")
    ious = [Box(*map(float, row[2:6])).iou(true_boxes[int(row[0])]) for row in rows[-15:]]
    assert np.mean(ious) > 0.3
    assert (tmp_path / "annotated.mp4").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "either --reference"),
        (["--reference", VISITOR_PHOTO, "--box", "1,2,3,4"], "either --reference"),
        (["--reference", "nobody.jpg"], "nobody.jpg"),
        (["--box", "1,2,3"], "four numbers"),
        (["--box", "1,2,0,nan"], "width and height"),
        (["--box", "900,900,40,80"], "outside the 640x480"),
    ],
)
def test_track_rejects_invalid_input_and_writes_nothing(
    oavat, footage, tmp_path, arguments, expected_message
):
    result = oavat("track", footage[0], *arguments, "--out", tmp_path / "out")
    assert result.code == 2 and expected_message in result.err and not (tmp_path / "out").exists()


def test_failed_mission_exits_with_1_and_its_output_directory_is_not_reused(oavat, tmp_path):
    (mission := tmp_path / "m.yaml").write_text("tree: [battery: {below: 0.5}, takeoff]")
    assert oavat("run", mission, "--out", tmp_path).code == 1
    assert json.loads((tmp_path / "summary.json").read_bytes())["status"] == "failure"
    assert oavat("run", mission, "--out", tmp_path).code == 2


def test_flight_from_the_command_line_imports_neither_benchmarks_nor_training(tmp_path):
    (mission_path := tmp_path / "mission.yaml").write_text("tree: [takeoff, land]")
    command = [sys.executable, "-c", LIST_IMPORTS_SCRIPT, "run", mission_path, "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    module_names = set(json.loads(process.stdout.splitlines()[-1]))
    assert "oavat_bt.flight.loop" in module_names
    assert not module_names & {"oavat_bt.benchmarks", "oavat_bt.training"}


@pytest.mark.parametrize("override", ["targets.visitor.reference=[]", "follow.confirm=true"])
def test_mission_with_operator_input_requires_the_console(oavat, tmp_path, override):
    result = oavat("demo", "--set", override, "--out", tmp_path)
    assert result.code == 2 and "--console" in result.err


def test_portrait_writes_a_photo_and_does_not_overwrite_it(oavat, tmp_path):
    assert oavat("portrait", 7, "--out", photo := tmp_path / "seven.jpg").code == 0
    assert PIL.Image.open(photo).size == (480, 640)
    assert oavat("portrait", 8, "--out", photo).code == 2


def test_track_writes_several_targets_and_everyones_tracks(oavat, footage, tmp_path):
    directory, true_boxes = footage
    targets = ["--target", f"visitor={VISITOR_PHOTO}", "--target", f"a,b={shipped('photos/courier.jpg')}"]
    assert oavat("track", directory, *targets, "--mot", "--out", tmp_path).code == 0
    *_, visitor_row, courier_row = csv.DictReader((tmp_path / "boxes.csv").read_text().splitlines())
    assert [(row["target"], row["state"]) for row in (visitor_row, courier_row)] == [
        ("visitor", "track"),
        ("a,b", "search"),
    ]
    tracks = [list(map(float, row)) for row in csv.reader((tmp_path / "tracks.txt").read_text().splitlines())]
    last_boxes = [Box(*row[2:6]) for row in tracks if row[0] == len(true_boxes)]
    assert len(last_boxes) > 1 and max(map(true_boxes[-1].iou, last_boxes)) > 0.6


def test_track_needs_no_target_to_write_everyones_tracks(oavat, footage, tmp_path):
    assert oavat("track", footage[0], "--mot", "--out", tmp_path).code == 0
    assert (tmp_path / "tracks.txt").read_text().count("\n") > 30
