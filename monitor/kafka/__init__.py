"""The one way to Kafka, with either client. Every failure is a `KafkaError`. Only committed records are read.

with Cluster(config.kafka) as cluster:
    partitions = cluster.partitions(["metrics"])
    reader = cluster.reader(cluster.starts(partitions))
    for batch in reader.drain(cluster.ends(partitions)):
        print(batch.values)
"""

from monitor.kafka.base import (
    MAX_RECORD,
    Batch,
    CommittedOffset,
    Consumer,
    Denied,
    KafkaError,
    Producer,
    Topic,
    TopicPartition,
)
from monitor.kafka.cluster import Cluster

__all__ = [
    "MAX_RECORD",
    "Batch",
    "Cluster",
    "CommittedOffset",
    "Consumer",
    "Denied",
    "KafkaError",
    "Producer",
    "Topic",
    "TopicPartition",
]
