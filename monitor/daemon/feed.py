"""Input partitions that share one clock: all of them, or with keyed input, each by itself."""

import math
import time
import zlib
from collections.abc import Collection, Mapping

import msgspec
import numpy as np

from monitor.config import Config
from monitor.daemon.stages.base import Progress
from monitor.engine.batch import SampleBatch
from monitor.engine.clock import StreamClock
from monitor.intake import Intake, Rejected
from monitor.kafka import Batch, CommittedOffset, TopicPartition
from monitor.samples import Samples

QUIET = 1.0  # seconds at its end without a record, after which a partition is not waited for
WITNESSES = 8


class Feed:
    def __init__(self, config: Config, commits: Mapping[TopicPartition, CommittedOffset | None]) -> None:
        topic, partition = min(commits)
        self.intake = Intake(config, list(commits))
        self.clock = StreamClock(zlib.crc32(topic.encode()) << 24 | partition if config.kafka.keyed else 0)
        notes = {tp: Progress.of(committed) for tp, committed in commits.items()}
        self.read = {tp: note.read for tp, note in notes.items()}
        self.progress = max(notes.values(), key=lambda note: note.heard)
        self.clock.advance(self.progress.clock)  # so that it notices if the scorers' clock has to be set back
        self.arrivals = dict.fromkeys(commits, time.monotonic())
        self._news = False  # whether it has got past what an earlier router read
        self._witnesses: dict[str, tuple[float, float]] = {}  # some hosts' latest time and interval

    def add(self, batch: Batch) -> list[Rejected]:
        """Returns the records that cannot be read, unless an earlier router has dealt with them."""
        read = self.read[batch.topic_partition]
        self.read[batch.topic_partition] = max(read, batch.offsets[-1] + 1)
        self._news |= batch.offsets[-1] >= read
        self.arrivals[batch.topic_partition] = time.monotonic()
        return [
            each for each in self.intake.add(batch.topic_partition, batch.offsets, batch.values) if each.offset >= read
        ]

    def take(self, at_end: Collection[TopicPartition]) -> SampleBatch | None:
        now = time.monotonic()
        at_end = {tp for tp in self.arrivals if tp in at_end}
        samples = self.intake.take({tp for tp in at_end if now - self.arrivals[tp] > QUIET}, at_end, now)
        if not len(samples):
            return None
        batch = self.clock.batch(samples)
        if self._news:
            self.progress = Progress(0, time.time(), self.clock.now, self._pace(samples))
        return batch

    def committed_offsets(self) -> dict[TopicPartition, CommittedOffset]:
        resume = self.intake.resume_offsets()
        notes = {tp: msgspec.structs.replace(self.progress, read=self.read[tp]) for tp in resume}
        return {tp: CommittedOffset(offset, msgspec.json.encode(notes[tp]).decode()) for tp, offset in resume.items()}

    def _pace(self, samples: Samples) -> float:
        """The shortest interval among a few hosts, so that an hourly feed is not given up after minutes."""
        witnesses = self._witnesses
        for index, layout in enumerate(samples.layouts):
            if layout.host in witnesses or len(witnesses) < WITNESSES:
                last, interval = witnesses.get(layout.host, (math.nan, math.inf))
                for at in samples.time[np.flatnonzero(samples.layout == index)[-2:]].tolist():
                    last, interval = at, at - last if at > last else interval
                witnesses[layout.host] = last, interval
        pace = min(interval for _, interval in witnesses.values())
        return pace if pace < math.inf else self.progress.pace
