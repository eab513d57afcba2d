"""Groups span the scorers' partitions."""

import time

from monitor import replay
from monitor.daemon import export
from monitor.daemon import groups as stage
from monitor.demo import Fault, Simulation
from monitor.demo.services import Service
from monitor.engine.pipeline import Engine
from tests.daemon.rig import Rig, lines, of_groups
from tests.support import wait_for


def fleet():
    api, search = Service("api", 6), Service("search", 6)
    api.deploy(400), api.deploy(800, cpu=2.5), api.deploy(900)
    search.add(790, 950, cpu=3)
    return Simulation(0, services=[api, search])


def test_open_incidents_go_on_after_a_restart_without_a_snapshot_and_on_another_cluster(rig, broker, monkeypatch):
    samples = fleet().samples
    rig.publish(lines(samples(0, 840)))
    with monkeypatch.context() as patch:
        patch.setattr(stage.GroupsState, "snapshot_due", lambda *_, **__: False)
        with rig.running():
            assert {event.event for event in of_groups(rig.drain())} == {"opened"}
    rig.publish(lines(samples(840, 860)))
    with rig.running() as cache:
        rig.drain()
        wait_for(lambda: set(cache.groups.by_name) == {"api", "search"})
    export.export(rig.config.kafka, path := rig.folder / "group.zip")
    with Rig(broker, rig.folder / "other") as other:
        export.restore(other.config.kafka, path)
        other.publish(lines(samples(860, 1100)))
        with other.running():
            alerts = other.drain()
    expected = rig.replayed(samples(0, 1100))
    assert {event.group or event.check for event in of_groups(expected) if event.event == "resolved"} == {
        "api",
        "peers",
    }
    assert of_groups(alerts) == of_groups(expected)


def test_an_event_is_not_held_for_ever_by_a_host_that_is_late(rig, monkeypatch):
    monkeypatch.setattr(stage, "STALLED_AFTER", -rig.config.kafka.session_timeout)
    samples = Simulation(8, interval=10, start=time.time() // 10 * 10 - 3000, faults=[Fault("runaway", 0, 296, 9)])
    samples = samples.samples(0, 299)
    rig.publish(lines(samples.take(slice(-7))))  # the last tick has only the first host's sample
    with rig.running():
        wait_for(lambda: [event.host for event in rig.drain()] == ["web-01"])


def test_a_state_file_brings_its_groups_and_their_open_incidents(rig):
    samples, engine = fleet().samples, Engine(rig.config)
    before = engine.push(samples(0, 840)).events
    replay.save(engine, path := rig.folder / "state")
    rig.publish(lines(samples(840, 1100)))
    with rig.running(path):
        alerts = of_groups(rig.drain())
    expected = of_groups(before + engine.push(samples(840, 1100)).events)
    assert sorted((e.id, e.event) for e in alerts) == sorted((e.id, e.event) for e in expected) != []
