"""A mapping's formulas, worked out for some samples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.formulas import Formula
from monitor.samples import OF, Floats, Rows

Choices = Sequence[tuple[Formula, Mapping[str, Any]]]  # a metric's formulas, each with the key of every name in it


class Readings(NamedTuple):
    """Series' values in some samples: of whole hosts, or of one part of each host."""

    series: Mapping[Any, Floats]
    sample: Rows
    part: Rows | int = -1  # a number for its name


def evaluate(metrics: Mapping[str, Choices], readings: Iterable[Readings], count: int) -> tuple[Floats, Rows]:
    """Two tables of samples by metrics: the values, and the part that each is of.

    A formula gives the highest of a host's parts, and the earliest of equals. The first formula with a value counts.
    """
    shape = len(metrics), count
    values, parts, chosen = np.full(shape, np.nan), np.full(shape, -1), np.full(shape, np.inf)
    for series, sample, part in readings:
        for value, owner, best, choices in zip(values, parts, chosen, metrics.values(), strict=True):
            for choice, (formula, key) in enumerate(choices):
                if all(key[name] in series for name in formula.names):
                    result, so_far = formula({name: series[key[name]] for name in formula.names}), best[sample]
                    wins = np.where(choice == so_far, result > value[sample], (choice < so_far) & ~np.isnan(result))
                    rows = sample[wins]
                    value[rows], best[rows] = result[wins], choice
                    owner[rows] = np.broadcast_to(part, len(wins))[wins]
    return values.T, parts.T


def preference(part: str) -> tuple[int, str]:
    """The order in which to give parts. One filesystem may be mounted in many places, and its own is the shortest."""
    return len(part), part


def naming(metrics: Iterable[str], parts: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """The labels that name these metrics' parts."""
    return tuple((metric + OF, part) for metric, part in zip(metrics, parts, strict=True) if part)
