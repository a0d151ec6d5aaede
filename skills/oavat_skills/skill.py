"""The skill plug-in contract."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    WithJsonSchema,
)

from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_skills.context import Context
from oavat_skills.spelling import format_suggestion


def _check_target_defined(name: str, info: ValidationInfo) -> str:
    targets = (info.context or {}).get("targets")
    if targets is not None and name not in targets:
        suggestion = format_suggestion(name, targets) if targets else "Define it under `targets`."
        raise ValueError(f"'{name}' is not a target. {suggestion}")
    return name


def ensure_list(value: Any) -> Any:
    """Wrap a single value in a list. Return a list or tuple unchanged."""
    return value if isinstance(value, list | tuple) else [value]


TargetName = Annotated[str, AfterValidator(_check_target_defined)]
"""The name of one of the `targets` of the validation context."""

TargetNames = Annotated[
    tuple[TargetName, ...],
    Field(min_length=1),
    BeforeValidator(ensure_list, json_schema_input_type=str | list[str]),
]
"""One target, or several in order of priority."""


class SkillOptions(Options):
    """Base class of skill plug-ins: the entry-point group `oavat.skills` names a subclass.

    Importing it and calling `build` must be fast, load no model and open no socket.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    shorthand: ClassVar[str | None] = None
    """The option that a bare value or a list is assigned to, as in `wait: 3`."""
    steers: ClassVar[bool] = False
    """True if the skill sets `context.intent`. A `parallel` may have only one such branch."""
    needs_motion: ClassVar[bool] = False
    """True if the skill cannot finish on a driver that does not execute motion commands."""

    name: str | None = None
    """The node's name in tree diagrams, the console and the record."""

    @classmethod
    def has_node_shorthand(cls) -> bool:
        """Whether the shorthand option is a node, and so may be a mapping: `invert: {seen: ann}`."""
        return cls.shorthand is not None and cls.model_fields[cls.shorthand].annotation is SkillOptions

    @classmethod
    def is_literal_option(cls, key: str) -> bool:
        """Whether an `$event.field` in the option `key` is left to the skill or its child nodes."""
        option = next((each for name, each in cls.model_fields.items() if key in (name, each.alias)), None)
        return option is not None and _contains_node(option.annotation)

    @abstractmethod
    def build(self, context: Context) -> Behaviour:
        """Create the behaviour or subtree for these options."""

    def make(self, context: Context) -> Behaviour:
        """Call `build`, and apply the `name` option to the result."""
        node = self.build(context)
        node.name = self.name or node.name
        return node

    @property
    def branches(self) -> tuple["SkillOptions", ...]:
        """The options of the direct children."""
        return ()

    @property
    def is_condition(self) -> bool:
        """True if the node only evaluates a predicate, within one tick."""
        return False

    @property
    def watches(self) -> bool:
        """True if the node fails immediately when it has no work, so a selector may poll it on every tick."""
        return self.is_condition

    def with_fallback_defaults(self) -> Self:
        """Return these options with the defaults for a selector's child that has later siblings."""
        return self

    @property
    def route(self) -> tuple[Point, ...]:
        """The local points that the skill will fly through, if known in advance, for the map display."""
        return ()

    def iterate_nodes(self) -> Iterator["SkillOptions"]:
        """Yield this node and its descendants, depth first."""
        yield self
        for branch in self.branches:
            yield from branch.iterate_nodes()


def _contains_node(annotation: Any) -> bool:
    return annotation is SkillOptions or any(map(_contains_node, get_args(annotation)))


def _parse_node(value: Any, info: ValidationInfo) -> SkillOptions:
    if isinstance(value, SkillOptions):
        return value
    if not (info.context and "read_node" in info.context):
        raise ValueError(
            f"expected a SkillOptions instance outside a mission file, but got {type(value).__name__}"
        )
    node: SkillOptions = info.context["read_node"](value)
    return node


def _serialise_node(node: SkillOptions, info: SerializationInfo) -> Any:
    return info.context["write_node"](node) if info.context else node.model_dump(mode=info.mode)


Node = Annotated[
    SkillOptions,
    PlainValidator(_parse_node),
    PlainSerializer(_serialise_node),
    WithJsonSchema({"format": "node"}),
]
"""An option that holds any node of the mission language."""


OptionsT = TypeVar("OptionsT", bound=SkillOptions)


class Skill(Behaviour, Generic[OptionsT]):
    """A leaf behaviour with its options and the mission's context."""

    def __init__(self, name: str, context: Context, options: OptionsT) -> None:
        super().__init__(name)
        self.context = context
        self.options = options

    def report_failure(self, reason: str) -> Status:
        """Set the feedback message to `reason` and return FAILURE, for use as the result of `update`."""
        self.feedback_message = reason
        return Status.FAILURE


class ObservingSkill(Skill[OptionsT]):
    """A skill that observes every tick, including those in which its branch of the tree is not ticked."""

    def __init__(self, name: str, context: Context, options: OptionsT) -> None:
        super().__init__(name, context, options)
        context.tick_callbacks.append(self.observe)

    @abstractmethod
    def observe(self) -> None:
        """Update the skill's state from the context, before the tree is ticked."""

    def shutdown(self) -> None:
        if self.observe in self.context.tick_callbacks:
            self.context.tick_callbacks.remove(self.observe)
