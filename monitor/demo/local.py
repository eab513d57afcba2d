"""The demo with no broker: the whole engine in this process."""

import logging
import threading
import time
from collections import Counter

from monitor import terminal
from monitor.commands import Command
from monitor.config import Config
from monitor.demo import show
from monitor.engine.pipeline import Engine
from monitor.events import Event
from monitor.samples import Samples
from monitor.web.server import serve
from monitor.web.status import Health, StatusCache, url_of

log = logging.getLogger(__name__)


class Local:
    """An engine that keeps a board up to date. Samples and commands may come from different threads."""

    def __init__(self, config: Config) -> None:
        self.cache, self._engine, self._turn = StatusCache(), Engine(config), threading.Lock()
        self.cache.health = Health("loading the detectors, which are compiled on the first start")
        self._scored, self._dropped = 0, Counter[str]()

    def push(self, samples: Samples) -> list[Event]:
        with self._turn:
            result = self._engine.push(samples)
            self.cache.record(result.traces)
            self._scored += len(samples) - result.dropped.total()
            self._dropped += result.dropped
            self.cache.health = Health(None, samples=self._scored, rejected=dict(self._dropped))
            return self._post(result.events)

    def apply(self, command: Command) -> list[Event]:
        with self._turn:
            return self._post(self._engine.apply(command))

    def _post(self, events: list[Event]) -> list[Event]:
        self.cache.note(events)
        self.cache.set_hosts(self._engine.scorer.hosts(), self._engine.scorer.rules)
        return events


def run(config: Config, stop: threading.Event) -> None:
    local, fleet = Local(config), show.fleet(time.time())
    with serve(config, local.cache, lambda command: terminal.show(local.apply(command))) as worker:
        for samples in show.past(fleet, stop):
            terminal.show(local.push(samples))
        log.info("That was history; a minute now passes each second. Watch at %s", url_of(worker))
        for samples in show.present(fleet, stop):
            terminal.show(local.push(samples))
