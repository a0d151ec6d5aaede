"""Nodes with several children: `sequence`, `selector` and `parallel`."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from py_trees import composites, decorators
from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy, Status
from pydantic import Field, field_validator, model_validator

from oavat_skills.context import Context
from oavat_skills.skill import Node, SkillOptions


class CompositeOptions(SkillOptions):
    """Base class of the options of nodes with several children."""

    shorthand: ClassVar = "children"

    children: tuple[Node, ...] = Field(min_length=1)
    """The child nodes, in order."""

    @property
    def branches(self) -> tuple[SkillOptions, ...]:
        return self.children

    @property
    def is_condition(self) -> bool:
        return all(child.is_condition for child in self.children)


class SequenceOptions(CompositeOptions):
    """Run the children in order. Fails as soon as one fails."""

    memory: bool = True
    """If false, every tick restarts at the first child, so finished actions are repeated."""

    def build(self, context: Context) -> Behaviour:
        return composites.Sequence("sequence", self.memory, [child.make(context) for child in self.children])

    @property
    def watches(self) -> bool:
        return self.children[0].watches

    def with_fallback_defaults(self) -> Self:
        return self.model_copy(
            update={"children": (self.children[0].with_fallback_defaults(), *self.children[1:])}
        )


class SelectorOptions(CompositeOptions):
    """Run the first child that does not fail. An earlier child pre-empts a later one."""

    memory: bool = False
    """If true, a running child is never pre-empted by an earlier one."""
    resume: bool = False
    """If true, earlier children only interrupt: when one succeeds, the later ones resume."""

    @model_validator(mode="after")
    def _check_resume_without_memory(self) -> Self:
        if self.memory and self.resume:
            raise ValueError("`memory` and `resume` cannot both be true: `memory` disables pre-emption")
        return self

    def build(self, context: Context) -> Behaviour:
        if self.memory:
            return composites.Selector("selector", True, [child.make(context) for child in self.children])
        child_options = [*(child.with_fallback_defaults() for child in self.children[:-1]), self.children[-1]]
        children = [options.make(context) for options in child_options]
        one_shot_children = [
            node for node, options in zip(children, child_options, strict=True) if not options.watches
        ]
        return Selector("selector", children, one_shot_children, resume=self.resume)

    @property
    def watches(self) -> bool:
        return all(child.watches for child in self.children)

    def with_fallback_defaults(self) -> Self:
        return self.model_copy(
            update={"children": tuple(child.with_fallback_defaults() for child in self.children)}
        )


class Selector(composites.Selector):
    """py_trees' pre-empting selector, except that each of `one_shot_children` runs once per activation.

    Otherwise a child that ran and failed would restart on the next tick and starve its fallback. With
    `resume`, only the last child's success ends the selector.
    """

    def __init__(
        self, name: str, children: list[Behaviour], one_shot_children: list[Behaviour], *, resume: bool
    ) -> None:
        super().__init__(name, False, children)
        self._one_shot_children, self._resume = set(one_shot_children), resume
        self.exhausted_children: set[Behaviour] = set()

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not Status.RUNNING:
            self.exhausted_children.clear()
        for index, child in enumerate(self.children):
            if child in self.exhausted_children:
                continue
            was_running = child.status is Status.RUNNING
            yield from child.tick()
            self.current_child, later_children = child, self.children[index + 1 :]
            succeeded = child.status is Status.SUCCESS
            if child.status is Status.RUNNING or (succeeded and not (self._resume and later_children)):
                for node in later_children:
                    if node.status is not Status.INVALID:
                        node.stop(Status.INVALID)
                break
            if (was_running or succeeded) and child in self._one_shot_children:
                self.exhausted_children.add(child)
        if child.status is Status.RUNNING:
            self.status = Status.RUNNING
        else:
            self.stop(Status.SUCCESS if child.status is Status.SUCCESS else Status.FAILURE)
        yield self


class ParallelOptions(CompositeOptions):
    """Run the children concurrently; at most one may steer. Fails as soon as one fails."""

    until: Literal["all", "any"] = "all"
    """`all` succeeds when every action has, and conditions must hold throughout. `any` succeeds with the
    first action that succeeds or condition that becomes true.
    """

    @field_validator("children")
    @classmethod
    def _check_single_steering_child(cls, children: tuple[SkillOptions, ...]) -> tuple[SkillOptions, ...]:
        steering_numbers = [
            str(number)
            for number, child in enumerate(children, start=1)
            if any(node.steers or node.needs_motion for node in child.iterate_nodes())
        ]
        if len(steering_numbers) > 1:
            raise ValueError(
                f"children {' and '.join(steering_numbers)} would steer at the same time. "
                "Put them in a `selector`, so that one takes priority."
            )
        return children

    def build(self, context: Context) -> Behaviour:
        children, actions = [], []
        for child in self.children:
            node = child.make(context)
            if not child.is_condition or self.is_condition:
                actions.append(node)
            elif self.until == "all":
                node = decorators.SuccessIsRunning("throughout", node)
            else:
                node = decorators.FailureIsRunning("until", node)
            children.append(node)
        if self.until == "all":
            return composites.Parallel("parallel", ParallelPolicy.SuccessOnSelected(actions), children)
        if self.is_condition:
            return composites.Selector("parallel", False, children)
        return composites.Parallel("parallel", ParallelPolicy.SuccessOnOne(), children)

    @property
    def watches(self) -> bool:
        return self.is_condition or (self.until == "all" and any(child.watches for child in self.children))
