"""A restart under another configuration."""

from functools import cache

import numpy as np
import pytest

from monitor import snapshot
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.localtime import local_time, rezone
from monitor.engine.pipeline import Engine
from tests.engine.stories import DAY, HOUR, MINUTE, Host, age, between, ending, pages

FAULT = 4 * DAY + 12 * HOUR
CHANGES = {
    "transform": {"detection": {"metrics": {"*": {"transform": "log"}}}},
    "one transform": {"detection": {"metrics": {"cpu": {"transform": "log"}, "memory": {"transform": "sqrt"}}}},
    "preset": {"detection": {"preset": "textbook"}},
    "ignore": {"detection": {"metrics": {"cpu": {"ignore": True}, "memory": {"ignore": True}}}},
    "ignore all": {"detection": {"metrics": {"*": {"ignore": True}}}},
    "direction": {"detection": {"metrics": {"*": {"direction": "down"}}}},
    "min_change": {"detection": {"metrics": {"*": {"min_change": 90}}}},
    "kind": {"detection": {"metrics": {"*": {"kind": "counter"}}}},
    "threshold": {"detection": {"hosts": {"a": {"threshold": 1000}}}},
    "warm_up": {"detection": {"warm_up": 1_000_000}},
    "derived": {"detection": {"derived": {"cost": "cpu / traffic"}}},
    "timezone": {"timezone": "Asia/Kolkata"},
    "autoencoder": {"detectors": {"autoencoder": {"hidden": 3}}},
}


def restarted(saved, change):
    engine = Engine(Config.model_validate(change))
    engine.scorer.load(snapshot.decode(saved))
    return engine


def learned(samples, config=None):
    engine = Engine(config or Config())
    engine.push(samples)
    return engine.scorer.incidents(), list(snapshot.encode(engine.scorer.save()))


@cache
def in_trouble(trouble):
    """The open incident, the state then, the samples to come, and when the trouble is over."""
    host = Host(days=8, step=2 * MINUTE)
    if trouble == "leak":
        restart, over = FAULT + 12 * HOUR, FAULT + 2 * DAY
        host.add("memory", FAULT, over - FAULT, np.linspace(0, 50, host.during(FAULT, over - FAULT).sum()))
    else:
        restart, over = FAULT + 20 * MINUTE, FAULT + 4 * HOUR
        host.set("cpu", FAULT, over - FAULT, 99 if trouble == "saturation" else 88)
    incidents, saved = learned(between(host.samples(), 0, restart))
    (incident,) = (each for each in incidents if each.kind == ("trend" if trouble == "leak" else "anomaly"))
    return incident, saved, between(host.samples(), restart), over


@pytest.mark.parametrize("recovering", [False, True])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("trouble", ["saturation", "rise", "leak"])
def test_no_change_gives_a_false_recovery_or_strands_an_incident(trouble, change, recovering):
    incident, saved, rest, over = in_trouble(trouble)
    engine = restarted(saved, CHANGES[change])
    if recovering:  # as the daemon does after a crash
        engine.push(rest.take(slice(5)))
        engine.scorer.adopt([incident])
    end = ending(engine.push(rest).events, incident)
    assert end.reason != "recovered" or age(end) >= over
    assert end.reason == "recovered" or "back to normal" not in end.summary


@pytest.mark.parametrize("change", ["derived", "timezone", "autoencoder"])
def test_an_incident_outlives_a_change_that_does_not_concern_it(change):
    incident, saved, rest, over = in_trouble("saturation")
    end = ending(restarted(saved, CHANGES[change]).push(rest).events, incident)
    assert end.reason == "recovered"
    assert over <= age(end) <= over + 2 * HOUR


@pytest.mark.parametrize(
    ("old", "new"), [("UTC", "Asia/Tokyo"), ("Asia/Kolkata", "UTC"), ("Europe/Berlin", "America/Los_Angeles")]
)
def test_habits_move_with_the_timezone(old, new):
    host = Host(days=12, step=2 * MINUTE).spike(10 * DAY + 15 * HOUR)
    for night in range(3 * HOUR, 12 * DAY, DAY):
        host.add("cpu", night, 40 * MINUTE, 50).add("traffic", night, 40 * MINUTE, 6e7)
    _, saved = learned(between(host.samples(), 0, 8 * DAY), Config(timezone=old))
    (page,) = pages(restarted(saved, {"timezone": new}).push(between(host.samples(), 8 * DAY)).events)
    assert page.started_at.timestamp() == pytest.approx(MONDAY + 10 * DAY + 15 * HOUR, abs=10 * MINUTE)


@pytest.mark.parametrize("old", ["UTC", "America/New_York"])
def test_moments_keep_their_place_across_changes_of_the_clocks(old):
    spring = MONDAY + np.arange(55 * DAY, 90 * DAY, 15 * MINUTE, dtype=float)
    converted = rezone(local_time(spring, old), old, "Europe/Berlin")
    np.testing.assert_array_equal(converted, local_time(spring, "Europe/Berlin"))
