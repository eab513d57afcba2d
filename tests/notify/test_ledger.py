"""Who is paged and when, on a simulated wall clock."""

from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from monitor.config.notify import Notify
from monitor.engine.incidents.fleet import Fleet
from monitor.events import moment
from monitor.notify.ledger import Entry, Ledger
from tests.incidents import START, incident

DAY = 86400


def live(*incidents, population=20):
    """Each event with the second at which it is published."""
    events = sorted((event for each in incidents for event in each), key=lambda event: event.time)
    return [(event.time.timestamp() - START, event) for event in Fleet().group(events, population)]


def hear(published, until=2000, down=(), **receiver):
    """(second, step, host) of each delivery. The notifier is restarted from its stored ledger all the time."""
    config = Notify(receivers={"pager": {"type": "webhook", "url": "http://127.0.0.1"} | receiver})
    heard, stored, ledger = [], {}, Ledger(config, {}, START)
    for second in range(0, until, 5):
        now = START + second
        for at, event in published:
            if second - 5 < at <= second:
                ledger.read(replace(event, emitted_at=moment(START + at)), now)
        ledger.decide(now)
        if second not in down:
            notices = [notice for kind in ledger.owed("pager", now) for notice in kind]
            heard += [(second, notice.event.event, notice.event.host) for notice in notices]
            ledger.delivered("pager", notices, now)
        stored |= ledger.changes()
        ledger.stored(stored)
        if second % 200 == 195:
            entries = {name: msgspec.msgpack.decode(value, type=Entry) for name, value in stored.items() if value}
            ledger = Ledger(config, entries, now)
    return heard, {name for name, value in stored.items() if value}


def test_one_page_after_a_short_wait_and_one_end():
    assert hear(live(incident("a", 0, 600))) == ([(30, "opened", "a"), (600, "resolved", "a")], set())


def test_repeated_events_page_once():
    opened, resolved = incident("a", 0, 600)
    heard, kept = hear([(0, opened), (100, opened), (600, resolved), (700, opened), (700, resolved)])
    assert (heard, kept) == ([(30, "opened", "a"), (600, "resolved", "a")], set())


def test_a_fleet_incident_pages_once_and_its_straggler_is_not_forgotten():
    heard, kept = hear(live(*(incident(f"web-{i}", i * 5, 600) for i in range(19)), incident("stuck", 9, 1500)))
    assert heard == [
        (45, "opened", None),
        (600, "resolved", None),
        (900, "opened", "stuck"),
        (1500, "resolved", "stuck"),
    ]
    assert not kept


def test_history_pages_only_what_is_still_open_once_caught_up():
    ended = [incident(f"old-{i}", -DAY * 7 + i * 3600, -DAY * 7 + i * 3600 + 1800) for i in range(10)]
    published = [(i * 15 + step * 10, event) for i, story in enumerate(ended) for step, event in enumerate(story)]
    slow = incident("slow", -DAY * 7, -DAY)
    published += [(0, slow[0]), (150, slow[1]), (20, incident("still", -DAY * 6)[0]), (40, incident("news", 40)[0])]
    assert [each[1:] for each in hear(published)[0]] == [("opened", "news"), ("opened", "still")]


def test_a_pipeline_that_always_lags_still_pages():
    published = [
        (at + 900, event) for at, event in live(*(incident(f"h{i}", i * 100, i * 100 + 250) for i in range(8)))
    ]
    assert sum(step == "opened" for _, step, _ in hear(published)[0]) == 8


def test_a_receiver_that_was_down_hears_it_all_afterwards():
    heard, _ = hear(live(incident("a", 0, 100)), down=range(500))
    assert heard == [(500, "opened", "a"), (505, "resolved", "a")]


def test_only_growing_worse_is_news():
    opened, resolved = incident("a", 0, 600, severity="warning")
    spread, worse = replace(opened, event="updated"), replace(opened, event="updated", severity="critical")
    published = [(0, opened), (100, spread), (200, worse), (300, spread), (600, resolved)]
    assert hear(published)[0] == [(30, "opened", "a"), (200, "updated", "a"), (600, "resolved", "a")]
    assert hear(published, severity="critical")[0] == [(200, "opened", "a"), (600, "resolved", "a")]


def test_info_pages_only_those_who_ask_until_it_rises():
    opened, resolved = incident("a", 0, 600, severity="info")
    assert hear([(0, opened), (600, resolved)]) == ([], set())
    risen = replace(opened, event="updated", severity="warning", time=moment(START + 200))
    published = [(0, opened), (200, risen), (600, resolved)]
    assert hear(published)[0] == [(230, "opened", "a"), (600, "resolved", "a")]
    assert hear(published, severity="info")[0] == [(30, "opened", "a"), (200, "updated", "a"), (600, "resolved", "a")]


def test_filters_choose_hosts_and_the_fleet_incidents_that_hold_them():
    db = {"labels": {"team": "db"}}
    lone = live(incident("db-1", 0, **db), incident("db-2", 0), incident("web-1", 0, **db))
    assert hear(lone, hosts=["db-*"], labels={"team": "d?"})[0] == [(30, "opened", "db-1")]
    crowd = live(*(incident(f"web-{i}", 0) for i in range(9)), incident("db-1", 0, **db))
    assert hear(crowd, **db)[0] == [(30, "opened", None)]
    assert hear(crowd, hosts=["cache-*"])[0] == []
    [dead_feed] = Fleet().feed_died(START - 300, START)
    assert hear([(0, dead_feed)], hosts=["cache-*"], **db)[0] == [(30, "opened", None)]


def test_alertmanager_is_reminded_each_minute_and_of_the_end_for_five():
    heard, kept = hear(live(incident("a", 0, 170)), type="alertmanager")
    assert [second for second, step, _ in heard if step != "resolved"] == [30, 90, 150]
    ends = [second for second, step, _ in heard if step == "resolved"]
    assert (ends[0], kept) == (170, set())
    assert 300 <= ends[-1] - ends[0] <= 360
    assert max(later - earlier for earlier, later in pairwise(ends)) == 60


@pytest.mark.parametrize("down", [range(500), range(60, 500)])
def test_an_alertmanager_that_was_down_never_hears_firing_after_the_end(down):
    opened, resolved = incident("a", 0, 100, severity="warning")
    published = [(0, opened), (80, replace(opened, event="updated", severity="critical")), (100, resolved)]
    heard, _ = hear(published, down=down, type="alertmanager")
    assert {step for second, step, _ in heard if second >= 100} == {"resolved"}


def of_group(name, opened, resolved, team):
    fields = {"group": name, "hosts": (f"{name}-1",), "size": 9, "labels": {"team": team}, "id": name}
    return [replace(event, kind="fleet") for event in incident(None, opened, resolved, **fields)]


@pytest.mark.parametrize(
    ("receiver", "pages"),
    [({"labels": {"team": "shop"}}, 1), ({"hosts": ["web-*"]}, 1), ({"labels": {"team": "data"}}, 0)],
)
def test_a_groups_incident_goes_to_its_own_team_alone_or_through_the_fleets(receiver, pages):
    web = of_group("web", 0, 600, "shop")
    for published in live(web), live(web, of_group("api", 0, 600, "search"), incident("web-1", 0, 600, parent="web")):
        assert [step for _, step, _ in hear(published, **receiver)[0]] == ["opened", "resolved"] * pages


def test_a_member_that_grows_worse_than_its_parent_pages():
    opened, resolved = incident("web-1", 0, 600, parent="web", severity="warning")
    worse = replace(opened, event="updated", severity="critical", parent=None, time=moment(START + 100))
    heard, _ = hear(live(of_group("web", 0, 600, "shop"), [opened, worse, resolved]))
    assert [(second, host) for second, step, host in heard if step == "opened"] == [(30, None), (100, "web-1")]
