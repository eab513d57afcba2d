"""Workers on real Kafka are killed, frozen, added and removed, and must still give the events of a replay.

Every sample's score is published and compared as well, which shows that no host's models were lost.
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from multiprocessing.process import BaseProcess
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from typing import NamedTuple

from benchmarks.measure import table
from monitor import cli, events
from monitor.demo import Fault, Simulation
from monitor.demo.services import Service
from monitor.engine.pipeline import Engine
from monitor.kafka import KafkaError
from tests.daemon.rig import Rig, by_host, lines, of_groups
from tests.support import Broker, unique, wait_for

HOSTS, HISTORY, TICKS_A_SECOND = 48, 900, 3
WORKERS = 3


class Plan(NamedTuple):
    """How many of each mishap."""

    kills: int = 100
    freezes: int = 10
    joins: int = 5
    leaves: int = 5
    restarts: int = 3


class Outcome(NamedTuple):
    events: int  # hosts' opened and resolved events in the replay, and groups'
    of_groups: int  # those of them that are about a group, or a host among its peers
    lost: int
    doubled: int  # and any others that the replay does not have
    disordered: int  # incidents, the fleet's too, that do not open first, open once, and resolve at most once
    scores: int
    wrong_scores: int  # missing, repeated or different

    @property
    def sound(self) -> bool:
        return bool(self.of_groups) and not (self.lost or self.doubled or self.disordered or self.wrong_scores)


def _work(config: Path, log: Path) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    cli.main(["run", "--config", str(config)])


class Havoc:
    """The workers, and what can happen to them."""

    def __init__(self, rig: Rig, broker: Broker | None, chance: random.Random, workers: int) -> None:
        self._rig, self._broker, self._chance = rig, broker, chance
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload(["benchmarks.chaos_preload"])
        self._workers: list[BaseProcess] = []
        self._started = 0
        rig.callback(self._end_all)
        for _ in range(workers):
            self._start()

    def wreak(self, plan: Plan) -> None:
        deeds = [self._kill, self._freeze, self._join, self._leave, self._restart]
        schedule = [deed for deed, count in zip(deeds, plan, strict=True) for _ in range(count)]
        self._chance.shuffle(schedule)
        for number, deed in enumerate(schedule):
            # Most blows fall on a group that is at work. The others fall while it is still recovering.
            if not number or self._chance.random() < 0.6:
                self.await_work()
            time.sleep(self._chance.uniform(0, 1))
            print(time.strftime("%X"), f"{number + 1}/{len(schedule)}", deed.__name__[1:], file=sys.stderr)
            deed()

    def await_work(self) -> None:
        """Until every partition's scorer has committed again."""
        with self._rig.cluster() as cluster:
            first: dict = {}

            def moved() -> bool:
                self.check()
                with suppress(KafkaError):
                    marks = cluster.committed_offsets(self._rig.names.scorers)
                    ahead = [tp for tp, mark in marks.items() if mark != first.setdefault(tp, mark)]
                    return len(ahead) == self._rig.config.kafka.partitions
                return False

            wait_for(moved, self._rig.logs, timeout=240, pause=0.2)

    def check(self) -> None:
        for worker in self._workers:
            assert worker.is_alive(), f"{worker.name} ended by itself:\n{Path(worker.name).read_text()[-3000:]}"

    def _start(self) -> None:
        log = self._rig.folder / f"worker-{self._started}.log"
        self._workers.append(self._forks.Process(target=_work, args=(self._rig.path, log), name=str(log)))
        self._workers[-1].start()
        self._started += 1

    def _end(self, signal: int) -> None:
        self.check()
        worker = self._workers.pop(self._chance.randrange(len(self._workers)))
        os.kill(worker.pid, signal)
        worker.join()

    def _end_all(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.join()

    def _kill(self) -> None:
        self._end(SIGKILL)
        self._start()

    def _freeze(self) -> None:
        """Past the session timeout, and until the others have its work, so that it wakes as an impostor."""
        worker = self._chance.choice(self._workers)
        os.kill(worker.pid, SIGSTOP)
        time.sleep(self._rig.config.kafka.session_timeout + self._chance.uniform(0, 1))
        self.await_work()
        os.kill(worker.pid, SIGCONT)

    def _join(self) -> None:
        self._start()
        self.await_work()
        self._end(SIGTERM)

    def _leave(self) -> None:
        self._end(SIGTERM)
        self.await_work()
        self._start()

    def _restart(self) -> None:
        assert self._broker
        self._broker.restart(self._chance.choice([SIGKILL, SIGTERM]))


def simulation(seed: int) -> Simulation:
    """An incident begins every few ticks, and now and then a third of the fleet fails together.

    One service has a deploy every 90 ticks, every other one bad. Another gains an odd pod as often.
    """
    deployed, joined = Service("checkout", 6, seed=seed), Service("search", 6, seed=seed)
    for turn, at in enumerate(range(HISTORY - 90, 40_000, 90)):
        deployed.deploy(at + 60, cpu=1 + 2 * (turn % 2 == 0))
        joined.add(at + 40, at + 120, cpu=3)
    fleet = Simulation(HOSTS, seed=seed, services=[deployed, joined])
    fleet.scatter(HISTORY - 20, 40_000, 4, ("runaway", "silence", "drop", "surge"))
    fleet.faults += [
        Fault("runaway", host, at, 15) for at in range(HISTORY + 50, 40_000, 300) for host in range(0, HOSTS, 3)
    ]
    return fleet


def _hosts(fleet: Simulation, first: int, last: int) -> set[str]:
    return {host for _, host, _ in fleet.samples(first, last)}


def _publish(rig: Rig, fleet: Simulation, stop: threading.Event) -> int:
    """A tick at a time, as agents do. Returns the number of ticks."""
    tick = HISTORY
    # It ends when no host has just stopped, since the last events would then wait a minute for that host.
    while not stop.wait(1 / TICKS_A_SECOND) or _hosts(fleet, tick - 3, tick) != _hosts(fleet, tick - 1, tick):
        rig.publish(lines(fleet.samples(tick, tick + 1)))
        tick += 1
    return tick


def trial(
    broker: Broker | str, folder: Path, plan: Plan, seed: int, workers: int = WORKERS, **kafka: object
) -> Outcome:
    """A broker that is given by its address alone cannot be restarted."""
    own, address = (None, broker) if isinstance(broker, str) else (broker, broker.address)
    fleet, stop = simulation(seed), threading.Event()
    kafka = {"snapshot_interval": 5, "scores_topic": unique("scores"), **kafka}
    with Rig(address, folder, inputs=4, kafka=kafka) as rig, ThreadPoolExecutor() as pool:
        rig.publish(lines(fleet.samples(0, HISTORY)))
        havoc, publishing = Havoc(rig, own, random.Random(seed), workers), pool.submit(_publish, rig, fleet, stop)
        try:
            havoc.wreak(plan)
            havoc.await_work()
        finally:
            stop.set()
        ticks, alerts = publishing.result(), rig.drain()
        havoc.check()
        return _judge(rig, fleet, ticks, alerts)


def _judge(rig: Rig, fleet: Simulation, ticks: int, alerts: list[events.Event]) -> Outcome:
    engine, replayed, scores = Engine(rig.config), [], Counter()
    for samples in fleet.batches(ticks):
        result = engine.push(samples)
        replayed += result.events
        for trace in result.traces:
            for host, at, score in zip(trace.host.tolist(), trace.time.tolist(), trace.score.tolist(), strict=True):
                scores[trace.hosts[host], f"{events.moment(at):%FT%TZ}", score if score == score else None] += 1
    replayed += engine.finish()
    rows = map(json.loads, rig.read(rig.config.kafka.scores_topic))
    published = Counter((row["host"], row["timestamp"], row["score"]) for row in rows)

    expected, got = (
        Counter(map(events.encode, chain(*by_host(each).values()))) | Counter(map(events.encode, of_groups(each)))
        for each in (replayed, alerts)
    )
    for sign, wrong in (("lost", expected - got), ("doubled", got - expected)):
        for event in list(wrong)[:10]:
            print(sign, event.decode(), file=sys.stderr)
    lives: dict[str, list[str]] = {}
    for event in alerts:
        lives.setdefault(event.id, []).append(event.event)
    return Outcome(
        expected.total(),
        len(of_groups(replayed)),
        (expected - got).total(),
        (got - expected).total(),
        sum(life[0] != "opened" or "opened" in life[1:] or "resolved" in life[:-1] for life in lives.values()),
        scores.total(),
        (scores - published).total() + (published - scores).total(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in Plan()._asdict().items():
        parser.add_argument(f"--{name}", type=int, default=count)
    parser.add_argument("--client", action="append", choices=["kafka-python", "confluent"], help="default: both")
    parser.add_argument("--workers", type=int, default=WORKERS, help="a freeze or a leave needs two or more")
    parser.add_argument("--keyed", action="store_true", help="key the input by host; otherwise it is scattered")
    parser.add_argument("--session-timeout", type=float, default=3, help="each kill stalls the group for so long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the logs and the broker's data")
    options = parser.parse_args()
    plan, outcomes = Plan(*(getattr(options, name) for name in Plan._fields)), []
    os.environ["OMP_NUM_THREADS"] = "1"

    def rows(run: Callable[[str], Outcome]) -> Iterator[list[object]]:
        for client in options.client or ["kafka-python", "confluent"]:
            outcomes.append(run(client))
            yield [client, *outcomes[-1], "yes" if outcomes[-1].sound else "NO"]

    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker((folder := options.keep or Path(scratch)) / "kafka") as broker,
    ):
        settings = {"workers": options.workers, "keyed": options.keyed, "session_timeout": options.session_timeout}
        print(", ".join(f"{count} {name}" for name, count in plan._asdict().items()), end="\n\n")
        header = ["Client", "Events", "Of groups", "Lost", "Doubled", "Out of order", "Scores", "Wrong scores", "Met"]
        table(header, rows(lambda name: trial(broker, folder / name, plan, options.seed, client=name, **settings)))
    sys.exit(not all(each.sound for each in outcomes))


if __name__ == "__main__":
    main()
