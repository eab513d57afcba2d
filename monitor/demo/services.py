"""Made-up pods behind one load balancer. They share a load, and a deploy gives them new names."""

import sys
from typing import NamedTuple

import numpy as np

from monitor.samples import Layout, Samples

METRICS = ("cpu", "memory", "traffic")
NEVER = sys.maxsize
_LETTERS = list("bcdfghjklmnpqrstvwxz")
_NOISE = np.array([0.08, 0.01, 0.1])


class Pod(NamedTuple):
    name: str
    first: int  # tick
    end: int = NEVER
    cpu: float = 1.0  # times the usual


class Service:
    """A tick's values depend on the seed and the pods alone, not on how ticks are asked for."""

    def __init__(self, name: str, size: int, *, seed: int = 0, **labels: str) -> None:
        self.name, self._labels, self._seed = name, tuple(labels.items()), [seed, *name.encode()]
        self._names, self._lanes = np.random.default_rng(self._seed), 2 * size + 1
        self._release, self.pods = self._word(9), list[Pod]()
        for _ in range(size):
            self.add(0)

    def add(self, first: int, end: int = NEVER, cpu: float = 1.0, name: str = "") -> Pod:
        self.pods.append(Pod(name or f"{self.name}-{self._release}-{self._word(5)}", first, end, cpu))
        return self.pods[-1]

    def deploy(self, tick: int, cpu: float = 1.0, over: int = 10) -> None:
        """Replace the pods one by one, over so many ticks."""
        self._release, old = self._word(9), [n for n, pod in enumerate(self.pods) if pod.first <= tick < pod.end]
        for turn, number in enumerate(old):
            at = tick + turn * over // len(old)
            self.pods[number] = self.pods[number]._replace(end=at + 1)
            self.add(at, cpu=cpu)

    def samples(self, first: int, last: int, start: float, interval: float) -> Samples:
        """Tick 0 is at `start`."""
        numbers = np.array([n for n, pod in enumerate(self.pods) if pod.first < last and first < pod.end], np.int64)
        pods, ticks = [self.pods[number] for number in numbers], np.arange(first, last)
        begins, ends, costs = (np.array([pod[field] for pod in pods]) for field in (1, 2, 3))
        tick, pod = np.nonzero((begins <= ticks[:, None]) & (ticks[:, None] < ends))
        bits = np.random.PCG64(self._seed).advance(first * self._lanes * len(METRICS))
        noise = np.random.Generator(bits).random((len(ticks), self._lanes, len(METRICS))) - 0.5
        time = start + interval * ticks[tick].astype(np.float64)
        load = (0.6 - 0.35 * np.cos(2 * np.pi * (time / 86400 - 0.1))) * (1 + 0.03 * np.sin(time / 1700))
        values = np.column_stack([(8 + 35 * load) * costs[pod], 45 + 4 * load, 3e7 * load])
        values *= 1 + _NOISE * noise[tick, numbers[pod] % self._lanes]
        values[:, 0] = values[:, 0].clip(0, 100)
        layouts = [Layout(each.name, METRICS, self._labels) for each in pods]
        return Samples(layouts, np.ascontiguousarray(pod), time, values.round(2), (costs[pod] != 1).astype(np.float64))

    def _word(self, length: int) -> str:
        return "".join(self._names.choice(_LETTERS, length))
