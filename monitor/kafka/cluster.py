"""A connection to a cluster: its topics and offsets, and the source of consumers and producers."""

import importlib
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Self

import kafka
from kafka import KafkaAdminClient, OffsetSpec, errors

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.kafka import kafka_python
from monitor.kafka.base import (
    CLIENT_ID,
    PATIENCE,
    Begin,
    CommittedOffset,
    Consumer,
    Denied,
    KafkaError,
    Producer,
    Topic,
    TopicPartition,
    at_committed,
)


class Cluster:
    """Closing it closes all that it made. Administration is rare, so kafka-python does it for both clients."""

    def __init__(self, config: Kafka, timeout: float = 10) -> None:
        self.config = config
        try:
            self._client = (
                kafka_python if config.client == "kafka-python" else importlib.import_module(f"{__package__}.confluent")
            )
        except ImportError as error:
            raise UserError("kafka.client is confluent, which needs: pip install 'outlierd[confluent]'") from error
        self._admin = kafka_python.connect(KafkaAdminClient, config, timeout, request_timeout_ms=int(timeout * 1000))
        self._made = ExitStack()
        self._made.callback(self._admin.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._made.close()

    @kafka_python.translated()
    def partitions(self, topics: Iterable[str]) -> list[TopicPartition]:
        """Every partition of these topics. A topic that does not exist has none."""
        described = self._admin.describe_topics(list(topics))
        for topic in described:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise Denied(f"Kafka does not allow this user to use the topic {topic['name']}")
        return sorted((topic["name"], each["partition_index"]) for topic in described for each in topic["partitions"])

    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """The offsets that the next records will get."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    @kafka_python.translated()
    def committed_offsets(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        """A group's committed positions, as seen from outside it."""
        found = self._admin.list_group_offsets(group)[group]
        return {
            (topic, partition): CommittedOffset.read(at.offset, at.metadata) for (topic, partition), at in found.items()
        }

    def create(self, topics: Sequence[Topic]) -> None:
        """Those that are missing, with the broker's default replication."""
        names = {topic.name for topic in topics}
        present = {name for name, _ in self.partitions(names)}
        missing = {
            name: {"num_partitions": n, "configs": dict(settings)}
            for name, n, settings in topics
            if name not in present
        }
        if not missing:
            return
        with kafka_python.translated():
            for result in self._admin.create_topics(missing, raise_errors=False)["topics"]:
                error = errors.for_code(result["error_code"])
                if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                    kind = KafkaError if issubclass(error, errors.RetriableError) else Denied
                    raise kind(
                        f"cannot create the topic {result['name']}: {result.get('error_message') or error.message}"
                    )
            self._admin.wait_for_topics(list(missing), int(PATIENCE * 1000))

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
        producer: Producer = self._client.Producer(self.config, name)
        self._made.callback(producer.close)
        return producer

    def _consumer(self, group: str | None, whole: bool) -> Consumer:
        consumer: Consumer = self._client.Consumer(self, group, whole)
        self._made.callback(consumer.close)
        return consumer

    @kafka_python.translated()
    def _offsets(self, partitions: Collection[TopicPartition], which: OffsetSpec) -> dict[TopicPartition, int]:
        found = self._admin.list_partition_offsets({kafka.TopicPartition(*tp): which for tp in partitions})
        return {(topic, partition): at.offset for (topic, partition), at in found.items()}
