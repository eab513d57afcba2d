"""One worker under one configuration: it starts the stages and the page, and answers for their health."""

import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from monitor import intake, systemd
from monitor.commands import Command
from monitor.config import Config, secrets
from monitor.daemon.metrics import totals
from monitor.daemon.stages.base import STARTING, Shared, Stage
from monitor.daemon.stages.fleet import FleetStage
from monitor.daemon.stages.notifier import NotifierStage
from monitor.daemon.stages.router import RouterStage
from monitor.daemon.stages.scorer import ScorerStage
from monitor.daemon.stages.status import StatusStage
from monitor.daemon.wire import COMMAND
from monitor.engine import pipeline
from monitor.errors import UserError
from monitor.kafka import Cluster
from monitor.kafka.base import PATIENCE
from monitor.kafka.topics import KafkaNames
from monitor.web import history
from monitor.web.server import serve
from monitor.web.status import Health, ReceiverStatus, StatusCache

log = logging.getLogger(__name__)

STOP_WITHIN = 7.5  # of the 10 s that a stop may take
START_WITHIN = 30.0  # after which systemd is told READY, whatever the group is waiting for
STUCK_AFTER = 2 * PATIENCE  # and a session timeout, without a step: longer than any wait that ends by itself


def warm_up(config: Config) -> None:
    """Load all that this configuration needs, which also shows whether it can work."""
    for secret in secrets(config):
        secret.reveal()
    intake.warm_up()
    pipeline.warm_up(config)
    history.warm_up()


Job = Callable[[Shared], object]  # runs beside the stages until `stop` is set, as a source of samples does


class _Runner(threading.Thread):
    def __init__(self, job: Job, shared: Shared) -> None:
        super().__init__(daemon=True)
        self._job, self._shared = job, shared
        self.failure: Exception | None = None

    def run(self) -> None:
        try:
            self._job(self._shared)
        except Exception as error:  # the worker raises it, and ends
            self.failure = error


class Worker:
    def __init__(self, config: Config, cache: StatusCache, seed: Path | None = None, jobs: Sequence[Job] = ()) -> None:
        self._shared = shared = Shared(config, cache, seed)
        self._router, self._scorer = RouterStage(shared), ScorerStage(shared)
        self._status = StatusStage(shared, [self._router, self._scorer])
        self._stages = [self._status, self._router, self._scorer, FleetStage(shared)]
        self._notifier = NotifierStage(shared)
        if config.notify.receivers:
            self._stages.append(self._notifier)
        self._jobs = [_Runner(job, shared) for job in jobs]
        self._threads: list[Stage | _Runner] = [*self._stages, *self._jobs]
        self._limit = STUCK_AFTER + config.kafka.session_timeout
        self._unreachable_at = time.monotonic()

    @property
    def started(self) -> bool:
        return self._shared.started

    def run(self, done: Callable[[float], bool]) -> None:
        """Work until `done`, which waits for up to the seconds that it is given."""
        shared, config = self._shared, self._shared.config
        shared.cache.health = Health()
        with ExitStack() as stack:
            alive = lambda: not self._stuck()  # noqa: E731
            shared.url = stack.enter_context(
                serve(config, shared.cache, self._submit, registry=shared.metrics.registry, alive=alive)
            )
            stack.callback(self._stop)
            for thread in self._threads:
                thread.start()
            warm_up(config)  # while the groups form
            shared.warm.set()
            watchdog, deadline = systemd.Watchdog(), time.monotonic() + START_WITHIN
            pause = min(0.5, (watchdog.timeout or 8) / 8)
            while not done(pause if shared.started else 0.05):
                self._check()
                if not shared.started and (
                    time.monotonic() > deadline or all(s.problem != STARTING for s in self._stages)
                ):
                    shared.started = True
                    systemd.notify("READY=1")
                if not self._stuck():
                    watchdog.ping()

    def _stuck(self) -> Stage | None:
        waiting = time.monotonic() - self._limit
        return next((stage for stage in self._stages if stage.beat < waiting and self._shared.warm.is_set()), None)

    def _check(self) -> None:
        for thread in self._threads:
            if thread.failure:
                raise thread.failure
        if self._status.problem or self._status.beat < time.monotonic() - self._limit / 2:
            self._unreachable_at = time.monotonic()
        problem = next((stage.problem for stage in self._stages if stage.problem), self._status.stall)
        if stuck := self._stuck():
            problem = f"the {stuck.name} stage is stuck"
            # A transaction waits for as long as Kafka is away. With Kafka there, only a restart can help.
            if self._unreachable_at < time.monotonic() - self._limit:
                where = traceback.format_stack(sys._current_frames()[stuck.ident or 0], limit=4)
                log.error("%s at:\n%s", problem, "".join(where))
                raise UserError(f"{problem}, though Kafka answers; stopping, so that another worker takes over")

        if problem != self._shared.cache.health.problem:
            log.log(logging.WARNING if problem else logging.INFO, "%s", f"not ready: {problem}" if problem else "ready")
            systemd.notify(f"STATUS={problem or 'ready'}")
        self._publish(problem)

    def _publish(self, problem: str | None) -> None:
        """To the page and /metrics."""
        metrics, receivers, states = (
            self._shared.metrics,
            self._notifier.receivers(),
            list(self._scorer.states.values()),
        )
        quarantined = [host for state in states for host in state.quarantine.hosts.copy()]
        samples, rejected = totals(metrics.samples)[""], totals(metrics.rejected)
        self._shared.cache.health = Health(problem, self._status.lag, samples, rejected, receivers, quarantined)
        metrics.quarantined.set(len(quarantined))
        for name in self._shared.config.notify.receivers:
            receiver = receivers.get(name, ReceiverStatus())
            metrics.notifications_pending.labels(name).set(receiver.pending)
            metrics.receiver_failing.labels(name).set(bool(receiver.problem))
        metrics.ready.set(not problem)
        waiting = [state.unsaved_since for state in states]
        metrics.snapshot_age.set(max((time.time() - since for since in waiting if since), default=0))

    def _stop(self) -> None:
        """What is not finished in time is left to recovery, as after a crash."""
        self._shared.stop.set()
        deadline = time.monotonic() + STOP_WITHIN
        for thread in [*(stage for stage in self._stages if stage.consumer), *self._jobs]:
            thread.join(max(deadline - time.monotonic(), 0))
        self._scorer.states = {}  # so that a reload does not hold the models twice

    def _submit(self, command: Command) -> None:
        kafka = self._shared.config.kafka
        with Cluster(kafka, timeout=5) as cluster:
            producer = cluster.producer()
            for topic, partition in cluster.partitions([KafkaNames(kafka).samples]):
                producer.send(topic, msgspec.json.encode(command), COMMAND, partition)
            producer.flush(10)
