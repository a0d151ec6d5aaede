"""Operator commands that choose, confirm or reject a target."""

from typing import Protocol, runtime_checkable

from oavat_bt.flight.operator_commands import OperatorAction, OperatorCommand
from oavat_skills.context import Context
from oavat_skills.perception.percept import TargetState, TrackingState


@runtime_checkable
class SupportsUndo(Protocol):
    """A `Perception` that keeps the target which its last `designate_target` replaced."""

    def undo_designation(self, target: str) -> bool:
        """Restore the previous reference of `target`, and search for it. False if there is none."""


def apply_target_command(context: Context, command: OperatorCommand) -> str | None:
    """Apply `command` to the perception and the context. Return the reason if it is refused."""
    perception, target = context.perception, command.target or ""
    if command.action is OperatorAction.DESIGNATE:
        if command.pixel is None or not perception.designate_target(target, command.pixel):
            return "no object of the target's class is detected there"
        return None
    if command.action is OperatorAction.UNDO_DESIGNATION:
        if not (isinstance(perception, SupportsUndo) and perception.undo_designation(target)):
            return "there is no choice to undo"
        return None
    target_state = context.percept.targets.get(target, TargetState())
    if command.track_id not in (None, target_state.track_id):
        return "the question is now about another track"
    if target_state.state is TrackingState.SEARCH and not target_state.is_unsure:
        return "the target has no track"
    if command.action is OperatorAction.REJECT:
        perception.reject_target(target)
    elif target_state.is_locked or target_state.is_unsure:
        perception.confirm_target(target)
        context.confirmed_targets[target] = target_state.track_id
    else:
        return "the target is out of view"
    return None
