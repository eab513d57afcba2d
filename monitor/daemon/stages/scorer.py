"""The scorer stage: this worker's partitions of the samples topic in, hosts' events out."""

import logging
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from monitor.daemon.culprits import Probation, failure
from monitor.daemon.delivery import Outbox
from monitor.daemon.partition import PartitionState
from monitor.daemon.stages.base import IDLE_POLL, Shared, Stage
from monitor.daemon.wire import COMMAND
from monitor.engine.batch import partition_of
from monitor.kafka import Batch, Cluster, CommittedOffset, Consumer, TopicPartition
from monitor.kafka.base import TopicInfo

log = logging.getLogger(__name__)

COMMIT_EVERY = 1.0  # and at once when there is an event
MOST_SCORES = 10_000  # waiting to be published, so that their transaction ends long before its timeout
PARTING = 4.0  # seconds for snapshots when stopping
WARY = "!"  # ends a signature while a host is set aside, since it would fail again for a successor
HOST_STATES = ("warming", "normal", "incident", "silent", "maintenance", "retired")


class ScorerNote(NamedTuple):
    """What a scorer notes beside its committed offset."""

    signature: str  # tells whether anyone else has committed since
    scored: str  # the wall clock when the partition last had a sample scored, if ever
    worker: str

    def __str__(self) -> str:
        return f"{self.signature}@{self.scored} {self.worker}"

    @classmethod
    def of(cls, committed: CommittedOffset | None) -> ScorerNote:
        head, _, worker = (committed.note if committed else "").partition(" ")
        signature, _, scored = head.partition("@")
        return cls(signature, scored, worker)


class ScorerStage(Stage):
    """Partition states outlive a rebalance or a lost connection, and are reused if nobody has committed since."""

    def __init__(self, shared: Shared) -> None:
        super().__init__("scorer", shared)
        self._signature = secrets.token_hex(8)
        self.states: dict[TopicPartition, PartitionState] = {}
        self._topic: TopicInfo | None = None
        self._in_doubt: dict[TopicPartition, CommittedOffset] = {}
        self._suspects: defaultdict[TopicPartition, list[tuple[int, int]]] = defaultdict(list)  # ranges of offsets
        self._probations: dict[TopicPartition, Probation] = {}
        self._wary: set[TopicPartition] = set()
        self._committed_at = 0.0
        self._show_at = math.inf  # when the page next needs the hosts' states

    def connect(self, cluster: Cluster) -> Consumer:
        if self._topic != (topic := self.topics.get(self.names.samples)):  # positions in another mean nothing here
            self._topic, self.states = topic, {}
        self._cluster, self._outbox, self._archive = cluster, Outbox(cluster), cluster.producer()
        return cluster.member(self.names.scorers, [self.names.samples], self._begin)

    def step(self, consumer: Consumer) -> None:
        busy = self._uncommitted() or self._show_at < math.inf
        batches = consumer.poll(COMMIT_EVERY if busy else IDLE_POLL)
        if not consumer.settled:
            return
        for batch in batches:
            if not self._take(batch):
                commits = {tp: state.committed for tp, state in self.states.items()}
                del self.states[batch.topic_partition]
                consumer.start(self._begin(commits))
                return
            if sum(len(state.scores) for state in self.states.values()) > MOST_SCORES:
                self._commit(consumer)
            self.beat = time.monotonic()
            wait = 0 if COMMAND in batch.keys else max(2, len(self.shared.cache.hosts) / 500)
            self._show_at = min(self._show_at, self.beat + wait)
        for tp, state in self.states.items():
            state.move_to(consumer.positions[tp])  # it jumps over what retention has removed

        due = next((state for state in self.states.values() if state.snapshot_due and not state.recovering), None)
        if due or time.monotonic() > self._committed_at + COMMIT_EVERY or any(s.events for s in self.states.values()):
            self._commit(consumer)
        if due:
            due.save(self._archive)
        if time.monotonic() >= self._show_at:
            self._show()

    def finish(self, consumer: Consumer) -> None:
        deadline = time.monotonic() + PARTING
        self._commit(consumer)
        for state in self.states.values():
            if state.unsaved_since and not state.recovering and time.monotonic() < deadline:
                state.save(self._archive)

    def trouble(self) -> str | None:
        if self.problem and any(state.recovering for state in self.states.values()):
            return self.problem
        return None

    def _take(self, batch: Batch) -> bool:
        """False if scoring raised. The partition must then recover, and will take these records as suspect."""
        tp, first, last = batch.topic_partition, batch.offsets[0], batch.offsets[-1]
        suspect = any(first <= end and start <= last for start, end in self._suspects[tp])
        if not suspect and self._probations[tp].covers(batch):
            suspect = bool(failure(lambda: self.states[tp].take(batch)))
        try:
            self.states[tp].take(batch, suspect)
        except Exception:
            if suspect:  # no host and no command is to blame
                raise
            log.exception("%s[%d]: scoring failed between offsets %d and %d; looking for the cause", *tp, first, last)
            self._suspects[tp].append((first, last))
            return False
        return True

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> Mapping[TopicPartition, int | None]:
        for tp, state in self.states.items():
            if (committed := commits.get(tp)) and committed == self._in_doubt.get(tp):
                state.on_commit(committed)
        self._in_doubt = {}
        self.states = {tp: state for tp, state in self.states.items() if commits.get(tp, ()) == state.committed}
        log.info("scoring partitions %s of %d", [partition for _, partition in commits], self.partitions)
        ends = self._cluster.ends(commits)
        self.await_warm()
        for tp in sorted(commits.keys() - self.states.keys()):
            state = PartitionState(self.shared, tp[1], self.topics[tp[0]], commits[tp], ends[tp])
            if state.seeded:
                state.save(self._archive)
            self.states[tp], self.beat = state, time.monotonic()
            self._put_on_probation(tp, commits[tp], ends[tp])
        self.shared.cache.retain(lambda host: (self.names.samples, partition_of(host, self.partitions)) in self.states)
        self._show_at = 0
        return {tp: state.position if state.committed or state.position else None for tp, state in self.states.items()}

    def _put_on_probation(self, tp: TopicPartition, committed: CommittedOffset | None, end: int) -> None:
        offset = committed.offset if committed else end  # a reader commits before it reads, so there was none
        self._probations[tp] = Probation(offset, offset, end)
        self._wary.discard(tp)
        if ScorerNote.of(committed).signature.endswith(WARY):
            self._probations[tp] = Probation(0, offset, math.inf, self.config.kafka.snapshot_interval)
            self._wary.add(tp)

    def _uncommitted(self) -> dict[TopicPartition, CommittedOffset]:
        commits = {}
        for tp, state in self.states.items():
            if not state.recovering:
                scored = f"{state.scored_at:.3f}" if state.scored_at else ScorerNote.of(state.committed).scored
                wary = bool(state.quarantine.hosts) or (tp in self._wary and not self._probations[tp].over)
                note = ScorerNote(self._signature + WARY * wary, scored, self.shared.url)
                commits[tp] = CommittedOffset(state.position, str(note))
        return {tp: committed for tp, committed in commits.items() if committed != self.states[tp].committed}

    def _commit(self, consumer: Consumer) -> None:
        if not (commits := self._uncommitted()):
            return
        self._in_doubt, states = commits, [self.states[tp] for tp in commits]
        output = (record for state in states for record in state.output())
        self._outbox.commit(
            output, (record for state in states for record in state.open_incidents()), commits, consumer
        )
        for state, committed in zip(states, commits.values(), strict=True):
            state.on_commit(committed)
        self._in_doubt, self._committed_at = {}, time.monotonic()

    def _show(self) -> None:
        self.shared.cache.show([state.scorer for state in self.states.values()])
        counts = Counter[str](host.state for host in self.shared.cache.hosts.values())
        for state in HOST_STATES:
            self.metrics.hosts.labels(state).set(counts[state])
        self._show_at = math.inf
