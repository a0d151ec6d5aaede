"""Events that reach a mission from outside, such as an alarm: their declaration, data and queue."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from oavat_drivers.geometry import Point
from oavat_drivers.options import Options
from oavat_skills.routes.position import Destination

MAX_TEXT_LENGTH = 200
MAX_PENDING_COUNT = 16
"""For each event type. One more discards the oldest."""

EventValue = bool | float | str | Point


@dataclass(frozen=True)
class ExternalEvent:
    """One validated event. Its positions are in the local frame."""

    type: str
    values: dict[str, EventValue] = field(default_factory=dict)


class EventFieldOptions(Options):
    """One value of an event that is declared under `events`. Short form: its `type`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["position", "number", "boolean", "text"]
    """A position must be inside the fence, and a text has at most 200 characters."""
    min: float | None = None
    """The smallest number that is accepted."""
    max: float | None = None
    """The largest number that is accepted."""
    choices: tuple[str, ...] = ()
    """The texts that are accepted. A text without choices can be used only in messages."""
    default: Any = None
    """The value if the event omits it. Without a default, the value is required."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("default")
    @classmethod
    def _validate_default(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None or "type" not in info.data:
            return value
        declaration = cls.model_construct(**info.data)
        annotation: Any = Destination if declaration.type == "position" else declaration.build_annotation()
        try:
            return TypeAdapter[Any](annotation).validate_python(value, context=info.context)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    @model_validator(mode="after")
    def _check_constraints(self) -> Self:
        if self.type != "number" and (self.min is not None or self.max is not None):
            raise ValueError(f"`min` and `max` apply to a number, but `type` is {self.type}")
        if self.type != "text" and self.choices:
            raise ValueError(f"`choices` applies to a text, but `type` is {self.type}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is greater than `max` ({self.max:g})")
        return self

    def build_annotation(self) -> Any:
        """Return the pydantic type that validates a received value."""
        text_constraints = Field(max_length=MAX_TEXT_LENGTH, coerce_numbers_to_str=True)
        return {
            "position": Annotated[Destination, BeforeValidator(_refuse_file_name)],
            "number": Annotated[float, Field(ge=self.min, le=self.max, allow_inf_nan=False)],
            "boolean": bool,
            "text": Annotated[str, text_constraints, AfterValidator(self._check_text)],
        }[self.type]

    def _check_text(self, text: str) -> str:
        if self.choices and text not in self.choices:
            raise ValueError(f"expected one of {', '.join(self.choices)}, but got {text!r}")
        if not text.isprintable():
            raise ValueError(f"expected printable characters, but got {text!r}")
        return text


EventDeclarations = dict[str, dict[str, EventFieldOptions]]
"""The fields of each event type, by name."""


def _refuse_file_name(value: Any) -> Any:
    if isinstance(value, str):  # In a mission file, a string names a GeoJSON point. An event opens no file.
        raise ValueError("expected a position as `[forward, left]` or as `lat` and `lon`, but got a string")
    return value


class EventInbox:
    """The events that have arrived and that no `event` condition has taken yet."""

    def __init__(self) -> None:
        self.current_events: dict[str, ExternalEvent] = {}
        """The event of each type that was taken last. Nodes and messages use its values."""
        self._queues: defaultdict[str, deque[tuple[ExternalEvent, float]]] = defaultdict(deque)

    def add_event(self, event: ExternalEvent, time: float) -> ExternalEvent | None:
        """Queue `event`, or renew the time of an equal one. Return an event that was discarded for it."""
        queue = self._queues[event.type]
        for index, (pending_event, _) in enumerate(queue):
            if pending_event == event:
                queue[index] = event, time
                return None
        queue.append((event, time))
        return queue.popleft()[0] if len(queue) > MAX_PENDING_COUNT else None

    def discard_events(self, event_type: str, before_time: float) -> int:
        """Discard the pending events that arrived before `before_time`, and return their number."""
        queue = self._queues[event_type]
        self._queues[event_type] = deque(entry for entry in queue if entry[1] >= before_time)
        return len(queue) - len(self._queues[event_type])

    def take_event(self, event_type: str) -> ExternalEvent | None:
        """Make the oldest pending event of `event_type` the current one, and return it."""
        if not (queue := self._queues[event_type]):
            return None
        event = self.current_events[event_type] = queue.popleft()[0]
        return event
