"""Passes the individuals who satisfied a node, such as `inside`, to the later nodes of its sequence."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Sequence

from oavat_skills.context import Context
from oavat_skills.individuals import Individual
from oavat_skills.perception.percept import TargetState


@dataclass(frozen=True)
class Match:
    """The result of a node that succeeded for some individuals. The node keeps it as its `match`."""

    individuals: tuple[Individual, ...]
    """The preferred one is first."""
    time: float


def find_match(
    node: Behaviour, targets: Collection[str] = (), *, stop_at_motion: bool = False
) -> Match | None:
    """Return the match of the nearest earlier node in the sequences that enclose `node`.

    With `targets`, only their individuals count. With `stop_at_motion`, the search ends at a node that steers
    and has no match.
    """
    for earlier_node in _iterate_earlier_nodes(node):
        if match := get_subtree_match(earlier_node, targets):
            return match
        if stop_at_motion and any(map(_is_steering, earlier_node.iterate())):
            break
    return None


def get_subtree_match(root: Behaviour, targets: Collection[str] = ()) -> Match | None:
    """Return the last match in a subtree that has succeeded."""
    if root.status is not Status.SUCCESS:
        return None
    if isinstance(match := getattr(root, "match", None), Match):
        individuals = tuple(each for each in match.individuals if not targets or each.target in targets)
        return Match(individuals, match.time) if individuals else None
    return next(filter(None, (get_subtree_match(child, targets) for child in reversed(root.children))), None)


def sort_by_preference(context: Context, individuals: list[Individual]) -> list[Individual]:
    """Order the individuals of one target: the chosen one first, and the others by distance."""
    return sorted(
        individuals,
        key=lambda individual: (
            not context.is_chosen(individual),
            math.dist(individual.position, context.pose.point) if individual.position else math.inf,
        ),
    )


def choose_individual(
    node: Behaviour, context: Context, target: str, is_eligible: Callable[[Individual], bool] = lambda _: True
) -> Individual | None:
    """Choose the visible individual of `target` that `node` acts on. Return None if there is none.

    After a match, only its individuals are eligible, so that nobody else is taken for them.
    """
    match = find_match(node, [target])
    matched_identities = {individual.identity for individual in match.individuals} if match else None
    individuals = [
        individual
        for individual in context.list_individuals(target)
        if is_eligible(individual)
        and (matched_identities is None or individual.identity in matched_identities)
    ]
    if not individuals:
        return None
    context.select_individual(individual := sort_by_preference(context, individuals)[0])
    return individual


def apply_guard_match(node: Behaviour, context: Context, target: str) -> None:
    """Switch to the match of a `guard` if the chosen individual is in view but no longer satisfies it."""
    if (
        target not in context.class_targets
        or not context.percept.targets.get(target, TargetState()).is_locked
    ):
        return
    outdated_nodes = [node]
    for earlier_node in _iterate_earlier_nodes(node):
        if (match := get_subtree_match(earlier_node, [target])) is None:
            continue
        if match.time == context.time:
            context.select_individual(individual := sort_by_preference(context, list(match.individuals))[0])
            for outdated_node in outdated_nodes:
                if hasattr(outdated_node, "match") and outdated_node.match and _is_steering(outdated_node):
                    outdated_node.match = Match((individual,), match.time)
            return
        outdated_nodes.append(earlier_node)


def _iterate_earlier_nodes(node: Behaviour) -> Iterator[Behaviour]:
    while (parent := node.parent) is not None:
        if isinstance(parent, Sequence):
            yield from reversed(parent.children[: parent.children.index(node)])
        node = parent


def _is_steering(node: Behaviour) -> bool:
    return bool(getattr(getattr(node, "options", None), "steers", False))
