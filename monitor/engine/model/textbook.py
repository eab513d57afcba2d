"""The `textbook` preset's step: metrics scaled by their extremes, and raw LOF and error against fixed thresholds."""

import numpy as np

from detectors.jit import kernel
from detectors.kernels import autoencoder, lof
from monitor.engine.checks import limit
from monitor.engine.checks.surprise import check as surprise
from monitor.engine.checks.surprise import pattern, score
from monitor.engine.features import transformed
from monitor.engine.model import baseline, step
from monitor.engine.model.arrays import TINY, ModelState, ScoreBuffer, Workspace
from monitor.engine.model.episodes import ANOMALY, BLIP, NEW_NORMAL
from monitor.samples import Rows

DETECTORS = ("lof", "autoencoder")
LEAST_DISTANCE = 1e-3


@kernel
def run(model: ModelState, work: Workspace, buffer: ScoreBuffer, slots: Rows, at: Rows, stop: Rows) -> None:
    """As `step.run`."""
    for index in range(len(slots)):
        while at[index] < stop[index] and not model.hosts[slots[index]].news:
            _step(model, work, slots[index], buffer, at[index])
            at[index] += 1


@kernel(inner=True)
def _step(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    settings, host, time, scores = work.settings[0], model.hosts[slot], buffer.time[row], buffer.detector_scores[row]
    warm = host.seen >= settings.warm_up
    present = _read(model, work, slot, buffer, row)
    scores[0] = lof.score(model.windows, slot, work.point)[0] / settings.textbook.lof
    scores[1] = autoencoder.reconstruct(model.nets, slot, work.point, work.reconstruction) / settings.textbook.error
    buffer.score[row] = max(scores[0], scores[1], score.added(model, work, slot, buffer, row))
    buffer.ceiling[row] = np.inf
    pattern.blame(model, work, slot, buffer, row, True)
    if not step.begin(model, slot, buffer, row, warm):
        return

    limit.check_fixed(model, work, slot, buffer, row)
    if warm and present and surprise.is_due(host, settings, buffer.score[row], time, buffer.interval[row]):
        troubled = False
        for episode in model.episodes[slot, :, ANOMALY]:
            troubled |= episode.check > 0
            episode.last_raised = time
        if not troubled:
            surprise.report(model, work, slot, buffer, row, host.raised_since, False)
    step.conclude(model, work, slot, buffer, row, warm)
    for episode in model.episodes[slot, :, ANOMALY]:
        if episode.notice == NEW_NORMAL:  # it has only its window to learn the change with
            host.seen, host.raised_since = 0, 0.0
    if present:
        _learn(model, work, slot, time, baseline.pace(buffer.interval[row]))


@kernel(inner=True)
def _read(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> bool:
    present = False
    for j in range(len(work.readings)):
        metric, rule, reading = model.metrics[slot, j], work.rules[j], work.readings[j]
        if buffer.restart[row, j]:
            step.restart(model, slot, j)
        reading.value = value = transformed(buffer.value[row, j], rule.transform)
        if not np.isnan(value):
            if not metric.seen:
                baseline.begin(metric, value)
            metric.previous, present = value, True
        reading.judged = not np.isnan(value) and 2 * metric.seen >= min(
            work.settings[0].warm_up, model.hosts[slot].seen
        )
        reading.low, reading.middle, reading.high = metric.floor, (metric.floor + metric.ceiling) / 2, metric.ceiling
        baseline.show(metric, rule, reading, buffer, row, j)
        span = max(metric.ceiling - metric.floor, abs(reading.middle) / 20) + TINY
        counted = 2 * metric.seen >= min(work.settings[0].warm_up, model.hosts[slot].seen)
        work.point[j] = counted * baseline.clamp((metric.previous - metric.floor) / span, -4.0, 5.0)
    return present


@kernel(inner=True)
def _learn(model: ModelState, work: Workspace, slot: int, time: float, speed: float) -> None:
    host = model.hosts[slot]
    learns = not host.frozen and not host.raised_since
    for j in range(len(work.readings)):
        metric, value = model.metrics[slot, j], work.readings[j].value
        if not np.isnan(value):
            metric.seen, metric.last_time = metric.seen + 1, time
            if learns:
                metric.floor, metric.ceiling = min(metric.floor, value), max(metric.ceiling, value)
    if not host.frozen:
        host.seen += 1
        score.learn(model, work, slot, time, speed, 0 < time - host.raised_since < BLIP)
    if learns:
        host.learned += 1
        lof.insert(model.windows, slot, work.point)
