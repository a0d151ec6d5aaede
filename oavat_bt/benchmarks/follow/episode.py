"""One seeded simulator episode, flown with the same loop, tree and safety filter as any mission."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from oavat_bt.benchmark_choices import Suite, Variant, VehicleName
from oavat_bt.benchmarks.follow.scoring import DESIRED_DISTANCE_M, SimulationScorer
from oavat_bt.benchmarks.follow.suites import (
    FOLLOW_OPTIONS_BY_VARIANT,
    MODEL_OPTIONS_BY_VARIANT,
    SCENES_BY_SUITE,
    TARGET_NAME,
    RawOptions,
    build_follow_tree,
)
from oavat_bt.benchmarks.result_store import BenchmarkResult
from oavat_bt.flight.loop import Flight
from oavat_bt.mission import Mission, parse
from oavat_bt.ui.video import AnnotatedVideoWriter
from oavat_drivers.contract import Phase
from oavat_drivers.plugins import SimOptions
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.simulation.driver import SimDriver, SimulationDriver
from oavat_drivers.simulation.emulators.tello.lock_step import LockStepTelloDriver
from oavat_drivers.simulation.portrait import render_portrait

TARGET_HEIGHT_RANGE_M = (1.1, 1.95)
TELLO_DRIVER_OPTIONS = {"type": "tello", "host": "127.0.0.1"}
"""Gives the mission a real Tello's limits. The flight uses a lock-step driver, so no socket is opened."""


@dataclass(frozen=True)
class FollowEpisode:
    """An episode in which the mission receives only a reference photo and the target's class."""

    suite: Suite
    seed: int
    vehicle: VehicleName = "ideal"
    variant: Variant = "default"
    overrides: tuple[str, ...] = ()

    def run(self, video_directory: Path | None = None) -> BenchmarkResult:
        """Fly and score the episode, and save a video of a failure in `video_directory`.

        Episodes are deterministic, so a failed one is flown a second time to record the video.
        """
        result = self.fly_and_score()
        if video_directory and result["failure"]:
            video_directory.mkdir(parents=True, exist_ok=True)
            self.fly_and_score(
                video_directory / f"{self.suite}-{self.vehicle}-{self.variant}-{self.seed}.mp4"
            )
        return result

    def fly_and_score(self, video_path: Path | None = None) -> BenchmarkResult:
        """Fly the episode once, optionally recording it. Scoring starts when the takeoff ends."""
        figure_id, scene = self.sample_scene()
        with tempfile.TemporaryDirectory() as directory:
            mission = self.build_mission(figure_id, scene, Path(directory))
            driver, video_delay_s = self.open_driver(SimOptions(**scene))
            flight = Flight(mission, seed=self.seed, driver=driver)
        with flight, closing(flight.iterate_ticks()) as ticks:
            scorer = SimulationScorer(
                driver.simulation, self.suite, mission.vehicle.min_distance, video_delay_s
            )
            video_writer = AnnotatedVideoWriter(video_path, flight.metadata) if video_path else None
            for tick in ticks:
                if video_writer:
                    video_writer.handle_tick(tick)
                if tick.observation.telemetry.phase is Phase.GUIDED:
                    scorer.score_step(tick.percept.targets[TARGET_NAME])
                if scorer.is_finished:
                    break
            if video_writer:
                video_writer.close(flight.summary)
            return scorer.compute_result()

    def open_driver(self, scene: SimOptions) -> tuple[SimulationDriver, float]:
        """Return the driver and its true video latency in seconds."""
        if self.vehicle == "ideal":
            return SimDriver(scene, self.seed), 0.0
        tello = LockStepTelloDriver(scene, self.seed)
        return tello, tello.firmware.airframe_parameters.video_delay_s

    def sample_scene(self) -> tuple[int, RawOptions]:
        """Return the target's figure id and the `sim` driver's options, both determined by suite and seed."""
        rng, scenes = np.random.default_rng([self.seed, *self.suite.encode()]), SCENES_BY_SUITE[self.suite]
        figure_id = int(rng.integers(RESERVED_FIGURE_ID_COUNT))
        actor_options = {
            "lead": figure_id,
            "lead_height": rng.uniform(*TARGET_HEIGHT_RANGE_M),
            "dressed_like": figure_id,
        }
        return figure_id, actor_options | scenes[self.seed % len(scenes)]

    def build_mission(self, figure_id: int, scene: RawOptions, directory: Path) -> Mission:
        """Write the target's reference photo into `directory`, and return the mission that uses it."""
        is_car = self.suite == "aerial"
        photo = render_portrait("car" if is_car else "person", figure_id, self.seed)
        PIL.Image.fromarray(photo).save(directory / "photo.jpg", quality=90)
        follow_options = {
            "target": TARGET_NAME,
            **({} if is_car else {"distance": DESIRED_DISTANCE_M}),
            **FOLLOW_OPTIONS_BY_VARIANT.get(self.variant, {}),
        }
        mission_data = {
            "name": f"{self.suite} {self.seed}",
            "driver": {"type": "sim", **scene} if self.vehicle == "ideal" else TELLO_DRIVER_OPTIONS,
            "models": MODEL_OPTIONS_BY_VARIANT.get(self.variant, {}),
            "targets": {TARGET_NAME: {"reference": "photo.jpg", "kind": "car" if is_car else "person"}},
            "on_end": "abort",  # A return would be scored as part of the episode.
            "tree": build_follow_tree("takeoff", follow_options),
        }
        return parse(mission_data, directory, self.overrides)
