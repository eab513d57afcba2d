import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support import Process, free_port, listening, need


class Endpoint(ThreadingHTTPServer):
    """Takes JSON on loopback, and keeps what it accepts.

    It first answers with the statuses in `refusals`. `poison` has the status for each word that it always refuses.
    """

    def __init__(self):
        self.bodies, self.headers, self.refusals, self.poison = [], [], [], {}
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/hush-hush"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        status = next((refusal for word, refusal in self.server.poison.items() if word in str(body)), status)
        if status == 200:
            self.server.headers.append(self.headers)
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Retry-After", "7" if status == 429 else "")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def endpoint():
    with serving() as server:
        yield server


@contextmanager
def running_alertmanager(folder, port, notified, *options, **route):
    """Debian's Alertmanager, with `url`, `firing()` for its active alerts, and the endpoint that it has `notified`."""
    folder.mkdir(exist_ok=True)
    settings, receiver = folder / "alertmanager.yml", {"name": "hook", "webhook_configs": [{"url": notified.url}]}
    settings.write_text(json.dumps({"route": {"receiver": "hook", **route}, "receivers": [receiver]}))
    options += f"--config.file={settings}", f"--storage.path={folder}", f"--web.listen-address=127.0.0.1:{port}"
    with Process(need("prometheus-alertmanager"), *options, log=folder / "am") as running:
        running.wait_for(lambda: listening(port))
        running.url, running.notified = f"http://127.0.0.1:{port}", notified
        running.firing = lambda: httpx.get(f"{running.url}/api/v2/alerts", timeout=60).json()
        yield running


@pytest.fixture
def alertmanager(tmp_path):
    with (
        serving() as notified,
        running_alertmanager(tmp_path, free_port(), notified, "--cluster.listen-address=", group_wait="4s") as running,
    ):
        yield running
