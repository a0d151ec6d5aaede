"""The scripted events and faults of a site, with their times drawn for one seed."""

import math
from collections import deque
from enum import StrEnum
from typing import Any, TypeVar

from numpy.random import Generator

from oavat_drivers.sim.site import Site

FaultT = TypeVar("FaultT", bound=StrEnum)


class Schedule:
    """Releases each event, and each start and end of a fault, once its time has come."""

    def __init__(self, site: Site, rng: Generator) -> None:
        timed_events = [(rng.uniform(*event.time), event) for event in site.events]
        self._events = deque(sorted(timed_events, key=lambda entry: entry[0]))
        changes = []
        for fault in site.faults:
            start_s = rng.uniform(*fault.time)
            changes += [(start_s, 1, fault.name), (start_s + (fault.duration or math.inf), -1, fault.name)]
        self._fault_changes = deque(sorted(changes))
        self._activation_counts = dict.fromkeys((fault.name for fault in site.faults), 0)

    def pop_events(self, time_s: float) -> tuple[tuple[str, dict[str, Any]], ...]:
        """Return the name and data of each event that is due at `time_s` and was not returned before."""
        events = []
        while self._events and self._events[0][0] <= time_s:
            _, event = self._events.popleft()
            events.append((event.name, event.data))
        return tuple(events)

    def update_faults(self, time_s: float, active_faults: set[FaultT], fault_type: type[FaultT]) -> None:
        """Add to `active_faults` those that have started by `time_s`, and remove those that have ended."""
        while self._fault_changes and self._fault_changes[0][0] <= time_s:
            _, increment, name = self._fault_changes.popleft()
            self._activation_counts[name] += increment
            if self._activation_counts[name]:
                active_faults.add(fault_type(name))
            else:
                active_faults.discard(fault_type(name))
