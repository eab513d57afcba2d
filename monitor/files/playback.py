"""A file as the records to publish, each when it is due."""

import heapq
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, repeat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.config import Config
from monitor.files import read
from monitor.files.order import as_streamed, stream_time
from monitor.files.records import RecordFile, holds_records
from monitor.files.source import Source, Tally
from monitor.intake import native
from monitor.intake.reader import Reader
from monitor.intake.rows import Names
from monitor.kafka.base import Batch, TopicPartition
from monitor.samples import Floats, Rows, Samples


class Outgoing(NamedTuple):
    due: float  # on the data's clock; 0 until it has one
    value: bytes
    key: bytes | None
    topic_partition: TopicPartition | None = None  # its records must stay together, to keep their order


def records(paths: Sequence[Path], config: Config, tally: Tally) -> Iterator[Outgoing]:
    """One recording, or one file of an agent's records, goes as it is. All else becomes native samples."""
    source, *others = map(Source, paths)
    head = None if others else next(source.preview(), None)
    if head and holds_records(head) and not (file := RecordFile(source, config)).may_be_export:
        tally.size, reader = source.size, Reader(config, Names(), source.host)
        with file.partitions(source.blocks(tally), tally) as partitions:
            yield from heapq.merge(*(_as_they_are(each, reader) for each in partitions.values()), key=attrgetter("due"))
    else:
        yield from _as_native(read([source, *others], config, tally))


def at_speed(records: Iterable[Outgoing], speed: float) -> Iterator[Outgoing]:
    start = None
    for due, group in groupby(records, attrgetter("due")):
        if due:
            start = start or (due, time.monotonic())
            time.sleep(max(0, start[1] + (due - start[0]) / speed - time.monotonic()))
        yield from group


def _as_native(batches: Iterable[Samples]) -> Iterator[Outgoing]:
    for due, samples in as_streamed(batches):
        keys = [each.host.encode() for each in samples.layouts]
        yield from map(
            Outgoing, due.tolist(), native.encode(samples), map(keys.__getitem__, samples.layout.tolist()), strict=False
        )


def _as_they_are(batches: Iterable[Batch], reader: Reader) -> Iterator[Outgoing]:
    waiting = deque[tuple[bytes, bytes | None, TopicPartition]]()

    def times() -> Iterator[tuple[Rows, Floats]]:
        """A record that yields nothing is sent all the same, with its neighbour."""
        for tp, _, keys, values, *_ in batches:
            waiting.extend(zip(values, keys, repeat(tp)))
            if values and len(rows := reader.read(tp[0], values)[0]):
                rows = rows.take(rows["offset"].searchsorted(np.arange(len(values))), mode="clip")
                yield rows["host"], rows["time"]
            else:
                yield np.zeros(len(values), np.int64), np.zeros(len(values))

    for due in stream_time(times()):
        yield from (Outgoing(each, *waiting.popleft()) for each in due.tolist())
