"""Small sums that all of the model uses."""

from typing import Any

from detectors.jit import kernel
from monitor.engine.model.state import MINUTE


@kernel(inner=True, inline=True)
def clamp(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))


@kernel(inner=True, inline=True)
def pace(interval: float) -> float:
    """Rates are per sample, but per minute for hosts that send more often."""
    return min(interval / MINUTE, 1.0)


@kernel(inner=True)
def fold(tail: Any, up: float, down: float, limit: float) -> None:
    """End a block: a tail rises quickly towards a higher peak, up to `limit`, and sinks slowly towards a lower."""
    peak, tail.peak = min(tail.peak, limit), 0.0
    tail.size += (up if peak > tail.size else down) * (peak - tail.size)
