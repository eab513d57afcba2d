"""kafka-python, the default client."""

import logging
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import kafka
from kafka import OffsetAndMetadata, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider

import monitor.tls
from monitor.config.kafka import Kafka, Sasl
from monitor.errors import UserError
from monitor.kafka import base, tokens
from monitor.kafka.base import Batch, CommittedOffset, Denied, KafkaError, TopicPartition

_REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.InvalidSessionTimeoutError,
    ssl.SSLCertVerificationError,
)


class _Chatter(logging.Handler):
    """The library logs every retry, and tells nowhere else why it could not connect."""

    cause: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        base.log.debug("%s", record.getMessage())
        if str(record.msg).startswith("Bootstrap connection") and isinstance(record.args, tuple):
            self.cause = next((each for each in record.args if isinstance(each, BaseException)), None)


_chatter = _Chatter()
logging.getLogger("kafka").addHandler(_chatter)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise base.OutOfRange(str(error)) from error
    except (errors.KafkaError, OSError) as error:
        raise (Denied if isinstance(error, _REFUSALS) else KafkaError)(f"Kafka: {error}") from error


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl

    def token(self) -> str:
        try:
            return tokens.token(self._sasl).value
        except UserError as error:
            raise errors.KafkaConnectionError(str(error)) from error

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions


def connect(kind: Callable[..., Any], config: Kafka, timeout: float = 10, **options: Any) -> Any:
    """One of the library's three clients."""
    tls, sasl = config.tls, config.sasl
    if tls.on:
        try:
            options["ssl_context"] = context = monitor.tls.context(tls.ca)
            if tls.certificate:
                password = tls.key_password.reveal() if tls.key_password else ""
                context.load_cert_chain(tls.certificate, tls.key, password)
        except OSError as error:
            raise Denied(f"cannot use the files named in kafka.tls: {error}") from error
    if tokens.uses_tokens(sasl):
        tokens.token(sasl)  # here, where a failure keeps its cause
        options |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": _Tokens(sasl)}
    elif sasl.password:
        options["sasl_mechanism"] = sasl.mechanism
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.reveal()
    networks: list[Any] = []

    def network(**settings: Any) -> Any:  # kept, because a client that fails to start leaves its thread running
        networks.append(KafkaNetClient(**settings))
        networks[-1].cluster.config["allow_auto_create_topics"] = False  # the library loses the option on its way here
        return networks[-1]

    try:
        return kind(
            bootstrap_servers=config.brokers,
            client_id=base.CLIENT_ID,
            security_protocol=config.protocol,
            bootstrap_timeout_ms=int(timeout * 1000),
            reconnect_backoff_max_ms=2000,
            kafka_client=network,
            **options,
        )
    except (errors.KafkaError, OSError, ValueError) as error:
        for each in networks:
            each.close()
        cause, _chatter.cause = _chatter.cause or error, None
        refused = isinstance(cause, _REFUSALS) or "CERTIFICATE_VERIFY_FAILED" in str(cause)
        message = f"cannot connect to Kafka at {', '.join(config.brokers)} ({config.protocol}): {cause}"
        if sasl.on:  # over TLS the library can lose the broker's refusal, and see only that it hung up
            message += "; if the broker is up, check kafka.sasl's username, password and mechanism"
        raise (Denied if refused else KafkaError)(message) from error


def _offsets(commits: Mapping[TopicPartition, CommittedOffset]) -> dict[Any, Any]:
    return {kafka.TopicPartition(*tp): OffsetAndMetadata(*committed, -1) for tp, committed in commits.items()}


def _batch(tp: TopicPartition, records: list[Any]) -> Batch:
    offsets, keys, values = [r.offset for r in records], [r.key for r in records], [r.value or b"" for r in records]
    return Batch(tp, offsets, keys, values, lambda index: dict(records[index].headers))


class _Whole(RangePartitionAssignor):  # type: ignore[misc]
    name = "whole"

    @classmethod
    def assign(cls, cluster: Any, members: Sequence[Any]) -> Any:
        first, *others = sorted(members, key=lambda member: member.member_id)
        for member in others:
            member.metadata.topics = []
        return super().assign(cluster, [first, *others])


class Consumer(base.Consumer):
    def __init__(self, cluster: base.Metadata, group: str | None, whole: bool) -> None:
        super().__init__(cluster)
        self._grouped = group is not None
        self._membership: object = None
        session = int(cluster.config.session_timeout * 1000)
        self._client = connect(
            kafka.KafkaConsumer,
            cluster.config,
            group_id=group,
            partition_assignment_strategy=[_Whole if whole else RangePartitionAssignor],
            session_timeout_ms=session,
            heartbeat_interval_ms=session // 4,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=int(base.FETCH_WAIT * 1000),
            fetch_max_bytes=base.FETCH_BYTES,
            # All of a fetch at once. Otherwise the next goes out for the empty partitions alone, and waits.
            max_poll_records=2**31,
            metrics_enabled=False,
        )

    @translated()
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset]) -> None:
        self._client.commit(_offsets(commits))

    def membership(self) -> object:
        return self._membership

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.close(autocommit=False, timeout_ms=2000)

    @translated()
    def _subscribe(self, topics: Sequence[str]) -> None:
        consumer = self

        class Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
            """Runs on the client's I/O thread while ours is in `poll`, and so must not block."""

            def on_partitions_revoked(self, revoked: object) -> None:
                consumer._revoked()

            def on_partitions_assigned(self, assigned: set[Any]) -> None:
                for each in assigned:
                    consumer._client.seek(each, 0)  # or the client looks for a position of its own
                consumer._client.pause(*assigned)
                consumer._membership = consumer._client.group_metadata()
                consumer._dealt = sorted((topic, partition) for topic, partition in assigned)

        self._client.subscribe(list(topics), listener=Listener())
        # The group's leader deals out only the partitions that it knows of, and this makes it learn them first.
        self._client.beginning_offsets([kafka.TopicPartition(*tp) for tp in self.cluster.partitions(topics)])

    @translated()
    def _committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, CommittedOffset | None]:
        found = {s: self._client.committed(kafka.TopicPartition(*s), True, base.PATIENCE * 1000) for s in partitions}
        return {tp: at and CommittedOffset.read(at.offset, at.metadata) for tp, at in found.items()}

    def _start(self, offsets: Mapping[TopicPartition, int]) -> None:
        if not self._grouped:
            self._client.assign([kafka.TopicPartition(*tp) for tp in offsets])
        for tp, offset in offsets.items():
            self._client.seek(kafka.TopicPartition(*tp), offset)
        self._pause(set(), set(offsets))

    @translated()
    def _poll(self, timeout: float) -> list[Batch]:
        if not self.settled:
            # A join that ends between two polls is thrown away, so stay inside the client.
            timeout = 0.2
        elif not self.positions:
            time.sleep(timeout)  # with nothing to fetch, the client would wake ten times a second
            timeout = 0.01
        return [_batch(tuple(tp), records) for tp, records in self._client.poll(timeout * 1000).items()]

    @translated()
    def _position(self, tp: TopicPartition) -> int:
        return self._client.position(kafka.TopicPartition(*tp), timeout_ms=0) or 0

    def _pause(self, pause: set[TopicPartition], resume: set[TopicPartition]) -> None:
        self._client.pause(*(kafka.TopicPartition(*tp) for tp in pause))
        self._client.resume(*(kafka.TopicPartition(*tp) for tp in resume))


class Producer(base.Producer):
    _QUEUE_BYTES = 8 << 20  # the library's queue has no limit

    def __init__(self, config: Kafka, transactional_id: str | None) -> None:
        self._client = connect(
            kafka.KafkaProducer,
            config,
            transactional_id=transactional_id,
            transaction_timeout_ms=int(config.session_timeout * 1000),
            enable_idempotence=True,
            delivery_timeout_ms=2**31 - 1,
            max_block_ms=int(base.PATIENCE * 1000),
            linger_ms=20,
            batch_size=256 << 10,
            retry_backoff_ms=20,
            metrics_enabled=False,
        )
        self._sent: list[Any] = []
        self._queued = 0
        if transactional_id:
            try:
                with translated():
                    self._client.init_transactions()
            except KafkaError:
                self.close()
                raise

    @translated()
    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Mapping[str, bytes] | None = None,
    ) -> None:
        self._sent.append(self._client.send(topic, value, key, list((headers or {}).items()), partition))
        self._queued += len(value or b"") + 500
        if self._queued > self._QUEUE_BYTES:
            self.flush()

    @translated()
    def flush(self, timeout: float = base.PATIENCE) -> None:
        sent, self._sent, self._queued = self._sent, [], 0
        if sent:
            self._client.flush(timeout)
        for future in sent:
            future.get(timeout)

    @translated()
    def begin(self) -> None:
        self._client.begin_transaction()

    @translated()
    def commit(self, commits: Mapping[TopicPartition, CommittedOffset], consumer: base.Consumer) -> None:
        self.flush()
        try:
            self._client.send_offsets_to_transaction(_offsets(commits), consumer.membership())
        except errors.CommitFailedError:
            self._client.abort_transaction()  # the broker has just answered, and readers need not wait for the timeout
            raise
        self._client.commit_transaction()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._client.flush = lambda timeout: None  # `close` gives up halfway if its own flush times out
            self._client.close(timeout=0)
