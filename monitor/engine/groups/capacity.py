"""How many members a group usually has at this hour, from its sizes on earlier days."""

import statistics
from typing import Any, NamedTuple

import numpy as np

from monitor.engine.groups.arrays import COUNTED
from monitor.engine.model.seasonality import A_DAY, A_WEEK, QUARTER

REACH = 5  # quarters on either side that count as this hour: enough for a change of the clocks
BEFORE = 12  # quarters in which a fall to this hour's size is looked for
SLACK = 0.25  # of its daily swing, by which a group that scales with its load may be under its usual size


class Capacity(NamedTuple):
    lately: int  # its largest size in the last hour
    usual: int | None  # the least that is usual at this hour; None before a day has passed
    slack: int = 0
    scales_in: bool = False  # on most days it shrinks at about this time


def capacity(group: Any, time: float) -> Capacity:
    quarter = int(time // QUARTER)

    def sizes(first: int, last: int) -> list[int]:
        quarters = np.arange(max(first, group["counted"] - COUNTED + 1), min(last, group["counted"]) + 1)
        return [size - 1 for size in group["sizes"][quarters % COUNTED].tolist() if size]

    def hour(back: int) -> list[int]:
        return sizes(quarter - back - REACH, quarter - back + REACH)

    lately, days = max(sizes(quarter - 4, quarter), default=0), [n * A_DAY for n in range(1, 8) if hour(n * A_DAY)]
    if not days:
        return Capacity(lately, None)
    usual = statistics.median_low(min(hour(back)) for back in days)
    weekly = max((min(hour(back)) for back in (A_WEEK, 2 * A_WEEK) if hour(back)), default=usual)
    swing = statistics.median_low(int(np.ptp(sizes(quarter - back, quarter - back + A_DAY) or [0])) for back in days)
    falls = [max(sizes(quarter - back - BEFORE, quarter - back), default=0) > min(hour(back)) for back in days]
    scales_in = 2 * sum(falls) > len(days) or (weekly < usual and len(days) == 7 and falls[-1])
    return Capacity(lately, min(usual, weekly), int(SLACK * swing), scales_in)
