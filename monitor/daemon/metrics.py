"""What /metrics says. Every figure is this worker's own, except the open incidents."""

from collections.abc import Mapping

import prometheus_client
from prometheus_client import Counter, Gauge


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="outlierd", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, namespace="outlierd", registry=registry)

        self.ready = gauge("ready", "1 if /readyz answers 200.")
        self.records = counter("records", "Input records read.")
        self.samples = counter("samples", "Samples handed to scorers, not counting those re-read in recovery.")
        self.rejected = counter("rejected", "Records and samples that were not used.", "reason")
        self.events = counter("events", "Events written to the alerts topic.", "kind", "event", "severity")
        self.lag = gauge("lag_records", "Records not yet read: input by the router, packed ones by scorers.", "stage")
        self.hosts = gauge("hosts", "Hosts that this worker scores.", "state")
        self.quarantined = gauge("quarantined_hosts", "Hosts that are not watched, since scoring them failed.")
        self.open_incidents = gauge("open_incidents", "Open incidents of the whole group.", "severity")
        self.snapshot_age = gauge("snapshot_age_seconds", "The longest that scored samples have awaited a snapshot.")
        self.snapshot_bytes = counter("snapshot_bytes", "Bytes of snapshots sent to Kafka.")
        self.damaged_snapshots = counter("damaged_snapshots", "Snapshots that could not be loaded.")
        self.retention_gaps = counter("retention_gaps", "Times that needed records were gone from a topic.")
        self.kafka_errors = counter("kafka_errors", "Times that a stage had to connect again.", "stage")
        self.notifications = counter("notifications", "Attempts to tell of an incident.", "receiver", "outcome")
        self.notifications_pending = gauge("notifications_pending", "Pages and ends not yet delivered.", "receiver")
        self.receiver_failing = gauge("receiver_failing", "1 while deliveries to the receiver fail.", "receiver")

    def reject(self, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            self.rejected.labels(reason).inc(count)


def totals(counter: Counter) -> dict[str, int]:
    """By the counter's one label, or under the empty name if it has none."""
    samples = (sample for family in counter.collect() for sample in family.samples if sample.name.endswith("_total"))
    return {"".join(sample.labels.values()): int(sample.value) for sample in samples}
