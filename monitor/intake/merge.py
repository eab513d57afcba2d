"""Puts the rows of several partitions in order, however unevenly those are read.

In a backlog, a row is ready once every partition's clock has passed it. Once the backlog is read, clocks matter no
more: whatever was sent before a row has arrived a moment after it.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.intake.rows import Table, join
lazy from monitor.intake.arrival import Arrivals

Mask = NDArray[np.bool_]


class PartitionQueue:
    """Holds each of a partition's rows until its clock has seen enough of the next ones to judge it."""

    def __init__(self) -> None:
        self.watermark = -np.inf
        self.held: list[Table] = []
        self._arrivals: Arrivals | None = None  # a lone partition of whole samples needs none, and so no compiler
        self._shown = 0  # how many of the held rows it has been given

    def take(self, everything: bool) -> Table:
        """The rows that have been judged, with `due` set."""
        rows = join(self.held)
        if not len(rows):
            return rows
        arrivals = self._arrivals = self._arrivals or Arrivals()
        arrivals.add(rows["host"][self._shown :], rows["time"][self._shown :])
        due = arrivals.take(everything)
        judged, rest = rows[: len(due)], rows[len(due) :].copy()
        judged["due"] = due
        self.watermark, self.held, self._shown = arrivals.watermark, [rest] if len(rest) else [], len(rest)
        return judged


def waited(rows: Table, since: float, grace: float) -> Mask:
    """The rows that were seen by this moment of the wall clock.

    Partitions are read a little apart, which in a fast stream is minutes of data. So for `grace` seconds more, a row
    does not overtake one that is still waiting.
    """
    old = rows["seen"] <= since
    first: float = rows["due"][~old].min(initial=np.inf)
    return old & ((rows["due"] <= first) | (rows["seen"] <= since - grace))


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
