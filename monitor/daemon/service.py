"""The worker as a service: SIGHUP reloads its configuration, and other signals stop it."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from signal import SIGHUP

from monitor import systemd
from monitor.config import Config
from monitor.daemon.worker import Job, Worker, warm_up
from monitor.errors import UserError
from monitor.web.status import StatusCache

log = logging.getLogger(__name__)


class Service:
    """A reload is an orderly stop, which takes snapshots, and a start. So it adds nothing to the story of delivery."""

    def __init__(self, load: Callable[[], Config], signals: set[int], jobs: Sequence[Job] = ()) -> None:
        self._load, self._signals, self._jobs = load, signals, jobs
        self._next: Config | None = None

    def run(self, seed: Path | None = None) -> None:
        config, fallback, cache = self._load(), None, StatusCache()
        while not self._signals - {SIGHUP}:
            worker, self._next = None, None
            try:
                worker = Worker(config, cache, seed, self._jobs)
                worker.run(self._done)
            except UserError as error:
                if (worker and worker.started) or not fallback:
                    raise
                log.error("going back to the old configuration: %s", error)
                config, fallback = fallback, None
            if self._next:
                log.info("starting again with the new configuration")
                if self._next.kafka != config.kafka:
                    cache = StatusCache()
                config, fallback, seed = self._next, config, None
        log.info("stopped")

    def _done(self, wait: float) -> bool:
        time.sleep(wait)
        if self._signals != {SIGHUP}:
            return bool(self._signals)
        self._signals.remove(SIGHUP)
        systemd.reloading()
        try:
            config = self._load()
            warm_up(config)
        except (UserError, OSError) as error:
            log.error("keeping the old configuration: %s", error)
            systemd.notify("READY=1")
            return False
        self._next = config
        return True
