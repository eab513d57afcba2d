"""How far each metric is from what was expected, in units of its own usual straying."""

from typing import Any

import numpy as np

from detectors.jit import kernel
from monitor.engine.model import expecting
from monitor.engine.model.arithmetic import clamp, pace
from monitor.engine.model.state import DRIFT, JUMP, RECORD, Records, ScoreBuffer, Workspace


@kernel(inner=True)
def observe(metrics: Records, work: Workspace, buffer: ScoreBuffer, row: int, warm: bool) -> None:
    """Fill in the readings, the point, the steps, and the three detectors that take each metric by itself."""
    tuning, width, speed = work.settings[0], len(metrics), pace(buffer.interval[row])
    jumps, drifts, records = 0.0, 0.0, 0.0
    for j in range(width):
        metric, rule, reading = metrics[j], work.rules[j], work.readings[j]
        expecting.read(metric, rule, tuning, reading, buffer, row, j, warm)
        expecting.expect(metric, rule, tuning, reading, buffer.time[row])
        expecting.report(metric, rule, reading, buffer, row, j)
        reading.outside = reading.energy = buffer.share[row, j] = work.steps[j] = 0.0
        counts = not warm or 2 * metric.seen >= tuning.warm_up  # a metric that comes later has its own warm-up
        if not np.isnan(reading.value):
            value = clamp(
                reading.value, -np.inf if rule.down else reading.expected, np.inf if rule.up else reading.expected
            )
            jump, drift = _jump(tuning, reading, value), _drift(metric, tuning, reading, value, speed)
            value -= reading.excused
            step = _step(metric, tuning, reading, value)
            if counts:
                jumps, drifts, reading.energy = jumps + jump**2, drifts + drift**2, jump**2 + drift**2
                records += _record(metric, rule, tuning, reading, value)
                work.steps[j] = step
                reading.outside = _outside(rule, tuning, reading, abs(buffer.value[row, j] - buffer.expected[row, j]))
                buffer.share[row, j] = _blame(metric, tuning, reading)
        if tuning.textbook:
            work.point[j] = counts * (metric.previous - metric.floor) / reading.span
        else:
            work.point[j] = counts * tuning.point_level * (metric.previous - metric.centre) / reading.span
            work.point[width + j] = counts * tuning.point_unrest * metric.unrest
    if not tuning.textbook:
        work.detectors[JUMP], work.detectors[DRIFT] = np.sqrt(jumps), np.sqrt(drifts)
        work.detectors[RECORD] = np.sqrt(records) / width**tuning.record_breadth


@kernel(inner=True, inline=True)
def _jump(tuning: Any, reading: Any, value: float) -> float:
    """From the expected value. What lies inside the band that is usual at this hour counts for less."""
    gap, rose = abs(value - reading.expected), value > reading.expected
    band = reading.near_high - reading.expected if rose else reading.expected - reading.near_low
    residual = gap - (1 - tuning.inside) * min(gap, band)
    reading.residual = residual if rose else -residual
    return float(min(residual / ((reading.up if rose else reading.down) + tuning.widen * band), tuning.most_jump))


@kernel(inner=True, inline=True)
def _drift(metric: Any, tuning: Any, reading: Any, value: float, speed: float) -> float:
    """From the habit's band, smoothed. It sees what comes too slowly to be a jump."""
    unit = metric.away.size + reading.least + (reading.up if metric.drift > 0 else reading.down) / 2
    excess = value - clamp(value, reading.habit_low, reading.habit_high) if metric.days else 0.0
    limit = 2 * tuning.most_drift * unit
    metric.drift += tuning.drift_rate * speed * (clamp(excess, -limit, limit) - metric.drift)
    return float(min(abs(metric.drift) / unit, tuning.most_drift)) if reading.settled else 0.0


@kernel(inner=True, inline=True)
def _step(metric: Any, tuning: Any, reading: Any, value: float) -> float:
    """From the sample before, as a share of the metric's span."""
    limit = tuning.most_step * reading.span
    value = clamp(value, metric.centre - limit, metric.centre + limit)
    step, metric.previous = clamp(value - metric.previous, -limit, limit) / reading.span, value
    metric.unrest += max(tuning.unrest_rate, 1 / (1 + metric.seen)) * (abs(step) - metric.unrest)
    return float(step)


@kernel(inner=True, inline=True)
def _record(metric: Any, rule: Any, tuning: Any, reading: Any, value: float) -> float:
    """Beyond all that it has lately been. That it is a record matters more than by how much."""
    trivial = 0.0 if rule.transform else tuning.least_of_change * rule.min_change
    beyond = max(value - metric.ceiling, metric.floor - value) - trivial
    return float(np.sqrt(min(beyond / reading.span, 1.0)) * max(1 - metric.novelty, 0.0) ** 2) if beyond > 0 else 0.0


@kernel(inner=True, inline=True)
def _outside(rule: Any, tuning: Any, reading: Any, moved: float) -> float:
    """The highest score that this metric allows: 1 at the edge of its usual range, and rising steeply."""
    rose = reading.value > reading.middle
    if not (rule.up if rose else rule.down):
        return 0.0
    ratio = (reading.value - reading.middle) / ((reading.high if rose else reading.low) - reading.middle)
    return float(min(ratio**2, tuning.threshold * moved / rule.min_change if moved < rule.min_change else np.inf))


@kernel(inner=True, inline=True)
def _blame(metric: Any, tuning: Any, reading: Any) -> float:
    """People look for the metric that moved far for its span, more than the one that is usually the calmest."""
    unit = (reading.up if reading.residual > 0 else reading.down) + tuning.blame_span * reading.span
    size = (abs(reading.value - reading.expected) + abs(metric.drift) * reading.settled) / unit
    return float((min(size, 1e9) * min(reading.outside, 1.0)) ** 2)
