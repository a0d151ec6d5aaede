"""Runs a behaviour tree for the flight loop, and reports its state."""

from collections.abc import Callable, Iterator

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from oavat_bt.flight.tick import OutlineNode, TreeState
from oavat_skills.context import Context
from oavat_skills.skill import ensure_list

TreeBuilder = Callable[[Context], Behaviour]
"""Builds the root of a py_trees tree whose leaves read the context and write their intent to it."""


class TreeRunner:
    """Ticks a py_trees tree, and exposes its outline and state as plain data."""

    def __init__(self, build_tree: TreeBuilder, context: Context) -> None:
        self.root = build_tree(context)
        self._context = context
        nodes_with_depths = list(_iterate_nodes(self.root))
        self.nodes = [node for node, _ in nodes_with_depths]
        """The nodes, in pre-order."""
        self.outline = tuple(OutlineNode(node.name, depth) for node, depth in nodes_with_depths)
        self._active_leaf: Behaviour | None = None
        self._transition_reason = ""
        self._leaves_with_feedback: list[Behaviour] = []
        """The leaves that finished on the last tick with a feedback message."""
        self._last_statuses: dict[Behaviour, Status] = {}
        self._targets_to_confirm = {
            node: ensure_list(options.target)
            for node in self.nodes
            if getattr(options := getattr(node, "options", None), "confirm", False) and options is not None
        }
        """The target names of each skill that requires the operator's confirmation."""

    def setup(self) -> None:
        """Set up every node, children before their parent, as py_trees does."""
        for node in self.root.iterate():
            node.setup()

    def tick(self) -> Status:
        """Tick the tree once, record the cause of a change of leaf, and return the root's status."""
        finished_leaves = []
        for node in self.root.tick():
            if not node.children and self._last_statuses.get(node) is not node.status:
                self._last_statuses[node] = node.status
                if node.status is not Status.RUNNING:
                    finished_leaves.append(node)
        self._leaves_with_feedback = [node for node in finished_leaves if node.feedback_message]
        if (leaf := self.root.tip()) is not self._active_leaf:
            default_reason = (
                f"Transition from '{self._active_leaf.name}'" if self._active_leaf else "The mission started"
            )
            # Conditions fail routinely, so report a failure without feedback only if nothing else finished.
            informative_leaves = [
                node for node in finished_leaves if node.feedback_message or node.status is Status.SUCCESS
            ]
            reasons = dict.fromkeys(map(_describe_completion, informative_leaves or finished_leaves))
            self._active_leaf, self._transition_reason = leaf, "; ".join(reasons) or default_reason
        return self.root.status

    def interrupt_nodes(self) -> None:
        """Terminate the running nodes."""
        if self.root.status is Status.RUNNING:
            self.root.stop(Status.INVALID)

    def shutdown(self) -> None:
        """Terminate the running nodes, then shut down every node, children before their parent."""
        self.interrupt_nodes()
        for node in self.root.iterate():
            node.shutdown()

    @property
    def completion_reason(self) -> str:
        """Why the root finished: the feedback of the deepest node that finished with the same status."""
        node: Behaviour | None = self.root.tip() or self.root
        candidates = []
        while node is not None:
            if node.status is self.root.status:
                candidates.append(node)
            node = node.parent
        if self.root.status is Status.FAILURE:  # The tip may be a condition ticked after the cause.
            candidates[:0] = [
                leaf for leaf in reversed(self._leaves_with_feedback) if leaf.status is Status.FAILURE
            ]
        return _describe_completion(
            next((node for node in candidates if node.feedback_message), candidates[0])
        )

    @property
    def state(self) -> TreeState:
        targets = self._context.percept.targets
        locked_names = {name for name, target in targets.items() if target.is_locked}
        unsure_names = {name for name, target in targets.items() if target.is_unsure}
        names_to_confirm = {
            name
            for node, names in self._targets_to_confirm.items()
            if node.status is Status.RUNNING
            for name in names
        }
        return TreeState(
            statuses=tuple(node.status for node in self.nodes),
            leaf=self._active_leaf.name if self._active_leaf else "",
            reason=self._transition_reason,
            awaiting=tuple(
                sorted(
                    unsure_names | (names_to_confirm & locked_names) - self._context.confirmed_targets.keys()
                )
            ),
        )


def _describe_completion(node: Behaviour) -> str:
    has_succeeded = node.status is Status.SUCCESS
    if node.name.endswith("?"):  # A condition's status is an answer, not a success or a failure.
        description = f"{node.name} {'Yes' if has_succeeded else 'No'}"
    else:
        description = f"'{node.name}' {'succeeded' if has_succeeded else 'failed'}"
    return f"{description}: {node.feedback_message}" if node.feedback_message else description


def _iterate_nodes(node: Behaviour, depth: int = 0) -> Iterator[tuple[Behaviour, int]]:
    """Yield each node with its depth, in pre-order."""
    yield node, depth
    for child in node.children:
        yield from _iterate_nodes(child, depth + 1)
