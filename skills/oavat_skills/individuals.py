"""The individuals behind a target: one for a named target, and any number for a class target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oavat_drivers.geometry import Point
from oavat_models.boxes import Box

STATIONARY_DURATION_S = 2.0
STATIONARY_RADIUS_M = 1.0
"""An individual who stays within this radius, or the position error, for that duration is stationary."""
MIN_REVISIT_RADIUS_M = 2.0
MAX_REVISIT_RADIUS_M = 4.0
"""Bounds on the distance within which a new track is taken for a stationary individual seen earlier."""


@dataclass(frozen=True)
class Individual:
    """One observation of a person or object that qualifies for `target`."""

    target: str
    track_id: int | None = None
    kind: str | None = None
    """The detector's class name."""
    position: Point | None = None
    """Ground position, in metres in the local frame."""
    position_error_m: float | None = None
    box: Box | None = None
    """In the pixels of the tick's frame. None if the individual is out of view."""
    is_class_member: bool = False
    """Whether `target` is a class target."""
    first_track_id: int | None = None
    """The id of the individual's earlier track, if perception has recognised them after a loss."""

    @property
    def identity(self) -> int | str | None:
        """A key that stays the same for one individual. A named target's track id does not."""
        if not self.is_class_member:
            return self.target
        return self.track_id if self.first_track_id is None else self.first_track_id


@dataclass
class _Presence:
    """An individual's observation on arriving at its latest position, and the times of its stay."""

    arrival: Individual
    arrival_time: float
    last_time: float

    @property
    def is_stationary(self) -> bool:
        return self.last_time - self.arrival_time >= STATIONARY_DURATION_S


class HandledIndividuals:
    """The individuals that a node has acted on.

    A parked car or a standing person may have a new track id on the next lap. So a track also counts as
    handled while it is where a stationary, handled individual of its class was last seen.
    """

    def __init__(self) -> None:
        self._presences: dict[int | str | None, _Presence] = {}
        self._revisits: set[int | str | None] = set()

    def add_individual(self, individual: Individual, time: float) -> None:
        self._presences[individual.identity] = _Presence(individual, time, time)

    def update(self, visible_individuals: Sequence[Individual], time: float) -> None:
        """Record where the handled individuals are. Call it on every tick."""
        for individual in visible_individuals:
            if presence := self._presences.get(individual.identity):
                radius_m = max(STATIONARY_RADIUS_M, individual.position_error_m or 0.0)
                if _compute_distance(presence.arrival, individual) > radius_m:
                    presence.arrival, presence.arrival_time = individual, time
                presence.last_time = time
        self._revisits = self._assign_revisits(visible_individuals)

    def export_stationary_individuals(self) -> tuple[Individual, ...]:
        """Return those whom a later flight, in which track ids differ, can recognise by their position."""
        return tuple(
            replace(presence.arrival, box=None)
            for presence in self._presences.values()
            if presence.is_stationary and presence.arrival.is_class_member and presence.arrival.position
        )

    def restore_stationary_individuals(self, individuals: Sequence[Individual]) -> None:
        for index, individual in enumerate(individuals):
            # Negative keys cannot equal the id of a track of this flight.
            self._presences[-1 - index] = _Presence(individual, 0.0, STATIONARY_DURATION_S)

    def __contains__(self, individual: Individual) -> bool:
        return individual.identity in self._presences or individual.identity in self._revisits

    def _assign_revisits(self, visible_individuals: Sequence[Individual]) -> set[int | str | None]:
        """Return the identities of new tracks that stand in for a stationary individual, one for each."""
        unassigned = [
            individual
            for individual in visible_individuals
            if individual.is_class_member and individual.identity not in self._presences
        ]
        visible_identities, revisits = {individual.identity for individual in visible_individuals}, set()
        for identity, presence in self._presences.items():
            if unassigned and presence.is_stationary and identity not in visible_identities:
                nearest = min(unassigned, key=lambda other: _compute_distance(presence.arrival, other))
                error_m = math.hypot(
                    presence.arrival.position_error_m or 0.0, nearest.position_error_m or 0.0
                )
                radius_m = min(max(2 * error_m, MIN_REVISIT_RADIUS_M), MAX_REVISIT_RADIUS_M)
                if _compute_distance(presence.arrival, nearest) <= radius_m:
                    unassigned.remove(nearest)
                    revisits.add(nearest.identity)
        return revisits


def _compute_distance(first: Individual, second: Individual) -> float:
    """Return the distance in metres, or infinity if a position is unknown or the classes differ."""
    if first.position is None or second.position is None or first.kind != second.kind:
        return math.inf
    return math.dist(first.position, second.position)
