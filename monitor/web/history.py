"""Bounded chart history: sharp at the present and where incidents began, coarser with distance from those.

A row stands for one sample or for several in a row. It keeps their extremes, so no spike is ever lost.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.results import Trace, Verdict
from monitor.samples import Floats, Rows

Cells = NDArray[np.float32]

# A row's cells: these three, a score for each detector, then for each metric its -min, max, -low and high.
# The lower bounds are negated so that merging two rows is a maximum in every cell but the count.
COUNT, VERDICT, SCORE, DETECTORS = range(4)  # DETECTORS is where the detectors begin
INCIDENT = int(Verdict.INCIDENT)
MOST_ROWS = 2048
BUDGET = 4_500_000  # cells: 18 MB in memory, and less in a report


class Chart(NamedTuple):
    """A copy of one host's rows."""

    metrics: tuple[str, ...]
    detectors: tuple[str, ...]
    threshold: float
    time: Floats
    cells: Cells


@kernel(allocates=True)
def _thin(time: Floats, cells: Cells, size: int, goal: int, blur: float) -> tuple[int, float]:
    """Merge neighbours until at most `goal` rows are left. A row may span `blur` times its distance from a focus."""
    distance = np.empty(size)
    blur *= 0.9  # so that detail comes back after a troubled spell
    while size > goal:
        total = near = 0.0
        for row in range(size - 1, -1, -1):
            began = row > 0 and cells[row, VERDICT] == INCIDENT and cells[row - 1, VERDICT] != INCIDENT
            near = 0.0 if began else near + cells[row, COUNT]
            total += cells[row, COUNT]
            distance[row] = near
        kept, near = 0, total
        for row in range(1, size):
            near = min(near + cells[row, COUNT], distance[row])
            if cells[kept, COUNT] + cells[row, COUNT] <= blur * min(near, total / 4):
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
def _append(
    times: Floats, cells: Cells, sizes: Rows, blurs: Floats, newest: Floats, slots: Rows, time: Floats, rows: Cells
) -> None:
    depth = times.shape[1]
    for row in range(len(slots)):
        slot = slots[row]
        if time[row] <= newest[slot]:
            continue  # scored again, after a recovery
        size = sizes[slot]
        if size == depth:
            size, blurs[slot] = _thin(times[slot], cells[slot], size, depth - depth // 8, blurs[slot])
        newest[slot] = times[slot, size] = time[row]
        for cell in range(rows.shape[1]):
            cells[slot, size, cell] = rows[row, cell]
        sizes[slot] = size + 1


class _ChartGroup:
    """The rows of all hosts that have the same metrics and detectors. Each host has a slot."""

    def __init__(self, trace: Trace, depth: int) -> None:
        self.metrics, self.detectors = trace.metrics, trace.detectors
        self.columns = [
            *(("row", name) for name in ("count", "verdict", "score")),
            *(("detector", name) for name in self.detectors),
            *((bound, name) for name in self.metrics for bound in ("min", "max", "low", "high")),
        ]
        self.slots: dict[str, int] = {}
        self.free: list[int] = []
        self.time = np.zeros((0, depth))
        self.cells = np.zeros((0, depth, len(self.columns)), np.float32)
        self.size = np.zeros(0, np.int64)
        self.blur, self.newest, self.threshold = np.zeros(0), np.zeros(0), np.zeros(0)

    def reserve(self, hosts: int) -> None:
        if hosts > len(self.free):
            old = len(self.size)
            new = old + max(hosts - len(self.free), old // 16)
            for array in (self.time, self.cells, self.size, self.blur, self.newest, self.threshold):
                array.resize((new, *array.shape[1:]), refcheck=False)  # in place: a copy would double the peak
            self.free.extend(range(old, new))

    def admit(self, host: str, before: _ChartGroup | None) -> None:
        """Give the host a slot, with what still applies of its rows on another chart group."""
        slot = self.slots[host] = self.free.pop()
        self.size[slot], self.blur[slot], self.newest[slot] = 0, 0.002, -1
        if before:
            old = before.release(host)
            self.size[slot], self.newest[slot] = before.size[old], before.newest[old]
            self.time[slot], self.cells[slot] = before.time[old], np.nan
            known = {name: column for column, name in enumerate(before.columns)}
            for column, name in enumerate(self.columns):
                if name in known:
                    self.cells[slot, :, column] = before.cells[old, :, known[name]]

    def release(self, host: str) -> int:
        self.free.append(self.slots.pop(host))
        return self.free[-1]

    def shrink(self, depth: int) -> None:
        for slot in np.flatnonzero(self.size > depth):
            self.size[slot], self.blur[slot] = _thin(
                self.time[slot], self.cells[slot], self.size[slot], depth, self.blur[slot]
            )
        self.time, self.cells = self.time[:, :depth].copy(), self.cells[:, :depth].copy()

    def append(self, slots: Rows, trace: Trace) -> None:
        rows = np.empty((len(slots), len(self.columns)), np.float32)
        first = DETECTORS + len(self.detectors)
        with np.errstate(over="ignore"):  # an absurd value becomes infinite, and charts leave it out
            rows[:, COUNT], rows[:, VERDICT], rows[:, SCORE] = 1, trace.verdict, trace.score
            rows[:, DETECTORS:first] = trace.detector_scores
            for offset, bound in enumerate((-trace.value, trace.value, -trace.low, trace.high)):
                rows[:, first + offset :: 4] = bound
        self.threshold[slots] = trace.threshold
        time = np.array(trace.time)  # contiguous and writable, so that one compiled signature serves
        _append(self.time, self.cells, self.size, self.blur, self.newest, slots, time, rows)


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
        key = (trace.metrics, trace.detectors)
        group = self._groups.get(key) or self._groups.setdefault(key, _ChartGroup(trace, self._depth))
        present = np.flatnonzero(np.bincount(trace.host))
        names = list(map(trace.hosts.__getitem__, present.tolist()))
        found = list(map(group.slots.get, names))
        if None in found:
            self._admit(group, [name for name in names if name not in group.slots])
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

    def forget(self, hosts: Collection[str]) -> None:
        for host in hosts:
            self._homes.pop(host).release(host)
        self._groups = {key: group for key, group in self._groups.items() if group.slots}

    def _admit(self, group: _ChartGroup, hosts: list[str]) -> None:
        if self._depth > self._least_rows:
            width = sum(len(each.slots) * len(each.columns) for each in self._groups.values())
            while self._depth > self._least_rows and (width + len(hosts) * len(group.columns)) * self._depth > BUDGET:
                self._depth //= 2
                for each in self._groups.values():
                    each.shrink(self._depth)
        group.reserve(len(hosts))
        for host in hosts:
            before = self._homes.get(host)
            group.admit(host, before)
            self._homes[host] = group
            if before and not before.slots:
                del self._groups[before.metrics, before.detectors]


def warm_up() -> None:
    """Compile or load the kernels now, and not in the middle of scoring."""
    none, numbers, table = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, DETECTORS), np.float32)
    _append(np.zeros((0, 1)), table[:, None], none, numbers, numbers, none, numbers, table)
