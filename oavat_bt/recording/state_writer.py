"""Writes the state from which `oavat run --resume` continues a mission."""

from pathlib import Path

from oavat_bt.flight.saved_state import SavedState
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import Tick
from oavat_models.files import write_file


class StateWriter:
    """A tick listener that replaces the file atomically on each change, so that it survives a crash."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written_state: SavedState | None = None

    def handle_tick(self, tick: Tick) -> None:
        if (state := tick.saved_state) and state != self._written_state:
            write_file(self._path, state.model_dump_json() + "\n", overwrite=self._written_state is not None)
            self._written_state = state

    def close(self, summary: Summary) -> None:
        pass
