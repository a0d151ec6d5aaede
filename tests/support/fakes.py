"""A fake driver and a fake perception with scriptable faults."""

import math
from dataclasses import replace

import numpy as np

from oavat_bt import parse
from oavat_drivers.contract import (
    Abort,
    Driver,
    Frame,
    Land,
    Observation,
    Phase,
    Takeoff,
    Telemetry,
    Velocity,
)
from oavat_drivers.geometry import Camera, Pose
from oavat_models.boxes import Box
from oavat_skills.perception.percept import Candidate, Percept, TargetState, TrackingState
from oavat_skills.perception.recorded import RecordedPerception

TIME_STEP_S = 0.1
CAMERA = Camera(160, 120, math.radians(90))
OUT_AND_BACK = ["takeoff", {"goto": [8, 0]}, "return_home", "land"]


def build_mission(steps=OUT_AND_BACK, **blocks):
    """Parse a mission whose tree is the sequence `steps`. `blocks` are its other top-level keys."""
    return parse({"tree": {"sequence": steps}, **blocks})


class FakeDriver(Driver):
    """An ideal vehicle with no delay. `script` maps a time in seconds to a callback that gets the driver.

    `sent` lists each command with its time.
    """

    lock_step = True

    def __init__(self, script=None):
        self.script = dict(script or {})
        self.step_index, self.sent, self.closed = -1, [], False
        self.phase, self.pose, self.velocity = Phase.GROUND, Pose(), Velocity()
        self.frame, self.is_video_frozen, self.camera = None, False, CAMERA
        self.telemetry_overrides = {"battery": 0.9}
        """Fields that replace those of the true telemetry."""

    @property
    def time(self):
        return self.step_index * TIME_STEP_S

    def observe(self):
        self.step_index += 1
        self._integrate_motion()
        for due_time in [due_time for due_time in self.script if due_time <= self.time + 1e-9]:
            self.script.pop(due_time)(self)
        if not self.is_video_frozen:
            image = np.full(
                (self.camera.height, self.camera.width, 3), (200, 90, self.step_index % 200), np.uint8
            )
            self.frame = Frame(image, self.time, self.step_index, self.camera)
        telemetry = Telemetry(self.time, self.phase, self.pose, self.velocity)
        return Observation(self.time, self.frame, replace(telemetry, **self.telemetry_overrides))

    def send(self, command):
        self.sent.append((self.time, command))
        match command:
            case Takeoff(height):
                self.phase, self._takeoff_height, self.velocity = Phase.TAKING_OFF, height, Velocity(up=1.0)
            case Land() | Abort():
                self.phase, self.velocity = Phase.LANDING, Velocity(up=-1.0)
            case Velocity():
                self.velocity = command
        return command

    def close(self):
        self.closed = True

    def get_commands_since(self, time):
        return [command for sent_time, command in self.sent if sent_time >= time - 1e-9]

    def _integrate_motion(self):
        pose, velocity = self.pose, self.velocity
        x, y = pose.to_local((velocity.forward * TIME_STEP_S, velocity.left * TIME_STEP_S))
        self.pose = Pose(
            x, y, max(pose.z + velocity.up * TIME_STEP_S, 0.0), pose.yaw + velocity.yaw_rate * TIME_STEP_S
        )
        if self.phase is Phase.TAKING_OFF and self.pose.z >= self._takeoff_height:
            self.phase, self.velocity = Phase.GUIDED, Velocity()
        elif self.phase is Phase.LANDING and self.pose.z == 0:
            self.phase, self.velocity = Phase.GROUND, Velocity()


class FakePerception(RecordedPerception):
    """Detects two distant, stationary people, and tracks the one that is designated."""

    LEFT_BOX, RIGHT_BOX = Box(20.0, 30.0, 20.0, 60.0), Box(110.0, 30.0, 20.0, 60.0)

    def __init__(self, *targets):
        candidates = Candidate(self.LEFT_BOX, "person", 0.25), Candidate(self.RIGHT_BOX, "person", 0.5)
        self.percept = Percept(dict.fromkeys(targets, TargetState()), candidates)
        self.portraits, self.versions, self.designations = {}, {"tracker": "fake 1"}, []

    def designate_target(self, target, pixel):
        self.designations.append((target, pixel))
        box = self.LEFT_BOX if pixel[0] < 80 else self.RIGHT_BOX
        target_state = TargetState(TrackingState.TRACK, box, 0.9, 0.8, (20.0, 0.0), height=1.75, whole=True)
        self.percept = replace(self.percept, targets={target: target_state})
        self.portraits = {target: np.full((60, 20, 3), (10, 10, 250), np.uint8)}
        return True

    def reset_target(self, target):
        self.percept = replace(self.percept, targets={target: TargetState()})

    reject_target = reset_target


class ScriptedTracks(RecordedPerception):
    """Perception of the class target `intruder`. `script` maps a time to the position of each track id.

    It chooses the first track if none is chosen, and shows a selection from the next tick.
    """

    def __init__(self, script):
        self.script, self.chosen_id, self.chosen_state = script, None, TargetState()

    def update(self, observation):
        positions, box = self.script(observation.time), Box(70.0, 30.0, 20.0, 60.0)
        if self.chosen_id is None:
            self.chosen_id = next(iter(positions), None)
        if self.chosen_id in positions:
            self.chosen_state = TargetState(
                TrackingState.TRACK,
                box,
                position=positions[self.chosen_id],
                whole=True,
                track_id=self.chosen_id,
                kind="person",
            )
        elif self.chosen_id is not None:
            self.chosen_state = replace(self.chosen_state, state=TrackingState.RECOVER, box=None)
        candidates = tuple(
            Candidate(box, "person", 0.0, track_id, position, 0.5, ("intruder",))
            for track_id, position in positions.items()
        )
        return Percept({"intruder": self.chosen_state}, candidates)

    def select_track(self, target, track_id):
        self.chosen_id = track_id

    def reset_target(self, target):
        self.chosen_id, self.chosen_state = None, TargetState()
