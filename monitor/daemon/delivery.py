"""How no event is lost or doubled. docs/delivery.md follows the same numbers.

1. A router writes samples, waits until Kafka has them, and only then commits its input offsets. After a crash some
   are written again, and scorers ignore what they have seen.
2. A scorer is a pure function of its partition of the samples topic, which also carries operators' commands.
3. It commits its events, its open incidents and its offset E in one transaction. The group's generation is part of
   that, so the broker refuses a worker that has lost the partition.
4. Now and then, straight after a commit, it writes a snapshot labelled with that offset. So no snapshot is ahead of
   E, and none needs a transaction or fencing: whoever wrote it, it is the state at its offset.
5. A new owner loads the newest sound snapshot, re-reads up to E in silence, and adopts the committed incidents.
6. The fleet stage commits alerts, its own small state and its offset in one transaction too. The groups are a pure
   function of the events topic, and are recovered as in steps 4 and 5.

At least once, steps 3 and 6 write in that order without a transaction, and a crash repeats events with the same ids.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.alerts import GROUP_HEADER
from monitor.config.kafka import Kafka
from monitor.events import Event, encode
from monitor.kafka import Cluster, CommittedOffset, Consumer, KafkaError, TopicPartition


class Record(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None
    headers: Mapping[str, bytes] | None = None


def alert(config: Kafka, event: Event) -> Record:
    return Record(config.alerts_topic, encode(event), event.id.encode(), None, {GROUP_HEADER: config.group.encode()})


class Outbox:
    def __init__(self, cluster: Cluster) -> None:
        self.exact = cluster.config.delivery == "exactly-once"
        try:
            self._producer = cluster.producer(transactional=self.exact)
        except KafkaError as error:
            advice = ". If transactions are not available here, set kafka.delivery to at-least-once" * self.exact
            raise type(error)(f"{error}{advice}") from error

    def commit(
        self,
        output: Iterable[Record],
        memory: Iterable[Record],
        commits: Mapping[TopicPartition, CommittedOffset],
        consumer: Consumer,
    ) -> None:
        """If this raises, the outcome is unknown until the group's committed offsets are read again."""
        producer = self._producer
        if self.exact:
            producer.begin()
        for records in (output, memory):
            for record in records:
                producer.send(*record)
            if not self.exact:
                producer.flush()
        if self.exact:
            producer.commit(commits, consumer)
        else:
            consumer.commit(commits)
