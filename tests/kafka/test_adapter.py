from contextlib import closing
from threading import Event

import pytest
from kafka import KafkaAdminClient, TopicPartition

from monitor.config.kafka import Kafka
from monitor.kafka import Cluster, CommittedOffset, KafkaError, Topic
from tests.support import consume, free_port, produce, unique, wait_for


@pytest.fixture(params=["kafka-python", "confluent"])
def cluster(request, broker):
    with Cluster(Kafka(brokers=[broker], client=request.param, group=unique()), timeout=60) as cluster:
        yield cluster


@pytest.fixture
def topic(cluster):
    name = unique()
    cluster.create([Topic(name, 3)])
    return name


def read_all(cluster, topic):
    partitions = cluster.partitions([topic])
    reader = cluster.reader(dict.fromkeys(partitions))
    return [value for batch in reader.drain(cluster.ends(partitions)) for value in batch.values]


def settle(*members):
    def settled():
        for member in members:
            member.poll(0.1)
        return all(member.settled for member in members)

    wait_for(settled, pause=0)


def test_keys_land_where_any_java_style_client_puts_them(cluster, broker, topic):
    producer = cluster.producer()
    for key in [b"web-1", b"web-2", b"db-1", b"db-2"]:
        producer.send(topic, b"ours", key, headers={"why": b"test"})
        produce(broker, topic, [b"theirs"], key)
    producer.flush()
    records = consume(broker, topic)
    assert len(records) == 8
    assert len({(record.key, record.partition) for record in records}) == 4
    assert [("why", b"test")] in [record.headers for record in records]


def test_a_transaction_moves_records_and_offsets_together(cluster, topic):
    member, producer = cluster.member(cluster.config.group, [topic]), cluster.producer(transactional=True)
    settle(member)
    producer.begin()
    producer.send(topic, b"kept", partition=1)
    producer.commit({(topic, 0): CommittedOffset(0, "note")}, member)
    assert read_all(cluster, topic) == [b"kept"]
    assert wait_for(lambda: cluster.committed_offsets(cluster.config.group)) == {(topic, 0): CommittedOffset(0, "note")}


def test_a_member_that_lost_its_place_cannot_commit(cluster, topic):
    old, producer = cluster.member(cluster.config.group, [topic]), cluster.producer(transactional=True)
    settle(old)
    old.close()
    settle(cluster.member(cluster.config.group, [topic]))
    producer.begin()
    producer.send(topic, b"stale", partition=0)
    with pytest.raises(KafkaError):
        producer.commit({(topic, 0): CommittedOffset(1)}, old)
    assert read_all(cluster, topic) == []


def test_one_member_gets_a_whole_topic(cluster, topic):
    members = [cluster.member(cluster.config.group, [topic], whole=True) for _ in range(2)]
    wait_for(lambda: settle(*members) or sorted(len(member.positions) for member in members) == [0, 3])


def test_reading_goes_on_loudly_after_retention_removed_the_offset(cluster, broker, topic, caplog):
    produce(broker, topic, [b"a", b"b", b"c"], partition=0)
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.delete_records({TopicPartition(topic, 0): 2})
    reader = cluster.reader({(topic, 0): 1})
    assert [batch.values for batch in reader.drain({(topic, 0): 3})] == [[b"c"]]
    assert reader.gaps == 1
    assert "retention has removed offset 1" in caplog.text


def test_an_absent_broker_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(KafkaError, match=f"cannot connect to Kafka at {address}.*REFUSED"):
        Cluster(Kafka(brokers=[address]), timeout=1)


def test_a_closed_confluent_producer_that_cannot_be_destroyed_holds_nobody_up(broker):
    destroying, released = Event(), Event()

    class Stuck:
        def purge(self, blocking):
            pass

        def __del__(self):
            destroying.set()
            released.wait()

    with Cluster(Kafka(brokers=[broker], client="confluent")) as cluster:
        producer = cluster.producer()
        producer._client = Stuck()
    assert destroying.wait(60)
    released.set()
