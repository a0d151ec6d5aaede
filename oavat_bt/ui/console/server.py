"""The console's HTTP server, which runs on a thread alongside the flight."""

import ipaddress
import secrets
import socket
import threading
import time
from collections.abc import Callable

import uvicorn

from oavat_bt.flight.loop import Flight
from oavat_bt.flight.operator_commands import OperatorAction
from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import Tick
from oavat_bt.ui.console.app import create_app
from oavat_bt.ui.console.display import ConsoleDisplay
from oavat_bt.ui.console.event_routes import EVENTS_PATH

FINAL_STATE_TIMEOUT_S = 1.5
"""How long the server waits at shutdown for an open page to fetch the flight's outcome."""
RECORD_TIMEOUT_S = 60.0
"""How long a request for the report waits for the flight's files to be closed."""


class ConsoleServer:
    """A tick listener that serves the console at `url`.

    It throttles a lock-step flight to real time, so that an operator can follow it. It stops when the flight
    ends, unless it has `render_report`: then the caller must call `serve_until_idle` after the flight.
    """

    def __init__(
        self,
        flight: Flight,
        host: str = "127.0.0.1",
        port: int = 0,
        render_report: Callable[[], str] | None = None,
        event_token: str | None = None,
    ) -> None:
        self._render_report, self._report_html = render_report, ""
        self._report_lock, self._record_closed = threading.Lock(), threading.Event()
        self._last_request_time = time.monotonic()
        self._was_aborted_by_signal = False
        self._display, self._lock_step = ConsoleDisplay(flight.metadata), flight.metadata.lock_step
        self.page_opened = threading.Event()
        """Set when a page first fetches the flight's state."""
        self._final_state_served = threading.Event()
        self._clock_reference: tuple[float, float] | None = None
        """The previous tick's flight time, and the monotonic time at which it was due."""

        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_socket = socket.create_server((host, port), family=family)
        address, port = server_socket.getsockname()[:2]
        if ipaddress.ip_address(address).is_unspecified:
            address = socket.gethostname()
        token = secrets.token_urlsafe(16)
        origin = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        self.url, self.events_url = f"{origin}/?token={token}", origin + EVENTS_PATH
        self.event_token = event_token or secrets.token_urlsafe(16)
        """Authorises `POST` to `events_url` followed by an event's type, and nothing else."""

        app = create_app(
            flight,
            self._display,
            token,
            self._handle_state_served,
            self._get_report if render_report else None,
            self.event_token,
        )
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([server_socket],), name="console", daemon=True
        )
        self._thread.start()

    def handle_tick(self, tick: Tick) -> None:
        self._display.add_tick(tick)
        self._was_aborted_by_signal |= any(
            each.action is OperatorAction.ABORT for each in tick.operator_commands
        )
        if self._lock_step:
            self._throttle_to_real_time(tick.time)

    def close(self, summary: Summary) -> None:
        self._display.summary = summary
        if self.page_opened.is_set():
            self._final_state_served.wait(FINAL_STATE_TIMEOUT_S)
        if self._render_report is None or self._was_aborted_by_signal or not self.page_opened.is_set():
            self._stop_server()

    @property
    def is_serving(self) -> bool:
        return not self._server.should_exit

    def serve_until_idle(self, idle_timeout_s: float) -> None:
        """Serve the outcome and the report until no request has arrived for `idle_timeout_s`, then stop."""
        self._last_request_time = time.monotonic()
        self._record_closed.set()
        try:
            while self.is_serving and (
                self._report_lock.locked() or time.monotonic() - self._last_request_time < idle_timeout_s
            ):
                time.sleep(0.1)
        finally:
            self._stop_server()

    def _stop_server(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def _get_report(self) -> str:
        assert self._render_report is not None
        with self._report_lock:
            if not self._record_closed.wait(RECORD_TIMEOUT_S):
                raise TimeoutError(f"the record was still open after {RECORD_TIMEOUT_S:g} s")
            self._report_html = self._report_html or self._render_report()
            self._last_request_time = time.monotonic()
        return self._report_html

    def _throttle_to_real_time(self, flight_time: float) -> None:
        deadline = now = time.monotonic()
        if self._clock_reference is not None:
            previous_flight_time, previous_deadline = self._clock_reference
            deadline = max(previous_deadline + flight_time - previous_flight_time, now)
        self._clock_reference = flight_time, deadline
        time.sleep(deadline - now)

    def _handle_state_served(self, is_flight_over: bool) -> None:
        self._last_request_time = time.monotonic()
        self.page_opened.set()
        if is_flight_over:
            self._final_state_served.set()
