"""From scores to findings. Each has a lane and some of the host's metrics, so that the others can begin another."""

from typing import Any

import numpy as np

from detectors.jit import kernel
from monitor.engine.model import habits, learning
from monitor.engine.model.arithmetic import clamp
from monitor.engine.model.state import (
    ANOMALIES,
    BEGAN,
    HOUR,
    MINUTE,
    NEW_NORMAL,
    QUARTER,
    RECOVERED,
    SATURATED,
    TREND,
    WORSENED,
    ModelState,
    Records,
    ScoreBuffer,
    Workspace,
)

LASTING = 30.0  # seconds: anything briefer is a blip
MOST_FATIGUE = 4.0
CALM = 23  # samples that end an incident
APART, SECOND = 60, 1.5  # another incident needs so many samples since the first, and so many thresholds
CRITICAL = 3.0  # thresholds
MEMBER = 0.02  # of the energy of the strangest metric


@kernel(inner=True, inline=True)
def saturated(rule: Any, value: float) -> bool:
    return bool(rule.percent and SATURATED <= value <= 101)


@kernel(inner=True)
def _part(metrics: Records, readings: Records, lanes: int, score: float) -> float:
    """The part of the score that is due to the metrics in exactly these anomaly lanes."""
    own, total, outside = 0.0, 1e-300, 0.0
    for j in range(len(metrics)):
        total += readings[j].energy
        if metrics[j].lanes & ANOMALIES == lanes:
            own, outside = own + readings[j].energy, max(outside, readings[j].outside)
    return float(min(score * np.sqrt(own / total), outside))


@kernel(inner=True)
def _enlist(metrics: Records, work: Workspace, buffer: ScoreBuffer, row: int, lane: int) -> None:
    """Add to the lane the free metrics that are to blame."""
    first, most = -1, 0.0
    for j in range(len(metrics)):
        if not metrics[j].lanes & ANOMALIES and not np.isnan(work.readings[j].value):
            first = j if first < 0 or buffer.share[row, j] > buffer.share[row, first] else first
            most = max(most, work.readings[j].energy)
    for j in range(len(metrics)):
        metric, reading = metrics[j], work.readings[j]
        if j == first or (not metric.lanes & ANOMALIES and reading.outside > 1 and reading.energy > MEMBER * most):
            metric.lanes |= 1 << lane
            metric.lowest = metric.highest = buffer.value[row, j]


@kernel(inner=True)
def _carry_on(
    model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, lane: int, score: float
) -> None:
    tuning, time, interval = work.settings[0], buffer.time[row], buffer.interval[row]
    incident, metrics = model.lanes[slot, lane], model.metrics[slot]
    full, outside = False, False
    for j in range(len(metrics)):
        metric, value = metrics[j], buffer.value[row, j]
        if metric.lanes & 1 << lane and not np.isnan(work.readings[j].value):
            metric.lowest, metric.highest = min(metric.lowest, value), max(metric.highest, value)
            outside |= work.readings[j].outside > min(tuning.threshold, 1.0)
            full |= saturated(work.rules[j], value) and work.readings[j].outside > 1
    raised = full or (outside and score > tuning.release * tuning.threshold)
    incident.last_raised = time if raised else min(incident.last_raised, time)
    if raised and not incident.critical and (full or score >= CRITICAL * tuning.threshold):
        incident.critical, incident.notice = True, incident.notice or WORSENED
    if incident.notice == BEGAN:
        return
    if full and 0 <= time - incident.started - tuning.accept_after < max(HOUR, 2 * interval):
        now = model.hosts[slot].quarter
        for j in range(len(metrics)):
            if metrics[j].lanes & 1 << lane:  # it was on record in case it proved to be a job
                first = now - int((time - incident.started) / QUARTER) - 1
                habits.strike(model.habits[slot, j], model.quarters[slot], first, now)
    calm = clamp(CALM * interval, min(10 * MINUTE, 180 * interval), max(3 * HOUR, 2 * interval))
    if time - incident.last_raised >= calm:
        incident.notice = RECOVERED
    elif raised and time - incident.started >= tuning.accept_after and not full and not model.hosts[slot].frozen:
        incident.notice = NEW_NORMAL
        if tuning.textbook:  # it has only its window to learn the change with
            model.hosts[slot].seen, model.hosts[slot].raised_since = 0, 0.0
        for j in range(len(metrics)):
            if metrics[j].lanes & 1 << lane:
                learning.accept(metrics[j], work.readings[j], time)


@kernel(inner=True)
def judge(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, score: float) -> None:
    """Leaves notices on the host's lanes. `score` is the detectors' own, before the usual ranges limit it."""
    tuning, time, interval = work.settings[0], buffer.time[row], buffer.interval[row]
    host, metrics, incidents = model.hosts[slot], model.metrics[slot], model.lanes[slot]
    free, newest = -1, -1
    for lane in range(TREND):
        if incidents[lane].open:
            newest = lane if newest < 0 or incidents[lane].started > incidents[newest].started else newest
        elif free < 0:
            free = lane
    fresh = buffer.score[row] if newest < 0 else _part(metrics, work.readings, 0, score)
    waiting = host.raised_since > 0 and newest < 0 and _part(metrics, work.readings, 0, 1e30) > 1
    if fresh > tuning.threshold * (tuning.release if waiting else 1.0):
        host.raised_since = min(host.raised_since or time, time)
        sure = time - host.raised_since + interval >= LASTING
        if newest >= 0 and (free < 0 or time - incidents[newest].started < APART * max(interval, MINUTE)):
            _enlist(metrics, work, buffer, row, newest)
        elif sure and (newest < 0 or fresh > SECOND * tuning.threshold):
            incident = incidents[free]
            incident.open, incident.notice = True, BEGAN
            incident.started, incident.last_raised = host.raised_since, time
            host.fatigue = min(host.fatigue + 1, MOST_FATIGUE)
            _enlist(metrics, work, buffer, row, free)
    else:
        host.raised_since = 0.0
    for lane in range(TREND):
        if incidents[lane].open:
            _carry_on(model, work, slot, buffer, row, lane, _part(metrics, work.readings, 1 << lane, score))
