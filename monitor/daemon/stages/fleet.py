"""The fleet stage, on one worker of the group: hosts' events in, the alerts topic out. It also misses a dead feed."""

import logging
import time
import zlib
from collections.abc import Mapping

import msgspec

from monitor.commands import Maintenance
from monitor.daemon.delivery import Outbox, Record, alert
from monitor.daemon.stages.base import IDLE_POLL, GroupStatus, Shared, Stage
from monitor.daemon.wire import UNREADABLE, read_events
from monitor.engine.incidents.fleet import Fleet
from monitor.events import Event, moment
from monitor.kafka import Cluster, CommittedOffset, Consumer, TopicPartition
from monitor.kafka.compacted import read_compacted
from monitor.terminal import printable

log = logging.getLogger(__name__)

STATE_KEY = b"fleet"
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
        self._populations: dict[int, int] = {}
        self._windows: dict[int, Maintenance | None] = {}  # by partition, since each reports at its own pace
        self._group_status: GroupStatus | None = None
        self._watching_since = 0.0
        self._heard = 0.0  # kept here too, since deleting the input deletes the routers' notes

    def connect(self, cluster: Cluster) -> Consumer:
        self._outbox = Outbox(cluster)
        return cluster.member(self.names.fleet, [self.names.events], self._begin)

    def step(self, consumer: Consumer) -> None:
        batches = consumer.poll(IDLE_POLL)
        if self._tp not in consumer.positions:
            return
        alerts = self._watch_feed()
        for value in (value for batch in batches for value in batch.values):
            try:
                event_batch = read_events(value)
            except UNREADABLE as error:
                self.metrics.reject({"internal": 1})
                log.error("%s: skipping a record that is not ours: %s", self.names.events, error)
                continue
            self._populations[event_batch.partition] = event_batch.population
            self._windows[event_batch.partition] = event_batch.window
            try:
                alerts += self._fleet.group(event_batch.events, sum(self._populations.values()))
            except Exception:  # they would come again after a restart, and stop every alert behind them
                log.exception("these events could not be grouped, and go out as they are")
                alerts += event_batch.events
        if batches or alerts:
            self._publish(alerts, consumer)

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> Mapping[TopicPartition, int | None]:
        self._fleet, self._populations, self._windows, self._group_status = Fleet(), {}, {}, None
        if self._tp not in commits:
            return {}
        if saved := read_compacted(self.config.kafka, self._state).get(STATE_KEY):
            try:
                memory = msgspec.msgpack.decode(saved, type=FleetState)
                self._fleet.load(memory.fleet)
            except (*UNREADABLE, zlib.error) as error:
                self.metrics.damaged_snapshots.inc()
                log.error("the fleet stage's state is damaged (%s), so it starts with no fleet incident", error)
            else:
                self._populations, self._windows = memory.populations, memory.windows
                # Without transactions it may be ahead of the committed offset.
                return {self._tp: memory.offset if memory.topic in ("", self.topics[self._tp[0]].id) else None}
        committed = commits[self._tp]
        return {self._tp: committed.offset if committed else None}

    def _publish(self, alerts: list[Event], consumer: Consumer) -> None:
        now, offset = moment(time.time()), consumer.positions[self._tp]
        stamped = (msgspec.structs.replace(e, emitted_at=now, url=self.config.http.link(e.id)) for e in alerts)
        output = (alert(self.config.kafka, event) for event in stamped)
        state = FleetState(offset, self._populations, self._fleet.save(), self._windows, self.topics[self._tp[0]].id)
        memory = msgspec.msgpack.encode(state)
        topic, partition = self._state
        self._outbox.commit(
            output, [Record(topic, memory, STATE_KEY, partition)], {self._tp: CommittedOffset(offset)}, consumer
        )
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
