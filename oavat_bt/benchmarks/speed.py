"""Speed benchmark: latency relative to baselines that are timed in the same process."""

import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import fmean, median

import numpy as np
import psutil

from oavat_bt.benchmarks.datasets.clips import Clip
from oavat_bt.benchmarks.datasets.sequences import find_sequences
from oavat_bt.benchmarks.result_store import BenchmarkResult
from oavat_bt.benchmarks.trackers import BaselineTracker
from oavat_bt.errors import DatasetError
from oavat_bt.flight.loop import Flight
from oavat_bt.video_tracking import TARGET_NAME, build_tracking_mission
from oavat_drivers.contract import Command, Driver, Observation, Takeoff
from oavat_models.boxes import Box
from oavat_models.images import Image
from oavat_models.options import ModelOptions
from oavat_models.predictors.planner import Planner, Viewpoint, encode_goal
from oavat_skills.perception.detection_scheduler import SEARCH_INPUT_SIZE_PX
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.percept import TrackingState
from oavat_skills.perception.pipeline import PerceptionPipeline

MAX_FRAME_COUNT = 300
WARM_UP_TICK_COUNT = 20
DEFAULT_REPEAT_COUNT = 15
TRACKER_REPEAT_COUNT = 200
CANDIDATE_COUNT = 10


class PreloadedDriver(Driver):
    """Replays observations read in advance from another driver, so that video decoding is not timed."""

    lock_step = True

    def __init__(self, source: Driver, observation_count: int) -> None:
        with source:
            source.send(Takeoff(1.5))
            self.observations = [source.observe() for _ in range(observation_count)]
        self._observation_iterator = iter(self.observations)

    def observe(self) -> Observation:
        return next(self._observation_iterator)

    def send(self, command: Command) -> Command | None:
        return command

    def close(self) -> None:
        pass


def measure_speed(
    sequence_directory: Path, model_options: ModelOptions, nano_weights_directory: Path | None
) -> BenchmarkResult:
    """Return latencies, memory use and speed-ups (baseline time divided by oavat's) on one sequence.

    A speed-up is None if its baseline is unavailable: TrackerNano's weights, or the ultralytics library.
    """
    sequence = find_sequences(sequence_directory)[0].read_sequence()
    clip = sequence.clip.slice_frames(0, min(sequence.clip.frame_count, MAX_FRAME_COUNT))
    box = sequence.ground_truth[0]
    if box is None or not box.area:
        raise DatasetError(f"Sequence '{sequence.name}' has no ground-truth box in its first frame.")
    metrics, tick_s = _time_ticks(clip, box, model_options)

    [image] = clip.slice_frames(0, 1).read_images()
    networks = PerceptionNetworks(model_options)
    tracker, detector, identity = networks.tracker, networks.detector, networks.identity
    planner = Planner(model_options)
    template = tracker.create_template(image, box)
    rng = np.random.default_rng(0)
    viewpoint = Viewpoint(1.0, 0.75, 0.0, 1.6)
    durations_s = {
        "tick": tick_s,
        "step": _measure_median_duration(
            lambda: tracker.find_peaks(template, image, box), TRACKER_REPEAT_COUNT
        ),
        "acquire": _measure_median_duration(
            lambda: (
                detector.detect_objects(image, SEARCH_INPUT_SIZE_PX),
                identity.compute_embeddings(image, [box] * CANDIDATE_COUNT),
            )
        ),
        "plan": _measure_median_duration(
            lambda: planner.plan_paths(
                planner.extract_features(image).planner, viewpoint, encode_goal((4, 1), 1.7, viewpoint), rng
            )
        ),
    }
    ortrack_s = _time_eager_ortrack()
    nano_s = _time_nano(nano_weights_directory, image, box) if nano_weights_directory else None
    yoloe_s = _time_eager_yoloe() if find_spec("ultralytics") else None
    return {
        "track_vs_eager_ortrack": ortrack_s / durations_s["tick"],
        "step_vs_nano": nano_s and nano_s / durations_s["step"],
        "acquire_vs_eager_yoloe": yoloe_s and yoloe_s / durations_s["acquire"],
        "plan_vs_eager_ortrack": ortrack_s / durations_s["plan"],
        **metrics,
        **{f"{name}_ms": 1000 * duration_s for name, duration_s in durations_s.items()},
    }


def _time_ticks(clip: Clip, box: Box, model_options: ModelOptions) -> tuple[BenchmarkResult, float]:
    """Fly over the clip and return its metrics and the mean tick duration in seconds while tracking.

    Perception runs in lock-step, so each tick includes the time of the worker thread.
    """
    mission = build_tracking_mission(clip.source, {TARGET_NAME: {}}, clip.replay_overrides)
    process, start_time = psutil.Process(), time.time()
    import_duration_s = start_time - process.create_time()
    driver = PreloadedDriver(mission.driver.open(0), clip.frame_count)
    preloaded_bytes = sum(
        observation.frame.image.nbytes for observation in driver.observations if observation.frame
    )

    start_time, peak_rss_bytes = time.perf_counter(), 0
    perception = PerceptionPipeline(
        {TARGET_NAME: TargetOptions(box=box)}, model_options, moves=False, lock_step=True
    )
    tick_timings: list[tuple[float, TrackingState]] = []
    with Flight(mission, driver=driver, perception=perception) as flight:
        for tick in islice(flight.iterate_ticks(), clip.frame_count):
            tick_timings.append((time.perf_counter() - start_time, tick.tracking_state))
            peak_rss_bytes, start_time = max(peak_rss_bytes, process.memory_info().rss), time.perf_counter()
    tracking_durations_s = [
        duration_s for duration_s, state in tick_timings[WARM_UP_TICK_COUNT:] if state is TrackingState.TRACK
    ]
    if not tracking_durations_s:
        raise DatasetError(
            f"The target was not tracked after the first {WARM_UP_TICK_COUNT} frames of '{clip.source}'."
        )
    return {
        "frames_per_second": 1 / fmean(tracking_durations_s),
        "p99_tick_ms": 1000 * float(np.percentile(tracking_durations_s, 99)),
        "start_up_s": import_duration_s + tick_timings[0][0],
        "peak_memory_mb": (peak_rss_bytes - preloaded_bytes) / 2**20,
    }, fmean(tracking_durations_s)


def _time_eager_ortrack() -> float:
    import torch

    from oavat_models.networks.ortrack import ORTrack, ORTrackConfig

    config = ORTrackConfig()
    network, extent = ORTrack(config).eval(), torch.full((1, 2), 0.5)
    template, search = (torch.randn(1, 3, side, side) for side in (config.template_px, config.search_px))
    with torch.inference_mode():
        return _measure_median_duration(lambda: network(template, search, extent))


def _time_eager_yoloe() -> float:
    """Time YOLOE with random weights, since latency does not depend on the weights' values."""
    import torch
    from ultralytics.nn.tasks import YOLOESegModel

    network, image = YOLOESegModel("yoloe-11l-seg.yaml", verbose=False).eval(), torch.rand(1, 3, 480, 640)
    with torch.inference_mode():
        return _measure_median_duration(lambda: network(image), repeat_count=3)


def _time_nano(weights_directory: Path, image: Image, box: Box) -> float:
    nano = BaselineTracker("nano", weights_directory).create_opencv_tracker()
    nano.init(image, [round(coordinate) for coordinate in box])
    return _measure_median_duration(lambda: nano.update(image), TRACKER_REPEAT_COUNT)


def _measure_median_duration(
    function: Callable[[], object], repeat_count: int = DEFAULT_REPEAT_COUNT
) -> float:
    """Return the median duration of `function` in seconds, after one warm-up call."""
    function()
    timestamps: Sequence[float] = [
        time.perf_counter(),
        *((function(), time.perf_counter())[1] for _ in range(repeat_count)),
    ]
    return float(median(np.diff(timestamps)))
