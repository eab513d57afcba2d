"""What a router hands to the scorers: samples, and the ticks of the stream's clock between them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from monitor.samples import Floats, Layout, Rows, Samples


def partition_of(host: str, partitions: int) -> int:
    return zlib.crc32(host.encode()) % partitions


class _Packed(msgspec.Struct, array_like=True):
    feed: int
    shapes: list[tuple[tuple[str, ...], tuple[tuple[str, str], ...]]]  # metrics and labels, which hosts share
    hosts: list[str]
    shape: list[int]
    width: int
    layout: bytes
    time: bytes
    values: bytes
    ticks: bytes
    before: bytes


@dataclass(frozen=True)
class SampleBatch:
    samples: Samples
    ticks: Floats  # negated where the clock was misled and is being set back
    before: Rows  # the row that each tick precedes
    feed: int = 0

    def split(self, partitions: int) -> list[Self]:
        """By host. Each piece keeps every tick, since the clock also runs for hosts that say nothing."""
        homes = np.array([partition_of(each.host, partitions) for each in self.samples.layouts], np.int64)
        home = homes[self.samples.layout]
        pieces = [np.flatnonzero(home == partition) for partition in range(partitions)]
        return [
            replace(self, samples=self.samples.take(rows), before=rows.searchsorted(self.before)) for rows in pieces
        ]

    def pack(self, max_bytes: int) -> Iterator[bytes]:
        """As records of at most `max_bytes`, unless one sample is larger."""
        samples = self.samples
        if samples.values.nbytes < max_bytes or len(samples) < 2:
            record = self._encode()
            if len(record) <= max_bytes or len(samples) + len(self.ticks) < 2:
                yield record
                return
        for half in self._halves():
            yield from half.pack(max_bytes)

    @classmethod
    def unpack(cls, record: bytes) -> Self:
        packed = msgspec.msgpack.decode(record, type=_Packed)
        layouts = [Layout(host, *packed.shapes[shape]) for host, shape in zip(packed.hosts, packed.shape, strict=True)]
        time, values, ticks = (
            np.frombuffer(bytearray(raw), "<f8") for raw in (packed.time, packed.values, packed.ticks)
        )
        layout, before = (np.frombuffer(raw, "<i4").astype(np.int64) for raw in (packed.layout, packed.before))
        return cls(Samples(layouts, layout, time, values.reshape(len(time), packed.width)), ticks, before, packed.feed)

    @classmethod
    def join(cls, batches: Sequence[SampleBatch]) -> SampleBatch:
        """Consecutive batches of one feed."""
        starts = np.cumsum([0, *(len(batch.samples) for batch in batches[:-1])])
        return cls(
            Samples.join([batch.samples for batch in batches]),
            np.concatenate([batch.ticks for batch in batches]),
            np.concatenate([batch.before + start for batch, start in zip(batches, starts, strict=True)]),
            batches[0].feed,
        )

    def _encode(self) -> bytes:
        samples = self.samples
        shapes: dict[tuple[tuple[str, ...], tuple[tuple[str, str], ...]], int] = {}
        shape = [shapes.setdefault(each[1:], len(shapes)) for each in samples.layouts]
        width = max((len(metrics) for metrics, _ in shapes), default=0)
        packed = _Packed(
            self.feed,
            list(shapes),
            [each.host for each in samples.layouts],
            shape,
            width,
            samples.layout.astype("<i4").tobytes(),
            samples.time.astype("<f8").tobytes(),
            samples.values[:, :width].astype("<f8").tobytes(),
            self.ticks.astype("<f8").tobytes(),
            self.before.astype("<i4").tobytes(),
        )
        return msgspec.msgpack.encode(packed)

    def _halves(self) -> tuple[SampleBatch, SampleBatch]:
        middle = (len(self.samples) + len(self.ticks)) // 2
        ticks = int(np.searchsorted(self.before + np.arange(len(self.ticks)), middle))
        rows = middle - ticks
        return (
            SampleBatch(self.samples.take(slice(rows)), self.ticks[:ticks], self.before[:ticks], self.feed),
            SampleBatch(
                self.samples.take(slice(rows, None)), self.ticks[ticks:], self.before[ticks:] - rows, self.feed
            ),
        )
