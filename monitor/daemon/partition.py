"""One partition of the samples topic: its scorer, how that is recovered, and what it has yet to commit."""

import bisect
import logging
import random
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import batched, chain, groupby

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor import snapshot
from monitor.commands import Command
from monitor.daemon.delivery import Record
from monitor.daemon.quarantine import Quarantine
from monitor.daemon.snapshots import Label, SnapshotStore
from monitor.daemon.stages.base import Shared
from monitor.daemon.wire import UNREADABLE, EventBatch, read_work
from monitor.engine.batch import TICK, SampleBatch, partition_of
from monitor.engine.results import Result, Trace
from monitor.engine.rules import window_for_all
from monitor.engine.scorer import Scorer
from monitor.events import Event, moment
from monitor.kafka import MAX_RECORD, Batch, CommittedOffset, Producer
from monitor.kafka.base import TopicInfo
from monitor.kafka.topics import KafkaNames
from monitor.samples import Samples

log = logging.getLogger(__name__)

EVENTS_PER_RECORD = 50
# In a backlog, snapshots also follow the samples scored: often enough for a quick takeover, and still a small cost.
SAMPLES_PER_SNAPSHOT, SAMPLES_PER_HOST = 100_000, 1000

type _Step = tuple[int, Result, Command | None]  # with its number of samples


class PartitionState:
    def __init__(
        self, shared: Shared, partition: int, topic: TopicInfo, committed: CommittedOffset | None, end: int
    ) -> None:
        """Loads the newest snapshot. Reading from `position` then completes the recovery."""
        self._shared, self._partition, self._topic = shared, partition, topic
        self._names = KafkaNames(shared.config.kafka)
        self._snapshots = SnapshotStore(shared.config.kafka, self._names.state_of(partition))
        self.committed = committed  # as committed
        self.events: list[Event] = []  # these four are not committed yet
        self.scores: list[Record] = []
        self._rollups: list[Samples] = []
        self._commands: list[Command] = []
        self._reported: EventBatch | None = None  # what the fleet stage knows of this partition, besides events
        self.unsaved_since: float | None = None  # the wall clock
        self._unsaved = 0
        self.scored_at: float | None = None
        self._new_scorer = partial(Scorer, shared.config, shared.config.kafka.hosts_per_partition)
        self.quarantine = Quarantine(self._new_scorer)

        self._incidents: list[Event] | None = self._snapshots.incidents()
        label = self._load(committed)
        self.position = label.offset if label and self._snapshots.is_of(label, topic.id) else 0
        self._snapshots.keep(label)
        self._heard_until = min(committed.offset if committed else self.position, end)
        self._plan_snapshot(label.milliseconds / 1000 if label else time.time())
        if label and label.offset != self.position:
            log.warning("partition %d: %s is a new topic, so it is read from its start", partition, self._names.samples)
            self._snapshot_at, self.unsaved_since = 0.0, time.time()
        self.seeded = bool(shared.seed and not label and not self._heard_until)
        if shared.seed and self.seeded:
            states = snapshot.read(shared.seed)
            ours = (each for each in states if each.host is None or self.owns(each.host))
            self._say_reset(self.scorer.load(shared.cache.restore(ours)))
        elif shared.seed:
            log.info("partition %d has learned for itself, so it ignores %s", partition, shared.seed)
        self.move_to(self.position)

    @property
    def recovering(self) -> bool:
        return self._incidents is not None

    @property
    def snapshot_due(self) -> bool:
        enough = max(SAMPLES_PER_SNAPSHOT, SAMPLES_PER_HOST * (self._reported.population if self._reported else 0))
        return self.unsaved_since is not None and (time.time() > self._snapshot_at or self._unsaved > enough)

    def owns(self, host: str) -> bool:
        return partition_of(host, self._topic.partitions) == self._partition

    def take(self, batch: Batch, suspect: bool = False) -> None:
        """If this raises, the state is unusable. Suspect records are tried on copies first."""
        records = list(zip(batch.keys, batch.values, strict=True))
        heard = bisect.bisect_left(batch.offsets, self._heard_until) if self.recovering else 0
        for _, result, _ in self._run(records[:heard], suspect):
            if self._shared.config.kafka.delivery != "exactly-once":  # with no `adopt`, these ends would be lost
                still_open = {event.id for event in self._incidents or ()}
                self.events += (each for each in result.events if each.event == "resolved" and each.id in still_open)
        if heard < len(records):
            self.move_to(batch.offsets[heard])
        for count, result, command in self._run(records[heard:], suspect):
            self.events += result.events
            self._rollups += result.progress.rollups
            self._commands += [command] if command and not self._partition else []
            self._shared.metrics.samples.inc(count)
            self._shared.metrics.reject(result.dropped)
            if count > result.dropped.total():
                self.scored_at = time.time()
            if topic := self._shared.config.kafka.scores_topic:
                self.scores += (record for trace in result.traces for record in _scores(topic, trace))
        self.unsaved_since = self.unsaved_since or time.time()
        self.move_to(batch.offsets[-1] + 1)

    def move_to(self, position: int) -> None:
        """On reaching the committed offset, the incidents that were committed with it prevail."""
        if position < self.position:  # the topic is a new one, to which the snapshots' offsets do not apply
            self._snapshot_at, self.unsaved_since = 0.0, time.time()
        self.position = position
        if self._incidents is None or position < self._heard_until:
            return
        if not self._heard_until:  # a state file's incidents, of which the alerts topic has yet to hear
            known = {event.id for event in self._incidents}
            self.events += [replace(e, event="opened") for e in self.scorer.incidents() if e.id not in known]
        elif self._shared.config.kafka.delivery == "exactly-once":  # otherwise they may be ahead of the offset
            self.scorer.adopt(self._incidents)
        self._incidents = None

    def output(self) -> Iterator[Record]:
        report, rollups = self._report(), SampleBatch(Samples.join(self._rollups), np.zeros(0, TICK))
        part = partial(replace, report, watermark=None)
        parts = [part(rollups=each) for each in rollups.pack(MAX_RECORD // 2)] if self._rollups else []
        parts += [part(command=each) for each in self._commands]
        parts += [part(events=list(each)) for each in batched(self.events, EVENTS_PER_RECORD, strict=False)]
        if parts or report != self._reported:
            parts[-1:] = [replace(parts[-1], watermark=report.watermark) if parts else report]
        yield from (Record(self._names.events, msgspec.json.encode(each), partition=0) for each in parts)
        yield from self.scores

    def open_incidents(self) -> Iterator[Record]:
        return self._snapshots.remember(self.events)

    def on_commit(self, committed: CommittedOffset) -> None:
        self.committed, self._reported = committed, self._report()
        self.events, self.scores, self._rollups, self._commands = [], [], [], []

    def save(self, producer: Producer) -> None:
        """Only with nothing left to commit."""
        states = chain(self.scorer.save(), self.quarantine.states, self._shared.cache.save(self.owns))
        self._shared.metrics.snapshot_bytes.inc(self._snapshots.write(producer, self._topic.id, self.position, states))
        self.unsaved_since, self._unsaved, self.seeded = None, 0, False
        self._plan_snapshot(time.time())

    def _report(self) -> EventBatch:
        (_, watermark, clock), window = self.scorer.progress, window_for_all(self.scorer.rules)
        return EventBatch(self._partition, self.scorer.population, [], window, watermark=watermark, clock=clock)

    def _plan_snapshot(self, last: float) -> None:
        self._snapshot_at = last + self._shared.config.kafka.snapshot_interval * random.uniform(0.75, 1.25)

    def _load(self, committed: CommittedOffset | None) -> Label | None:
        for label, states in self._snapshots.snapshots():
            if committed and label.offset > committed.offset and self._snapshots.is_of(label, self._topic.id):
                continue
            self.scorer = self._new_scorer()
            try:
                self._say_reset(self.scorer.load(self._shared.cache.restore(states)))
            except snapshot.Damaged as error:
                self._shared.metrics.damaged_snapshots.inc()
                log.error(
                    "partition %d, offset %d: %s; falling back to what came before",
                    self._partition,
                    label.offset,
                    error,
                )
            else:
                log.info(
                    "partition %d: loaded %d hosts as of offset %d",
                    self._partition,
                    self.scorer.population,
                    label.offset,
                )
                return label
        self.scorer = self._new_scorer()
        return None

    def _say_reset(self, parts: list[str]) -> None:
        for part in parts:
            log.warning("partition %d: the configuration has changed, which reset %s", self._partition, part)

    def _run(self, records: list[tuple[bytes | None, bytes]], suspect: bool) -> Iterator[_Step]:
        """Neighbouring batches of one feed are scored together."""
        for feed, run in groupby(
            self._decode(records), lambda each: each.feed if isinstance(each, SampleBatch) else None
        ):
            items = list(run)
            if feed is None:
                for each in items:
                    if not isinstance(each, SampleBatch) and (not suspect or self.quarantine.allows(self.scorer, each)):
                        events = self.scorer.apply(each)
                        self._shared.cache.record([], events)
                        yield 0, Result(events), each
                continue
            batch = SampleBatch.join([each for each in items if isinstance(each, SampleBatch)])
            if suspect:
                self.scorer = self.quarantine.screen(self.scorer, batch)
            admitted = self.quarantine.admit(batch)
            result = self.scorer.push(admitted)
            result.dropped += Counter(quarantined=len(batch.samples) - len(admitted.samples))
            self._shared.cache.record(result.traces, result.events)
            self._unsaved += len(batch.samples)
            yield len(batch.samples), result, None

    def _decode(self, records: list[tuple[bytes | None, bytes]]) -> Iterator[SampleBatch | Command]:
        for key, value in records:
            try:
                yield read_work(key, value)
            except UNREADABLE as error:
                self._shared.metrics.reject({"internal": 1})
                log.error("%s[%d]: skipping a record that is not ours: %s", self._names.samples, self._partition, error)


def _scores(topic: str, trace: Trace) -> Iterator[Record]:
    """NaN, the score of a host that is warming up, becomes null."""
    columns = (trace.host, trace.time, trace.score, trace.detector_scores)
    for number, at, score, parts in zip(*(column.tolist() for column in columns), strict=True):
        host = trace.hosts[number]
        row = {"timestamp": moment(at), "host": host, "score": score, **dict(zip(trace.detectors, parts, strict=True))}
        yield Record(topic, msgspec.json.encode(row), host.encode())
