"""Whether the daemon's topics, which someone may have made by hand, would keep what it writes."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from monitor.kafka.base import MAX_RECORD, Topic
from monitor.kafka.cluster import Cluster
from monitor.kafka.topics import COMPACTED, KafkaNames

# Recovery may have to go back to the snapshot before the newest, and each can come a quarter late.
SNAPSHOT_INTERVALS = 3
RECORD_OVERHEAD = 1000  # bytes


class Flaw(NamedTuple):
    level: Literal["warning", "error"]
    text: str


def audit(cluster: Cluster) -> Iterator[Flaw]:
    names, brokers = KafkaNames(cluster.config), cluster.brokers()
    topics = [topic for topic in names.topics() if topic.settings or topic.name == cluster.config.alerts_topic]
    found = cluster.describe(topic.name for topic in topics)
    if lone := [name for name, info in found.items() if info.replicas == 1]:
        spare = f", though the cluster has {brokers}" * (brokers > 1)
        yield Flaw("warning", f"only one broker holds {', '.join(sorted(lone))}{spare}: they are lost with its disk")
    for topic in topics:
        if topic.settings and topic.name in found:
            for level, text in _flaws(topic, cluster.settings(topic.name), found[topic.name].replicas, names):
                yield Flaw(level, f"{topic.name}: {text}")


def _flaws(topic: Topic, settings: Mapping[str, str], replicas: int, names: KafkaNames) -> Iterator[Flaw]:
    if not settings:
        yield Flaw("warning", "its settings cannot be checked without the permission DescribeConfigs")
        return
    wanted = topic.settings["cleanup.policy"]
    if (policy := settings.get("cleanup.policy", wanted)) != wanted:
        yield Flaw("error", f"cleanup.policy is {policy}, which loses what the daemon has stored: set it to {wanted}")
    if topic.settings != COMPACTED:
        least = int(SNAPSHOT_INTERVALS * names.config.snapshot_interval * 1000)
        if 0 <= (kept := int(settings.get("retention.ms", -1))) < least:
            yield Flaw("error", f"retention.ms is {kept}, and a recovery can need {least}; a week is usual")
        if 0 <= (size := int(settings.get("retention.bytes", -1))) < 1 << 30:
            yield Flaw("warning", f"retention.bytes is {size}, which may delete records that a recovery needs")
    needed = MAX_RECORD + RECORD_OVERHEAD
    if topic.name in (names.samples, names.state) and (most := int(settings.get("max.message.bytes", needed))) < needed:
        yield Flaw("error", f"max.message.bytes is {most}, and the daemon needs {needed}")
    if replicas > 2 and settings.get("min.insync.replicas") == "1":
        yield Flaw("warning", "min.insync.replicas is 1, so a confirmed record can be lost with one broker: set 2")
    if replicas > 1 and settings.get("unclean.leader.election.enable") == "true":
        yield Flaw("warning", "unclean.leader.election.enable is true, so confirmed records can be lost")
