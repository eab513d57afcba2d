"""Feeds damaged and absurd records through all that a worker does with one, under a memory cap. Nothing may raise."""

import argparse
import itertools
import json
import resource
import time
from collections import Counter

import msgspec
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from benchmarks import agents
from monitor import events, snapshot
from monitor.commands import Accept, Command, Freeze, Maintenance, Reset, Retire
from monitor.config import Config
from monitor.engine.batch import SampleBatch
from monitor.engine.pipeline import Engine
from monitor.engine.scorer import Scorer
from monitor.intake import Intake
from monitor.kafka import MAX_RECORD
from monitor.notify.ledger import Notice
from monitor.notify.messages import FORMATS, Now
from monitor.web import views
from monitor.web.status import StatusCache
from tests.intake.test_fuzz import ALL, anything, damaged

CONFIG = Config(detection={"warm_up": 40, "accept_after": 600})
HISTORY, TICKS, HOSTS = 60, 120, ("web-0", "web-1")
READINGS = agents.readings(len(HOSTS), HISTORY + TICKS)
BEGINNING = READINGS[len(HOSTS) * HISTORY].time
INPUT = ("metrics", 0)

hosts = st.sampled_from(HOSTS) | st.text(min_size=1, max_size=3)
times = st.floats(BEGINNING - 4000, BEGINNING + 4000) | st.floats(0, 8e9)
extremes = st.floats() | st.sampled_from(
    [0, 100, -1, 5e-324, 1e-160, 3e38, 1e155, 1.7e308, -1.7e308, 2**32, 2**64, None]
)
names = st.sampled_from(["cpu", "memory", "traffic", "load", "bytes_total", "role"]) | st.text(max_size=3)
commands = st.one_of(
    st.builds(Reset, hosts),
    st.builds(Retire, hosts),
    st.builds(Freeze, hosts | st.just("*"), st.booleans()),
    st.builds(Maintenance, hosts | st.just("*"), times, times),
    st.builds(Accept, hosts, st.just("")),  # of the host's open incident, if it has one
)


class Worker:
    """The stages without Kafka between them."""

    def __init__(self, saved: list[bytes] | None, counts: Counter[str]) -> None:
        self.intake, self.engine, self.cache = Intake(CONFIG, [INPUT]), Engine(CONFIG), StatusCache()
        self._offsets, self._counts = itertools.count(), counts
        if saved:
            self.engine.scorer.load(snapshot.decode(saved))

    def read(self, records: list[bytes], last: bool = False) -> None:
        self._counts["records"] += len(records)
        self._counts["rejected"] += len(self.intake.add(INPUT, [next(self._offsets) for _ in records], records))
        if len(samples := self.intake.flush() if last else self.intake.take()):
            for packed in self.engine.clock.batch(samples).pack(MAX_RECORD):
                result = self.engine.scorer.push(SampleBatch.unpack(packed))
                self.cache.record(result.traces)
                self._tell(self.engine.fleet.group(result.events, self.engine.scorer.population))

    def apply(self, command: Command) -> None:
        if isinstance(command, Accept):
            own = (each.id for each in self.engine.scorer.incidents() if each.host == command.host)
            command = Accept(command.host, next(own, ""))
        self._tell(self.engine.apply(command))

    def hand_over(self) -> list[bytes]:
        """Shows the page, takes a snapshot and goes on from that."""
        self.cache.set_hosts(self.engine.scorer.hosts())
        for host in self.cache.hosts.values():
            chart = self.cache.chart(host.name)
            msgspec.json.encode([views.host_view(host, chart), chart and views.chart_view(chart)])
        saved, self.engine.scorer = list(snapshot.encode(self.engine.scorer.save())), Scorer(CONFIG)
        self.engine.scorer.load(snapshot.decode(saved))
        return saved

    def _tell(self, told: list[events.Event]) -> None:
        self._counts["events"] += len(told)
        for event in told:
            notice = Notice(events.decode(events.encode(event)))
            for form in FORMATS.values():
                msgspec.json.encode(form.body([notice], Now(BEGINNING, 0)))


def fuzz(seconds: float, first_seed: int) -> Counter[str]:
    counts, warm = Counter[str](), {}
    for name, agent in ALL.items():
        worker = Worker(None, counts)
        worker.read([record for each in READINGS[: len(HOSTS) * HISTORY] for record in agent(each)], last=True)
        warm[name] = worker.hand_over()

    @settings(
        max_examples=100, deadline=None, database=None, derandomize=False, suppress_health_check=list(HealthCheck)
    )
    @given(st.sampled_from(list(ALL)), st.data())
    def stream(name: str, data: st.DataObject) -> None:
        worker, readings = Worker(warm[name], counts), iter(READINGS[len(HOSTS) * HISTORY :])
        counts["streams"] += 1
        for step in data.draw(
            st.lists(st.sampled_from(["sound", "damaged", "absurd", "command", "crash"]), max_size=12)
        ):
            if step == "command":
                worker.apply(data.draw(commands))
            elif step == "crash":
                worker.hand_over()
            elif step == "absurd":
                start, gap = data.draw(times), data.draw(st.sampled_from([0, 1e-6, 10, 600, 86400, -10]))
                rows = data.draw(
                    st.lists(st.dictionaries(names, extremes | anything, max_size=3), min_size=1, max_size=3)
                )
                host, rows = data.draw(hosts), rows * data.draw(st.sampled_from([1, 4, 60]))
                stamped = (row | {"timestamp": start + n * gap, "host": host} for n, row in enumerate(rows))
                worker.read([json.dumps(row).encode() for row in stamped])
            else:
                records = [record for each in itertools.islice(readings, 20) for record in ALL[name](each)]
                for at in data.draw(st.sets(st.integers(0, len(records) - 1), max_size=4 * (step == "damaged"))):
                    records[at] = data.draw(damaged(records[at]))
                worker.read(records)
        worker.read([], last=True)
        worker.hand_over()

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seed(first_seed + counts["streams"])(stream)()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--gigabytes", type=float, default=2, help="the cap on the process's data")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (int(options.gigabytes * 2**30),) * 2)
    counts = fuzz(60 * options.minutes, options.seed)
    print("No failure in", ", ".join(f"{count:,} {name}" for name, count in counts.most_common()))


if __name__ == "__main__":
    main()
