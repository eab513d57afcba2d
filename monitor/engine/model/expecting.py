"""What to expect of one metric, from its habit and its recent level, and whether to believe what came."""

from typing import Any

import numpy as np

from detectors.jit import kernel
from monitor.engine.features import transformed, untransformed
from monitor.engine.model.arithmetic import clamp
from monitor.engine.model.habits import SETTLED
from monitor.engine.model.state import QUARTER, TREND, ScoreBuffer

SENTINEL = 1e15  # agents send such numbers for "unknown"


@kernel(inner=True, inline=True)
def least_scale(metric: Any, rule: Any, tuning: Any) -> float:
    """Added to every tail, so that a metric that has hardly moved is not infinitely touchy."""
    change = rule.min_change
    if rule.transform:
        change = transformed(abs(untransformed(metric.level, rule.transform)) + change, rule.transform)
        change -= abs(metric.level)
    by_span = tuning.least_of_span * (metric.above.size + metric.below.size)
    return float(max(by_span, tuning.least_of_level * abs(metric.level), tuning.least_of_change * change, 1e-30))


@kernel(inner=True, inline=True)
def read(metric: Any, rule: Any, tuning: Any, reading: Any, buffer: ScoreBuffer, row: int, j: int, warm: bool) -> None:
    """Fill in the reading's value and scales."""
    value, phase = transformed(buffer.value[row, j], rule.transform), buffer.local[row] % QUARTER / QUARTER - 0.5
    if not metric.seen and not np.isnan(value):
        metric.level = metric.previous = metric.centre = value
        metric.floor = metric.ceiling = metric.next_floor = metric.next_ceiling = value
        metric.novelty = 2.0 if warm else 0.0
    least = least_scale(metric, rule, tuning)
    reading.value = value if np.isnan(value) or _believes(metric, rule, tuning, value, least) else np.nan
    reading.usual = metric.usual + metric.usual_slope * phase if metric.days else metric.level
    span, wider = metric.above.size + metric.below.size, 1 + tuning.novelty * metric.novelty**2
    reading.least, reading.up, reading.down = (
        least,
        wider * (metric.up.size + least),
        wider * (metric.down.size + least),
    )
    reading.span = wider * max(span + tuning.span_of_level * abs(metric.centre), least)
    after_gap = buffer.time[row] - metric.last_time > max(10 * buffer.interval[row], QUARTER)
    if after_gap and not metric.lanes and not np.isnan(reading.value):
        metric.level, metric.previous, metric.usual_level, metric.drift = value, value, reading.usual, 0.0
        if metric.seen and not metric.days:  # with no habit, nothing says where it should have got to
            metric.novelty = max(metric.novelty, 1.0)


@kernel(inner=True, inline=True)
def _believes(metric: Any, rule: Any, tuning: Any, value: float, least: float) -> bool:
    """An absurd value needs a second one after it."""
    if rule.percent and not rule.transform:
        absurd = not 0 <= value <= max(100, 2 * metric.ceiling)
    else:
        reach = max(metric.up.size + least, metric.up.peak, metric.ceiling - metric.floor)
        absurd = abs(value - metric.level) > tuning.absurd * reach
    believed, metric.doubted = metric.doubted or not absurd, absurd
    if not believed and metric.floor == metric.ceiling == 0 and not rule.percent and abs(value) < SENTINEL:
        metric.up.size = metric.down.size = max(metric.up.size, abs(value))  # the first hint of its units
    return bool(believed)


@kernel(inner=True, inline=True)
def expect(metric: Any, rule: Any, tuning: Any, reading: Any, time: float) -> None:
    """Fill in the reading's expected value, its two bands and its usual range."""
    usual = reading.usual
    reading.swing = usual - metric.usual_level if metric.days else 0.0
    trust = clamp(metric.covariance / (metric.variance + 1e-300), 0.0, 1.0)
    reading.expected = expected = metric.level + trust * reading.swing
    low, high = (metric.usual_low, metric.usual_high) if metric.days else (usual, usual)
    near_low = min(low + min(expected - usual, 0.0), expected, metric.level)
    near_high = max(high + max(expected - usual, 0.0), expected, metric.level)

    reading.excused = 0.0
    if metric.accepted_low <= metric.accepted_high:
        low = min(low, transformed(metric.accepted_low, rule.transform))
        high = max(high, transformed(metric.accepted_high, rule.transform))
        reading.excused = -clamp(reading.value, near_low, near_high)
        near_low, near_high = min(near_low, low), max(near_high, high)
        reading.excused += clamp(reading.value, near_low, near_high)
    leaking = metric.lanes >> TREND
    if leaking:  # once mended, it falls back to where it began
        near_low = min(near_low, metric.floor)
    reading.habit_low, reading.habit_high, reading.near_low, reading.near_high = low, high, near_low, near_high

    reading.settled = metric.days >= SETTLED and time >= metric.unsettled_until
    if reading.settled:
        middle = usual
    elif metric.days and not leaking:  # the range follows the level, but not past the metric's records
        middle, low, high = expected, max(near_low, min(low, metric.floor)), min(near_high, max(high, metric.ceiling))
    else:
        middle, low, high = expected, near_low, near_high
    slack, reading.middle = tuning.margin_of_band * (high - low), clamp(middle, low, high)
    tails = tuning.margin_of_tail if metric.days else 1.0  # a habit's band already holds most of the noise
    reading.low, reading.high = low - slack - tails * reading.down, high + slack + tails * reading.up


@kernel(inner=True, inline=True)
def report(metric: Any, rule: Any, reading: Any, buffer: ScoreBuffer, row: int, j: int) -> None:
    """The usual range in the user's units, within what the metric can be."""
    lowest = 0.0 if metric.floor >= 0 else -np.inf
    highest = 100.0 if rule.percent and untransformed(metric.ceiling, rule.transform) <= 100 else np.inf
    known = 1.0 if metric.seen else np.nan
    buffer.low[row, j] = known * clamp(untransformed(reading.low, rule.transform), lowest, highest)
    buffer.expected[row, j] = known * clamp(untransformed(reading.middle, rule.transform), lowest, highest)
    buffer.high[row, j] = known * clamp(untransformed(reading.high, rule.transform), lowest, highest)
