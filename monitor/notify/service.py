"""The notifier in Kafka: its group gives the alerts topic to one worker, and a compacted topic holds its ledger."""

import logging
import secrets
import threading
import time
from collections.abc import Mapping, Sequence

import msgspec

from monitor.alerts import events_in
from monitor.config import Config
from monitor.kafka import Cluster, CommittedOffset, Consumer, KafkaError, Producer, TopicPartition
from monitor.kafka.base import at_committed
from monitor.kafka.topics import KafkaNames
from monitor.notify.dispatch import Dispatch
from monitor.notify.ledger import Entry, Ledger
from monitor.notify.sender import Sender

log = logging.getLogger(__name__)

TICK = 1.0


class Notifier:
    def __init__(self, config: Config, senders: Sequence[Sender], stop: threading.Event) -> None:
        self._config, self._senders, self._stop = config, senders, stop
        self._name = KafkaNames(config.kafka).notify  # of the group, and of the ledger's topic
        self._dispatch: Dispatch | None = None  # while this worker is the notifier
        self._term = ""  # in the group's committed offsets, it shows that nobody else has been the notifier meanwhile
        self._stored: dict[TopicPartition, int] = {}  # how far the stored ledger had read
        self._backlog: dict[TopicPartition, int] = {}  # to read before anyone is paged, since it may end what is open
        self._due = 0.0

    def run(self) -> None:
        pause = 0.0
        while self._senders and not self._stop.wait(pause):
            started = time.monotonic()
            try:
                with Cluster(self._config.kafka) as cluster:
                    self._follow(cluster)
            except KafkaError as error:
                log.warning("notifiers: %s", error)
            except Exception:
                log.exception("notifiers failed, and will start again")
            pause = 1 if time.monotonic() - started > 60 else min(2 * pause + 1, 30)
        self._resign()

    def _follow(self, cluster: Cluster) -> None:
        alerts = self._config.kafka.alerts_topic
        cluster.create(
            [topic for topic in KafkaNames(self._config.kafka).topics() if topic.name in (alerts, self._name)]
        )
        producer = cluster.producer()
        consumer = cluster.member(self._name, [alerts], lambda commits: self._begin(cluster, commits), whole=True)
        while not self._stop.is_set():
            self._step(consumer, producer)
        if self._dispatch:
            self._dispatch.close()
            deadline = time.monotonic() + 2
            while not consumer.settled and time.monotonic() < deadline:  # only a settled member may commit
                self._step(consumer, producer)
        if self._dispatch and consumer.settled:
            self._store(self._dispatch, consumer, producer)

    def _step(self, consumer: Consumer, producer: Producer) -> None:
        batches = consumer.poll(TICK)
        if not (consumer.settled and (dispatch := self._dispatch)):
            return
        with dispatch.lock:
            for event in events_in(batches):
                dispatch.ledger.read(event, time.time())
        self._backlog = {at: end for at, end in self._backlog.items() if not consumer.reached(at, end)}
        if time.monotonic() >= self._due:  # not for each poll of a storm, since it looks at every open incident
            self._due = time.monotonic() + TICK / 2
            if not self._backlog:
                with dispatch.lock:
                    dispatch.ledger.decide(time.time())
            self._store(dispatch, consumer, producer)

    def _begin(
        self, cluster: Cluster, commits: dict[TopicPartition, CommittedOffset | None]
    ) -> Mapping[TopicPartition, int | None]:
        if not any(committed and committed.note == self._term for committed in commits.values()):
            self._resign()
        if commits:
            starts, self._backlog = cluster.starts(commits), cluster.ends(commits)
            self._stored = {tp: committed.offset if committed else starts[tp] for tp, committed in commits.items()}
            if not self._dispatch:
                ledger = Ledger(self._config.notify, self._load(cluster), time.time())
                self._term, self._dispatch = secrets.token_hex(8), Dispatch(ledger, self._senders)
                log.info("this worker notifies %s", ", ".join(each.name for each in self._senders))
        return at_committed(commits)

    def _resign(self) -> None:
        if self._dispatch:
            self._dispatch.close()
        self._dispatch = None

    def _load(self, cluster: Cluster) -> dict[str, Entry]:
        tp = (self._name, 0)
        stored: dict[bytes | None, bytes] = {}
        reader = cluster.reader({tp: None})
        for batch in reader.drain(cluster.ends([tp])):
            stored.update(zip(batch.keys, batch.values, strict=True))
        reader.close()
        entries = []
        for key, value in stored.items():
            try:
                entries += [msgspec.msgpack.decode(value, type=Entry)] if value else []
            except msgspec.DecodeError as error:
                log.error("%s: skipped the unreadable record %r: %s", self._name, key, error)
        return {entry.page.id: entry for entry in entries}

    def _store(self, dispatch: Dispatch, consumer: Consumer, producer: Producer) -> None:
        """The ledger, and then the position. A crash in between repeats events, which the ledger ignores."""
        with dispatch.lock:
            changes = dispatch.ledger.changes()
        if not changes and consumer.positions == self._stored:
            return
        # The group refuses this commit from a worker that has been replaced, before it can write anything.
        consumer.commit({tp: CommittedOffset(offset, self._term) for tp, offset in self._stored.items()})
        for name, value in changes.items():
            producer.send(self._name, value, name.encode(), 0)
        producer.flush()
        with dispatch.lock:
            dispatch.ledger.stored(changes)
        self._stored = dict(consumer.positions)
        consumer.commit({tp: CommittedOffset(offset, self._term) for tp, offset in self._stored.items()})
