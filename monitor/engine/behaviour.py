"""Counters and counts that nobody has declared, recognised by how their values behave."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.counters import rate
from monitor.samples import Floats, Rows

UNKNOWN, GAUGE, COUNTER, COUNT = range(4)  # what the configuration says of an input

FIRST_VALUES = 150  # a counter shows in these. A gauge that begins to climb later is in trouble, and must stay one.
LEAST_RISES, RISES_FOR_A_FALL = 10, 100
RESTARTED = 0.1  # a fall to under this share of the value is a restart, which counters do too
LEAST_GAPS = 3

BEHAVIOUR = np.dtype(
    [
        ("values", "i8"),
        ("last", "f8"),
        ("rises", "i8"),
        ("falls", "i8"),
        ("absent", "i8"),  # rows since the last value
        ("gap", "i8"),  # the same before that value
        ("uneven_gaps", "i8"),
        ("counter", "?"),
        ("sent_zero", "?"),
        ("sent_one", "?"),
        ("sent_fraction", "?"),
    ],
    align=True,
)


@kernel
def convert(
    behaviours: NDArray[Any], counters: NDArray[Any], kinds: Rows, slot: Rows, time: Floats, values: Floats,
    restart: NDArray[np.bool_],
) -> None:  # fmt: skip
    """Overwrites counters with rates, and a count's gaps with zero. `restart` marks where a counter begins or ends."""
    for row in range(len(time)):
        for j in range(len(kinds)):
            if kinds[j] == GAUGE:
                continue
            behaviour, value = behaviours[slot[row], j], values[row, j]
            if np.isnan(value):
                behaviour.absent += 1
                if _omits_zeros(behaviour, kinds[j]):
                    values[row, j] = 0.0
                continue
            was_counter = behaviour.counter
            _note(behaviour, value)
            behaviour.counter = kinds[j] == COUNTER or _only_rises(behaviour)
            restart[row, j] = behaviour.counter != was_counter and kinds[j] != COUNTER
            if behaviour.counter:
                values[row, j] = rate(counters[slot[row], j], value, time[row])


@kernel(inner=True, inline=True)
def _note(behaviour: Any, value: float) -> None:
    if behaviour.values:
        behaviour.rises += value > behaviour.last
        behaviour.falls += RESTARTED * behaviour.last <= value < behaviour.last or value < 0
        behaviour.uneven_gaps += behaviour.absent > 0 and behaviour.absent != behaviour.gap
    behaviour.values, behaviour.last = behaviour.values + 1, value
    behaviour.gap, behaviour.absent = behaviour.absent, 0
    behaviour.sent_zero |= value <= 0
    behaviour.sent_one |= value == 1
    behaviour.sent_fraction |= value != np.floor(value)


@kernel(inner=True, inline=True)
def _only_rises(behaviour: Any) -> bool:
    enough = behaviour.rises >= LEAST_RISES + RISES_FOR_A_FALL * behaviour.falls
    return bool(enough and (behaviour.counter or behaviour.values <= FIRST_VALUES))


@kernel(inner=True, inline=True)
def _omits_zeros(behaviour: Any, kind: int) -> bool:
    """Whole numbers down to 1 but never 0, sent now and then. A slower metric's gaps are all alike."""
    if behaviour.counter or behaviour.sent_zero or kind == COUNTER:
        return False
    return bool(
        kind == COUNT or (behaviour.sent_one and not behaviour.sent_fraction and behaviour.uneven_gaps >= LEAST_GAPS)
    )
