"""A partition read to its end: as its records, or as the table that a compacted one holds."""

import bisect
from collections.abc import Iterator

from monitor.config.kafka import Kafka
from monitor.kafka.base import Batch, TopicPartition
from monitor.kafka.cluster import Cluster


def read_range(config: Kafka, tp: TopicPartition, start: int | None = None, end: int | None = None) -> Iterator[Batch]:
    """Committed records, by default all, once every transaction that is open now has ended."""
    with Cluster(config) as cluster:
        end = cluster.ends([tp])[tp] if end is None else end
        for batch in cluster.reader({tp: start}).drain({tp: end}):
            count = bisect.bisect_left(batch.offsets, end)
            yield batch._replace(offsets=batch.offsets[:count], keys=batch.keys[:count], values=batch.values[:count])


def read_compacted(config: Kafka, tp: TopicPartition, end: int | None = None) -> dict[bytes, bytes]:
    """Each key's last value, in the order of writing."""
    found: dict[bytes, bytes] = {}
    for batch in read_range(config, tp, end=end):
        for key, value in zip(batch.keys, batch.values, strict=True):
            found.pop(key or b"", None)
            if key and value:
                found[key] = value
    return found
