"""Condition nodes. Each succeeds or fails within one tick."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import AfterValidator, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from oavat_skills.area import Area
from oavat_skills.context import Context
from oavat_skills.individuals import HandledIndividuals, Individual
from oavat_skills.matches import Match, sort_by_preference
from oavat_skills.perception.percept import TargetState, TrackingState
from oavat_skills.skill import Node, ObservingSkill, SkillOptions, TargetName, TargetNames

MAX_GAP_S = 1.0
"""An individual's `for` timer survives a gap this long, such as a missed detection or jitter at a border."""
TIME_TOLERANCE_S = 1e-6


class ConditionOptions(SkillOptions):
    """Base class of condition plug-ins. A subclass defines `question` and `holds`, and no behaviour."""

    model_config = ConfigDict(populate_by_name=True)

    for_: NonNegativeFloat = Field(default=0.0, alias="for")
    """Seconds for which the condition must already have held, whether or not the node was ticked."""

    @property
    @abstractmethod
    def question(self) -> str:
        """The node's name, such as `battery above 30%?`."""

    @abstractmethod
    def holds(self, context: Context) -> bool:
        """Evaluate the condition for this tick."""

    def build(self, context: Context) -> Behaviour:
        return ConditionCheck(self.format_name(), context, self)

    def format_name(self) -> str:
        return f"{self.question.removesuffix('?')} for {self.for_:g} s?" if self.for_ else self.question

    @property
    def is_condition(self) -> bool:
        return True


class ConditionCheck(ObservingSkill[ConditionOptions]):
    """Succeeds if the condition has held for the duration `for`, and fails otherwise."""

    _start_time: float | None = None

    def observe(self) -> None:
        if not (self.options.for_ and self.options.holds(self.context)):
            self._start_time = None
        elif self._start_time is None:
            self._start_time = self.context.time

    def update(self) -> Status:
        if self.options.for_:
            held_s = 0.0 if self._start_time is None else self.context.time - self._start_time
            return Status.SUCCESS if held_s + TIME_TOLERANCE_S >= self.options.for_ else Status.FAILURE
        return Status.SUCCESS if self.options.holds(self.context) else Status.FAILURE


class TargetConditionOptions(ConditionOptions):
    """Base class of conditions on individuals. Later nodes of the sequence act on those who satisfy it."""

    count: PositiveInt = 1
    """The minimum number of individuals who must satisfy the condition at the same time."""
    once: bool = False
    """Succeed only once for each individual, so that the nodes after it handle each in turn."""

    @abstractmethod
    def list_qualifying_individuals(self, context: Context) -> list[Individual]:
        """Return the individuals who satisfy the condition in this tick, in order of preference."""

    def holds(self, context: Context) -> bool:
        return len(self.list_qualifying_individuals(context)) >= self.count

    def build(self, context: Context) -> Behaviour:
        prefix = f"{self.count} " * (self.count > 1) + "new " * self.once
        return TargetConditionCheck(prefix + self.format_name(), context, self)


class TargetConditionCheck(ObservingSkill[TargetConditionOptions]):
    """Succeeds if enough individuals have each satisfied the condition for the duration `for`."""

    def __init__(self, name: str, context: Context, options: TargetConditionOptions) -> None:
        super().__init__(name, context, options)
        self.match: Match | None = None
        self.handled_individuals = HandledIndividuals()
        self._intervals: dict[object, tuple[float, float]] = {}
        """The first and the latest time at which each individual satisfied the condition, by identity."""

    def observe(self) -> None:
        context, time = self.context, self.context.time
        if self.options.once:
            self.handled_individuals.update(context.list_all_individuals(), time)
        if self.options.for_:
            self._intervals = {
                key: each for key, each in self._intervals.items() if time - each[1] <= MAX_GAP_S
            }
            for individual in self.options.list_qualifying_individuals(context):
                self._intervals[individual.identity] = (
                    self._intervals.get(individual.identity, (time,))[0],
                    time,
                )

    def update(self) -> Status:
        individuals = list(filter(self._has_lasted, self.options.list_qualifying_individuals(self.context)))
        if len(individuals) < self.options.count:
            individuals = []
        elif self.options.once:
            individuals = self._take_next_individual(individuals)
        self.match = Match(tuple(individuals), self.context.time) if individuals else None
        return Status.SUCCESS if self.match else Status.FAILURE

    def _has_lasted(self, individual: Individual) -> bool:
        start_time = self._intervals.get(individual.identity, (self.context.time,))[0]
        return self.context.time - start_time + TIME_TOLERANCE_S >= self.options.for_

    def _take_next_individual(self, individuals: list[Individual]) -> list[Individual]:
        """Return the first unhandled individual or, while this node guards a running one, the same one."""
        if (
            self.match
            and self.status is Status.SUCCESS
            and self.parent
            and self.parent.status is Status.RUNNING
        ):
            return [each for each in individuals if each.identity == self.match.individuals[0].identity]
        new_individuals = [each for each in individuals if each not in self.handled_individuals][:1]
        for individual in new_individuals:
            self.handled_individuals.add_individual(individual, self.context.time)
        return new_individuals


def _check_is_condition(node: SkillOptions) -> SkillOptions:
    if not node.is_condition:
        raise ValueError("expected a condition, such as `seen`, `battery`, `elapsed` or `inside`")
    return node


Condition = Annotated[Node, AfterValidator(_check_is_condition)]
"""An option that holds a condition, or a subtree that consists only of conditions."""


def get_visible_target(context: Context, target: str) -> TargetState | None:
    """Return the target's state if it is tracked or briefly occluded (TRACK or PREDICT), else None."""
    target_state = context.percept.targets.get(target)
    return (
        target_state
        if target_state and target_state.state in (TrackingState.TRACK, TrackingState.PREDICT)
        else None
    )


class SeenOptions(TargetConditionOptions):
    """Succeeds if the target is in view. A brief occlusion counts as in view."""

    shorthand: ClassVar = "target"

    target: TargetNames
    """One target, or several of which any is sufficient."""

    @property
    def question(self) -> str:
        return f"{' or '.join(self.target)} seen?"

    def list_qualifying_individuals(self, context: Context) -> list[Individual]:
        individuals: dict[object, Individual] = {}
        for target in self.target:
            for individual in sort_by_preference(context, context.list_individuals(target)):
                # One track may qualify for several targets.
                individuals.setdefault(
                    target if individual.track_id is None else individual.track_id, individual
                )
        return list(individuals.values())


def _check_charge_fraction(charge: float) -> float:
    if not 0 <= charge <= 1:
        raise ValueError(f"expected a charge from 0 to 1, but got {charge:g}. Write 0.3 for 30 %.")
    return charge


ChargeFraction = Annotated[float, AfterValidator(_check_charge_fraction)]


class BatteryOptions(ConditionOptions):
    """Succeeds if the battery charge is in a range. Fails if the vehicle does not report it."""

    above: ChargeFraction | None = None
    """Exclusive lower bound on the charge, from 0 to 1."""
    below: ChargeFraction | None = None
    """Exclusive upper bound on the charge, from 0 to 1."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("expected `above`, `below` or both, but got neither")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"`above` ({self.above:g}) must be less than `below` ({self.below:g})")
        return self

    @property
    def question(self) -> str:
        bounds = {"above": self.above, "below": self.below}
        return f"battery {' and '.join(f'{k} {v:.0%}' for k, v in bounds.items() if v is not None)}?"

    def holds(self, context: Context) -> bool:
        charge = context.observation.telemetry.battery
        if charge is None:
            return False
        return (self.above is None or charge > self.above) and (self.below is None or charge < self.below)


class ElapsedOptions(ConditionOptions):
    """Succeeds once a duration has passed since the mission started."""

    shorthand: ClassVar = "duration"

    duration: NonNegativeFloat
    """Seconds on the mission's clock."""

    @property
    def question(self) -> str:
        return f"{self.duration:g} s elapsed?"

    def holds(self, context: Context) -> bool:
        return context.elapsed >= self.duration


class InsideOptions(TargetConditionOptions):
    """Succeeds if the drone, or a target that is in view, is inside an area."""

    shorthand: ClassVar = "area"

    area: Area
    """The area to test."""
    target: TargetName | None = None
    """The target whose position is tested. By default, the drone's position is."""

    @model_validator(mode="after")
    def _check_has_target(self) -> Self:
        if self.target is None and (self.once or self.count > 1):
            raise ValueError("`once` and `count` need a `target`")
        return self

    @property
    def question(self) -> str:
        return f"{self.target or 'drone'} inside area?"

    def holds(self, context: Context) -> bool:
        return super().holds(context) if self.target else self.area.contains(context.pose.point)

    def build(self, context: Context) -> Behaviour:
        return super().build(context) if self.target else ConditionCheck(self.format_name(), context, self)

    def list_qualifying_individuals(self, context: Context) -> list[Individual]:
        individuals = sort_by_preference(context, context.list_individuals(self.target or ""))
        return [each for each in individuals if each.position and self.area.contains(each.position)]
