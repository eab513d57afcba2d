"""What every worker knows of the whole group: its incidents, its progress and who scores what."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import get_args

from monitor.alerts import events_in
from monitor.daemon.progress import Backlog, StallDetector
from monitor.daemon.stages.base import IDLE_POLL, GroupStatus, Progress, Shared, Stage
from monitor.daemon.stages.scorer import ScorerNote
from monitor.engine.clock import PATIENCE
from monitor.engine.hosts import HOUR
from monitor.events import Severity
from monitor.kafka import Cluster, Consumer, TopicPartition
from monitor.kafka.audit import audit

log = logging.getLogger(__name__)

REFRESH_EVERY = 5.5  # every third idle poll
STALLED_AFTER = 60.0  # and a session timeout, for which a takeover holds everything up


class StatusStage(Stage):
    """A poll cannot tell a quiet broker from a dead one, so a refresh is also how the worker learns of an outage."""

    def __init__(self, shared: Shared, readers: Sequence[Stage]) -> None:
        super().__init__("watcher", shared)
        self._readers = readers
        self._positions: dict[TopicPartition, int] = {}
        self._missing: set[str] = set()
        self._stalls = StallDetector(STALLED_AFTER + self.config.kafka.session_timeout)
        self.stall: str | None = None  # unlike `problem`, it does not mean that Kafka is away
        self.lag = 0

    def connect(self, cluster: Cluster) -> Consumer:
        self._cluster, self._refresh_at = cluster, 0.0
        self._refresh()
        if not self.shared.started:
            for level, text in audit(cluster):
                log.log(logging.ERROR if level == "error" else logging.INFO, "%s", text)
        partitions = cluster.partitions([self.config.kafka.alerts_topic])
        return cluster.reader({tp: self._positions.get(tp) for tp in partitions})

    def step(self, consumer: Consumer) -> None:
        if batches := consumer.poll(0 if self.problem else IDLE_POLL):
            self.shared.cache.note(events_in(batches, self.config.kafka.group))
            self._positions = consumer.positions
            counts = Counter(each.severity for each in self.shared.cache.incidents() if not each.resolved_at)
            for severity in get_args(Severity):
                self.metrics.open_incidents.labels(severity).set(counts[severity])
        if time.monotonic() > self._refresh_at:
            self._refresh()

    def _refresh(self) -> None:
        cluster, topics, now = self._cluster, self.config.kafka.metrics_topics, time.time()
        described = cluster.describe([*topics, *self.uses()])
        self.check_topics(described)
        inputs = [
            (name, each) for name in sorted(described.keys() & topics) for each in range(described[name].partitions)
        ]
        samples = [(self.names.samples, each) for each in range(self.partitions)]
        readers = self.config.kafka.group, self.names.scorers, self.names.fleet
        commits, scorers, fleet = map(cluster.committed_offsets, readers)
        ends = cluster.ends(inputs + samples)
        progress = {tp: Progress.of(commits.get(tp)) for tp in inputs}
        notes = [ScorerNote.of(scorers.get(tp)) for tp in samples]

        read = {tp: note.read for tp, note in progress.items()}
        scored = {tp: scorers[tp].offset if tp in scorers else 0 for tp in samples}
        pace = min((each.pace or HOUR for each in progress.values() if each.heard), default=0.0)
        patience = max(self.config.detection.silent_after, PATIENCE * pace)
        self.stall = self._stalls.look(
            now,
            _backlogs(read, ends, self.config.kafka.keyed) | _backlogs(scored, ends, separate=True),
            sum(read.values()),
            [note.scored for note in notes],
            patience + self.config.input.lateness,
        )
        input_ends = {tp: ends[tp] for tp in inputs}
        self.shared.group_status = GroupStatus(now, input_ends, progress, described, patience, self._stalls.scoring_at)
        self.shared.cache.workers = [note.worker or None for note in notes]
        self.shared.cache.fleet_worker = next((each.note for each in fleet.values()), None) or None
        self._refresh_at = time.monotonic() + REFRESH_EVERY

        lags = {}
        for stage in self._readers:
            positions = dict(consumer.positions) if (consumer := stage.consumer) else {}
            read = {tp: max(at, progress.get(tp, Progress()).read) for tp, at in positions.items()}
            lags[stage.name] = sum(max(ends.get(tp, 0) - at, 0) for tp, at in read.items())
            self.metrics.lag.labels(stage.name).set(lags[stage.name])
        self.lag = sum(lags.values())

        missing = set(topics) - {topic for topic, _ in inputs}
        for topic in sorted(missing - self._missing):
            log.error("the topic %s does not exist (kafka.metrics_topic); waiting for it", topic)
        self._missing = missing


def _backlogs(
    positions: Mapping[TopicPartition, int], ends: Mapping[TopicPartition, int], separate: bool
) -> dict[str, Backlog]:
    """Partitions that are merged count as one, since those that are ahead wait for the others."""
    each = {f"{tp[0]}[{tp[1]}]": Backlog(at, max(ends[tp] - at, 0)) for tp, at in positions.items()}
    return each if separate or not each else {"the input": Backlog(*map(sum, zip(*each.values(), strict=True)))}
