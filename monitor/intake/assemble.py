"""Points into samples.

A sample depends only on the points near it in time: not on a grid, and not on where reading began. So the last few
points of each series are all the state there is, and reading them again rebuilds it.
"""

from collections import Counter

import numpy as np

from monitor.engine import counters
from monitor.intake import ticks
from monitor.intake.mapping import REPLICA_BITS, SERIES_BITS, Plan
from monitor.intake.merge import Mask
from monitor.intake.rows import COUNTER, DELTA, RATE_OR_COUNTER, Memo, Names, Table, join, table
from monitor.samples import Floats, Rows

MAX_POINTS = 3_000_000  # remembered, three for each series
_KEPT = 3  # a point's rate needs the one before, and whether to trust that needs the one before that

_COMBINE = {"sum": ticks.SUM, "mean": ticks.MEAN, "max": ticks.MAX, "min": ticks.MIN}


class Assembler:
    def __init__(self, plan: Plan, names: Names, dropped: Counter[str]) -> None:
        self._plan, self._names, self._dropped = plan, names, dropped
        self._combine = np.array([_COMBINE[each.combine] for each in plan.columns], np.int64)
        self._max_rate = np.array([each.max_rate or np.inf for each in plan.columns])
        self._heads: Memo[tuple[int, bytes], bytes] = Memo(self._head, names)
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
        starts = np.searchsorted(host[beats], np.arange(host.max() + 2))
        firsts = np.flatnonzero(before < 0)
        firsts = firsts[np.argsort(rank[firsts])]  # so that sums do not depend on the order of arrival
        column = rank >> SERIES_BITS
        value = self._rates(points, host, series, column, before, step)
        used = np.bincount(column) > 0
        compact, combine = (np.cumsum(used) - 1)[column], self._combine[np.flatnonzero(used)]
        original = rank >> REPLICA_BITS
        filled = ticks.fill(firsts, original, host, compact, time, step, value, after, combine, starts, time[beats])
        samples = self._samples(points[beats], dict(zip(np.flatnonzero(used).tolist(), filled, strict=True)))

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

    def _samples(self, beats: Table, columns: dict[int, Floats]) -> Table:
        values = np.full((len(beats), len(self._plan.metrics)), np.nan)
        for metric, choices in zip(values.T, self._plan.metrics.values(), strict=True):
            for formula, place in choices:
                if all(place[name] in columns for name in formula.names):
                    result = formula({name: columns[place[name]] for name in formula.names})
                    np.copyto(metric, result, where=np.isnan(metric))
        present = ~np.isnan(values)
        filled = present.any(axis=1)
        beats, values, present = beats[filled], values[filled], present[filled]
        keys = zip(beats["layout"].tolist(), present.view(f"V{present.shape[1]}")[:, 0].tolist(), strict=True)
        values = np.take_along_axis(values, np.argsort(~present, axis=1, kind="stable"), axis=1)
        samples = table(map(self._heads.__getitem__, keys), 0, beats["time"], values)
        samples["due"] = beats["due"][np.lexsort((beats["due"], np.cumsum(np.diff(beats["host"], prepend=0) != 0)))]
        return samples

    def _head(self, key: tuple[int, bytes]) -> bytes:
        metrics = tuple(name for name, present in zip(self._plan.metrics, key[1], strict=True) if present)
        return self._names.head(self._names.layouts[key[0]]._replace(metrics=metrics))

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


def _latest(group: Rows, time: Floats, chosen: Mask) -> Floats:
    """For each row, the highest time among the chosen rows of its group."""
    latest = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(latest, group[chosen], time[chosen])
    return latest[group]
