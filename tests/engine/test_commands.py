from dataclasses import replace

import numpy as np
import pytest

from monitor import snapshot
from monitor.commands import Accept, Freeze, Maintenance, Missed, Reset, Retire, Undo
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine
from monitor.engine.rules import window_for_all
from monitor.engine.scorer import Scorer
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
    assert [event.reason for event in engine.push(between(rest, 0, NOON + 2 * HOUR)).events] == ["maintenance"]
    assert states(engine) == {"a": "maintenance"}


def test_a_frozen_host_accepts_no_new_normal_until_it_thaws():
    engine, _, rest = until(5 * DAY, Host().add("memory", 6 * DAY, np.inf, 15))
    engine.apply(Freeze("*"))
    assert [e.event for e in engine.push(between(rest, 0, 9 * DAY)).events if e.severity != "info"] == ["opened"]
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


def restarted(engine):
    saved, engine.scorer = list(snapshot.encode(engine.scorer.save())), Scorer(Config())
    engine.scorer.load(snapshot.decode(saved))
    return engine


def window(hosts, start, length, **fields):
    return Maintenance(hosts, MONDAY + start, MONDAY + start + length, **fields)


def told(events):
    """What happened, and in which minute after the first day."""
    return [(each.kind, each.reason or each.event, round(age(each) - DAY) // MINUTE) for each in events]


def dies_after_a_day():
    return Host(days=1), Host("b", 2, seed=1)


def test_an_accepted_surge_leaves_the_lower_limit_for_good():
    host = Host(days=35, step=5 * MINUTE).add("traffic", NOON, HOUR, 1e8).set("traffic", NOON + 25 * DAY, HOUR, 0)
    engine, events, rest = until(NOON + 30 * MINUTE, host)
    engine.apply(Accept("a", pages(events, NOON)[0].id))
    (outage,) = pages(engine.push(rest).events, NOON + 25 * DAY)
    assert outage.metrics[0].low > 0.5 * outage.metrics[0].expected


def test_undoing_one_accept_leaves_the_other():
    host = Host().spike().spike(NOON + DAY)
    for start in (NOON + 4 * HOUR, NOON + DAY + 4 * HOUR):
        host.add("traffic", start, HOUR, 1e8)
    engine, events, rest = until(NOON + 8 * HOUR, host)
    for name, page in zip(("spike", "surge"), pages(events), strict=True):
        engine.apply(Accept("a", page.id, id=name))
    assert engine.scorer.hosts()[0].accepted["cpu"] == (98, 98)
    restarted(engine).apply(Undo("spike"))
    assert engine.scorer.hosts()[0].rules == ("surge",)
    assert [page.metrics[0].name for page in pages(engine.push(rest).events)] == ["cpu"]


def test_a_pattern_accepts_the_open_incidents_of_its_hosts():
    hosts = (Host(name, seed=seed).spike() for seed, name in enumerate(["web-1", "web-2", "db-1"]))
    engine, _, _ = until(NOON + 4 * MINUTE, *hosts)
    assert [event.host for event in engine.apply(Accept(hosts="web-*"))] == ["web-1", "web-2"]
    assert [event.host for event in engine.scorer.incidents()] == ["db-1"]


@pytest.mark.parametrize(("accept_first", "paged"), [(False, 0), (True, 1)])
def test_a_reset_drops_what_was_accepted_but_an_older_incident_can_be_accepted_after_it(accept_first, paged):
    engine, events, rest = until(4 * DAY + HOUR, Host().spike(4 * DAY).spike())
    commands = [Reset("a"), Accept("a", pages(events)[0].id)]
    for command in commands[:: -1 if accept_first else 1]:
        engine.apply(command)
    assert len(engine.scorer.hosts()[0].rules) == 1 - paged
    assert len(pages(engine.push(rest).events, NOON, HOUR)) == paged


@pytest.mark.parametrize("end", [Undo("week"), Maintenance("a ", 0, 0)])
def test_a_host_that_died_in_a_window_is_missed_soon_after_it_is_ended_early(end):
    engine, _, rest = until(DAY - HOUR, *dies_after_a_day())
    engine.apply(window("a", DAY - HOUR, 7 * DAY, id="week"))
    assert not engine.push(between(rest, 0, DAY + HOUR)).events
    restarted(engine).apply(end)
    assert told(engine.push(between(rest, DAY + HOUR)).events) == [("silence", "opened", 64)]
    assert not engine.scorer.rules


def test_a_second_window_leaves_the_first_and_outlasts_its_end():
    engine, _, rest = until(DAY - HOUR, *dies_after_a_day())
    for name, start, length in (("now", -HOUR, 3 * HOUR), ("long", 0, 9 * HOUR), ("later", 12 * HOUR, HOUR)):
        engine.apply(window("a*", DAY + start, length, id=name))
    assert not engine.push(between(rest, 0, DAY + HOUR)).events
    engine.apply(Undo("long"))
    assert told(engine.push(between(rest, DAY + HOUR)).events) == [
        ("silence", "opened", 125),
        ("silence", "maintenance", 720),
        ("silence", "opened", 785),
    ]


@pytest.mark.parametrize(("start", "minute"), [(0, 59), (HOUR + 30, 60), (2 * HOUR, 120)])
def test_maintenance_ends_a_silence_until_the_window_is_over(start, minute):
    engine, _, rest = until(DAY + HOUR, *dies_after_a_day())
    events = engine.apply(window("a", DAY + start, 5 * HOUR - start)) + restarted(engine).push(rest).events
    assert told(events) == [("silence", "maintenance", minute), ("silence", "opened", 305)]


@pytest.mark.parametrize("hosts", ["cache-1, cache-2", "cache-? ", "team=shop", "c* team = sh*", "cache-1\ncache-2,"])
def test_a_window_covers_a_list_a_pattern_or_a_label(hosts):
    fleet = (Host(name, 2, seed=seed).spike(DAY) for seed, name in enumerate(["cache-1", "cache-2", "db-1"]))
    samples, engine = stream(*fleet), Engine(Config(input={"labels": ["team"]}))
    layouts = [
        each._replace(labels=(("team", "shop" if "cache" in each.host else "data"),)) for each in samples.layouts
    ]
    engine.apply(window(hosts, DAY - HOUR, 2 * HOUR))
    assert [page.host for page in pages(engine.push(replace(samples, layouts=layouts)).events)] == ["db-1"]


@pytest.mark.parametrize("commands", [[Freeze("*"), Reset("a")], [Reset("a"), Freeze("*")], None])
def test_a_freeze_holds_a_new_or_reset_host_once_it_has_warmed_up(commands):
    engine, _, rest = until(DAY if commands else 0, Host(days=3).add("memory", 2 * DAY, np.inf, 25))
    for command in commands or [Freeze("*")]:
        engine.apply(command)
    events = restarted(engine).push(rest).events
    assert pages(events)
    assert "new_normal" not in [event.reason for event in events]
    assert engine.scorer.hosts()[0].frozen


def test_the_latest_freeze_decides_and_only_those_that_matter_stay():
    engine, _, _ = until(HOUR, Host("web-1", 1), Host("web-2", 1))

    def after(command):
        engine.apply(command)
        return [host.frozen for host in engine.scorer.hosts()], [rule.hosts for rule in engine.scorer.rules]

    assert after(Freeze("web-*", id="all")) == ([True, True], ["web-*"])
    assert after(Freeze("web-1", frozen=False)) == ([False, True], ["web-*", "web-1"])
    assert after(Undo("all")) == ([False, False], [])
    assert after(Freeze("web-2")) == ([False, True], ["web-2"])
    assert after(Freeze("w*", frozen=False)) == ([False, False], [])


def test_a_retired_host_pages_neither_while_it_still_reports_nor_when_it_stops():
    engine, _, rest = until(DAY - HOUR, Host(days=1).spike(DAY - 2 * HOUR, DAY), Host("b", 2, seed=1))
    assert [event.reason for event in engine.apply(Retire(hosts="a*"))] == ["retired"]
    result = restarted(engine).push(rest)
    assert (result.events, result.dropped, states(engine)["a"]) == ([], {}, "retired")


@pytest.mark.parametrize("back", [5 * DAY + 2 * HOUR, 6 * DAY])
def test_a_retired_host_is_watched_again_after_a_break_or_a_day(back):
    host = Host(days=7).spike(5 * DAY + 10 * MINUTE).spike(back + HOUR)
    engine, _, rest = until(5 * DAY, host if back == 6 * DAY else host.keep(~host.during(back - HOUR, HOUR)))
    engine.apply(Retire("a"))
    assert [(age(page) - back) // HOUR for page in pages(engine.push(rest).events)] == [1]
    assert engine.scorer.hosts()[0].rules == ()


def test_a_dead_host_is_missed_again_when_its_retirement_is_undone():
    engine, _, rest = until(DAY + HOUR, *dies_after_a_day())
    assert told(engine.apply(Retire("a", id="gone")) + engine.apply(Undo("gone"))) == [("silence", "retired", 59)]
    assert told(engine.push(rest).events) == [("silence", "opened", 64)]


def test_feedback_outlives_a_reset_and_a_restart_and_a_repeat_adds_nothing():
    engine, _, _ = until(HOUR, Host(days=1))
    missed = Missed("a", MONDAY, MONDAY + 600, id="one", note="checkout was down")
    for command in (missed, missed, Reset("a")):
        engine.apply(command)
    assert restarted(engine).scorer.rules == [missed]


def test_overlapping_windows_for_all_hosts_excuse_a_dead_feed_as_one():
    rules = [Maintenance("*", 50, 60), Maintenance("* ", 15, 30), Maintenance("*", 10, 20), Maintenance("a*", 0, 99)]
    assert window_for_all(rules) == Maintenance("*", 10, 30)
