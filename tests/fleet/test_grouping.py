import random
from collections import Counter
from datetime import timedelta
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.engine.incidents import fleet as limits
from monitor.engine.incidents.fleet import Fleet
from tests.incidents import START, incident


def in_time_order(*incidents):
    return sorted((event for each in incidents for event in each), key=lambda event: event.time)


def fleet_events(events, *steps):
    return [event for event in events if event.kind == "fleet" and event.event in steps]


def members(events, parent):
    return {event.host for event in events if event.parent == parent.id}


def test_many_hosts_at_once_are_one_incident():
    events = Fleet().group(in_time_order(*(incident(f"web-{i}", i, 600 + i) for i in range(20))), 20)
    opened, resolved = fleet_events(events, "opened", "resolved")
    assert (opened.host, opened.summary) == (None, "5 hosts are in trouble at once: cpu up")
    assert len(members(events, opened)) == 20
    assert [e.host for e in events if e.event == "updated" and e.host] == [f"web-{i}" for i in range(4)]
    assert [e.host for e in events if e.event == "opened" and e.parent] == [f"web-{i}" for i in range(4, 20)]
    assert fleet_events(events, "updated")[-1].summary.startswith("20 hosts")
    assert (resolved.reason, resolved.summary) == ("recovered", "16 of 20 hosts' incidents have ended")


def test_it_speaks_only_for_the_same_trouble():
    silent = [incident(f"db-{i}", 0, kind="silence", severity="warning", labels={"team": "db"}) for i in range(5)]
    events = Fleet().group(in_time_order(*silent, incident("web", 9)), 9)
    [opened] = fleet_events(events, "opened", "updated")
    assert (opened.severity, opened.labels, opened.size) == ("warning", {"team": "db"}, 5)
    assert (events[-1].host, events[-1].parent) == ("web", None)


def test_a_worse_host_speaks_for_itself_until_most_are_as_bad():
    mild = [incident(f"web-{i}", 0, severity="warning") for i in range(5)]
    fleet, worse = Fleet(), [incident(f"db-{i}", 10 + i)[0] for i in range(5)]
    [opened] = fleet_events(fleet.group(in_time_order(*mild), 20), "opened")
    assert fleet.group(worse[:4], 20) == worse[:4]
    events = fleet.group(worse[4:], 20)
    assert (len(members(events, opened)), events[-1].id, events[-1].severity) == (5, opened.id, "critical")


def test_no_wave_renews_it_for_ever():
    events = Fleet().group(in_time_order(*(incident(f"web-{i}", i * 30) for i in range(1500))), 100)
    assert len(fleet_events(events, "opened")) == 1 + 1500 * 30 // limits.LONGEST


def test_what_is_not_a_crowd_passes_unchanged():
    for population, incidents in (
        (20, [incident(f"web-{i}", i) for i in range(4)]),
        (20, [incident(f"web-{i}", i * 100) for i in range(20)]),
        (20, [incident("one-host", i) for i in range(20)]),
        (20, [incident(f"brief-{i}", i * 10, i * 10 + 5) for i in range(20)]),
        (20, [*(incident(f"instant-{i}", 0, 0) for i in range(9)), incident("a", 0), incident("b", 0)]),
        (10_000, [incident(f"web-{i}", i) for i in range(99)]),
    ):
        events = in_time_order(*incidents)
        assert Fleet().group(events, population) == events


def test_a_lasting_incident_does_not_swallow_a_trickle_of_others():
    lasting = [incident(f"web-{i}", 0) for i in range(10)]
    trickle = [incident(f"other-{i}", i * 200, i * 200 + 30) for i in range(1, 50)]
    events = Fleet().group(in_time_order(*lasting, *trickle), 25)
    [opened] = fleet_events(events, "opened", "resolved")
    assert len(members(events, opened)) == 13


def test_a_rolling_wave_stays_one_incident():
    events = Fleet().group(in_time_order(*(incident(f"web-{i}", i * 30) for i in range(100))), 100)
    [opened] = fleet_events(events, "opened")
    assert len(members(events, opened)) == 100


def test_a_straggler_does_not_hold_it_open_and_a_second_wave_is_news():
    first = [incident(f"web-{i}", 0, 30) for i in range(5)]
    second = [incident(f"web-{i}", 60, 90) for i in range(5)]
    events = Fleet().group(in_time_order(incident("straggler", 0), *first, *second), 10)
    assert [e.event for e in fleet_events(events, "opened", "resolved")] == ["opened", "resolved"] * 2
    assert len({e.id for e in fleet_events(events, "opened")}) == 2


@given(st.randoms(use_true_random=True))
def test_a_backlog_read_unevenly_gives_the_same_fleet_incidents(chance):
    partitions = [
        in_time_order(*(incident(f"web-{p}-{i}", at + i, at + 400) for i in range(3) for at in (0, 86400, 172800)))
        for p in range(8)
    ]
    expected = {e.id for e in fleet_events(Fleet().group(in_time_order(*partitions), 24), "opened")}
    turns = [p for p, events in enumerate(partitions) for _ in range(len(events) // 3)]
    chance.shuffle(turns)
    events = Fleet().group([partitions[p].pop(0) for p in turns for _ in range(3)], 24)
    assert len(expected) == 3
    for step in ("opened", "resolved"):
        assert sorted(e.id for e in fleet_events(events, step)) == sorted(expected)


@given(st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 900)), min_size=8, max_size=50), st.integers())
def test_every_incident_keeps_its_order_whatever_the_cuts_and_restarts(spans, seed):
    stories = [incident(f"web-{i}", start, start + length) for i, (start, length) in enumerate(spans)]
    turns = list(range(len(stories))) * 2
    random.Random(seed).shuffle(turns)
    arrivals = [stories[turn].pop(0) for turn in turns]
    events, pieces, saved = Fleet().group(arrivals, 20), [], Fleet().save()
    for event in arrivals:
        restarted = Fleet()
        restarted.load(saved)
        pieces += restarted.group([event], 20)
        saved = restarted.save()
    assert pieces == events
    assert all(event.score >= 1 for event in fleet_events(events, "opened"))
    assert [replace(e, parent=None) for e in events if e.host and e.event != "updated"] == arrivals
    for name in {e.id for e in events}:
        story = [e for e in events if e.id == name]
        assert [e.event for e in story] == ["opened", *["updated"] * (len(story) - 2), "resolved"]
        assert story[0].time <= story[-1].time
    for index, event in enumerate(events):
        assert event.parent is None or event.parent in {e.id for e in events[:index]}


def test_state_fits_one_kafka_record_and_forgetting_still_resolves():
    fleet, count = Fleet(), limits.MAX_MEMBERS + 2000
    fleet.group((incident(f"lone-{i}", 9000 + i * 400)[0] for i in range(limits.MAX_LONE + 500)), count)
    stories = [incident(f"web-{i}", 0, 600) for i in range(count)]
    events = fleet.group((story[0] for story in stories), count)
    assert len(fleet.save()) < 900_000
    events += fleet.group((story[1] for story in stories), count)
    assert Counter(e.event for e in fleet_events(events, "opened", "resolved")) == {"opened": 1, "resolved": 1}


def test_a_dead_feed_opens_once_and_resolves_once():
    fleet = Fleet()
    assert fleet.feed_returned(START) == []
    [opened] = fleet.feed_died(START, START + 300)
    assert fleet.feed_died(START, START + 400) == []
    [resolved] = fleet.feed_returned(START + 500)
    assert fleet.feed_returned(START + 600) == []
    assert (opened.kind, opened.host, resolved.id, resolved.reason) == ("fleet", None, opened.id, "recovered")
    assert fleet.feed_died(START, START + 900)[0].id != opened.id


def test_version_1_state_opens_whole():
    """It holds what `fresh` does. Never write the file again."""
    stories, fresh, loaded = [incident(f"web-{i}", i, 7000 + i) for i in range(6)], Fleet(), Fleet()
    fresh.group([*(story[0] for story in stories), *incident("lone", 5000)], 20)
    fresh.feed_died(START + 6000, START + 6300)
    loaded.load(Path(__file__).with_name("version-1.fleet").read_bytes())
    later = in_time_order(*(incident(f"db-{i}", 5001) for i in range(4)), [story[1] for story in stories])
    expected, events = (
        each.feed_died(START + 6000, START + 6400) + each.feed_returned(START + 6500) + each.group(later, 20)
        for each in (fresh, loaded)
    )
    assert [(e.host, e.event, e.time, bool(e.parent)) for e in events] == [
        (e.host, e.event, e.time, bool(e.parent)) for e in expected
    ]
    assert {e.parent for e in events if e.host == "web-0"} == {[e.id for e in events if e.kind == "fleet"][-1]}
    assert [event.event for event in events if event.kind == "fleet"] == ["resolved", "opened", "resolved"]


def test_info_counts_for_nothing_and_an_incident_enters_when_it_rises_above_it():
    fleet, quiet = Fleet(), [incident(f"web-{i}", i, 9000, severity="info") for i in range(9)]
    opened = [events[0] for events in quiet]
    assert fleet.group(opened, 9) == opened
    risen = [replace(each, event="updated", severity="warning", time=each.time + timedelta(hours=1)) for each in opened]
    events = fleet.group([*risen[:5], *incident("db", 3610, severity="info")], 9)
    [parent] = fleet_events(events, "opened")
    assert (parent.time, members(events, parent)) == (risen[4].time, {f"web-{i}" for i in range(5)})
    ends = fleet.group([events[1] for events in quiet], 9)
    assert (members(ends, parent), len(fleet_events(ends, "resolved"))) == (members(events, parent), 1)
