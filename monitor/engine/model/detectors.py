"""All of a host's metrics together: each detector's score for a sample, and the score that they add up to."""

import numpy as np

from detectors.jit import kernel
from detectors.kernels import autoencoder, gaussian, lof
from monitor.engine.model.arithmetic import clamp, fold, pace
from monitor.engine.model.state import (
    AUTOENCODER,
    BUILT_IN,
    CORRELATION,
    LOF,
    TEXTBOOK_BUILT_IN,
    ModelState,
    ScoreBuffer,
    Workspace,
)

MOST_LINGERING = 2.0


@kernel(inner=True)
def score(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> float:
    """Fills in the row's detector scores too."""
    tuning, raw, detector_scores = work.settings[0], work.detectors, buffer.detector_scores[row]
    factor, distance = lof.score(model.windows, slot, work.point)
    error = autoencoder.reconstruct(model.nets, slot, work.point, work.echo)
    if tuning.textbook:
        detector_scores[LOF], detector_scores[AUTOENCODER] = factor / tuning.textbook_lof, error / tuning.textbook_error
        _blame_by_textbook(model, work, slot, buffer, row)
        return float(
            max(
                detector_scores[LOF],
                detector_scores[AUTOENCODER],
                _added(model, work, slot, buffer, row, TEXTBOOK_BUILT_IN),
            )
        )
    # The factor alone is as loud about a tiny move in a dense spot as about a large one.
    raw[LOF] = factor**tuning.lof_power * distance ** (1 - tuning.lof_power)
    raw[AUTOENCODER], raw[CORRELATION] = np.sqrt(error * len(work.point)), 0.0
    if model.steps.factor[slot, 0, 0]:
        raw[CORRELATION] = np.sqrt(gaussian.whiten(model.steps, slot, work.steps, work.whitened))
    return max(_combine(model, work, slot, buffer, row), _added(model, work, slot, buffer, row, BUILT_IN))


@kernel(inner=True, inline=True)
def _combine(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> float:
    """The sum of the detectors, each against its usual size on this host, and with an echo of its recent past."""
    tuning, host, detectors, detector_scores = (
        work.settings[0],
        model.hosts[slot],
        model.detectors[slot],
        buffer.detector_scores[row],
    )
    caution = (1 + tuning.youth / (1 + host.blocks)) * (1 + tuning.fatigue * host.fatigue)
    unit, speed, now = 1 / (caution * len(work.rules) ** tuning.breadth), pace(buffer.interval[row]), 0.0
    for index in range(BUILT_IN):
        detector, raw = detectors[index], work.detectors[index]
        usual = tuning.floors[index] + detector.mean + tuning.tails[index] * detector.tail.size
        detector_scores[index] = unit * tuning.weights[index] * raw / usual
        now += detector_scores[index]
        if not host.frozen and not buffer.muted[row]:
            detector.tail.peak = max(detector.tail.peak, raw)
    kept, total = MOST_LINGERING / max(now, MOST_LINGERING), 0.0
    for index in range(BUILT_IN):
        detector = detectors[index]
        detector.recent += tuning.lingering_rate * (kept * detector_scores[index] - detector.recent)
        detector_scores[index] += tuning.lingering * detector.recent
        total += detector_scores[index]
    host.fatigue *= 1 - tuning.fatigue_down * speed
    return total


@kernel(inner=True, inline=True)
def _added(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, first: int) -> float:
    """The highest score of the detectors that the user added. One without a threshold pages at thrice its tail."""
    highest = 0.0
    for index in range(len(work.calibrated)):
        detector, own = model.detectors[slot, first + index], buffer.extra[row, index]
        work.detectors[first + index] = own
        if not work.calibrated[index]:
            own = (own - detector.mean) / (3 * detector.tail.size) if detector.tail.size else np.nan
        if not np.isnan(own):
            own = clamp(own, 0.0, 1e6)
            highest = max(highest, own)
        buffer.detector_scores[row, first + index] = own
    return highest


@kernel(inner=True)
def _blame_by_textbook(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    """By the distance from the neighbours, with no regard to usual ranges."""
    lof.centre(model.windows, slot, work.echo)
    for j in range(len(work.rules)):
        reading = work.readings[j]
        if not np.isnan(reading.value):
            reading.energy = buffer.share[row, j] = (work.point[j] - work.echo[j]) ** 2 + 1e-12
            reading.outside = np.inf


@kernel(inner=True)
def learn(model: ModelState, work: Workspace, slot: int, speed: float, troubled: bool) -> None:
    """Take in a sample that scored as normal. Ever fewer enter the window as the host ages, until it spans days."""
    tuning, host = work.settings[0], model.hosts[slot]
    if not tuning.textbook:
        gaussian.learn(model.steps, slot, work.steps, tuning.memory / speed)
        if troubled:  # the point still carries the incident's unrest
            return
    host.learned += 1
    rate = max(speed / tuning.memory, 2 / (1 + host.learned))
    for index in range(len(work.detectors)):
        detector, raw = model.detectors[slot, index], work.detectors[index]
        if not np.isnan(raw):
            detector.mean += (rate if detector.mean or index < len(work.detectors) - len(work.calibrated) else 1.0) * (
                raw - detector.mean
            )
            detector.tail.peak = max(detector.tail.peak, raw - detector.mean)
    if tuning.textbook or host.learned >= host.admit_at:
        lof.insert(model.windows, slot, work.point)
        stride = min(1 + 4 * host.learned / model.windows.points.shape[1], tuning.stride / speed)
        host.admit_at = host.learned + int(stride)


@kernel(inner=True)
def end_block(model: ModelState, work: Workspace, slot: int, troubled: bool) -> None:
    tuning, host, detectors = work.settings[0], model.hosts[slot], model.detectors[slot]
    host.blocks += 1
    for index in range(0 if troubled else len(detectors)):
        tail = detectors[index].tail
        if index >= len(detectors) - len(work.calibrated):
            fold(tail, tuning.tail_up if tail.size else 1.0, tuning.tail_down, np.inf)
        else:
            fold(tail, tuning.detector_up, tuning.detector_down, np.inf if host.seen > tuning.warm_up else 0.0)
