import math
import socket
import threading

import pytest
from msgspec.structs import replace

from monitor.commands import Accept, Freeze, Maintenance, Missed, Reset, Retire, Undo
from monitor.config import Config
from monitor.demo import Simulation
from monitor.demo.services import Service
from monitor.engine.batch import partition_of
from monitor.engine.incidents.machine import REMEMBERED
from monitor.engine.pipeline import Engine
from monitor.errors import UserError
from monitor.web import views
from monitor.web.incidents import Incidents
from monitor.web.status import Health, StatusCache
from tests.incidents import START, incident
from tests.support import free_port
from tests.web.support import HOSTILE, group, plain, served, status, trace

OPEN, SILENCE = incident("web-1", 0, member_of="front")[0], incident("db-1", 0, kind="silence")[0]
ENDED = [incident("web-2", 60 * n, 60 * n + 30, severity="warning") for n in range(REMEMBERED + 1)]


@pytest.fixture(scope="module")
def shared():
    cache = StatusCache()
    cache.record([trace(["web-1", "web-2", HOSTILE], range(3))])
    cache.set_hosts(
        [
            status("web-2", 0.2, labels={"team": "Shop"}),
            status("new", math.nan, "warming", warm_up=0.25),
            status("web-1", 0.5, "incident", group="front", frozen=True),
            status("db-1", 0.1, "silent", rules=("db",)),
            status(HOSTILE, 0.9, last_seen=START + 1e9),
        ],
        [Maintenance("db-*", START, START + 60, id="db"), Maintenance("cancelled", 0, 0)],
    )
    cache.note([OPEN, SILENCE, *(event for events in ENDED for event in events)])
    cache.health = Health(None, lag=7, samples=9, rejected={"not_json": 2})
    with served(cache) as api:
        yield api


@pytest.fixture
def api(shared):
    shared.commands.clear()
    return shared


def names(answer):
    return [host["name"] for host in answer.json()["hosts"]]


def test_the_fleet_is_summed_up_with_the_strangest_hosts_first(api):
    answer = api.get("/api/fleet")
    fleet = answer.json()
    assert names(answer) == ["web-1", "db-1", HOSTILE, "web-2", "new"]
    assert fleet["states"] == {"normal": 2, "warming": 1, "incident": 1, "silent": 1}
    assert (fleet["warm_up"], fleet["lag"], fleet["rejected"]) == (0.25, 7, {"not_json": 2})
    assert fleet["hosts"][-1]["score"] is None
    assert [window["hosts"] for window in fleet["maintenance"]] == ["db-*"]
    assert fleet["clock"] == START, "one host's wrong clock is not the fleet's"


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"search": "WEB"}, ["web-1", "web-2"]),
        ({"search": "shop"}, ["web-2"]),
        ({"search": "warming"}, ["new"]),
        ({"search": "web-1 "}, ["web-1"]),
        ({"search": "db-*"}, ["db-1"]),
        ({"search": "team=shop"}, ["web-2"]),
        ({"search": "critical"}, ["web-1", "db-1"]),
        ({"search": "frozen"}, ["web-1"]),
        ({"search": OPEN.id}, ["web-1"]),
        ({"search": "group=front"}, ["web-1"]),
        ({"group": "front"}, ["web-1"]),
        ({"pattern": "*-1"}, ["web-1", "db-1"]),
        ({"limit": 1}, ["web-1"]),
    ],
)
def test_hosts_are_found_by_name_label_state_or_pattern(api, query, found):
    assert names(api.get("/api/fleet", params=query)) == found


def test_incidents_are_listed_and_filtered(api):
    everything = api.get("/api/incidents", params={"limit": 2}).json()
    assert (everything["open_count"], everything["resolved_count"]) == (2, len(ENDED))
    assert [each["id"] for each in everything["resolved"]] == [ENDED[-1][0].id, ENDED[-2][0].id]
    for query in ({"id": OPEN.id}, {"host": "web-1"}, {"search": "on WEB-1"}, {"search": OPEN.id}, {"group": "front"}):
        assert [each["id"] for each in api.get("/api/incidents", params=query).json()["open"]] == [OPEN.id]


def test_history_is_asked_by_time_host_and_severity_and_says_what_pages_most(api):
    def ask(**query):
        return api.get("/api/incidents", params=query).json()

    assert ask(since=START + 60, until=START + 180)["pages"] == 2
    assert ask(severity="critical")["top_hosts"] == [["web-1", 1], ["db-1", 1]]
    most = ask(pattern="web-*", limit=0)
    assert (most["top_hosts"][0], most["top_metrics"]) == (["web-2", len(ENDED)], [["cpu", len(ENDED) + 1]])


def test_a_rule_is_found_by_the_hosts_that_it_touches_and_previewed_with_them(api):
    def found(**query):
        return [(each["id"], each["names"]) for each in api.get("/api/rules", params=query).json()["rules"]]

    assert (found(host="db-1"), found(host="web-1"), found(group="front")) == ([("db", ["db-1"])], [], [])
    preview = api.post("/api/preview", json={"command": "freeze", "hosts": "group=front, db-1 "}).json()
    assert (preview["matches"], preview["names"], api.commands) == (2, ["db-1", "web-1"], [])


def test_a_host_is_in_the_state_that_its_alerts_say():
    cache = StatusCache()
    cache.set_hosts([status("odd", state="warming"), status("young", state="incident"), status("old", state="silent")])
    cache.note(incident("odd", 0, check="peers") + incident("young", 0, severity="info"))
    cache.note(incident("old", 0, kind="silence", severity="info"))
    states = [host.state for host in views.as_alerted(cache, cache.hosts.values())]
    assert states == ["incident", "normal", "gone"]


def test_an_incident_of_many_hosts_counts_them_all_and_is_accepted_with_them():
    cache, many = StatusCache(), {"kind": "fleet", "opened": 0, "host": None}
    cache.note(incident(**many, id="fleet", size=3, summary="3 hosts are in trouble at once: cpu up"))
    cache.note(incident(**many, id="web", parent="fleet", group="web", size=2, hosts=("w1", "w2"), summary="2 of 9"))
    for host, parent in {"w1": "web", "w2": "web", "w3": "web", "db": "fleet"}.items():
        cache.note(incident(host, 0, id=host, parent=parent, member_of=parent))
    cache.set_hosts(status(name, group="web") for name in ("w1", "w2", "w3"))
    with served(cache) as api:
        told = {each["id"]: each["summary"] for each in api.get("/api/incidents?kind=fleet").json()["open"]}
        assert told == {"fleet": "4 hosts are in trouble at once: cpu up", "web": "3 web hosts are in trouble"}
        for subject in ({"incident": "fleet"}, {"incident": "web"}, {"hosts": "group=web"}, {"hosts": "w1"}):
            api.post("/api/commands", json={"command": "accept"} | subject).raise_for_status()
    accepted = [" ".join(each.incident for each in command.stretches) for command in api.commands]
    assert accepted == ["web w1 w2 w3 db", "web w1 w2 w3", "web w1 w2 w3", "w1"]


def test_a_groups_accepted_release_does_not_page_when_it_is_rolled_out_again():
    shop, engine, cache = Service("shop", 6), Engine(Config()), StatusCache()
    for tick, cost in (5760, 2.2), (5900, 1.0), (7200, 2.2):
        shop.deploy(tick, cost)
    fleet = Simulation(0, services=[shop])
    cache.note(engine.push(fleet.samples(0, 5800)).events)
    with served(cache) as api:
        [release] = api.get("/api/incidents?severity=warning&group=shop").json()["open"]
        api.post("/api/commands", json={"command": "accept", "incident": release["id"]}).raise_for_status()
    assert [(each.group, each.reason) for each in engine.apply(*api.commands)] == [("shop", "accepted")]
    assert not [each for each in engine.push(fleet.samples(5800, 7260)).events if each.severity != "info"]


def test_an_accepted_odd_one_out_pages_again_once_that_is_undone():
    shop, engine, cache = Service("shop", 6), Engine(Config()), StatusCache()
    odd, fleet = shop.add(2880, cpu=2.6), Simulation(0, services=[shop])

    def pages(first, last):
        cache.note(events := engine.push(fleet.samples(first, last)).events)
        return [(each.host, each.check) for each in events if each.severity != "info"]

    assert pages(0, 2940) == [(odd.name, "peers")]
    with served(cache) as api:
        api.post("/api/commands", json={"command": "accept", "hosts": "shop-*", "id": "fine"}).raise_for_status()
    assert [each.reason for each in engine.apply(*api.commands)] == ["accepted"]
    assert not pages(2940, 3000)
    saved, engine = list(engine.save()), Engine(Config())
    engine.load(saved)
    engine.apply(Undo("fine"))
    assert pages(3000, 3060) == [(odd.name, "peers")]


def test_any_name_has_charts(api):
    chart = api.get("/api/host", params={"host": HOSTILE}).json()["chart"]
    assert chart["metrics"][0] == {
        "name": "cpu",
        "min": [0.5] * 3,
        "max": [0.5] * 3,
        "low": [0.1] * 3,
        "high": [0.9] * 3,
    }
    assert chart["detectors"][1] == {"name": "autoencoder", "score": [0.25] * 3}
    assert api.get("/api/host", params={"host": "new"}).json()["chart"] is None


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [("host?host=x", 404, "no host is named 'x'"), ("fleet?limit=-1", 400, "limit"), ("fleet?serch=a", 400, "serch")],
)
def test_a_bad_query_is_told_why(api, path, code, cause):
    answer = api.get(f"/api/{path}")
    assert answer.status_code == code
    assert cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("sent", "command"),
    [
        ({"command": "accept", "host": "web-1", "incident": OPEN.id}, Accept("web-1", OPEN.id)),
        ({"command": "accept", "host": "web-2", "incident": ENDED[1][0].id}, Accept("web-2", ENDED[1][0].id)),
        ({"command": "maintenance", "hosts": "db-*", "start": 1, "end": 2}, Maintenance("db-*", 1, 2)),
        ({"command": "freeze", "hosts": "*"}, Freeze("*")),
        ({"command": "reset", "host": HOSTILE}, Reset(HOSTILE)),
        ({"command": "retire", "host": "db-1"}, Retire("db-1")),
        ({"command": "missed", "host": "db-1", "start": 1, "end": 2, "note": "x"}, Missed("db-1", 1, 2, note="x")),
        ({"command": "undo", "rule": "db "}, Undo("db")),
    ],
)
def test_commands_are_handed_on(api, sent, command):
    assert api.post("/api/commands", json=sent).status_code == 202
    assert list(map(plain, api.commands)) == [command]


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        ({"command": "explode"}, 400),
        ({"command": "reset", "host": "web-9"}, 404),
        ({"command": "accept", "host": "web-2", "incident": OPEN.id}, 404),
        ({"command": "accept", "host": "db-1", "incident": SILENCE.id}, 400),
        ({"command": "accept", "host": "web-2", "incident": ENDED[0][0].id}, 410),
        ({"command": "maintenance", "hosts": "*", "start": 2, "end": 1}, 400),
        ({"command": "maintenance", "hosts": "*", "start": 1.7e12, "end": 1.8e12}, 400),
        ({"command": "freeze", "hosts": ""}, 400),
        ({"command": "freeze", "hosts": "cache-1 cache-2"}, 400),
        ({"command": "freeze", "hosts": "taem=shop"}, 400),
        ({"command": "undo", "rule": "unknown"}, 404),
        ({"command": "missed", "host": "web-9", "start": 1, "end": 2}, 404),
        ({"command": "freeze", "hosts": "x" * 20_000}, 413),
        (b'{"command": "freeze", "hosts": "\xff"}', 400),
        pytest.param(b'{"a":' + b"[" * 10_000, 400, id="nested"),
    ],
)
def test_a_command_that_would_do_nothing_is_refused_with_a_reason(api, sent, code):
    body = {"content": sent} if isinstance(sent, bytes) else {"json": sent}
    answer = api.post("/api/commands", headers={"Content-Type": "application/json"}, **body)
    assert (answer.status_code, api.commands) == (code, [])
    assert answer.json()["error"]


def test_a_command_that_waits_for_kafka_holds_up_nothing_and_then_says_so():
    entered, release, answers = threading.Event(), threading.Event(), []

    def submit(command):
        entered.set()
        release.wait(60)
        raise UserError("no broker answers")

    with served(StatusCache(), submit) as api:
        freeze = {"command": "freeze", "hosts": "*"}
        sender = threading.Thread(target=lambda: answers.append(api.post("/api/commands", json=freeze)))
        sender.start()
        entered.wait(60)
        assert (api.get("/healthz").status_code, api.get("/readyz").status_code, answers) == (200, 503, [])
        release.set()
        sender.join()
    assert (answers[0].status_code, answers[0].json()) == (503, {"error": "no broker answers"})


def test_any_worker_answers_for_the_whole_fleet_and_names_one_that_is_gone():
    caches, gone = [StatusCache(), StatusCache()], f"http://127.0.0.1:{free_port()}"
    hosts = [next(name for name in map(str, range(99)) if partition_of(name, 3) == number) for number in range(3)]
    with served(caches[0]) as first, served(caches[1], listen=first.url.removeprefix("http://")) as second:
        assert second.url != first.url, "a second worker on one machine finds a port of its own"
        for cache, host, score in zip(caches, hosts, (0.1, 0.9), strict=False):
            cache.record([trace([host], range(3))])
            cache.set_hosts([status(host, score)])
            cache.health, cache.workers = (
                Health(None, lag=5),
                [first.worker, second.worker, f"{gone}#{socket.gethostname()}"],
            )

        answer = first.get("/api/fleet")
        assert (names(answer), answer.json()["lag"]) == ([hosts[1], hosts[0]], 10)
        assert [worker["url"] for worker in answer.json()["workers"] if worker["problem"]] == [gone]
        assert first.get("/api/host", params={"host": hosts[1]}).json()["worker"] == second.url
        assert first.post("/api/commands", json={"command": "reset", "host": hosts[1]}).status_code == 202
        caches[1].record([], old := incident(hosts[1], 0, 60))
        caches[1].clock = START + 8 * 86400
        for query in ({"id": old[0].id}, {"since": START}):
            assert first.get("/api/incidents", params=query).json()["pages"] == 1, "though the topic has lost it"
        caches[0].fleet_worker = second.worker
        caches[1].groups.show([group("web", hosts)])
        assert first.get("/api/groups").json()["groups"][0]["names"] == hosts
        assert first.get("/api/group?group=db").json() == {"error": "no group is named 'db'"}
        assert gone in first.get("/api/host", params={"host": hosts[2]}).json()["error"]


def test_a_worker_at_the_same_loopback_address_of_another_machine_is_not_taken_for_this_one():
    cache = StatusCache()
    with served(cache) as api:
        cache.health, cache.workers = Health(None), [f"{api.url}#another-machine"]
        _, other = api.get("/api/fleet").json()["workers"]
        assert other["machine"] == "another-machine"
        assert "set http.listen" in other["problem"]
        assert "on another-machine" in api.get("/api/host", params={"host": "web-1"}).json()["error"]
        api.post("/api/commands", json={"command": "retire", "host": "web-1"})
        assert list(map(plain, api.commands)) == [Retire("web-1")]


def test_an_incident_keeps_its_story_when_it_ends_and_when_events_come_again():
    opened, resolved = incident("a", 0, 600, severity="warning")
    worse = replace(opened, event="updated", severity="critical", summary="worse", time=resolved.time)
    book = Incidents()
    book.note([opened, worse, replace(resolved, summary="all is well"), opened, worse])
    (told,) = book.all()
    assert (told.summary, told.severity, told.opened_at) == ("worse", "critical", opened.time)
    assert (told.resolved_at, told.reason) == (resolved.time, "recovered")


def test_old_resolved_incidents_make_room_but_open_ones_stay():
    book = Incidents(most=3)
    book.note([OPEN, *(event for events in ENDED for event in events)])
    assert [each.id for each in book.all()] == [OPEN.id, *(events[0].id for events in ENDED[-3:])]
