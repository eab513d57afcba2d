import numpy as np
import pytest

from monitor.commands import Accept, Freeze, Maintenance, Reset, Retire
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine
from tests.engine.stories import DAY, HOUR, MINUTE, NOON, Host, age, between, pages, stream


def until(time, *hosts):
    """An engine that has seen the hosts up to `time`, its events, and the samples that are left."""
    engine, samples = Engine(Config()), stream(*hosts)
    return engine, engine.push(between(samples, 0, time)).events, between(samples, time)


def states(engine):
    return {status.name: status.state for status in engine.scorer.hosts()}


@pytest.mark.parametrize(("after", "reasons"), [(4 * MINUTE, ["accepted"]), (2 * HOUR, [])])
def test_an_accepted_incident_does_not_page_again_but_another_does(after, reasons):
    host = Host().spike().spike(NOON + 5 * HOUR).set("traffic", NOON + DAY, HOUR, 0)
    engine, events, rest = until(NOON + after, host)
    assert [event.reason for event in engine.apply(Accept("a", events[0].id))] == reasons
    (page,) = pages(engine.push(rest).events)
    assert page.metrics[0].name == "traffic"


def test_maintenance_neither_pages_nor_learns():
    host = Host().spike(NOON, 10 * HOUR).spike(NOON + 12 * HOUR)
    engine, _, rest = until(NOON - HOUR, host.keep(~host.during(NOON + HOUR, HOUR)), Host("b", seed=1).spike())
    engine.apply(Maintenance("a*", MONDAY + NOON, MONDAY + NOON + 10 * HOUR))
    found = pages(engine.push(rest).events)
    assert [(page.host, age(page) // HOUR) for page in found] == [("b", NOON // HOUR), ("a", NOON // HOUR + 12)]


def test_maintenance_ends_an_open_incident():
    engine, _, rest = until(NOON + HOUR, Host().spike(NOON, 2 * HOUR))
    engine.apply(Maintenance("*", MONDAY + NOON, MONDAY + NOON + 3 * HOUR))
    assert states(engine) == {"a": "maintenance"}
    assert [event.reason for event in engine.push(rest).events] == ["maintenance"]


def test_a_frozen_host_accepts_no_new_normal_until_it_thaws():
    engine, _, rest = until(5 * DAY, Host().add("memory", 6 * DAY, np.inf, 15))
    engine.apply(Freeze("*"))
    assert "resolved" not in [event.event for event in engine.push(between(rest, 0, 9 * DAY)).events]
    engine.apply(Freeze("*", frozen=False))
    assert [event.reason for event in engine.push(between(rest, 9 * DAY)).events] == ["new_normal"]


def test_a_reset_host_warms_up_again():
    engine, _, rest = until(NOON + 3 * MINUTE, Host().spike())
    assert [event.reason for event in engine.apply(Reset("a"))] == ["reset"]
    assert states(engine) == {"a": "warming"}
    assert not engine.push(rest).events
    assert states(engine) == {"a": "normal"}


def test_a_retired_host_is_not_missed():
    engine, _, rest = until(DAY, Host(days=1), Host("b", 2, seed=1))
    assert engine.apply(Retire("a")) + engine.apply(Retire("unknown")) + engine.push(rest).events == []
    assert states(engine) == {"a": "retired", "b": "normal"}
