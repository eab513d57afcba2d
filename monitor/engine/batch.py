"""What a router hands to the scorers: samples, and the ticks of the stream's clock between them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.samples import Layout, Rows, Samples

TICK = np.dtype([("time", "f8"), ("before", "i8"), ("flags", "u1")], align=True)  # `before` is the row that it precedes
SET_BACK = 1  # the clock had been misled
GAP = 2  # the feed did not flow since the tick before
HELD = 4  # samples from before it are still awaited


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
    values: bytes  # each row's own; version 1 padded them to `width`
    ticks: bytes  # negated where the clock is set back, which was version 1's only flag
    before: bytes
    flags: bytes = b""
    others: tuple[int, ...] = ()


@dataclass(frozen=True)
class SampleBatch:
    samples: Samples
    ticks: NDArray[Any]
    feed: int = 0  # whose clock: 0 is the whole input's, and with keyed input each partition has its own
    others: tuple[int, ...] = ()  # with feed 0, the other feeds that exist. It takes over the hosts of all the rest.

    def take(self, rows: Rows) -> Self:
        """These rows, in order, and every tick, since the clock also runs for hosts that say nothing."""
        ticks = _at(self.ticks, rows.searchsorted(self.ticks["before"]))
        return replace(self, samples=self.samples.take(rows), ticks=ticks)

    def split(self, partitions: int) -> list[Self]:
        """By host."""
        homes = np.array([partition_of(each.host, partitions) for each in self.samples.layouts], np.int64)
        home = homes[self.samples.layout]
        return [self.take(np.flatnonzero(home == partition)) for partition in range(partitions)]

    def pack(self, max_bytes: int) -> Iterator[bytes]:
        """As records of at most `max_bytes`, unless one sample is larger."""
        samples = self.samples
        if 8 * _own(samples.layouts, samples.layout, samples.values.shape[1]).sum() < max_bytes or len(samples) < 2:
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
        time, values = (np.frombuffer(bytearray(raw), "<f8") for raw in (packed.time, packed.values))
        layout = np.frombuffer(packed.layout, "<i4").astype(np.int64)
        if len(values) != len(time) * packed.width:
            own, values = values, np.full((len(time), packed.width), np.nan)
            values[_own(layouts, layout, packed.width)] = own
        signed = np.frombuffer(packed.ticks, "<f8")
        ticks = np.empty(len(signed), TICK)
        ticks["time"], ticks["before"] = abs(signed), np.frombuffer(packed.before, "<i4")
        ticks["flags"] = np.frombuffer(packed.flags, np.uint8) if packed.flags else SET_BACK * (signed < 0)
        samples = Samples(layouts, layout, time, values.reshape(len(time), packed.width))
        return cls(samples, ticks, packed.feed, packed.others)

    @classmethod
    def join(cls, batches: Sequence[SampleBatch]) -> SampleBatch:
        """Consecutive batches of one feed."""
        starts = np.cumsum([0, *(len(batch.samples) for batch in batches[:-1])])
        ticks = [_at(batch.ticks, batch.ticks["before"] + start) for batch, start in zip(batches, starts, strict=True)]
        samples = Samples.join([batch.samples for batch in batches])
        return replace(batches[-1], samples=samples, ticks=np.concatenate(ticks, dtype=TICK))

    def _encode(self) -> bytes:
        samples, ticks = self.samples, self.ticks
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
            samples.values[:, :width][_own(samples.layouts, samples.layout, width)].astype("<f8").tobytes(),
            np.where(ticks["flags"] & SET_BACK, -ticks["time"], ticks["time"]).astype("<f8").tobytes(),
            ticks["before"].astype("<i4").tobytes(),
            ticks["flags"].tobytes(),
            self.others,
        )
        return msgspec.msgpack.encode(packed)

    def _halves(self) -> tuple[SampleBatch, SampleBatch]:
        middle = (len(self.samples) + len(self.ticks)) // 2
        count = int(np.searchsorted(self.ticks["before"] + np.arange(len(self.ticks)), middle))
        rows, later = middle - count, self.ticks[count:]
        return (
            replace(self, samples=self.samples.take(slice(rows)), ticks=self.ticks[:count]),
            replace(self, samples=self.samples.take(slice(rows, None)), ticks=_at(later, later["before"] - rows)),
        )


def _at(ticks: NDArray[Any], before: Rows) -> NDArray[Any]:
    moved = ticks.copy()
    moved["before"] = before
    return moved


def _own(layouts: Sequence[Layout], layout: Rows, width: int) -> NDArray[np.bool_]:
    """Which cells of the rows' values are not padding."""
    return np.arange(width) < np.array([len(each.metrics) for each in layouts], np.int64)[layout, None]
