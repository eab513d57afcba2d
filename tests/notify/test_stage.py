"""The notifiers on real Kafka."""

import time
from contextlib import contextmanager
from unittest import mock

import httpx
import pytest

from monitor.config import Config
from monitor.daemon.stages.base import Shared
from monitor.daemon.stages.notifier import NotifierStage
from monitor.demo import Fault, Simulation
from monitor.events import encode
from monitor.web.status import ReceiverStatus, StatusCache
from tests.daemon.rig import Rig, lines, metric
from tests.incidents import incident
from tests.notify.conftest import running_alertmanager
from tests.support import consume, create_topic, free_port, outlierd, produce, unique, wait_for


@contextmanager
def worker(config):
    stage = NotifierStage(Shared(config, StatusCache()))
    with mock.patch("monitor.kafka.base.CLIENT_ID", f"outlierd-{time.time_ns()}"):  # as a new process would have
        stage.start()
        try:
            yield stage
        finally:
            stage.shared.stop.set()
            stage.join(120)
    assert (stage.is_alive(), stage.failure) == (False, None)


def configure(broker, client, **receivers):
    kafka = {"brokers": [broker], "alerts_topic": create_topic(broker, partitions=2), "group": unique()}
    kafka |= {"client": client, "session_timeout": 6, "partitions": 1}
    return Config(kafka=kafka, notify={"receivers": receivers, "wait": 0, "history_wait": 0})


def publish(config, *events):
    for event in events:
        produce(config.kafka.brokers[0], config.kafka.alerts_topic, [encode(event)], key=event.id.encode())


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_each_page_is_delivered_once_through_failures_handovers_and_restarts(broker, endpoint, alertmanager, client):
    hook, manager = {"type": "webhook", "url": endpoint.url}, {"type": "alertmanager", "url": alertmanager.url}
    config, now = configure(broker, client, hook=hook, manager=manager), time.time()
    a, b, c = (incident(host, 0, 1, start=now) for host in "abc")
    produce(broker, config.kafka.alerts_topic, [b"not an event"])
    publish(config, *incident("history", 0, 600), a[0])

    def heard(count):
        wait_for(lambda: len(endpoint.bodies) >= count, lambda: endpoint.bodies)
        return [(body["host"], body["event"]) for body in endpoint.bodies]

    def firing():
        return sorted(alert["labels"]["instance"] for alert in alertmanager.firing())

    endpoint.refusals = [503]
    with worker(config):
        assert heard(1) == [("a", "opened")]
        with worker(config):
            publish(config, b[0])
            assert heard(2)[1:] == [("b", "opened")]
            wait_for(lambda: firing() == ["a", "b"])
    publish(config, a[1])
    with worker(config):
        assert heard(3)[2:] == [("a", "resolved")]
        publish(config, c[0])
        assert heard(4)[3:] == [("c", "opened")]
        wait_for(lambda: firing() == ["b", "c"])
    ledger = {record.key.decode(): record.value for record in consume(broker, f"{config.kafka.group}.notify")}
    assert {name for name, value in ledger.items() if value} == {a[0].id, b[0].id, c[0].id}  # a's end is repeated
    assert len(endpoint.bodies) == 4


def test_a_receiver_that_is_down_holds_up_no_other(broker, endpoint, alertmanager):
    endpoint.refusals = [503] * 1000
    hook, manager = {"type": "webhook", "url": endpoint.url}, {"type": "alertmanager", "url": alertmanager.url}
    config = configure(broker, "kafka-python", hook=hook, manager=manager)
    publish(config, *incident("a", 0, start=time.time()))
    with worker(config):
        wait_for(lambda: alertmanager.firing() and len(endpoint.refusals) < 1000)
    assert not endpoint.bodies
    endpoint.refusals = []
    with worker(config):
        assert wait_for(lambda: endpoint.bodies)[0]["host"] == "a"


def test_an_alertmanager_peer_that_missed_an_incident_does_not_page_for_it_on_returning(broker, endpoint, tmp_path):
    ports = {name: (free_port(), f"127.0.0.1:{free_port()}") for name in ("steady", "absent")}

    def peer(name):
        options = [f"--cluster.{each}-address={ports[name][1]}" for each in ("listen", "advertise")]
        options += [
            f"--cluster.peer={ports['steady'][1]}",
            "--cluster.gossip-interval=20ms",
            "--cluster.peer-timeout=1s",
        ]
        route = {"group_by": ["instance"], "group_wait": "0s", "group_interval": "1s"}
        return running_alertmanager(tmp_path / name, ports[name][0], endpoint, *options, **route)

    def paged(host):
        return [body["status"] for body in endpoint.bodies if body["groupLabels"]["instance"] == host]

    receivers = {name: {"type": "alertmanager", "url": f"http://127.0.0.1:{port}"} for name, (port, _) in ports.items()}
    config, now = configure(broker, "kafka-python", **receivers), time.time()
    (opened, resolved), [later] = incident("missed", 0, 1, start=now), incident("later", 0, start=now)
    with peer("steady") as steady, worker(config) as stage:
        publish(config, opened)
        wait_for(lambda: paged("missed") and stage.receivers()["absent"].problem)
        publish(config, resolved)
        wait_for(lambda: "resolved" in paged("missed"))
        with peer("absent") as absent:
            wait_for(lambda: len(httpx.get(f"{absent.url}/api/v2/status").json()["cluster"]["peers"]) == 2)
            wait_for(lambda: stage.receivers()["absent"] == ReceiverStatus())
            assert absent.firing() == []
            steady.stop()
            publish(config, later)  # by the time that it pages for this, it would have for the other
            wait_for(lambda: paged("later"))
    assert paged("missed") == ["firing", "resolved"]


def test_the_daemon_pages_once_for_a_fleet_fault_and_not_for_history(broker, tmp_path, endpoint):
    faults = [Fault("runaway", 0, 350, 20), *(Fault("runaway", host, 490, 20) for host in range(8))]
    fleet = Simulation(8, start=time.time() - 500 * 60, faults=faults)
    settings = {"receivers": {"hook": {"type": "webhook", "url": endpoint.url}}, "wait": 1, "history_wait": 3}
    http = {"public_url": "https://outlierd.example"}
    with Rig(broker, tmp_path, inputs=1, kafka={"partitions": 1}, http=http, notify=settings) as rig:
        rig.publish(lines(fleet.samples(0, 500)))
        with rig.running():
            wait_for(lambda: endpoint.bodies)
            rig.publish(lines(fleet.samples(500, 560)))
            wait_for(lambda: len(endpoint.bodies) > 1)
            assert sum(event.event == "opened" for event in rig.drain()) >= 10
    assert [(body["kind"], body["event"]) for body in endpoint.bodies] == [("fleet", "opened"), ("fleet", "resolved")]
    assert endpoint.bodies[0]["url"].startswith("https://outlierd.example/")


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_groups_that_share_an_alerts_topic_page_and_show_only_their_own(broker, tmp_path, endpoint, client):
    kafka = {"partitions": 1, "alerts_topic": unique(), "client": client}
    notify = {"receivers": {"hook": {"type": "webhook", "url": endpoint.url}}, "wait": 0, "history_wait": 0}
    with (
        Rig(broker, tmp_path / "staging", inputs=1, kafka=kafka) as staging,
        Rig(broker, tmp_path / "production", inputs=1, kafka=kafka, notify=notify) as production,
    ):
        for host, rig in enumerate([staging, production]):
            fleet = Simulation(2, faults=[Fault("runaway", host, 380, 20)])
            rig.publish(lines(fleet.samples(0, 400)))
        with staging.running():
            assert {event.host for event in staging.drain()} == {fleet.hosts[0]}
        endpoint.refusals = [500] * 1000
        with production.running() as cache:
            wait_for(
                lambda: cache.health.receivers.get("hook") == ReceiverStatus(1, "it answered 500 Internal Server Error")
            )
            url = wait_for(lambda: cache.workers and cache.workers[0]).partition("#")[0]
            wait_for(lambda: metric(url, "receiver_failing") == metric(url, "notifications_pending") == 1)
            assert "hook: it answered 500 Internal Server Error; 1 waiting" in outlierd("status", "--url", url).stdout
            endpoint.refusals = []
            wait_for(lambda: metric(url, 'notifications_total{outcome="delivered"') and not metric(url, "receiver_f"))
            assert {each.host for each in cache.incidents()} == {fleet.hosts[1]}
    assert {body["host"] for body in endpoint.bodies} == {fleet.hosts[1]}
