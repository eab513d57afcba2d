"""The stream's clock, read from the timestamps of all hosts together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.batch import SampleBatch
from monitor.samples import Floats, Rows, Samples

STEP = 60.0  # the clock follows one sample this far; to go further it needs three in a row
BEHIND, BEHIND_ROWS = 600.0, 256  # a clock that so many samples in a row trail so far was misled, and goes back

_CLOCK = np.dtype([("now", "f8"), ("last", "f8"), ("second_last", "f8"), ("behind", "i8")])


@kernel
def _follow(clocks: NDArray[Any], time: Floats, ticks: Floats, before: Rows) -> int:
    clock, count = clocks[0], 0
    for row in range(len(time)):
        t = np.floor(time[row])
        clock.behind = clock.behind + 1 if t < clock.now - BEHIND else 0
        if clock.now < t <= clock.now + STEP or clock.behind >= BEHIND_ROWS:
            now = t
        else:
            now = max(clock.now, min(t, clock.last, clock.second_last))
        if now != clock.now:
            clock.now, ticks[count], before[count] = now, now if now > clock.now else -now, row
            count += 1
        clock.second_last, clock.last = clock.last, t
    return count


class StreamClock:
    """Puts the clock's ticks between samples. It has nothing worth saving: a new one picks up anywhere."""

    def __init__(self, feed: int = 0) -> None:
        self._feed = feed
        self._clock = np.zeros(1, _CLOCK)

    @property
    def now(self) -> float:
        """Unix seconds; 0 until the stream has begun."""
        return float(self._clock["now"][0])

    def batch(self, samples: Samples) -> SampleBatch:
        ticks, before = np.empty(len(samples)), np.empty(len(samples), np.int64)
        count = _follow(self._clock, np.ascontiguousarray(samples.time), ticks, before)
        return SampleBatch(samples, ticks[:count], before[:count], self._feed)

    def advance(self, time: float) -> SampleBatch:
        """Follow another feed's clock while this one is idle, so that its last host can be missed too."""
        ticks = np.array([time] if time > self.now else [], np.float64)
        self._clock["now"] = max(time, self.now)
        return SampleBatch(Samples.of([]), ticks, np.zeros(len(ticks), np.int64), self._feed)
