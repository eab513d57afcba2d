"""One group of workers on a real broker, for tests, the chaos trial and benchmarks."""

import contextlib
import itertools
import math
import re
import threading
import zlib
from collections import defaultdict
from pathlib import Path

import confluent_kafka
import httpx
import msgspec
import yaml

from monitor import events
from monitor.config import load
from monitor.config.kafka import Kafka
from monitor.daemon.wire import COMMAND, UNREADABLE, read_events
from monitor.daemon.worker import Worker
from monitor.engine.groups.naming import group_of
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.groups.stage import is_own
from monitor.engine.pipeline import Engine
from monitor.kafka import Cluster, CommittedOffset, KafkaError
from monitor.kafka.topics import KafkaNames
from monitor.web.status import StatusCache
from tests.support import OUTLIERD, Process, create_topic, unique, wait_for


def lines(samples):
    """(host, native JSON) for each sample."""
    return [(host, msgspec.json.encode({"timestamp": at, "host": host, **values})) for at, host, values in samples]


def by_host(stream):
    """Each host's opened and resolved events in order, without what only the daemon or the fleet stage adds."""
    hosts = defaultdict(list)
    for event in stream:
        if event.host is not None and event.event != "updated":
            hosts[event.host].append(_bare(event))
    return dict(hosts)


def of_groups(stream):
    """The same for groups and odd ones out, in one list."""
    return [_bare(event) for event in stream if is_own(event) and event.event != "updated"]


def _bare(event):
    return msgspec.structs.replace(event, parent=None, emitted_at=None, url=None)


def _are_held(records):
    """Whether the fleet stage has a member's event, or a tick, for which some partition has yet to catch up."""
    marks, newest = {}, 0.0
    for record in records:
        with contextlib.suppress(*UNREADABLE):
            report = read_events(record)
            if report.stalled or report.watermark is not None:
                marks[report.partition] = math.inf if report.stalled else report.watermark
            times = [each.time.timestamp() for each in report.events if group_of(each.host or "", {}, ())]
            tick = (report.watermark or 0) // PERIOD * PERIOD - 1 if report.rollups else 0
            newest = max(newest, tick, *(time for time in times if time <= report.clock))
    return bool(newest) and min(marks.values(), default=math.inf) <= newest


class Rig(contextlib.ExitStack):
    """Leaving it stops the workers that it started. `sections` are those of config.yaml."""

    def __init__(self, broker, folder, inputs=3, **sections):
        super().__init__()
        self.broker, self.folder = broker, Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / "config.yaml"
        self.topic, group = create_topic(broker, unique("metrics"), inputs), unique("group")
        self.sections = {
            "kafka": {
                "brokers": [broker],
                "metrics_topic": self.topic,
                "alerts_topic": unique("alerts"),
                "group": group,
            },
            "http": {"listen": "127.0.0.1:0"},
            "state_dir": str(self.folder / "state"),
        }
        self.configure(**sections)
        self.names = KafkaNames(self.config.kafka)
        self.spread_over(inputs)
        self._turn, self._workers = itertools.count(), []

    def configure(self, **sections):
        for name, keys in sections.items():
            self.sections[name] = self.sections.get(name, {}) | keys
        self.path.write_text(yaml.safe_dump(self.sections))
        self.config = load(self.path)

    def spread_over(self, inputs):
        """Publish to this many partitions from now on."""
        settings = {"bootstrap.servers": self.broker, "enable.idempotence": True, "linger.ms": 5, "log_level": 0}
        self.inputs, self._producer = inputs, confluent_kafka.Producer(settings)

    def publish(self, records, place=None):
        """(host, value) pairs. By default a host keeps to one partition if the input is keyed, and else roams."""
        if place is None:
            keyed = self.config.kafka.keyed
            place = lambda host: (zlib.adler32(host.encode()) if keyed else next(self._turn) // 7) % self.inputs  # noqa: E731
        for host, value in records:
            if len(self._producer) > 50_000:
                self._producer.flush()
            self._producer.produce(self.topic, value, host, place(host))
        assert self._producer.flush(240) == 0

    def command(self, command):
        for partition in range(self.config.kafka.partitions):
            self._producer.produce(self.names.samples, msgspec.json.encode(command), COMMAND, partition)
        assert self._producer.flush(240) == 0

    def start(self, *arguments, env=None):
        """`outlierd run`, as a process of its own."""
        env = {"OMP_NUM_THREADS": "1"} | (env or {})
        command = [OUTLIERD, "run", "--config", self.path, *arguments]
        log = self.folder / f"worker-{len(self._workers)}.log"
        self._workers.append(self.enter_context(Process(*command, log=log, env=env)))
        return self._workers[-1]

    @contextlib.contextmanager
    def running(self, seed=None):
        """A worker in this process, which is much cheaper to start. Gives its board."""
        stop, cache = threading.Event(), StatusCache()
        thread = threading.Thread(target=Worker(self.config, cache, seed).run, args=[stop.wait])
        thread.start()
        try:
            yield cache
        finally:
            stop.set()
            thread.join()

    def cluster(self):
        """The test's own way in, whatever the workers have to use."""
        return Cluster(Kafka(brokers=[self.broker], client=self.config.kafka.client), timeout=60)

    def read(self, topic):
        """Its committed values, once every transaction that is open now has ended."""
        with self.cluster() as cluster:
            partitions = cluster.partitions([topic])
            batches = cluster.reader(dict.fromkeys(partitions)).drain(cluster.ends(partitions))
            return [value for batch in batches for value in batch.values]

    def alerts(self):
        return list(map(events.decode, self.read(self.config.kafka.alerts_topic)))

    def replayed(self, *batches):
        engine = Engine(self.config)
        return [event for samples in batches for event in engine.push(samples).events] + engine.finish()

    def has_scored(self, cluster):
        """Whether the routers and then the scorers have committed all that there is."""
        assert all(worker.poll() != 1 for worker in self._workers), self.logs()

        def committed(group, topic):
            with contextlib.suppress(KafkaError):  # a new topic, or the broker's own, may have no leader yet
                ends, commits = cluster.ends(cluster.partitions([topic])), cluster.committed_offsets(group)
                return ends and all(commits.get(tp, CommittedOffset(0)).offset >= end for tp, end in ends.items())

        return committed(self.config.kafka.group, self.topic) and committed(self.names.scorers, self.names.samples)

    def await_scored(self, timeout=180):
        with self.cluster() as cluster:
            wait_for(lambda: self.has_scored(cluster), self.logs, timeout)

    def drain(self, timeout=180):
        """Wait until all input has been through every stage, and give the alerts."""
        self.await_scored(timeout)
        with self.cluster() as cluster:
            partitions, reports = cluster.partitions([self.names.events]), {}
            reader = cluster.reader(dict.fromkeys(partitions))

            def are_in_order():
                for batch in reader.drain(cluster.ends(partitions)):
                    reports.update(zip(batch.offsets, batch.values, strict=True))
                return not _are_held(reports.values())

            wait_for(are_in_order, self.logs, timeout)
            last = max(reports, default=-1)
            wait_for(
                lambda: any(at.offset > last for at in cluster.committed_offsets(self.names.fleet).values()),
                self.logs,
                timeout,
            )
        return self.alerts()

    def logs(self):
        logs = sorted(self.folder.glob("worker-*.log"), key=lambda path: path.stat().st_mtime)
        return "the workers:\n" + "\n".join(f"{path}:\n{path.read_text()[-3000:]}" for path in logs[-3:])


def address(worker):
    """The latest address of a started worker's page."""
    return worker.wait_for(lambda: re.findall(r"The page is at (http://127\.0\.0\.1:\d+)", worker.log))[-1]


def status(url):
    try:
        return httpx.get(url, timeout=30, trust_env=False).status_code
    except httpx.TransportError:
        return None


def await_ready(worker, pause=0.1):
    url = address(worker)
    wait_for(lambda: status(f"{url}/readyz") == 200, lambda: worker.log, timeout=600, pause=pause)


def metric(url, name):
    """The sum of a metric's series. The name may include labels."""
    text = httpx.get(f"{url}/metrics", timeout=60, trust_env=False).text
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(f"outlierd_{name}"))
