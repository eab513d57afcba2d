"""Points into samples.

A sample depends only on the points near it in time: not on a grid, and not on where reading began. So the last few
points of each series are all the state there is, and reading them again rebuilds it.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.engine import counters
from monitor.intake import metrics, ticks
from monitor.intake.mapping import REPLICA_BITS, SERIES_BITS, Plan
from monitor.intake.merge import Mask
from monitor.intake.metrics import Readings
from monitor.intake.rows import COUNTER, DELTA, RATE_OR_COUNTER, Memo, Names, Table, join, table
from monitor.samples import Floats, Layout, Rows

MAX_POINTS = 3_000_000  # remembered, three for each series
_KEPT = 3  # a point's rate needs the one before, and whether to trust that needs the one before that

_COMBINE = {"sum": ticks.SUM, "mean": ticks.MEAN, "max": ticks.MAX, "min": ticks.MIN}


class Assembler:
    def __init__(self, plan: Plan, names: Names, dropped: Counter[str]) -> None:
        self._plan, self._names, self._dropped = plan, names, dropped
        self._combine = np.array([_COMBINE[each.combine] for each in plan.columns], np.int64)
        self._max_rate = np.array([each.max_rate or np.inf for each in plan.columns])
        self._by_part = np.array([bool(each.each) for each in plan.columns])
        self._heads: Memo[tuple[int, bytes, bytes], bytes] = Memo(self._head, names)
        self._clock = -np.inf
        self.history = join([])

    def needed(self) -> Table:
        """The closed points that later samples may depend on. A series that has stopped holds nothing back for long."""
        return self.history[self.history["needed_until"] >= self._clock]

    def close(self, waiting: Table, ripe: Mask, clock: float) -> tuple[Table, Table]:
        """The samples of the ticks that are ripe, and the points that still wait."""
        self._clock = clock
        old = len(self.history)
        rows, ripe = join([self.history, waiting]), np.concatenate([np.zeros(old, bool), ripe])
        host, time = ticks.numbered(rows["host"].copy()), rows["time"].copy()
        behind = _latest(host, time, ripe) - time
        near = np.flatnonzero(behind >= -ticks.MAX_SPREAD)
        near = near[np.argsort(time[near], kind="stable")]

        points, host, time, was_closed = rows.take(near), host[near], time[near], near < old
        rank = points["rank"].copy()
        series = ticks.numbered(points["host"] * 1_000_003 + rank)
        before, after, step = ticks.link(series, time)
        # A ripe point closes its host's earlier ones, but a stray timestamp must not close them all.
        steady, ripe, behind = ~np.isnan(step), ripe[near], behind[near]
        closing = ripe | ((behind >= 0) & (behind <= ticks.MAX_GAP)) | (time <= _latest(host, time, ripe & steady))
        closing &= ~was_closed
        late = closing & (time <= _latest(host, time, was_closed & steady & (points["needed_until"] >= clock)))
        self._dropped["late"] += int(np.count_nonzero(late & (before != np.arange(len(time)))))

        beats = np.flatnonzero(ticks.beats(host, rank, time, step, before) & closing & ~late)
        beats = beats[np.argsort(host[beats], kind="stable")]
        firsts = np.flatnonzero(before < 0)
        firsts = firsts[np.argsort(rank[firsts])]  # so that sums do not depend on the order of arrival
        column, original = rank >> SERIES_BITS, rank >> REPLICA_BITS
        value = self._rates(points, host, series, column, before, step)

        hosts = np.arange(host.max() + 2)

        def read(firsts: Rows, sample: Rows, part: Rows | int = -1) -> Readings:
            used, place = np.unique(column[firsts], return_inverse=True)
            at = beats[sample]
            starts, combine = np.searchsorted(host[at], hosts), self._combine[used]
            filled = ticks.fill(firsts, place, original, host, time, step, value, after, combine, starts, time[at])
            return Readings(dict(zip(used.tolist(), filled, strict=True)), sample, part)

        parted = self._by_part[column[firsts]]
        whole = read(firsts[~parted], np.arange(len(beats)))
        turns = self._parts(points["layout"], firsts[parted], host, series, time, step, beats)
        readings = chain([whole], starmap(read, turns))
        samples = self._samples(points[beats], *metrics.evaluate(self._plan.metrics, readings, len(beats)))

        closed = was_closed | closing
        untouched = np.ones(len(rows), bool)
        untouched[near[closed]] = False
        self._remember(rows[:old][untouched[:old]], points, closed, series, before, after, step)
        return samples, rows[old:][untouched[old:]]

    def _rates(self, points: Table, host: Rows, series: Rows, column: Rows, before: Rows, step: Floats) -> Floats:
        """The first point after a break has no rate."""
        value, kind = points["values"][:, 0].copy(), points["kind"].copy()
        if (unsure := kind == RATE_OR_COUNTER).any():
            kind[unsure & (_latest(host, value, unsure & (value > self._max_rate[column])) > 0)] = COUNTER
        counted = np.flatnonzero((kind == COUNTER) & (before != np.arange(len(points))))
        counts, state = value[counted, None], np.zeros((series.max() + 1, 1), counters.COUNTER)
        counters.to_rates(state, np.zeros(1, np.int64), series[counted], points["time"][counted], counts)
        value[counted] = np.where(np.isnan(step[counted]), np.nan, counts[:, 0])
        with np.errstate(over="ignore"):
            return np.where(kind == DELTA, value / step, value)

    def _parts(
        self, layout: Rows, firsts: Rows, host: Rows, series: Rows, time: Floats, step: Floats, beats: Rows
    ) -> Iterator[tuple[Rows, Rows, Rows]]:
        """Every host's first part, then its second, and so on: its series, the samples in its time, and its layout."""
        if not len(firsts):
            return
        layouts, one, part = np.unique(layout[firsts], return_index=True, return_inverse=True)
        owner, names = host[firsts[one]], list(map(self._part, layouts.tolist()))
        order = np.array(sorted(range(len(names)), key=lambda each: metrics.preference(names[each])))
        order, turn = order[np.argsort(owner[order], kind="stable")], np.empty(len(names), np.int64)
        turn[order] = np.arange(len(order)) - owner[order].searchsorted(owner[order])

        begin, end = ticks.window(time, step)
        until, bounds = np.full(series.max() + 1, -np.inf), np.full((2, len(names)), [[np.inf], [-np.inf]])
        np.maximum.at(until, series, end)
        np.minimum.at(bounds[0], part, begin[firsts])
        np.maximum.at(bounds[1], part, until[series[firsts]])
        # Complex numbers sort as pairs do.
        first, stop = (host[beats] + 1j * time[beats]).searchsorted(owner + 1j * bounds)

        for own, chosen in zip(_grouped(turn[order], order), _grouped(turn[part], firsts), strict=True):
            counts = stop[own] - first[own]
            sample = np.repeat(stop[own] - np.cumsum(counts), counts) + np.arange(counts.sum())
            yield chosen, sample, np.repeat(layouts[own], counts)

    def _part(self, layout: int) -> str:
        return self._names.layouts[layout].metrics[0] if layout >= 0 else ""

    def _samples(self, beats: Table, values: Floats, parts: Rows) -> Table:
        present = ~np.isnan(values)
        filled = present.any(axis=1)
        beats, values, present, parts = beats[filled], values[filled], present[filled], parts[filled]
        keys = zip(beats["layout"].tolist(), _packed(present), _packed(parts), strict=True)
        values = np.take_along_axis(values, np.argsort(~present, axis=1, kind="stable"), axis=1)
        samples = table(map(self._heads.__getitem__, keys), 0, beats["time"], values)
        samples["due"] = beats["due"][np.lexsort((beats["due"], np.cumsum(np.diff(beats["host"], prepend=0) != 0)))]
        return samples

    def _head(self, key: tuple[int, bytes, bytes]) -> bytes:
        host, _, labels = self._names.layouts[key[0]]
        names = tuple(name for name, present in zip(self._plan.metrics, key[1], strict=True) if present)
        parts = map(self._part, np.frombuffer(key[2], np.int64).tolist())
        return self._names.head(Layout(host, names, labels + metrics.naming(self._plan.metrics, parts)))

    def _remember(
        self, others: Table, points: Table, closed: Mask, series: Rows, before: Rows, after: Rows, step: Floats
    ) -> None:
        later, superseded = np.arange(len(points)), closed.copy()
        for _ in range(_KEPT):  # each of them, since a stray timestamp is closed before those that precede it
            later = np.append(after, -1)[later]
            superseded &= np.append(closed, False)[later]
        kept = closed & ~superseded & (before != np.arange(len(points)))
        points = points[kept]
        pause = np.fmax(ticks.MAX_GAP, ticks.PAUSES * step[kept])
        points["needed_until"] = _latest(series[kept], points["due"] + pause, np.ones(len(points), bool))
        history = join([others, points])
        if (stale := history["needed_until"] < self._clock - ticks.MAX_STEP).any():
            history = history[~stale]
        if len(history) > MAX_POINTS:  # one-off series go first
            series = ticks.numbered(history["host"] * 1_000_003 + history["rank"])
            worth = np.lexsort((history["needed_until"], np.bincount(series)[series] > 1))
            self._dropped["series_limit"] += len(history) - MAX_POINTS
            history = history[worth[-MAX_POINTS:]]
        self.history = history


def _packed(table: NDArray[Any]) -> list[bytes]:
    """Each row as one key."""
    return list(np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")[:, 0].tolist())


def _grouped(group: Rows, items: Rows) -> list[Rows]:
    return np.split(items[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])


def _latest(group: Rows, time: Floats, chosen: Mask) -> Floats:
    """For each row, the highest time among the chosen rows of its group."""
    latest = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(latest, group[chosen], time[chosen])
    return latest[group]
