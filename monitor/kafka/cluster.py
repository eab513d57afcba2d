"""A connection to a cluster: its topics and offsets, and the source of consumers and producers."""

import importlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Self

import kafka
from kafka import KafkaAdminClient, OffsetSpec, errors
from kafka.admin import ConfigResource, ConfigResourceType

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
    TopicInfo,
    TopicPartition,
    at_committed,
)

log = logging.getLogger(__name__)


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
    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        """Those of these topics that exist."""
        found = {}
        for topic in self._admin.describe_topics(list(topics)):
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise Denied(f"Kafka does not allow this user to use the topic {topic['name']}")
            if replicas := [len(each["replica_nodes"]) for each in topic["partitions"]]:
                found[topic["name"]] = TopicInfo(str(topic.get("topic_id") or ""), len(replicas), min(replicas))
        return found

    def partitions(self, topics: Iterable[str]) -> list[TopicPartition]:
        """Every partition of these topics. A topic that does not exist has none."""
        return [(name, each) for name, info in sorted(self.describe(topics).items()) for each in range(info.partitions)]

    @kafka_python.translated()
    def settings(self, topic: str) -> dict[str, str]:
        """All that are in force. There are none if this user may not see them."""
        found = self._admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], config_filter="all")
        return {name: each["value"] for name, each in found["topic"][topic].items() if each["value"] is not None}

    @kafka_python.translated()
    def brokers(self) -> int:
        return len(self._admin.describe_cluster()["brokers"])

    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """The offsets that the next records will get."""
        return self._offsets(partitions, OffsetSpec.LATEST)

    @kafka_python.translated()
    def committed_offsets(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        """A group's committed positions, as seen from outside it."""
        found = _coordinated(lambda: self._admin.list_group_offsets(group)[group])
        return {
            (topic, partition): CommittedOffset.read(at.offset, at.metadata) for (topic, partition), at in found.items()
        }

    @kafka_python.translated()
    def commit(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        """For a group that has no members."""
        wanted = {kafka.TopicPartition(*tp): kafka.OffsetAndMetadata(at, "", -1) for tp, at in offsets.items()}

        def alter() -> None:
            for error in self._admin.alter_group_offsets(group, wanted).values():
                if error is not errors.NoError:
                    raise error(f"cannot set the offsets of the group {group}")

        _coordinated(alter)

    @kafka_python.translated()
    def create(self, topics: Sequence[Topic]) -> None:
        """Those that are missing, with the broker's default replication."""
        present = self.describe({topic.name for topic in topics})
        missing = [topic for topic in topics if topic.name not in present]
        for topic in missing:
            refusal = self._create(topic, topic.preferences)
            if refusal and topic.preferences:
                allowed = {k: v for k, v in topic.preferences.items() if not self._create(topic, {k: v}, trial=True)}
                if not (refusal := self._create(topic, allowed)):
                    refused = ", ".join(f"{k}={v}" for k, v in topic.preferences.items() if k not in allowed)
                    log.info("created %s without %s, which this cluster does not allow", topic.name, refused)
            if refusal:
                raise Denied(f"cannot create the topic {topic.name}: {refusal}")
        if missing:
            self._admin.wait_for_topics([topic.name for topic in missing], int(PATIENCE * 1000))

    def _create(self, topic: Topic, preferences: Mapping[str, str], trial: bool = False) -> str | None:
        """Returns why the cluster refuses, if it does."""
        wanted = {topic.name: {"num_partitions": topic.partitions, "configs": {**topic.settings, **preferences}}}
        [result] = self._admin.create_topics(wanted, validate_only=trial, raise_errors=False)["topics"]
        error = errors.for_code(result["error_code"])
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return None
        cause: str = result.get("error_message") or error.message
        if issubclass(error, errors.RetriableError):
            raise KafkaError(f"cannot create the topic {topic.name}: {cause}")
        return cause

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
        if not partitions:
            return {}
        found = self._admin.list_partition_offsets({kafka.TopicPartition(*tp): which for tp in partitions})
        return {(topic, partition): at.offset for (topic, partition), at in found.items()}


def _coordinated[T](ask: Callable[[], T]) -> T:
    """A new cluster sets up its groups' coordinators only when it is first asked, and refuses until it has."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(
            errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError, errors.NotCoordinatorError
        ):
            return ask()
        time.sleep(0.2)
    return ask()
