"""The output files, listeners and webhooks of a flight."""

import errno
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from mcap.reader import make_reader
from PIL import Image

from fakes import FakeDriver, FakePerception, build_mission
from oavat_bt import Flight, fly
from oavat_bt.recording import background
from oavat_bt.recording.background import BackgroundWriter
from oavat_bt.recording.reader import RecordReader
from oavat_bt.recording.writer import RecordWriter
from oavat_bt.ui.video import AnnotatedVideoWriter

TAKEOFF_AND_LAND = ["takeoff", "land"]


def test_flight_writes_its_output_files(tmp_path):
    steps = ["takeoff", {"snapshot": "gate"}, {"notify": "Line one\nline \x1b[31mtwo"}, "land"]
    summary = fly(
        build_mission(steps), driver=FakeDriver(), perception=FakePerception(), out=tmp_path / "résumé"
    )
    output_directory = tmp_path / "résumé"
    written = json.loads((output_directory / "summary.json").read_text())
    assert (written["version"], written["status"], written["ticks"]) == (1, "success", summary.ticks)
    assert "Line one line  [31mtwo\n" in (output_directory / "events.log").read_text()
    assert Image.open(output_directory / "snapshots" / "0001-gate.jpg").size == (160, 120)
    with av.open(output_directory / "annotated.mp4") as video:
        frames = [(frame.time, frame.width, frame.height) for frame in video.decode(video=0)]
    assert len(frames) == summary.ticks
    assert frames[-1] == (pytest.approx(summary.duration_s), 640 + 480, 480)


@pytest.mark.parametrize("name", ["summary.json", "flight.mcap", "annotated.mp4", "boxes.csv"])
def test_used_output_directory_is_rejected_before_takeoff(tmp_path, name):
    (tmp_path / name).write_text("earlier run")
    with pytest.raises(FileExistsError, match=name):
        fly(
            build_mission(TAKEOFF_AND_LAND),
            driver=(driver := FakeDriver()),
            perception=FakePerception(),
            out=tmp_path,
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier run"]
    assert not driver.sent


@pytest.mark.parametrize("writer", [RecordWriter, AnnotatedVideoWriter])
def test_full_disk_does_not_end_the_flight(tmp_path, monkeypatch, writer):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, "handle_tick", raise_disk_full)
    summary = fly(
        build_mission(TAKEOFF_AND_LAND), driver=FakeDriver(), perception=FakePerception(), out=tmp_path
    )
    assert summary.succeeded
    assert ["No space left" in warning for warning in summary.warnings] == [True]


@pytest.mark.parametrize("max_file_bytes", [0, 200, 20_000])
def test_file_size_limit_either_prevents_takeoff_or_lets_the_flight_finish(tmp_path, max_file_bytes):
    pytest.importorskip("resource")
    script = f"""
import resource
from oavat_bt import fly
from fakes import FakeDriver, FakePerception, build_mission
driver = FakeDriver()
resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes}, {max_file_bytes}))
try:
    summary = fly(build_mission(), driver=driver, perception=FakePerception(), out="run")
    print(summary.status, summary.landed, bool(summary.warnings))
except OSError:
    print("refused", driver.sent)
"""
    result = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.strip() == ("success True True" if max_file_bytes > 200 else "refused []"), (
        result.stderr
    )
    if max_file_bytes > 200:
        assert list(RecordReader(tmp_path / "run").read_ticks())


def test_blocked_writer_does_not_block_a_real_time_flight_and_has_a_bounded_queue(monkeypatch):
    class BlockedWriter:
        def handle_tick(self, tick):
            unblocked.wait()
            has_image_flags.append(tick.observation.frame.image.size > 0)

        def close(self, summary):
            pass

    unblocked, has_image_flags, warnings = threading.Event(), [], []
    monkeypatch.setattr(background, "MAX_QUEUED_TICKS", 40)
    writer = BackgroundWriter("disk", BlockedWriter(), warnings.append, lock_step=False)
    with Flight(build_mission(), driver=FakeDriver(), perception=FakePerception()) as flight:
        for tick in flight.iterate_ticks():
            writer.handle_tick(tick)
    unblocked.set()
    writer.close(flight.summary)
    assert len(has_image_flags) <= 41 < flight.summary.ticks
    assert sum(has_image_flags) <= background.MAX_QUEUED_IMAGES + 1
    assert len(warnings) == 1


def test_listener_exception_aborts_the_flight():
    class FailingListener:
        def handle_tick(self, tick):
            assert tick.time < 3, "listener failure"

        def close(self, summary):
            raise ValueError

    summary = fly(
        build_mission(),
        driver=FakeDriver(),
        perception=FakePerception(),
        watch=lambda flight: [FailingListener()],
    )
    assert (summary.status, summary.landed, len(summary.warnings)) == ("error", True, 1)


@pytest.mark.parametrize("status", [204, 400])
def test_webhook_is_posted_asynchronously_and_its_path_is_not_recorded(tmp_path, status):
    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            wait_results.append(flight_continued.wait(4))
            self.send_response(status)
            self.end_headers()

    posts, wait_results, flight_continued = [], [], threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        threading.Thread(target=server.handle_request).start()
        notify = {"message": "Café", "webhook": f"http://127.0.0.1:{server.server_port}/s3cret"}
        driver = FakeDriver({0.2: lambda _: flight_continued.set()})
        summary = fly(
            build_mission([{"notify": notify}, *TAKEOFF_AND_LAND]),
            driver=driver,
            perception=FakePerception(),
            out=tmp_path,
        )
    assert [(path, body["text"]) for path, body in posts] == [("/s3cret", "Café")]
    assert wait_results == [True]
    assert (summary.succeeded, len(summary.warnings)) == (True, status == 400)

    with (tmp_path / "flight.mcap").open("rb") as file:
        written = b"".join(message.data for *_, message in make_reader(file).iter_messages())
    assert b"s3cret" not in written + (tmp_path / "events.log").read_bytes() + summary.to_json().encode()
