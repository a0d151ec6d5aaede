"""A rendered park, and the real networks to perceive it."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from oavat_bt.benchmarks.network_cache import CachedDetector, CachedIdentity
from oavat_drivers.contract import Frame, Observation, Phase, Telemetry, Velocity
from oavat_drivers.geometry import Camera, Pose
from oavat_drivers.simulation.actors.actor import Actor, create_person
from oavat_drivers.simulation.figures.canvas import Canvas
from oavat_drivers.simulation.figures.meshes import attach_node
from oavat_drivers.simulation.portrait import render_portrait
from oavat_drivers.simulation.scenery.shapes import create_disc
from oavat_drivers.simulation.worlds.world import World
from oavat_models.enrollment import enroll_target
from oavat_models.options import ModelOptions
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.pipeline import PerceptionPipeline

CAMERA = Camera(480, 360, math.radians(80))
PERSON_NUMBERS = {"ann": 1, "bob": 2, "twin": 1}


@pytest.fixture(scope="session")
def camera():
    return CAMERA


@pytest.fixture(scope="session")
def networks():
    """The real networks. Tests repeat an image many times, so its detections and embeddings are reused."""
    networks, results = PerceptionNetworks(ModelOptions()), {}

    def get_or_compute(key, compute):
        return results[key] if key in results else results.setdefault(key, compute())

    cache = SimpleNamespace(get_or_compute=get_or_compute)
    networks.detector = CachedDetector(networks.detector, cache)
    networks.identity = CachedIdentity(networks.identity, cache)
    return networks


@pytest.fixture(scope="module")
def render():
    """`render(ann=(4, 1))` returns an image of a park with each named person at a local position."""
    world, canvas = (
        World("park", np.random.default_rng(5), create_disc(9)),
        Canvas(CAMERA.width, CAMERA.height),
    )
    world.attach_to_canvas(canvas)
    actors = {
        name: Actor(number, create_person(number), Pose(), world.weather)
        for name, number in PERSON_NUMBERS.items()
    }
    for actor in actors.values():
        attach_node(canvas.scene, actor.node)

    def render_scene(yaw=0.0, camera_x=0.0, **positions):
        for name, actor in actors.items():
            actor.pose = Pose(*positions.get(name, (-50, 0)), 0.0, math.pi)
            actor.update_node()
        canvas.set_camera((camera_x, 0, 1.5), yaw, 0, CAMERA.field_of_view)
        return canvas.render_image()

    yield render_scene
    canvas.close()


@pytest.fixture(scope="session")
def ann(tmp_path_factory, networks):
    """Ann's target, enrolled from a portrait in another scene."""
    path = tmp_path_factory.mktemp("photos") / "ann.png"
    cv2.imwrite(str(path), render_portrait("person", PERSON_NUMBERS["ann"], 0)[..., ::-1])
    enroll_target([path], networks.detector, kind="person").save(path.with_suffix(".npz"))
    return {"reference": (path.with_suffix(".npz"),), "kind": "person", "height": 1.75}


@pytest.fixture
def start_pipeline(networks):
    """Returns a session whose `show(images)` feeds a pipeline at 10 Hz, and returns the percepts."""
    pipelines = []

    def start_session(**targets):
        pipelines.append(pipeline := PerceptionPipeline(targets, networks, moves=False, lock_step=True))
        percepts = []

        def show_images(images, yaws=None):
            for image, yaw in zip(images, yaws or [0.0] * len(images), strict=True):
                time = len(percepts) / 10
                telemetry = Telemetry(time, Phase.GUIDED, Pose(z=1.5, yaw=yaw), Velocity())
                percepts.append(
                    pipeline.update(Observation(time, Frame(image, time, len(percepts), CAMERA), telemetry))
                )
            return percepts[-len(images) :]

        return SimpleNamespace(pipeline=pipeline, show=show_images)

    yield start_session
    for pipeline in pipelines:
        pipeline.close()
