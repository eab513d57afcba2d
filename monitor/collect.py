"""This machine's CPU, memory, traffic and disk space, as native samples on the metrics topic."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import psutil

from monitor.config import Config
from monitor.config.kafka import Kafka
from monitor.config.mappings import combined
from monitor.events import moment
from monitor.kafka import Cluster, Denied, KafkaError, Topic

log = logging.getLogger(__name__)

MAX_WAITING = 100_000  # samples kept while Kafka is away: 15 MB, and 11 days at the default interval
PATIENCE = 5.0
LONGEST_PAUSE = 30


def _bytes_moved() -> dict[str, int]:
    counters = psutil.net_io_counters(pernic=True)
    return {name: each.bytes_sent + each.bytes_recv for name, each in counters.items() if name not in ("lo", "lo0")}


def fullest_disk() -> dict[str, float | str]:
    """Of the filesystems that count for Telegraf, which also asks the system."""
    series, mounts = combined({})["telegraf"].series["fs_used_percent"], psutil.disk_partitions()
    read_only = {each.mountpoint for each in mounts if "ro" in each.opts.split(",")}
    used = {}
    for each in sorted(mounts, key=lambda each: len(each.mountpoint)):  # of equals, the shortest name
        # A sandbox, such as that of the systemd unit, shows them all as read-only.
        mode = "ro" if each.mountpoint in read_only and "/" not in read_only else "rw"
        if series.matches({"fstype": each.fstype, "mode": mode}):
            with suppress(OSError):  # gone since, or not ours to look at
                used[each.mountpoint] = psutil.disk_usage(each.mountpoint).percent
    fullest = max(used, key=used.__getitem__, default=None)
    return {"disk_used_percent": used[fullest], "disk_used_percent_of": fullest} if fullest else {}


def measure(host: str, interval: float, stop: threading.Event) -> Iterator[bytes]:
    """One sample at each multiple of the interval, so that a fleet's samples line up."""
    psutil.cpu_percent()
    before, then = _bytes_moved(), time.monotonic()
    # At least a tenth of an interval: CPU use over a moment is all noise.
    while not stop.wait(interval * 1.1 - (time.time() + interval * 0.1) % interval):
        moved, now = _bytes_moved(), time.monotonic()
        # By interface, since one that comes or goes would make the total leap.
        traffic = sum(max(moved[name] - before[name], 0) for name in moved.keys() & before.keys()) / (now - then)
        before, then = moved, now
        sample = {
            "timestamp": moment(round(time.time(), 3)),
            "host": host,
            "cpu": psutil.cpu_percent(),
            "memory": psutil.virtual_memory().percent,
            "traffic": round(traffic, 1),
        }
        yield msgspec.json.encode(sample | fullest_disk())


def publish(config: Kafka, host: str, samples: Iterator[bytes]) -> None:
    """Until the samples end. They are taken in a thread, so that a broker that is away leaves no gap."""
    waiting: deque[bytes] = deque(maxlen=MAX_WAITING)
    more, ended = threading.Event(), threading.Event()

    def take() -> None:
        try:
            for sample in samples:
                waiting.append(sample)
                more.set()
        finally:
            ended.set()
            more.set()

    threading.Thread(target=take, daemon=True).start()
    topic = config.metrics_topics[0]
    unsent: list[bytes] = []

    def send(cluster: Cluster) -> None:
        cluster.create([Topic(topic)])
        producer = cluster.producer()
        log.info("sending the samples of %s to %s", host, topic)
        while not ended.is_set() or waiting or unsent:
            unsent[:] = unsent or [waiting.popleft() for _ in range(len(waiting))]
            for sample in unsent:  # the daemon ignores any that a failed attempt delivered after all
                producer.send(topic, sample, host.encode())
            producer.flush(PATIENCE)
            unsent.clear()
            if not (waiting or ended.is_set()):
                more.wait()
            more.clear()

    if error := connected(config, send, ended):
        raise KafkaError(f"{len(unsent) + len(waiting)} samples were not sent: {error}") from error


def connected(config: Kafka, work: Callable[[Cluster], object], stop: threading.Event) -> KafkaError | None:
    """Does the work on a new connection each time that Kafka fails. Returns the failure, if it is stopped in one."""
    pause = 0
    while True:
        began = time.monotonic()
        try:
            with Cluster(config, PATIENCE) as cluster:
                work(cluster)
                return None
        except Denied:
            raise
        except KafkaError as error:
            pause = 1 if time.monotonic() - began > 2 * LONGEST_PAUSE else min(2 * pause or 1, LONGEST_PAUSE)
            log.warning("%s; trying again in %d s", error, pause)
            if stop.wait(pause):
                return error


class Machine(NamedTuple):
    host: str
    interval: float

    @property
    def name(self) -> str:
        return "machine"

    def send(self, config: Config, stop: threading.Event) -> None:
        publish(config.kafka, self.host, measure(self.host, self.interval, stop))
