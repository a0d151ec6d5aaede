"""The `event` condition."""

from typing import Annotated, ClassVar

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import AfterValidator, PositiveFloat, ValidationInfo

from oavat_skills.context import Context, Event
from oavat_skills.skill import Skill, SkillOptions
from oavat_skills.spelling import format_suggestion


def _check_event_declared(event_type: str, info: ValidationInfo) -> str:
    events = (info.context or {}).get("events")
    if events is not None and event_type not in events:
        suggestion = format_suggestion(event_type, events) if events else "Declare it under `events`."
        raise ValueError(f"'{event_type}' is not an event. {suggestion}")
    return event_type


class EventOptions(SkillOptions):
    """Succeeds if an external event is pending, and takes the oldest, whose values later nodes can use."""

    shorthand: ClassVar = "type"

    type: Annotated[str, AfterValidator(_check_event_declared)]
    """One of the mission's `events`."""
    max_age: PositiveFloat | None = None
    """Discard an event that has been pending for more than this many seconds. By default, none expires."""

    @property
    def is_condition(self) -> bool:
        return True

    def build(self, context: Context) -> Behaviour:
        return EventCheck(f"{self.type} event?", context, self)


class EventCheck(Skill[EventOptions]):
    """Succeeds once for each event."""

    def update(self) -> Status:
        inbox, event_type, max_age = self.context.event_inbox, self.options.type, self.options.max_age
        if max_age and (expired_count := inbox.discard_events(event_type, self.context.elapsed - max_age)):
            message = f"'{event_type}' events discarded after `max_age` ({max_age:g} s): {expired_count}"
            self.context.events.append(Event("warning", message))
        return Status.SUCCESS if inbox.take_event(event_type) else Status.FAILURE
