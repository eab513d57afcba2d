"""The detectors' scores of a sample, each against its own peaks on this host, and the one score that they make."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from monitor.engine.checks.surprise import correlation, pattern, residuals
from monitor.engine.model import blocks
from monitor.engine.model.arrays import DAY, ModelState, ScoreBuffer, Workspace, record
from monitor.engine.model.baseline import clamp
from monitor.engine.model.seasonality import SETTLED
from monitor.samples import Floats

# The first ones see a sudden change in one sample, and the rest, which are smoothed, a lasting one.
DETECTORS = ("jump", "correlation", "record", "drift", "unrest", "lof", "autoencoder")
JUMP, CORRELATION, RECORD, DRIFT, UNREST, LOF, AUTOENCODER = range(7)
SUDDEN, BUILT_IN = 3, 7


class Parameters(NamedTuple):
    floor: float = 0.08  # of a detector's usual peak
    breadth: float = 0.2  # floors grow with this power of the number of metrics


# Of a detector's raw scores: the smoothed one, the peak in this block, and what earlier blocks' peaks were.
# Of its weighted scores: their recent level, and their mean in quiet times.
DETECTOR = record(smoothed="f8", mean="f8", peak="f8", recent="f8", high="f8", rare="f8", level="f8", quiet="f8")


@kernel(inner=True, inline=True)
def measure(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    """Fill in the row's built-in detector scores."""
    settings, metrics, raw = work.settings[0], model.metrics[slot], work.raw
    raw[JUMP] = residuals.jump(work.rules, work.readings, settings.residuals)
    raw[CORRELATION] = correlation.measure(model, work, slot)
    raw[RECORD] = residuals.record(metrics, work.readings)
    raw[DRIFT] = residuals.drift(work.readings, settings.residuals)
    raw[UNREST] = residuals.unrest(work.readings, settings.residuals)
    raw[LOF], raw[AUTOENCODER] = pattern.measure(model, work, slot)
    trusted = trust(model.hosts[slot], settings, buffer.time[row])
    for index in range(BUILT_IN):
        detector = model.detectors[slot, index]
        detector.smoothed += settings.baseline.level_rate * (raw[index] - detector.smoothed)
        found = raw[index] if index < SUDDEN else max(detector.smoothed - detector.mean, 0.0)
        buffer.detector_scores[row, index] = (
            trusted * settings.weights[index] * found / _usual(detector, index, settings)
        )


@kernel(inner=True, inline=True)
def trust(host: Any, settings: Any, time: float) -> float:
    """A new host's scales have yet to see a whole day's noise, and its level has no habit to carry it."""
    age = min(abs(time - host.block.first) / (SETTLED * DAY), 1.0)
    return float(1 / (2 - age))


@kernel(inner=True, inline=True)
def _usual(detector: Any, index: int, settings: Any) -> float:
    """Correlation goes by the last hours, so that a host that stays restless is one incident and not many."""
    if index == CORRELATION:
        return float(settings.correlation.floor * settings.breadth + detector.recent)
    if index >= LOF or index == DRIFT:
        return float(settings.breadth) if index >= LOF else 1.0
    return float(settings.surprise.floor * settings.breadth + max(detector.high - detector.mean, 0.0))


@kernel(inline=True)
def combine(scores: Floats) -> float:
    """Nearly the larger of the two sums."""
    sudden, lasting = 0.0, 0.0
    for index in range(SUDDEN):
        sudden += scores[index]
    for index in range(SUDDEN, len(scores)):
        lasting += scores[index]
    return float(np.sqrt(np.sqrt(sudden**4 + lasting**4)))


@kernel(inner=True, inline=True)
def news(model: ModelState, work: Workspace, slot: int, scores: Floats, known: bool) -> float:
    """Their total. Three detectors stay high during trouble, so while that is `known` only a further rise counts."""
    settings, counted = work.settings[0], work.sorted[0, :BUILT_IN]
    for index in range(BUILT_IN):
        counted[index], detector = scores[index], model.detectors[slot, index]
        if index >= LOF or index == DRIFT:
            detector.level += settings.pattern.unrest_rate * (scores[index] - detector.level)
            if known:
                counted[index] = min(scores[index], detector.quiet + max(scores[index] - detector.level, 0.0))
            else:
                detector.quiet += (scores[index] - detector.quiet) / settings.baseline.memory
    return combine(counted)


@kernel(inner=True, inline=True)
def limited(total: float, ceiling: float, threshold: float) -> float:
    """While every metric is in its usual range, the score only approaches the threshold."""
    most = min(threshold, 1.0)
    return float(max(min(total, ceiling), most * np.tanh(min(total / most, 4.0))))


@kernel(inner=True, inline=True)
def alone(model: ModelState, settings: Any, slot: int, index: int) -> float:
    """LOF's or the autoencoder's score, when it has only its own past to go by."""
    detector = model.detectors[slot, index]
    usual = settings.pattern.alone * detector.rare + settings.surprise.floor
    return float(detector.smoothed / usual) if settings.weights[index] else 0.0


@kernel(inner=True, inline=True)
def added(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> float:
    """The highest score of the detectors that the user added. One without a threshold pages at thrice its peaks."""
    highest, first = 0.0, len(work.raw) - len(work.calibrated)
    for index in range(len(work.calibrated)):
        detector, score = model.detectors[slot, first + index], buffer.extra[row, index]
        work.raw[first + index] = score - detector.mean
        if not work.calibrated[index]:
            score = (score - detector.mean) / (3 * detector.high) if detector.high else np.nan
        if not np.isnan(score):
            score = clamp(score, 0.0, 1e6)
            highest = max(highest, score)
        buffer.detector_scores[row, first + index] = score
    return highest


@kernel(inner=True, inline=True)
def learn(model: ModelState, work: Workspace, slot: int, time: float, speed: float, unreported: bool) -> None:
    settings, host, first = work.settings[0], model.hosts[slot], len(work.raw) - len(work.calibrated)
    for index in range(len(work.raw)):
        detector, raw = model.detectors[slot, index], work.raw[index]
        if index >= first and not np.isnan(raw):
            if not detector.mean:
                detector.mean, raw = raw, 0.0
            detector.mean += (
                max(speed / settings.baseline.memory, 2 / (2 + host.learned)) * raw * (not host.raised_since)
            )
        elif index == UNREST:
            detector.mean += max(speed / settings.baseline.memory, 2 / (1 + host.seen)) * (raw - detector.mean)
        if LOF <= index < first:
            raw = detector.smoothed * (host.days > 1)  # before that they are still learning
        if raw > detector.peak:
            detector.peak = raw
    # A fault that has yet to be reported must not be taken in.
    if blocks.is_complete(host.block, settings.blocks, time) and not unreported:
        _end_block(model, work, slot, time)


@kernel(inner=True)
def _end_block(model: ModelState, work: Workspace, slot: int, time: float) -> None:
    at, block = work.settings[0].blocks, model.hosts[slot].block
    place = block.count % blocks.KEPT
    blocks.advance(block, time)
    for index in range(len(work.raw)):
        detector, peaks = model.detectors[slot, index], model.detector_peaks[slot, index]
        peaks[place], detector.peak = detector.peak, 0.0
        first, kept = 0, blocks.sort(peaks, block.count, work.sorted[0])
        while index >= LOF and first < kept - 1 and not work.sorted[0, first]:  # it had no opinion in those blocks
            first += 1
        ordered = work.sorted[0, first:kept]
        detector.recent = blocks.recent(peaks, block.count)
        detector.high, detector.rare = blocks.quantile(ordered, at.high), blocks.quantile(ordered, at.rare)
