"""Stuck or missing: a metric that has stopped moving, or stopped coming, while its host goes on."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.checks.limit import is_saturated
from monitor.engine.model import episodes
from monitor.engine.model.arrays import HOUR, MINUTE, ModelState, ScoreBuffer, Workspace, record
from monitor.engine.model.episodes import DATA, MISSING, NEW_NORMAL, RECOVERED, RETIRED, STUCK, WARNING

LEAST_VALUES = 10  # that were due


class Parameters(NamedTuple):
    stuck_after: float = 2 * HOUR
    missing_after: float = 30 * MINUTE
    lively: float = 0.85  # the share of its samples in which a metric must change, to count as stuck when it does not


# The shares are as of the last value and the last change, so that a fault does not excuse itself.
STATE = record(
    rows="i8",
    absent="i8",
    presence="f8",  # the share of its host's samples that have it
    values="i8",
    repeats="i8",
    liveliness="f8",  # the share of its values that differ from the one before
    changed="f8",
    rest="f8",  # where it was last stuck
)


@kernel(inner=True, inline=True)
def check(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    settings, host, time, interval = work.settings[0], model.hosts[slot], buffer.time[row], buffer.interval[row]
    memory = 2 * settings.baseline.memory
    for j in range(len(work.readings)):
        metric, reading, episode = model.metrics[slot, j], work.readings[j], model.episodes[slot, j, DATA]
        state = metric.data
        if np.isnan(reading.value):
            _check_missing(host, metric, episode, settings, time, interval)
            continue
        state.rows += state.absent + 1
        state.presence = _share(state.presence, state.absent, state.rows, memory, episode.check == MISSING)
        state.absent = 0
        if episode.check == MISSING or reading.step:
            episodes.end(host, episode, int64(RECOVERED))
        if not reading.step:
            state.repeats += 1
            if not _rests(metric, work.rules[j], buffer.value[row, j]) and not episode.notice:
                _check_stuck(host, metric, episode, settings, time, interval)
            continue
        if episode.check == STUCK:
            state.rest = metric.previous
        state.values += state.repeats + 1
        state.liveliness = _share(state.liveliness, state.repeats, state.values, memory, episode.check == STUCK)
        state.repeats, state.changed = 0, time


@kernel(inner=True, inline=True)
def _check_missing(host: Any, metric: Any, episode: Any, settings: Any, time: float, interval: float) -> None:
    state = metric.data
    state.absent = state.absent + 1 if metric.seen and 2 * metric.days >= host.days else 0  # it is due at this hour
    overdue = state.absent * interval >= settings.data.missing_after and state.absent * state.presence >= LEAST_VALUES
    if episode.check and time - metric.last_time > settings.retire_after:
        episodes.end(host, episode, int64(RETIRED))
        state.presence = 0.0
    elif overdue and state.rows >= settings.warm_up:
        episodes.report(host, episode, int64(MISSING), int64(WARNING), metric.last_time, time)


@kernel(inner=True, inline=True)
def _check_stuck(host: Any, metric: Any, episode: Any, settings: Any, time: float, interval: float) -> None:
    state = metric.data
    long = state.repeats >= LEAST_VALUES and state.repeats * interval >= settings.data.stuck_after
    if episode.check and time - state.changed > settings.retire_after and not host.frozen:
        episodes.end(host, episode, int64(NEW_NORMAL))
        state.liveliness = 0.0
    elif long and state.values >= settings.warm_up and state.liveliness >= settings.data.lively:
        episodes.report(host, episode, int64(STUCK), int64(WARNING), state.changed, time)


@kernel(inner=True, inline=True)
def _share(share: float, misses: int, total: int, memory: float, reported: bool) -> float:
    """A moving share of hits, after some misses and then a hit. A fault that was reported counts for little."""
    rate = 1 / min(total, memory)
    if misses:
        share *= (1 - rate) ** (min(misses, LEAST_VALUES) if reported else misses)
    return share + rate * (1 - share)


@kernel(inner=True, inline=True)
def _rests(metric: Any, rule: Any, value: float) -> bool:
    """At an end of its scale a metric has stopped or is full, which other checks judge. Others have a default."""
    flat_at_this_hour = metric.days and metric.usual_low == metric.usual_high
    return bool(value == 0 or is_saturated(rule, value) or flat_at_this_hour or metric.previous == metric.data.rest)
