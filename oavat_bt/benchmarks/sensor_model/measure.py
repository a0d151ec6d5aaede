"""Measures the networks' errors on rendered scenes, and prints the values for `errors.py`.

Run it with `python -m oavat_bt.benchmarks.sensor_model.measure`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from oavat_bt.benchmarks.sensor_model.projection import (
    TrueView,
    get_class_name,
    project_actor,
    scan_true_ranges,
)
from oavat_drivers.contract import Frame, Image
from oavat_drivers.geometry import Pose, rotate_vector
from oavat_drivers.sim.options import SimConfig
from oavat_drivers.simulation.simulation import Simulation
from oavat_models.boxes import Box
from oavat_models.images import Floats, get_image_box
from oavat_models.networks.dimensions import MAX_RANGE_M
from oavat_models.options import ModelOptions
from oavat_models.predictors.detector import Detection, tighten_box
from oavat_models.predictors.factory import load_detector, load_identity
from oavat_skills.perception.range_scanner import RangeScanner
from oavat_skills.perception.scan_scale import DETECTION_RANGE_M, compute_scan_scale

SCENES = (
    (SimConfig(world="courtyard", bystanders=5), 1.6, (3, 14)),
    (SimConfig(world="street", bystanders=5), 1.6, (3, 14)),
    (SimConfig(world="park", bystanders=6, pitch=25, field_of_view=80), 6.0, (6, 45)),
    (SimConfig(world="park", bystanders=6, pitch=25, field_of_view=80), 6.0, (6, 45)),
    (SimConfig(world="road", bystanders=6), 15.0, (8, 40)),
)
"""Each has the camera's height, and the bounds of its distance from the lead, in metres."""
PAIRS_PER_SCENE = 14
PAIR_INTERVAL_S = 0.3
SIZE_EDGES_PX = (0, 10, 14, 20, 35, math.inf)
MIN_MATCH_IOU = 0.25


@dataclass
class _Samples:
    scores: list[tuple[float, float]] = field(default_factory=list)
    """The size in pixels and the score of each actor in view. The score of a miss is 0."""
    box_errors: defaultdict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    error_pairs: list[tuple[float, float]] = field(default_factory=list)
    embeddings: list[tuple[int, int, Floats]] = field(default_factory=list)
    """With the figure ID and the index of the pair of frames."""
    log_range_errors: list[float] = field(default_factory=list)
    false_person_count: int = 0


def measure_errors() -> dict[str, Any]:
    """Run the default networks on pairs of frames from random viewpoints, and return their statistics."""
    options, samples = ModelOptions(), _Samples()
    detector, identity = load_detector(options, ()), load_identity(options)
    previous_errors: dict[int, Floats] = {}
    with closing(RangeScanner(options, lock_step=True)) as scanner:
        for frame_index, simulation in enumerate(_iterate_viewpoints()):
            image, view = simulation.render_image(), TrueView.from_simulation(simulation)
            errors = {}
            for actor, box, match in _match_detections(
                simulation, image, detector.detect_objects(image), samples
            ):
                samples.scores.append((box.size, match.score if match else 0.0))
                if match:
                    errors[actor.figure_id] = _compute_box_error(match.box, box)
                    samples.box_errors[get_class_name(actor)].append(errors[actor.figure_id])
                    embedding = identity.compute_embeddings(image, [tighten_box(match.box)])[0]
                    samples.embeddings.append((actor.figure_id, frame_index // 2, embedding))
            for figure_id in errors.keys() & previous_errors.keys() if frame_index % 2 else ():
                samples.error_pairs.append((previous_errors[figure_id][3], errors[figure_id][3]))
            previous_errors, scale = errors, compute_scan_scale(view.pose.z)
            scan = scanner.compute_scan(Frame(image, 0.0, frame_index, view.camera), view.pose)
            true_ranges = scan_true_ranges(
                view, simulation.world.solids, list(scan.bearings), scale * MAX_RANGE_M
            )
            samples.log_range_errors += [
                math.log(max(estimate, 0.1) / truth)
                for estimate, truth in zip(scan.ranges, true_ranges, strict=True)
                if 0.5 < truth < scale * DETECTION_RANGE_M
            ]
    return _summarise_samples(samples)


def _iterate_viewpoints() -> Iterator[Simulation]:
    rng = np.random.default_rng(0)
    for seed, (options, height, distance_bounds) in enumerate(SCENES):
        with closing(Simulation(options, seed)) as simulation:
            for _ in range(PAIRS_PER_SCENE):
                for _ in range(20):
                    simulation.step(0.1)
                while True:
                    actor, yaw = (
                        simulation.actors[rng.integers(len(simulation.actors))],
                        rng.uniform(0, math.tau),
                    )
                    x, y = np.subtract(
                        actor.pose.point, rotate_vector((rng.uniform(*distance_bounds), 0), yaw)
                    )
                    if simulation.world.solids.cast_ray((x, y, height), (*actor.pose.point, 1.0)) == 1:
                        break
                simulation.aircraft.pose = Pose(x, y, height, yaw + rng.uniform(-0.3, 0.3))
                yield simulation
                simulation.step(PAIR_INTERVAL_S)
                simulation.aircraft.pose = Pose(
                    *simulation.aircraft.pose.to_local((0.3, 0)), height, simulation.aircraft.pose.yaw
                )
                yield simulation


def _match_detections(
    simulation: Simulation, image: Image, detections: list[Detection], samples: _Samples
) -> Iterator[tuple[Any, Box, Detection | None]]:
    """Yield each actor that is inside the image and apart from the others, and count the false alarms."""
    view = TrueView.from_simulation(simulation)
    boxes = {
        actor: box
        for actor, solid in zip(simulation.actors, view.actor_solids.items, strict=True)
        if (box := project_actor(view, simulation.world.solids, actor, solid))
    }
    samples.false_person_count += sum(
        each.class_name == "person" and not any(each.box.intersection(box).area for box in boxes.values())
        for each in detections
    )
    for actor, box in boxes.items():
        is_apart = not any(other is not box and other.intersection(box).area for other in boxes.values())
        if is_apart and box.intersection(get_image_box(image)).area > box.area - 1:
            is_person = get_class_name(actor) == "person"
            matches = [
                each
                for each in detections
                if (each.class_name == "person") == is_person and each.box.iou(box) >= MIN_MATCH_IOU
            ]
            yield actor, box, max(matches, key=lambda each: each.score, default=None)


def _compute_box_error(box: Box, true_box: Box) -> Floats:
    """Return the errors of the centre (x, y) as fractions of the true sides, and the sides' log ratios."""
    x, y = np.subtract(box.centre, true_box.centre) / (true_box.w, true_box.h)
    return np.array([x, y, math.log(box.w / true_box.w), math.log(box.h / true_box.h)], np.float32)


def _summarise_samples(samples: _Samples) -> dict[str, Any]:
    sizes, scores = np.transpose(samples.scores)
    bins = [(low <= sizes) & (sizes < high) for low, high in pairwise(SIZE_EDGES_PX)]
    similarities = defaultdict(list)
    for first, second in combinations(samples.embeddings, 2):
        relation = "different" if first[0] != second[0] else "same view" if first[1] == second[1] else "same"
        similarities[relation].append(first[2] @ second[2])

    def describe_values(values: Any) -> Any:
        return np.round(
            [np.mean(values, axis=0, dtype=float), np.std(values, axis=0, dtype=float)], 3
        ).tolist()

    return {
        "count, median size and score quantiles": [
            (
                int(mask.sum()),
                round(float(np.median(sizes[mask])), 1),
                np.quantile(scores[mask], np.linspace(0, 1, 11)).round(2).tolist(),
            )
            for mask in bins
        ],
        "box error mean and std": {
            name: describe_values(errors) for name, errors in samples.box_errors.items()
        },
        "height error correlation": np.corrcoef(np.transpose(samples.error_pairs))[0, 1].round(2),
        "similarity mean and std": {name: describe_values(values) for name, values in similarities.items()},
        "log range error mean and std": describe_values(samples.log_range_errors),
        "false people per frame": samples.false_person_count / (2 * PAIRS_PER_SCENE * len(SCENES)),
    }


if __name__ == "__main__":
    for statistic_name, statistic in measure_errors().items():
        print(f"{statistic_name}: {statistic}")
