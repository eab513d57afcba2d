"""Scales that follow how often something strays, never how far.

Time is cut into blocks, and each block leaves only its peak. A scale is a quantile of the latest peaks, so one fault
is one vote, however large it was.
"""

from typing import Any, NamedTuple

from detectors.jit import kernel
from monitor.engine.model.arrays import HOUR, Singles, record
from monitor.samples import Floats

KEPT = 64
LEAST_ROWS = 12

BLOCK = record(count="i8", rows="i8", start="f8", first="f8")


class Parameters(NamedTuple):
    length: float = 4 * HOUR
    youth: float = 8.0  # a block is at most this part of the age, so that a new host has scales within minutes
    typical: float = 0.3  # this and the next two are quantiles of the peaks
    high: float = 0.85
    rare: float = 0.97


@kernel(inner=True, inline=True)
def is_complete(block: Any, parameters: Any, time: float) -> bool:
    """Counts a row."""
    if not block.count and not block.rows:
        block.first = block.start = time
    block.rows += 1
    length = min(parameters.length, (time - block.first) / parameters.youth)
    return bool(block.rows >= LEAST_ROWS and abs(time - block.start) >= length)


@kernel(inner=True, inline=True)
def advance(block: Any, time: float) -> None:
    block.count, block.rows, block.start = block.count + 1, 0, time


@kernel(inner=True, inline=True)
def insert(ordered: Floats, count: int, value: float) -> None:
    while count and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value


@kernel(inner=True)
def sort(peaks: Singles, count: int, out: Floats) -> int:
    """Put the peaks of the latest blocks in `out`, in rising order. Returns how many there are."""
    kept = min(count, KEPT)
    for index in range(kept):
        insert(out, index, float(peaks[index]))
    return kept


@kernel(inner=True, inline=True)
def quantile(ordered: Floats, share: float) -> float:
    """Rounded down, so that the highest peak never counts unless it is the only one."""
    return float(ordered[int(share * (len(ordered) - 1))])


@kernel(inner=True, inline=True)
def recent(peaks: Singles, count: int) -> float:
    """What each of the last two blocks reached."""
    return float(min(peaks[(count - 1) % KEPT], peaks[(count - 2) % KEPT]))
