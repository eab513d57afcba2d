"""No record, host or command crashes the daemon. The faults are planted, since every known one has been fixed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.commands import Freeze
from monitor.daemon.culprits import culprits
from monitor.engine.scorer import Scorer
from monitor.intake import Intake
from tests.daemon.rig import by_host, lines
from tests.support import consume, wait_for


@given(st.lists(st.sets(st.integers(0, 30), min_size=1, max_size=3), max_size=4))
def test_setting_culprits_aside_ends_the_failure_and_blames_no_bystander(fatal_together):
    def attempt(items):
        assert not any(each <= set(items) for each in fatal_together)

    items = list(range(31))
    while found := culprits(items, attempt):
        assert set(found) <= set().union(*fatal_together)
        items = [each for each in items if each not in found]
    attempt(items)


def test_nobody_is_blamed_for_code_that_always_fails():
    assert culprits([1, 2], lambda _: 1 / 0) == []


def test_a_record_that_crashes_the_router_becomes_a_dead_letter(rig, fleet, broker, monkeypatch):
    add = Intake.add

    def faulty(self, tp, offsets, values):
        rejected = add(self, tp, offsets, values)
        if any(b"poison" in value for value in values):
            raise MemoryError
        return rejected

    monkeypatch.setattr(Intake, "add", faulty)
    poison = [("", b'{"poison": %d}' % number) for number in range(3)]
    rig.publish([*lines(fleet.samples(0, 360)), *poison[:2], *lines(fleet.samples(360, 450)), poison[2]], lambda _: 0)
    with rig.running():
        assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 450)))
    letters = [(each.value, dict(each.headers)["reason"]) for each in consume(broker, rig.names.dead_letters)]
    assert letters == [(value, b"crashed") for _, value in poison]


def test_a_host_or_command_that_crashes_scoring_is_set_aside_and_the_host_keeps_its_models(rig, fleet):
    push, culprit = Scorer.push, fleet.hosts[1]

    def faulty(self, batch):
        result = push(self, batch)  # so the state has changed by the time that it fails
        if any(host == culprit and 460 <= (at - fleet.start) / 60 < 470 for at, host, _ in batch.samples):
            raise ZeroDivisionError
        return result

    expected = by_host(rig.replayed(fleet.samples(0, 690)))
    rig.publish(lines(fleet.samples(0, 450)))
    with pytest.MonkeyPatch.context() as patch, rig.running() as cache:
        rig.drain()
        patch.setattr(Scorer, "push", faulty)
        patch.setattr(Scorer, "apply", lambda *_: 1 / 0)
        rig.command(Freeze("*"))
        rig.publish(lines(fleet.samples(450, 690)), lambda _: 0)
        got = by_host(rig.drain())
        assert [event.reason for event in got.pop(culprit)] == [None, "reset"]
        assert got == {host: events for host, events in expected.items() if host != culprit}
        wait_for(lambda: cache.health.quarantined == [culprit] and cache.health.rejected["quarantined"] >= 230)
    rig.publish(lines(fleet.samples(690, 700)))
    with rig.running() as cache:
        rig.drain()
        wait_for(lambda: culprit in cache.hosts and cache.hosts[culprit].last_seen == fleet.start + 699 * 60)
        assert cache.hosts[culprit].warm_up == 1
