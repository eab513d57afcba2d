"""What each metric usually does at this time of the day and of the week: its habit.

Every sample is recorded, faults too, since a job looks like a fault until it has recurred. Votes keep out the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import int64, kernel
from monitor.engine.model.arrays import ModelState, Singles, Workspace, record
from monitor.engine.model.blocks import insert
from monitor.samples import Floats

QUARTER = 900.0  # habits are kept by the quarter of an hour
A_DAY = 96
A_WEEK = 7 * A_DAY
KEPT = 3 * A_WEEK + 4
LEAST, MOST, MEAN = range(3)
SETTLED = 3  # days before one odd day can be outvoted

FIELDS = record(
    # What earlier days did in this quarter.
    days="i8",
    usual="f8",
    usual_slope="f8",
    usual_low="f8",
    usual_high="f8",
    # What today has done in it.
    count="i8",
    total="f8",
    least="f8",
    most="f8",
)

Laps = NDArray[np.int16]


@kernel(inner=True, inline=True)
def note(metric: Any, value: float) -> None:
    metric.least = min(metric.least, value) if metric.count else value
    metric.most = max(metric.most, value) if metric.count else value
    metric.total += value
    metric.count += 1


@kernel(inner=True, inline=True)
def past(ring: Singles, laps: Laps, quarter: int, what: int) -> float:
    """NaN if nothing is on record."""
    lap, place = divmod(quarter, KEPT)
    return float(ring[place, what]) if laps[place] == lap else np.nan


@kernel(inner=True)
def extremes(ring: Singles, laps: Laps, first: int, last: int) -> tuple[float, float]:
    """Of these quarters. With nothing on record, the low is above the high."""
    low, high = np.inf, -np.inf
    lap, place = divmod(first, KEPT)
    for _ in range(last + 1 - first):
        if laps[place] == lap and not np.isnan(ring[place, MEAN]):
            low, high = min(low, ring[place, LEAST]), max(high, ring[place, MOST])
        lap, place = (lap, place + 1) if place + 1 < KEPT else (lap + 1, 0)
    return low, high


@kernel(inner=True)
def gather(ring: Singles, laps: Laps, quarter: int, reach: int, period: int, times: int, table: Floats) -> int:
    """The lows and the highs within `reach` of this time in earlier periods, sorted into the table's first two rows."""
    found = 0
    for back in range(1, times + 1):
        low, high = extremes(ring, laps, quarter - back * period - reach, quarter - back * period + reach)
        if low <= high:
            insert(table[0], found, low)
            insert(table[1], found, high)
            found += 1
    return found


@kernel(inner=True)
def weekly(ring: Singles, laps: Laps, quarter: int, reach: int, table: Floats) -> tuple[float, float]:
    """What two of the last three weeks reached at this time."""
    weeks = gather(ring, laps, quarter, reach, int64(A_WEEK), int64(3), table)
    return (table[0, 1], table[1, weeks - 2]) if weeks > 1 else (np.inf, -np.inf)


@kernel(inner=True)
def repeat_last_week(ring: Singles, laps: Laps, quarter: int) -> None:
    for what in range(3):
        ring[quarter % KEPT, what] = past(ring, laps, quarter - A_WEEK, what)


@kernel(inner=True)
def turn(model: ModelState, work: Workspace, slot: int, quarter: int) -> None:
    """Move a host on to another quarter."""
    host, metrics, laps = model.hosts[slot], model.metrics[slot], model.quarters[slot]
    if host.quarter:
        for j in range(len(metrics)):
            metric, cell = metrics[j], model.habits[slot, j, host.quarter % KEPT]
            if metric.count:
                cell[LEAST], cell[MOST], cell[MEAN] = metric.least, metric.most, metric.total / metric.count
            else:  # so that a habit outlasts a freeze
                repeat_last_week(model.habits[slot, j], laps, host.quarter)
            metric.count, metric.total = 0, 0.0
        laps[host.quarter % KEPT] = host.quarter // KEPT
    host.quarter, host.days = quarter, 0
    for j in range(len(metrics)):
        _recall(metrics[j], model.habits[slot, j], laps, quarter, work.sorted)
        host.days = max(host.days, metrics[j].days)


@kernel(inner=True)
def _recall(metric: Any, ring: Singles, laps: Laps, quarter: int, table: Floats) -> None:
    """The median day's band, widened to the weekly one. The next quarters count too, since jobs are not punctual."""
    reach = int64(1)
    days = gather(ring, laps, quarter, reach, int64(A_DAY), int64(7), table)
    newly, metric.days = not metric.days, days
    if not days:
        return
    outvoted = (days - 1) // 2
    low, high = table[0, outvoted], table[1, days - 1 - outvoted]
    weekly_low, weekly_high = weekly(ring, laps, quarter, reach, table)
    metric.usual_low, metric.usual_high = min(low, weekly_low), max(high, weekly_high)

    means, slopes = table[0], table[1]
    found = _means(ring, laps, quarter, int64(A_DAY), int64(7), means, slopes)
    usual, metric.usual_slope = (_median(means, found), _median(slopes, found)) if found else ((low + high) / 2, 0.0)
    found = _means(ring, laps, quarter, int64(A_WEEK), int64(3), means, slopes)
    if found > 1:
        insert(means, found, usual)
        usual = _median(means, found + 1)
    metric.usual = usual
    if newly:
        metric.usual_level = usual


@kernel(inner=True)
def _means(ring: Singles, laps: Laps, quarter: int, period: int, times: int, means: Floats, slopes: Floats) -> int:
    found = 0
    for back in range(1, times + 1):
        then = quarter - back * period
        mean = past(ring, laps, then, MEAN)
        if not np.isnan(mean):
            rise, next_rise = mean - past(ring, laps, then - 1, MEAN), past(ring, laps, then + 1, MEAN) - mean
            # The gentler of two rises that agree: a curve has a slope, and a step has none.
            slope = (rise if abs(rise) < abs(next_rise) else next_rise) if rise * next_rise > 0 else 0.0
            insert(means, found, mean)
            insert(slopes, found, slope)
            found += 1
    return found


@kernel(inner=True, inline=True)
def _median(ordered: Floats, count: int) -> float:
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2
