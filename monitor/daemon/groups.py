"""The groups on the fleet stage: how they are recovered, and when a partition is no longer awaited."""

import logging
import time
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from monitor import snapshot
from monitor.daemon.delivery import Record
from monitor.daemon.feed import REAL_TIME
from monitor.daemon.snapshots import Label, SnapshotStore
from monitor.daemon.stages.base import Shared
from monitor.daemon.wire import EventBatch
from monitor.engine.batch import SampleBatch
from monitor.engine.groups.rollup import PERIOD, Progress
from monitor.engine.groups.stage import PART, Groups, is_own
from monitor.engine.incidents import summaries
from monitor.events import Event, moment
from monitor.kafka import Producer

log = logging.getLogger(__name__)

STALLED_AFTER = 60.0  # and a session timeout, for which a takeover holds a partition up


class GroupsState:
    def __init__(self, shared: Shared, store: SnapshotStore, partitions: int, topic_id: str, committed: int) -> None:
        """Loads the newest snapshot. Reading from `position` to `committed` then completes the recovery."""
        self._shared, self._store, self._partitions, self._topic_id = shared, store, partitions, topic_id
        self._committed: list[Event] | None = store.incidents()
        self._heard_until, label = committed, self._load(committed)
        self.position = label.offset if label and store.is_of(label, topic_id) else 0
        store.keep(label)
        self._saved_at, self._unsaved = time.time() * (not label or label.offset == self.position), False
        self._behind: dict[int, tuple[float, float]] = {}  # by partition: where it was, and since when
        self._waiting = 0.0, 0.0  # the same for the next event
        if shared.seed and not label and not committed:
            for state in snapshot.read(shared.seed):
                if state.facts.get("part") == PART:
                    self.groups.load(state)
            for partition in range(partitions):  # the scorers announce their open incidents afresh
                self.groups.skip(partition)
            self._saved_at, self._unsaved = 0.0, True

    @property
    def recovering(self) -> bool:
        return self._committed is not None

    def snapshot_due(self, stopping: bool = False) -> bool:
        old = stopping or time.time() > self._saved_at + self._shared.config.kafka.snapshot_interval
        return old and self._unsaved and not self.recovering

    def is_news(self, offset: int) -> bool:
        return offset >= self._heard_until

    def take(self, batch: EventBatch) -> list[Event]:
        self._unsaved = True
        if batch.stalled:
            return self.groups.skip(batch.partition)
        events = self.groups.apply(batch.command) if batch.command else []
        rollups = [SampleBatch.unpack(batch.rollups).samples] if batch.rollups else []
        return events + self.groups.push(batch.partition, batch.events, Progress(rollups, batch.watermark, batch.clock))

    def move_to(self, position: int) -> list[Event]:
        """On reaching the committed offset: the events that make what was published agree with what is now known."""
        self.position = position
        if self._committed is None or not self.is_news(position):
            return []
        published, self._committed = {each.id: each for each in self._committed}, None
        news = [replace(each, event="opened") for each in self.groups.incidents() if not published.pop(each.id, None)]
        return news + [self._abandoned(each) for each in published.values()]

    def stalled(self, now: float) -> list[int]:
        """The partitions that have held others up for too long without moving, or a live event even while moving."""
        patience, buffer = STALLED_AFTER + self._shared.config.kafka.session_timeout, self.groups.buffer
        behind = {} if self.recovering else buffer.holding_up(PERIOD)
        self._behind = {key: _since(self._behind.get(key), mark, now) for key, mark in behind.items()}
        self._waiting = _since(self._waiting, buffer.next_event, now)
        overdue = abs(now - buffer.next_event) < REAL_TIME and now > self._waiting[1] + patience
        stalled = [key for key, (_, since) in self._behind.items() if overdue or now > since + patience]
        self._waiting = (buffer.next_event, now) if overdue else self._waiting
        self._behind = {key: each for key, each in self._behind.items() if key not in stalled}
        return stalled

    def open_incidents(self, alerts: list[Event]) -> Iterator[Record]:
        return self._store.remember(filter(is_own, alerts))

    def save(self, producer: Producer) -> None:
        """Only with nothing left to commit."""
        states = chain(self.groups.save(), self._shared.cache.groups.save())
        self._shared.metrics.snapshot_bytes.inc(self._store.write(producer, self._topic_id, self.position, states))
        self._saved_at, self._unsaved = time.time(), False

    def _abandoned(self, latest: Event) -> Event:
        now = max(latest.time, moment(self.groups.buffer.newest))
        return replace(latest, event="resolved", reason="reset", time=now, summary=summaries.abandoned(latest))

    def _load(self, committed: int) -> Label | None:
        shown = self._shared.cache.groups
        for label, states in self._store.snapshots():
            if label.offset <= committed or not self._store.is_of(label, self._topic_id):
                self.groups = Groups(self._shared.config, self._partitions, shown.record)
                try:
                    for state in shown.restore(states):
                        self.groups.load(state)
                except snapshot.Damaged as error:
                    self._shared.metrics.damaged_snapshots.inc()
                    log.error("the groups at offset %d: %s; falling back to what came before", label.offset, error)
                else:
                    return label
        self.groups = Groups(self._shared.config, self._partitions, shown.record)
        return None


def _since(before: tuple[float, float] | None, value: float, now: float) -> tuple[float, float]:
    """A value, and since when it has been the same."""
    return before if before and before[0] == value else (value, now)
