"""The loops of assembly. Each takes points in time order, with their hosts and series numbered from 0."""

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.samples import Floats, Rows

MAX_GAP = 150.0  # a series may pause this long, or for PAUSES of its last step, and still be the same run
PAUSES = 3.0
MAX_STEP = 2.5 * 3600
MAX_SPREAD = 2.0  # the most that the points of one tick are apart
REACH = 1.5  # steps for which a point stands for its series
FIRST_SPREAD, FIRST_REACH = 0.25, 15.0  # for the first point of a run, whose step is not known yet
SUM, MEAN, MAX, MIN = range(4)


@kernel(allocates=True)
def numbered(keys: NDArray[np.int64]) -> Rows:
    """Numbers for digests, in the order of their first appearance, without the sort that np.unique needs."""
    size = 16
    while size < 2 * len(keys):
        size *= 2
    first, numbers, count = np.full(size, -1, np.int32), np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        slot = keys[row] & (size - 1)
        while first[slot] >= 0 and keys[first[slot]] != keys[row]:
            slot = (slot + 1) & (size - 1)
        if first[slot] < 0:
            first[slot], numbers[row] = row, count
            count += 1
        else:
            numbers[row] = numbers[first[slot]]
    return numbers


@kernel(allocates=True)
def link(series: Rows, time: Floats) -> tuple[Rows, Rows, Floats]:
    """Each point's neighbours in its series (-1 at the ends), and its step from the one before (NaN after a break).

    A repeated point is left out, and is its own predecessor.
    """
    last = np.full(len(time), -1)
    before, after, step = np.full(len(time), -1), np.full(len(time), -1), np.full(len(time), np.nan)
    for point in range(len(time)):
        previous = last[series[point]]
        if previous >= 0:
            gap, earlier = time[point] - time[previous], before[previous]
            if gap == 0:
                before[point] = point
                continue
            if gap <= MAX_GAP or (earlier >= 0 and gap <= min(MAX_STEP, PAUSES * (time[previous] - time[earlier]))):
                step[point] = gap
            before[point], after[previous] = previous, point
        last[series[point]] = point
    return before, after, step


def window(time: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Every sample that uses a point is well within these bounds."""
    return time - 2 * MAX_SPREAD, time + MAX_SPREAD + np.where(np.isnan(step), FIRST_REACH, REACH * step)


@kernel(inner=True)
def _spread(step: float) -> float:
    return min(step / 4, MAX_SPREAD) if step == step else FIRST_SPREAD


@kernel(inner=True)
def _reach(step: float) -> float:
    return REACH * step if step == step else FIRST_REACH


@kernel(allocates=True)
def beats(host: Rows, rank: Rows, time: Floats, step: Floats, before: Rows) -> NDArray[np.bool_]:
    """The points that each make a sample: those of the host's lowest-ranked series that is still being sent."""
    lead, beat = np.full(host.max() + 1, -1), np.zeros(len(time), np.bool_)
    for point in range(len(time)):
        last = lead[host[point]]
        if before[point] == point:
            continue
        if last >= 0:
            since = time[point] - time[last]
            if rank[point] > rank[last] and since <= _reach(step[last]):
                continue
            if rank[point] < rank[last] and since <= _spread(step[point]):
                beat[last] = False
        lead[host[point]], beat[point] = point, True
    return beat


@kernel(allocates=True)
def fill(
    firsts: Rows,
    column: Rows,
    original: Rows,
    host: Rows,
    time: Floats,
    step: Floats,
    value: Floats,
    after: Rows,
    combine: Rows,
    starts: Rows,
    moments: Floats,
) -> Floats:
    """A table of columns by samples, from each series' latest point, unless that is stale.

    Host h's samples are at moments[starts[h] : starts[h + 1]]. Series are added to their `column` in the order
    of `firsts`, in which replicas of one `original` are neighbours; only the first with a fresh point counts.
    """
    table, count = np.full((len(combine), len(moments)), np.nan), np.zeros((len(combine), len(moments)), np.int32)
    added = np.full(len(moments), -1)
    for index in range(len(firsts)):
        point, at = firsts[index], column[index]
        sample, end = starts[host[point]], starts[host[point] + 1]
        sample += np.searchsorted(moments[sample:end], time[point] - _spread(step[point]))
        while sample < end:
            following = after[point]
            if following >= 0 and moments[sample] >= time[following] - _spread(step[following]):
                point = following
                continue
            if moments[sample] <= time[point] + _reach(step[point]) and added[sample] != original[point]:
                added[sample] = original[point]
                total, seen = table[at, sample], count[at, sample]
                if seen == 0:
                    total = value[point]
                elif combine[at] == SUM:
                    total += value[point]
                elif combine[at] == MEAN:
                    total += (value[point] - total) / (seen + 1)
                else:
                    total = np.maximum(total, value[point]) if combine[at] == MAX else np.minimum(total, value[point])
                table[at, sample], count[at, sample] = total, seen + 1
            elif following < 0 and added[sample] != original[point]:
                break
            sample += 1
    return table
