"""confluent-kafka, the optional client: librdkafka does in C what kafka-python does in Python."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, Message

from monitor.config.kafka import Kafka, Sasl
from monitor.kafka import base, tokens
from monitor.kafka.base import Batch, CommittedOffset, Denied, KafkaError, TopicPartition

_chatter = logging.getLogger("librdkafka")  # it logs every retry; what matters comes back as an error
_chatter.disabled = True


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        code = error.args[0]
        if code.code() == Code._AUTO_OFFSET_RESET:
            raise base.OutOfRange(code.str()) from error
        refused = any(word in code.name() for word in ("AUTHORIZATION", "AUTHENTICATION", "INVALID_SESSION_TIMEOUT"))
        raise (Denied if refused else KafkaError)(f"Kafka: {code.str()}") from error
    except SystemError as error:  # how the library raises a fatal error, such as fencing, if a delivery report follows
        raise KafkaError(f"Kafka: {error.__cause__}") from error


def _settings(config: Kafka) -> dict[str, Any]:
    tls = config.tls
    settings = {
        "bootstrap.servers": ",".join(config.brokers),
        "client.id": base.CLIENT_ID,
        "security.protocol": config.protocol,
        "ssl.ca.location": tls.ca or "probe",
        "ssl.certificate.location": tls.certificate,
        "ssl.key.location": tls.key,
        "ssl.key.password": tls.key_password and tls.key_password.reveal(),
        "reconnect.backoff.max.ms": 2000,
        "allow.auto.create.topics": "false",
        "socket.nagle.disable": "true",
    }
    return {name: str(value) for name, value in settings.items() if value} | _login(config.sasl) | {"logger": _chatter}


def _login(sasl: Sasl) -> dict[str, Any]:
    if tokens.uses_tokens(sasl):
        return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda _: (*tokens.token(sasl), "", sasl.extensions)}
    if sasl.password:
        return {
            "sasl.mechanism": sasl.mechanism,
            "sasl.username": sasl.username,
            "sasl.password": sasl.password.reveal(),
        }
    return {}


def _offsets(commits: Mapping[TopicPartition, CommittedOffset]) -> list[confluent_kafka.TopicPartition]:
    return [confluent_kafka.TopicPartition(*tp, *committed) for tp, committed in commits.items()]


def _batches(messages: list[Any]) -> list[Batch]:
    """A column at a time, since a loop in Python would cost more than all that librdkafka does."""
    found: defaultdict[Any, list[Any]] = defaultdict(list)
    for partition, run in groupby(messages, Message.partition):
        for topic, own in groupby(run, Message.topic):
            found[topic, partition] += own
    return [_batch(tp, own) for tp, own in found.items()]


def _batch(tp: TopicPartition, messages: list[Any]) -> Batch:
    columns: list[list[Any]] = [list(map(part, messages)) for part in (Message.offset, Message.key, Message.value)]
    offsets, keys, values = columns
    values = values if all(values) else [each or b"" for each in values]
    return Batch(tp, offsets, keys, values, lambda index: dict(messages[index].headers() or ()))


class Consumer(base.Consumer):
    @_translated()
    def __init__(self, cluster: base.Metadata, group: str | None, whole: bool) -> None:
        super().__init__(cluster)
        self._whole = whole
        self._membership: object = None
        session = int(cluster.config.session_timeout * 1000)
        self._client = confluent_kafka.Consumer(
            _settings(cluster.config)
            | {
                "group.id": group or cluster.config.group,  # required, though a reader never joins or commits
                "partition.assignment.strategy": "range",
                "session.timeout.ms": session,
                "heartbeat.interval.ms": session // 4,
                "enable.auto.commit": False,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": int(base.FETCH_WAIT * 1000),
                "fetch.max.bytes": base.FETCH_BYTES,
                "queued.max.messages.kbytes": 4 * base.FETCH_BYTES >> 10,
                "fetch.queue.backoff.ms": 20,
            }
        )

    @_translated()
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset]) -> None:
        self._client.commit(offsets=_offsets(commits), asynchronous=False)

    def membership(self) -> object:
        return self._membership

    def close(self) -> None:
        with suppress(KafkaException):
            self._client.close()

    def _subscribe(self, topics: Sequence[str]) -> None:
        def assigned(client: confluent_kafka.Consumer, partitions: list[confluent_kafka.TopicPartition]) -> None:
            client.assign([])
            self._membership = client.consumer_group_metadata()
            self._dealt = sorted((each.topic, each.partition) for each in partitions)

        self._topics = topics
        self._client.subscribe(list(topics), on_assign=assigned, on_revoke=lambda *_: self._revoked())

    @_translated()
    def _committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, CommittedOffset | None]:
        if self._whole:  # librdkafka takes no assignor of ours, so the owner of the first partition reads them all
            every = self.cluster.partitions(self._topics)
            if not every or every[0] not in partitions:
                return {}
            partitions = every
        commits: dict[TopicPartition, CommittedOffset | None] = {}
        for at in self._client.committed([confluent_kafka.TopicPartition(*tp) for tp in partitions], base.PATIENCE):
            if at.error:
                raise KafkaException(at.error)
            commits[at.topic, at.partition] = CommittedOffset.read(at.offset, at.metadata) if at.offset >= 0 else None
        return commits

    @_translated()
    def _start(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._client.assign([confluent_kafka.TopicPartition(*tp, offset) for tp, offset in offsets.items()])
        self._pause(set(), set(offsets))  # a pause outlives the assignment

    @_translated()
    def _poll(self, timeout: float) -> list[Batch]:
        # `consume` would wait to fill its batch, and neither call returns for a rebalance.
        first = self._client.poll(timeout if self.settled else 0.1)
        if first is None:
            return []
        messages, size = [first], len(first)
        while size < base.FETCH_BYTES and (more := self._client.consume(1000, 0)):
            messages += more
            size += sum(map(len, more))
        if any(map(Message.error, messages)):
            for error in filter(None, map(Message.error, messages)):
                if error.code() != Code.UNKNOWN_TOPIC_OR_PART:  # not created yet
                    raise KafkaException(error)
            messages = [message for message in messages if not message.error()]
        return _batches(messages)

    @_translated()
    def _position(self, tp: TopicPartition) -> int:
        return self._client.position([confluent_kafka.TopicPartition(*tp)])[0].offset

    @_translated()
    def _pause(self, pause: set[TopicPartition], resume: set[TopicPartition]) -> None:
        self._client.pause([confluent_kafka.TopicPartition(*tp) for tp in pause])
        self._client.resume([confluent_kafka.TopicPartition(*tp) for tp in resume])


class Producer(base.Producer):
    @_translated()
    def __init__(self, config: Kafka, transactional_id: str | None) -> None:
        self._failures: list[Code] = []
        self._patience = min(2 * config.session_timeout, base.PATIENCE)  # the broker aborts a longer transaction
        failures = self._failures
        settings = _settings(config) | {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "linger.ms": 20,
            "queue.buffering.max.kbytes": 64 << 10,
            "retry.backoff.ms": 20,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        if transactional_id:
            settings |= {
                "transactional.id": transactional_id,
                "transaction.timeout.ms": int(config.session_timeout * 1000),
            }
        else:
            settings |= {"message.timeout.ms": 0}
        self._client: Any = confluent_kafka.Producer(settings)
        if transactional_id:
            self._client.init_transactions(base.PATIENCE)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Mapping[str, bytes] | None = None,
    ) -> None:
        try:
            self._client.produce(topic, value, key, -1 if partition is None else partition, headers=headers)
        except BufferError:
            self.flush()
            self.send(topic, value, key, partition, headers)
        except KafkaException:
            with _translated():  # not around every call, since that would double its cost
                raise

    @_translated()
    def flush(self, timeout: float = base.PATIENCE) -> None:
        waiting = self._client.flush(timeout)
        if self._failures:
            raise KafkaException(self._failures[0])
        if waiting:
            raise KafkaError(f"Kafka has not confirmed {waiting} records after {timeout:g} s")

    @_translated()
    def begin(self) -> None:
        self._client.begin_transaction()

    @_translated()
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset], consumer: base.Consumer) -> None:
        try:
            self.flush(self._patience)
            self._send_offsets(commits, consumer)
            self._client.commit_transaction(self._patience)
        except KafkaException as error:
            if error.args[0].txn_requires_abort():
                self._client.abort_transaction(self._patience)
            raise

    def _send_offsets(self, commits: Mapping[TopicPartition, CommittedOffset], consumer: base.Consumer) -> None:
        """After a broker's restart the library can outstay its timeout. What is left behind is never committed."""
        outcome: Future[None] = Future()

        def send() -> None:
            try:
                self._client.send_offsets_to_transaction(_offsets(commits), consumer.membership(), self._patience)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            outcome.result(self._patience + 1)
        except TimeoutError:
            raise KafkaError("Kafka has not taken a transaction's offsets in time") from None

    def close(self) -> None:
        self._client.purge(blocking=False)
        # Destroying a client can take for ever. Left to the garbage collector, that would freeze some other thread.
        last_reference = [self.__dict__.pop("_client")]
        threading.Thread(target=last_reference.clear, daemon=True).start()
