"""Input partitions that share one clock: all of them, or with keyed input, each by itself."""

import time
import zlib
from collections.abc import Collection, Mapping

import msgspec

from monitor.config import Config
from monitor.daemon.stages.base import Progress
from monitor.engine.batch import SampleBatch
from monitor.engine.clock import PATIENCE, StreamClock
from monitor.intake import Intake, Rejected
from monitor.kafka import Batch, CommittedOffset, TopicPartition
from monitor.kafka.base import TopicInfo

QUIET = 1.0  # seconds at its end without a record, after which a partition is not waited for
REAL_TIME = 3600.0  # a feed whose clock is within this of the wall clock comes from agents, and not from a file


def feed_of(tp: TopicPartition) -> int:
    return zlib.crc32(tp[0].encode()) << 24 | tp[1]


class Feed:
    def __init__(self, config: Config, commits: Mapping[TopicPartition, CommittedOffset | None]) -> None:
        self._silent_after = config.detection.silent_after
        self.intake = Intake(config, list(commits))
        self.clock = StreamClock(self._silent_after, feed_of(min(commits)) if config.kafka.keyed else 0)
        notes = {tp: Progress.of(committed) for tp, committed in commits.items()}
        self.read = {tp: note.read for tp, note in notes.items()}
        self.progress = max(notes.values(), key=lambda note: note.heard)
        self.clock.advance(self.progress.clock)  # so that it notices if the scorers' clock has to be set back
        self.arrivals = dict.fromkeys(commits, time.monotonic())
        self.next = dict.fromkeys(commits, 0)  # after the last record that this router has added
        self._news = False  # whether it has got past what an earlier router read
        self._hold_until = 0.0

    def add(self, batch: Batch) -> list[Rejected]:
        """Returns the records that cannot be read, unless an earlier router has dealt with them."""
        read = self.read[batch.topic_partition]
        self.read[batch.topic_partition] = max(read, batch.offsets[-1] + 1)
        self.next[batch.topic_partition] = batch.offsets[-1] + 1
        self._news |= batch.offsets[-1] >= read
        now = time.monotonic()
        if now - max(self.arrivals.values()) > QUIET:  # a burst reaches the partitions one by one, so each is awaited
            self.arrivals = dict.fromkeys(self.arrivals, now)
        self.arrivals[batch.topic_partition] = now
        return [
            each for each in self.intake.add(batch.topic_partition, batch.offsets, batch.values) if each.offset >= read
        ]

    def take(self, at_end: Collection[TopicPartition]) -> SampleBatch | None:
        now = time.monotonic()
        at_end = {tp for tp in self.arrivals if tp in at_end}
        samples = self.intake.take({tp for tp in at_end if now - self.arrivals[tp] > QUIET}, at_end, now)
        if not len(samples):
            return None
        batch = self.clock.batch(samples, now, self._awaits_backlogs(now))
        if self._news:
            clock = self.clock
            self.progress = Progress(0, time.time(), clock.settled, clock.pace or self.progress.pace, clock.resumed)
        return batch

    def committed_offsets(
        self, positions: Mapping[TopicPartition, int], topics: Mapping[str, TopicInfo]
    ) -> dict[TopicPartition, CommittedOffset]:
        """`positions` are the consumer's, which also pass over transaction markers and records that are gone."""
        resume, commits = self.intake.resume_offsets(), {}
        for tp in self.read:
            self.read[tp] = max(self.read[tp], positions[tp])
            note = msgspec.structs.replace(self.progress, read=self.read[tp], topic=topics[tp[0]].id)
            offset = resume[tp] if tp in resume and resume[tp] < self.next[tp] else positions[tp]
            commits[tp] = CommittedOffset(offset, msgspec.json.encode(note).decode())
        return commits

    def _awaits_backlogs(self, now: float) -> bool:
        """After an outage, agents reconnect one by one. Each gets as long for that as it may be silent."""
        progress = self.progress
        if self._hold_until:
            self._hold_until *= now < self._hold_until  # never prolonged, or a feed of rare bursts would never settle
        elif abs(progress.heard - progress.clock) < REAL_TIME and progress.heard:
            paused = time.time() - progress.heard > max(self._silent_after, PATIENCE * progress.pace) / 2
            self._hold_until = (now + self._silent_after) * paused
        return bool(self._hold_until)
