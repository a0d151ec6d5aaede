"""A skill, a condition and a driver, in a package of their own."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import PositiveFloat

from oavat_drivers import contract
from oavat_drivers.contract import Command, Observation, Phase, Velocity
from oavat_drivers.geometry import Camera, Pose
from oavat_drivers.sim.options import SMALL_DRONE
from oavat_skills.context import Context
from oavat_skills.control.conditions import ConditionOptions
from oavat_skills.skill import Skill, SkillOptions


class SpinOptions(SkillOptions):
    """Turn on the spot."""

    shorthand: ClassVar = "duration"
    steers: ClassVar = True

    duration: PositiveFloat
    """Seconds."""
    rate: float = 45.0
    """Degrees a second to the left."""

    def build(self, context: Context) -> Behaviour:
        return Spin("spin", context, self)


class Spin(Skill[SpinOptions]):
    def initialise(self) -> None:
        self._end = self.context.elapsed + self.options.duration

    def update(self) -> Status:
        if self.context.elapsed >= self._end:
            return Status.SUCCESS
        self.context.intent = Velocity(yaw_rate=math.radians(self.options.rate))
        return Status.RUNNING


class HigherThanOptions(ConditionOptions):
    """Is the drone above this height?"""

    shorthand: ClassVar = "height"

    height: float
    """Metres above the takeoff point."""

    @property
    def question(self) -> str:
        return f"higher than {self.height:g} m?"

    def holds(self, context: Context) -> bool:
        return context.pose.z > self.height


class CardboardOptions(contract.DriverOptions):
    """A drone that does exactly as it is told, and sees only grey."""

    step: PositiveFloat = 0.1
    """Seconds from one frame to the next."""

    @property
    def vehicle(self) -> contract.Vehicle:
        return SMALL_DRONE

    def open(self, seed: int) -> contract.Driver:
        return Cardboard(self.step)


class Cardboard(contract.Driver):
    lock_step = True

    def __init__(self, step_s: float) -> None:
        self._step_s, self._steps = step_s, -1
        self._phase, self._pose, self._velocity = Phase.GROUND, Pose(), Velocity()

    def observe(self) -> Observation:
        self._steps += 1
        pose, velocity, step_s = self._pose, self._velocity, self._step_s
        x, y = pose.to_local((step_s * velocity.forward, step_s * velocity.left))
        self._pose = Pose(x, y, pose.z + step_s * velocity.up, pose.yaw + step_s * velocity.yaw_rate)
        now, grey = self._steps * step_s, np.full((240, 320, 3), 128, np.uint8)
        frame = contract.Frame(grey, now, self._steps, Camera(320, 240, math.radians(70)))
        return Observation(now, frame, contract.Telemetry(now, self._phase, self._pose, velocity))

    def send(self, command: Command) -> Command | None:
        match command, self._phase:
            case contract.Takeoff(height), Phase.GROUND:
                self._phase, self._pose = Phase.GUIDED, replace(self._pose, z=height)
            case contract.Land() | contract.Abort(), Phase.GUIDED:
                self._phase, self._pose, self._velocity = Phase.GROUND, replace(self._pose, z=0.0), Velocity()
            case Velocity() as velocity, Phase.GUIDED:
                self._velocity = velocity
            case _:
                return None
        return command

    def close(self) -> None:
        pass
