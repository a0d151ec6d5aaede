"""The real perception pipeline, on modelled networks."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oavat_bt.benchmarks.sensor_model.geometry_sensors import ModelledCameraMotion, ModelledRangeScanner
from oavat_bt.benchmarks.sensor_model.label_camera import PHOTO_ASPECT, LabelCamera
from oavat_bt.benchmarks.sensor_model.networks import ModelledDetector, ModelledNetworks
from oavat_bt.benchmarks.sensor_model.projection import get_class_name
from oavat_bt.errors import MissionError
from oavat_bt.mission import Mission
from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
from oavat_drivers.simulation.portrait import render_portrait
from oavat_drivers.simulation.simulation import Simulation
from oavat_models.boxes import Box
from oavat_models.predictors.detector import tighten_box
from oavat_models.predictors.factory import load_detector, load_identity
from oavat_models.target import Target, View
from oavat_skills.perception.options import TargetOptions
from oavat_skills.perception.pipeline import PerceptionPipeline
from oavat_skills.perception.references import enroll_from_photos

ABSENT_LABEL = 255
"""The label of a photo's subject who is not in the simulation."""
PHOTO_SIDE_PX = 200
PHOTO_BOXES_BY_CLASS = {"person": Box(70, 10, 60, 180), "car": Box(10, 50, 180, 100)}


class ModelledPipeline(PerceptionPipeline):
    """Perception of `simulation`, whose rendering it replaces. Construct it before the first frame."""

    def __init__(self, mission: Mission, simulation: Simulation, seed: int) -> None:
        camera_rng, range_rng = np.random.default_rng([seed, *b"sensors"]).spawn(2)
        camera = LabelCamera(simulation, camera_rng)
        simulation.image_source = camera.render_image
        networks = ModelledNetworks(mission.models, list(map(get_class_name, simulation.actors)), seed)
        with tempfile.TemporaryDirectory() as directory:
            targets = _replace_photos(mission, simulation, Path(directory))
            super().__init__(
                targets, networks, moves=False, lock_step=True
            )  # `moves` would load the planner.
        self._moves, self._camera_motion = True, ModelledCameraMotion(camera)
        self._range_scanner = ModelledRangeScanner(camera, simulation.world.solids, range_rng)
        self.versions = dict.fromkeys(self.versions, "modelled")


def _replace_photos(mission: Mission, simulation: Simulation, directory: Path) -> Mapping[str, TargetOptions]:
    """Return the targets, with each photo replaced by a label image of the figure that it shows.

    The real networks decide that, by comparing it with a portrait of each figure that has a reserved ID.
    """
    targets = dict(mission.targets)
    if not any(options.reference for options in targets.values()):
        return targets
    detector, identity = load_detector(mission.models, ()), load_identity(mission.models)
    embeddings_by_label = {}
    for label, actor in enumerate(simulation.actors, start=1):
        if actor.figure_id < RESERVED_FIGURE_ID_COUNT:
            portrait = render_portrait(get_class_name(actor), actor.figure_id, 0)
            for detection in detector.detect_objects(portrait)[:1]:
                embeddings_by_label[label] = identity.compute_embeddings(
                    portrait, [tighten_box(detection.box)]
                )[0]
    for index, (name, options) in enumerate(mission.targets.items()):
        if not (target := enroll_from_photos(options, detector)):
            continue
        if target.kind not in ModelledDetector.class_names:
            raise MissionError(
                f"Modelled sensors see only people and vehicles, but target '{name}' is neither."
            )
        embedding = identity.compute_embeddings(target.views[0].image, [target.views[0].box])[0]
        similarities = {label: float(other @ embedding) for label, other in embeddings_by_label.items()}
        similarities[ABSENT_LABEL] = identity.calibration.midpoint
        image = np.zeros((PHOTO_SIDE_PX, PHOTO_SIDE_PX, 3), np.uint8)
        box = PHOTO_BOXES_BY_CLASS["person" if target.kind == "person" else "car"]
        image[:] = max(similarities, key=similarities.__getitem__), 0, PHOTO_ASPECT
        Target(target.kind, (View(image, box),)).save(path := directory / f"{index}.npz")
        targets[name] = options.model_copy(update={"reference": (path,), "pick": None})
    return targets
