"""Heading for a limit: a metric whose quarters of an hour lie on a rising line."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.checks.limit import is_saturated
from monitor.engine.features import untransformed
from monitor.engine.model import changes, episodes, seasonality
from monitor.engine.model.arrays import DAY, HOUR, ModelState, ScoreBuffer, Singles, Workspace, record
from monitor.engine.model.episodes import ANOMALY, CLIMB, CRITICAL, NEW_NORMAL, RECOVERED, TREND, WARNING
from monitor.engine.model.seasonality import A_DAY, A_WEEK, MEAN, QUARTER, Laps, past

# Quarters to fit, and how far back lie the quarters to subtract from them. A short fit needs its daily cycle removed.
FITS = ((12, 96), (32, 96), (88, 96), (288, 288), (160, 0), (384, 0))
URGENT = 12 * HOUR


class Parameters(NamedTuple):
    straight: float = 0.93  # the share of the variance that the line explains; a step reaches 0.75
    growth: float = 0.25  # of its value, or of the room that a percentage has left


# `high` is since the metric last fell back, `rate` per second, and all values are in the user's units.
STATE = record(rate="f8", high="f8", previous="f8", last_away="f8")


@kernel(inner=True)
def check(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, last: int) -> None:
    """Once an hour. `last` is the latest quarter on record."""
    host, laps, time = model.hosts[slot], model.quarters[slot], buffer.time[row]
    for j in range(len(work.rules)):
        metric, rule, reading = model.metrics[slot, j], work.rules[j], work.readings[j]
        episode, state, ring = model.episodes[slot, j, TREND], metric.trend, model.habits[slot, j]
        now = past(ring, laps, last, MEAN)
        if np.isnan(reading.value) or np.isnan(now):
            if time - metric.last_time > work.settings[0].retire_after:
                episodes.end(host, episode, int64(episodes.RETIRED))
            continue
        value, rate, stretch = untransformed(now, rule.transform), 0.0, 0.0
        if rule.up and (episode.check or (now > metric.usual_high and now > past(ring, laps, last - A_DAY, MEAN))):
            # A metric that has just multiplied has a daily cycle to match, which earlier days cannot remove.
            changed = not rule.percent and (metric.growth > 0 or model.episodes[slot, j, ANOMALY].check > 0)
            parameters = work.settings[0].trend
            rate, stretch = _climb(ring, laps, last, rule, metric, parameters, episode.check > 0, changed)
        if rate:
            state.rate = rate
            urgent = rule.percent and 100 - buffer.value[row, j] < rate * URGENT
            started = episode.started if episode.check else time - stretch
            if episodes.report(host, episode, int64(CLIMB), CRITICAL if urgent else WARNING, started, time):
                episode.origin = episode.lowest = value - rate * stretch
                state.high = state.previous = value
            state.last_away = time
        if episode.check:
            _follow(host, metric, rule, reading, episode, value, time)


@kernel(inner=True)
def _follow(host: Any, metric: Any, rule: Any, reading: Any, episode: Any, value: float, time: float) -> None:
    """A leak that is killed may start again, so a fall ends nothing until the metric has stayed down."""
    state = metric.trend
    episode.highest, episode.last_raised = max(episode.highest, value), min(episode.last_raised, time)
    half = (episode.highest - episode.origin) / 2
    killed, state.previous = state.previous - value > half, value
    if killed or value > state.high or is_saturated(rule, value):
        state.high, episode.last_raised = value, time
    if value > episode.origin + half or not state.last_away:
        state.last_away = time
    down = time - state.last_away >= min(DAY, (episode.reported - episode.started) * 2)
    if down and (reading.outside <= 1 or reading.moved < 0):
        episodes.end(host, episode, int64(RECOVERED))
    elif time - episode.last_raised > DAY and not host.frozen:
        episodes.end(host, episode, int64(NEW_NORMAL))
        changes.accept(metric, reading, host.quarter, time - episode.started)


@kernel(inner=True)
def _climb(
    ring: Singles, laps: Laps, last: int, rule: Any, metric: Any, parameters: Any, known: bool, changed: bool
) -> tuple[float, float]:
    """The rise per second and its length, by the shortest fit that shows one."""
    now = past(ring, laps, last, MEAN)
    value = untransformed(now, rule.transform)
    if rule.percent:
        enough = min(rule.min_change, parameters.growth * (100 - value))
    else:
        enough = max(rule.min_change, parameters.growth * abs(value))
    for length, lag in FITS:
        if changed and lag:
            continue
        slope, straight = _fit(ring, laps, last, length, lag)
        rise = value - untransformed(now - slope * length, rule.transform)
        steady = (
            straight > parameters.straight
            and slope * length > metric.typical_up + metric.typical_down
            and rise > enough
        )
        # A climb to where the metric has lately been is a cycle, not a leak.
        if steady and (known or now - slope * length / 3 > _highest(ring, laps, last - length)):
            return rise / (length * QUARTER), length * QUARTER
    return 0.0, 0.0


@kernel(inner=True)
def _fit(ring: Singles, laps: Laps, last: int, length: int, lag: int) -> tuple[float, float]:
    """The rise in each quarter, and how straight it is."""
    n, sx, sy, sxx, sxy, syy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for x in range(length):
        y = past(ring, laps, last - x, MEAN) - past(ring, laps, last - x - lag if lag else last, MEAN)
        if not np.isnan(y):
            n, sx, sy, sxx, sxy, syy = n + 1, sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
    if n < 8:
        return 0.0, 0.0
    spread, covariance, variance = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
    if spread / n < length * length / 14 or variance <= 0:  # the points do not cover the stretch, or are all alike
        return 0.0, 0.0
    return -covariance / spread, covariance * covariance / (spread * variance)


@kernel(inner=True)
def _highest(ring: Singles, laps: Laps, last: int) -> float:
    """Of the quarters' means in the week up to `last`."""
    highest = -np.inf
    for quarter in range(last - A_WEEK, last + 1):
        mean = seasonality.past(ring, laps, quarter, MEAN)
        highest = mean if mean > highest else highest
    return highest
