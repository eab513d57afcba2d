"""Lasting changes. One that was accepted moves the usual range its way, until the habit catches up or it is undone."""

from typing import Any

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.model import seasonality
from monitor.engine.model.arrays import Singles, record
from monitor.engine.model.seasonality import A_DAY, QUARTER, SETTLED, Laps
from monitor.samples import Floats

FIELDS = record(
    # Means over the last third of `accept_after`: of the value, of its habit, and of the size of its steps.
    slow="f8",
    slow_usual="f8",
    slow_step="f8",
    # The accepted change is a ratio, or a difference where there is none.
    growth="f8",
    offset="f8",
    changed_step="f8",
    changed_quarter="i8",
    # What an operator has called normal, in the user's units.
    accepted_low="f8",
    accepted_high="f8",
)


@kernel(inner=True, inline=True)
def shifted(metric: Any, usual: float) -> float:
    return float(usual + metric.growth * abs(usual) + metric.offset)


@kernel(inner=True, inline=True)
def widened(metric: Any, low: float, high: float) -> tuple[float, float]:
    return min(low, shifted(metric, low)), max(high, shifted(metric, high))


@kernel(inner=True, inline=True)
def noise(metric: Any) -> float:
    """A least scale for a metric that became noisier when it changed, since its peaks take days to show that."""
    return float(2 * min(metric.changed_step, metric.slow_step))


@kernel(inner=True, inline=True)
def follow(metric: Any, reading: Any, quarter: int, interval: float, accept_after: float) -> None:
    rate = max(3 * interval / max(accept_after, 3 * interval), 1 / metric.seen)
    metric.slow += rate * (reading.value - metric.slow)
    metric.slow_usual += rate * ((reading.usual if metric.days else reading.value) - metric.slow_usual)
    metric.slow_step += rate * (abs(reading.step) - metric.slow_step)
    change = shifted(metric, metric.slow_usual) - metric.slow_usual
    if change and (metric.slow - metric.slow_usual) / change < 1 / 4:
        metric.growth = metric.offset = 0.0
    if metric.changed_step and quarter - metric.changed_quarter > seasonality.A_WEEK + SETTLED * A_DAY:
        metric.changed_step = 0.0


@kernel(inner=True)
def accept(metric: Any, reading: Any, quarter: int, lasted: float) -> None:
    change, by_ratio = metric.slow - metric.slow_usual, metric.slow > 0 and metric.slow_usual > metric.slow / 20
    metric.growth, metric.offset = (change / metric.slow_usual, 0.0) if by_ratio else (0.0, change)
    metric.changed_step, metric.changed_quarter = metric.slow_step, quarter - int(lasted / QUARTER)
    metric.level, metric.usual_level = reading.value, reading.usual


@kernel(inner=True)
def is_return(metric: Any, reading: Any, ring: Singles, laps: Laps, quarter: int, table: Floats) -> bool:
    """Whether the value was usual at this hour before a change that was accepted in the last week."""
    if not metric.changed_quarter or quarter - metric.changed_quarter >= seasonality.A_WEEK:
        return False
    then = quarter - (quarter - metric.changed_quarter) // A_DAY * A_DAY
    days = seasonality.gather(ring, laps, then, int64(1), int64(A_DAY), int64(3), table)
    low, high = (table[0, (days - 1) // 2], table[1, days // 2]) if days else (np.inf, -np.inf)
    return bool(low - reading.least <= reading.value <= high + reading.least and reading.outside > 1)
