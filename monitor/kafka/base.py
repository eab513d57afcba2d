"""What the rest of outlierd knows of a Kafka client, and the logic that both libraries share."""

import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from monitor.config.kafka import Kafka
from monitor.errors import UserError

log = logging.getLogger(__name__)

TopicPartition = tuple[str, int]

MAX_RECORD = 900_000  # bytes that we write; a broker takes about 1 MB by default
FETCH_BYTES = 4 << 20
FETCH_WAIT = 2.0  # a fetch returns as soon as there is data, so a long wait only makes idling cheap
PATIENCE = 30.0  # seconds for an answer
# Groups deal partitions out in the order of members' names. With the oldest first, newcomers disturb the least.
CLIENT_ID = f"outlierd-{time.time_ns() // 1_000_000}-{secrets.token_hex(3)}"


class KafkaError(UserError):
    """After one, close the cluster and connect again."""


class Denied(KafkaError):
    """A login, certificate or permission was refused, so trying again will not help."""


class OutOfRange(KafkaError):
    """The next record to read is no longer there."""


class LocalLog(Kafka):
    """In place of the `kafka` section, it puts every topic in one local file."""

    path: Path


class Topic(NamedTuple):
    name: str
    partitions: int = -1  # the broker's default
    settings: Mapping[str, str] = {}
    preferences: Mapping[str, str] = {}  # settings to do without if the cluster's policy refuses them


class TopicInfo(NamedTuple):
    id: str  # tells a topic from an earlier one of the same name; empty before Kafka 2.8
    partitions: int
    replicas: int


class CommittedOffset(NamedTuple):
    """A group's committed position in a partition."""

    offset: int  # of the next record to read
    note: str = ""

    @classmethod
    def read(cls, offset: int, metadata: str | None) -> CommittedOffset:
        return cls(offset, (metadata or "").rstrip("\0"))  # confluent-kafka stores a C string's terminator too


class Batch(NamedTuple):
    """Records of one partition, in order. A missing value (a tombstone) is empty."""

    topic_partition: TopicPartition
    offsets: list[int]
    keys: list[bytes | None]
    values: list[bytes]
    headers: Callable[[int], Mapping[str, bytes | None]] = lambda _: {}  # of the record at that index; seldom wanted


Begin = Callable[[dict[TopicPartition, CommittedOffset | None]], Mapping[TopicPartition, int | None]]


def at_committed(
    commits: dict[TopicPartition, CommittedOffset | None],
) -> Mapping[TopicPartition, int | None]:
    return {tp: committed.offset if committed else None for tp, committed in commits.items()}


class Metadata(Protocol):
    """What a consumer has to ask of its cluster."""

    @property
    def config(self) -> Kafka: ...
    def partitions(self, topics: Iterable[str]) -> list[TopicPartition]: ...
    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]: ...
    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]: ...


class Consumer(ABC):
    """For one thread. A group's member keeps `positions` only while it owns the partitions."""

    def __init__(self, cluster: Metadata) -> None:
        self.cluster = cluster
        self.positions: dict[TopicPartition, int] = {}  # after the last record returned
        self.settled = True  # false while the group deals out its partitions
        self.gaps = 0  # times that records were gone before we came to them
        self._dealt: list[TopicPartition] | None = None
        self._paused: set[TopicPartition] = set()
        self._begin: Begin = at_committed

    def join(self, topics: Sequence[str], begin: Begin) -> None:
        self.settled, self._begin = False, begin
        self._subscribe(topics)

    def start(self, offsets: Mapping[TopicPartition, int | None]) -> None:
        """Read these partitions from these offsets. None is the oldest record."""
        starts, ends = self.cluster.starts(offsets), self.cluster.ends(offsets)
        self.positions, self._paused = {}, set()
        for tp, offset in offsets.items():
            if offset is not None and not starts[tp] <= offset <= ends[tp]:
                self.gaps += 1
                why = "retention has removed" if offset < starts[tp] else "the topic was cut back and has lost"
                log.warning("%s[%d]: %s offset %d; going on from offset %d", *tp, why, offset, starts[tp])
                offset = None
            self.positions[tp] = starts[tp] if offset is None else offset
        self._start(self.positions)

    def poll(self, timeout: float) -> list[Batch]:
        """What has arrived, as soon as anything has."""
        try:
            batches = self._poll(timeout)
        except OutOfRange:
            self.start(dict(self.positions))
            return []
        if self._dealt is not None:
            partitions, self._dealt = self._dealt, None
            self.start(self._begin(self._committed(partitions) if partitions else {}))
            self.settled = True
            return []
        if not self.settled:
            return []
        self.positions.update((batch.topic_partition, batch.offsets[-1] + 1) for batch in batches)
        return batches

    def position(self, tp: TopicPartition) -> int:
        """Of the next record. Unlike `positions`, it counts the markers of transactions, which take up offsets too."""
        return max(self.positions[tp], self._position(tp))

    def reached(self, tp: TopicPartition, end: int) -> bool:
        """Whether every record before `end` has been returned."""
        return self.positions[tp] >= end or self._position(tp) >= end

    def drain(self, ends: Mapping[TopicPartition, int]) -> Iterator[Batch]:
        """Batches until these offsets are reached. The last ones may run past them."""
        deadline = time.monotonic() + 2 * PATIENCE  # long enough for the broker to abort a dead writer's transaction
        while not all(self.reached(tp, end) for tp, end in ends.items()):
            for batch in self.poll(0.05):
                yield batch
                deadline = time.monotonic() + 2 * PATIENCE
            if time.monotonic() > deadline:
                raise KafkaError(f"timed out reading {', '.join(sorted({topic for topic, _ in ends}))} to its end")

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """Pause these partitions and resume all others."""
        wanted = set(partitions)
        if wanted != self._paused:
            self._pause(wanted - self._paused, self._paused - wanted)
            self._paused = wanted

    def _revoked(self) -> None:
        self.settled, self._dealt, self.positions = False, None, {}

    @abstractmethod
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset]) -> None: ...

    @abstractmethod
    def membership(self) -> object:
        """The generation in which our partitions were dealt. The broker refuses a transaction with a stale one."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _subscribe(self, topics: Sequence[str]) -> None:
        """On each rebalance call `_revoked`, and then set `_dealt`, reading nothing until `_start`."""

    @abstractmethod
    def _committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, CommittedOffset | None]:
        """Waits for transactions that are about to change the answer."""

    @abstractmethod
    def _start(self, offsets: Mapping[TopicPartition, int]) -> None: ...

    @abstractmethod
    def _poll(self, timeout: float) -> list[Batch]: ...

    @abstractmethod
    def _position(self, tp: TopicPartition) -> int: ...

    @abstractmethod
    def _pause(self, pause: set[TopicPartition], resume: set[TopicPartition]) -> None: ...


class Producer(ABC):
    """Idempotent, and never gives up on a record by itself: a partition gets a gapless prefix of what was sent."""

    @abstractmethod
    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Mapping[str, bytes] | None = None,
    ) -> None:
        """Queues the record, and waits only if the queue is long. Keys are placed as Java clients place them."""

    @abstractmethod
    def flush(self, timeout: float = PATIENCE) -> None:
        """Raises unless the broker has everything that was sent."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset], consumer: Consumer) -> None:
        """End the transaction, committing these for the consumer's group. It can wait for as long as Kafka is away."""

    @abstractmethod
    def close(self) -> None:
        """Drops what was not flushed. The broker aborts an open transaction when its time is up."""
