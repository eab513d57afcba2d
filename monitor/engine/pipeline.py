"""Every stage in one process, for replay, the demo and evaluation."""

from monitor.commands import Command
from monitor.config import Config
from monitor.engine.clock import StreamClock
from monitor.engine.incidents.fleet import Fleet
from monitor.engine.results import Result
from monitor.engine.scorer import Scorer
from monitor.events import Event
from monitor.samples import Samples


class Engine:
    def __init__(self, config: Config) -> None:
        self.clock, self.scorer, self.fleet = StreamClock(config.detection.silent_after), Scorer(config), Fleet()

    def push(self, samples: Samples) -> Result:
        result = self.scorer.push(self.clock.batch(samples))
        result.events = self.fleet.group(result.events, self.scorer.population)
        return result

    def apply(self, command: Command) -> list[Event]:
        return self.fleet.group(self.scorer.apply(command), self.scorer.population)
