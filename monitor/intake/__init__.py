"""Record bytes in; samples out, decoded, assembled and in order. It does no I/O and reads no clock."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from monitor.config import Config
from monitor.intake.merge import Mask, PartitionQueue, in_order, waited
from monitor.intake.reader import Format, Reader, Unreadable
from monitor.intake.rows import SAMPLE, Names, Table, join, resized
from monitor.samples import Samples
lazy from monitor.intake.assemble import Assembler

TopicPartition = tuple[str, int]

BUDGET = 128 << 20  # bytes of waiting rows beyond which partitions are paused; at twice that, rows go out regardless
BATCH = 4 << 20  # in a backlog, sorting waits for at least this many bytes of new rows
SETTLE = 1.0  # seconds for a producer's writes to different partitions to catch up with each other


class Rejected(NamedTuple):
    topic_partition: TopicPartition
    offset: int
    value: bytes
    reason: str  # short and stable, for a metric's label
    detail: str


class Intake:
    def __init__(self, config: Config, partitions: Iterable[TopicPartition], host: str = "") -> None:
        """`host` is for native samples that name none."""
        self.dropped: Counter[str] = Counter()  # points, by reason
        self._lateness = config.input.lateness
        self._names = Names()
        self._reader = Reader(config, self._names, host)
        self._assembler: Assembler | None = None
        self._numbers: dict[TopicPartition, int] = {}
        self._queues: dict[TopicPartition, PartitionQueue] = {}
        self._next: dict[TopicPartition, int] = {}
        self._samples = self._points = join([])
        self._unsorted = 0  # bytes
        self._idle: set[TopicPartition] = set()
        self._ahead: set[TopicPartition] = set()
        self._stamped = -np.inf
        self.expect(partitions)

    @property
    def records(self) -> Counter[Format]:
        return self._reader.records

    @property
    def ignored(self) -> int:
        """How many records were sound, but held nothing that a mapping uses."""
        return self._reader.ignored

    @property
    def waiting(self) -> bool:
        """Whether a later `take` may give samples even if no record is added."""
        return bool(len(self._samples) or len(self._points)) or any(queue.held for queue in self._queues.values())

    def expect(self, partitions: Iterable[TopicPartition]) -> None:
        for tp in partitions:
            if tp not in self._queues:
                self._numbers[tp], self._queues[tp] = len(self._queues), PartitionQueue()

    def add(self, tp: TopicPartition, offsets: Sequence[int], values: Sequence[bytes | None]) -> list[Rejected]:
        """A partition's next records. The good parts of a rejected record still count."""
        if not len(values):
            return []
        self.expect([tp])
        self._names.tidy(self._held)
        rows, problems = self._reader.read(tp[0], values)
        self._next[tp] = int(offsets[-1]) + 1
        if len(rows):
            rows["partition"] = self._numbers[tp]
            rows["offset"] = np.array(offsets)[rows["offset"]]
            self._queues[tp].held.append(rows)
            self._unsorted += rows.nbytes
            if self._assembler is None and rows["rank"].max() > SAMPLE:
                self._assembler = Assembler(self._reader.plan, self._names, self.dropped)
        return [Rejected(tp, int(offsets[at]), values[at] or b"", *problems[at]) for at in sorted(problems)]

    def take(
        self, idle: Collection[TopicPartition] = (), at_end: Collection[TopicPartition] = (), now: float = 0.0
    ) -> Samples:
        """What is now known to be in order.

        idle: partitions that have nothing to give, and are not waited for.
        at_end: partitions that are read to their end at this moment, though they may be busy.
        now: a steady clock's seconds. While all partitions are at their end, rows wait by it, not by their timestamps.
        """
        if self._assembler is None and len(self._queues) == 1:
            (queue,) = self._queues.values()
            rows, queue.held, self._unsorted = join(queue.held), [], 0
            return self._names.samples(rows)
        quiet = {*idle, *at_end} if self._ahead else set(idle)  # no paused partition waits for one that has no backlog
        live = now >= self._stamped + SETTLE and self._queues.keys() <= set(at_end)
        # Waiting for as many new rows as there are old ones keeps the cost of sorting them again in proportion.
        enough = min(max(BATCH, sum(rows.nbytes for rows in self._pools())), BUDGET // 2)
        news = quiet != self._idle or (self._unsorted and quiet >= self._queues.keys())
        if not (live or news or self._unsorted >= enough):
            return Samples.of([])
        self._idle = quiet
        return self._release(quiet, now if live else None)

    def flush(self) -> Samples:
        """Everything, at the end of the input."""
        if self._assembler is None and len(self._queues) == 1:
            return self.take()
        return self._release(set(self._queues), None, everything=True)

    def ahead(self) -> set[TopicPartition]:
        """The partitions to pause until the others have caught up with them."""
        return set(self._ahead)

    def resume_offsets(self) -> dict[TopicPartition, int]:
        """Reading again from here repeats some samples, perhaps in part, and then gives the very same later ones."""
        lowest = np.array([self._next.get(tp, 0) for tp in self._numbers], np.int64)
        waiting = [rows for queue in self._queues.values() for rows in queue.held]
        for rows in (self._samples, self._points, *waiting, self._assembler.needed() if self._assembler else join([])):
            np.minimum.at(lowest, rows["partition"], rows["offset"])
        return {tp: int(lowest[self._numbers[tp]]) for tp in self._next}

    def _pools(self) -> list[Table]:
        return [self._samples, self._points, *([self._assembler.history] if self._assembler else [])]

    def _held(self) -> list[Table]:
        return [*self._pools(), *(rows for queue in self._queues.values() for rows in queue.held)]

    def _release(self, idle: set[TopicPartition], now: float | None, everything: bool = False) -> Samples:
        self._gather(idle, now)
        busy = [queue.watermark for tp, queue in self._queues.items() if tp not in idle]
        slowest = min(busy) if busy else max((queue.watermark for queue in self._queues.values()), default=-np.inf)
        passed = slowest - self._lateness

        def ready(rows: Table, wait: float) -> Mask:
            due = max(passed, np.median(rows["due"])) if rows.nbytes > 2 * BUDGET else passed
            return (rows["due"] <= due) | waited(rows, -np.inf if now is None else now - wait, 2 * SETTLE) | everything

        samples, self._samples = in_order(self._samples, ready(self._samples, SETTLE) | (not busy))
        if self._assembler and (ripe := ready(self._points, max(SETTLE, self._lateness))).any():
            assembled, self._points = self._assembler.close(self._points, ripe, passed)
            samples = join([samples, assembled])

        held = np.zeros(len(self._queues))
        for rows in (self._samples, self._points):
            held += np.bincount(rows["partition"], minlength=len(held)) * rows.itemsize
        self._ahead = {
            tp
            for (tp, queue), size in zip(self._queues.items(), held, strict=True)
            if size > BUDGET / len(held) and queue.watermark > slowest and tp not in idle
        }
        return self._names.samples(samples.take(np.lexsort((samples["host"], samples["due"]))))

    def _gather(self, idle: set[TopicPartition], now: float | None) -> None:
        """Moves new rows into the two pools."""
        samples, points = [self._samples], [self._points]
        for tp, queue in self._queues.items():
            crowded = sum(rows.nbytes for rows in queue.held) > BUDGET
            rows = queue.take(everything=now is not None or tp in idle or crowded)
            whole = rows["rank"] == SAMPLE
            samples.append(rows if whole.all() else rows[whole])
            points.append(resized(rows[~whole] if whole.any() else rows, 1))
        self._samples, self._points, self._unsorted = join(samples), join(points), 0
        if now is not None:
            self._stamped = now
            for rows in (self._samples, self._points):
                rows["seen"] = np.minimum(rows["seen"], now)


def recognise(records: Iterable[bytes], config: Config) -> Iterator[str]:
    """The name of each readable record's format."""
    reader = Reader(config, Names())
    for record in records:
        with suppress(Unreadable):
            yield reader.pieces(record)[0][0].name


def warm_up() -> None:
    """Compiles or loads the kernels of assembly."""
    intake = Intake(Config(), [])
    intake.add(("", 0), [0], [b"system,host=a load1=1 1"])
    intake.flush()
