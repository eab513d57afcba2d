"""`outlierd watch`: the daemon, with its topics in a local file, and a source of samples beside it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from monitor import terminal
from monitor.alerts import events_in
from monitor.collect import connected
from monitor.config import Config
from monitor.daemon.service import Service
from monitor.daemon.stages import base
from monitor.daemon.stages.base import Shared
from monitor.kafka import Cluster, CommittedOffset, Topic, local
from monitor.kafka.topics import KafkaNames

log = logging.getLogger(__name__)

INPUT_RETENTION = {"retention.ms": "3600000"}  # once it has been read, the samples topic has it


class Source(Protocol):
    @property
    def name(self) -> str:
        """Of its state file. Sources do not share one, or each would miss the others' hosts."""

    def send(self, config: Config, stop: threading.Event) -> None:
        """To the metrics topic, until `stop`."""


def run(load: Callable[[], Config], source: Source, signals: set[int]) -> None:
    path = load().state_dir / f"{source.name}.db"
    with in_file(path) as localise:
        log.info("The state is in %s", path)
        jobs = [lambda shared: source.send(shared.config, shared.stop), print_events]
        Service(lambda: localise(load()), signals, jobs).run()


@contextmanager
def in_file(path: Path) -> Iterator[Callable[[Config], Config]]:
    """Gives the function that moves a configuration's topics to this file."""

    def localise(config: Config) -> Config:
        with Cluster(kafka := local.settings(path, config.kafka)) as cluster:
            cluster.create([Topic(kafka.metrics_topics[0], 1, INPUT_RETENTION)])
        return config.model_copy(update={"kafka": kafka})

    with local.owning(path):
        yield localise


def print_events(shared: Shared) -> None:
    """Those that have not been printed yet, also by an earlier process."""
    kafka = shared.config.kafka

    def follow(cluster: Cluster) -> None:
        KafkaNames(kafka).prepare(cluster)
        member = cluster.member(f"{kafka.group}.terminal", [kafka.alerts_topic])
        while not shared.stop.is_set():
            if batches := member.poll(base.IDLE_POLL):
                terminal.show(events_in(batches))
                member.commit({tp: CommittedOffset(offset) for tp, offset in member.positions.items()})

    connected(kafka, follow, shared.stop)
