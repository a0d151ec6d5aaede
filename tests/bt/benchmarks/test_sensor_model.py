"""The modelled sensors, alone and below the real tracking and skills."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from oavat_bt import Flight, fly, load, parse
from oavat_bt.benchmarks.sensor_model import errors
from oavat_bt.benchmarks.sensor_model.networks import ModelledIdentity
from oavat_bt.benchmarks.sensor_model.pipeline import ModelledPipeline
from oavat_bt.mission import shipped
from oavat_bt.mission_testing.checker import ExpectationChecker
from oavat_bt.mission_testing.trial import run_trial
from oavat_drivers.mavlink.config import Scene
from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
from oavat_drivers.simulation.emulators.mavlink.lock_step import LockStepMavlinkDriver
from oavat_models.boxes import Box

VISIBLE_POINT, HIDDEN_POINT, BEHIND_POINT = [8, -2], [12, 4], [-6, 0]
WATCH_MISSION = {
    "driver": {
        "site": {
            "buildings": [{"outline": [[7, 1.5], [9, 1.5], [9, 6], [7, 6]]}],
            "people": [{"route": [point]} for point in (VISIBLE_POINT, HIDDEN_POINT, BEHIND_POINT)],
        }
    },
    "targets": {"intruder": {"any": "person"}},
    "tree": [
        "takeoff",
        {
            "selector": {
                "resume": True,
                "children": [[{"seen": "intruder"}, {"notify": "Seen"}], {"hover": 3}],
            }
        },
    ],
}


def fly_modelled(mission, seed):
    driver = mission.driver.open(seed)
    with Flight(
        mission, driver=driver, perception=ModelledPipeline(mission, driver.simulation, seed)
    ) as flight:
        return list(flight.iterate_ticks())


def test_only_a_person_in_view_is_reported_with_a_repeatable_error():
    ticks = fly_modelled(parse(WATCH_MISSION), 0)
    (alert,) = [event for tick in ticks for event in tick.events if event.kind == "notify"]
    assert 0 < math.dist(alert.track.position, VISIBLE_POINT) < 2
    assert min(min(tick.percept.outlook.ranges) for tick in ticks if tick.percept.outlook) < 8
    assert [tick.percept for tick in fly_modelled(parse(WATCH_MISSION), 0)] == [
        tick.percept for tick in ticks
    ]


def test_embeddings_have_the_measured_similarities():
    rng, identity = np.random.default_rng(0), ModelledIdentity(0)

    def compute_mean_similarity(label_offset, has_same_aspect):
        similarities = []
        for label in range(1, 200):
            aspects = rng.integers(255, size=2)[[0, 0 if has_same_aspect else 1]]
            pixels = (label, 0, aspects[0]), (label + label_offset, 1, aspects[1])
            first, second = (
                identity.compute_embeddings(
                    np.full((4, 4, 3), pixel, np.uint8), [Box(0, 0, label % 3 + 2, 4)]
                )[0]
                for pixel in pixels
            )
            similarities.append(first @ second)
        return np.mean(similarities)

    assert [compute_mean_similarity(*case) for case in ((1, False), (0, False), (0, True))] == pytest.approx(
        [errors.DIFFERENT_SIMILARITY, errors.SAME_SIMILARITY, errors.SAME_VIEW_SIMILARITY], abs=0.06
    )


def test_tello_is_refused(oavat):
    arguments = "--sensing", "model", "--set", "driver.aircraft=tello"
    result = oavat("test", shipped("demo.yaml"), *arguments)
    assert result.code == 2 and "cannot fly a Tello" in result.err


@pytest.mark.slow
@pytest.mark.parametrize(("photo_name", "is_found"), [("visitor", True), ("courier", False)])
def test_photo_finds_only_the_figure_that_it_shows(photo_name, is_found):
    targets = {"ann": {"reference": f"photos/{photo_name}.jpg"}}
    mission = parse({"targets": targets, "tree": ["takeoff", {"hover": 5}], "on_end": "land"}, shipped())
    assert bool(run_trial(mission.data, 0, is_modelled=True).summary["tracked_s"]) == is_found


@pytest.mark.slow
def test_site_patrol_flies_on_the_mavlink_emulator_and_alerts_a_server():
    alerts = []

    class AlertHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), AlertHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        path = shipped("site-patrol.yaml")
        mission = load(path, "mavlink", [f"webhook=http://127.0.0.1:{server.server_port}/alerts"])
        autopilot = EmulatedAutopilot("px4", Scene(site=load(path).driver.site), 1, boot_s=0.0)
        perception, checker = (
            ModelledPipeline(mission, autopilot.simulation, 1),
            ExpectationChecker(mission.expect),
        )
        driver = LockStepMavlinkDriver(autopilot, mission.driver, 1)
        summary = fly(mission, driver=driver, perception=perception, watch=lambda _: [checker])
        server.shutdown()
    assert checker.list_failures(summary) == [] and summary.warnings == ()
    ((track, snapshot),) = [(alert["track"], alert["snapshot"]) for alert in alerts]
    assert (track["lat"], track["lon"]) == pytest.approx((47.39777, 8.5452), abs=1e-4) and snapshot["data"]
