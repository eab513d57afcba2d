"""What groups cost: one large one, many small ones, and 100,000 pod names passing through."""

import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from benchmarks.measure import table
from monitor.config import Config
from monitor.demo import Simulation
from monitor.demo.services import Service
from monitor.engine.pipeline import Engine, warm_up

TICKS, BATCH = 900, 30
PODS, DEPLOYS, LIFE = 1000, 100, 30


def cost(groups: int, size: int, named: bool = True) -> float:
    """Microseconds of CPU for a sample. Hosts that are not `named` are in no group."""
    services = [Service(f"service{number}x", size) for number in range(groups)]
    fleet, engine, spent = Simulation(0, services=services), Engine(Config()), 0.0
    for first in range(0, TICKS, BATCH):
        samples = fleet.samples(first, first + BATCH)
        if not named:
            samples = replace(samples, layouts=[each._replace(host=f"{each.host}.") for each in samples.layouts])
        began = time.process_time()
        engine.push(samples)
        spent += time.process_time() - began
    return 1e6 * spent / (TICKS * groups * size)


def churn() -> Iterator[list[object]]:
    service = Service("api", PODS)
    fleet, engine, pages = Simulation(0, services=[service]), Engine(Config()), 0
    for turn in range(1, DEPLOYS + 1):
        service.pods = service.pods[-2 * PODS :]
        service.deploy(turn * LIFE)
        events = engine.push(fleet.samples((turn - 1) * LIFE, turn * LIFE)).events
        pages += sum(event.severity != "info" and event.event == "opened" for event in events)
        if turn % (DEPLOYS // 5) == 0:
            yield [turn * PODS, len(engine.scorer.hosts()), psutil.Process().memory_info().rss / 1e6, pages]


def main() -> None:
    warm_up(Config())
    table(["Names so far", "Hosts held", "Resident MB", "Pages"], churn())
    shapes = {"In no group": (1, 5000, False), "One group of 5,000": (1, 5000), "1,000 groups of 5": (1000, 5)}
    table(["5,000 hosts", "µs a sample"], ([name, cost(*shape)] for name, shape in shapes.items()))


if __name__ == "__main__":
    main()
