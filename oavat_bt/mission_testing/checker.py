"""Compares one flight with a mission's expectations."""

from collections.abc import Iterator

from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import Tick
from oavat_bt.mission.expectations import ACTIVITY_KIND, Expectations, ExpectedEvent, Range
from oavat_skills.context import Event

MAX_LISTED_TIMES = 5


class ExpectationChecker:
    """A tick listener that notes when each expected event occurs."""

    def __init__(self, expectations: Expectations) -> None:
        self._expectations = expectations
        self._times_by_event: list[list[float]] = [[] for _ in expectations.events]
        """The times of the matches of each expected event, whether or not they are in its interval."""
        self._activity = ""

    def handle_tick(self, tick: Tick) -> None:
        events = list(tick.events)
        if tick.activity != self._activity:
            self._activity = tick.activity
            events.append(Event(ACTIVITY_KIND, tick.activity))
        for expected, times in zip(self._expectations.events, self._times_by_event, strict=True):
            times += [tick.time for event in events if _is_match(expected, event, tick)]

    def close(self, summary: Summary) -> None:
        pass

    def list_failures(self, summary: Summary) -> list[str]:
        """Return one message for each expectation that the finished flight did not meet."""
        return [*self._check_outcome(summary), *self._check_figures(summary), *self._check_events()]

    def _check_outcome(self, summary: Summary) -> Iterator[str]:
        expectations = self._expectations
        if summary.status not in expectations.status:
            permitted_statuses = " or ".join(expectations.status)
            yield f"status: expected {permitted_statuses}, but got {summary.status} ({summary.reason})"
        if expectations.reason.casefold() not in summary.reason.casefold():
            yield f"reason: expected it to contain {expectations.reason!r}, but got {summary.reason!r}"
        if summary.landed != expectations.landed:
            yield f"landed: expected {expectations.landed}, but got {summary.landed}".lower()

    def _check_figures(self, summary: Summary) -> Iterator[str]:
        figures = vars(summary) | summary.score | {"warnings": len(summary.warnings)}
        for name, permitted in self._expectations:
            if isinstance(permitted, Range) and name not in figures:
                yield f"{name}: expected {permitted}, but this flight has no such figure"
            elif isinstance(permitted, Range) and not permitted.contains(value := round(figures[name], 3)):
                yield f"{name}: expected {permitted}, but got {value:g}"

    def _check_events(self) -> Iterator[str]:
        for index, (expected, times) in enumerate(
            zip(self._expectations.events, self._times_by_event, strict=True)
        ):
            count = sum(map(Range(min=expected.after, max=expected.by).contains, times))
            if not expected.count.contains(count):
                listed_times = ", ".join(f"{time:.1f}" for time in times[:MAX_LISTED_TIMES])
                listed_times += ", ..." * (len(times) > MAX_LISTED_TIMES)
                yield (
                    f"events[{index}], {_describe_event(expected)}: "
                    f"expected {expected.count}, but got {count}"
                    + (f" (it occurred at {listed_times} s)" if times else "")
                )


def _is_match(expected: ExpectedEvent, event: Event, tick: Tick) -> bool:
    if event.kind != expected.kind or expected.message.casefold() not in event.message.casefold():
        return False
    position = event.track.position if event.track else tick.observation.telemetry.pose.point
    return expected.inside is None or (position is not None and expected.inside.contains(position))


def _describe_event(expected: ExpectedEvent) -> str:
    parts = [
        expected.kind,
        repr(expected.message) if expected.message else "",
        "inside its area" if expected.inside else "",
        f"after {expected.after:g} s" if expected.after else "",
        "" if expected.by is None else f"by {expected.by:g} s",
    ]
    return " ".join(filter(None, parts))
