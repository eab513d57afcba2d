"""A thread that works on a connection to Kafka, and connects again for as long as that fails."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from monitor.config import Config
from monitor.daemon.metrics import Metrics
from monitor.daemon.wire import UNREADABLE
from monitor.kafka import Cluster, CommittedOffset, Consumer, Denied, KafkaError, TopicPartition
from monitor.kafka.base import TopicInfo
from monitor.kafka.topics import KafkaNames
from monitor.web.status import StatusCache

log = logging.getLogger(__name__)

STARTING = "starting"
IDLE_POLL = 2.0  # also how long a stage may take to notice that it should stop
LONGEST_PAUSE = 10.0
SETTLE_WITHIN = 2.0  # when a stop falls in a rebalance


class Progress(msgspec.Struct):
    """What a router notes beside each committed input offset, for its successor and for the other workers."""

    read: int = 0  # the committed offset trails this while an agent's tick or counter is incomplete
    heard: float = 0.0  # the wall clock when the feed last gave a sample
    clock: float = 0.0  # the stream's clock then
    pace: float = 0.0  # seconds between samples of its quicker hosts; 0 if unknown
    resumed: float = 0.0  # the stream's clock at the end of its latest gap
    topic: str = ""  # the topic's id, since these offsets mean nothing in another of the same name

    @classmethod
    def of(cls, committed: CommittedOffset | None) -> Progress:
        try:
            return msgspec.json.decode(committed.note if committed else "{}", type=cls)
        except UNREADABLE:  # an offset that an operator's tool has set
            return cls()


class GroupStatus(NamedTuple):
    """The whole group, as this worker last saw it."""

    time: float
    ends: Mapping[TopicPartition, int]  # of the input
    progress: Mapping[TopicPartition, Progress]
    topics: Mapping[str, TopicInfo]  # the input and the daemon's own
    patience: float  # how long the feed may give no sample
    scoring_at: float  # when samples were last seen to be scored, with none stuck


@dataclass
class Shared:
    """What one worker's stages have in common."""

    config: Config
    cache: StatusCache
    seed: Path | None = None
    url: str = ""
    group_status: GroupStatus | None = None
    metrics: Metrics = field(default_factory=Metrics)
    stop: threading.Event = field(default_factory=threading.Event)
    warm: threading.Event = field(default_factory=threading.Event)
    started: bool = False  # until then, a refusal by Kafka ends the worker


class Stage(threading.Thread, ABC):
    def __init__(self, name: str, shared: Shared) -> None:
        super().__init__(name=name, daemon=True)
        self.shared, self.config, self.metrics = shared, shared.config, shared.metrics
        self.names = KafkaNames(shared.config.kafka)
        self.problem: str | None = STARTING  # why the worker is not ready
        self.failure: Exception | None = None  # what ended the thread
        self.beat = time.monotonic()
        self.consumer: Consumer | None = None
        self.partitions = 0
        self.topics: Mapping[str, TopicInfo] = {}  # as they were on connecting
        self._own_topics = [topic.name for topic in self.names.topics()]

    @abstractmethod
    def connect(self, cluster: Cluster) -> Consumer: ...

    @abstractmethod
    def step(self, consumer: Consumer) -> None:
        """Poll once, and deal with what came."""

    def finish(self, consumer: Consumer) -> None:
        """Before an orderly stop. Nothing may depend on it, since a killed worker never gets here."""

    def trouble(self) -> str | None:
        """Why the stage is not doing its job, though it is connected."""
        return None

    def uses(self) -> list[str]:
        """The topics that it reads or writes."""
        return self._own_topics

    def check_topics(self, now: Mapping[str, TopicInfo]) -> None:
        """A client can wait for ever on a topic that has been deleted, and never look at its successor."""
        if changed := [name for name in self.uses() if now.get(name) != self.topics.get(name)]:
            raise KafkaError(f"the topic {changed[0]} has been created, deleted or given more partitions")

    def await_warm(self) -> None:
        while not (self.shared.warm.wait(0.1) or self.shared.stop.is_set()):
            self.beat = time.monotonic()

    def run(self) -> None:
        pause = 0.0
        while not self.shared.stop.wait(pause):
            began = self.beat = time.monotonic()
            try:
                with Cluster(self.config.kafka) as cluster:
                    self._work(cluster)
            except KafkaError as error:
                if isinstance(error, Denied) and not self.shared.started:
                    self.failure = error
                    return
                pause = 0.25 if self.beat - began > LONGEST_PAUSE else min(2 * pause + 0.25, LONGEST_PAUSE)
                self.metrics.kafka_errors.labels(self.name).inc()
                if str(error) != self.problem:
                    log.warning("%s will try again: %s", self.name, error)
                self.problem = str(error)
            except Exception as error:  # the worker raises it, and ends
                self.failure = error
                return
            finally:
                self.consumer = None

    def _work(self, cluster: Cluster) -> None:
        self.partitions = self.names.prepare(cluster)
        self.topics, described_at = cluster.describe(self.uses()), time.time()
        consumer = self.consumer = self.connect(cluster)
        while not self.shared.stop.is_set():
            self.beat = time.monotonic()
            if (status := self.shared.group_status) and status.time > described_at:
                self.check_topics(status.topics)
            self.step(consumer)
            if consumer.gaps:
                self.metrics.retention_gaps.inc(consumer.gaps)
                consumer.gaps = 0
            if consumer.settled:
                problem = self.trouble()
                if self.problem not in (None, STARTING) and not problem:
                    log.info("%s is working again", self.name)
                self.problem = problem
        deadline = time.monotonic() + SETTLE_WITHIN
        while not consumer.settled and time.monotonic() < deadline:  # only a settled member may commit
            self.step(consumer)
        if consumer.settled:
            self.finish(consumer)
