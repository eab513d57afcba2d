"""The demo is the real daemon, with the simulated fleet as its agents. Its topics are in a file, or on Kafka."""

import logging
import secrets
import tempfile
import threading
import time
from pathlib import Path

from monitor import watch
from monitor.config import Config
from monitor.daemon.stages.base import Shared
from monitor.daemon.worker import Worker
from monitor.demo import show
from monitor.intake import native
from monitor.kafka import Cluster, Topic
from monitor.samples import Samples
from monitor.web.status import StatusCache, url_of

log = logging.getLogger(__name__)

LINES = 1000  # in a record, so that days of history pass in seconds


def in_scratch_file(config: Config, stop: threading.Event) -> None:
    with tempfile.TemporaryDirectory(prefix="outlierd-") as folder, watch.in_file(Path(folder, "demo.db")) as localise:
        _run(localise(_with_kafka(config, partitions=1)), stop)


def on_kafka(config: Config, stop: threading.Event) -> None:
    # New names, so that made-up samples and faults never mix with real ones, or with an earlier demo's.
    group = f"outlierd-demo-{secrets.token_hex(3)}"
    metrics, alerts = f"{group}.metrics", f"{group}.anomalies"
    config = _with_kafka(config, group=group, metrics_topic=metrics, alerts_topic=alerts, scores_topic=None, keyed=True)
    with Cluster(config.kafka) as cluster:
        cluster.create([Topic(metrics, 1)])
    log.info("The demo's topics are %s.*, and stay when it ends", group)
    _run(config, stop)


def _with_kafka(config: Config, **settings: object) -> Config:
    return config.model_copy(update={"kafka": config.kafka.model_copy(update=settings)})


def _run(config: Config, stop: threading.Event) -> None:
    Worker(config, StatusCache(), jobs=[_play, watch.print_events]).run(stop.wait)


def _play(shared: Shared) -> None:
    kafka, fleet = shared.config.kafka, show.fleet(time.time())
    with Cluster(kafka) as cluster:
        producer = cluster.producer()

        def send(samples: Samples) -> int:
            lines = list(native.encode(samples))
            for first in range(0, len(lines), LINES):
                producer.send(kafka.metrics_topics[0], b"\n".join(lines[first : first + LINES]))
            producer.flush()
            return len(lines)

        history = sum(map(send, show.past(fleet, shared.stop)))
        while shared.cache.health.samples < history:
            if shared.stop.wait(0.1):
                return
        log.info("That was history; a minute now passes each second. Watch at %s", url_of(shared.url))
        for samples in show.present(fleet, shared.stop):
            send(samples)
