"""A fleet of made-up servers with daily habits and, if asked, faults."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from monitor.demo.services import Service
from monitor.samples import Floats, Layout, Samples

FaultKind = Literal["runaway", "drop", "surge", "leak", "silence"]
KINDS: tuple[FaultKind, ...] = ("runaway", "drop", "surge", "leak", "silence")
ROLES = ("web", "api", "db", "cache")
MONDAY = 1_767_571_200.0  # 2026-01-05T00:00:00Z
DAY = 86400
CPU, MEMORY, TRAFFIC = range(3)


class Fault(NamedTuple):
    """Trouble on the host of that number, from tick `start` for `length` ticks.

    runaway: cpu saturates. drop: traffic all but stops. surge: traffic trebles and cpu follows.
    leak: memory climbs steadily by 35 points. silence: no samples.
    """

    kind: FaultKind
    host: int
    start: int
    length: int


class Simulation:
    """Every host sends one sample a tick. A tick's values depend on the seed alone, not on how ticks are asked for."""

    def __init__(
        self,
        hosts: int = 24,
        metrics: int = 3,
        *,
        interval: float = 60,
        start: float = MONDAY,
        seed: int = 0,
        faults: Iterable[Fault] = (),
        services: Iterable[Service] = (),
    ) -> None:
        self.services = list(services)
        self.interval, self.start, self.seed, self.faults = interval, start, seed, list(faults)
        self.metrics = ("cpu", "memory", "traffic", *(f"metric_{n}" for n in range(4, metrics + 1)))[:metrics]
        self.hosts = [f"{ROLES[n % len(ROLES)]}-{n // len(ROLES) + 1:02}" for n in range(hosts)]
        self._layouts = [Layout(host, self.metrics) for host in self.hosts]

        rng = np.random.default_rng([seed, 0])
        shape = (hosts, max(metrics, 3))
        self._peak = rng.uniform(13, 16, (hosts, 1)) / 24
        self._period, self._phase = rng.uniform(0.1, 0.3, shape) * DAY, rng.uniform(0, 2 * np.pi, shape)
        # A metric is `level` at night, `swing` times more at the day's peak, and noisy by a share of its value.
        self._level, self._swing = 10 ** rng.uniform(0, 4, shape), rng.uniform(0, 1.5, shape)
        self._level[:, :3] = rng.uniform([14, 38, 4e6], [24, 55, 2e7], (hosts, 3))
        self._swing[:, :3] = rng.uniform([0.9, 0.04, 1.5], [1.3, 0.1, 2.5], (hosts, 3))
        self._noise = np.full(shape[1], 0.04)
        self._noise[MEMORY] = 0.005

    def samples(self, first: int, last: int) -> Samples:
        """Ticks from `first` up to but not including `last`, in time order. `truth` is 1 during a fault."""
        time = self.start + self.interval * np.arange(first, last, dtype=np.float64)
        values = self._healthy(first, time)
        truth = np.zeros(values.shape[:2])
        for fault in self.faults:
            begin, end = max(fault.start, first), min(fault.start + fault.length, last)
            if begin < end:
                ticks = slice(begin - first, end - first)
                _spoil(values[ticks, fault.host], fault.kind, (np.arange(begin, end) - fault.start) / fault.length)
                truth[ticks, fault.host] = 1
        values[..., :TRAFFIC] = values[..., :TRAFFIC].clip(0, 100)
        tick, host = np.nonzero(~np.isnan(values[..., CPU]))
        sent = values[tick, host, : len(self.metrics)].round(2)
        own = Samples(self._layouts, np.ascontiguousarray(host), time[tick], sent, truth[tick, host])
        if not self.services:
            return own
        joined = Samples.join([own, *(each.samples(first, last, self.start, self.interval) for each in self.services)])
        return joined.take(np.argsort(joined.time, kind="stable"))

    def batches(self, ticks: int, rows: int = 50_000) -> Iterator[Samples]:
        """The first `ticks` ticks, about `rows` samples at a time."""
        step = max(rows // max(len(self.hosts), 1), 1)
        for first in range(0, ticks, step):
            yield self.samples(first, min(first + step, ticks))

    def scatter(self, first: int, last: int, every: int, kinds: tuple[FaultKind, ...] = KINDS) -> None:
        """Add a fault every so many ticks from `first` to `last`, taking kinds and hosts in turn."""
        rng = np.random.default_rng([self.seed, 1, first])
        hosts = rng.permutation(len(self.hosts)).tolist()
        for n, start in enumerate(range(first, last, every)):
            kind = kinds[n % len(kinds)]
            length = int(rng.integers(20, 45)) * (10 if kind == "leak" else 1)
            self.faults.append(Fault(kind, hosts[n % len(hosts)], start, length))

    def _healthy(self, first: int, time: Floats) -> Floats:
        """Ticks by hosts by metrics."""
        # Uniform draws take one step of the generator each, so it can skip to any tick; normal draws do not.
        bits = np.random.PCG64([self.seed, 2]).advance(2 * first * self._level.size)
        radius, angle = np.moveaxis(np.random.Generator(bits).random((len(time), 2, *self._level.shape)), 1, 0)
        noise = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        noise[..., CPU] = 0.6 * noise[..., CPU] + 0.8 * noise[..., TRAFFIC]  # requests cost cpu
        clock = time[:, None, None]
        busy = (1 + np.cos(2 * np.pi * (clock / DAY - self._peak))) / 2
        wander = 0.5 * np.sin(2 * np.pi * clock / self._period + self._phase)
        values: Floats = self._level * (1 + self._swing * busy) * (1 + self._noise * (noise + wander))
        return values


def _spoil(values: Floats, kind: FaultKind, progress: Floats) -> None:
    match kind:
        case "runaway":
            values[:, CPU] = 93 + values[:, CPU] / 10
        case "drop":
            values[:, TRAFFIC] *= 0.04
        case "surge":
            values[:, TRAFFIC] *= 3
            values[:, CPU] *= 1.6
        case "leak":
            values[:, MEMORY] += 35 * progress
        case "silence":
            values[:] = np.nan
