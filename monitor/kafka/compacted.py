"""A compacted topic's partition, read as the table that it holds."""

from monitor.config.kafka import Kafka
from monitor.kafka.base import TopicPartition
from monitor.kafka.cluster import Cluster


def read_compacted(config: Kafka, tp: TopicPartition) -> dict[bytes, bytes]:
    """Each key's last committed value, once every transaction that is open now has ended."""
    found: dict[bytes, bytes] = {}
    with Cluster(config) as cluster:
        for batch in cluster.reader({tp: None}).drain(cluster.ends([tp])):
            for key, value in zip(batch.keys, batch.values, strict=True):
                found.pop(key or b"", None)
                if key and value:
                    found[key] = value
    return found
