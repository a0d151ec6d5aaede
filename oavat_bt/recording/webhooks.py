"""Delivery of flight events to webhooks."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote, urljoin, urlsplit

from oavat_bt.flight.summary import Summary
from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.recording.alerts import build_alert_payload, encode_snapshot
from oavat_drivers.video.urls import redact_url

WEBHOOK_TIMEOUT_S = 5.0
RETRY_DELAYS_S = (1.0, 4.0, 15.0)
MAX_CONCURRENT_POSTS = 64
MAX_REDIRECT_COUNT = 5
RETRIED_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class DeliveryFailure:
    """Why one POST failed, and whether another attempt could succeed."""

    cause: str
    is_transient: bool = False


class WebhookNotifier:
    """A tick listener that POSTs each event with a `webhook` URL as JSON, using one thread per event."""

    def __init__(self, metadata: FlightMetadata, warn: Callable[[str], None]) -> None:
        self._metadata, self._warn = metadata, warn
        self._threads: list[threading.Thread] = []
        self._flight_ended = threading.Event()

    def handle_tick(self, tick: Tick) -> None:
        for index, event in enumerate(tick.events):
            if event.webhook:
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                if len(self._threads) < MAX_CONCURRENT_POSTS:
                    self._threads.append(
                        threading.Thread(target=self._deliver_event, args=(tick, index), daemon=True)
                    )
                    self._threads[-1].start()
                else:
                    self._warn(
                        f"A notification was not sent: {MAX_CONCURRENT_POSTS} requests are already pending"
                    )

    def close(self, summary: Summary) -> None:
        """Make the remaining attempts without delay, and wait for one second longer than one timeout."""
        self._flight_ended.set()
        deadline = time.monotonic() + WEBHOOK_TIMEOUT_S + 1
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if pending_count := sum(thread.is_alive() for thread in self._threads):
            self._warn(f"Notifications still undelivered when the flight ended: {pending_count}")

    def _deliver_event(self, tick: Tick, event_index: int) -> None:
        event = tick.events[event_index]
        payload = build_alert_payload(self._metadata, tick, event_index)
        payload["snapshot"] = encode_snapshot(tick) if event.has_snapshot else None
        body = json.dumps(payload, default=str).encode()
        for attempt_count, delay_s in enumerate((*RETRY_DELAYS_S, None), start=1):
            if (failure := _post_json(str(event.webhook), body)) is None:
                return
            if delay_s is None or not failure.is_transient:
                attempts = f" in {attempt_count} attempts" if attempt_count > 1 else ""
                self._warn(
                    f"The notification '{event.message}' was not delivered{attempts} ({failure.cause})"
                )
                return
            self._flight_ended.wait(delay_s)


def _post_json(url: str, body: bytes) -> DeliveryFailure | None:
    """POST `body`, and return any failure. Credentials in `url` are sent as basic authentication.

    Redirects are followed here because HTTP clients repeat a redirected POST as a GET without its body.
    """
    import requests

    try:
        with requests.Session() as session:
            for _ in range(MAX_REDIRECT_COUNT + 1):
                response = session.post(
                    url,
                    body,
                    headers={"Content-Type": "application/json"},
                    timeout=WEBHOOK_TIMEOUT_S,
                    allow_redirects=False,
                    stream=True,
                )
                response.close()
                if not response.is_redirect or response.status_code == HTTPStatus.SEE_OTHER:
                    if (status := response.status_code) < HTTPStatus.MULTIPLE_CHOICES:
                        return None
                    is_transient = (
                        status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in RETRIED_CLIENT_ERRORS
                    )
                    return DeliveryFailure(f"{redact_url(url)} answered HTTP {status}", is_transient)
                previous_url, url = url, urljoin(url, response.headers["Location"])
                if previous_url.lower().startswith("https:") and not url.lower().startswith("https:"):
                    return DeliveryFailure(
                        f"{redact_url(previous_url)} redirects to the unencrypted {redact_url(url)}"
                    )
                if not session.should_strip_auth(previous_url, url):
                    session.auth = session.auth or _get_credentials(previous_url)
                else:
                    session.auth = None
    except (OSError, ValueError) as error:
        is_transient = isinstance(error, requests.ConnectionError | requests.Timeout)
        return DeliveryFailure(f"{redact_url(url)}: {_describe_root_cause(error)}", is_transient)
    return DeliveryFailure(f"more than {MAX_REDIRECT_COUNT} redirects")


def _get_credentials(url: str) -> tuple[str, str] | None:
    parts = urlsplit(url)
    return (unquote(parts.username), unquote(parts.password or "")) if parts.username else None


def _describe_root_cause(error: BaseException) -> str:
    """Describe the innermost exception without its message, which may contain the secret path of the URL."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
