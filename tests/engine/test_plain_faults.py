"""Faults that anyone would see on a chart page in time, whatever came before, and are not called over too soon."""

import numpy as np
import pytest

from tests.engine.stories import DAY, HOUR, MINUTE, Host, age, events_of

START = 9 * DAY + 7 * HOUR


def scaled(factor, ramp=1):
    return lambda values, since: values * (1 + (factor - 1) * np.minimum((since + 1) / ramp, 1))


# What it does to the values, how long it lasts, and by when it must page.
FAULTS = {
    "outage": (scaled(0), 2 * HOUR, 10 * MINUTE),
    "drop": (scaled(0.3), 2 * HOUR, 10 * MINUTE),
    "surge": (scaled(4), 2 * HOUR, 10 * MINUTE),
    "slow drop": (scaled(0.3, 2 * HOUR), 4 * HOUR, 2.5 * HOUR),
    "slow surge": (scaled(4, 3 * HOUR), 5 * HOUR, 3.5 * HOUR),
    "stuck": (lambda values, since: values[0], 4 * HOUR, 2.5 * HOUR),
    "missing": (lambda values, since: np.nan, 4 * HOUR, 45 * MINUTE),
}


def spoil(host, start, change, length, metric="traffic"):
    rows = host.during(start, length)
    host.columns[metric][rows] = change(host.columns[metric][rows], host.age[rows] - start)
    return host


def busy_week(host, fault):
    for day in range(1, 6):
        host.spike(START - day * DAY + day * HOUR, 20 * MINUTE)


def twice_before(host, fault):
    for day in 2, 4:
        spoil(host, START - day * DAY, *fault)


PASTS = {
    "calm": lambda host, fault: None,
    "burst in the warm-up": lambda host, fault: spoil(host, HOUR, scaled(100), 30 * MINUTE),
    "spike the day before": lambda host, fault: spoil(host, START - 20 * HOUR, scaled(20), 30 * MINUTE),
    "outage hours before": lambda host, fault: spoil(host, START - 5 * HOUR, scaled(0), HOUR),
    "the same twice before": twice_before,
    "the same a week before": lambda host, fault: spoil(host, START - 7 * DAY, *fault),
    "busy week": busy_week,
    "grew": lambda host, fault: spoil(host, 0, scaled(0.67), START - 4 * DAY),
    "gap": lambda host, fault: host.keep(~host.during(START - 28 * HOUR, 8 * HOUR)),
}


def assert_caught(host, length, within):
    events = [event for event in events_of(host) if age(event) >= START]
    named = [
        event
        for event in events
        if event.event != "resolved" and event.severity != "info" and "traffic" in [each.name for each in event.metrics]
    ]
    assert named
    assert age(named[0]) <= START + within
    recoveries = [age(event) for event in events if event.id == named[0].id and event.reason == "recovered"]
    assert min(recoveries, default=np.inf) >= START + length


@pytest.mark.parametrize("past", PASTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_plain_fault_pages_after_any_past(fault, past):
    host, (change, length, within) = Host(step=3 * MINUTE, seed=len(fault + past)), FAULTS[fault]
    PASTS[past](host, (change, length))
    assert_caught(spoil(host, START, change, length), length, within)


@pytest.mark.parametrize("fault", ["outage", "drop", "surge", "stuck", "missing"])
def test_a_sudden_fault_pages_on_a_young_host(fault):
    host, (change, length, within) = Host(), FAULTS[fault]
    assert_caught(spoil(host, START, change, length).keep(host.age > START - 30 * HOUR), length, within)


def test_traffic_that_never_rises_in_the_morning_pages():
    host = Host()
    rows = host.during(START - 4 * HOUR, 12 * HOUR)
    host.columns["traffic"][rows] = host.columns["traffic"][host.during(START - 5 * HOUR, HOUR)].repeat(12)
    assert_caught(host, 8 * HOUR, 6 * HOUR)
