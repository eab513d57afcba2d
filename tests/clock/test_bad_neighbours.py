"""Hosts with any mix of missing values, metrics and clocks raise nothing, and change no well-behaved host's events."""

from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine
from monitor.samples import Samples
from tests.engine.stories import DAY, HOUR, MINUTE, Host, stream

CONFIG = Config.model_validate({"detection": {"warm_up": 60, "metrics": {"ignored": {"ignore": True}}}})
LENGTH = 6 * HOUR
ODD = [np.nan, np.nan, np.inf, -np.inf, 0.0, -1.0, 5.0, 100.0, 1e-300, 2.0**64, 1e300]

offsets = st.sampled_from([-1, 1]).flatmap(
    lambda sign: st.sampled_from([0, 30, 100, 200, 1000, HOUR, DAY, 40 * DAY, 400 * DAY]).map(sign.__mul__)
)
# Stretches of one host's samples: how many, how far apart they arrive and are stamped, their offset and their metrics.
stretches = st.tuples(
    st.sampled_from([1, 2, 3, 4, 25, 150]),
    st.sampled_from(
        [(0, 0), (0, 1), (0, 10 * DAY), (0, -60), (1, 1), (10, 10), (60, 60), (60, 0), (60, HOUR), (600, 600)]
    ),
    offsets,
    st.lists(st.sampled_from(["cpu", "memory", "bytes_total", "ignored", "x", "y"]), min_size=1, unique=True),
    st.sampled_from([0, 0.1, 1]),
)
bad_hosts = st.lists(st.tuples(st.integers(0, LENGTH), st.lists(stretches, min_size=1, max_size=4)), max_size=3)


@cache
def well_behaved():
    hosts = [Host(f"good-{seed}", LENGTH / DAY, seed=seed) for seed in range(6)]
    hosts[0].spike(3 * HOUR)
    hosts[1].keep(~hosts[1].during(2 * HOUR, 20 * MINUTE))
    hosts[2].keep(~hosts[2].during(4 * HOUR))
    return stream(*hosts)


def bad_rows(name, at, parts, rng):
    for count, (apart, step), offset, metrics, odd in parts:
        for row in range(count if apart else min(count, 25)):
            values = {each: rng.choice(ODD) if rng.random() < odd else rng.uniform(0, 100) for each in metrics}
            yield MONDAY + at + row * apart, (MONDAY + at + offset + row * step, name, values)
        at += count * apart


def events_of_the_good(samples):
    events = Engine(CONFIG).push(samples).events
    own = (replace(each, parent=None) for each in events if each.event != "updated" and "good" in (each.host or ""))
    return sorted(own, key=lambda event: event.host)


@cache
def undisturbed():
    events = events_of_the_good(well_behaved())
    assert [event.kind for event in events] == ["anomaly"] * 2 + ["silence"] * 3
    return events


@settings(max_examples=40)
@given(bad_hosts)
def test_bad_hosts_change_no_event_of_a_good_one(hosts):
    rng, good = np.random.default_rng(0), well_behaved()
    rows = [row for number, host in enumerate(hosts) for row in bad_rows(f"bad-{number}", *host, rng)]
    rows = [row for row in rows if row[0] < MONDAY + LENGTH]
    arrivals = np.concatenate([good.time, [arrival for arrival, _ in rows]])
    samples = Samples.join([good, Samples.of(row for _, row in rows)]).take(np.argsort(arrivals, kind="stable"))
    assert events_of_the_good(samples) == undisturbed()
