import pytest

from monitor.config.kafka import Kafka
from monitor.kafka import Cluster
from monitor.kafka.audit import audit
from tests.support import create_topic, outlierd, unique, write_config


@pytest.mark.parametrize(
    ("suffix", "settings", "error"),
    [
        ("state", {"cleanup_policy": "compact,delete"}, "cleanup.policy is compact,delete"),
        ("notify", {}, "cleanup.policy is delete"),
        ("samples", {"cleanup_policy": "compact"}, "cleanup.policy is compact"),
        ("events", {"retention_ms": 60_000}, "retention.ms is 60000"),
        ("samples", {"max_message_bytes": 100_000}, "max.message.bytes is 100000"),
        ("samples", {"retention_ms": -1}, None),
    ],
)
def test_a_hand_made_topic_that_would_lose_records_is_an_error(broker, suffix, settings, error):
    config = Kafka(brokers=[broker], group=unique(), alerts_topic=unique())
    topic = create_topic(broker, f"{config.group}.{suffix}", **settings)
    with Cluster(config) as cluster:
        errors = [text.rpartition(", ")[0] for level, text in audit(cluster) if level == "error"]
    assert errors == ([f"{topic}: {error}"] if error else [])


def test_check_reports_settings_and_replication(broker, tmp_path):
    kafka = {"brokers": [broker], "group": unique(), "alerts_topic": unique(), "metrics_topic": unique()}
    topic = create_topic(broker, f"{kafka['group']}.state", 7, cleanup_policy="delete", retention_ms=60_000)
    done = outlierd("check", "--config", write_config(tmp_path, kafka=kafka), check=False)
    assert f"{topic}: cleanup.policy is delete" in done.stderr
    assert f"only one broker holds {topic}" in done.stdout
