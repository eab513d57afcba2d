"""The detectors that take each metric by itself, and add up what they find."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from monitor.engine.model.arrays import TINY, Records


class Parameters(NamedTuple):
    cap: float = 4.0  # no one metric counts for more, so that many small moves can outweigh one wild one


@kernel(inner=True, inline=True)
def _capped(move: float, scale: float, cap: float) -> float:
    """The square of move / scale, which approaches that of `cap` smoothly."""
    return (move / (scale + move / cap + TINY)) ** 2


@kernel(inner=True, inline=True)
def jump(rules: Records, readings: Records, parameters: Any) -> float:
    """The distance from the expected value, in typical residuals."""
    total = 0.0
    for j in range(len(readings)):
        reading, rose = readings[j], readings[j].residual > 0
        if reading.judged and (rules[j].up if rose else rules[j].down):
            total += _capped(abs(reading.residual), reading.up if rose else reading.down, parameters.cap)
    return float(np.sqrt(total))


@kernel(inner=True, inline=True)
def drift(readings: Records, parameters: Any) -> float:
    """How far the metrics are beyond their usual ranges, on average, in those ranges' half widths."""
    total = 0.0
    for reading in readings:
        if reading.outside > 1:
            total += np.sqrt(_capped(np.sqrt(reading.outside) - 1, 1.0, parameters.cap))
    return total / len(readings)


@kernel(inner=True, inline=True)
def unrest(readings: Records, parameters: Any) -> float:
    """The step from the sample before, in typical residuals."""
    total = 0.0
    for reading in readings:
        if reading.judged:
            total += _capped(abs(reading.step), (reading.up + reading.down) / 2, parameters.cap)
    return float(np.sqrt(total))


@kernel(inner=True, inline=True)
def record(metrics: Records, readings: Records) -> float:
    """Beyond all that the metric has lately been. That it is a record matters more than by how much."""
    total = 0.0
    for j in range(len(readings)):
        metric, reading = metrics[j], readings[j]
        beyond = max(reading.value - metric.ceiling, metric.floor - reading.value)
        if reading.outside and beyond > 0:
            total += min(beyond / (metric.ceiling - metric.floor + reading.least + TINY), 1.0)
    return float(np.sqrt(total))
