"""Nodes with one child. They use the mission's clock, whereas py_trees' `Timeout` uses the wall clock."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from py_trees import composites, decorators
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from oavat_skills.context import Context
from oavat_skills.control.conditions import Condition
from oavat_skills.skill import Node, SkillOptions


class DecoratorOptions(SkillOptions):
    """Base class of the options of nodes with one child."""

    shorthand: ClassVar[str | None] = "do"

    do: Node
    """The child node."""

    @property
    def branches(self) -> tuple[SkillOptions, ...]:
        return (self.do,)


class _GateOptions(DecoratorOptions):
    """A decorator that only decides whether its child may run."""

    shorthand: ClassVar[str | None] = None

    def with_fallback_defaults(self) -> Self:
        return self.model_copy(update={"do": self.do.with_fallback_defaults()})


class RetryOptions(DecoratorOptions):
    """Run the child again after a failure."""

    times: PositiveInt = 3
    """Maximum number of attempts, including the first."""

    def build(self, context: Context) -> Behaviour:
        return decorators.Retry(f"try {self.times} times", self.do.make(context), self.times)


class RepeatOptions(DecoratorOptions):
    """Run the child repeatedly."""

    times: PositiveInt | None = None
    """Number of iterations. By default, until interrupted."""
    on_failure: Literal["fail", "continue"] = "fail"
    """Whether a failed iteration ends the repetition, or counts as a completed one."""

    def build(self, context: Context) -> Behaviour:
        child = self.do.make(context)
        if self.on_failure == "continue":
            child = decorators.FailureIsSuccess("whatever the outcome", child)
        name = f"repeat {self.times} times" if self.times else "repeat"
        return decorators.Repeat(name, child, self.times or -1)


class InvertOptions(DecoratorOptions):
    """Turn success into failure and failure into success."""

    def build(self, context: Context) -> Behaviour:
        return decorators.Inverter("not", self.do.make(context))

    @property
    def is_condition(self) -> bool:
        return self.do.is_condition


class WaitForOptions(SkillOptions):
    """Wait without steering, on the ground or in the air, until a condition holds."""

    shorthand: ClassVar = "condition"

    condition: Condition
    """Evaluated on every tick."""

    def build(self, context: Context) -> Behaviour:
        return decorators.FailureIsRunning("wait for", self.condition.make(context))

    @property
    def branches(self) -> tuple[SkillOptions, ...]:
        return (self.condition,)


class GuardOptions(_GateOptions):
    """Run the child under a condition, which is evaluated on every tick."""

    model_config = ConfigDict(populate_by_name=True)

    while_: Condition | None = Field(default=None, alias="while")
    """Interrupt the child and fail as soon as this is false."""
    until: Condition | None = None
    """Interrupt the child and succeed as soon as this is true."""

    @model_validator(mode="after")
    def _check_has_condition(self) -> Self:
        if not (self.while_ or self.until):
            raise ValueError("expected a condition as `while` or `until`, but got neither")
        return self

    def build(self, context: Context) -> Behaviour:
        node = self.do.make(context)
        if self.until:
            node = composites.Selector("until", False, [self.until.make(context), node])
        if self.while_:
            node = composites.Sequence("while", False, [self.while_.make(context), node])
        return node

    @property
    def branches(self) -> tuple[SkillOptions, ...]:
        return tuple(node for node in (self.while_, self.until, self.do) if node)

    @property
    def watches(self) -> bool:
        return self.while_ is not None or self.do.watches


class TimeoutOptions(_GateOptions):
    """Interrupt the child and fail if it runs for longer than a duration."""

    duration: PositiveFloat
    """Seconds, measured from each start of the child."""

    def build(self, context: Context) -> Behaviour:
        return Timeout(f"timeout {self.duration:g} s", self.do.make(context), context, self.duration)


class CooldownOptions(_GateOptions):
    """After the child succeeds, or runs and fails, fail for a duration without ticking it."""

    duration: PositiveFloat
    """Seconds, measured from each end of the child."""

    def build(self, context: Context) -> Behaviour:
        return Cooldown(f"cooldown {self.duration:g} s", self.do.make(context), context, self.duration)

    @property
    def watches(self) -> bool:
        return True


class _TimedDecorator(decorators.Decorator):
    """Returns its child's status, or fails without ticking the child if there is a failure reason."""

    def __init__(self, name: str, child: Behaviour, context: Context, duration: float) -> None:
        super().__init__(name, child)
        self.context, self.duration = context, duration
        self.deadline = 0.0

    @abstractmethod
    def get_failure_reason(self) -> str:
        """Return why the child may not run in this tick, or an empty string if it may."""

    def tick(self) -> Iterator[Behaviour]:
        self.feedback_message = self.get_failure_reason()
        if self.feedback_message:
            self.decorated.stop(Status.INVALID)
            self.stop(Status.FAILURE)
            yield self
        else:
            yield from super().tick()

    def update(self) -> Status:
        return self.decorated.status


class Timeout(_TimedDecorator):
    """Fails once its child has been running for `duration` seconds."""

    def initialise(self) -> None:
        self.deadline = self.context.elapsed + self.duration

    def get_failure_reason(self) -> str:
        is_expired = self.status is Status.RUNNING and self.context.elapsed >= self.deadline
        return f"'{self.decorated.name}' timed out after {self.duration:g} s" if is_expired else ""


class Cooldown(_TimedDecorator):
    """Fails for `duration` seconds after its child has succeeded, or has run and failed."""

    def terminate(self, new_status: Status) -> None:
        ran_and_failed = new_status is Status.FAILURE and self.status is Status.RUNNING
        if new_status is Status.SUCCESS or ran_and_failed:
            self.deadline = self.context.elapsed + self.duration

    def get_failure_reason(self) -> str:
        return f"'{self.decorated.name}' is in cooldown" if self.context.elapsed < self.deadline else ""
