"""Watching never stops unnoticed."""

import itertools
import time
from contextlib import closing

import confluent_kafka
import msgspec
import pytest
from kafka import KafkaAdminClient, TopicPartition

from monitor.daemon.stages.base import Progress
from monitor.daemon.wire import EventBatch, seal
from monitor.demo import Simulation
from monitor.engine.clock import StreamClock
from monitor.kafka import MAX_RECORD
from tests.daemon.rig import by_host, lines
from tests.incidents import incident
from tests.notify.conftest import endpoint  # noqa: F401
from tests.support import create_topic, unique, wait_for


@pytest.fixture(autouse=True)
def _watchful(monkeypatch):
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.2)


def delete(rig, *topics):
    with closing(KafkaAdminClient(bootstrap_servers=rig.broker)) as admin:
        admin.delete_topics(list(topics))


def test_the_heartbeat_and_readiness_last_only_while_samples_are_scored(rig, endpoint, monkeypatch):  # noqa: F811
    monkeypatch.setattr("monitor.daemon.stages.status.STALLED_AFTER", -8)  # 2 s, with the session timeout
    switch = {"type": "webhook", "url": endpoint.url, "heartbeat": 1, "incidents": False}
    rig.configure(
        notify={"receivers": {"switch": switch}, "wait": 0}, detection={"silent_after": 1}, input={"lateness": 0}
    )
    fleet, ticks = Simulation(2, interval=0.25, start=int(time.time())), itertools.count()

    def feeding(condition, tick=ticks.__next__):
        wait_for(
            lambda: rig.publish(lines(fleet.samples(at := tick(), at + 1)), lambda host: 0) or condition(), pause=0.25
        )

    def stays_quiet(problem, **how):
        feeding(lambda: problem in (cache.health.problem or ""), **how)
        beats, until = len(endpoint.bodies), time.monotonic() + 2.5
        feeding(lambda: time.monotonic() > until, **how)
        assert len(endpoint.bodies) <= beats + 1  # one may have been on its way
        return len(endpoint.bodies)

    with rig.running() as cache:
        feeding(lambda: len(endpoint.bodies) >= 2 and not cache.health.problem)
        beats = stays_quiet("no sample is scored", tick=lambda: 0)  # an agent that is stuck on one timestamp
        feeding(lambda: len(endpoint.bodies) > beats and not cache.health.problem)
        with monkeypatch.context() as patch:
            patch.setattr("monitor.daemon.stages.scorer.ScorerStage.step", lambda *_: time.sleep(0.1))
            beats = stays_quiet("no worker is reading them")
        feeding(lambda: len(endpoint.bodies) > beats and not cache.health.problem)
    assert {(body["event"], body["outlierd_group"]) for body in endpoint.bodies} == {
        ("heartbeat", rig.config.kafka.group)
    }


def test_it_goes_on_when_the_topics_between_its_stages_are_deleted(rig, fleet):
    rig.publish(lines(fleet.samples(0, 300)))
    with rig.running():
        rig.drain()
    with rig.running() as cache, rig.cluster() as cluster:
        topics = [rig.names.samples, rig.names.events, rig.config.kafka.alerts_topic]
        wait_for(lambda: not cache.health.problem)
        old = cluster.describe(topics)
        delete(rig, *topics)
        wait_for(lambda: len(set(cluster.describe(topics).values()) - set(old.values())) == len(topics))
        rig.publish(lines(fleet.samples(300, 700)))
        expected = by_host(rig.replayed(fleet.samples(0, 700)))
        # The old topics' committed offsets can make the group look drained before it has begun.
        wait_for(lambda: by_host(rig.drain()) == expected)


def test_saved_offsets_hide_nothing_in_new_topics_that_have_outgrown_them(rig, fleet):
    def work(first, last):
        rig.publish(lines(fleet.samples(first, last)))
        with rig.running():
            return rig.drain()

    before = work(0, 300)
    delete(rig, rig.names.samples, rig.names.events)
    with rig.cluster() as cluster:
        wait_for(lambda: not cluster.describe([rig.names.samples, rig.names.events]))
        rig.names.prepare(cluster)
        producer, clock = cluster.producer(), StreamClock()
        for tick in range(300, 450):  # as a router that noticed first would
            for partition, piece in enumerate(clock.batch(fleet.samples(tick, tick + 1)).split(3)):
                for record in piece.pack(MAX_RECORD):
                    producer.send(rig.names.samples, record, seal(record), partition)
        [event] = incident("elsewhere", 0)
        for events in [[event], *[[]] * 100]:
            producer.send(rig.names.events, msgspec.json.encode(EventBatch(0, 0, events)))
        producer.flush()
    got = by_host(work(450, 700))
    assert got.pop("elsewhere") == [event]
    assert got == by_host(rig.replayed(fleet.samples(0, 700))) != by_host(before)


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_an_input_that_is_deleted_and_created_again_is_read_and_heard(rig, broker, client):
    rig.configure(kafka={"client": client}, detection={"silent_after": 600})
    fleet = Simulation(4, interval=0.25, start=int(time.time()) - 100)
    rig.publish(lines(fleet.samples(0, 100)))
    with rig.running() as cache:
        wait_for(lambda: cache.health.samples == 400)
        delete(rig, rig.topic)
        time.sleep(2)
        create_topic(broker, rig.topic, 3)
        rig.spread_over(3)
        rig.publish(lines(fleet.samples(100, 110)))
        wait_for(lambda: cache.health.samples == 440)
    with rig.running(), rig.cluster() as cluster:  # as after a SIGHUP
        now = time.time()
        rig.publish(lines(fleet.samples(110, 115)))
        rig.await_scored()
        notes = map(Progress.of, cluster.committed_offsets(rig.config.kafka.group).values())
        assert max(note.heard for note in notes) > now, "the dead-feed alert goes by this"


def test_offsets_that_were_committed_for_an_earlier_topic_hide_nothing(rig, fleet, broker):
    rig.publish(lines(fleet.samples(0, 10)))
    with rig.running():
        rig.drain()
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        stale = admin.list_group_offsets(group := rig.config.kafka.group)[group]
        rig.configure(kafka={"metrics_topic": (successor := create_topic(broker, partitions=3))})
        admin.alter_group_offsets(group, {tp._replace(topic=successor): at for tp, at in stale.items()})
    rig.topic = successor
    rig.publish(lines(fleet.samples(10, 40)))
    with rig.running() as cache:
        rig.drain()
        wait_for(lambda: cache.health.samples == 360, timeout=20)


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_a_dead_feed_is_noticed_past_transaction_markers_and_deleted_records(rig, broker, client):
    rig.configure(kafka={"client": client}, detection={"silent_after": 1})
    records = lines(Simulation(4, interval=0.1, start=int(time.time()) - 10).samples(0, 40))
    rig.publish(records[:8], lambda host: 1)
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.delete_records({TopicPartition(rig.topic, 1): 8})
    producer = confluent_kafka.Producer({"bootstrap.servers": broker, "transactional.id": unique()})
    producer.init_transactions(120)
    for partition, end in ((0, producer.commit_transaction), (2, producer.abort_transaction)):
        producer.begin_transaction()
        for _, value in records[8:]:
            producer.produce(rig.topic, value, partition=partition)
        producer.flush(120)
        end(120)
    with rig.running() as cache:
        wait_for(lambda: cache.health.samples == 152)
        wait_for(lambda: [(each.kind, each.event) for each in rig.alerts()][-1:] == [("fleet", "opened")], pause=0.5)
        wait_for(lambda: cache.health.lag == 0 and not cache.health.problem)
