"""Slow leaks: a metric whose quarters of an hour lie on a rising line."""

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.features import untransformed
from monitor.engine.model.habits import MEAN, WEEK, past
from monitor.engine.model.hysteresis import saturated
from monitor.engine.model.learning import SETTLING
from monitor.engine.model.state import (
    BEGAN,
    DAY,
    HOUR,
    QUARTER,
    QUARTERS_A_DAY,
    RECOVERED,
    TREND,
    WORSENED,
    ModelState,
    ScoreBuffer,
    Singles,
    Workspace,
)

# Quarters to fit, and how far back lie the quarters to subtract from them. A short fit needs its daily cycle removed.
FITS = ((12, 96), (32, 96), (88, 96), (288, 288), (160, 0), (384, 0))
STRAIGHT = 0.93  # the share of the variance that the line explains; a step reaches 0.75
GROWTH = 0.25  # of its value, for a metric with no limit to run into
URGENT = 12 * HOUR


@kernel(inner=True)
def _fit(ring: Singles, quarters: NDArray[np.int16], last: int, length: int, lag: int) -> tuple[float, float]:
    """The rise in each quarter, and how straight it is."""
    n, sx, sy, sxx, sxy, syy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for x in range(length):
        y = past(ring, quarters, last - x, MEAN) - past(ring, quarters, last - x - lag if lag else last, MEAN)
        if not np.isnan(y):
            n, sx, sy, sxx, sxy, syy = n + 1, sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
    if n < 8:
        return 0.0, 0.0
    spread, covariance = sxx - sx * sx / n, sxy - sx * sy / n
    if spread / n < length * length / 14:  # the points do not cover the stretch
        return 0.0, 0.0
    return -covariance / spread, covariance * covariance / (spread * (syy - sy * sy / n))


@kernel(inner=True)
def _highest(ring: Singles, quarters: NDArray[np.int16], last: int) -> float:
    """In the week up to `last`. A climb to where the metric has lately been is a cycle, not a leak."""
    highest = -np.inf
    for quarter in range(last - WEEK, last + 1):
        mean = past(ring, quarters, quarter, MEAN)
        highest = mean if mean > highest else highest
    return highest


@kernel(inner=True)
def look(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, last: int) -> None:
    """Open, worsen or end the host's trend. `last` is the latest quarter on record."""
    incident, quarters, time = model.lanes[slot, TREND], model.quarters[slot], buffer.time[row]
    for j in range(len(work.rules)):
        metric, rule, ring = model.metrics[slot, j], work.rules[j], model.habits[slot, j]
        now, member = past(ring, quarters, last, MEAN), metric.lanes >> TREND
        if not rule.up or np.isnan(work.readings[j].value) or np.isnan(now) or (incident.open and not member):
            continue
        value, noise = untransformed(now, rule.transform), metric.up.size + metric.down.size
        gain = now - past(ring, quarters, last - QUARTERS_A_DAY, MEAN)
        slope, stretch = 0.0, 0
        if member or (gain > 0 and now > metric.usual_high):
            for length, lag in FITS:
                rate, straight = _fit(ring, quarters, last, length, lag)
                rise = value - untransformed(now - rate * length, rule.transform)
                enough = max(rule.min_change, 0.0 if rule.percent else GROWTH * abs(value))
                steady = straight > STRAIGHT and rate * length > noise and rise > enough
                if steady and (member or now - rate * length / 3 > _highest(ring, quarters, last - length)):
                    slope, stretch = rise / (length * QUARTER), length
                    break
        if slope and not incident.open:
            incident.open, incident.notice, incident.started = True, BEGAN, time - stretch * QUARTER
            incident.origin, incident.last_raised = value - slope * stretch * QUARTER, time
            metric.lanes |= 1 << TREND
            metric.lowest = metric.highest = value
        elif not member:
            continue
        metric.unsettled_until, metric.highest = time + SETTLING, max(metric.highest, value)
        full = saturated(rule, value)
        if slope or full or (gain > 0 and value >= metric.highest):
            incident.last_raised = time
        if slope:
            incident.seconds_left = max(100 - buffer.value[row, j], 0.0) / slope
        if rule.percent and not incident.critical and (full or 0 < incident.seconds_left < URGENT):
            incident.critical, incident.notice = True, incident.notice or WORSENED
        if value < (incident.origin + metric.highest) / 2:
            incident.notice = RECOVERED
    incident.last_raised = min(incident.last_raised, time)
    if incident.open and time - incident.last_raised > DAY:
        incident.notice = RECOVERED
