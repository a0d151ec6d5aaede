"""The approach with which a resumed mission returns to where an earlier flight left off."""

from typing import ClassVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from oavat_skills.context import Context
from oavat_skills.motion.airborne import AirborneSkill
from oavat_skills.motion.goto import turn_to_heading
from oavat_skills.routes.detour import DetouringFollower
from oavat_skills.routes.return_path import LocalPath
from oavat_skills.skill import SkillOptions


class ApproachOptions(SkillOptions):
    """Fly a path that is known to be free, and turn to a heading at its end."""

    steers: ClassVar = True

    path: LocalPath
    """Local positions, starting near the drone."""
    yaw: float
    """The final yaw in the local frame, in radians."""

    def build(self, context: Context) -> Behaviour:
        return Approach("approach", context, self)


class Approach(AirborneSkill[ApproachOptions]):
    """Follows the path, with a detour round anything that now blocks it."""

    def initialise(self) -> None:
        self._follower = DetouringFollower.from_path(self.context, list(self.options.path), None)

    def update_in_flight(self) -> Status:
        status = Status.SUCCESS if self._follower.is_finished else self._follower.update()
        if status is Status.FAILURE:
            return self.report_failure("the path to the resume point is blocked")
        if status is Status.SUCCESS:
            return turn_to_heading(self.context, self.options.path[-1][:2], self.options.yaw)
        return status
