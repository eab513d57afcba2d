"""The daemon gives the events of a replay, however its input is laid out."""

import json
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition

from monitor.commands import Maintenance
from monitor.demo import Fault, Simulation
from tests.daemon.rig import by_host, lines
from tests.support import consume, create_topic, produce, unique, wait_for


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"kafka": {"keyed": True}, "detectors": {"lof": {"index": "rtree"}}},
        {"kafka": {"keyed": True, "client": "confluent", "delivery": "at-least-once"}},
    ],
    ids=str,
)
def test_history_and_news_give_the_events_of_a_replay(rig, fleet, sections):
    rig.configure(**sections)
    rig.publish(lines(fleet.samples(0, 450)))
    with rig.running():
        rig.drain()
        rig.publish(lines(fleet.samples(450, 700)))
        alerts = rig.drain()
    expected = by_host(rig.replayed(fleet.samples(0, 700)))
    assert {event.kind for events in expected.values() for event in events} >= {"anomaly", "silence"}
    assert by_host(alerts) == expected
    assert all(event.emitted_at for event in alerts)


def test_an_uneven_backlog_is_put_in_order(rig):
    """Each partition holds several fetches' worth, and one holds most of the samples."""
    fleet = Simulation(60, faults=[Fault("runaway", host, 400 + 50 * host, 20) for host in range(8)])
    turns = iter([0, 0, 0, 0, 1, 0, 2] * 10_000)
    rig.publish(lines(fleet.samples(0, 900)), lambda host: next(turns))
    with rig.running() as cache:
        alerts = rig.drain()
        wait_for(lambda: cache.health.samples == 54_000)
    assert not cache.health.rejected
    assert by_host(alerts) == by_host(rig.replayed(fleet.samples(0, 900)))


def test_a_fleet_published_at_many_times_its_speed_gives_the_events_of_a_replay(rig, broker):
    """Six minutes of data at a time, and each partition's share of them a moment after the one before."""
    rig.topic = create_topic(broker, partitions=6)
    rig.configure(kafka={"metrics_topic": rig.topic})
    rig.spread_over(6)
    fleet = Simulation(24, faults=[Fault("silence", 0, 100, 20), Fault("silence", 1, 150, 1000)])
    with rig.running() as board:
        rig.publish(lines(fleet.samples(0, 30)))
        wait_for(lambda: board.health.samples)
        for tick in range(30, 210, 6):
            records = lines(fleet.samples(tick, tick + 6))
            for partition in range(6):
                own = [(host, value) for host, value in records if fleet.hosts.index(host) % 6 == partition]
                rig.publish(own, lambda host, partition=partition: partition)
                time.sleep(0.04)
        alerts = rig.drain()
    assert by_host(alerts) == by_host(rig.replayed(fleet.samples(0, 210)))
    assert len(by_host(alerts)) == 2


@pytest.mark.parametrize("keyed", [False, True])
def test_switching_keyed_loses_track_of_no_host(rig, monkeypatch, keyed):
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.3)
    fleet = Simulation(6, faults=[Fault("silence", 0, 48, 10_000)])
    ticks, place = iter(range(50, 10_000)), lambda host: fleet.hosts.index(host) % 3
    rig.configure(kafka={"keyed": not keyed})
    rig.publish(lines(fleet.samples(0, 50)), place)
    with rig.running():
        rig.await_scored()

    def missed():
        tick = next(ticks)
        rig.publish(lines(fleet.samples(tick, tick + 1)), place)
        return [event.host for event in rig.alerts() if event.kind == "silence"]

    rig.configure(kafka={"keyed": keyed})
    with rig.running():
        assert wait_for(missed, pause=0.3) == [fleet.hosts[0]]


@pytest.mark.parametrize("keyed", [False, True])
def test_added_partitions_lose_nothing(rig, fleet, broker, keyed):
    rig.configure(kafka={"keyed": keyed})
    rig.publish(lines(fleet.samples(0, 450)))
    with rig.running():
        rig.drain()
        with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
            admin.create_partitions({rig.topic: 4})
            admin.wait_for_topics([rig.topic])
        rig.spread_over(4)
        if keyed:  # keyed partitions are not merged, so hosts may move between them only at the pace of live input
            rig.publish(lines(fleet.samples(450, 451)))
            rig.drain()
        rig.publish(lines(fleet.samples(450 + keyed, 700)))
        alerts = rig.drain()
    assert by_host(alerts) == by_host(rig.replayed(fleet.samples(0, 700)))


def test_a_topic_that_appears_later_is_read_beside_the_first(rig, fleet, broker, caplog):
    later = unique()
    rig.configure(kafka={"metrics_topic": [rig.topic, later]})
    rig.publish(lines(fleet.samples(0, 10)))
    with rig.running() as cache:
        wait_for(lambda: cache.health.samples == 120)
        assert f"the topic {later} does not exist" in caplog.text
        # This fails if waiting for the topic has made the broker create it.
        produce(broker, create_topic(broker, later), [value for _, value in lines(fleet.samples(10, 20))])
        wait_for(lambda: cache.health.samples == 240)


def test_the_only_topic_may_appear_after_the_daemon_has_started(rig, fleet, broker, caplog):
    later = unique()
    rig.configure(kafka={"metrics_topic": later})
    with rig.running() as cache:
        wait_for(lambda: not cache.health.problem and f"the topic {later} does not exist" in caplog.text)
        produce(broker, create_topic(broker, later), [value for _, value in lines(fleet.samples(0, 10))])
        wait_for(lambda: cache.health.samples == 120)


def test_an_unreadable_record_becomes_one_dead_letter_and_stops_nothing(rig, fleet, broker):
    rig.publish([*lines(fleet.samples(0, 5)), ("", b'{"cpu": '), *lines(fleet.samples(5, 10))], lambda host: 0)
    with rig.running() as cache:
        rig.drain()
        produce(broker, rig.names.samples, [b"not a parcel"], partition=0)
        wait_for(lambda: cache.health.samples == 120 and sum(cache.health.rejected.values()) == 2)
    [letter] = consume(broker, rig.names.dead_letters)
    assert (letter.key.decode(), letter.value) == (f"{rig.topic}/0/60", b'{"cpu": ')
    assert cache.health.rejected == {dict(letter.headers)["reason"].decode(): 1, "internal": 1}


def test_a_topic_without_one_usable_sample_is_loud(rig, fleet, caplog):
    rig.configure(input={"lateness": 0})
    rig.publish([("", b"hello")] * 3)
    with rig.running() as cache:
        wait_for(lambda: "no usable sample" in (cache.health.problem or ""))
        assert "no usable sample" in caplog.text
        rig.publish(lines(fleet.samples(0, 5)))
        wait_for(lambda: cache.health.problem is None)


def test_retention_that_took_unread_input_is_reported(rig, fleet, broker, caplog):
    rig.publish(lines(fleet.samples(0, 10)), lambda host: 0)
    with rig.running():
        rig.drain()
    rig.publish(lines(fleet.samples(10, 30)), lambda host: 0)
    with closing(KafkaAdminClient(bootstrap_servers=broker)) as admin:
        admin.delete_records({TopicPartition(rig.topic, 0): 240})
    with rig.running() as cache:
        wait_for(lambda: cache.health.samples == 120)
    assert "retention has removed offset 120" in caplog.text


def test_two_workers_raise_one_dead_feed_alert_and_end_it(rig, monkeypatch):
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.3)
    rig.configure(detection={"silent_after": 2}, kafka={"session_timeout": 4})  # for a quick rebalance
    fleet = Simulation(4, interval=0.25, start=int(time.time()) - 10)
    rig.publish(lines(fleet.samples(0, 40)))
    with rig.running(), rig.running():
        wait_for(rig.alerts, pause=0.5)
        rig.publish(lines(fleet.samples(40, 44)))
        wait_for(lambda: "resolved" in [event.event for event in rig.alerts()], pause=0.5)
    opened, resolved, *_ = rig.alerts()
    assert (opened.event, opened.kind, opened.host) == ("opened", "fleet", None)
    assert (resolved.event, resolved.id) == ("resolved", opened.id)


def test_a_window_for_all_hosts_excuses_a_dead_feed_whatever_the_page_knows(rig, monkeypatch):
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.2)
    monkeypatch.setattr("monitor.web.status.StatusCache.set_hosts", lambda *_: None)  # as on a worker with no hosts
    rig.configure(detection={"silent_after": 1})
    with rig.running() as cache:
        wait_for(lambda: not cache.health.problem)
        rig.command(Maintenance("*", time.time(), end := time.time() + 4))
        rig.publish(lines(Simulation(4, interval=0.1, start=int(time.time()) - 4).samples(0, 40)))
        opened = wait_for(lambda: [e for e in rig.alerts() if e.event == "opened" and e.time.timestamp() > end - 2])
    assert opened[0].time.timestamp() > end


def test_a_slow_feed_is_not_given_up_between_its_samples(rig, monkeypatch):
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.1)
    rig.publish(lines(Simulation(4, interval=3600).samples(0, 5)))
    with rig.running():
        rig.drain()
    rig.configure(detection={"silent_after": 1})
    with rig.running():
        time.sleep(4)
        assert [event for event in rig.alerts() if event.event == "opened"] == []


def test_the_only_host_of_a_keyed_partition_is_missed(rig, monkeypatch):
    monkeypatch.setattr("monitor.daemon.stages.router.FOLLOW_AFTER", 0.5)
    monkeypatch.setattr("monitor.daemon.stages.status.REFRESH_EVERY", 0.3)
    rig.configure(kafka={"keyed": True})
    fleet = Simulation(2, faults=[Fault("silence", 0, 50, 10_000)])
    rig.publish(lines(fleet.samples(0, 50)), fleet.hosts.index)
    ticks = iter(range(50, 10_000))

    def missed():
        tick = next(ticks)
        rig.publish(lines(fleet.samples(tick, tick + 1)), fleet.hosts.index)
        return [event.host for event in rig.alerts() if event.kind == "silence"]

    with rig.running():
        assert wait_for(missed, pause=0.3) == [fleet.hosts[0]]


def test_scores_can_go_to_a_topic(rig, fleet, broker):
    rig.configure(kafka={"scores_topic": unique()}, detection={"warm_up": 40})
    rig.publish(lines(fleet.samples(0, 60)))
    with rig.running():
        rig.drain()
    rows = [json.loads(record.value) for record in consume(broker, rig.config.kafka.scores_topic)]
    scores = [row["score"] for row in rows if row["host"] == fleet.hosts[0]]
    assert len(rows) == len({(row["host"], row["timestamp"]) for row in rows}) == 12 * len(scores)
    assert scores[0] is None
    assert isinstance(scores[-1], float)
