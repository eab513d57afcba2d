"""The watch never stops unnoticed."""

import itertools
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient

from monitor.demo import Simulation
from tests.daemon.rig import by_host, lines
from tests.notify.conftest import endpoint  # noqa: F401
from tests.support import wait_for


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
        assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 700)))
