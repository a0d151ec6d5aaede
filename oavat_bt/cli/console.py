"""The console of `oavat run`: it opens before the flight, and serves the report after it."""

import os
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from typer import BadParameter

from oavat_bt.cli.terminal import stderr

if TYPE_CHECKING:
    from oavat_bt.flight.loop import Flight
    from oavat_bt.ui.console.server import ConsoleServer

EVENT_TOKEN_VARIABLE = "OAVAT_EVENT_TOKEN"
EVENT_TOKEN_PATTERN = re.compile(r"[!-~]{16,}")
TERMINAL_IDLE_TIMEOUT_S = 600.0
SCRIPT_IDLE_TIMEOUT_S = 30.0
"""Without a terminal nobody can press Ctrl-C, and a script may be waiting for the exit code."""


class ConsoleSession:
    """The console of one run, at `host` and `port`. `event_types` are those that the mission accepts."""

    def __init__(self, host: str, port: int, event_types: Collection[str] = ()) -> None:
        self._event_types, self._event_token = event_types, _read_event_token() if event_types else None
        self._host, self._port = host, port
        self._server: ConsoleServer | None = None
        self._is_interactive = sys.stdin.isatty() and stderr.is_terminal

    def start_server(
        self, flight: "Flight", output_directory: Path, *, wait_for_page: bool = True
    ) -> "ConsoleServer":
        """Start serving `flight`. In a terminal, `wait_for_page` blocks until the page is open."""
        from oavat_bt.recording.reader import RecordReader
        from oavat_bt.recording.report import render_report
        from oavat_bt.ui.console.server import ConsoleServer

        self._server = server = ConsoleServer(
            flight,
            self._host,
            self._port,
            lambda: render_report(RecordReader(output_directory)),
            self._event_token,
        )
        stderr.print(f"Console: {server.url}", style="bold")
        for event_type in self._event_types:
            token = f"${EVENT_TOKEN_VARIABLE}" if self._event_token else server.event_token
            stderr.print(f"Event: POST {server.events_url}{event_type} with 'Authorization: Bearer {token}'")
        if self._is_interactive and wait_for_page:
            stderr.print("The flight begins when that page is open.")
            while not server.page_opened.wait(0.2):  # On Windows, Ctrl-C cannot interrupt an untimed wait.
                pass
        return server

    def serve_report(self) -> None:
        """If a page was opened, keep serving it and the report until Ctrl-C or an idle timeout."""
        if self._server is None or not self._server.is_serving:
            return
        idle_timeout_s = TERMINAL_IDLE_TIMEOUT_S if self._is_interactive else SCRIPT_IDLE_TIMEOUT_S
        with suppress(KeyboardInterrupt):
            stderr.print(
                f"The console serves the report until Ctrl-C, or {idle_timeout_s:g} s without a request."
            )
            self._server.serve_until_idle(idle_timeout_s)


def _read_event_token() -> str | None:
    token = os.environ.get(EVENT_TOKEN_VARIABLE)
    if token is not None and not EVENT_TOKEN_PATTERN.fullmatch(token):
        raise BadParameter(f"{EVENT_TOKEN_VARIABLE} must have at least 16 ASCII characters, and no space.")
    return token
