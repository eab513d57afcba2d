"""The router stage: input records in, sample batches out to the scorers' partitions."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby
from operator import attrgetter

import msgspec

from monitor.daemon.culprits import Probation, culprits, failure
from monitor.daemon.feed import QUIET, Feed, feed_of
from monitor.daemon.stages.base import IDLE_POLL, GroupStatus, Progress, Shared, Stage
from monitor.daemon.wire import seal
from monitor.engine.batch import SampleBatch
from monitor.engine.clock import StreamClock
from monitor.intake import Intake, Rejected
from monitor.kafka import MAX_RECORD, Batch, Cluster, CommittedOffset, Consumer, KafkaError, TopicPartition
from monitor.kafka.base import at_committed
from monitor.kafka.compacted import read_range
from monitor.terminal import printable

log = logging.getLogger(__name__)

# Each round costs the same few calls however many samples it has, so rounds are as long as latency allows.
KEYED_ROUND, SCATTERED_ROUND = 0.05, 0.25
BACKLOG, ROUND_RECORDS = 2000, 100_000  # while polls bring so many records, a round gathers up to so many
COMMIT_EVERY = 1.0
FRESH = 0.45  # the age at which the input's end offsets are asked for again
FOLLOW_AFTER = 10.0  # of idleness, before a keyed partition follows the others' clock
COMPLAIN_EVERY = 60.0


class RouterStage(Stage):
    """After a rebalance or a lost connection it starts again from the committed offsets, keeping nothing."""

    def __init__(self, shared: Shared) -> None:
        super().__init__("router", shared)
        self._feeds: dict[TopicPartition, Feed] = {}
        self._whole_input = StreamClock()  # with keyed input, it only follows the partitions' clocks
        self._complained: dict[str, float] = {}
        self._barren_since: float | None = None

    def uses(self) -> list[str]:
        return [*self.config.kafka.metrics_topics, *super().uses()]

    def connect(self, cluster: Cluster) -> Consumer:
        kafka = self.config.kafka
        self._cluster, self._producer = cluster, cluster.producer()
        self._set_aside: dict[TopicPartition, set[int]] = {}  # offsets of records that make the code fail
        self._inputs = cluster.partitions(kafka.metrics_topics)
        self._group_status: GroupStatus | None = None
        self._round_at = self._busy_until = 0.0
        # A client that subscribes to a missing topic can spin, asking for it, and never join its group.
        if present := sorted({topic for topic, _ in self._inputs}):
            return cluster.member(kafka.group, present, self._begin, whole=not kafka.keyed)
        return cluster.reader(self._begin({}))

    def step(self, consumer: Consumer) -> None:
        if not self._inputs:
            self._await_input()
            return
        batches = self._gather(consumer)
        if not consumer.settled:
            return
        group_status, self._group_status = self._group_status, self.shared.group_status
        fresh = self._group_status if self._group_status is not group_status else None
        if self._would_fail(batches) and self._set_culprits_aside(consumer, "it is fatal to the process"):
            return
        try:
            for batch in batches:
                self._add(batch)
            if time.monotonic() < self._busy_until or (fresh and list(fresh.ends) != self._inputs):
                self._route(consumer)
        except KafkaError:
            raise
        except Exception as error:
            log.exception("routing failed")
            if not self._set_culprits_aside(consumer, repr(error)):
                raise
            return
        if fresh and self.config.kafka.keyed:
            self._follow(fresh, consumer)
        self._producer.flush()
        if time.monotonic() > self._committed_at + COMMIT_EVERY:
            self.finish(consumer)

    def finish(self, consumer: Consumer) -> None:
        positions = {tp: consumer.position(tp) for tp in self._feeds}
        commits: dict[TopicPartition, CommittedOffset] = {}
        for feed in set(self._feeds.values()):
            commits |= feed.committed_offsets(positions, self.topics)
        if changed := {tp: committed for tp, committed in commits.items() if committed != self._commits[tp]}:
            consumer.commit(changed)
            self._commits |= changed
        self._committed_at = time.monotonic()

    def trouble(self) -> str | None:
        """Records have come, but in all this time no router has found a sample in them."""
        notes = [feed.progress for feed in self._feeds.values()]
        notes += self._group_status.progress.values() if self._group_status else ()
        if any(note.heard for note in notes) or all(
            feed.read[tp] <= self._starts[tp] for tp, feed in self._feeds.items()
        ):
            self._barren_since = None
            return None
        self._barren_since = self._barren_since or time.monotonic()
        if time.monotonic() - self._barren_since < self.config.input.lateness + 5 * QUIET:
            return None
        problem = (
            f"{', '.join(self.config.kafka.metrics_topics)} has records but no usable sample: see `outlierd check`"
        )
        self._complain("barren", logging.ERROR, problem)
        return problem

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> Mapping[TopicPartition, int | None]:
        if not {topic for topic, _ in commits} <= self.topics.keys():
            raise KafkaError("the input has new partitions")
        self._commits, self._committed_at = dict(commits), 0.0
        self._starts, ends = self._cluster.starts(commits), self._cluster.ends(commits)
        commits = {tp: self._still_valid(tp, committed, ends[tp]) for tp, committed in commits.items()}
        groups = [{tp: committed} for tp, committed in commits.items()] if self.config.kafka.keyed else [commits]
        feeds = [Feed(self.config, group) for group in groups if group]
        self._feeds = {tp: feed for feed in feeds for tp in feed.read}
        self._probations = {  # a reader commits before it reads
            tp: Probation(0, Progress.of(committed).read, ends[tp]) for tp, committed in commits.items() if committed
        }
        self._ends: Mapping[TopicPartition, int] = {}
        self._ends_at = 0.0
        self._busy_until = time.monotonic() + QUIET if commits else 0.0
        log.info("routing %d of %d input partitions", len(commits), len(self._inputs))
        return at_committed(commits)

    def _still_valid(self, tp: TopicPartition, committed: CommittedOffset | None, end: int) -> CommittedOffset | None:
        """Offsets that were committed for an earlier topic of this name, or a longer log, would hide new records."""
        note = Progress.of(committed)
        if note.read <= end and note.topic in ("", self.topics[tp[0]].id):
            return committed
        log.warning("%s[%d] has been created again or cut back, so it is read from its start", *tp)
        self.metrics.retention_gaps.inc()
        note.read = 0
        return CommittedOffset(self._starts[tp], msgspec.json.encode(note).decode())

    def _add(self, batch: Batch) -> None:
        tp = batch.topic_partition
        if batch.offsets[0] < self._feeds[tp].next[tp]:
            raise KafkaError(f"{tp[0]}[{tp[1]}] has gone back to earlier offsets")
        self.metrics.records.inc(len(batch.offsets))
        self._busy_until = time.monotonic() + self.config.input.lateness + 3 * QUIET
        if aside := self._set_aside.get(tp):
            kept = [each not in aside for each in batch.offsets]
            batch = Batch(
                tp, [*compress(batch.offsets, kept)], [*compress(batch.keys, kept)], [*compress(batch.values, kept)]
            )
        if batch.offsets:
            for rejected in self._feeds[tp].add(batch):
                self._bury(rejected)

    def _would_fail(self, batches: list[Batch]) -> bool:
        earliest = {batch.topic_partition: batch for batch in reversed(batches)}
        if not [tp for tp, batch in earliest.items() if tp in self._probations and self._probations[tp].covers(batch)]:
            return False
        self.await_warm()
        return bool(failure(lambda: self._rehearse(self._suspects(batches, ""))))

    def _set_culprits_aside(self, consumer: Consumer, cause: str) -> bool:
        """Whether there are any since the committed offsets, which are all that a router knows. It then goes back."""
        log.error("looking for a record that cannot be routed")
        records: list[Rejected] = []
        for tp, committed in self._commits.items():
            batches = read_range(self.config.kafka, tp, committed.offset if committed else None, consumer.positions[tp])
            records += self._suspects(batches, cause)
        self.await_warm()
        for record in (found := culprits(records, self._rehearse)):
            self._set_aside.setdefault(record.topic_partition, set()).add(record.offset)
            self._bury(record)
        if found:
            consumer.start(self._begin(self._commits))
        return bool(found)

    def _suspects(self, batches: Iterable[Batch], cause: str) -> list[Rejected]:
        return [
            Rejected(batch.topic_partition, offset, value, "crashed", cause)
            for batch in batches
            for offset, value in zip(batch.offsets, batch.values, strict=True)
            if offset not in self._set_aside.get(batch.topic_partition, ())
        ]

    def _rehearse(self, records: Sequence[Rejected]) -> None:
        intake = Intake(self.config, self._feeds)
        for tp, run in groupby(records, attrgetter("topic_partition")):
            own = list(run)
            intake.add(tp, [each.offset for each in own], [each.value for each in own])
        for piece in StreamClock().batch(intake.flush()).split(self.partitions):
            deque(piece.pack(MAX_RECORD), 0)

    def _await_input(self) -> None:
        self.shared.stop.wait(IDLE_POLL)
        if self._cluster.partitions(self.config.kafka.metrics_topics):
            raise KafkaError("the input has new partitions")

    def _gather(self, consumer: Consumer) -> list[Batch]:
        time.sleep(max(self._round_at - time.monotonic(), 0))
        batches = latest = consumer.poll(SCATTERED_ROUND if time.monotonic() < self._busy_until else IDLE_POLL)
        began = time.monotonic()
        while _count(latest) >= BACKLOG and _count(batches) < ROUND_RECORDS and time.monotonic() < began + 1:
            feeds, latest = self._feeds, consumer.poll(KEYED_ROUND)
            if feeds is not self._feeds:  # a rebalance has taken us back to the committed offsets
                return []
            batches = batches + latest
        if 0 < _count(batches) < BACKLOG:
            self._round_at = began + (KEYED_ROUND if self.config.kafka.keyed else SCATTERED_ROUND)
        return batches

    def _route(self, consumer: Consumer) -> None:
        # What a fetch last said of a partition's end may be old, and trusting it would put samples out of order.
        stale = time.monotonic() > self._ends_at + FRESH
        if stale or not self.config.kafka.keyed:  # a merge must not pass over a partition that has just been added
            partitions = self._cluster.partitions(self.config.kafka.metrics_topics)
            if partitions != self._inputs or not (self.config.kafka.keyed or list(self._feeds) in ([], partitions)):
                raise KafkaError("the input has new partitions")
        if stale:
            self._ends_at = time.monotonic()
            self._ends = self._cluster.ends(self._feeds)
        at_end = {tp for tp, end in self._ends.items() if consumer.reached(tp, end)}
        ahead: set[TopicPartition] = set()
        feeds = dict.fromkeys(self._feeds.values())
        for feed in feeds:
            dropped = feed.intake.dropped.copy()
            if batch := feed.take(at_end):
                self._send(batch)
            self.metrics.reject(feed.intake.dropped - dropped)
            ahead |= feed.intake.ahead()
        consumer.pause(ahead)
        if len(at_end) < len(self._feeds):
            self._busy_until = time.monotonic() + self.config.input.lateness + 3 * QUIET
        elif all(at >= feed.read[tp] for feed in feeds for tp, at in feed.intake.resume_offsets().items()):
            self._busy_until = 0.0  # nothing is waiting

    def _follow(self, group_status: GroupStatus, consumer: Consumer) -> None:
        """Without this, the last host of a partition would stop its clock, and so never be missed."""
        notes, ends = group_status.progress, group_status.ends
        for tp, feed in self._feeds.items():
            newer = [note for note in notes.values() if note.heard > feed.progress.heard + FOLLOW_AFTER]
            idle = time.monotonic() - feed.arrivals[tp] > FOLLOW_AFTER
            if newer and idle and consumer.reached(tp, ends.get(tp, 0)):
                median = sorted(newer, key=attrgetter("clock"))[(len(newer) - 1) // 2]
                self._send(feed.clock.advance(median.clock, median.resumed))

        # A host not heard since the input became keyed may be in any partition, so it goes by the slowest.
        if notes and min(notes) in self._feeds:
            recent = max(note.heard for note in notes.values()) - FOLLOW_AFTER
            busy = (note for tp, note in notes.items() if note.heard >= recent or note.read < ends[tp])
            slowest = min(busy, key=attrgetter("clock"))
            batch = self._whole_input.advance(slowest.clock, slowest.resumed)
            self._send(replace(batch, others=tuple(map(feed_of, notes))))

    def _send(self, batch: SampleBatch) -> None:
        for partition, piece in enumerate(batch.split(self.partitions)):
            if len(piece.samples) or len(piece.ticks):
                for record in piece.pack(MAX_RECORD):
                    self._producer.send(self.names.samples, record, seal(record), partition)

    def _bury(self, rejected: Rejected) -> None:
        (topic, partition), reason, detail = rejected.topic_partition, rejected.reason, rejected.detail[:1000]
        place = f"{topic}/{partition}/{rejected.offset}"
        headers = {"reason": reason.encode(), "detail": detail.encode(errors="replace")}
        self._producer.send(
            self.names.dead_letters, (rejected.value or b"")[:MAX_RECORD], place.encode(), None, headers
        )
        self.metrics.reject({reason: 1})
        message = f"{place} went to {self.names.dead_letters} ({reason}): {printable(detail)}"
        self._complain(reason, logging.WARNING, message)

    def _complain(self, subject: str, level: int, message: str) -> None:
        if time.monotonic() > self._complained.get(subject, -math.inf) + COMPLAIN_EVERY:
            self._complained[subject] = time.monotonic()
            log.log(level, "%s", message)


def _count(batches: list[Batch]) -> int:
    return sum(len(batch.offsets) for batch in batches)
