"""LOF and the autoencoder. They alone see trouble in which every metric stays inside its usual range.

A point holds each metric's level and its unrest: the smoothed size of its steps. LOF compares the whole point with a
window of normal ones, and so sees a changed rhythm. The autoencoder reconstructs the levels from each other, and so
sees a broken relation.
"""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from detectors.kernels import autoencoder, lof
from monitor.engine.model.arrays import TINY, ModelState, ScoreBuffer, Workspace, record
from monitor.engine.model.baseline import clamp

FURTHEST = 3.0  # ranges from the centre


class Parameters(NamedTuple):
    unrest_rate: float = 0.065
    unrest_weight: float = 10.0
    least_distance: float = 0.1
    stride: float = 10.0  # normal samples for each that enters a full window
    alone: float = 1.7  # times its rare peak, at which either one pages by itself, as one clear move does


FIELDS = record(unrest="f8")


@kernel(inner=True, inline=True)
def measure(model: ModelState, work: Workspace, slot: int) -> tuple[float, float]:
    """LOF's raw score, and the autoencoder's."""
    parameters, width = work.settings[0].pattern, len(work.readings)
    for j in range(width):
        metric, reading = model.metrics[slot, j], work.readings[j]
        scale = _range(metric, reading)
        present = not np.isnan(reading.value)
        if present:
            metric.unrest += parameters.unrest_rate * (min(abs(reading.step) / scale, 1.0) - metric.unrest)
        level = ((reading.value if present else metric.previous) - metric.centre) / scale
        work.point[j], work.point[width + j] = (
            clamp(level, -FURTHEST, FURTHEST),
            parameters.unrest_weight * metric.unrest,
        )
    factor, distance = lof.score(model.windows, slot, work.point)
    autoencoder.reconstruct(model.nets, slot, work.point[:width], work.reconstruction)
    error = 0.0
    for j in range(width):  # the largest, since one broken metric would drown in the small errors of many
        error = max(error, abs(work.point[j] - work.reconstruction[j]))
    # The factor alone is as loud about a tiny move in a dense spot as about a large one.
    return float(distance * np.sqrt(np.sqrt(factor / (distance + TINY)))), float(error)


@kernel(inner=True)
def blame(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, by_lof: bool) -> None:
    """Each metric's part in the distance from the neighbours, or in the error."""
    width = len(work.readings)
    lof.centre(model.windows, slot, work.neighbourhood)
    for j in range(width):
        share = (work.point[j] - work.reconstruction[j]) ** 2
        if by_lof:
            share = 0.0
            for dim in range(j, len(work.point), width):
                share += (work.point[dim] - work.neighbourhood[dim]) ** 2
        buffer.share[row, j] = share + TINY if work.readings[j].judged else 0.0


@kernel(inner=True, inline=True)
def _range(metric: Any, reading: Any) -> float:
    return float(metric.reach + 2 * reading.least + TINY if metric.block.count else np.inf)


@kernel(inner=True, inline=True)
def matters(metric: Any, rule: Any, reading: Any, share: float) -> bool:
    """Whether a metric's part is a move that its rules count, whichever way it went."""
    return bool(
        rule.up and rule.down and (rule.transform or np.sqrt(share) * _range(metric, reading) >= 2 * rule.min_change)
    )


@kernel(inner=True, inline=True)
def learn(model: ModelState, work: Workspace, slot: int, speed: float) -> None:
    """Take in a normal sample. Ever fewer enter the window as the host ages, until it spans days."""
    host = model.hosts[slot]
    host.learned += 1
    if host.learned >= host.admit_at:
        lof.insert(model.windows, slot, work.point)
        stride = min(1 + 4 * host.learned / model.windows.points.shape[1], work.settings[0].pattern.stride / speed)
        host.admit_at = host.learned + int(stride)
