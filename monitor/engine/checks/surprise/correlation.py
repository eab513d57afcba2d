"""Metrics that move unlike they do together: the Mahalanobis distance of the step from the sample before."""

from typing import NamedTuple

import numpy as np

from detectors.jit import kernel
from detectors.kernels import gaussian
from monitor.engine.model.arrays import TINY, ModelState, Workspace
from monitor.engine.model.baseline import clamp


class Parameters(NamedTuple):
    floor: float = 9.0  # of its usual peak


@kernel(inner=True, inline=True)
def measure(model: ModelState, work: Workspace, slot: int) -> float:
    for j in range(len(work.readings)):
        metric, reading = model.metrics[slot, j], work.readings[j]
        scale = metric.span + metric.reach + reading.least + TINY
        work.steps[j] = (
            clamp(reading.step / scale, -1.0, 1.0) if metric.block.count and not np.isnan(reading.value) else 0.0
        )
    if not model.steps.factor[slot, 0, 0]:
        return 0.0
    return float(np.sqrt(gaussian.whiten(model.steps, slot, work.steps, work.whitened)))


@kernel(inner=True, inline=True)
def learn(model: ModelState, work: Workspace, slot: int, speed: float) -> None:
    gaussian.learn(model.steps, slot, work.steps, work.settings[0].baseline.memory / speed)
