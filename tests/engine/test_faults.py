"""What pages, what does not, and what the page says."""

import numpy as np
import pytest

from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.engine.results import Verdict
from tests.engine.stories import DAY, HOUR, MINUTE, NOON, Host, age, configured, ending, events_of, pages

NIGHT = 8 * DAY + 2 * HOUR


@pytest.mark.parametrize(
    ("step", "days", "metrics"), [(1, 0.3, 3), (10, 3, 3), (60, 10, 3), (300, 30, 20), (3600, 60, 1)]
)
def test_healthy_hosts_page_nobody(step, days, metrics):
    assert not pages(events_of(*(Host(f"h{seed}", days, step, seed, metrics) for seed in range(3))))


@pytest.mark.parametrize("seed", range(3))
def test_a_spike_is_explained_in_the_users_units_and_resolves(seed):
    host = Host(seed=seed)
    usual = host.columns["cpu"][host.during(NOON, MINUTE)][0]
    events = events_of(host.spike())
    (page,) = pages(events)
    cpu = page.metrics[0]
    assert NOON <= page.started_at.timestamp() - host.time[0] <= age(page) <= NOON + 2 * MINUTE
    assert (cpu.name, cpu.value) == ("cpu", 98)
    assert cpu.low <= min(usual, cpu.expected) <= max(usual, cpu.expected) <= cpu.high < 70
    assert page.summary == f"cpu is 98% on a; {cpu.low:.0f}-{cpu.high:.0f}% is usual at this hour"
    assert ending(events, page).reason == "recovered"
    assert age(ending(events, page)) < NOON + 35 * MINUTE


def test_a_busy_cpu_at_night_pages_although_it_is_usual_by_day():
    (page,) = pages(events_of(Host().add("cpu", NIGHT, 20 * MINUTE, 18)))
    assert page.metrics[0].name == "cpu"
    assert age(page) <= NIGHT + 5 * MINUTE


def test_traffic_that_stops_pages():
    (page,) = pages(events_of(Host().set("traffic", NOON, 20 * MINUTE, 0)))
    assert page.metrics[0].name == "traffic"


@pytest.mark.parametrize("metrics", [38, 128])
def test_one_bad_metric_among_many_pages(metrics):
    host = Host(days=4, step=300, metrics=metrics).set("cpu", 3.5 * DAY, HOUR, 100)
    (page,) = pages(events_of(host))
    assert page.metrics[0].name == "cpu"


def test_a_ramp_over_hours_pages_before_it_saturates():
    host = Host().add("cpu", NOON, 4 * HOUR, np.linspace(0, 55, 240))
    assert pages(events_of(host))[0].metrics[0].value < 85


@pytest.mark.parametrize("day", [1, 8])
def test_a_climb_over_a_few_hours_pages_on_a_young_host_too(day):
    host = Host().add("memory", day * DAY + 8 * HOUR, 5 * HOUR, np.linspace(0, 35, 300))
    assert age(pages(events_of(host))[0]) <= day * DAY + 11 * HOUR


@pytest.mark.parametrize("start", [155, 165, 200, 400])
def test_a_fault_is_not_learned_in_the_seconds_before_it_pages(start):
    host = Host(days=0.01, step=1).set("cpu", 0, start, 3).set("cpu", start, np.inf, 98)
    assert [age(page) for page in pages(events_of(host))] == [start + 29]


def test_an_idle_host_ignores_a_trivial_change_but_not_a_real_one():
    host = Host().set("cpu", 0, np.inf, 2).set("memory", 0, np.inf, 10).set("traffic", 0, np.inf, 0)
    host.set("cpu", 6 * DAY, HOUR, 4).set("traffic", 7 * DAY, MINUTE, 300)
    (page,) = pages(events_of(host.spike()))
    assert age(page) >= NOON


def test_a_fault_that_comes_and_goes_is_one_incident():
    host = Host()
    for start in range(NOON, NOON + 2 * HOUR, 10 * MINUTE):
        host.spike(start, 3 * MINUTE)
    assert len(pages(events_of(host))) == 1


def test_a_blip_of_seconds_does_not_page():
    assert not events_of(Host(days=0.2, step=5).spike(3 * HOUR, 10))


def test_a_host_is_useful_after_an_hour_and_never_looks_healthy_before():
    engine, samples = Engine(Config()), Host(days=0.1, step=10).spike(HOUR).samples()
    (trace,) = engine.push(samples.take(slice(77))).traces
    (status,) = engine.scorer.hosts()
    assert np.isnan(trace.score).all()
    assert (trace.verdict == Verdict.WARMING).all()
    assert (status.state, status.warm_up) == ("warming", 0.5)
    (page,) = pages(engine.push(samples.take(slice(77, None))).events)
    assert HOUR <= age(page) <= HOUR + MINUTE


def test_an_incident_that_grows_worse_is_updated_to_critical():
    events = events_of(Host().add("cpu", NOON, HOUR, 14).set("cpu", NOON + 10 * MINUTE, 50 * MINUTE, 100))
    assert [(event.event, event.severity) for event in events] == [
        ("opened", "warning"),
        ("updated", "critical"),
        ("resolved", "critical"),
    ]


@pytest.mark.parametrize(
    ("settings", "paged"),
    [
        ({}, True),
        ({"threshold": 20}, False),
        ({"metrics": {"traffic": {"direction": "up"}}}, False),
        ({"metrics": {"traffic": {"direction": "down"}}}, True),
        ({"metrics": {"traf*": {"min_change": 1e9}}}, False),
        ({"metrics": {"traffic": {"ignore": True}}}, False),
        ({"hosts": {"a*": {"metrics": {"traffic": {"ignore": True}}}}}, False),
        ({"hosts": {"b*": {"threshold": 20}}}, True),
    ],
)
def test_settings_choose_what_pages(settings, paged):
    host = Host()
    host.columns["traffic"][host.during(NOON, 20 * MINUTE)] *= 0.3
    assert len(pages(events_of(host, config=configured(**settings)))) == paged


@pytest.mark.parametrize("transform", ["none", "log", "sqrt"])
def test_a_derived_metric_is_blamed_in_its_own_units(transform):
    rules = {"cpu": {"ignore": True}, "traffic": {"ignore": True}, "cost": {"transform": transform}}
    host = Host().spike()
    (page,) = pages(events_of(host, config=configured(derived={"cost": "1e9 * cpu / traffic"}, metrics=rules)))
    cost = 1e9 * host.columns["cpu"] / host.columns["traffic"]
    assert page.metrics[0].name == "cost"
    assert page.metrics[0].value == pytest.approx(cost[host.during(age(page), 1)][0])
    assert page.metrics[0].expected == pytest.approx(cost[host.during(NOON - HOUR, HOUR)].mean(), rel=0.1)


def test_a_fault_on_every_host_is_one_fleet_incident():
    events = events_of(*(Host(f"h{seed}", 2, seed=seed).spike(1.5 * DAY) for seed in range(12)))
    (fleet,) = (page for page in pages(events) if page.kind == "fleet")
    assert len({event.host for event in events if event.parent == fleet.id}) == 12


def test_the_order_of_columns_changes_nothing():
    host, reversed_host = Host(days=2).spike(DAY), Host(days=2).spike(DAY)
    reversed_host.columns = dict(reversed(reversed_host.columns.items()))
    assert events_of(host) == events_of(reversed_host) != []
