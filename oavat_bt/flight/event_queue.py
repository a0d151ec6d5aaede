"""Admits external events from other threads, within a rate limit."""

import math
from collections import deque
from threading import Lock
from typing import Any

from oavat_bt.errors import EventRateError
from oavat_bt.mission import Mission
from oavat_skills.external_events import ExternalEvent

MAX_EVENTS_PER_SECOND = 10
"""Invalid events count too. The flight's clock is used, so that a lock-step flight repeats exactly."""


class ExternalEventQueue:
    """Validates events on the submitting thread, and holds them until the next tick."""

    def __init__(self, mission: Mission) -> None:
        self._mission, self._lock = mission, Lock()
        self._events: deque[ExternalEvent] = deque()
        self._submission_times = deque([-math.inf] * MAX_EVENTS_PER_SECOND, maxlen=MAX_EVENTS_PER_SECOND)
        self._elapsed_s = 0.0
        self._start_time: float | None = None

    def submit_event(self, event_type: str, data: Any) -> None:
        """Validate and queue one event. Raises `EventError`."""
        with self._lock:
            if self._elapsed_s - self._submission_times[0] < 1.0:
                raise EventRateError(f"The limit is {MAX_EVENTS_PER_SECOND} events a second.")
            self._submission_times.append(self._elapsed_s)
        self._events.append(self._mission.validate_event(event_type, data))

    def drain_events(self, time: float) -> tuple[ExternalEvent, ...]:
        """Remove and return the queued events. `time` is the tick's, in seconds on the driver's clock."""
        self._start_time = time if self._start_time is None else self._start_time
        self._elapsed_s = time - self._start_time
        return tuple(self._events.popleft() for _ in range(len(self._events)))
