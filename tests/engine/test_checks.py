"""Which check fires, how severe it is, and what it says."""

import numpy as np
import pytest

from monitor.commands import Accept
from monitor.config import Config
from monitor.demo import labelled
from monitor.engine.incidents import summaries
from monitor.engine.pipeline import Engine
from monitor.events import Blame
from tests.engine.stories import DAY, HOUR, MINUTE, NOON, Host, age, between, configured, ending, events_of, pages


@pytest.mark.parametrize("threshold", [1, 20])
def test_lost_traffic_is_critical_at_any_threshold_and_never_becomes_normal(threshold):
    host = Host(days=24, step=2 * MINUTE).set("traffic", NOON, 12 * DAY, 0).set("traffic", 22 * DAY, HOUR, 0)
    events = events_of(host, config=configured(threshold=threshold))
    first, second = pages(events)
    critical = next(event for event in events if event.severity == "critical")
    assert (critical.id, critical.check) == (first.id, "band")
    assert age(critical) <= NOON + 15 * MINUTE
    assert critical.summary.startswith("traffic is 0 B/s on a; ")
    assert ending(events, first).reason == "recovered"
    assert age(ending(events, first)) >= NOON + 12 * DAY
    assert age(second) <= 22 * DAY + 15 * MINUTE


def test_saturation_is_critical_at_any_threshold():
    (page,) = pages(events_of(Host().spike(), config=configured(threshold=100)))
    assert (page.check, page.severity, age(page)) == ("limit", "critical", NOON)


@pytest.mark.parametrize(("minutes", "paged_after"), [(9, []), (30, [10])])
def test_a_fixed_limit_holds_for_its_hosts_even_at_a_usual_level(minutes, paged_after):
    config = configured(hosts={"a": {"metrics": {"memory": {"above": 90, "lasting": "10m"}}}})
    hosts = [Host(name, 1).set("memory", 0, DAY, 89).set("memory", HOUR, minutes * MINUTE, 91) for name in "ab"]
    events = events_of(*hosts, config=config)
    assert [(age(page) - HOUR) / MINUTE for page in pages(events)] == paged_after
    for page in pages(events):
        assert (page.host, page.severity, page.summary) == (
            "a",
            "critical",
            "memory is 91% on a, above its limit of 90%",
        )
        assert ending(events, page).reason == "recovered"


def test_a_value_beyond_a_fixed_limit_never_becomes_normal():
    events = events_of(Host().add("memory", DAY, np.inf, -25), config=configured(metrics={"memory": {"below": 35}}))
    assert "resolved" not in [event.event for event in events]
    assert events[0].check == "limit"


def test_freed_disk_space_is_on_record_and_wakes_nobody():
    host = Host()
    host.columns["disk_used_percent"] = np.where(host.age < NOON, 85.0, 20.0)
    events = events_of(host)
    assert (events[0].severity, events[0].metrics[0].name) == ("info", "disk_used_percent")
    assert not pages(events)


def test_a_return_to_the_level_before_an_accepted_change_wakes_nobody():
    host = Host(days=16, step=2 * MINUTE)
    host.columns["traffic"][host.during(6 * DAY, 6 * DAY)] *= 3
    events = events_of(host)
    (page,) = pages(events)
    assert ending(events, page).reason == "new_normal"
    assert {event.severity for event in events if age(event) >= 12 * DAY} == {"info"}


def test_a_burst_of_something_idle_wakes_nobody_while_the_host_has_room():
    host, rng = Host(step=5 * MINUTE), np.random.default_rng(0)
    host.columns["disk_read"] = rng.uniform(0, 1, len(host.age)) + 50 * (rng.random(len(host.age)) < 0.002)
    events = events_of(host.set("disk_read", NOON, 5 * MINUTE, 400))
    assert NOON in [age(event) for event in events]
    assert not pages(events, 6 * DAY)


@pytest.mark.parametrize(("minutes", "paged"), [(2, 0), (15, 1)])
def test_one_idle_metric_pages_only_if_its_burst_lasts(minutes, paged):
    host = Host(days=9, metrics=6)
    host.columns = {f"m{number}": column for number, column in enumerate(host.columns.values())}
    events = events_of(host.set("m5", 0, np.inf, 0).set("m5", NOON, minutes * MINUTE, 500))
    assert (events[0].severity, len(pages(events))) == ("info", paged)


def test_a_nightly_job_may_end_a_little_lower_than_ever():
    host = Host(days=9, step=2 * MINUTE)
    for night in range(9):
        host.add("traffic", night * DAY + 2 * HOUR - 4 * MINUTE, 34 * MINUTE, 2e8)
    host.columns["traffic"][host.during(8 * DAY + 2 * HOUR + 30 * MINUTE, 4 * MINUTE)] *= 0.75
    assert not pages(events_of(host), 8 * DAY)


def test_accepting_a_surge_leaves_an_outage_as_strange_as_before():
    host, engine = Host().add("traffic", NOON, HOUR, 1e8).set("traffic", NOON + 5 * HOUR, HOUR, 0), Engine(Config())
    (surge,) = pages(engine.push(between(host.samples(), 0, NOON + 3 * HOUR)).events)
    engine.apply(Accept("a", surge.id))
    (outage,) = pages(engine.push(between(host.samples(), NOON + 3 * HOUR)).events)
    assert outage.metrics[0].low > 0.5 * outage.metrics[0].expected


@pytest.mark.parametrize(
    ("value", "check", "opening", "end"),
    [
        (np.nan, "missing", "a has not sent memory for 30 minutes", "memory on a is being sent again"),
        (52.5, "stuck", "memory on a has been stuck at 52.5% for 2 hours", "memory on a is moving again"),
    ],
)
def test_a_metric_that_stops_coming_or_moving_is_a_data_incident(value, check, opening, end):
    events = events_of(Host().set("memory", NOON, 3 * HOUR, value))
    (page,) = pages(events)
    assert (page.kind, page.check, page.summary, ending(events, page).summary) == ("data", check, opening, end)
    assert page.metrics[0].value == (None if check == "missing" else value)


def test_metrics_that_are_slow_flat_or_sent_only_by_day_are_no_data_incidents():
    host = Host(metrics=6)
    host.columns["metric_4"][host.age % HOUR > 0] = np.nan
    host.columns["metric_5"][host.age % DAY < 9 * HOUR] = np.nan
    host.columns["metric_6"] = 1000.0 + host.age // (5 * HOUR) % 2
    assert not pages(events_of(host), 2 * DAY)


def test_a_leak_that_is_killed_and_starts_again_stays_one_incident():
    host = Host(days=14)
    host.add("memory", 8 * DAY, np.inf, 30 * (host.age[host.during(8 * DAY)] - 8 * DAY) % (30 * 9 * HOUR) / (9 * HOUR))
    events = events_of(host)
    assert len(pages(events)) == 1
    assert "resolved" not in [event.event for event in events if event.severity != "info"]


def test_a_disk_that_has_always_been_filling_pages_days_before_it_is_full():
    host = Host(days=32, step=10 * MINUTE)
    host.columns["disk_percent"] = 80 + 0.6 * host.age / DAY
    (page,) = pages(events_of(host))
    assert (page.kind, page.metrics[0].name) == ("trend", "disk_percent")
    assert page.seconds_left > 5 * DAY


def test_a_counter_is_recognised_by_its_behaviour():
    host = Host().set("traffic", NOON, 30 * MINUTE, 0)
    host.columns["received"] = 4e12 + (host.columns.pop("traffic") * MINUTE).cumsum()
    (page,) = pages(events_of(host))
    assert page.summary.startswith("received is 0/s on a; ")


def test_a_gauge_that_begins_to_climb_is_not_taken_for_a_counter():
    host = Host()
    host.columns["backlog"] = np.maximum(host.age - NOON, 0)
    events = events_of(host)
    assert pages(events)[0].metrics[0].high == 0
    assert "reset" not in [event.reason for event in events]


@pytest.mark.parametrize(("name", "rate"), [("retries", 0.2), ("errors", 0)])
def test_a_count_that_is_sent_only_when_it_is_not_zero_pages_when_it_soars(name, rate):
    host = Host(days=2)
    counts = np.random.default_rng(0).poisson(np.where(host.during(1.5 * DAY, HOUR), 500, rate))
    host.columns[name] = np.where(counts > 0, counts, np.nan)
    events = events_of(host)
    (page,) = pages(events)
    assert page.metrics[0].name == name
    assert page.metrics[0].high <= 5
    assert age(page) <= 1.5 * DAY + 5 * MINUTE
    assert ending(events, page).reason == "recovered"


@pytest.mark.parametrize(
    ("fault", "detector"), [(labelled.changed_rhythm, "lof"), (labelled.broken_relation, "autoencoder")]
)
def test_lof_and_the_autoencoder_each_catch_what_nothing_else_does(fault, detector):
    samples = fault()
    samples = samples.take(samples.layout == 0)
    (page,) = pages(Engine(Config()).push(samples).events, 15 * DAY)
    assert "its rhythm or its relation" in page.summary
    assert not pages(Engine(configured(weights={detector: 0})).push(samples).events, 15 * DAY)


@pytest.mark.parametrize(
    ("value", "low", "high", "unit", "told"),
    [
        (5.2e7, 1e7, 2e7, "B/s", "52 MB/s on a; 10-20 MB/s is"),
        (0, 9e5, 2e6, "B", "0 B on a; 900 kB to 2 MB is"),
        (250, 10, 20, "ms", "250 ms on a; 10-20 ms is"),
        (500, 0, 0, "", "500 on a; 0 is"),
        (5e4, 900, 2e4, "", "50k on a; 900 to 20k is"),
        (3, -2, 1, "%", "3% on a; -2% to 1% is"),
    ],
)
def test_summaries_carry_units(value, low, high, unit, told):
    blame = Blame("x", value, low, low, high, 1, unit)
    assert summaries.anomaly("a", blame, -np.inf, np.inf) == f"x is {told} usual at this hour"
