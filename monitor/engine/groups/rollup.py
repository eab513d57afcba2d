"""What a scorer tells the groups: each host's means over the period that is ending, and how far it has got.

A host's rollup is made at its last sample of a period, as its interval foretells, so it depends on that host alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.model.arrays import ScoreBuffer
from monitor.samples import Floats, Rows, Samples

PERIOD = 300.0
JITTER = 0.25  # of its interval, by which a sample may be early or late
SKEW = 15.0  # seconds for which a host that is behind the stream's clock is awaited
UNTIL = ""  # the first metric of a rollup: the time until which it speaks for its host

SUM = np.dtype([("total", "f8"), ("count", "f8")])


@kernel
def roll_up(sums: NDArray[Any], due: Floats, slot: Rows, buffer: ScoreBuffer, rows: Rows, rollups: Floats) -> int:
    """Fills in the rows at which a rollup is due, and its values. Returns their number."""
    made = 0
    for row in range(len(slot)):
        own, until = sums[slot[row]], buffer.time[row] + (1 + JITTER) * buffer.interval[row]
        for j in range(len(own)):
            if not (np.isnan(buffer.value[row, j]) or buffer.muted[row]):
                own[j].total, own[j].count = own[j].total + buffer.value[row, j], own[j].count + 1
        if not 0 < due[slot[row]] - until <= 2 * PERIOD:  # also if its clock has gone back
            rows[made], rollups[made, 0], due[slot[row]] = row, until, (until // PERIOD + 1) * PERIOD
            for j in range(len(own)):
                rollups[made, 1 + j], own[j].total, own[j].count = own[j].total / own[j].count, 0.0, 0.0
            made += 1
    return made


class Progress(NamedTuple):
    """Of one scorer, since it last told."""

    rollups: Sequence[Samples] = ()
    watermark: float | None = 0.0  # None while there is more to tell
    clock: float = 0.0


def watermark(last: Floats, interval: Floats, settled: float) -> float:
    """A time before which these hosts are expected to send nothing more."""
    awaited = last + 2 * interval > settled
    soonest = np.min((last + (1 - JITTER) * interval)[awaited], initial=np.inf)
    return float(np.clip(soonest, settled - SKEW, settled + 1)) if settled else 0.0
