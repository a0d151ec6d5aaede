"""The benchmarks on labelled video, each run end to end on a small rendered dataset."""

import json
from contextlib import closing

import cv2
import pytest

from oavat_bt.benchmarks.crowd import compute_crowd_metrics, is_clear, is_hidden
from oavat_bt.benchmarks.datasets.crowds import CrowdSequence
from oavat_bt.benchmarks.footage import compute_tracking_metrics
from oavat_bt.benchmarks.multi_object import compute_idf1
from oavat_bt.benchmarks.trackers import TrackerOutput
from oavat_drivers.geometry import Pose
from oavat_drivers.plugins import SimOptions
from oavat_drivers.simulation.simulation import Simulation
from oavat_models.boxes import Box

FRAME_COUNT = 54


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    """A directory with a video of one walking person, labelled in single-target and MOTChallenge format."""
    directory = tmp_path_factory.mktemp("set") / "walk"
    (directory / "img").mkdir(parents=True)
    rows = []
    with closing(Simulation(SimOptions(bystanders=0, width=400, height=300), 0)) as simulation:
        simulation.aircraft.pose = Pose(z=1.6)
        for index in range(FRAME_COUNT):
            simulation.lead.pose = Pose(4, index / 30 - 1, 0, 1.5)
            cv2.imwrite(str(directory / "img" / f"{index:04}.jpg"), simulation.render_image()[..., ::-1])
            rows.append(
                ",".join(
                    f"{coordinate:.1f}" for coordinate in simulation.compute_bounding_box(simulation.lead)
                )
            )
    (directory / "seqinfo.ini").write_text("frameRate=15")
    (directory / "groundtruth.txt").write_text("\n".join(rows))
    (directory / "gt.txt").write_text("\n".join(f"{frame},1,{row}" for frame, row in enumerate(rows, 1)))
    return directory


def test_tracking_metrics_match_their_definitions():
    true_box, other_box = Box(0, 0, 10, 10), Box(80, 80, 10, 10)
    outputs = [
        TrackerOutput(true_box, True),
        TrackerOutput(other_box, True),
        TrackerOutput(),
        TrackerOutput(other_box, True),
        TrackerOutput(other_box, False),
    ]
    metrics = compute_tracking_metrics(outputs, [true_box, true_box, true_box, None, None], (50, 50))
    assert metrics == pytest.approx({"mean_iou": 1 / 3, "wrong_target": 2 / 5, "car": 2 / 5})


@pytest.mark.parametrize(("start", "min_iou"), [("box", 0.6), ("photo", 0.3)])
def test_footage_is_tracked_from_a_box_or_a_photo(oavat, sequence, start, min_iou):
    metrics = json.loads(oavat("bench", "footage", sequence.parent, "--start", start, "--json").out)
    assert metrics["mean_iou"] > min_iou and metrics["wrong_target"] == 0


def test_crowd_benchmark_finds_the_labelled_person(oavat, sequence):
    metrics = json.loads(oavat("bench", "crowd", sequence, "--json").out)
    assert metrics["right"] > 0.4 and metrics["stranger"] == 0
    assert metrics["idf1"] >= metrics["baseline_idf1"] > 0.3


def test_a_cached_run_gives_the_same_figures_without_the_detector(oavat, sequence, monkeypatch):
    arguments = "bench", "footage", sequence.parent, "--start", "photo", "--present", "--json"
    metrics = json.loads(oavat(*arguments).out)
    monkeypatch.setattr(
        "oavat_models.predictors.transformers_detector.TransformersDetector.detect_objects",
        lambda *_: pytest.fail("The detector ran"),
    )
    assert json.loads(oavat(*arguments).out) == metrics
    assert metrics["present"] and metrics["mean_iou"] > 0.3


def create_crowd(boxes_by_person, visibilities=None):
    return CrowdSequence("crowd", None, boxes_by_person, frozenset(boxes_by_person), visibilities or {})


@pytest.mark.parametrize(
    ("box", "visibility", "is_expected_clear", "is_expected_hidden"),
    [
        (Box(200, 100, 40, 100), None, True, False),
        (Box(200, 100, 20, 59), None, False, False),
        (Box(-1, 100, 40, 100), None, False, False),
        (Box(130, 90, 40, 100), None, False, False),
        (Box(105, 90, 40, 100), None, False, True),
        (Box(105, 110, 40, 100), None, False, False),
        (Box(105, 90, 40, 100), 0.8, True, False),
        (Box(200, 100, 40, 100), 0.4, False, True),
    ],
)
def test_clear_and_hidden_match_their_definitions(box, visibility, is_expected_clear, is_expected_hidden):
    crowd = create_crowd({1: {0: box}, 2: {0: Box(100, 100, 40, 100)}}, visibility and {(1, 0): visibility})
    assert is_clear(crowd, 1, 0, Box(0, 0, 640, 480)) == is_expected_clear
    assert is_hidden(crowd, 1, 0) == is_expected_hidden


def test_crowd_metrics_leave_out_hidden_frames():
    own_box, other_box = Box(0, 0, 40, 100), Box(100, 0, 40, 100)
    crowd = create_crowd(
        {1: dict.fromkeys(range(2, 6), own_box), 2: dict.fromkeys(range(6), other_box)}, {(1, 5): 0.1}
    )
    outputs = [
        TrackerOutput(box, bool(box)) for box in (None, other_box, own_box, own_box, other_box, other_box)
    ]
    metrics = compute_crowd_metrics(outputs, crowd, 1, range(2, 6))
    assert metrics == pytest.approx({"frames": 3, "right": 2 / 3, "stranger": 1 / 3, "false_lock": 1 / 2})


def test_an_id_switch_halfway_halves_idf1():
    box = Box(0, 0, 40, 100)
    assert (
        compute_idf1(
            create_crowd({1: dict.fromkeys(range(4), box)}),
            {0: {7: box}, 1: {7: box}, 2: {8: box}, 3: {8: box}},
        )
        == 0.5
    )


@pytest.mark.slow
def test_speed_benchmark_reports_ratios_only_for_available_baselines(oavat, sequence, monkeypatch):
    monkeypatch.setattr("oavat_bt.benchmarks.speed.find_spec", lambda module: None)
    metrics = json.loads(oavat("bench", "speed", sequence, "--json").out)
    assert metrics["step_vs_nano"] is metrics["acquire_vs_eager_yoloe"] is None
    assert metrics["frames_per_second"] == pytest.approx(1000 / metrics["tick_ms"])
    assert metrics["track_vs_eager_ortrack"] * metrics["tick_ms"] == pytest.approx(
        metrics["plan_vs_eager_ortrack"] * metrics["plan_ms"]
    )


@pytest.mark.slow
def test_reidentification_accuracy_on_real_crops(oavat, data):
    assert json.loads(oavat("bench", "identity", data / "reid", "--json").out)["top1"] > 0.78


@pytest.mark.parametrize("tracker", ["oavat", "nano"])
def test_tracking_iou_on_real_footage(oavat, data, tracker):
    baseline_arguments = ["--tracker", tracker, "--weights", data / "peers"] if tracker == "nano" else []
    result = oavat(
        "bench", "footage", data / "footage", "--only", "otb_Crossing", "--json", *baseline_arguments
    )
    assert json.loads(result.out)["mean_iou"] > 0.55
