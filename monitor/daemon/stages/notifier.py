"""The notifier stage, on one worker of the group: the alerts topic in, pages out. A compacted topic has its ledger."""

import logging
import secrets
import time
from collections.abc import Mapping
from typing import get_args

import msgspec

from monitor.alerts import events_in
from monitor.daemon.stages.base import Shared, Stage
from monitor.daemon.wire import UNREADABLE
from monitor.kafka import Cluster, CommittedOffset, Consumer, TopicPartition
from monitor.kafka.base import at_committed
from monitor.kafka.compacted import read_compacted
from monitor.notify.dispatch import Dispatch, Outcome
from monitor.notify.ledger import Entry, Ledger
from monitor.notify.sender import Sender
from monitor.web.status import ReceiverStatus

log = logging.getLogger(__name__)

TICK = 1.0


class NotifierStage(Stage):
    """Its dispatch outlives a lost connection, so what is owed is delivered while Kafka is away."""

    def __init__(self, shared: Shared) -> None:
        super().__init__("notifier", shared)
        self._senders = [Sender(name, receiver) for name, receiver in self.config.notify.receivers.items()]
        self._dispatch: Dispatch | None = None  # while this worker is the notifier
        self._term = ""  # in the group's committed offsets, it shows that nobody else has been the notifier meanwhile
        self._stored: dict[TopicPartition, int] = {}  # how far the stored ledger had read
        self._backlog: dict[TopicPartition, int] = {}  # to read before anyone is paged, since it may end what is open
        self._due = 0.0
        for sender in self._senders:
            for outcome in get_args(Outcome):  # from 0, or Prometheus would miss the first rise
                self._count(sender.name, outcome, 0)

    def receivers(self) -> dict[str, ReceiverStatus]:
        """Empty, unless this worker is the notifier."""
        channels = dispatch.channels if (dispatch := self._dispatch) else []
        return {each.name: ReceiverStatus(each.pending, each.problem) for each in channels}

    def run(self) -> None:
        try:
            super().run()
        finally:
            self._resign()

    def connect(self, cluster: Cluster) -> Consumer:
        self._cluster, self._producer = cluster, cluster.producer()
        return cluster.member(self.names.notify, [self.config.kafka.alerts_topic], self._begin, whole=True)

    def step(self, consumer: Consumer) -> None:
        batches = consumer.poll(TICK)
        if not (consumer.settled and (dispatch := self._dispatch)):
            return
        if status := self.shared.group_status:
            dispatch.scoring_at = status.scoring_at
        with dispatch.lock:
            for event in events_in(batches, self.config.kafka.group):
                dispatch.ledger.read(event, time.time())
        self._backlog = {at: end for at, end in self._backlog.items() if not consumer.reached(at, end)}
        if time.monotonic() >= self._due:  # not for each poll of a storm, since it looks at every open incident
            self._due = time.monotonic() + TICK / 2
            if not self._backlog:
                with dispatch.lock:
                    dispatch.ledger.decide(time.time())
            self._store(dispatch, consumer)

    def finish(self, consumer: Consumer) -> None:
        if self._dispatch:
            self._dispatch.close()
            self._store(self._dispatch, consumer)

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> Mapping[TopicPartition, int | None]:
        if not any(committed and committed.note == self._term for committed in commits.values()):
            self._resign()
        if commits:
            starts, self._backlog = self._cluster.starts(commits), self._cluster.ends(commits)
            self._stored = {tp: committed.offset if committed else starts[tp] for tp, committed in commits.items()}
            if not self._dispatch:
                ledger = Ledger(self.config.notify, self._load(), time.time())
                self._term, self._dispatch = (
                    secrets.token_hex(8),
                    Dispatch(ledger, self._senders, self._count, self.config.kafka.group),
                )
                log.info("this worker notifies %s", ", ".join(each.name for each in self._senders))
        return at_committed(commits)

    def _count(self, receiver: str, outcome: Outcome, messages: int) -> None:
        self.metrics.notifications.labels(receiver, outcome).inc(messages)

    def _resign(self) -> None:
        if self._dispatch:
            self._dispatch.close()
        self._dispatch = None

    def _load(self) -> dict[str, Entry]:
        entries = []
        for key, value in read_compacted(self.config.kafka, (self.names.notify, 0)).items():
            try:
                entries.append(msgspec.msgpack.decode(value, type=Entry))
            except UNREADABLE as error:
                log.error("%s: skipped the unreadable record %r: %s", self.names.notify, key, error)
        return {entry.page.id: entry for entry in entries}

    def _store(self, dispatch: Dispatch, consumer: Consumer) -> None:
        """The ledger, and then the position. A crash in between repeats events, which the ledger ignores."""
        with dispatch.lock:
            changes = dispatch.ledger.changes()
        if not changes and consumer.positions == self._stored:
            return
        # The group refuses this commit from a worker that has been replaced, before it can write anything.
        consumer.commit({tp: CommittedOffset(offset, self._term) for tp, offset in self._stored.items()})
        for name, value in changes.items():
            self._producer.send(self.names.notify, value, name.encode(), 0)
        self._producer.flush()
        with dispatch.lock:
            dispatch.ledger.stored(changes)
        self._stored = dict(consumer.positions)
        consumer.commit({tp: CommittedOffset(offset, self._term) for tp, offset in self._stored.items()})
