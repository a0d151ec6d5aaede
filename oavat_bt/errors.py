"""Exceptions for invalid missions, events, datasets and flight records."""

from collections.abc import Iterable
from typing import NamedTuple

from oavat_drivers.video.urls import redact_urls_in_text

MAX_DISPLAYED_PROBLEMS = 50


class SourceLocation(NamedTuple):
    """A file and a 1-based line number, or a command-line option with `line` 0."""

    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


class Problem(NamedTuple):
    """One validation error of a mission: its message, with a suggested fix, and its source location."""

    message: str
    location: SourceLocation | None = None

    def __str__(self) -> str:
        return redact_urls_in_text(f"{self.location}: {self.message}" if self.location else self.message)


class MissionError(ValueError):
    """A mission is invalid. The message lists `problems`, one per line, sorted by location."""

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        unique_problems = [Problem(problems)] if isinstance(problems, str) else dict.fromkeys(problems)
        self.problems = sorted(unique_problems, key=lambda problem: problem.location or SourceLocation(""))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_DISPLAYED_PROBLEMS]]
        if omitted_count := len(self.problems[MAX_DISPLAYED_PROBLEMS:]):
            lines.append(f"... and {omitted_count:,} more.")
        return "\n".join(lines)


class EventError(ValueError):
    """An external event is refused. The message gives the cause."""


class UnknownEventError(EventError):
    """The mission declares no event of this type."""


class EventRateError(EventError):
    """Events arrive faster than the limit."""


class MissionEndedError(EventError):
    """The mission has ended, so no node can take the event."""


class DatasetError(Exception):
    """A benchmark dataset is missing or invalid. The message names the file and the fix."""


class RecordError(Exception):
    """A file is not a usable flight record. The message gives the cause."""
