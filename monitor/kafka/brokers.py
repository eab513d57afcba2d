"""A cluster of real brokers."""

import importlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import kafka
from kafka import KafkaAdminClient, OffsetSpec, errors
from kafka.admin import ConfigResource, ConfigResourceType

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.kafka import kafka_python
from monitor.kafka.base import (
    PATIENCE,
    CommittedOffset,
    Consumer,
    Denied,
    KafkaError,
    Producer,
    Topic,
    TopicInfo,
    TopicPartition,
)
from monitor.kafka.cluster import Cluster

log = logging.getLogger(__name__)


class BrokerCluster(Cluster):
    """Administration is rare, so kafka-python does it for both clients."""

    def __init__(self, config: Kafka, timeout: float = 10) -> None:
        super().__init__(config)
        try:
            self._client = (
                kafka_python if config.client == "kafka-python" else importlib.import_module(f"{__package__}.confluent")
            )
        except ImportError as error:
            raise UserError("kafka.client is confluent, which needs: pip install 'outlierd[confluent]'") from error
        self._admin = kafka_python.connect(KafkaAdminClient, config, timeout, request_timeout_ms=int(timeout * 1000))
        self._made.callback(self._admin.close)

    @kafka_python.translated()
    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        found = {}
        for topic in self._admin.describe_topics(list(topics)):
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise Denied(f"Kafka does not allow this user to use the topic {topic['name']}")
            if replicas := [len(each["replica_nodes"]) for each in topic["partitions"]]:
                found[topic["name"]] = TopicInfo(str(topic.get("topic_id") or ""), len(replicas), min(replicas))
        return found

    @kafka_python.translated()
    def settings(self, topic: str) -> dict[str, str]:
        found = self._admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], config_filter="all")
        return {name: each["value"] for name, each in found["topic"][topic].items() if each["value"] is not None}

    @kafka_python.translated()
    def brokers(self) -> int:
        return len(self._admin.describe_cluster()["brokers"])

    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    @kafka_python.translated()
    def committed_offsets(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        found = _coordinated(lambda: self._admin.list_group_offsets(group)[group])
        return {
            (topic, partition): CommittedOffset.read(at.offset, at.metadata) for (topic, partition), at in found.items()
        }

    @kafka_python.translated()
    def commit(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        wanted = {kafka.TopicPartition(*tp): kafka.OffsetAndMetadata(at, "", -1) for tp, at in offsets.items()}

        def alter() -> None:
            for error in self._admin.alter_group_offsets(group, wanted).values():
                if error is not errors.NoError:
                    raise error(f"cannot set the offsets of the group {group}")

        _coordinated(alter)

    @kafka_python.translated()
    def create(self, topics: Sequence[Topic]) -> None:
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

    def _new_consumer(self, group: str | None, whole: bool) -> Consumer:
        consumer: Consumer = self._client.Consumer(self, group, whole)
        return consumer

    def _new_producer(self, transactional_id: str | None) -> Producer:
        producer: Producer = self._client.Producer(self.config, transactional_id)
        return producer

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
