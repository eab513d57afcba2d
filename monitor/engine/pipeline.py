"""Every stage in one process, for replay, the demo and evaluation."""

from collections.abc import Iterable, Iterator

import numpy as np

from monitor.commands import Command
from monitor.config import Config
from monitor.engine.clock import StreamClock
from monitor.engine.groups.stage import PART, Groups
from monitor.engine.incidents.fleet import Fleet
from monitor.engine.results import Result, State
from monitor.engine.scorer import Scorer
from monitor.events import Event
from monitor.samples import Samples


class Engine:
    def __init__(self, config: Config) -> None:
        self.clock, self.scorer = StreamClock(config.detection.silent_after), Scorer(config)
        self.groups, self.fleet = Groups(config), Fleet()

    def push(self, samples: Samples) -> Result:
        result = self.scorer.push(self.clock.batch(samples))
        result.events = self._grouped(self.groups.push(0, result.events, result.progress))
        return result

    def apply(self, command: Command) -> list[Event]:
        events = self.groups.apply(command)  # first, so that a group's incident ends for the operator's reason
        return self._grouped(events + self.groups.push(0, self.scorer.apply(command), self.scorer.progress))

    def finish(self) -> list[Event]:
        """When the input has ended or paused: the events of its last moment, which were waiting for other hosts."""
        return self._grouped(self.groups.skip(0))

    def save(self) -> Iterator[State]:
        fleet = {"fleet": np.frombuffer(self.fleet.save(), np.uint8)}
        yield from (each if each.host else each._replace(arrays=each.arrays | fleet) for each in self.scorer.save())
        yield from self.groups.save()

    def load(self, states: Iterable[State]) -> list[str]:
        """Returns what no longer fitted the configuration and was reset."""

        def of_scorer() -> Iterator[State]:
            for state in states:
                if state.facts.get("part") == PART:
                    self.groups.load(state)
                elif state.host is None and "fleet" in state.arrays:
                    self.fleet.load(state.arrays.pop("fleet").tobytes())
                yield state

        return self.scorer.load(of_scorer())

    def _grouped(self, events: list[Event]) -> list[Event]:
        return self.fleet.group(events, self.scorer.population)


def warm_up(config: Config) -> None:
    """Compile or load all that scoring needs, so that the first real sample does not wait for it."""
    hosts = [f"host-{number}" for number in range(3)]
    engine = Engine(config)
    engine.push(Samples.of((1e9 + 60 * n, host, {"gauge": n % 7, "n_total": n}) for n in range(100) for host in hosts))
    Engine(config).load(engine.save())
