"""Tracks a mission's progress through its tree, and restores that of an earlier flight."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from py_trees import composites
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.decorators import FailureIsRunning, Repeat, Retry

from oavat_bt.flight.saved_state import ResumePoint, SavedState
from oavat_bt.flight.tree import TreeRunner
from oavat_drivers.contract import Phase
from oavat_skills.context import Context
from oavat_skills.control.composites import Selector
from oavat_skills.control.conditions import TargetConditionCheck
from oavat_skills.following.acquire import Acquire
from oavat_skills.individuals import HandledIndividuals
from oavat_skills.motion.approach import ApproachOptions
from oavat_skills.motion.land import Land, LandOptions
from oavat_skills.motion.resumable import RouteSkill
from oavat_skills.motion.return_home import ReturnHome
from oavat_skills.motion.takeoff import Takeoff, TakeoffOptions
from oavat_skills.routes.checkpoints import find_outbound_path

HOME_RADIUS_M = 3.0
"""A drone that was on the ground within this distance of the takeoff point resumes without an approach."""


@dataclass(frozen=True)
class _LeafSnapshot:
    """A `ResumePoint` without its path, which is searched for on export because shorter ones appear."""

    leaf: Behaviour
    iteration_counts: dict[Behaviour, int]
    exhausted_nodes: tuple[Behaviour, ...]
    is_airborne: bool
    path_node: int | None
    """The drone's node in `context.return_path`. None if the leaf needs no approach."""
    yaw: float


class ProgressTracker:
    """Follows the leaf at which a later flight would resume `tree`.

    That is the running leaf, unless it only interrupts unfinished work: an earlier branch of a selector, a
    return and a landing leave the resume point at the leaf that they interrupted.
    """

    def __init__(self, tree: TreeRunner, context: Context) -> None:
        self._tree, self._context = tree, context
        self._indices = {node: index for index, node in enumerate(tree.nodes)}
        self._leaves = [
            node for node in tree.nodes if not node.children or isinstance(node, FailureIsRunning)
        ]
        """They include each `wait_for`, which runs while its child does not."""
        self._snapshot: _LeafSnapshot | None = None
        self._has_leaf_succeeded = False

    def update(self) -> None:
        """Call after each tick of the tree."""
        snapshot = self._snapshot
        self._has_leaf_succeeded |= snapshot is not None and snapshot.leaf.status is Status.SUCCESS
        leaf = max(
            (leaf for leaf in self._leaves if leaf.status is Status.RUNNING), key=_is_steering, default=None
        )
        is_unfinished = snapshot and snapshot.leaf is not leaf and not self._has_leaf_succeeded
        if leaf and not (snapshot and is_unfinished and self._is_interruption(leaf, snapshot.leaf)):
            self._snapshot, self._has_leaf_succeeded = self._capture_snapshot(leaf), False

    def export_progress(self, state: SavedState) -> SavedState:
        """Return `state` with the current progress. It is unchanged while no leaf is in progress."""
        if (snapshot := self._snapshot) is None:
            return state
        if self._has_leaf_succeeded:
            return state.model_copy(update={"is_finished": self._tree.root.status is Status.SUCCESS})
        route_progress = {
            index: progress
            for node, index in self._indices.items()
            if isinstance(node, RouteSkill) and (progress := node.export_progress())
        }
        leaf_index = self._indices[snapshot.leaf]
        # An unfinished route finds its own way back, during which its siblings can pre-empt it.
        path_node = None if leaf_index in route_progress else snapshot.path_node
        resume_point = ResumePoint(
            leaf=leaf_index,
            iteration_counts={
                self._indices[node]: count for node, count in snapshot.iteration_counts.items()
            },
            exhausted_nodes=tuple(sorted(self._indices[node] for node in snapshot.exhausted_nodes)),
            is_airborne=snapshot.is_airborne,
            path=find_outbound_path(self._context, path_node),
            yaw=snapshot.yaw,
        )
        root_point = self._context.return_path.root_point
        return state.model_copy(
            update={
                "is_finished": self._is_final_return(snapshot.leaf),
                "takeoff_height": root_point[2] if root_point else state.takeoff_height,
                "resume_point": resume_point,
                "route_progress": route_progress,
                "current_events": tuple(self._context.event_inbox.current_events.values()),
                "handled_individuals": {
                    index: individuals
                    for index, handled in self._iterate_handled_individuals()
                    if (individuals := handled.export_stationary_individuals())
                },
            }
        )

    def restore_progress(self, state: SavedState) -> None:
        """Set the tree up so that its next tick continues from `state`, which `validate_resumable` passed."""
        nodes = self._tree.nodes
        for index, progress in state.route_progress.items():
            if isinstance(skill := nodes[index], RouteSkill):
                skill.restore_progress(progress)
        self._context.event_inbox.current_events |= {event.type: event for event in state.current_events}
        for index, handled in self._iterate_handled_individuals():
            handled.restore_stationary_individuals(state.handled_individuals.get(index, ()))
            handled.update(self._context.list_all_individuals(), self._context.time)
        if (point := state.resume_point) is None:
            return
        exhausted_nodes = {nodes[index] for index in point.exhausted_nodes}
        needs_target = bool(getattr(getattr(nodes[point.leaf], "options", None), "target", None))
        for parent, child in reversed(list(_iterate_ancestors(nodes[point.leaf]))):
            parent.initialise()
            parent.status = Status.RUNNING
            if isinstance(parent, Repeat):
                parent.success = point.iteration_counts.get(self._indices[parent], 0)
            elif isinstance(parent, Retry):
                parent.failures = point.iteration_counts.get(self._indices[parent], 0)
            elif isinstance(parent, composites.Composite):
                # Neither a lock nor a match outlasts a flight, so the target is selected again.
                earlier_children = parent.children[: parent.children.index(child)]
                acquisitions = [
                    node
                    for node in earlier_children
                    if needs_target and isinstance(parent, composites.Sequence) and _selects_target(node)
                ]
                parent.current_child = acquisitions[-1] if acquisitions else child
                if isinstance(parent, Selector):
                    parent.exhausted_children |= exhausted_nodes.intersection(parent.children)
                if acquisitions:
                    break
        self._snapshot = self._capture_snapshot(nodes[point.leaf])

    def _iterate_handled_individuals(self) -> Iterator[tuple[int, HandledIndividuals]]:
        for node, index in self._indices.items():
            if isinstance(handled := getattr(node, "handled_individuals", None), HandledIndividuals):
                yield index, handled

    def _capture_snapshot(self, leaf: Behaviour) -> _LeafSnapshot:
        context, ancestors = self._context, [parent for parent, _ in _iterate_ancestors(leaf)]
        is_on_ground = context.observation.telemetry.phase is Phase.GROUND or isinstance(leaf, Takeoff | Land)
        is_at_home = is_on_ground and math.hypot(*context.pose.point) <= HOME_RADIUS_M
        return _LeafSnapshot(
            leaf,
            {
                node: node.success if isinstance(node, Repeat) else node.failures
                for node in ancestors
                if isinstance(node, Repeat | Retry)
            },
            tuple(
                child for node in ancestors if isinstance(node, Selector) for child in node.exhausted_children
            ),
            not is_on_ground,
            None if is_at_home or isinstance(leaf, ReturnHome) else context.return_path.current_node,
            context.pose.yaw,
        )

    def _is_interruption(self, leaf: Behaviour, interrupted_leaf: Behaviour) -> bool:
        if isinstance(leaf, ReturnHome | Land):
            return True
        ancestors = {parent for parent, _ in _iterate_ancestors(interrupted_leaf)}
        common_ancestor = next(parent for parent, _ in _iterate_ancestors(leaf) if parent in ancestors)
        is_earlier = self._indices[leaf] < self._indices[interrupted_leaf]
        return is_earlier and isinstance(common_ancestor, composites.Selector)

    def _is_final_return(self, leaf: Behaviour) -> bool:
        remaining_leaves = self._leaves[self._leaves.index(leaf) :]
        return all(isinstance(node, ReturnHome | Land) for node in remaining_leaves) and all(
            isinstance(parent, composites.Sequence) for parent, _ in _iterate_ancestors(leaf)
        )


def build_approach_tree(state: SavedState, context: Context) -> Behaviour:
    """Build the tree that takes the drone from the takeoff point to where `state` continues."""
    point, steps = state.resume_point, []
    if point and (point.is_airborne or point.path):
        height = state.takeoff_height and min(state.takeoff_height, context.vehicle.ceiling)
        steps.append(TakeoffOptions.model_construct(height=height).build(context))
        if point.path:
            steps.append(ApproachOptions(path=point.path, yaw=point.yaw).build(context))
        if not point.is_airborne:
            steps.append(LandOptions().build(context))
    return composites.Sequence("resume", True, steps)


def _selects_target(node: Behaviour) -> bool:
    """Whether `node` acquires a target, or is a condition that passes an individual to later nodes."""
    nodes = list(node.iterate())
    is_condition = not any(map(_is_steering, nodes))
    return isinstance(node, Acquire) or (
        is_condition and any(isinstance(each, TargetConditionCheck) for each in nodes)
    )


def _is_steering(leaf: Behaviour) -> bool:
    return bool(getattr(getattr(leaf, "options", None), "steers", False))


def _iterate_ancestors(node: Behaviour) -> Iterator[tuple[Behaviour, Behaviour]]:
    """Yield each ancestor of `node` with its child on the path, from the parent to the root."""
    while node.parent is not None:
        yield node.parent, node
        node = node.parent
