"""Simulated hosts that a test can spoil, and what the engine then says. Times are seconds from a Monday."""

from dataclasses import replace

import numpy as np

from monitor.config import Config
from monitor.demo.simulation import MONDAY, Simulation
from monitor.engine.pipeline import Engine
from monitor.samples import Layout, Samples

MINUTE, HOUR, DAY = 60, 3600, 86400
NOON = 8 * DAY + 12 * HOUR


class Host:
    def __init__(self, name="a", days=10, step=MINUTE, seed=0, metrics=3, start=MONDAY):
        simulation = Simulation(1, metrics, interval=step, seed=seed, start=start)
        samples = simulation.samples(0, int(days * DAY / step))
        self.name, self.time, self.age = name, samples.time, samples.time - start
        self.columns = dict(zip(simulation.metrics, samples.values.T.copy(), strict=True))

    def during(self, start, length=np.inf):
        return (start <= self.age) & (self.age < start + length)

    def set(self, metric, start, length, value):
        self.columns[metric][self.during(start, length)] = value
        return self

    def add(self, metric, start, length, amount):
        self.columns[metric][self.during(start, length)] += amount
        return self

    def spike(self, start=NOON, length=5 * MINUTE):
        return self.set("cpu", start, length, 98)

    def keep(self, rows):
        self.time, self.age = self.time[rows], self.age[rows]
        self.columns = {name: column[rows] for name, column in self.columns.items()}
        return self

    def samples(self):
        values = np.column_stack(list(self.columns.values()))
        return Samples([Layout(self.name, tuple(self.columns))], np.zeros(len(values), np.int64), self.time, values)


def stream(*hosts):
    """In order of age, whatever their timestamps say."""
    joined = Samples.join([host.samples() for host in hosts])
    return joined.take(np.argsort(np.concatenate([np.maximum.accumulate(host.age) for host in hosts]), kind="stable"))


def configured(**detection):
    return Config.model_validate({"detection": detection})


def events_of(*hosts, config=None):
    return Engine(config or Config()).push(stream(*hosts)).events


def age(event, start=MONDAY):
    return event.time.timestamp() - start


def pages(events, start=0, length=np.inf):
    """Each incident's first event above info."""
    first = {}
    for event in events:
        if event.event != "resolved" and event.severity != "info":
            first.setdefault(event.id, event)
    return [event for event in first.values() if start <= age(event) <= start + length]


def ending(events, page):
    (end,) = (event for event in events if event.id == page.id and event.event == "resolved")
    return end


def between(samples, start, stop=np.inf):
    return replace(samples.take((samples.time >= MONDAY + start) & (samples.time < MONDAY + stop)), truth=None)
