"""A mission's `expect` block, which `oavat test` checks on each flight."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator, model_validator

from oavat_drivers.options import Options
from oavat_skills.area import Area
from oavat_skills.skill import ensure_list
from oavat_skills.spelling import find_closest_match

ACTIVITY_KIND = "activity"
"""The kind of the start of an activity, which is matched like an event."""
BUILT_IN_EVENT_KINDS = (
    ACTIVITY_KIND,
    "collision",
    "end",
    "event",
    "notify",
    "order",
    "recovered",
    "safety",
    "snapshot",
    "warning",
    "waypoint",
)

StatusName = Literal["success", "failure", "stopped", "aborted", "error"]


class Range(Options):
    """The permitted values of a figure or a count, bounds included. Short form: one exact number."""

    min: float | None = None
    """The lowest value."""
    max: float | None = None
    """The highest value."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("expected `min`, `max` or both, but got neither")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self

    def contains(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        if self.min is None or self.max is None:
            return f"at most {self.max:g}" if self.min is None else f"at least {self.min:g}"
        return f"{self.min:g}" if self.min == self.max else f"{self.min:g} to {self.max:g}"


def _expand_number(value: Any) -> Any:
    return {"min": value, "max": value} if isinstance(value, int | float) else value


NumberRange = Annotated[Range, BeforeValidator(_expand_number, json_schema_input_type=float | Range)]


class ExpectedEvent(Options):
    """Events that must or must not occur. Those that match every option are counted."""

    kind: str
    """As in `events.log`, such as `notify`, `snapshot`, `waypoint` or `safety`; or `activity`."""
    message: str = ""
    """Text that the message, or the activity's name, contains. Case is ignored."""
    inside: Area | None = None
    """Contains the reported target or, in an event without one, the drone."""
    after: NonNegativeFloat = 0.0
    """Earliest time, in seconds since the start of the run."""
    by: NonNegativeFloat | None = None
    """Latest time, in seconds since the start of the run."""
    count: NumberRange = Field(default_factory=lambda: Range(min=1))
    """How many there are. By default, at least one. 0 forbids them."""

    @field_validator("kind")
    @classmethod
    def _check_spelling(cls, kind: str) -> str:
        """Plug-ins emit kinds of their own, so only a near miss is refused. With `count: 0` it would pass."""
        if (match := find_closest_match(kind, BUILT_IN_EVENT_KINDS)) and match != kind:
            raise ValueError(f"{kind[:60]!r} is not a kind of event. Did you mean '{match}'?")
        return kind

    @model_validator(mode="after")
    def _check_interval(self) -> Self:
        if self.after > (math.inf if self.by is None else self.by):
            raise ValueError(f"`after` ({self.after:g} s) is later than `by` ({self.by:g} s)")
        return self


class Expectations(Options):
    """What `oavat test` requires of each flight: figures of its summary, and events."""

    status: Annotated[
        tuple[StatusName, ...],
        Field(min_length=1),
        BeforeValidator(ensure_list, json_schema_input_type=StatusName | list[StatusName]),
    ] = ("success",)
    """The permitted outcomes."""
    reason: str = ""
    """Text that the outcome's reason contains. Case is ignored."""
    landed: bool = True
    """Whether the drone ends on the ground."""
    collisions: NumberRange = Field(default_factory=lambda: Range(min=0, max=0))
    """Number of collisions. By default, 0."""
    ticks: NumberRange | None = None
    """Number of ticks."""
    duration_s: NumberRange | None = None
    """Length of the run."""
    distance_m: NumberRange | None = None
    """Horizontal path length."""
    tracked_s: NumberRange | None = None
    """Time with a target in view."""
    recoveries: NumberRange | None = None
    """Number of times that a lost target was found again."""
    safety_events: NumberRange | None = None
    """Number of reported safety faults."""
    warnings: NumberRange | None = None
    """Number of warnings."""
    closest_approach: NumberRange | None = None
    """Least horizontal distance from a person or a car."""
    lead_in_view: NumberRange | None = None
    """Fraction of the guided flight in which the simulator's lead is in view."""
    events: tuple[ExpectedEvent, ...] = Field(default=(), max_length=1000)
    """Events that must or must not occur."""
    stop_after: float = Field(default=3600.0, gt=0, le=86_400)
    """Seconds after which a running mission is stopped: it returns and lands, with the status `stopped`."""
