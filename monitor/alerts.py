"""Reading the alerts topic."""

import logging
import time
from collections.abc import Iterable, Iterator

import msgspec

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.events import Event, decode
from monitor.kafka import Batch, Cluster

log = logging.getLogger(__name__)

GROUP_HEADER = "outlierd-group"  # several groups may share an alerts topic


def events_in(batches: Iterable[Batch], group: str | None = None) -> Iterator[Event]:
    """With a group, leave out the events that another has signed."""
    for batch in batches:
        for index, (offset, value) in enumerate(zip(batch.offsets, batch.values, strict=True)):
            if group and batch.headers(index).get(GROUP_HEADER) not in (None, group.encode()):
                continue
            try:
                event = decode(value)
                if not all(each.tzinfo for each in (event.time, event.started_at, event.emitted_at or event.time)):
                    raise ValueError("a time has no zone")
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                log.warning("%s[%d]: offset %d is not an event: %s", *batch.topic_partition, offset, error)
            else:
                yield event


def read(config: Kafka, history: bool, follow: bool) -> Iterator[list[Event]]:
    with Cluster(config) as cluster:
        if not (partitions := cluster.partitions([config.alerts_topic])):
            absent = f"the topic {config.alerts_topic} does not exist yet; `outlierd run` creates it"
            if not follow:
                raise UserError(absent)
            log.info("%s. Waiting.", absent)
            history = True  # whatever it comes to hold is new
        while not partitions:
            time.sleep(1)
            partitions = cluster.partitions([config.alerts_topic])
        ends = cluster.ends(partitions)
        reader = cluster.reader(cluster.starts(partitions) if history else ends)
        for batch in reader.drain(ends):
            yield list(events_in([batch]))
        if follow:
            log.info("following %s", config.alerts_topic)
        while follow:
            yield list(events_in(reader.poll(5)))
