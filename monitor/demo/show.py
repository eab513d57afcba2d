"""What the demo plays: some days of history at once, then a minute each second, with a fault always on its way."""

import itertools
import threading
from collections.abc import Iterator

from monitor.demo.services import Service
from monitor.demo.simulation import Fault, Simulation
from monitor.samples import Samples

HOSTS = 24
DAY = 1440  # ticks
HISTORY = 4 * DAY
TICK_SECONDS = 1.0


def fleet(now: float) -> Simulation:
    """Its history ends now, so its clock then runs ahead of the real one."""
    checkout, search = Service("checkout", 6), Service("search", 6)
    checkout.deploy(HISTORY - DAY)  # a quiet deploy, a bad one, and its rollback
    checkout.deploy(HISTORY + 15, cpu=2.2)
    checkout.deploy(HISTORY + 120)
    search.add(HISTORY - 45, HISTORY + 240, cpu=2.6)  # the odd one out
    made = Simulation(HOSTS, start=60 * (now // 60 - HISTORY), services=[checkout, search])
    made.scatter(HISTORY - 2 * DAY, HISTORY - 120, every=300, kinds=("runaway", "drop", "surge", "silence"))
    made.faults.append(Fault("leak", host=10, start=HISTORY - 720, length=900))
    made.faults.append(Fault("runaway", host=4, start=HISTORY + 2, length=75))
    return made


def past(fleet: Simulation, stop: threading.Event) -> Iterator[Samples]:
    return itertools.takewhile(lambda _: not stop.is_set(), fleet.batches(HISTORY, rows=20_000))


def present(fleet: Simulation, stop: threading.Event) -> Iterator[Samples]:
    for tick in itertools.count(HISTORY):
        if stop.wait(TICK_SECONDS * (tick > HISTORY)):
            return
        if tick % DAY == 0:
            fleet.faults = [fault for fault in fleet.faults if fault.start + fault.length > tick]
            fleet.scatter(tick + 25, tick + DAY, every=45, kinds=("drop", "surge", "runaway", "silence", "leak"))
        yield fleet.samples(tick, tick + 1)
