"""From the metrics that a host sends to those that are scored: rates for counters, and derived metrics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.config.detection import HostRules
from monitor.engine.counters import to_rates
from monitor.formulas import Formula
from monitor.samples import Floats, Rows

PERCENT_CHANGE = 5.0  # nobody wants to be woken for fewer points than this
LARGEST = 1e30  # beyond it a value is a sentinel or garbage, and would overflow the models
PLAIN, LOG, ROOT = range(3)

RULE = np.dtype([("min_change", "f8"), ("up", "?"), ("down", "?"), ("percent", "?"), ("transform", "i1")], align=True)


@kernel(inner=True)
def transformed(value: float, transform: int) -> float:
    if transform == PLAIN:
        return value
    return float(np.copysign(np.log1p(abs(value)) if transform == LOG else np.sqrt(abs(value)), value))


@kernel(inner=True)
def untransformed(value: float, transform: int) -> float:
    if transform == PLAIN:
        return value
    return float(np.copysign(np.expm1(min(abs(value), 80.0)) if transform == LOG else value * value, value))


class Features:
    """For hosts that send `inputs`: `names` are scored, under `rules`."""

    def __init__(self, inputs: tuple[str, ...], settings: HostRules) -> None:
        self.inputs = inputs
        self._formulas: dict[str, Formula] = {}
        for name, formula in ((name, Formula(text)) for name, text in settings.derived.items()):
            if set(formula.names) <= {*inputs, *self._formulas}:
                self._formulas[name] = formula
        given = {name: settings.metric(name) for name in (*inputs, *self._formulas)}
        self.counters = tuple(name for name in inputs if given[name].kind == "counter")
        self._counter_columns = np.array([inputs.index(name) for name in self.counters], np.int64)
        scored = {name: rule for name, rule in given.items() if not rule.ignore}
        self.names = tuple(scored)
        # What was learned about a metric holds for as long as this stays the same.
        self.meanings = [
            f"{name in self.counters} {rule.transform} {settings.derived.get(name, '')}"
            for name, rule in scored.items()
        ]
        self.rules = np.array(
            [
                (
                    PERCENT_CHANGE * (rule.kind == "percent") if rule.min_change is None else rule.min_change,
                    rule.direction != "down",
                    rule.direction != "up",
                    rule.kind == "percent",
                    ("none", "log", "sqrt").index(rule.transform),
                )
                for rule in scored.values()
            ],
            RULE,
        )

    def compute(self, counters: NDArray[Any], slot: Rows, time: Floats, values: Floats) -> Floats:
        """Overwrites `values`, whose columns are the inputs."""
        values[np.abs(values) > LARGEST] = np.nan
        if self.counters:
            to_rates(counters, self._counter_columns, slot, time, values)
        if self.names == self.inputs and not self._formulas:
            return values
        columns = dict(zip(self.inputs, values.T, strict=True))
        for name, formula in self._formulas.items():
            columns[name] = formula(columns).clip(-LARGEST, LARGEST)
        return np.array([columns[name] for name in self.names]).reshape(-1, len(time)).T.copy()
