"""Simulated hosts with labelled faults that public data sets lack: small ones, and ones at an ordinary level."""

from collections.abc import Callable
from functools import cache

import numpy as np

from monitor.demo.simulation import CPU, DAY, MEMORY, MONDAY, TRAFFIC, Simulation
from monitor.samples import Floats, Layout, Samples

HOUR = 3600


@cache
def small_faults() -> Samples:
    """Hosts of several sizes and intervals, some with a nightly job. The small ones have a modest fault every day."""
    rng, hosts = np.random.default_rng(0), []
    for number, (metrics, interval) in enumerate(
        [(3, 60), (3, 60), (3, 300), (3, 30), (8, 60), (20, 300), (38, 60)] * 2
    ):
        healthy = Simulation(1, metrics, interval=interval, seed=number).samples(0, 14 * DAY // interval)
        age, values, truth = healthy.time - MONDAY, healthy.values, np.zeros(len(healthy))
        if number % 2:
            values[abs(age % DAY - 3 * HOUR) < 900, CPU] += 50
            truth[age < 4 * DAY] = np.nan
        for day in range(5, 14 if metrics < 10 else 0):
            rows = abs(age - day * DAY - rng.uniform(6, 22) * HOUR) < 900
            column, gain, rise = [(CPU, 1, 18), (MEMORY, 1, 12), (TRAFFIC, 1.7, 0), (TRAFFIC, 0.55, 0)][day % 4]
            values[rows, column], truth[rows] = values[rows, column] * gain + rise, 1
        hosts.append(_host(f"host{number}", healthy.layouts[0].metrics, healthy.time, values, truth))
    return _merged(hosts)


def changed_rhythm() -> Samples:
    """A load that swings between its bounds once an hour begins to do so in minutes. Its metrics stay in step."""

    def spoil(values: Floats, rows: slice) -> None:
        values[rows] = values[rows.start - 2400 : rows.start : 20]

    return _wandering(spoil)


def broken_relation() -> Samples:
    """One metric comes to fall when its load rises, within its usual range and at its usual pace."""

    def spoil(values: Floats, rows: slice) -> None:
        ramp = np.minimum(np.minimum(np.arange(120), np.arange(120)[::-1]) / 20, 1)
        values[rows, 0] += ramp * 2 * (values[:, 0].mean() - values[rows, 0])

    return _wandering(spoil)


def _wandering(spoil: Callable[[Floats, slice], None]) -> Samples:
    """36 metrics follow three loads that ignore the clock. The fault lasts two hours, on the sixteenth day."""
    hosts = []
    for number in range(8):
        rng, minute = np.random.default_rng(number), np.arange(16 * 1440)
        periods, phases = rng.uniform(45, 70, 3), rng.uniform(0, 7, 3)
        load = 0.5 + 0.5 * np.sin(2 * np.pi * minute[:, None] / periods + phases)
        values = (1 + np.tile(load, 12)) * 10 ** rng.uniform(1, 5, 36) * rng.normal(1, 0.01, (len(minute), 36))
        rows, truth = slice(15 * 1440, 15 * 1440 + 120), np.zeros(len(minute))
        spoil(values, rows)
        truth[rows] = 1
        hosts.append(
            _host(f"host{number}", tuple(f"m{j:02}" for j in range(36)), MONDAY + 60.0 * minute, values, truth)
        )
    return _merged(hosts)


def _host(name: str, metrics: tuple[str, ...], time: Floats, values: Floats, truth: Floats) -> Samples:
    return Samples([Layout(name, metrics)], np.zeros(len(time), np.int64), time, values, truth)


def _merged(hosts: list[Samples]) -> Samples:
    joined = Samples.join(hosts)
    return joined.take(np.argsort(joined.time, kind="stable"))
