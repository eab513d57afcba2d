"""A new worker carries on as if nothing had happened."""

import contextlib

import httpx
import msgspec
import pytest

from monitor import snapshot
from monitor.commands import Maintenance
from monitor.daemon.delivery import Outbox
from monitor.engine.pipeline import Engine
from monitor.kafka import KafkaError
from monitor.kafka.compacted import read_compacted
from tests.daemon.rig import by_host, lines
from tests.support import produce, wait_for


def work(rig, fleet, first, last, seed=None):
    rig.publish(lines(fleet.samples(first, last)))
    with rig.running(seed):
        return rig.drain()


@contextlib.contextmanager
def crashing():
    """Workers stop as killed ones do, without a last snapshot."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("monitor.daemon.stages.scorer.ScorerStage.finish", lambda *_: None)
        yield


def snapshots(rig):
    """Partition 0's, oldest first."""
    found = read_compacted(rig.config.kafka, rig.names.state_of(0))
    return [key.removesuffix(b"end") for key in found if key.endswith(b"/end")]


def test_a_snapshot_and_the_gap_after_it_restore_every_host(rig, fleet, caplog):
    caplog.set_level("INFO", "monitor")
    work(rig, fleet, 0, 300)
    with crashing():
        work(rig, fleet, 300, 450)
    assert len(snapshots(rig)) == 1
    assert by_host(work(rig, fleet, 450, 700)) == by_host(rig.replayed(fleet.samples(0, 700)))
    assert "partition 0: loaded" in caplog.text


def test_a_damaged_snapshot_falls_back_loudly_to_the_one_before(rig, fleet, broker, caplog):
    caplog.set_level("INFO", "monitor")
    work(rig, fleet, 0, 300)
    work(rig, fleet, 300, 450)
    older, newer = snapshots(rig)
    tp = rig.names.state_of(0)
    piece = read_compacted(rig.config.kafka, tp)[newer + b"0"]
    produce(broker, tp[0], [piece[:-1] + bytes([piece[-1] ^ 1])], newer + b"0", tp[1])
    caplog.clear()
    assert by_host(work(rig, fleet, 450, 700)) == by_host(rig.replayed(fleet.samples(0, 700)))
    assert "checksum does not match; falling back" in caplog.text
    assert f"as of offset {int(older.split(b'/')[1])}" in caplog.text
    assert snapshots(rig)[0] == older
    assert newer not in snapshots(rig)


def test_a_changed_configuration_doubles_and_orphans_no_incident(rig, fleet, caplog):
    work(rig, fleet, 0, 300)
    with crashing():
        before = work(rig, fleet, 300, 450)
    # With this, re-reading the gap opens no anomaly, so only the committed incidents know of the open one.
    rig.configure(detection={"threshold": 1000}, detectors={"autoencoder": {"hidden": 5}})
    after = work(rig, fleet, 450, 700)
    opened = [event.id for event in after if event.event == "opened"]
    earlier = [event.id for event in before if event.event == "opened"]
    assert opened[: len(earlier)] == earlier
    # Lost traffic and saturation page at any threshold, so later faults open incidents too.
    later = [event for event in after if event.event == "opened" and event.id not in earlier]
    assert all(event.started_at.timestamp() >= fleet.start + 450 * fleet.interval for event in later)
    assert sorted(event.id for event in after if event.event == "resolved") == sorted(opened)
    assert "the configuration has changed, which reset" in caplog.text


def test_at_least_once_an_incident_that_new_settings_end_during_recovery_is_still_ended(rig, fleet):
    rig.configure(kafka={"delivery": "at-least-once"})
    work(rig, fleet, 0, 450)
    with crashing():
        work(rig, fleet, 450, 455)
    rig.configure(detection={"metrics": {"cpu": {"ignore": True}}})
    assert [event.reason for event in by_host(work(rig, fleet, 455, 460))[fleet.hosts[1]]] == [None, "reset"]


def test_a_new_group_starts_from_a_replays_state_and_announces_its_open_incidents(rig, fleet, tmp_path):
    engine = Engine(rig.config)
    engine.push(fleet.samples(0, 450))
    snapshot.write(tmp_path / "state", engine.scorer.save())
    inherited = [msgspec.structs.replace(event, event="opened") for event in engine.scorer.incidents()]
    assert inherited
    with crashing():
        work(rig, fleet, 450, 460, tmp_path / "state")
    expected = [*inherited, *engine.push(fleet.samples(450, 700)).events]
    assert by_host(work(rig, fleet, 460, 700)) == by_host(expected)


def test_a_command_reaches_its_hosts_owner_and_survives_a_crash(rig, fleet):
    command = Maintenance(fleet.hosts[3], fleet.start + 550 * 60, fleet.start + 600 * 60)
    rig.publish(lines(fleet.samples(0, 450)))
    with crashing(), rig.running() as cache:
        rig.drain()
        url = wait_for(lambda: cache.workers and cache.workers[0]).partition("#")[0]
        body = msgspec.to_builtins(command)
        httpx.post(f"{url}/api/commands", json=body, timeout=60, trust_env=False).raise_for_status()
        wait_for(lambda: [(rule.hosts, rule.end) for rule in cache.rules] == [(command.hosts, command.end)])
    expected = by_host(rig.replayed(fleet.samples(0, 700)))
    del expected[fleet.hosts[3]]
    assert by_host(work(rig, fleet, 450, 700)) == expected


@pytest.mark.parametrize("landed", [False, True])
def test_a_commit_of_unknown_outcome_is_neither_lost_nor_repeated(rig, fleet, monkeypatch, landed):
    commit, failed = Outbox.commit, set()

    def once_in_doubt(self, output, memory, commits, consumer):
        output, topic = list(output), min(commits)[0]
        if topic in failed or not any(b'"opened"' in record.value for record in output):
            return commit(self, output, memory, commits, consumer)
        failed.add(topic)
        if landed:
            commit(self, output, memory, commits, consumer)
        raise KafkaError("the answer was lost")

    monkeypatch.setattr(Outbox, "commit", once_in_doubt)
    assert by_host(work(rig, fleet, 0, 700)) == by_host(rig.replayed(fleet.samples(0, 700)))
    assert failed == {rig.names.samples, rig.names.events}
