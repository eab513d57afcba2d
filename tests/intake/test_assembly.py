"""Agents' points become the true figures, and the same ones however they arrive."""

import itertools
import random
from dataclasses import replace
from functools import partial

import pytest

from benchmarks import agents
from monitor.config import Config
from monitor.intake import Intake, assemble
from monitor.intake import rows as table
from tests.intake.feeding import ONE, by_host, configured, rows, scatter, sent, unevenly

pytestmark = pytest.mark.usefixtures("small_buffers")

METRICS = ("cpu", "memory", "traffic", "load", "disk")
AGENTS = agents.AGENTS | {"collectd with raw counters": partial(agents.collectd, rates=False)}

each_agent = pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
some_agents = pytest.mark.parametrize("agent", [agents.telegraf_lines, agents.metricbeat, agents.prometheus])


def truth(readings):
    return by_host((each.time, each.host, pytest.approx({m: getattr(each, m) for m in METRICS})) for each in readings)


def after_first_tick(found, interval=agents.INTERVAL):
    return by_host(each for each in found if each[0] >= agents.START + 2 * interval)


def as_the_engine_takes_them(found):
    """It drops whatever is not later than its host's last sample."""
    last = {}
    for time, host, values in found:
        if time > last.get(host, 0):
            last[host] = time
            yield time, host, values


@each_agent
def test_each_agent_gives_the_true_figures(agent):
    readings = agents.readings(3, 6)
    assert after_first_tick(rows(sent(agent, readings))) == truth(readings[3:])


def test_formats_can_share_a_topic():
    readings, choice = agents.readings(len(AGENTS), 5), list(AGENTS.values())
    records = [record for each in readings for record in choice[int(each.host[4:])](each)]
    assert after_first_tick(rows(records)) == truth(readings[len(AGENTS) :])


@pytest.mark.parametrize("interval", [1, 60, 300, 3600])
def test_any_interval_works(interval):
    readings = agents.readings(1, 150, interval=interval)
    partitions = {ONE: sent(agents.prometheus, readings)}
    found = by_host(*unevenly(Intake(Config(), partitions), partitions))
    assert found["web-0"][2:] == truth(readings[2:])["web-0"]


@each_agent
def test_samples_do_not_depend_on_cuts_or_partitions(agent):
    records = sent(agent, agents.readings(8, 25 if agent is agents.otlp_protobuf else 60))
    expected = by_host(rows(records))
    for seed, count, run in [(1, 1, 1), (2, 4, 1), (3, 3, len(records) // 30)]:
        partitions = scatter(records, count, seed, run)
        takes = list(unevenly(Intake(Config(), partitions), partitions, seed, len(records) // 40))
        assert by_host(*takes) == expected
        assert count > 1 or sum(map(bool, takes)) > 1


@some_agents
def test_reading_again_from_the_resume_offsets_gives_the_same_later_samples(agent):
    records = sent(agent, agents.readings(6, 150))
    partitions, expected = scatter(records, 3), by_host(rows(records))
    for seed, share in enumerate([0.4, 0.6, 0.8]):
        intake, first = Intake(Config(), partitions), []
        for take in unevenly(intake, partitions, seed, len(records) // 100):
            if len(first := first + take) > 900 * share:
                break
        resume = intake.resume_offsets()
        assert sum(resume.values()) > len(records) * (share - 0.1)
        again = itertools.chain(*unevenly(Intake(Config(), partitions), partitions, begin=resume))
        assert by_host(as_the_engine_takes_them([*first, *again])) == expected


@some_agents
def test_a_live_run_with_late_and_repeated_records_equals_a_replay(agent):
    rng, readings = random.Random(0), agents.readings(4, 30)
    arrivals = [(each.time + rng.uniform(0, 7), record) for each in readings for record in agent(each)]
    arrivals = sorted(arrivals + [(time + 3, record) for time, record in rng.sample(arrivals, 100)], reverse=True)
    partitions = [("metrics", number) for number in range(3)]
    intake, found = Intake(Config(), partitions), []
    for now in range(agents.START, agents.START + 345):
        while arrivals and arrivals[-1][0] <= now:
            intake.add(rng.choice(partitions), [10**6 - len(arrivals)], [arrivals.pop()[1]])
        taken = list(intake.take(rng.sample(partitions, rng.randint(0, 3)), partitions, now))
        assert all(now - time < 32 for time, _, _ in taken)
        found += taken
    assert by_host(found) == by_host(rows(sent(agent, readings)))


def test_a_lost_record_makes_no_false_dip():
    readings = [replace(each, cpu=30) for each in agents.readings(1, 5)]
    ticks = [list(agents.collectd(each)) for each in readings]
    ticks[3] = [record for record in ticks[3] if not (b'"idle"' in record and b'instance":"1"' in record)]
    assert [values["cpu"] for _, _, values in rows(list(itertools.chain(*ticks)))] == [30] * 5


def test_a_reboot_leaves_rates_missing_for_one_tick():
    before, after = agents.readings(1, 4), [agents.shifted(each, 40) for each in agents.readings(1, 3)]
    found = rows(sent(agents.prometheus, before + after))
    assert set(found[4][2]) == {"memory", "load"}
    assert by_host(found[5:]) == truth(after[1:])


@pytest.mark.parametrize(("trouble", "missing"), [("wrap", []), ("stray zero", [30])])
def test_an_agents_counter_survives_what_a_native_one_does(trouble, missing):
    counts = [10**6 + 1000 * tick for tick in range(7)]
    counts = [(count - counts[3]) % 2**32 for count in counts] if trouble == "wrap" else [*counts[:3], 0, *counts[4:]]
    line = b"net,host=a,interface=eth0 bytes_recv=%di,bytes_sent=0i %d"
    found = rows([line % (count, (agents.START + 10 * tick) * 10**9) for tick, count in enumerate(counts)])
    assert {time - agents.START: values["traffic"] for time, _, values in found} == {
        time: 100 for time in range(10, 70, 10) if time not in missing
    }


def test_samples_go_on_when_the_leading_series_stops():
    ticks = [list(agents.telegraf_json(each)) for each in agents.readings(1, 8)]
    records = [record for tick, each in enumerate(ticks) for record in each if tick < 3 or b'"cpu"' not in record]
    found = rows(records)
    assert [time - agents.START for time, _, _ in found] == [10, 20, 30, 50, 60, 70, 80]
    assert set(found[-1][2]) == set(METRICS) - {"cpu"}


def test_a_slow_input_joins_the_tick_it_belongs_to():
    readings = agents.readings(1, 5)
    slow = [agents.shifted(each, 1) for each in readings]
    records = [record for record in sent(agents.telegraf_lines, readings) if not record.startswith(b"mem")]
    records += [record for record in sent(agents.telegraf_lines, slow) if record.startswith(b"mem")]
    assert after_first_tick(rows(records)) == truth(readings[1:])


@pytest.mark.parametrize("stray", [-(10**8), 10**8])
def test_a_tick_with_a_stray_timestamp_does_not_silence_its_host(stray):
    readings = agents.readings(1, 400)
    wrong = [*readings[:100], agents.shifted(readings[100], stray), *readings[100:]]
    partitions = {ONE: sent(agents.prometheus, wrong)}
    found = itertools.chain(*unevenly(Intake(Config(), partitions), partitions))
    assert after_first_tick(each for each in found if each[0] < agents.START + 10**7) == truth(readings[1:])


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_a_host_with_a_wrong_clock_is_assembled_like_any_other(skew):
    readings = [agents.shifted(each, skew * (each.host == "web-3")) for each in agents.readings(8, 150)]
    records = sent(agents.telegraf_lines, readings)
    partitions = scatter(records, 3)
    assert by_host(*unevenly(Intake(Config(), partitions), partitions)) == by_host(rows(records))


def test_a_point_later_than_the_allowance_is_counted_and_makes_no_second_sample():
    intake, readings = Intake(configured(lateness="2s"), [ONE]), agents.readings(1, 3)
    *records, late = sorted(sent(agents.telegraf_lines, readings), key=lambda record: b"mem" in record)
    intake.add(ONE, range(len(records)), records)
    assert [len(intake.take([ONE], [ONE], now)) for now in (100, 101, 102)] == [0, 0, 3]
    intake.add(ONE, [len(records)], [late])
    assert not len(intake.flush())
    assert intake.dropped == {"late": 1}


def test_a_host_that_has_gone_does_not_hold_the_resume_offset():
    readings = [each for each in agents.readings(5, 200) if each.host != "web-0" or each.time < agents.START + 100]
    partitions = {ONE: sent(agents.telegraf_lines, readings)}
    intake = Intake(Config(), partitions)
    list(unevenly(intake, partitions))
    assert intake.resume_offsets()[ONE] > 0.95 * len(partitions[ONE])


def test_a_flood_of_one_off_names_neither_fills_memory_nor_disturbs_steady_hosts(monkeypatch):
    monkeypatch.setattr(assemble, "MAX_POINTS", 500)
    monkeypatch.setattr(table, "MAX_MEMO_BYTES", 100_000)
    readings, records = agents.readings(2, 100), []
    for each in readings:
        records += agents.telegraf_lines(each)
        records += [b"system,host=x%d-%d load1=1 %d\n" % (len(records), n, each.time * 1e9) for n in range(50)]
    intake = Intake(Config(), [ONE])
    found = itertools.chain(*unevenly(intake, {ONE: records}))
    assert after_first_tick(each for each in found if each[1].startswith("web")) == truth(readings[2:])
    assert intake.dropped["series_limit"] > 9000
    assert len(intake._names.layouts) < 5000
