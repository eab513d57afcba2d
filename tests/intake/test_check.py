"""`outlierd check`, and every compression codec, against a real broker."""

import contextlib
import json
import time

import pytest
from click.testing import CliRunner
from kafka import KafkaProducer

from benchmarks import agents
from monitor.cli import main
from monitor.config import Config
from monitor.kafka import Cluster
from monitor.kafka.topics import KafkaNames
from tests.intake.feeding import rows, sent
from tests.support import create_topic, free_port, outlierd, produce, unique, write_config


@pytest.fixture
def check(broker, tmp_path):
    def run(topic, *arguments, kafka=None, **sections):
        kafka = {"brokers": [broker], "metrics_topic": topic, "group": unique(), "delivery": "at-least-once"} | (
            kafka or {}
        )
        path = write_config(tmp_path, kafka=kafka, **sections)
        result = CliRunner().invoke(main, ["check", "--config", str(path), *arguments], catch_exceptions=False)
        print(result.output)
        return result

    return run


def filled(broker, records, partitions=1):
    topic = create_topic(broker, partitions=partitions)
    produce(broker, topic, records)
    return topic


def test_it_reports_each_topics_format_hosts_metrics_interval_and_what_is_ignored(broker, check):
    telegraf = filled(broker, [*sent(agents.telegraf_lines, agents.readings(3, 6)), b"\x1b[2Jjunk"], partitions=3)
    otlp = filled(broker, sent(agents.otlp_protobuf, agents.readings(2, 5, interval=60)))
    result = check([telegraf, otlp], kafka={"delivery": "exactly-once"})
    first, second = result.stdout.split(f"Topic {telegraf}")[1].split(f"Topic {otlp}")
    assert result.exit_code == 0
    assert "transactions work" in result.stdout
    for expected in ("telegraf line protocol", "hosts: 3 (web-0, web-1, web-2)", "interval: 10 s", "cpu.usage_user"):
        assert expected in first
    assert "web: 3 (web-0, web-1, web-2), since their names have the stem web" in first
    assert "rejected: 1 of 199 records (unknown_format)" in first
    assert "\x1b" not in first
    for expected in (
        "otlp protobuf (10 records)",
        "interval: 60 s",
        "system.network.errors",
        "traffic",
        "on 2 of 2 hosts",
    ):
        assert expected in second


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "the topic is empty"),
        ([b"hello"], "it is not JSON"),
        ([b"nginx,host=a requests=1i 1767225600000000000\n"], "nginx.requests"),
        ([b'{"timestamp": 1767225600, "cpu": 1}'], "no_host"),
        ([b'{"timestamp": 1767225600, "host": "a", "cpu": null}'], "no usable sample"),
    ],
)
def test_a_topic_with_no_usable_sample_is_an_error_that_says_why(broker, check, records, cause):
    result = check(filled(broker, records))
    assert result.exit_code == 1
    assert "no usable sample" in result.stderr
    assert cause in result.stdout


def test_a_missing_topic_is_an_error_and_is_not_created(broker, check):
    topic = unique()
    for _ in range(2):
        assert f"Topic {topic}: it does not exist" in check(topic).stderr


def test_it_reads_further_back_until_it_has_a_few_ticks(broker, check, monkeypatch):
    monkeypatch.setattr("monitor.check.FIRST_LOOK", 10)
    result = check(filled(broker, sent(agents.prometheus, agents.readings(4, 12))))
    assert "hosts: 4" in result.stdout
    assert "prometheus JSON (640 records)" in result.stdout


def test_it_finds_settings_that_the_data_contradicts(broker, check):
    topic = create_topic(broker, partitions=2)
    for partition in (0, 1):
        sample = {"timestamp": time.time() + 7200 * partition, "host": "a", "cpu": 1, "state": "up"}
        produce(broker, topic, [json.dumps(sample).encode(), b"system,host=b load1=1 1767225600"], partition=partition)
    mappings = {"telegraf": {"series": {"requests": {"name": "nginx.requets"}}}}
    result = check(topic, kafka={"keyed": True}, input={"labels": ["team"], "mappings": mappings})
    assert "several partitions: a, b" in result.stderr
    for expected in ("input.labels names team", "asks for nginx.requets", "in the future, from a", "ignored: state"):
        assert expected in result.stdout


def test_it_finds_internal_topics_that_do_not_fit_together(broker, check):
    kafka = {"brokers": [broker], "group": unique(), "alerts_topic": unique(), "partitions": 1}
    create_topic(broker, f"{kafka['group']}.samples", partitions=3)
    config = Config.model_validate({"kafka": kafka}).kafka
    with Cluster(config) as cluster:
        cluster.create(KafkaNames(config).topics())
    assert "has 3 partitions" in check(unique(), kafka=kafka).stderr


def test_without_a_broker_it_says_so_and_still_lists_topics_and_acls(tmp_path):
    receivers = {"chat": {"type": "slack", "secret_url": {"env": "NO_SUCH_VARIABLE"}}}
    kafka = {"brokers": [f"127.0.0.1:{free_port()}"], "group": "g"}
    done = outlierd(
        "check", "--config", write_config(tmp_path, kafka=kafka, notify={"receivers": receivers}), check=False
    )
    assert done.returncode == 1
    assert "cannot connect to Kafka" in done.stderr
    assert "NO_SUCH_VARIABLE" in done.stderr
    at_least_once, exactly_once = done.stdout.split("ACLs for exactly-once")
    assert "--topic g.state --partitions 7 --config cleanup.policy=compact" in at_least_once
    assert "transactional-id" not in at_least_once
    assert "--transactional-id g. --resource-pattern-type prefixed --operation Write" in exactly_once


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_every_compression_codec_is_read_whichever_library_wrote_it(broker, client):
    import confluent_kafka

    codecs, topic = ["gzip", "snappy", "lz4", "zstd"], create_topic(broker)
    ticks = iter(agents.readings(1, 2 * len(codecs)))
    records = []
    for codec in codecs:
        # librdkafka, which collectd uses, frames snappy differently from Java's and Go's clients.
        native = confluent_kafka.Producer({"bootstrap.servers": broker, "compression.type": codec, "linger.ms": 50})
        with contextlib.closing(
            KafkaProducer(bootstrap_servers=broker, compression_type=codec, linger_ms=50)
        ) as kafka_python:
            for send, flush in ((native.produce, native.flush), (kafka_python.send, kafka_python.flush)):
                for record in agents.collectd(next(ticks)):
                    records.append(record)
                    send(topic, record)
                flush(60)
    with Cluster(Config.model_validate({"kafka": {"brokers": [broker], "client": client}}).kafka) as cluster:
        ends = cluster.ends(cluster.partitions([topic]))
        found = [value for batch in cluster.reader(dict.fromkeys(ends)).drain(ends) for value in batch.values]
    assert found == records
    assert len(rows(found)) == 2 * len(codecs)
