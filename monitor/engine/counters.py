"""Cumulative counters as rates, through resets, stray readings and 32-bit wraps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.samples import Floats, Rows

WRAP = 2.0**32

# The latest reading and rate; and after a fall, the reading before it. All zero for a new counter.
COUNTER = np.dtype([("count", "f8"), ("time", "f8"), ("rate", "f8"), ("old_count", "f8"), ("old_time", "f8")])


@kernel(inner=True)
def rate(counter: Any, count: float, time: float) -> float:
    """Takes in a reading. NaN for the first one, and for one that fell."""
    # A fall is a reset or a stray reading. The reading after it tells which.
    if counter.old_time > 0 and count >= counter.old_count:
        counter.count, counter.time = counter.old_count, counter.old_time
    rise, elapsed, found = count - counter.count, time - counter.time, np.nan
    if rise < 0 and counter.count < WRAP and rise + WRAP <= 4 * counter.rate * elapsed:
        rise += WRAP
    if rise >= 0 and counter.time > 0 and elapsed > 0:
        found = counter.rate = rise / elapsed
    counter.old_count, counter.old_time = counter.count, counter.time if rise < 0 else 0.0
    counter.count, counter.time = count, time
    return found


@kernel
def to_rates(counters: NDArray[Any], columns: Rows, owner: Rows, time: Floats, values: Floats) -> None:
    """Overwrites these columns of `values`. `counters` has a row for each owner, and one counter for each column."""
    for row in range(len(time)):
        for index in range(len(columns)):
            count = values[row, columns[index]]
            if not np.isnan(count):
                values[row, columns[index]] = rate(counters[owner[row], index], count, time[row])
