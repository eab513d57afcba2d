"""What each metric usually does at this time of the day and of the week.

Every sample is recorded, faults too, since a job looks like a fault until it has recurred. Medians keep out the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.model.state import QUARTERS_A_DAY, QUARTERS_KEPT, ModelState, Singles, Workspace
from monitor.samples import Floats

LEAST, MOST, MEAN = range(3)
WEEK = 7 * QUARTERS_A_DAY
SETTLED = 3  # days before one odd day can be outvoted


@kernel(inner=True, inline=True)
def record(metric: Any, value: float) -> None:
    metric.least = min(metric.least, value) if metric.count else value
    metric.most = max(metric.most, value) if metric.count else value
    metric.total += value
    metric.count += 1


@kernel(inner=True, inline=True)
def _holds(quarters: NDArray[np.int16], quarter: int) -> bool:
    return bool(quarters[quarter % QUARTERS_KEPT] == quarter // QUARTERS_KEPT)


@kernel(inner=True, inline=True)
def past(ring: Singles, quarters: NDArray[np.int16], quarter: int, what: int) -> float:
    return float(ring[quarter % QUARTERS_KEPT, what]) if _holds(quarters, quarter) else np.nan


@kernel(inner=True)
def strike(ring: Singles, quarters: NDArray[np.int16], first: int, last: int) -> None:
    """Take these quarters off the record."""
    for quarter in range(first, last + 1):
        if _holds(quarters, quarter):
            ring[quarter % QUARTERS_KEPT, MEAN] = np.nan


@kernel(inner=True)
def turn(model: ModelState, work: Workspace, slot: int, quarter: int) -> None:
    """Move a host on to another quarter."""
    host, metrics, quarters = model.hosts[slot], model.metrics[slot], model.quarters[slot]
    if host.quarter:
        for j in range(len(metrics)):
            _store(metrics[j], model.habits[slot, j], quarters, host.quarter)
        quarters[host.quarter % QUARTERS_KEPT] = host.quarter // QUARTERS_KEPT
    host.quarter = quarter
    for j in range(len(metrics)):
        _recall(metrics[j], model.habits[slot, j], quarters, quarter, work.days)


@kernel(inner=True)
def _store(metric: Any, ring: Singles, quarters: NDArray[np.int16], quarter: int) -> None:
    """End a quarter. One with nothing recorded repeats last week's, so that a habit outlasts a freeze."""
    cell = ring[quarter % QUARTERS_KEPT]
    if metric.count:
        cell[LEAST], cell[MOST], cell[MEAN] = metric.least, metric.most, metric.total / metric.count
    else:
        for what in range(3):
            cell[what] = past(ring, quarters, quarter - WEEK, what)
    metric.count, metric.total = 0, 0.0


@kernel(inner=True)
def _recall(metric: Any, ring: Singles, quarters: NDArray[np.int16], quarter: int, table: Floats) -> None:
    """Begin a quarter: the median day's band, widened to what two of the last three weeks reached."""
    lows, highs, means, slopes = table[0], table[1], table[2], table[3]
    days = _gather(ring, quarters, quarter, QUARTERS_A_DAY, 7, table)
    newly, metric.days = not metric.days, days
    if not days:
        return
    outvoted = (days - 1) // 2
    low, high = lows[outvoted], highs[days - 1 - outvoted]
    usual, metric.usual_slope = _median(means, days), _median(slopes, days)
    weeks = _gather(ring, quarters, quarter, WEEK, 3, table)
    if weeks > 1:
        low, high = min(low, lows[1]), max(high, highs[weeks - 2])
        _insert(means, weeks, usual)
        usual = _median(means, weeks + 1)
    metric.usual_low, metric.usual, metric.usual_high = low, usual, high
    if newly:
        metric.usual_level = usual


@kernel(inner=True)
def _gather(ring: Singles, quarters: NDArray[np.int16], quarter: int, period: int, times: int, table: Floats) -> int:
    """Fill the table's rows, each sorted. The quarters on either side count too, since jobs are not punctual."""
    found = 0
    for back in range(1, times + 1):
        then, low, high = quarter - back * period, np.inf, -np.inf
        for near in range(then - 1, then + 2):
            place = near % QUARTERS_KEPT
            if _holds(quarters, near) and not np.isnan(ring[place, MEAN]):
                low, high = min(low, ring[place, LEAST]), max(high, ring[place, MOST])
        if low <= high:
            mean = past(ring, quarters, then, MEAN)
            rise, next_rise = mean - past(ring, quarters, then - 1, MEAN), past(ring, quarters, then + 1, MEAN) - mean
            # The gentler of two rises that agree: a curve has a slope, and a step has none.
            slope = (rise if abs(rise) < abs(next_rise) else next_rise) if rise * next_rise > 0 else 0.0
            _insert(table[0], found, low)
            _insert(table[1], found, high)
            _insert(table[2], found, (low + high) / 2 if np.isnan(mean) else mean)
            _insert(table[3], found, slope)
            found += 1
    return found


@kernel(inner=True, inline=True)
def _insert(ordered: Floats, count: int, value: float) -> None:
    for place in range(count):
        ordered[place], value = min(ordered[place], value), max(ordered[place], value)
    ordered[count] = value


@kernel(inner=True, inline=True)
def _median(ordered: Floats, count: int) -> float:
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2
