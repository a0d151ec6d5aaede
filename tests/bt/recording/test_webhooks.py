"""A webhook receives the message, or the flight has a warning with the cause."""

import base64
import io
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from fakes import FakeDriver, FakePerception, ScriptedTracks, build_mission
from oavat_bt import fly


class RedirectingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/final":
            self.server.posts.append((body["text"], self.headers["Authorization"]))
        self.server.bodies.append(body)
        status = self.server.first_statuses.pop(0) if self.server.first_statuses else self.server.status
        self.send_response(204 if self.path == "/final" else status)
        self.send_header("Location", self.server.location)
        self.end_headers()


@pytest.fixture
def start_server():
    servers = []

    def start_redirecting_server(status, location="/final"):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), RedirectingHandler))
        server.posts, server.status, server.address = [], status, f"127.0.0.1:{server.server_port}"
        server.bodies, server.first_statuses = [], []
        server.location = location.format(address=server.address)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return server

    yield start_redirecting_server
    for server in servers:
        server.shutdown()
        server.server_close()


def send_notification(address):
    """Fly a mission that notifies `address`, and return its warnings."""
    notify = {"message": "Café", "webhook": f"http://pilot:SECRET%40@{address}/SECRET"}
    return fly(build_mission([{"notify": notify}]), driver=FakeDriver(), perception=FakePerception()).warnings


@pytest.mark.parametrize("status", [301, 302, 307, 308])
@pytest.mark.parametrize("location", ["/final", "http://{address}/final"])
def test_redirect_keeps_the_body_and_the_credentials(start_server, status, location):
    server = start_server(status, location)
    assert not send_notification(server.address)
    assert server.posts == [("Café", "Basic " + base64.b64encode(b"pilot:SECRET@").decode())]


def test_credentials_are_not_sent_to_another_origin(start_server):
    destination = start_server(204)
    assert not send_notification(start_server(307, f"http://{destination.address}/final").address)
    assert destination.posts == [("Café", None)]


@pytest.mark.parametrize(
    ("status", "location", "expected_cause"),
    [
        (401, "", "HTTP 401"),
        (301, "/SECRET", "more than 5 redirects"),
        (301, "ftp://{address}/SECRET", "ftp://"),
    ],
)
def test_failure_is_a_warning_without_secrets(start_server, status, location, expected_cause):
    [warning] = send_notification(start_server(status, location).address)
    assert expected_cause in warning
    assert "SECRET" not in warning


@pytest.mark.parametrize(
    ("first_statuses", "expected_attempt_count", "expected_warning"),
    [([503, 429], 3, None), ([500] * 9, 4, "in 4 attempts"), ([404], 1, "HTTP 404")],
)
def test_only_transient_failures_are_retried_with_the_same_body(
    start_server, first_statuses, expected_attempt_count, expected_warning
):
    server = start_server(204)
    server.first_statuses = first_statuses
    warnings = send_notification(server.address)
    assert server.bodies == [server.bodies[0]] * expected_attempt_count
    assert [expected_warning in warning for warning in warnings] == [True] * bool(expected_warning)
    assert (server.bodies[0]["track"], server.bodies[0]["snapshot"]) == (None, None)


def test_alert_has_the_track_the_drone_and_the_snapshot(start_server):
    server = start_server(204)
    notify = {"message": "$track.lat, $track.lon", "webhook": f"http://{server.address}/final"}
    mission = build_mission(
        [{"wait": 1}, {"seen": "intruder"}, {"notify": notify}],
        targets={"intruder": {"any": "person"}},
        home={"lat": 0.001, "lon": 10, "heading": 90},
    )
    driver = FakeDriver()
    driver.telemetry_overrides["position_error"] = 1.2
    fly(mission, driver=driver, perception=ScriptedTracks(lambda time: {7: (11.132, 11.057)}))
    [body] = server.bodies
    assert (body["version"], body["time"], body["position"]) == (1, 1.0, [0, 0, 0])
    assert abs(datetime.fromisoformat(body["timestamp"]) - datetime.now(UTC)) < timedelta(minutes=1)
    # Forward is east. At the equator, 0.0001 degrees are 11.132 m of longitude and 11.057 m of latitude.
    assert body["text"] == "0.001100, 10.000100"
    assert body["track"] == {
        "id": 7,
        "kind": "person",
        "target": "intruder",
        "position": [11.13, 11.06],
        "lat": pytest.approx(0.0011, abs=1e-7),
        "lon": pytest.approx(10.0001, abs=1e-7),
        "error_m": 1.3,
        "box": [70, 30, 20, 60],
    }
    assert body["drone"] == {
        "position": [0, 0],
        "lat": 0.001,
        "lon": 10,
        "error_m": 1.2,
        "height": 0,
        "heading": 90,
        "battery": 0.9,
    }
    image = Image.open(io.BytesIO(base64.b64decode(body["snapshot"]["data"])))
    assert image.size == (160, 120) and image.getpixel((5, 5)) == pytest.approx((200, 90, 10), abs=4)
