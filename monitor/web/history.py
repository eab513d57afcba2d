"""Bounded chart history: sharp at the present and where incidents began, coarser with distance from those.

A row stands for one sample or for several in a row. It keeps their extremes, so no spike is ever lost.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.results import State, Trace, Verdict
from monitor.samples import Floats, Rows

Cells = NDArray[np.float32]

# A row's cells: these four, a score for each detector, then for each metric its -min, max, -low and high.
# The lower bounds are negated so that merging two rows is a maximum in every cell from the verdict on.
COUNT, SPAN, VERDICT, SCORE, DETECTORS = range(5)  # SPAN is from its first sample to its last; DETECTORS begin here
INCIDENT = int(Verdict.INCIDENT)
MOST_ROWS = 2048
SHARP = 80  # the latest rows, or half of all if that is fewer, are never merged
FIRST_BLUR = 0.002
BUDGET = 4_500_000  # cells: 18 MB in memory, and less in a report


class Chart(NamedTuple):
    """A copy of one host's rows."""

    metrics: tuple[str, ...]
    detectors: tuple[str, ...]
    threshold: float
    time: Floats
    cells: Cells

    @classmethod
    def of(cls, state: State) -> Self:
        metrics, detectors, threshold = state.facts["chart"]
        return cls(tuple(metrics), tuple(detectors), threshold, state.arrays["time"], state.arrays["cells"])

    def state(self, name: str) -> State:
        return State(name, {"chart": self[:3]}, {"time": self.time, "cells": self.cells})

    @property
    def last(self) -> Floats:
        """The time of each row's last sample."""
        return self.time + self.cells[:, SPAN]

    def after(self, time: float) -> Self:
        """The rows that hold later samples. One that also holds earlier ones is cut short."""
        later = self.last - time > 1e-6 * self.cells[:, SPAN]  # which has only seven digits
        start, cells = np.maximum(self.time[later], time + 1e-3), self.cells[later]
        cells[:, SPAN] = np.maximum(self.last[later] - start, 0)
        return self._replace(time=start, cells=cells)

    def until(self, time: float) -> Self:
        """The rows that begin by then."""
        return self._replace(time=self.time[earlier := self.time <= time + 1e-5], cells=self.cells[earlier])

    def thinned(self, rows: int) -> Self:
        time, cells = self.time.copy(), self.cells.copy()
        size, _ = _thin(time, cells, len(time), rows, FIRST_BLUR)
        return self._replace(time=time[:size], cells=cells[:size])

    def cells_for(self, metrics: Sequence[str], detectors: Sequence[str]) -> Cells:
        """With other columns. Those that it lacks are missing."""
        own = {name: column for column, name in enumerate(_columns(self.metrics, self.detectors))}
        padded = np.pad(self.cells, ((0, 0), (0, 1)), constant_values=np.nan)
        return np.ascontiguousarray(padded[:, [own.get(name, -1) for name in _columns(metrics, detectors)]])


def _columns(metrics: Sequence[str], detectors: Sequence[str]) -> list[tuple[str, str]]:
    return [
        *(("row", name) for name in ("count", "span", "verdict", "score")),
        *(("detector", name) for name in detectors),
        *((bound, name) for name in metrics for bound in ("min", "max", "low", "high")),
    ]


def joined(charts: Sequence[Chart]) -> Chart:
    """One after another, with the metrics of them all."""
    metrics, last = tuple(dict.fromkeys(name for chart in charts for name in chart.metrics)), charts[-1]
    cells = np.concatenate([chart.cells_for(metrics, last.detectors) for chart in charts])
    return last._replace(metrics=metrics, time=np.concatenate([chart.time for chart in charts]), cells=cells)


@kernel(allocates=True)
def _thin(time: Floats, cells: Cells, size: int, goal: int, blur: float) -> tuple[int, float]:
    """Merge neighbours until at most `goal` rows are left. A row may span `blur` times its distance from a focus."""
    distance = np.empty(size)
    blur *= 0.9  # so that detail comes back after a troubled spell
    while size > goal:
        total = near = 0.0
        for row in range(size - 1, -1, -1):
            began = cells[row, VERDICT] == INCIDENT and (row == 0 or cells[row - 1, VERDICT] != INCIDENT)
            near = 0.0 if began else near + cells[row, COUNT]
            total += cells[row, COUNT]
            distance[row] = near
        kept, near, sharp = 0, distance[0], size - min(SHARP, goal // 2)
        for row in range(1, size):
            near = min(near + cells[row, COUNT], distance[row])
            if row < sharp and cells[kept, COUNT] + cells[row, COUNT] <= blur * min(near, total / 4):
                cells[kept, SPAN] = time[row] + cells[row, SPAN] - time[kept]
                cells[kept, COUNT] += cells[row, COUNT]
                for cell in range(VERDICT, cells.shape[1]):
                    cells[kept, cell] = np.fmax(cells[kept, cell], cells[row, cell])
            else:
                kept += 1
                time[kept] = time[row]
                for cell in range(cells.shape[1]):
                    cells[kept, cell] = cells[row, cell]
        size = kept + 1
        if size > goal:
            blur *= 1.25
    return size, blur


@kernel(allocates=True)
def _append(times: Floats, cells: Cells, sizes: Rows, blurs: Floats, slots: Rows, time: Floats, rows: Cells) -> None:
    depth = times.shape[1]
    for row in range(len(slots)):
        slot = slots[row]
        size = sizes[slot]
        while size and times[slot, size - 1] + cells[slot, size - 1, SPAN] >= time[row]:
            size -= 1  # it is scored again after a recovery, or the host's clock was wrong
        if size == depth:
            size, blurs[slot] = _thin(times[slot], cells[slot], size, depth - depth // 8, blurs[slot])
        times[slot, size] = time[row]
        for cell in range(rows.shape[1]):
            cells[slot, size, cell] = rows[row, cell]
        sizes[slot] = size + 1


class _ChartGroup:
    """The rows of all hosts that have the same metrics and detectors. Each host has a slot."""

    def __init__(self, metrics: tuple[str, ...], detectors: tuple[str, ...], depth: int) -> None:
        self.metrics, self.detectors, self.width = metrics, detectors, len(_columns(metrics, detectors))
        self.slots: dict[str, int] = {}
        self.free: list[int] = []
        self.time = np.zeros((0, depth))
        self.cells = np.zeros((0, depth, self.width), np.float32)
        self.size = np.zeros(0, np.int64)
        self.blur, self.threshold = np.zeros(0), np.zeros(0)

    def reserve(self, hosts: int) -> None:
        if hosts > len(self.free):
            old = len(self.size)
            new = old + max(hosts - len(self.free), old // 16)
            for array in (self.time, self.cells, self.size, self.blur, self.threshold):
                array.resize((new, *array.shape[1:]), refcheck=False)  # in place: a copy would double the peak
            self.free.extend(range(old, new))

    def put(self, host: str, chart: Chart | None) -> None:
        """Give the host a slot, with what still applies of these rows."""
        slot = self.slots[host] = self.free.pop()
        self.size[slot], self.blur[slot] = 0, FIRST_BLUR
        if chart:
            chart = chart.thinned(self.time.shape[1])
            size = self.size[slot] = len(chart.time)
            self.time[slot, :size], self.cells[slot, :size] = chart.time, chart.cells_for(self.metrics, self.detectors)
            self.threshold[slot] = chart.threshold

    def shrink(self, depth: int) -> None:
        for slot in np.flatnonzero(self.size > depth):
            self.size[slot], self.blur[slot] = _thin(
                self.time[slot], self.cells[slot], self.size[slot], depth, self.blur[slot]
            )
        self.time, self.cells = self.time[:, :depth].copy(), self.cells[:, :depth].copy()

    def append(self, slots: Rows, trace: Trace) -> None:
        rows = np.empty((len(slots), self.width), np.float32)
        first = DETECTORS + len(self.detectors)
        with np.errstate(over="ignore"):  # an absurd value becomes infinite, and charts leave it out
            rows[:, COUNT], rows[:, SPAN], rows[:, VERDICT], rows[:, SCORE] = 1, 0, trace.verdict, trace.score
            rows[:, DETECTORS:first] = trace.detector_scores
            for offset, bound in enumerate((-trace.value, trace.value, -trace.low, trace.high)):
                rows[:, first + offset :: 4] = bound
        self.threshold[slots] = trace.threshold
        time = np.array(trace.time)  # contiguous and writable, so that one compiled signature serves
        _append(self.time, self.cells, self.size, self.blur, slots, time, rows)


class History:
    """Hosts share one budget of memory, so a small fleet keeps more rows each. None keeps fewer than `least_rows`."""

    def __init__(self, least_rows: int) -> None:
        self._least_rows, self._depth = least_rows, MOST_ROWS
        self._groups: dict[Any, _ChartGroup] = {}
        self._homes: dict[str, _ChartGroup] = {}

    @property
    def hosts(self) -> Collection[str]:
        return self._homes.keys()

    @property
    def nbytes(self) -> int:
        return sum(group.time.nbytes + group.cells.nbytes for group in self._groups.values())

    def record(self, trace: Trace) -> None:
        if not len(trace.host):
            return
        group = self._group(trace.metrics, trace.detectors)
        present = np.flatnonzero(np.bincount(trace.host))
        names = list(map(trace.hosts.__getitem__, present.tolist()))
        found = list(map(group.slots.get, names))
        if None in found:
            self._admit(group, {name: self.chart(name) for name in names if name not in group.slots})
            found = list(map(group.slots.get, names))
        slots = np.empty(present[-1] + 1, np.int64)
        slots[present] = found
        group.append(slots[trace.host], trace)

    def chart(self, host: str) -> Chart | None:
        if not (group := self._homes.get(host)):
            return None
        slot = group.slots[host]
        rows = slice(group.size[slot])
        time, cells = group.time[slot, rows].copy(), group.cells[slot, rows].copy()
        return Chart(group.metrics, group.detectors, float(group.threshold[slot]), time, cells)

    def load(self, host: str, chart: Chart) -> None:
        self.forget([host] if host in self._homes else [])
        self._admit(self._group(chart.metrics, chart.detectors), {host: chart})

    def forget(self, hosts: Collection[str]) -> None:
        for host in hosts:
            group = self._homes.pop(host)
            group.free.append(group.slots.pop(host))
            if not group.slots:
                del self._groups[group.metrics, group.detectors]

    def _group(self, metrics: tuple[str, ...], detectors: tuple[str, ...]) -> _ChartGroup:
        if (key := (metrics, detectors)) not in self._groups:
            self._groups[key] = _ChartGroup(metrics, detectors, self._depth)
        return self._groups[key]

    def _admit(self, group: _ChartGroup, charts: dict[str, Chart | None]) -> None:
        self.forget([host for host in charts if host in self._homes])
        if self._depth > self._least_rows:
            width = sum(len(each.slots) * each.width for each in self._groups.values())
            while self._depth > self._least_rows and (width + len(charts) * group.width) * self._depth > BUDGET:
                self._depth //= 2
                for each in self._groups.values():
                    each.shrink(self._depth)
        group.reserve(len(charts))
        for host, chart in charts.items():
            group.put(host, chart)
            self._homes[host] = group


def warm_up() -> None:
    """Compile or load the kernels now, and not in the middle of scoring."""
    none, numbers, table = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, DETECTORS), np.float32)
    _append(np.zeros((0, 1)), table[:, None], none, numbers, none, numbers, table)
    Chart((), (), 1.0, numbers, table).thinned(1)
