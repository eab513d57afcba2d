"""From the metrics that a host sends to those that are scored: rates for counters, and derived metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.config.detection import HostRules, Metric
from monitor.engine import behaviour
from monitor.engine.counters import COUNTER
from monitor.engine.results import assign
from monitor.formulas import Formula
from monitor.samples import Floats, Rows

PERCENT_CHANGE, PERCENT_TRIVIAL = 5.0, 10.0  # points: fewer count for nothing, and fewer wake nobody
LARGEST = 1e30  # beyond it a value is a sentinel or garbage, and would overflow the models
PLAIN, LOG, ROOT = range(3)
SPACE = ("disk", "filesystem", "inode", "swap")  # a percentage with such a name falls when space is freed

RULE = np.dtype(
    [(name, "f8") for name in ("min_change", "trivial", "below", "above", "lasting")]
    + [(name, "?") for name in ("up", "down", "percent", "space", "count")]
    + [("transform", "i1")],
    align=True,
)
_KINDS = {None: behaviour.UNKNOWN, "counter": behaviour.COUNTER, "count": behaviour.COUNT}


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
    """For hosts that send `inputs`, by slot: `names` are scored, under `rules`.

    `rolled_up` inputs have been through this once, and are scored as they are. Fixed limits are left to the hosts.
    """

    def __init__(self, inputs: tuple[str, ...], settings: HostRules, slots: int, rolled_up: bool = False) -> None:
        self.inputs = inputs
        self._formulas: dict[str, Formula] = {}
        for name, formula in ((name, Formula(text)) for name, text in settings.derived.items()):
            if not rolled_up and set(formula.names) <= {*inputs, *self._formulas}:
                self._formulas[name] = formula
        given = {name: settings.metric(name) for name in (*inputs, *self._formulas)}
        given = {name: rule.rolled_up() for name, rule in given.items()} if rolled_up else given
        self._kinds = np.array([_KINDS.get(given[name].kind, behaviour.GAUGE) for name in inputs], np.int64)
        self._state = {
            "behaviours": np.zeros((slots, len(inputs)), behaviour.BEHAVIOUR),
            "counters": np.zeros((slots, len(inputs)), COUNTER),
        }
        scored = {name: rule for name, rule in given.items() if not rule.ignore}
        self.names, self._units = tuple(scored), [rule.unit or "" for rule in scored.values()]
        # What was learned about a metric holds for as long as this stays the same.
        self.meanings = [
            f"{name in inputs and rule.kind == 'counter'} {rule.transform} {settings.derived.get(name, '')}"
            for name, rule in scored.items()
        ]
        self.rules = np.array([rule_of(name, rule) for name, rule in scored.items()], RULE)

    def compute(self, slot: Rows, time: Floats, values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The scored metrics, and where each changes its meaning. Overwrites `values`, whose columns are the inputs."""
        values[np.abs(values) > LARGEST] = np.nan
        restart = np.zeros(values.shape, np.bool_)
        behaviour.convert(self._state["behaviours"], self._state["counters"], self._kinds, slot, time, values, restart)
        if self.names == self.inputs and not self._formulas:
            return values, restart
        columns, restarts = (dict(zip(self.inputs, each.T, strict=True)) for each in (values, restart))
        for name, formula in self._formulas.items():
            columns[name] = formula(columns).clip(-LARGEST, LARGEST)
            restarts[name] = np.any([np.zeros(len(time)), *(restarts[each] for each in formula.names)], axis=0)
        return np.column_stack([columns[n] for n in self.names]), np.column_stack([restarts[n] for n in self.names])

    def unit(self, slot: int, j: int) -> str:
        name, unit = self.names[j], self._units[j]
        is_rate = name in self.inputs and self._state["behaviours"][slot, self.inputs.index(name)]["counter"]
        return f"{unit.removesuffix('/s')}/s" if is_rate else unit

    def save(self, slot: int) -> dict[str, NDArray[Any]]:
        return {name: records[slot].copy() for name, records in self._state.items()}

    def load(self, slot: int, inputs: list[str], arrays: Mapping[str, NDArray[Any]]) -> None:
        for index, name in enumerate(inputs):
            for part, records in self._state.items() if name in self.inputs else ():
                assign(records[slot, self.inputs.index(name), ...], arrays[part][index, ...])

    def clear(self, slot: int) -> None:
        for records in self._state.values():
            records[slot] = 0


def rule_of(name: str, rule: Metric) -> tuple[Any, ...]:
    percent, default = rule.kind == "percent", rule.min_change is None
    return (
        PERCENT_CHANGE * percent if default else rule.min_change,
        PERCENT_TRIVIAL * (percent and default),
        -np.inf if rule.below is None else rule.below,
        np.inf if rule.above is None else rule.above,
        rule.lasting,
        rule.direction != "down",
        rule.direction != "up",
        percent,
        percent and any(word in name.lower() for word in SPACE),
        rule.kind == "count",
        ("none", "log", "sqrt").index(rule.transform),
    )
