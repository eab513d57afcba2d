"""`outlierd run` as systemd and its operators see it."""

import queue
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor import events
from monitor.daemon.worker import Worker
from monitor.errors import UserError
from monitor.web.status import StatusCache
from tests.daemon.rig import address, by_host, lines, metric, status
from tests.support import free_port, outlierd, wait_for


class Systemd:
    """A notify socket."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(f"\0{path}")
        self.env = {"NOTIFY_SOCKET": f"@{path}", "WATCHDOG_USEC": "2000000"}
        self.heard = queue.Queue()

    def listen(self):
        """All the time, as systemd does, since a socket holds only a few messages."""
        while message := self.socket.recv(4096):
            for state in message.decode().splitlines():
                self.heard.put(state)

    def expect(self, state):
        while self.heard.get(timeout=120) != state:
            pass


@pytest.fixture
def systemd(tmp_path):
    listener = Systemd(f"outlierd-test-{time.monotonic_ns()}")
    with listener.socket, ThreadPoolExecutor() as pool:
        pool.submit(listener.listen)
        yield listener
        listener.socket.shutdown(socket.SHUT_RD)


def test_it_is_ready_reloads_refuses_a_bad_file_and_stops(rig, fleet, systemd):
    rig.configure(http={"listen": f"127.0.0.1:{free_port()}"})
    rig.publish(lines(fleet.samples(0, 450)))
    worker = rig.start(env=systemd.env)
    systemd.expect("READY=1")
    systemd.expect("WATCHDOG=1")
    url = address(worker)
    rig.drain()
    wait_for(lambda: metric(url, "hosts") == 12 and metric(url, "open_incidents") == 2)
    assert metric(url, "records_total") == metric(url, "samples_total") == len(fleet.samples(0, 450))
    assert status(f"{url}/readyz") == status(f"{url}/healthz") == 200

    rig.path.write_text("kafka: {brokres: []}")
    worker.send_signal(signal.SIGHUP)
    systemd.expect("RELOADING=1")
    systemd.expect("READY=1")
    assert "keeping the old configuration" in worker.log
    assert status(f"{url}/readyz") == 200

    rig.configure(http={"public_url": "https://outlierd.example.com"})
    worker.send_signal(signal.SIGHUP)
    systemd.expect("RELOADING=1")
    systemd.expect("READY=1")
    rig.publish(lines(fleet.samples(450, 700)))
    alerts = rig.drain()
    source, replayed = rig.folder / "fleet.jsonl", rig.folder / "alerts.jsonl"
    source.write_bytes(b"\n".join(value for _, value in lines(fleet.samples(0, 700))))
    outlierd("replay", source, "--config", rig.path, "--alerts", replayed)
    assert by_host(alerts) == by_host(map(events.decode, replayed.read_bytes().splitlines())) != {}
    assert alerts[0].url.startswith(url)
    assert alerts[-1].url.startswith("https://outlierd.example.com")

    worker.terminate()
    systemd.expect("STOPPING=1")
    assert worker.wait(10) == 0


def test_a_hung_transaction_ends_the_worker(rig, fleet, systemd, monkeypatch):
    for name, value in systemd.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("monitor.daemon.worker.STOP_WITHIN", 0.5)
    stop, hung, worker = threading.Event(), threading.Event(), Worker(rig.config, StatusCache())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(worker.run, stop.wait)
        try:
            systemd.expect("READY=1")
            systemd.expect("WATCHDOG=1")
            monkeypatch.setattr("monitor.kafka.kafka_python.Producer.commit", lambda *_: hung.set() or stop.wait())
            rig.publish(lines(fleet.samples(0, 5)))
            assert hung.wait(120)
            monkeypatch.setattr(worker, "_limit", 3)
            with pytest.raises(UserError, match="stage is stuck, though Kafka answers"):
                running.result(120)
        finally:
            stop.set()


def test_a_state_file_that_is_not_one_is_an_error(rig):
    with pytest.raises(UserError, match="not an outlierd snapshot"):
        Worker(rig.config, StatusCache(), rig.path).run(threading.Event().wait)
