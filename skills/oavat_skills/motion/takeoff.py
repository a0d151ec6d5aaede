"""The `takeoff` skill."""

import math
from typing import ClassVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from oavat_drivers.contract import Phase, Velocity
from oavat_drivers.contract import Takeoff as TakeoffCommand
from oavat_skills.context import Context
from oavat_skills.limits import Height
from oavat_skills.navigation.steering import POSITION_GAIN
from oavat_skills.skill import Skill, SkillOptions

HEIGHT_TOLERANCE_M = 0.15
TIMEOUT_MARGIN_S = 30.0
"""The takeoff times out after this margin plus twice the nominal climb time."""


class TakeoffOptions(SkillOptions):
    """Take off and climb. Succeeds immediately if the drone is already airborne."""

    shorthand: ClassVar = "height"
    steers: ClassVar = True

    height: Height | None = None
    """Metres above the ground. By default, the driver's."""

    def build(self, context: Context) -> Behaviour:
        return Takeoff("takeoff", context, self)


class Takeoff(Skill[TakeoffOptions]):
    """Requests a takeoff, then climbs or descends to the requested height."""

    def initialise(self) -> None:
        vehicle = self.context.vehicle
        self._height = self.options.height or vehicle.takeoff_height
        self._start_time = self.context.elapsed
        self._timeout_s = TIMEOUT_MARGIN_S + 2 * self._height / vehicle.climb_speed
        self._was_flying = self.context.observation.telemetry.phase is Phase.GUIDED

    def update(self) -> Status:
        phase, height_error_m = self.context.observation.telemetry.phase, self._height - self.context.pose.z
        if phase is Phase.GUIDED and (self._was_flying or abs(height_error_m) <= HEIGHT_TOLERANCE_M):
            return Status.SUCCESS
        self.feedback_message = ""
        if phase is Phase.GROUND and self._must_wait_for_person():
            self.feedback_message, self._start_time = (
                "waiting for a person to step away",
                self.context.elapsed,
            )
            return Status.RUNNING
        if self.context.elapsed > self._start_time + self._timeout_s:
            return self.report_failure(f"the drone did not reach {self._height:g} m")
        if phase is Phase.GROUND:
            self.context.intent = TakeoffCommand(self._height)
        elif phase is Phase.GUIDED:  # Some vehicles take off to a fixed height.
            self.context.intent = Velocity(up=POSITION_GAIN * height_error_m)
        return Status.RUNNING

    def _must_wait_for_person(self) -> bool:
        """Whether someone is within the standoff of a takeoff that an external event may have triggered."""
        context = self.context
        return bool(context.event_types) and any(
            math.dist(person, context.pose.point) < context.vehicle.min_distance
            for person in context.percept.people
        )
