"""Puts the rows of several partitions in order, however unevenly those are read.

In a backlog, a row is ready once every partition's clock has passed it. A partition's clock is a running median of
its timestamps, so one wrong host neither holds it back nor drags it on. Once the backlog is read, clocks matter no
more: whatever was sent before a row has arrived a moment after it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.intake.rows import Table, join

Mask = NDArray[np.bool_]

_SPAN = 33  # votes in one median
_STRIDE = 16
_MEMORY = 4 * _SPAN  # the clock is the lowest median of this many votes


class Clock:
    """One partition's sense of time. It holds each row until it has seen enough of the next ones to judge it."""

    def __init__(self) -> None:
        self.now = -np.inf
        self.held: list[Table] = []
        self._votes = np.empty(0)

    def place(self, everything: bool) -> Table:
        """Rows with DUE set: to their own time, unless that is out of step with the rows around them."""
        rows = join(self.held)
        if not len(rows):
            return rows
        # A host's tick has one vote, however many points it is made of.
        time, votes = rows["time"], np.ones(len(rows), bool)
        votes[1:] = (np.diff(rows["host"]) != 0) | (np.abs(np.diff(time)) >= 1)
        place = len(self._votes) + np.cumsum(votes) - 1
        cast = np.concatenate([self._votes, time[votes]])
        rows["due"], count = time, len(rows) if everything else 0
        if len(cast) >= _SPAN:
            medians = np.sort(sliding_window_view(cast, _SPAN)[::_STRIDE], axis=1)[:, _SPAN // 2]
            centres = np.arange(len(medians)) * _STRIDE + _SPAN // 2
            low = np.interp(np.arange(len(cast)) - _SPAN, centres, medians, left=-np.inf)
            high = np.interp(np.arange(len(cast)) + _SPAN, centres, medians, right=np.inf)
            # A tick's points lie a little apart, and on input that is in order DUE must be the very time.
            judged = np.clip(cast, low, high)
            rows["due"] = np.where((judged == cast)[place], time, judged[place])
            if len(cast) >= _MEMORY:  # so that it trails the rows still held
                self.now = medians[-_MEMORY // _STRIDE :].min()
            count = count or int(np.searchsorted(place, centres[-1] - _SPAN, "right"))
        if count:
            self._votes = cast[: place[count - 1] + 1][-_MEMORY:].copy()
        self.held = [rows[count:].copy()] if count < len(rows) else []
        return rows[:count]


def in_order(rows: Table, ready: Mask) -> tuple[Table, Table]:
    """As many of each host's samples as are ready, but its earliest ones; and the rest.

    A host that keeps to one partition keeps the order it was sent in, as it would in a file. Others go by time.
    """
    if not ready.any():
        return rows[:0], rows
    sent = np.lexsort((rows["offset"], rows["partition"], rows["host"]))
    host, tp, time, due = (rows[field][sent] for field in ("host", "partition", "time", "due"))
    same_host, same_partition = np.diff(host) == 0, np.diff(tp) == 0
    number = np.concatenate([[0], np.cumsum(~same_host)])
    scattered = np.zeros(number[-1] + 1, bool)
    scattered[number[1:][same_host & ~same_partition]] = True
    # A timestamp from the future would sort last for ever, so it goes just before the sample that followed it.
    stray = np.flatnonzero(same_host & same_partition & (time[:-1] > time[1:]) & (time[:-1] > due[:-1]))
    time[stray] = time[stray + 1]

    own = sent[np.lexsort((time * scattered[number], number))]
    slots = sent[np.lexsort((due, ~ready[sent], number))]
    ordered, ready = rows.take(own), ready[slots]
    ordered["due"], ordered["seen"] = rows["due"][slots], rows["seen"][slots]
    return ordered[ready], ordered[~ready]
