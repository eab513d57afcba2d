"""When each row of one stream arrived, on that stream's clock. Streams are merged in this order."""

import numpy as np

from monitor.engine.batch import GAP, HELD, SET_BACK, TICK
from monitor.engine.clock import StreamClock
from monitor.samples import Floats, Rows

LOOKAHEAD = 64  # a leap may prove misled by the next move, or within so many rows
TRAIL = 3  # ticks by which the watermark follows the clock
MAX_WAITING = 1 << 18  # rows, for a clock that stands still


class Arrivals:
    """A row arrived at its own time, unless the clock had passed that, or does not reach it with its next tick."""

    def __init__(self) -> None:
        self._clock = StreamClock()
        self._time, self._ticks = np.empty(0), np.empty(0, TICK)  # of the rows that wait to be judged
        self._settled = 0.0  # before those rows
        self._recent = np.zeros(TRAIL)

    @property
    def watermark(self) -> float:
        """Rows that are still to come arrived no earlier."""
        return float(self._recent.min(initial=self._settled))

    def add(self, host: Rows, time: Floats) -> None:
        ticks = self._clock.ticks(host, time)
        self._recent = np.append(self._recent, ticks["time"])[-TRAIL:]
        ticks["before"] += len(self._time)
        self._time, self._ticks = np.concatenate([self._time, time]), np.concatenate([self._ticks, ticks])

    def take(self, everything: bool = False) -> Floats:
        """The arrival times of the next rows that can be judged."""
        time, ticks = self._time, self._ticks
        reach, before = ticks["time"].copy(), ticks["before"]
        for tick in np.flatnonzero(ticks["flags"] & SET_BACK).tolist():
            first = max(min(before.searchsorted(before[tick] - LOOKAHEAD), tick - 2), 0)
            misled = first + np.flatnonzero(np.cumsum(ticks["flags"][first:tick] & GAP))
            if len(misled):  # those rows arrived where the clock stood before it leapt
                reach[misled] = min(reach[misled[0] - 1] if misled[0] else self._settled, reach[tick])
        count = len(time)
        if not everything and count < MAX_WAITING:
            count = int(before[before < min(count - LOOKAHEAD, before.max(initial=0))].max(initial=0))

        rows, time, settles = np.arange(count), time[:count], ticks["flags"] & HELD == 0
        settled = np.append(self._settled, reach[settles])[before[settles].searchsorted(np.arange(count + 1))]
        # Some ticks only end a hold, and a row's first may only end a gap.
        moves = (np.diff(ticks["time"], prepend=0) != 0) & (np.diff(before, append=-1) != 0)
        latest = np.append(reach[moves], np.inf)[before[moves].searchsorted(rows)]
        due: Floats = np.maximum(time, settled[:-1])

        self._settled, self._time, self._ticks = float(settled[-1]), self._time[count:].copy(), ticks[before >= count]
        self._ticks["before"] -= count
        np.copyto(due, latest, where=np.floor(due) > latest)
        return due
