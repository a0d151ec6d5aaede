"""Identity through the real controller, tree, filter and networks. The camera stays at the origin."""

from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
from py_trees.composites import Selector, Sequence

from fakes import FakeDriver
from oavat_bt import parse
from oavat_bt.flight.controller import FlightController
from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand
from oavat_bt.flight.preflight import PreflightError, run_preflight_checks
from oavat_bt.safety.faults import Fault
from oavat_drivers.contract import Frame, Observation, Phase, Telemetry, Velocity
from oavat_drivers.geometry import Pose
from oavat_models.options import ModelOptions
from oavat_skills.following.acquire import AcquireOptions
from oavat_skills.following.recover import RecoverOptions
from oavat_skills.following.track import TrackOptions
from oavat_skills.perception.networks import PerceptionNetworks
from oavat_skills.perception.pipeline import PerceptionPipeline


@pytest.fixture
def start_flight(ann, networks, camera):
    """Returns a session whose `show(image, tick_count, *operator_commands)` returns the ticks."""
    pipelines = []

    def start_session(tree, build_tree=None, networks=networks, lock_step=True, target=None):
        target = target or ann | {"reference": str(ann["reference"][0])}
        mission = parse({"targets": {"ann": target}, "tree": tree})
        pipelines.append(PerceptionPipeline(mission.targets, networks, moves=False, lock_step=lock_step))
        controller, ticks = FlightController(mission, pipelines[-1], build_tree), []

        def show_image(image, tick_count, *commands):
            for index in range(tick_count):
                time = len(ticks) / 10
                telemetry = Telemetry(time, Phase.GUIDED, Pose(z=1.5), Velocity())
                observation = Observation(time, Frame(image, time, len(ticks), camera), telemetry)
                ticks.append(controller.compute_tick(observation, () if index else commands))
            return ticks[-tick_count:]

        return SimpleNamespace(
            show=show_image, controller=controller, mission=mission, pipeline=pipelines[-1]
        )

    yield start_session
    for pipeline in pipelines:
        pipeline.close()


def create_answer(action, tick):
    return OperatorCommand(action, "ann", track_id=tick.percept.targets["ann"].track_id)


def has_advanced(ticks):
    return any(tick.command.forward > 0 for tick in ticks)


@pytest.fixture
def confirmed_flight(start_flight, render):
    flight, image = (
        start_flight({"follow": {"target": "ann", "confirm": True}}),
        render(ann=(5, 0), bob=(5, 2)),
    )
    ticks = flight.show(image, 12)
    assert ticks[-1].tree.awaiting == ("ann",) and not has_advanced(ticks)
    flight.last_tick = flight.show(image, 5, create_answer(OperatorAction.CONFIRM, ticks[-1]))[-1]
    assert has_advanced([flight.last_tick])
    return flight


@pytest.mark.parametrize("hidden_tick_count", [15, 60])
def test_a_twin_who_appears_after_an_occlusion_is_not_approached(confirmed_flight, render, hidden_tick_count):
    confirmed_flight.show(render(), hidden_tick_count)
    ticks = confirmed_flight.show(render(twin=(5, 0)), 20)
    locked_ticks = [tick for tick in ticks if tick.percept.targets["ann"].is_locked]
    assert locked_ticks and ticks[-1].tree.awaiting == ("ann",)
    assert not has_advanced(locked_ticks + confirmed_flight.show(render(), 40))


def test_a_clicked_person_is_not_approached_before_confirmation(confirmed_flight, render):
    bob = min(confirmed_flight.last_tick.percept.candidates, key=lambda track: track.box.x)
    click = OperatorCommand(OperatorAction.DESIGNATE, "ann", bob.box.centre)
    ticks = confirmed_flight.show(render(ann=(5, 0), bob=(5, 2)), 10, click)
    assert ticks[-1].percept.targets["ann"].track_id == bob.track_id
    assert ticks[-1].tree.awaiting == ("ann",) and not has_advanced(ticks)


@pytest.mark.parametrize("has_photo", [True, False])
def test_undo_restores_the_target_that_a_click_replaced(start_flight, render, has_photo):
    flight = start_flight({"follow": "ann"}, target=None if has_photo else {"kind": "person"})
    image, undo = render(ann=(5, 0), bob=(5, 2)), OperatorCommand(OperatorAction.UNDO_DESIGNATION, "ann")
    percept, portrait = flight.show(image, 2)[-1].percept, flight.pipeline.portraits.get("ann")
    bob_box = min(each.box for each in percept.candidates if each.kind == "person")
    ticks = flight.show(image, 2, OperatorCommand(OperatorAction.DESIGNATE, "ann", bob_box.centre))
    assert ticks[-1].percept.targets["ann"].box.iou(bob_box) > 0.5
    assert not flight.show(image, 1, undo)[0].percept.targets["ann"].is_locked
    assert (
        np.array_equal(flight.pipeline.portraits.get("ann"), portrait) and flight.controller.outcome is None
    )
    assert flight.show(image, 1, undo)[0].events[0].details["result"] == "refused"


def test_a_rejection_in_mid_follow_resumes_the_search(confirmed_flight, render):
    answer = create_answer(OperatorAction.REJECT, confirmed_flight.last_tick)
    ticks = confirmed_flight.show(render(ann=(5, 0), bob=(5, 2)), 30, answer)
    assert not any(tick.percept.targets["ann"].is_locked for tick in ticks) and not has_advanced(ticks)
    assert confirmed_flight.controller.outcome is None and ticks[-1].command.yaw_rate


@pytest.mark.parametrize(
    "command",
    [
        OperatorCommand(OperatorAction.DESIGNATE, "ann", (1.0, 1.0)),
        OperatorCommand(OperatorAction.REJECT, "ann", track_id=99),
    ],
)
def test_a_command_that_matches_no_track_is_refused_with_a_reason(confirmed_flight, render, command):
    [tick] = confirmed_flight.show(render(ann=(5, 0), bob=(5, 2)), 1, command)
    assert any("was refused" in event.message for event in tick.events)
    assert has_advanced([tick])


def test_an_unsure_drone_faces_the_track_and_asks_without_advancing(start_flight, render):
    ticks = start_flight({"follow": "ann"}).show(render(ann=(5, 1), twin=(5, 2.5)), 15)
    assert ticks[-1].tree.awaiting == ("ann",) and ticks[-1].command.yaw_rate > 0
    assert not has_advanced(ticks)


def test_a_recovery_needs_a_new_observation(start_flight, render):
    def build_tree(context):
        acquire, track, recover = (
            options(target="ann").build(context) for options in (AcquireOptions, TrackOptions, RecoverOptions)
        )
        return Sequence("follow", True, [acquire, Selector("stay with", False, [track, recover])])

    flight = start_flight("land", build_tree)
    ticks = flight.show(render(ann=(5, 0)), 12) + flight.show(render(), 30)
    assert not [event for tick in ticks for event in tick.events if event.kind == "recovered"]
    assert [event.kind for tick in flight.show(render(ann=(5, 0)), 15) for event in tick.events].count(
        "recovered"
    ) == 1


@pytest.fixture
def stalled_networks():
    released = Event()
    detector = SimpleNamespace(class_names=("person",), detect_objects=lambda *_: [])
    networks = PerceptionNetworks(ModelOptions(), detector=detector)
    networks.stall = lambda: setattr(detector, "detect_objects", lambda *_: released.wait(60) and [])
    networks.release = released.set
    return networks


def test_a_stalled_detector_stops_the_drone(start_flight, render, stalled_networks):
    flight = start_flight({"goto": [20, 0]}, networks=stalled_networks, lock_step=False)
    stalled_networks.stall()
    ticks = flight.show(render(), 25)
    stalled_networks.release()
    assert has_advanced(ticks[:15]) and not has_advanced(ticks[20:])
    assert Fault.DETECTIONS_STALE in ticks[-1].faults


def test_a_stalled_detector_fails_preflight(start_flight, stalled_networks):
    flight = start_flight("land", networks=stalled_networks, lock_step=False)
    stalled_networks.stall()
    with pytest.raises(PreflightError, match="detector: results up to"):
        run_preflight_checks(flight.mission, FakeDriver(), flight.pipeline)
    stalled_networks.release()
