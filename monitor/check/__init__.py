"""Says what would stop the daemon, and what it would make of the data. It writes to no topic and joins no group."""

import time
from collections.abc import Iterator

from monitor.check import report
from monitor.check.report import Line
from monitor.check.survey import Survey
from monitor.config import Config, secrets
from monitor.engine.extras import Extras
from monitor.errors import UserError
from monitor.kafka import Cluster, KafkaError, TopicPartition
from monitor.kafka.audit import audit
from monitor.kafka.topics import KafkaNames

FIRST_LOOK = 5000  # records; more are read until they hold a few ticks


def findings(config: Config, most_records: int) -> Iterator[Line]:
    """The verdicts come last, where the eye falls."""
    yield from report.needs(config)
    yield Line("heading", "Configuration")
    try:
        for secret in secrets(config):
            secret.reveal()
        Extras(config, ("cpu",))  # loads models and plug-ins
        yield Line("ok", "valid")
    except UserError as error:
        yield Line("error", str(error))

    yield Line("heading", "Kafka")
    try:
        with Cluster(config.kafka) as cluster:
            yield Line("ok", f"connected to {', '.join(config.kafka.brokers)} ({config.kafka.protocol})")
            yield from _own_topics(cluster)
            yield from _transactions(cluster)
            for topic in config.kafka.metrics_topics:
                yield Line("heading", f"Topic {topic}")
                yield from _input(cluster, topic, config, most_records)
    except UserError as error:
        yield Line("error", str(error))


def _own_topics(cluster: Cluster) -> Iterator[Line]:
    names = KafkaNames(cluster.config)
    try:
        wanted = {topic.name for topic in names.topics()}
        if missing := wanted - {topic for topic, _ in cluster.partitions(wanted)}:
            yield Line("", f"to be created on the first start: {report.some(missing)}")
        else:  # with nothing to create, this only checks that they fit together
            yield Line("ok", f"the daemon's topics exist, for up to {names.prepare(cluster)} workers")
        yield from (Line(*flaw) for flaw in audit(cluster))
    except UserError as error:
        yield Line("error", str(error))


def _transactions(cluster: Cluster) -> Iterator[Line]:
    if cluster.config.delivery == "exactly-once":
        try:
            cluster.producer(transactional=True)
            yield Line("ok", "transactions work, for exactly-once delivery")
        except KafkaError as error:
            yield Line(
                "error",
                f"transactions do not work: {error}. They need the ACL above, and as many brokers as "
                "transaction.state.log.replication.factor. Or set kafka.delivery to at-least-once",
            )


def _input(cluster: Cluster, topic: str, config: Config, most_records: int) -> Iterator[Line]:
    try:
        if not (partitions := cluster.partitions([topic])):
            yield Line("error", "it does not exist: set kafka.metrics_topic to the topic that the agents write to")
            return
        starts, ends, commits = (
            cluster.starts(partitions),
            cluster.ends(partitions),
            cluster.committed_offsets(config.kafka.group),
        )
        total = sum(ends[tp] - starts[tp] for tp in partitions)
        unread = sum(
            ends[each] - max(starts[each], commits[each].offset if each in commits else 0) for each in partitions
        )
        yield Line("ok", f"partitions: {len(partitions)}, with about {total:,} records; {unread:,} are yet to be read")
        if lost := [str(each[1]) for each in partitions if each in commits and commits[each].offset < starts[each]]:
            yield Line("warning", f"retention has removed unread records from partition {report.some(lost)}")
        survey = _newest(cluster, config, starts, ends, most_records)
        yield from report.data(survey, config, time.time())
    except KafkaError as error:
        yield Line("error", str(error))


def _newest(
    cluster: Cluster, config: Config, starts: dict[TopicPartition, int], ends: dict[TopicPartition, int], most: int
) -> Survey:
    """The same share of each partition, so that they cover about the same time."""
    total, count = sum(ends[tp] - starts[tp] for tp in ends), min(FIRST_LOOK, most)
    reader = cluster.reader({})
    while True:
        reader.start(
            {each: max(starts[each], end + (starts[each] - end) * count // max(total, 1)) for each, end in ends.items()}
        )
        survey = Survey(config, ends, reader.drain(ends))
        if survey.is_enough or count >= min(total, most):
            return survey
        count = min(8 * count, most)
