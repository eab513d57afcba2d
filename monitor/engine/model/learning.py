"""What a sample teaches, once it has been judged. docs/detection.md states the policy."""

from typing import Any

import numpy as np

from detectors.jit import kernel
from monitor.engine.model import detectors, habits
from monitor.engine.model.arithmetic import clamp, fold, pace
from monitor.engine.model.expecting import least_scale
from monitor.engine.model.state import ANOMALIES, DAY, HOUR, TREND, ModelState, Workspace

SETTLING = 5 * DAY  # by then most of the last seven days show a change
BLOCK_ROWS = 12  # a block lasts an hour, or less on a young host, and has at least so many rows


@kernel(inner=True, inline=True)
def learn(model: ModelState, work: Workspace, slot: int, time: float, interval: float, troubled: bool) -> None:
    tuning, host, metrics = work.settings[0], model.hosts[slot], model.metrics[slot]
    speed, raised, overdue = pace(interval), host.score > tuning.threshold, 0
    for lane in range(TREND):
        overdue |= (time - model.lanes[slot, lane].started > tuning.accept_after) << lane
    for j in range(len(metrics)):
        metric, reading = metrics[j], work.readings[j]
        if np.isnan(reading.value):
            continue
        metric.seen, metric.last_time = metric.seen + 1, time
        blamed = metric.lanes & ANOMALIES or host.raised_since > 0
        if not (raised if tuning.textbook else blamed and _far(metric, reading, tuning)):
            _follow(metric, reading, tuning, speed, host.frozen)
        if not host.frozen:
            _note_peaks(metric, reading)
            if not metric.lanes & overdue:  # a saturation outlasts the time after which all else is accepted
                habits.record(metric, reading.value)
    if host.frozen:
        return
    if not raised and (troubled or not host.raised_since):
        detectors.learn(model, work, slot, speed, troubled)
    if not host.seen:
        host.first_time = host.block_time = time
    host.seen, host.block_rows = host.seen + 1, host.block_rows + 1
    long_enough = host.block_rows >= BLOCK_ROWS and abs(time - host.block_time) >= min(
        HOUR, (time - host.first_time) / 8
    )
    if long_enough and (troubled or not host.raised_since):  # a fault that has yet to page must not be taken in
        for j in range(len(metrics)):
            _end_block(metrics[j], work.rules[j], tuning, tuning.span_down * host.block_rows * speed)
        detectors.end_block(model, work, slot, troubled)
        host.block_time, host.block_rows = time, 0


@kernel(inner=True, inline=True)
def _far(metric: Any, reading: Any, tuning: Any) -> bool:
    """Whether to hold the level still. One that is held for too little is soon left behind by the day's course."""
    tail = reading.up if reading.residual > 0 else reading.down
    far = max(tuning.hold * tail, tuning.hold_of_peak * max(metric.up.peak, metric.down.peak))
    return bool(reading.outside > 1 and abs(reading.residual) > far)


@kernel(inner=True, inline=True)
def _follow(metric: Any, reading: Any, tuning: Any, speed: float, frozen: bool) -> None:
    """Move the level, no further than a tail beyond the band. It is not learning, so it goes on while frozen."""
    value = clamp(reading.value, reading.near_low - reading.down, reading.near_high + reading.up)
    move, rate, slowly = value - metric.level, max(tuning.level_rate * speed, 1 / metric.seen), speed / tuning.memory
    metric.level += rate * move
    metric.usual_level += rate * reading.swing
    if frozen:
        return
    metric.novelty = max(metric.novelty - tuning.novelty_down * speed, 0.0)
    metric.covariance += slowly * (move * reading.swing - metric.covariance)
    metric.variance += slowly * (reading.swing**2 - metric.variance)
    metric.centre += max(slowly, 1 / metric.seen) * (value - metric.centre)
    if tuning.textbook or metric.seen < tuning.warm_up:
        metric.floor, metric.ceiling = min(metric.floor, reading.value), max(metric.ceiling, reading.value)
        metric.above.size, metric.below.size = metric.ceiling - metric.centre, metric.centre - metric.floor


@kernel(inner=True, inline=True)
def _note_peaks(metric: Any, reading: Any) -> None:
    metric.troubled |= metric.lanes & ANOMALIES > 0
    metric.up.peak, metric.down.peak = max(metric.up.peak, reading.residual), max(metric.down.peak, -reading.residual)
    metric.away.peak = max(metric.away.peak, abs(metric.drift))
    metric.above.peak = max(metric.above.peak, reading.value - metric.centre)
    metric.below.peak = max(metric.below.peak, metric.centre - reading.value)
    metric.next_floor = min(metric.next_floor, reading.value)
    metric.next_ceiling = max(metric.next_ceiling, reading.value)


@kernel(inner=True)
def _end_block(metric: Any, rule: Any, tuning: Any, fade: float) -> None:
    """Scales take up an incident's peaks only once it is over, and then in part, so a spiky metric grows tolerant."""
    if metric.lanes & ANOMALIES or not metric.up.peak + metric.down.peak + metric.away.peak + metric.blocks:
        return
    metric.blocks += 1
    least, young = least_scale(metric, rule, tuning), 1 / metric.blocks
    up = tuning.tail_up if metric.troubled else clamp(4 * young, tuning.tail_up, 1.0)
    down, metric.troubled = max(tuning.tail_down, young / 4), False
    leap = tuning.most_growth if metric.seen > tuning.warm_up else np.inf
    fold(metric.up, up, down, leap * (metric.up.size + least))
    fold(metric.down, up, down, leap * (metric.down.size + least))
    fold(metric.away, up, down, leap * (metric.away.size + least))

    metric.floor += tuning.record_down * (metric.centre - metric.floor)
    metric.ceiling += tuning.record_down * (metric.centre - metric.ceiling)
    limit = leap * (metric.ceiling - metric.floor + least)
    metric.floor -= clamp(metric.floor - metric.next_floor, 0.0, limit)
    metric.ceiling += clamp(metric.next_ceiling - metric.ceiling, 0.0, limit)
    metric.next_floor = metric.next_ceiling = metric.centre
    fold(metric.above, tuning.span_up, min(fade, 1.0), limit)
    fold(metric.below, tuning.span_up, min(fade, 1.0), limit)


@kernel(inner=True)
def accept(metric: Any, reading: Any, time: float) -> None:
    """Take the present value as the metric's new level."""
    metric.unsettled_until, metric.usual_level = time + SETTLING, reading.usual
    metric.novelty = 0.5
    if not np.isnan(reading.value):
        metric.level = metric.previous = reading.value
        metric.floor, metric.ceiling = min(metric.floor, reading.value), max(metric.ceiling, reading.value)
        metric.above.size = max(metric.above.size, reading.value - metric.centre)
        metric.below.size = max(metric.below.size, metric.centre - reading.value)
