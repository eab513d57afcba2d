"""No record, host or command crashes the daemon. The faults are planted, since every known one has been fixed."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.commands import Freeze
from monitor.daemon.culprits import culprits
from monitor.demo import Simulation
from monitor.engine.scorer import Scorer
from monitor.intake import Intake
from tests.daemon.rig import address, by_host, lines, metric
from tests.forks import Fork
from tests.support import consume, wait_for


@given(st.lists(st.sets(st.integers(0, 30), min_size=1, max_size=3), max_size=4))
def test_setting_culprits_aside_ends_the_failure_and_blames_no_bystander(fatal_together):
    def attempt(items):
        assert not any(each <= set(items) for each in fatal_together)

    items = list(range(31))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("monitor.daemon.culprits.FORKS", False)  # thousands of attempts
        while found := culprits(items, attempt):
            assert set(found) <= set().union(*fatal_together)
            items = [each for each in items if each not in found]
    attempt(items)


def test_nobody_is_blamed_for_code_that_always_fails():
    assert culprits([1, 2], lambda _: 1 / 0) == []


def test_bulky_items_are_blamed_for_a_lack_of_memory_only_by_themselves():
    def attempt(sizes):
        if sum(sizes) > 10:
            os.kill(os.getpid(), signal.SIGKILL)

    assert culprits([4, 3, 5], attempt) == [5]
    assert culprits([4, 3, 5], attempt, bulky=True) == []
    assert culprits([4, 30, 5], attempt, bulky=True) == [30]


def test_a_record_or_host_that_kills_the_process_does_so_once(rig, fleet, broker):
    """The worker is started again whenever it dies, as systemd would."""
    rig.configure(kafka={"session_timeout": 3, "partitions": 2})
    log, deaths = rig.folder / "worker-0.log", []
    command = [Path(__file__).with_name("faulty.py"), "run", "--config", rig.path]
    workers = [Fork(command, os.devnull, log)]
    rig.callback(lambda: workers[-1].kill())

    def work(first, last, extra):
        def done():
            if workers[-1].poll() is not None:
                deaths.append(-workers[-1].returncode)
                assert len(deaths) < 5, log.read_text()
                workers.append(Fork(command, os.devnull, log))
            return rig.has_scored(cluster)

        rig.publish([*lines(fleet.samples(first, last - 5)), extra, *lines(fleet.samples(last - 5, last))], lambda _: 0)
        with rig.cluster() as cluster:
            wait_for(done, log.read_text)

    def fatal(tick):
        return lines([(fleet.start + 60 * tick, "fatal", {"cpu": 1})])[0]

    work(0, 360, ("", b"poison"))
    work(360, 450, fatal(445))
    assert deaths == [signal.SIGKILL, signal.SIGSEGV]
    workers[-1].kill()  # with no snapshot, so the next reads that host's sample again
    workers[-1].wait()
    work(450, 700, fatal(695))
    assert deaths == [signal.SIGKILL, signal.SIGSEGV, signal.SIGKILL]
    assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 700)))
    assert {each.value for each in consume(broker, rig.names.dead_letters)} == {b"poison"}
    assert "scoring fails for fatal" in log.read_text()


def test_a_record_of_40_000_fields_among_10_000_small_ones_is_refused_in_little_memory(rig, broker):
    fleet = Simulation(100)
    fields = {"timestamp": fleet.start + 3000, "host": "wide"} | {f"m{each}": 1 for each in range(40_000)}
    small = lines(fleet.samples(0, 100))
    rig.publish([*small[:5000], ("wide", json.dumps(fields, separators=",:").encode()), *small[5000:]], lambda _: 0)
    worker = rig.start()
    rig.drain()
    assert metric(address(worker), "samples_total") == 10_000
    [letter] = consume(broker, rig.names.dead_letters)
    assert (letter.key.decode(), dict(letter.headers)["reason"]) == (f"{rig.topic}/0/5000", b"many_metrics")
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{worker.pid}/status").read_text())
    assert int(peak[1]) < 1_000_000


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
