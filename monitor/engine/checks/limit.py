"""At a limit: a percentage that is saturated, or a value beyond a limit that the user has set."""

from typing import Any

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.model import episodes
from monitor.engine.model.arrays import ModelState, ScoreBuffer, Workspace, record
from monitor.engine.model.episodes import ANOMALY, BLIP, CRITICAL, LIMIT, TALLY, WARNING

SATURATED, FULL = 95.0, 100.0  # percent

STATE = record(saturated_since="f8", beyond_since="f8", saturations=TALLY)


@kernel(inner=True, inline=True)
def is_saturated(rule: Any, value: float) -> bool:
    return bool(rule.percent and value >= SATURATED)


@kernel(inner=True, inline=True)
def check_fixed(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    """These need nothing learned, so they hold from a host's first samples."""
    time = buffer.time[row]
    for j in range(len(work.rules)):
        rule, state, value = work.rules[j], model.metrics[slot, j].limit, buffer.value[row, j]
        if value > rule.above or value < rule.below:
            state.beyond_since = min(state.beyond_since or time, time)
            if time - state.beyond_since >= rule.lasting:
                episode = model.episodes[slot, j, ANOMALY]
                episodes.report(model.hosts[slot], episode, int64(LIMIT), int64(CRITICAL), state.beyond_since, time)
                episode.unacceptable = time
        elif not np.isnan(value):
            state.beyond_since = 0.0


@kernel(inner=True, inline=True)
def check_saturation(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    """A job that saturates the host at this hour every day is in the usual range, and is left alone."""
    settings, time = work.settings[0], buffer.time[row]
    for j in range(len(work.rules)):
        rule, reading, state = work.rules[j], work.readings[j], model.metrics[slot, j].limit
        if not rule.percent or not reading.judged:
            continue
        usual = reading.outside <= 1 or reading.moved < 0 or buffer.high[row, j] >= FULL
        if usual or not is_saturated(rule, buffer.value[row, j]):
            state.saturated_since = 0.0
            continue
        state.saturated_since = min(state.saturated_since or time, time)
        episode = model.episodes[slot, j, ANOMALY]
        if time - state.saturated_since + buffer.interval[row] >= BLIP and not (
            episode.check and episode.held_above < np.inf
        ):
            severity = WARNING if episodes.is_often(state.saturations, settings, time) else CRITICAL
            episodes.report(model.hosts[slot], episode, int64(LIMIT), severity, state.saturated_since, time)
            episodes.count(state.saturations, settings, time)
            episode.held_above = SATURATED
