"""Workers whose hosts have already learned for a day, and the records that those hosts send next."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import psutil

from monitor import snapshot
from monitor.config import Config
from monitor.demo import Simulation
from monitor.engine.pipeline import Engine
from monitor.events import moment
from tests.daemon.rig import Rig, await_ready
from tests.support import Process, unique

INTERVAL, LEARNED = 10, 8640  # seconds, ticks
ORIGINALS = 50  # a fleet is made of copies of these, since teaching 10,000 hosts would take half an hour

Row = dict[str, object]


class Fleet:
    def __init__(self, originals: Simulation, hosts: int) -> None:
        self._originals, self.size = originals, hosts
        self.names = [f"{originals.hosts[n % ORIGINALS]}.{n // ORIGINALS}" for n in range(hosts)]
        self._tick = LEARNED

    def rows(self, ticks: int) -> Iterator[Row]:
        """The next ticks."""
        first, self._tick = self._tick, self._tick + ticks
        samples = iter(self._originals.samples(first, self._tick))
        while tick := list(itertools.islice(samples, ORIGINALS)):
            at = moment(tick[0][0])
            for name, (_, _, values) in zip(self.names, itertools.cycle(tick), strict=False):
                yield {"timestamp": at, "host": name, **values}

    def records(self, ticks: int) -> list[tuple[str, bytes]]:
        return [(row["host"], msgspec.json.encode(row)) for row in self.rows(ticks)]


class Bench:
    def __init__(self, broker: str, folder: Path, scale: float) -> None:
        self._broker, self._folder, self._scale = broker, folder, scale
        self._originals, engine = Simulation(ORIGINALS, interval=INTERVAL), Engine(Config())
        for samples in self._originals.batches(LEARNED):
            engine.push(samples)
        self._states = {state.host: state for state in engine.scorer.save()}

    def fleet(self, hosts: int) -> Fleet:
        return Fleet(self._originals, round(hosts * self._scale))

    def rig(self, **kafka: object) -> Rig:
        return Rig(self._broker, self._folder / unique(), inputs=6, kafka=kafka)

    @contextmanager
    def group(self, fleet: Fleet, workers: int = 1, **kafka: object) -> Iterator[tuple[Rig, list[Process]]]:
        """Workers that have taken their shares of the fleet, scored a few ticks of it, and are waiting for more."""
        if not (seed := self._folder / f"{fleet.size}.state").exists():
            copies = (self._states[name.rpartition(".")[0]]._replace(host=name) for name in fleet.names)
            snapshot.write(seed, copies)
        with self.rig(**kafka) as rig:
            started = [rig.start("--state", seed)]
            rig.publish(fleet.records(3))
            rig.drain(600)
            started += [rig.start() for _ in range(workers - 1)]
            for worker in started:
                await_ready(worker)
            rig.publish(fleet.records(3))
            rig.drain(600)
            yield rig, started
            for worker in started:
                worker.kill()


def cpu_seconds(workers: list[Process]) -> float:
    return sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in workers)
