"""Support for trees that are written in Python instead of in a mission file."""

from collections.abc import Callable
from functools import wraps

from py_trees.behaviour import Behaviour

from oavat_bt.errors import MissionError, Problem, SourceLocation
from oavat_bt.mission.events import EventBoundOptions
from oavat_bt.mission.mission import Mission
from oavat_bt.mission.validation import validate_model
from oavat_drivers.sim.options import SMALL_DRONE
from oavat_skills.context import Context
from oavat_skills.skill import SkillOptions


def allow_rendering(build_tree: Callable[[Context], Behaviour]) -> Callable[..., Behaviour]:
    """Decorate a tree function so that it can be called without a context, as `py-trees-render` does."""

    @wraps(build_tree)
    def build_with_default_context(context: Context | None = None) -> Behaviour:
        return build_tree(context or Context(SMALL_DRONE))

    return build_with_default_context


def build_validated_tree(
    mission: Mission, build_tree: Callable[[Context], Behaviour], context: Context
) -> Behaviour:
    """Call `build_tree`, and validate each skill's options against the mission's targets and limits.

    Raises `MissionError` with the problems that the same options would have in a mission file.
    """
    root = build_tree(context)
    validation_context = mission.validation_context
    problems: list[Problem] = []
    for node in root.iterate():
        options = getattr(node, "options", None)
        if isinstance(options, SkillOptions) and not (
            options.branches or isinstance(options, EventBoundOptions)
        ):
            data = options.model_dump(by_alias=True, exclude_unset=True)
            try:
                validate_model(type(options), data, node.name, SourceLocation("tree"), validation_context)
            except MissionError as error:
                problems += error.problems
    if problems:
        raise MissionError(problems)
    return root
