import numpy as np
import pytest

from monitor.config import Config
from monitor.engine.pipeline import Engine
from tests.engine.stories import (
    DAY,
    HOUR,
    MINUTE,
    NOON,
    Host,
    age,
    between,
    configured,
    ending,
    events_of,
    pages,
    stream,
)


def assert_only_the_spike_pages(*hosts):
    (page,) = pages(events_of(*hosts))
    assert page.metrics[0].name == "cpu"
    assert NOON <= age(page) <= NOON + 3 * MINUTE


@pytest.mark.parametrize("trouble", ["reset", "stray zero", "stray maximum", "wrap"])
def test_a_counter_is_scored_as_its_rate_whatever_happens_to_it(trouble):
    host = Host()
    rate = host.columns.pop("traffic") / 10 * np.where(host.during(NOON, 20 * MINUTE), 5, 1)
    total = host.columns["bytes_total"] = (rate * MINUTE).cumsum()
    match trouble:
        case "reset":
            total[7000:] -= total[6999]
        case "stray zero" | "stray maximum":
            total[7000] = 0 if trouble == "stray zero" else 2.0**64
        case "wrap":
            total %= 2**32
    (page,) = pages(events_of(host))
    assert page.metrics[0].value == pytest.approx(rate[host.during(age(page), 1)][0])
    assert "/s on a" in page.summary


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300, -1e18, 2.0**64])
def test_missing_and_absurd_values_neither_page_nor_blind(bad):
    host = Host().spike()
    for offset, column in enumerate(host.columns.values()):
        column[20 + offset :: 37] = bad
    assert_only_the_spike_pages(host)


def test_an_impossible_percentage_is_a_glitch():
    assert_only_the_spike_pages(Host().spike().set("cpu", 5 * DAY, MINUTE, 6500).set("memory", 6 * DAY, MINUTE, -1))


def test_metrics_may_come_and_go():
    host = Host(metrics=5).spike().set("metric_4", 0, NOON - HOUR, np.nan).set("metric_5", 3 * DAY, 4 * DAY, np.nan)
    found = pages(events_of(host.set("traffic", 5 * DAY, np.inf, np.nan)))
    assert [(page.kind, page.metrics[0].name) for page in found] == [
        ("data", "metric_5"),
        ("data", "traffic"),
        ("anomaly", "cpu"),
    ]


def test_repeated_and_swapped_samples_are_dropped_and_counted():
    order = np.arange(14400)
    order[100::97], order[101::97] = order[101::97].copy(), order[100::97].copy()
    host = Host().spike().keep(np.repeat(order, 1 + (order % 50 == 0)))
    assert_only_the_spike_pages(host)
    dropped = Engine(Config()).push(host.samples()).dropped
    assert dropped.total() == len(order[100::97]) + 14400 // 50
    assert set(dropped) == {"late", "repeated"}


@pytest.mark.parametrize(("ahead", "length"), [(2 * DAY, MINUTE), (30 * MINUTE, MINUTE), (400 * DAY, 2 * HOUR)])
def test_a_clock_that_was_wrong_for_a_while_harms_no_host(ahead, length):
    host = Host().spike()
    host.time[host.during(NOON - 3 * HOUR, length)] += ahead
    assert_only_the_spike_pages(host, Host("b", seed=1), Host("c", seed=2))


@pytest.mark.parametrize("hours", [0.5, 9, 50])
def test_an_outage_of_the_whole_feed_pages_for_no_host(hours):
    hosts = [Host(f"h{seed}", seed=seed) for seed in range(4)]
    assert not events_of(*(host.keep(~host.during(5 * DAY, hours * HOUR)) for host in hosts))


def test_a_silent_host_is_a_warning_until_it_returns():
    host = Host()
    events = events_of(host.keep(~host.during(NOON, 30 * MINUTE)), Host("b", seed=1))
    (page,) = pages(events)
    assert (page.kind, page.severity, age(page)) == ("silence", "warning", NOON + 4 * MINUTE)
    assert (ending(events, page).reason, age(ending(events, page))) == ("recovered", NOON + 30 * MINUTE)


def test_hosts_with_other_intervals_are_not_silent_between_samples():
    assert not events_of(Host("a", 4, 10), Host("b", 4, 300, 1), Host("c", 4, HOUR, 2))


def test_a_host_that_never_returns_is_retired_and_then_forgotten():
    engine = Engine(Config())
    events = engine.push(stream(Host(days=1).spike(DAY - 5 * MINUTE), Host("b", seed=1))).events
    assert [(page.kind, ending(events, page).reason) for page in pages(events)] == [
        ("anomaly", "retired"),
        ("silence", "retired"),
    ]
    assert [status.name for status in engine.scorer.hosts()] == ["b"]


@pytest.mark.parametrize("missing", [slice(2, 3), slice(0, 3), slice(0, 50), slice(2, 400)])
def test_a_host_may_begin_with_missing_values(missing):
    host = Host(metrics=1).spike()
    host.columns["cpu"][missing] = np.nan
    assert_only_the_spike_pages(host)


@pytest.mark.parametrize("why", ["missing", "ignored"])
def test_a_host_with_nothing_to_score_is_still_saved_and_missed(why):
    host, config = Host(days=1, metrics=1), configured(hosts={"a": {"metrics": {"cpu": {"ignore": why == "ignored"}}}})
    samples = stream(host.set("cpu", 0, DAY, np.nan if why == "missing" else 5), Host("b", 1.1, seed=1))
    before, after = Engine(config), Engine(config)
    assert not before.push(between(samples, 0, HOUR)).events
    assert after.scorer.load(before.scorer.save()) == []
    assert [status.state for status in after.scorer.hosts()] == ["warming", "warming"]
    assert [(page.host, page.kind) for page in after.push(between(samples, HOUR)).events] == [("a", "silence")]
