"""One sample's way through the model: read, check, learn."""

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.checks import band, data, limit, trend
from monitor.engine.checks.surprise import check as surprise
from monitor.engine.checks.surprise import correlation, pattern, score
from monitor.engine.model import baseline, blocks, changes, episodes, seasonality
from monitor.engine.model.arrays import ModelState, ScoreBuffer, Workspace
from monitor.engine.model.episodes import ANOMALY, INFO, MUTED, RECORDED_FOR, RESET
from monitor.engine.model.seasonality import QUARTER
from monitor.engine.results import Verdict
from monitor.samples import Rows


@kernel
def run(model: ModelState, work: Workspace, buffer: ScoreBuffer, slots: Rows, at: Rows, stop: Rows) -> None:
    """Move each host on from row `at`, until `stop` or until it has news."""
    for index in range(len(slots)):
        while at[index] < stop[index] and not model.hosts[slots[index]].news:
            _step(model, work, slots[index], buffer, at[index])
            at[index] += 1


@kernel(inner=True, inline=True)
def _step(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    settings, host, time = work.settings[0], model.hosts[slot], buffer.time[row]
    warm, last, quarter = host.seen >= settings.warm_up, host.quarter, int(buffer.local[row] // QUARTER)
    if quarter != last:
        seasonality.turn(model, work, slot, quarter)
    present = _read(model, work, slot, buffer, row)
    unexplained = surprise.assess(model, work, slot, buffer, row)
    if not begin(model, slot, buffer, row, warm):
        return

    limit.check_fixed(model, work, slot, buffer, row)
    data.check(model, work, slot, buffer, row)
    if warm and present:
        if surprise.is_due(host, settings, unexplained, time, buffer.interval[row]):
            surprise.report(model, work, slot, buffer, row, host.raised_since, True)
        band.check(model, work, slot, buffer, row)
        limit.check_saturation(model, work, slot, buffer, row)
        if quarter // 4 != last // 4:
            trend.check(model, work, slot, buffer, row, last)
    conclude(model, work, slot, buffer, row, warm)
    if present:
        _learn(model, work, slot, buffer, row)


@kernel(inner=True, inline=True)
def begin(model: ModelState, slot: int, buffer: ScoreBuffer, row: int, warm: bool) -> bool:
    """With the row scored: whether it is to be checked and learned, which it is not during maintenance."""
    host = model.hosts[slot]
    host.rows += 1
    host.frozen = warm and buffer.frozen[row]  # a host that never warmed up would never page
    if not warm:
        buffer.score[row] = np.nan
        for index in range(buffer.detector_scores.shape[1]):
            buffer.detector_scores[row, index] = np.nan
    host.score = buffer.score[row]
    if buffer.muted[row]:
        buffer.verdict[row], host.raised_since, host.odd_since = Verdict.MAINTENANCE, 0.0, 0.0
        for j in range(model.metrics.shape[1]):
            episodes.end_all(model, slot, j, int64(MUTED))
            metric = model.metrics[slot, j]
            metric.band.side, metric.limit.beyond_since, metric.limit.saturated_since = 0, 0.0, 0.0
    return not buffer.muted[row]


@kernel(inner=True, inline=True)
def conclude(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, warm: bool) -> None:
    host, worst = model.hosts[slot], episodes.follow(model, work, slot, buffer, row)
    if worst > INFO:
        buffer.verdict[row] = Verdict.INCIDENT
    elif host.raised_since or host.odd_since:
        buffer.verdict[row] = Verdict.RAISED
    else:
        buffer.verdict[row] = Verdict.NORMAL if warm else Verdict.WARMING


@kernel(inner=True, inline=True)
def _read(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> bool:
    """Returns whether any metric has a value."""
    settings, host, present = work.settings[0], model.hosts[slot], False
    for j in range(len(work.readings)):
        metric, rule = model.metrics[slot, j], work.rules[j]
        if buffer.restart[row, j]:
            restart(model, slot, j)
        if rule.count and not metric.seen and host.seen:  # it was not sent because it was zero
            metric.seen, metric.last_time = host.seen, buffer.time[row]
        baseline.read(metric, rule, settings, work.readings[j], buffer, row, j)
        present |= not np.isnan(work.readings[j].value)
    return present


@kernel(inner=True)
def restart(model: ModelState, slot: int, j: int) -> None:
    episodes.end_all(model, slot, j, int64(RESET))
    model.metrics[slot, j] = model.blank[0]
    for place in range(seasonality.KEPT):
        model.habits[slot, j, place, seasonality.MEAN] = np.nan


@kernel(inner=True, inline=True)
def _learn(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    settings, host, time, interval = work.settings[0], model.hosts[slot], buffer.time[row], buffer.interval[row]
    speed, unreported, recent_trouble = baseline.pace(interval), 0 < time - host.raised_since < episodes.BLIP, False
    held = False
    for j in range(len(work.readings)):
        metric, reading, episode = model.metrics[slot, j], work.readings[j], model.episodes[slot, j, ANOMALY]
        if np.isnan(reading.value):
            continue
        baseline.follow(metric, reading, settings, time, interval)
        changes.follow(metric, reading, host.quarter, interval, settings.accept_after)
        recent_trouble |= episode.check > 0 and time - episode.unacceptable < settings.accept_after
        if host.frozen:
            continue
        if episodes.is_off_the_record(episode, time):
            first = host.quarter - int(RECORDED_FOR / QUARTER)
            seasonality.repeat_last_week(model.habits[slot, j], model.quarters[slot], first)
        else:
            seasonality.note(metric, reading.value)
        if episode.check and episode.unacceptable == time and time - episode.started > settings.accept_after:
            held = True
            continue  # scales are not learned from what must never become normal
        baseline.note_peaks(metric, reading)
        if blocks.is_complete(metric.block, settings.blocks, time) and not unreported:
            baseline.end_block(metric, model.peaks[slot, j], settings, time, work.sorted)
    if host.frozen:
        return
    host.seen += 1
    correlation.learn(model, work, slot, speed)
    if not held:
        score.learn(model, work, slot, time, speed, unreported)
    if not (recent_trouble or host.raised_since or host.odd_since):
        pattern.learn(model, work, slot, speed)
