"""Samples put in time order, in bounded memory.

A stream is never quite in order, and the engine must see its stray rows as it would live. So only an export, with
its newest row first or one host after another, is sorted; streams are merged without changing their own order.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.samples import Floats, Layout, Rows, Samples
lazy from monitor import snapshot
lazy from monitor.engine.clock import digests
lazy from monitor.engine.results import State
lazy from monitor.intake.arrival import Arrivals

RUN = 1 << 21  # numbers sorted in memory at once
FAN_IN = 16
_TILE = 32  # so many rows in a row ...
_SETBACK = 300.0  # ... that lie so many seconds back are not strays


class OrderProbe:
    """Tells an export from a stream."""

    def __init__(self) -> None:
        self._latest: dict[str, float] = {}
        self._steps = self._steps_back = 0  # between one host's rows
        self._changes = self._changes_back = 0  # from one host to another
        self._host: str | None = None
        self._untiled = np.empty(0)
        self._time = self._clock = -np.inf
        self.set_back = False

    def finds_export(self, batches: Iterable[Samples]) -> bool:
        for batch in batches:
            self.see(batch)
            if self.set_back:
                return True
        host_after_host = self._changes_back and self._changes == len(self._latest) - 1 and self._steps
        return bool(host_after_host or 5 * self._steps_back > self._steps)

    def see(self, samples: Samples) -> None:
        if not len(samples):
            return
        hosts, time = np.array([each.host for each in samples.layouts], object), samples.time
        names, number = np.unique(hosts, return_inverse=True)
        host = number[samples.layout]

        changed = np.append(names[host[0]] != self._host and self._host is not None, np.diff(host) != 0)
        self._changes += int(changed.sum())
        self._changes_back += int((np.diff(time, prepend=self._time)[changed] < 0).sum())
        self._host, self._time = names[host[-1]], time[-1]

        order = np.argsort(host, kind="stable")
        own, firsts = time[order], np.flatnonzero(np.diff(host[order], prepend=-1))
        present, steps = names[host[order[firsts]]].tolist(), np.diff(own, prepend=np.nan)
        steps[firsts] = own[firsts] - [self._latest.get(name, np.nan) for name in present]
        self._latest.update(zip(present, own[np.roll(firsts, -1) - 1].tolist(), strict=True))
        self._steps += int((abs(steps) > 0).sum())
        self._steps_back += int((steps < 0).sum())

        time = np.concatenate([self._untiled, time])
        whole = len(time) // _TILE * _TILE
        tiles, self._untiled = time[:whole].reshape(-1, _TILE), time[whole:]
        clock = np.maximum.accumulate(np.append(self._clock, tiles.min(1)))
        self._clock = clock[-1]
        self.set_back |= bool((tiles.max(1) < clock[:-1] - _SETBACK).any())


class Keyed(NamedTuple):
    """Samples with their places in the merged stream. Keys never fall."""

    key: Floats
    samples: Samples

    def take(self, rows: slice | np.ndarray) -> Keyed:
        return Keyed(self.key[rows], self.samples.take(rows))


def gather(batches: Iterable[Samples], rows: int, numbers: int) -> Iterator[Samples]:
    """Small batches joined, until they have that many rows or numbers."""
    held: list[Samples] = []
    count = width = 0
    for batch in filter(len, batches):
        held.append(batch)
        count, width = count + len(batch), max(width, batch.values.shape[1] + 3)
        if count >= rows or count * width >= numbers:
            yield Samples.join(held)
            held, count, width = [], 0, 0
    if held:
        yield Samples.join(held)


def ahead(batches: Iterator[Samples], numbers: int) -> tuple[list[Samples], bool]:
    """The first batches, until they have that many numbers, and whether they are all."""
    held = []
    for batch in batches:
        held.append(batch)
        if (numbers := numbers - batch.values.size - 2 * len(batch)) < 0:
            return held, False
    return held, True


def stream_time(batches: Iterable[tuple[Rows, Floats]]) -> Iterator[Floats]:
    """When rows with these hosts and times arrived, never falling: in an ordered stream, at their own times."""
    arrivals, latest = Arrivals(), 0.0
    for batch in itertools.chain(batches, [None]):
        if batch:
            arrivals.add(*batch)
        if len(due := arrivals.take(everything=batch is None)):
            due = np.maximum.accumulate(np.maximum(due, latest))
            latest = due[-1]
            yield due


def as_streamed(batches: Iterable[Samples]) -> Iterator[Keyed]:
    held: list[Samples] = []

    def times() -> Iterator[tuple[Rows, Floats]]:
        for batch in batches:
            held.append(batch)
            yield digests(batch), batch.time

    for key in stream_time(times()):
        joined = Samples.join(held)
        held[:] = [joined.take(slice(len(key), None))]
        yield Keyed(key, joined.take(slice(len(key))))


class Sorter:
    """A merge sort whose runs wait in a folder."""

    def __init__(self, folder: Path) -> None:
        self._paths = (folder / str(number) for number in itertools.count())

    def sort(self, batches: Iterable[Samples]) -> Iterator[Samples]:
        runs = (Keyed(run.time, run).take(np.argsort(run.time, kind="stable")) for run in gather(batches, RUN, RUN))
        yield from (keyed.samples for keyed in self.merge([self._spill([run]) for run in runs]))

    def merge(self, streams: list[Iterator[Keyed]]) -> Iterator[Keyed]:
        """Ties keep the order of the streams."""
        while len(streams) > FAN_IN:
            streams = [self._spill(_merge(streams[at : at + FAN_IN])) for at in range(0, len(streams), FAN_IN)]
        return _merge(streams)

    def _spill(self, stream: Iterable[Keyed]) -> Iterator[Keyed]:
        def pieces() -> Iterator[State]:
            for keyed in stream:
                rows = RUN // FAN_IN // (keyed.samples.values.shape[1] + 3) + 1
                for start in range(0, len(keyed.key), rows):
                    key, samples = keyed.take(slice(start, start + rows))
                    arrays = {name: each for name, each in vars(samples).items() if isinstance(each, np.ndarray)}
                    yield State(None, {"layouts": samples.layouts}, arrays | {"key": key})

        def restored() -> Iterator[Keyed]:
            for _, facts, arrays in snapshot.read(path):
                layouts = [
                    Layout(host, tuple(names), tuple(map(tuple, tags))) for host, names, tags in facts["layouts"]
                ]
                yield Keyed(arrays.pop("key"), Samples(layouts, **arrays))
            path.unlink()

        snapshot.write(path := next(self._paths), pieces())
        return restored()


def _merge(streams: list[Iterator[Keyed]]) -> Iterator[Keyed]:
    heads = {index: head for index, stream in enumerate(streams) if (head := next(stream, None))}
    while heads:
        # No stream can still bring a row that belongs before the end of this head
        horizon, first = min((head.key[-1], index) for index, head in heads.items())
        parts = []
        for index, head in list(heads.items()):
            if index == first:
                parts.append(head)
            elif count := int(np.searchsorted(head.key, horizon, "right" if index < first else "left")):
                parts.append(head.take(slice(count)))
                heads[index] = head.take(slice(count, None))
        joined = Keyed(np.concatenate([part.key for part in parts]), Samples.join([part.samples for part in parts]))
        yield joined.take(np.argsort(joined.key, kind="stable")) if len(parts) > 1 else joined
        if following := next(streams[first], None):
            heads[first] = following
        else:
            del heads[first]
