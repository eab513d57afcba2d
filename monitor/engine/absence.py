"""A host's habit of being away at some time of the day or of the week, learned from the gaps in its own samples."""

import statistics
from typing import Any

import numpy as np

from detectors.jit import kernel
from monitor.engine.localtime import local_time

MINUTE, DAY = 60.0, 86400.0
KEPT = 24  # three weeks of nights
SLACK = 1800.0  # by which a host may leave early or come back late
# A period, how many of them to look back, and how many separate absences among those make a habit.
HABITS = ((7 * DAY, 3, 2), (DAY, 5, 3))

# In a host's entry: a ring of the minutes at which it left and came back, and how many it has been given.
FIELDS = [("left", "u4", (KEPT,)), ("returned", "u4", (KEPT,)), ("absences", "i8")]


@kernel(inner=True)
def record(entry: Any, left: float, returned: float) -> None:
    entry.left[entry.absences % KEPT], entry.returned[entry.absences % KEPT] = left // MINUTE, returned // MINUTE
    entry.absences += 1


@kernel(inner=True)
def latest(entry: Any) -> tuple[float, float]:
    return MINUTE * entry.left[(entry.absences - 1) % KEPT], MINUTE * entry.returned[(entry.absences - 1) % KEPT]


@kernel(inner=True)
def retract(entry: Any) -> None:
    """The latest one was no absence, but a wrong clock."""
    entry.absences -= 1
    entry.returned[entry.absences % KEPT] = 0


def usual_return(entry: Any, time: float, zone: str) -> float | None:
    """By when a host that is usually away at this time is back."""
    if entry["absences"] < 2:
        return None
    left, returned = (local_time(MINUTE * entry[field], zone) for field in ("left", "returned"))
    now = _local(time, zone)
    for period, looked_at, needed in HABITS:
        back = period * np.arange(1, looked_at + 1)
        covers = (left - SLACK <= now - back[:, None]) & (now - back[:, None] < returned)
        if np.count_nonzero(alike := covers.any(axis=0)) >= needed:
            # An absence of several days counts once, by its last day.
            until = statistics.median_low((returned + back[covers.argmax(axis=0)])[alike].tolist()) + SLACK
            guess = time + until - now
            return max(float(guess + until - _local(guess, zone)), time + SLACK)  # the clocks may change meanwhile
    return None


def _local(time: float, zone: str) -> float:
    return float(local_time(np.array([time]), zone)[0])
