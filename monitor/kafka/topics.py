"""The topics, groups and permissions that the daemon needs."""

from typing import NamedTuple

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.kafka.base import Topic, TopicPartition
from monitor.kafka.cluster import Cluster

DELETED, COMPACTED = {"cleanup.policy": "delete"}, {"cleanup.policy": "compact"}
_A_WEEK = {"retention.ms": str(7 * 86_400_000), "retention.bytes": "-1"}
# Compaction never touches the newest segment, and a new owner reads through whatever is left.
_SMALL_SEGMENTS = {"segment.bytes": str(50 << 20), "segment.ms": str(3_600_000), "min.cleanable.dirty.ratio": "0.2"}


class Acl(NamedTuple):
    resource: str  # as kafka-acls spells it: topic, group or transactional-id
    name: str
    prefixed: bool
    operations: tuple[str, ...]


class KafkaNames:
    """What is named after the group. The router's consumer group is the group itself."""

    def __init__(self, config: Kafka) -> None:
        self.config = config
        self.samples = f"{config.group}.samples"
        self.events = f"{config.group}.events"
        self.state = f"{config.group}.state"
        self.dead_letters = f"{config.group}.dead-letters"
        self.notify = f"{config.group}.notify"  # a topic and a group
        self.scorers = f"{config.group}.scorers"
        self.fleet = f"{config.group}.fleet"

    def topics(self) -> list[Topic]:
        """Those that the daemon creates when they are missing."""
        config = self.config
        return [
            Topic(config.alerts_topic, 1),  # one partition keeps a fleet incident ahead of its members
            *([Topic(config.scores_topic)] if config.scores_topic else []),
            Topic(self.samples, config.partitions, DELETED, _A_WEEK),
            Topic(self.events, 1, DELETED, _A_WEEK),
            Topic(self.state, config.partitions + 1, COMPACTED, _SMALL_SEGMENTS),
            Topic(self.dead_letters, 1),
            Topic(self.notify, 1, COMPACTED, {"segment.ms": str(86_400_000)}),
        ]

    def acls(self, delivery: str | None = None) -> list[Acl]:
        """For a delivery mode, by default the configured one. Create and DescribeConfigs can be done without."""
        config, prefix = self.config, f"{self.config.group}."
        acls = [Acl("topic", topic, False, ("Read",)) for topic in config.metrics_topics]
        acls.append(Acl("topic", config.alerts_topic, False, ("Read", "Write", "Create")))
        if config.scores_topic:
            acls.append(Acl("topic", config.scores_topic, False, ("Write", "Create")))
        acls.append(Acl("topic", prefix, True, ("Read", "Write", "Create", "DescribeConfigs")))
        acls.append(Acl("group", config.group, False, ("Read",)))
        acls.append(Acl("group", prefix, True, ("Read",)))
        if (delivery or config.delivery) == "exactly-once":
            acls.append(Acl("transactional-id", prefix, True, ("Write",)))
        return acls

    def prepare(self, cluster: Cluster) -> int:
        """Create what is missing. Returns the number of scorers, which is that of the group's first start."""
        cluster.create(self.topics())
        scorers, states = (len(cluster.partitions([topic])) for topic in (self.samples, self.state))
        if states != scorers + 1:
            raise UserError(
                f"{self.samples} has {scorers} partitions, so {self.state} needs {scorers + 1} and not {states}. "
                "Hosts cannot move between partitions: to change their number, start afresh with a new kafka.group"
            )
        return scorers

    def state_of(self, scorer: int | None) -> TopicPartition:
        """Where a scorer keeps its memory, or with None, the fleet stage."""
        return self.state, 0 if scorer is None else scorer + 1
