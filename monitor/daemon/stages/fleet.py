"""The fleet stage, on one worker of the group: hosts' events and rollups in, the alerts topic out."""

import logging
import time
import zlib
from collections.abc import Mapping

import msgspec

from monitor.commands import Maintenance
from monitor.daemon.delivery import Outbox, Record, alert
from monitor.daemon.groups import GroupsState
from monitor.daemon.snapshots import SnapshotStore
from monitor.daemon.stages.base import IDLE_POLL, GroupStatus, Shared, Stage
from monitor.daemon.wire import UNREADABLE, EventBatch, read_events
from monitor.engine.incidents.fleet import Fleet
from monitor.events import Event, moment
from monitor.kafka import Cluster, CommittedOffset, Consumer, TopicPartition
from monitor.terminal import printable

log = logging.getLogger(__name__)

STATE_KEY = b"fleet"
COMMIT_EVERY = 1.0  # and at once when there is an alert
BLIND = 30.0  # after so long without the group's status, the feed's silence is counted afresh


class FleetState(msgspec.Struct):
    offset: int
    populations: dict[int, int]
    fleet: bytes
    windows: dict[int, Maintenance | None] = {}
    topic: str = ""  # the events topic's id, since the offset means nothing in another of that name


class FleetStage(Stage):
    def __init__(self, shared: Shared) -> None:
        super().__init__("fleet", shared)
        self._tp, self._state = (self.names.events, 0), self.names.state_of(None)
        self._fleet = Fleet()
        self._groups: GroupsState | None = None
        self._committed: int | None = None
        self._committed_at = self._show_at = 0.0
        self._shown = False
        self._populations: dict[int, int] = {}
        self._windows: dict[int, Maintenance | None] = {}  # by partition, since each reports at its own pace
        self._group_status: GroupStatus | None = None
        self._watching_since = 0.0
        self._heard = 0.0  # kept here too, since deleting the input deletes the routers' notes

    def connect(self, cluster: Cluster) -> Consumer:
        self._outbox, self._archive = Outbox(cluster), cluster.producer()
        return cluster.member(self.names.fleet, [self.names.events], self._begin)

    def step(self, consumer: Consumer) -> None:
        pending = self._groups and self._groups.position != self._committed
        batches = consumer.poll(COMMIT_EVERY / 4 if pending else IDLE_POLL)
        if self._tp not in consumer.positions or not (groups := self._groups):
            return
        alerts = []
        for offset, value in (pair for batch in batches for pair in zip(batch.offsets, batch.values, strict=True)):
            alerts += self._group(groups.move_to(offset)) + self._take(groups, offset, value)
            self.beat, self._shown = time.monotonic(), False
        alerts += self._group(groups.move_to(consumer.positions[self._tp]))
        if groups.recovering:
            return
        alerts += self._watch_feed()
        stalled = groups.stalled(time.time())
        waited = groups.position != self._committed and time.monotonic() > self._committed_at + COMMIT_EVERY
        if alerts or stalled or waited or groups.snapshot_due():
            self._publish(groups, alerts, stalled, consumer)
        if groups.snapshot_due() and groups.position == self._committed:
            groups.save(self._archive)
        if not self._shown and time.monotonic() > self._show_at:
            self.shared.cache.groups.show(groups.groups.status())
            self._shown, self._show_at = True, time.monotonic() + max(1, sum(self._populations.values()) / 500)

    def finish(self, consumer: Consumer) -> None:
        if (groups := self._groups) and groups.snapshot_due(stopping=True):
            self._publish(groups, [], [], consumer)
            groups.save(self._archive)

    def _take(self, groups: GroupsState, offset: int, value: bytes) -> list[Event]:
        try:
            batch = read_events(value)
            if not 0 <= batch.partition < self.partitions:
                raise ValueError(f"there is no partition {batch.partition}")
        except UNREADABLE as error:
            self.metrics.reject({"internal": 1})
            log.error("%s: skipping a record that is not ours: %s", self.names.events, error)
            return []
        try:
            events = groups.take(batch)
        except Exception:  # they would come again after a restart, and stop every alert behind them
            log.exception("these events could not be judged with their groups")
            events = batch.events
        if not groups.is_news(offset):
            return []
        if not batch.stalled:
            self._populations[batch.partition], self._windows[batch.partition] = batch.population, batch.window
        return self._group(events)

    def _group(self, events: list[Event]) -> list[Event]:
        try:
            return self._fleet.group(events, sum(self._populations.values())) if events else []
        except Exception:  # as above
            log.exception("these events could not be grouped, and go out as they are")
            return events

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> Mapping[TopicPartition, int | None]:
        self._fleet, self._populations, self._windows, self._group_status = Fleet(), {}, {}, None
        self._groups, self._shown = None, False
        self.shared.cache.groups.show([])
        if self._tp not in commits:
            return {}
        store, topic_id = SnapshotStore(self.config.kafka, self._state), self.topics[self._tp[0]].id
        offset = committed.offset if (committed := commits[self._tp]) else 0
        if saved := store.get(STATE_KEY):
            try:
                memory = msgspec.msgpack.decode(saved, type=FleetState)
                self._fleet.load(memory.fleet)
            except (*UNREADABLE, zlib.error) as error:
                self.metrics.damaged_snapshots.inc()
                log.error("the fleet stage's state is damaged (%s), so it starts with no fleet incident", error)
            else:
                self._populations, self._windows = memory.populations, memory.windows
                # Without transactions it may be ahead of the committed offset.
                offset = memory.offset if memory.topic in ("", topic_id) else 0
        self.await_warm()
        self._groups = GroupsState(self.shared, store, self.partitions, topic_id, offset)
        self._committed, self._committed_at = None, 0.0  # so that the group soon knows which worker this is
        return {self._tp: self._groups.position or None}

    def _publish(self, groups: GroupsState, alerts: list[Event], stalled: list[int], consumer: Consumer) -> None:
        """A stall is noted in the events topic, and acted on when it is read, so that a recovery does the same."""
        now, offset, (topic, partition) = moment(time.time()), groups.position, self._state
        stamped = (msgspec.structs.replace(e, emitted_at=now, url=self.config.http.link(e.id)) for e in alerts)
        output = [alert(self.config.kafka, event) for event in stamped]
        for number in stalled:
            log.info("partition %d has stalled, so the groups go on without it", number)
            note = msgspec.json.encode(EventBatch(number, self._populations.get(number, 0), [], stalled=True))
            output.append(Record(self.names.events, note, partition=0))
        state = FleetState(offset, self._populations, self._fleet.save(), self._windows, self.topics[self._tp[0]].id)
        memory = [*groups.open_incidents(alerts), Record(topic, msgspec.msgpack.encode(state), STATE_KEY, partition)]
        self._outbox.commit(output, memory, {self._tp: CommittedOffset(offset, self.shared.url)}, consumer)
        self._committed, self._committed_at = offset, time.monotonic()
        for event in alerts:
            self.metrics.events.labels(event.kind, event.event, event.severity).inc()
            log.info("%s %s: %s", event.event, event.id, printable(event.summary))

    def _watch_feed(self) -> list[Event]:
        """The feed is dead when the routers have read all there is, and it has held no sample for a while."""
        before, group_status = self._group_status, self.shared.group_status
        self._group_status = group_status
        if group_status is None or group_status is before:
            return []
        now = group_status.time
        excused = any(each and each.start <= now < each.end for each in self._windows.values())
        if before is None or now - before.time > BLIND or excused:
            self._watching_since = now
        heard = [each for each in group_status.progress.values() if each.heard]
        self._heard, patience = max([self._heard, *(each.heard for each in heard)]), group_status.patience
        if now - self._heard <= patience:
            return self._fleet.feed_returned(now)
        if before is None or now - self._watching_since <= patience:
            return []
        if any(group_status.progress[tp].read < end for tp, end in before.ends.items() if tp in group_status.progress):
            return []
        return self._fleet.feed_died(max((each.clock for each in heard), default=0.0), now)
