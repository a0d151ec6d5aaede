"""The `acquire` skill: rotate in place until perception has locked on the target."""

from typing import ClassVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import NonNegativeFloat

from oavat_drivers.contract import Velocity
from oavat_skills.area import Area
from oavat_skills.context import Context
from oavat_skills.following.follow_state import TargetSkill, TargetSkillOptions, is_within_bounds
from oavat_skills.individuals import Individual
from oavat_skills.matches import Match, choose_individual

SCAN_DELAY_S = 3.0
"""Time spent facing the initial heading before the scan starts."""
SCAN_YAW_RATE_RAD_S = 0.6
"""At this yaw rate, an object stays in view for several detector passes."""
MIN_PROMISING_MATCH = 0.1
SLOW_SCAN_YAW_RATE_RAD_S = 0.1
"""Used while a candidate's match exceeds `MIN_PROMISING_MATCH`, to observe it from more sides."""


class AcquireOptions(TargetSkillOptions):
    """Search for a target by rotating in place. Succeeds once it is tracked, and fails on timeout."""

    steers: ClassVar[bool] = True

    search: NonNegativeFloat = 30.0
    """Search timeout in seconds. With 0 it fails immediately unless the target is already in view."""
    area: Area | None = None
    """Ignore a target outside this area."""
    confirm: bool = False
    """Wait for the operator to confirm the track in the console."""

    @property
    def watches(self) -> bool:
        return self.search == 0

    def build(self, context: Context) -> Behaviour:
        return Acquire("Acquire", context, self)


class Acquire(TargetSkill[AcquireOptions]):
    """Scans in yaw, facing any track that perception is unsure of, and selects the target to follow."""

    match: Match | None = None

    def initialise(self) -> None:
        super().initialise()
        self._search_elapsed_s = 0.0

    def update(self) -> Status:
        step_s, individuals = self.measure_time_step(), self._choose_individuals()
        tracked_names = [name for name in self.list_tracked_targets(self.options.area) if name in individuals]
        if accepted_names := [
            name
            for name in tracked_names
            if not self.options.confirm or name in self.context.confirmed_targets
        ]:
            self.select_target(accepted_names[0])
            self.match = Match((individuals[accepted_names[0]],), self.context.time)
            self.feedback_message = f"acquired {accepted_names[0]}"
            return Status.SUCCESS
        if tracked_names:
            return self.await_confirmation(tracked_names[0], step_s)
        self._search_elapsed_s, self._confirmation_wait_s = self._search_elapsed_s + step_s, 0.0
        names = " or ".join(self.options.target)
        if self._search_elapsed_s >= self.options.search:
            return self.report_failure(f"{names} was not found")
        if unsure_position := self.get_unsure_position():
            self.turn_towards(unsure_position)
        elif self._search_elapsed_s > SCAN_DELAY_S:
            has_promising_candidate = any(
                candidate.match > MIN_PROMISING_MATCH for candidate in self.context.percept.candidates
            )
            self.context.intent = Velocity(
                yaw_rate=SLOW_SCAN_YAW_RATE_RAD_S if has_promising_candidate else SCAN_YAW_RATE_RAD_S
            )
        self.feedback_message = f"searching for {names}"
        return Status.RUNNING

    def _choose_individuals(self) -> dict[str, Individual]:
        """Return the chosen individual of each target that has an eligible one in view, by target name."""

        def is_eligible(individual: Individual) -> bool:
            return is_within_bounds(self.context, individual.position, self.options.area)

        return {
            name: individual
            for name in self.options.target
            if (individual := choose_individual(self, self.context, name, is_eligible))
        }
