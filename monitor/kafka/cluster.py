"""A connection to a cluster: its topics and offsets, and the source of consumers and producers."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from monitor.config.kafka import Kafka
from monitor.kafka.base import (
    CLIENT_ID,
    Begin,
    CommittedOffset,
    Consumer,
    LocalLog,
    Producer,
    Topic,
    TopicInfo,
    TopicPartition,
    at_committed,
)
lazy from monitor.kafka.brokers import BrokerCluster
lazy from monitor.kafka.local import LocalCluster


class Cluster:
    """Making one gives the subclass that the settings call for. Closing it closes all that it made."""

    def __new__(cls, config: Kafka, timeout: float = 10) -> Cluster:
        return super().__new__(LocalCluster if isinstance(config, LocalLog) else BrokerCluster)

    def __init__(self, config: Kafka, timeout: float = 10) -> None:
        self.config = config
        self._made = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._made.close()

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        """Those of these topics that exist."""
        raise NotImplementedError

    def partitions(self, topics: Iterable[str]) -> list[TopicPartition]:
        """Every partition of these topics. A topic that does not exist has none."""
        return [(name, each) for name, info in sorted(self.describe(topics).items()) for each in range(info.partitions)]

    def settings(self, topic: str) -> dict[str, str]:
        """All that are in force. There are none if this user may not see them."""
        raise NotImplementedError

    def brokers(self) -> int:
        raise NotImplementedError

    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        raise NotImplementedError

    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """The offsets that the next records will get."""
        raise NotImplementedError

    def committed_offsets(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        """A group's committed positions, as seen from outside it."""
        raise NotImplementedError

    def commit(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        """For a group that has no members."""
        raise NotImplementedError

    def create(self, topics: Sequence[Topic]) -> None:
        """Those that are missing, with the broker's default replication."""
        raise NotImplementedError

    def reader(self, offsets: Mapping[TopicPartition, int | None]) -> Consumer:
        """A consumer outside any group, from these offsets. None is the oldest record."""
        consumer = self._consumer(None, whole=False)
        consumer.start(offsets)
        return consumer

    def member(self, group: str, topics: Sequence[str], begin: Begin = at_committed, whole: bool = False) -> Consumer:
        """A consumer in a group. With `whole`, one member gets every partition and the others stand by.

        After each rebalance, `poll` calls `begin` with the partitions now owned and their committed offsets, and reads
        on from the offsets that it returns: by default the committed ones, or else the oldest record.
        """
        consumer = self._consumer(group, whole)
        consumer.join(topics, begin)
        return consumer

    def producer(self, transactional: bool = False) -> Producer:
        # A fresh id each time: workers have no lasting identity, and are fenced through their group instead.
        name = f"{self.config.group}.{CLIENT_ID}-{time.monotonic_ns()}" if transactional else None
        producer = self._new_producer(name)
        self._made.callback(producer.close)
        return producer

    def _consumer(self, group: str | None, whole: bool) -> Consumer:
        consumer = self._new_consumer(group, whole)
        self._made.callback(consumer.close)
        return consumer

    def _new_consumer(self, group: str | None, whole: bool) -> Consumer:
        raise NotImplementedError

    def _new_producer(self, transactional_id: str | None) -> Producer:
        raise NotImplementedError
