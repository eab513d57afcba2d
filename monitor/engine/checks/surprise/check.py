"""From a high score to the metrics that are to blame, and how much it matters."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.checks.surprise import pattern, score
from monitor.engine.checks.surprise.score import AUTOENCODER, BUILT_IN, LOF
from monitor.engine.model import baseline, changes, episodes
from monitor.engine.model.arrays import MINUTE, TINY, ModelState, ScoreBuffer, Workspace
from monitor.engine.model.episodes import ANOMALY, BLIP, INFO, RELEARN, SURPRISE, WARNING
from monitor.engine.model.seasonality import SETTLED

BARELY = 0.05  # of the usual range, which is wide around a job
CLEARLY_OUTSIDE = 2.0
RELEASE = 0.5  # of the threshold: trouble goes on until its score has fallen below this
BURST = 30.0  # times its record, a rise is no longer one of a metric's bursts


class Parameters(NamedTuple):
    member: float = 0.1  # of the share of the metric that is most to blame
    apart: float = 2.5  # typical residuals that a metric must move by itself, while another explains the score
    slight: float = 0.25  # of the expected value
    lone: float = 3 * MINUTE  # for which a burst of one idle metric is only on record


@kernel(inner=True, inline=True)
def assess(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> float:
    """Fill in the row's score and shares. Returns the part of the score that no reported trouble explains."""
    settings, host, time = work.settings[0], model.hosts[slot], buffer.time[row]
    ceiling, free_ceiling, clearest, apart = 0.0, 0.0, 0.0, _apart(model, settings, slot, time)
    for j in range(len(work.readings)):
        metric, reading = model.metrics[slot, j], work.readings[j]
        buffer.share[row, j], ceiling = _share(metric, reading), max(ceiling, reading.outside)
        if _is_free(model.episodes[slot, j, ANOMALY], reading, apart):
            free_ceiling = max(free_ceiling, reading.outside)
            if reading.outside > 1 and (work.rules[j].percent or _is_young_and_abrupt(metric, reading, settings)):
                clearest = max(clearest, _in_rare_residuals(metric, reading))
        if _comes_or_goes(metric, reading, time, buffer.interval[row]):
            host.relearn_until = time + RELEARN
        elif _is_accepted(metric, work.rules[j], reading):
            calm = episodes.calm_time(settings, buffer.interval[row])
            host.relearn_until = max(host.relearn_until, time + 4 * calm)  # their smoothed scores fall slowly
    score.measure(model, work, slot, buffer, row)
    scores, added, troubled = buffer.detector_scores[row], score.added(model, work, slot, buffer, row), apart > 0
    total = max(score.combine(scores[:BUILT_IN]), added)
    buffer.score[row], buffer.ceiling[row] = score.limited(total, ceiling, settings.threshold), ceiling
    total = max(score.news(model, work, slot, scores, troubled or time < host.relearn_until), added)
    # The score caps each metric's part and damps a young host's, so by itself it can miss one clear move.
    clearest *= score.trust(host, settings, time) / settings.pattern.alone
    unexplained = min(max(total, clearest), free_ceiling)
    if total > RELEASE * settings.threshold and free_ceiling > 1:
        episodes.extend(host.restless, time, episodes.calm_time(settings, buffer.interval[row]))

    by_lof, by_autoencoder = score.alone(model, settings, slot, LOF), score.alone(model, settings, slot, AUTOENCODER)
    alone = max(by_lof, by_autoencoder) if host.days >= SETTLED and time >= host.relearn_until else 0.0
    if alone <= settings.threshold * (RELEASE if host.odd_since else 1.0) or (troubled and not host.odd_since):
        host.odd_since = 0.0
    elif unexplained <= settings.threshold:
        host.odd_since = min(host.odd_since or time, time)
        if time - host.odd_since >= episodes.calm_time(settings, buffer.interval[row]):
            _check_pattern(model, work, slot, buffer, row, alone, by_lof > by_autoencoder, troubled)
    return float(unexplained)


@kernel(inner=True, inline=True)
def _is_young_and_abrupt(metric: Any, reading: Any, settings: Any) -> bool:
    lower, higher = min(reading.value, metric.level), max(reading.value, metric.level)
    return bool(metric.days < SETTLED and lower < settings.band.abrupt * higher)


@kernel(inner=True, inline=True)
def _in_rare_residuals(metric: Any, reading: Any) -> float:
    scale = (metric.rare_up if reading.residual > 0 else metric.rare_down) + reading.least
    return float(abs(reading.residual) / (scale + TINY))


@kernel(inner=True, inline=True)
def _comes_or_goes(metric: Any, reading: Any, time: float, interval: float) -> bool:
    """Then LOF's points change for no fault of the host's."""
    if np.isnan(reading.value):
        return bool(10 * interval < time - metric.last_time < RELEARN)
    return not reading.judged


@kernel(inner=True, inline=True)
def _is_accepted(metric: Any, rule: Any, reading: Any) -> bool:
    """Whether the value is usual only by an operator's word, which LOF and the autoencoder never heard."""
    if not metric.accepted_low <= metric.accepted_high:
        return False
    low, high = metric.usual_low - reading.down, metric.usual_high + reading.up
    least, most = baseline.with_accepted(metric, rule, low, high)
    return bool(least <= reading.value < low or high < reading.value <= most)


@kernel(inner=True, inline=True)
def _share(metric: Any, reading: Any) -> float:
    """People look for the metric that moved far for its range, more than the one that is usually the calmest."""
    if not reading.outside:
        return 0.0
    move = max(abs(reading.value - reading.middle), abs(reading.residual))
    extent = metric.ceiling - metric.floor + reading.least + move / 4 + TINY
    return float((move / extent * min(reading.outside, 1.0)) ** 2)


@kernel(inner=True)
def _check_pattern(
    model: ModelState,
    work: Workspace,
    slot: int,
    buffer: ScoreBuffer,
    row: int,
    alone: float,
    by_lof: bool,
    troubled: bool,
) -> None:
    """LOF or the autoencoder has found the host odd for some time, though no usual range may show it."""
    host, matters = model.hosts[slot], False
    if troubled:
        for episode in model.episodes[slot, :, ANOMALY]:
            if episode.check == SURPRISE and episode.started == host.odd_since:
                episode.last_raised, matters = buffer.time[row], True
    elif buffer.ceiling[row] > CLEARLY_OUTSIDE:  # a metric that is out of its range is the likelier cause
        matters = True
        if alone > work.settings[0].threshold and not buffer.muted[row]:
            report(model, work, slot, buffer, row, host.odd_since, True)
    else:
        pattern.blame(model, work, slot, buffer, row, by_lof)
        j = int64(np.argmax(buffer.share[row]))
        matters = pattern.matters(model.metrics[slot, j], work.rules[j], work.readings[j], buffer.share[row, j])
        for reading in work.readings:  # a move that is too small to count can still explain it
            matters &= not (reading.judged and not reading.outside and not reading.low <= reading.value <= reading.high)
        if matters and alone > work.settings[0].threshold and not buffer.muted[row]:
            report(model, work, slot, buffer, row, host.odd_since, False)
    if matters:
        buffer.score[row] = max(buffer.score[row], alone)
    else:
        host.odd_since = 0.0


@kernel(inner=True, inline=True)
def is_due(host: Any, settings: Any, found: float, time: float, interval: float) -> bool:
    """Whether the score has been over the threshold for longer than a blip."""
    host.raised_since = min(host.raised_since or time, time) if found > settings.threshold else 0.0
    return bool(host.raised_since and time - host.raised_since + interval >= BLIP)


@kernel(inner=True)
def report(
    model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, since: float, outside: bool
) -> None:
    """The metrics with the largest shares: of those that are `outside` their usual range, or else of all."""
    settings, host, time, width = work.settings[0], model.hosts[slot], buffer.time[row], len(work.readings)
    apart, shares, most = _apart(model, settings, slot, time), work.whitened, 0.0
    for j in range(width):
        candidate = _is_candidate(model.episodes[slot, j, ANOMALY], work.readings[j], settings, apart, outside)
        shares[j] = buffer.share[row, j] if candidate else 0.0
        most = max(most, shares[j])
    blamed = 0
    for share in shares:
        blamed += share > settings.impact.member * most
    for j in range(width):
        episode = model.episodes[slot, j, ANOMALY]
        if shares[j] > settings.impact.member * most:
            brief = blamed == 1 < width and time - (episode.started if episode.check else since) < settings.impact.lone
            severity = INFO if outside and _is_harmless(model, work, slot, j, brief) else WARNING
            episodes.report(host, episode, int64(SURPRISE), severity, since, time)


@kernel(inner=True, inline=True)
def _apart(model: ModelState, settings: Any, slot: int, time: float) -> float:
    """How far a metric must move by itself to be blamed, in typical residuals: 0 unless the host is in trouble."""
    for episode in model.episodes[slot, :, ANOMALY]:
        if episode.check:
            return float(settings.impact.apart / score.trust(model.hosts[slot], settings, time) ** 2)
    return 0.0


@kernel(inner=True, inline=True)
def _is_free(episode: Any, reading: Any, apart: float) -> bool:
    """Whether a high score could be news about this metric."""
    if episode.check:
        return bool(episode.severity == INFO)
    scale = reading.up if reading.residual > 0 else reading.down
    return bool(not abs(reading.residual) < apart * scale)


@kernel(inner=True, inline=True)
def _is_candidate(episode: Any, reading: Any, settings: Any, apart: float, outside: bool) -> bool:
    beyond = not outside or reading.outside > min(settings.threshold, 1.0)
    return beyond and _is_free(episode, reading, apart)


@kernel(inner=True)
def _is_harmless(model: ModelState, work: Workspace, slot: int, j: int, brief: bool) -> bool:
    """The band check still pages for any of these that goes far enough, and lasts. A `brief` one has no company yet."""
    settings, metric, rule, reading = work.settings[0], model.metrics[slot, j], work.rules[j], work.readings[j]
    if abs(reading.moved) < rule.trivial or (rule.percent and reading.moved < 0):
        return True
    slight, rose = settings.impact.slight * abs(reading.middle), reading.value > reading.middle
    beyond = reading.value - reading.high if rose else reading.low - reading.value
    near = settings.impact.apart * (reading.up if rose else reading.down) + slight / 4
    if beyond < near and (
        abs(reading.value - reading.middle) < slight or beyond < BARELY * (reading.high - reading.low)
    ):
        return True
    if brief and rose and not rule.percent and metric.usual_low < settings.band.lost**2 * reading.value:
        return True
    # Where percentages show the load, a burst of something that is mostly idle matters only if they show it too.
    bursty = reading.moved > 0 and metric.rare_up > abs(metric.centre)
    if bursty and settings.has_percentages and not rule.percent and reading.value < BURST * metric.ceiling:
        return True
    ring, laps = model.habits[slot, j], model.quarters[slot]
    return changes.is_return(metric, reading, ring, laps, model.hosts[slot].quarter, work.sorted)
