"""What to expect of one metric, how far it usually strays, and its usual range."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from monitor.engine.features import transformed, untransformed
from monitor.engine.model import blocks, changes
from monitor.engine.model.arrays import MINUTE, TINY, ScoreBuffer, Singles, record
from monitor.engine.model.seasonality import QUARTER, SETTLED
from monitor.samples import Floats

UP, DOWN, HIGH, LOW = range(4)  # a metric's peaks. Those of the second and the last are negated.
FAR_OUTSIDE = 10.0**2
SMOOTHING = 1 / 16  # for each block
ABSURD = 300.0  # times as far as the metric has lately gone


class Parameters(NamedTuple):
    level_rate: float = 0.135  # also smooths the lasting detectors' scores
    memory: float = 1500.0  # samples, for variances and covariances
    floor_of_span: float = 0.027
    floor_of_level: float = 0.01
    floor_of_change: float = 0.2
    margin: float = 0.5  # typical residuals around the habit's band


FIELDS = record(
    seen="i8",
    last_time="f8",
    previous="f8",
    doubted="?",
    # The recent level, the habit's over the same time, and the regression of the one's swings on the other's.
    level="f8",
    usual_level="f8",
    covariance="f8",
    variance="f8",
    block=blocks.BLOCK,
    peak=("f8", 4),  # in this block
    # From the peaks of earlier blocks.
    typical_up="f8",
    typical_down="f8",
    rare_up="f8",
    rare_down="f8",
    centre="f8",
    span="f8",
    reach="f8",  # like the span, but between the rare extremes
    floor="f8",
    ceiling="f8",
)

READING = record(
    value="f8",  # NaN if it is missing or not believed
    judged="?",  # it has a value, and has warmed up
    usual="f8",  # by its habit
    swing="f8",  # of the habit, from its recent level
    carried="f8",  # the part of that which the level is expected to make too
    residual="f8",
    step="f8",
    least="f8",  # this and the next two are scales
    up="f8",
    down="f8",
    low="f8",  # the usual range
    middle="f8",
    high="f8",
    moved="f8",  # from its middle, in the user's units
    outside="f8",  # 1 at the edge of the usual range, and rising steeply; 0 for a move that does not count
)


@kernel(inner=True, inline=True)
def clamp(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))


@kernel(inner=True, inline=True)
def pace(interval: float) -> float:
    """Rates are per sample, but per minute for hosts that send more often."""
    return min(interval / MINUTE, 1.0)


@kernel(inner=True, inline=True)
def read(metric: Any, rule: Any, settings: Any, reading: Any, buffer: ScoreBuffer, row: int, j: int) -> None:
    """Fill in the reading, and the usual range that users see."""
    parameters, value = settings.baseline, transformed(buffer.value[row, j], rule.transform)
    if not metric.seen and not np.isnan(value):
        begin(metric, value)
    reading.least = least = _least(metric, rule, parameters)
    reading.up, reading.down = metric.typical_up + least, metric.typical_down + least
    reading.value = value = value if np.isnan(value) or _believes(metric, rule, value, least) else np.nan
    reading.judged = not np.isnan(value) and 2 * metric.seen >= settings.warm_up

    phase = buffer.local[row] % QUARTER / QUARTER - 0.5
    reading.usual = metric.usual + metric.usual_slope * phase if metric.days else metric.level
    if buffer.time[row] - metric.last_time > max(10 * buffer.interval[row], QUARTER) and not np.isnan(value):
        metric.level, metric.previous, metric.usual_level = value, value, reading.usual
    reading.swing = reading.usual - metric.usual_level if metric.days else 0.0
    reading.carried = reading.swing * clamp(metric.covariance / (metric.variance + 1e-300), 0.0, 1.0)
    expected = metric.level + reading.carried
    # Any value between the level and the forecast is as expected, since yesterday may have been the odd day.
    reading.residual = value - clamp(value, min(metric.level, expected), max(metric.level, expected))
    reading.step = value - metric.previous
    _usual_range(metric, rule, parameters, reading, expected)
    show(metric, rule, reading, buffer, row, j)

    reading.moved, reading.outside = buffer.value[row, j] - buffer.expected[row, j], 0.0
    if reading.judged and counts(rule, reading.moved):
        room = reading.high - reading.middle if value > reading.middle else reading.middle - reading.low
        reading.outside = min(abs(value - reading.middle) / (room + TINY), 1e9) ** 2


@kernel(inner=True, inline=True)
def counts(rule: Any, move: float) -> bool:
    return bool((rule.up if move > 0 else rule.down) and abs(move) >= rule.min_change)


@kernel(inner=True, inline=True)
def begin(metric: Any, value: float) -> None:
    metric.level = metric.previous = metric.centre = metric.floor = metric.ceiling = value
    metric.peak[HIGH], metric.peak[LOW] = value, -value


@kernel(inner=True, inline=True)
def _least(metric: Any, rule: Any, parameters: Any) -> float:
    """Added to every scale, so that a metric that has hardly moved is not infinitely touchy."""
    change = rule.min_change
    if rule.transform:
        change = transformed(abs(untransformed(metric.level, rule.transform)) + change, rule.transform)
        change -= abs(metric.level)
    least = parameters.floor_of_span * metric.span + parameters.floor_of_level * abs(metric.level)
    return float(max(least + parameters.floor_of_change * change, changes.noise(metric)))


@kernel(inner=True, inline=True)
def _believes(metric: Any, rule: Any, value: float, least: float) -> bool:
    """An absurd value needs a second one after it."""
    if rule.percent and not rule.transform:
        absurd = not 0 <= value <= max(100, 2 * metric.ceiling)
    else:
        reach = max(metric.ceiling - metric.floor, metric.peak[HIGH] + metric.peak[LOW], least)
        absurd = abs(value - metric.level) > ABSURD * reach
    believed, metric.doubted = metric.doubted or not absurd, absurd
    return bool(believed)


@kernel(inner=True, inline=True)
def _usual_range(metric: Any, rule: Any, parameters: Any, reading: Any, expected: float) -> None:
    low, middle, high, margin = (
        min(metric.level, expected),
        expected,
        max(metric.level, expected),
        2 * parameters.margin,
    )
    if metric.days:  # its band already holds most of the noise
        habit_low, habit_high = changes.widened(metric, metric.usual_low, metric.usual_high)
        margin = parameters.margin
        if metric.days >= SETTLED:
            low, middle, high = habit_low, changes.shifted(metric, reading.usual), habit_high
        else:
            low, high = min(low, habit_low), max(high, habit_high)
    reading.middle = clamp(middle, low, high)
    low, high = with_accepted(metric, rule, low, high)
    reading.low, reading.high = low - margin * reading.down, high + margin * reading.up


@kernel(inner=True, inline=True)
def with_accepted(metric: Any, rule: Any, low: float, high: float) -> tuple[float, float]:
    """Widened to what an operator has called normal, which varies as much as the metric does at that size."""
    if metric.accepted_low <= metric.accepted_high:
        least, most = (
            transformed(metric.accepted_low, rule.transform),
            transformed(metric.accepted_high, rule.transform),
        )
        spare = (most - least) / 2
        low = min(low, least - min(spare, abs(least) / 4)) if least < low else low
        high = max(high, most + min(spare, abs(most) / 4)) if most > high else high
    return low, high


@kernel(inner=True, inline=True)
def show(metric: Any, rule: Any, reading: Any, buffer: ScoreBuffer, row: int, j: int) -> None:
    """The usual range in the user's units, within what the metric can be."""
    lowest = 0.0 if min(metric.floor, metric.level) >= 0 else -np.inf
    highest = 100.0 if rule.percent and untransformed(metric.ceiling, rule.transform) <= 100 else np.inf
    known = 1.0 if metric.seen else np.nan
    buffer.low[row, j] = known * clamp(untransformed(reading.low, rule.transform), lowest, highest)
    buffer.expected[row, j] = known * clamp(untransformed(reading.middle, rule.transform), lowest, highest)
    buffer.high[row, j] = known * clamp(untransformed(reading.high, rule.transform), lowest, highest)


@kernel(inner=True, inline=True)
def follow(metric: Any, reading: Any, settings: Any, time: float, interval: float) -> None:
    """Move the level, by a typical residual at most. That is not learning, so it goes on while the host is frozen."""
    metric.seen, metric.last_time, metric.previous = metric.seen + 1, time, reading.value
    move, speed = reading.value - metric.level, pace(interval)
    # With no habit to carry it, a level that was always held back could not keep up with the day.
    if reading.judged and (metric.days or reading.outside > FAR_OUTSIDE):
        move = clamp(move, min(reading.carried, 0.0) - reading.down, max(reading.carried, 0.0) + reading.up)
    rate, slowly = max(settings.baseline.level_rate * speed, 1 / metric.seen), speed / settings.baseline.memory
    metric.level += rate * move
    metric.usual_level += rate * reading.swing
    metric.covariance += slowly * (move * reading.swing - metric.covariance)
    metric.variance += slowly * (reading.swing**2 - metric.variance)


@kernel(inner=True, inline=True)
def note_peaks(metric: Any, reading: Any) -> None:
    peak = metric.peak
    peak[UP], peak[DOWN] = max(peak[UP], reading.residual), max(peak[DOWN], -reading.residual)
    peak[HIGH], peak[LOW] = max(peak[HIGH], reading.value), max(peak[LOW], -reading.value)


@kernel(inner=True)
def end_block(metric: Any, peaks: Singles, settings: Any, time: float, table: Floats) -> None:
    for which in range(4):
        peaks[which, metric.block.count % blocks.KEPT] = metric.peak[which]
    metric.peak[UP] = metric.peak[DOWN] = 0.0
    metric.peak[HIGH], metric.peak[LOW] = metric.previous, -metric.previous
    blocks.advance(metric.block, time)

    for which in range(4):
        kept = blocks.sort(peaks[which], metric.block.count, table[which])
    at, ups, downs, highs, lows = (
        settings.blocks,
        table[UP, :kept],
        table[DOWN, :kept],
        table[HIGH, :kept],
        table[LOW, :kept],
    )
    metric.typical_up, metric.typical_down = blocks.quantile(ups, at.typical), blocks.quantile(downs, at.typical)
    metric.rare_up, metric.rare_down = blocks.quantile(ups, at.rare), blocks.quantile(downs, at.rare)
    # These two scale LOF's points, so they must not leap when a vote tips.
    rate, reach = (
        max(SMOOTHING, min(2 / metric.block.count, 1.0)),
        blocks.quantile(highs, at.rare) + blocks.quantile(lows, at.rare),
    )
    metric.centre += rate * ((blocks.quantile(highs, 0.5) - blocks.quantile(lows, 0.5)) / 2 - metric.centre)
    metric.reach = max(reach, metric.reach + rate * (reach - metric.reach))
    metric.span = blocks.quantile(highs, 1 - at.typical) + blocks.quantile(lows, 1 - at.typical)
    metric.floor, metric.ceiling = -lows[-1], highs[-1]
