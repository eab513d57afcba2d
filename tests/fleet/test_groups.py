"""Roles, deploys and autoscaling, and what of them reaches people."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import snapshot
from monitor.commands import Accept, Retire
from monitor.config import Config
from monitor.demo.services import Service
from monitor.demo.simulation import MONDAY, Simulation
from monitor.engine.groups.naming import group_of, is_generated
from monitor.engine.groups.stage import Groups
from monitor.engine.pipeline import Engine
from monitor.engine.scorer import Scorer
from tests.engine import stories

STEP = 120
HOUR, DAY = 3600 // STEP, 86400 // STEP  # in ticks
NOON = 4 * DAY + 12 * HOUR
CONFIG = Config.model_validate({"input": {"labels": ["team"]}})


def lasting(name, size, **labels):
    service = Service(name, size, **labels)
    service.pods = [pod._replace(name=f"{name}-{number:02}") for number, pod in enumerate(service.pods)]
    return service


def samples_of(*services, until=NOON + 6 * HOUR):
    return Simulation(0, interval=STEP, services=services).samples(0, until)


def tick(event):
    return stories.age(event) / STEP


def spoil(samples, hosts, first, last, column, change):
    chosen = np.array([each.host in hosts for each in samples.layouts])[samples.layout]
    rows = chosen & (samples.time >= MONDAY + first * STEP) & (samples.time < MONDAY + last * STEP)
    samples.values[rows, column] = change(samples.values[rows, column])


def run(samples, config=CONFIG):
    engine = Engine(config)
    return engine.push(samples).events + engine.finish()


def pages(events, since=0):
    """Those that no other incident speaks for at once."""
    adopted = {(event.id, event.time) for event in events if event.parent}
    return [page for page in stories.pages(events, since * STEP) if (page.id, page.time) not in adopted]


@pytest.mark.parametrize(
    ("host", "labels", "group", "generated"),
    [
        ("web-07", {}, "web", False),
        ("db3.eu.example.com:9100", {}, "db.eu.example.com", False),
        ("api-7d9f8c6b5-x2k4p", {}, "api", True),
        ("report-29345678-x2k4p", {}, "report", True),
        ("worker-0a1b2c3d4e", {}, "worker", True),
        ("web-07", {"role": "cache", "app": "shop"}, "cache", False),
        ("web-07", {"app": "node-exporter"}, "web", False),
        ("i-0a1b2c3d4e5f6", {}, None, True),
        ("10.0.3.17:9100", {}, None, False),
        ("ip-10-0-3-17.internal", {}, None, False),
        ("mail-relay", {}, None, False),
    ],
)
def test_a_group_comes_from_a_label_or_else_the_name(host, labels, group, generated):
    found = group_of(host, labels, CONFIG.input.group_by)
    assert (found and found.group, is_generated(host)) == (group, generated)


def test_a_newcomer_that_is_unlike_its_peers_pages_by_name():
    web = lasting("web", 8, team="shop")
    web.add(NOON, cpu=1.8, name="web-21")
    [page] = pages(run(samples_of(web)))
    assert (page.host, page.check, page.metrics[0].name, page.labels) == ("web-21", "peers", "cpu", {"team": "shop"})
    assert "on web-21; its 8 peers are at" in page.summary
    assert tick(page) <= NOON + HOUR / 2


def test_hosts_that_share_only_a_name_are_not_peers():
    samples = samples_of(vms := lasting("vm", 8))
    for number, pod in enumerate(vms.pods):
        spoil(samples, {pod.name}, 0, 9 * DAY, slice(None), lambda values, by=number: np.roll(values, 3 * HOUR * by, 0))
    spoil(samples, {"vm-03"}, 0, 9 * DAY, 2, lambda traffic: 1000 * traffic)
    engine = Engine(CONFIG)
    assert not [event for event in engine.push(samples).events if event.check == "peers" or event.group]
    [status] = engine.groups.status()
    assert (status.counts, len(status.members)) == (False, 8)
    assert status.why.endswith("so each is judged alone")


def test_deploys_are_quiet_and_old_pods_are_let_go_but_a_bad_release_pages_once():
    api = Service("api", 8, team="shop")
    for at in range(6 * HOUR, NOON, 12 * HOUR):
        api.deploy(at)
    api.deploy(NOON, cpu=1.7)
    engine = Engine(CONFIG)
    events = engine.push(samples_of(api, until=NOON + 4 * HOUR)).events
    [page] = pages(events)
    assert (page.kind, page.group, page.metrics[0].name, page.labels) == ("fleet", "api", "cpu", {"team": "shop"})
    assert NOON < tick(page) <= NOON + HOUR / 2
    assert {host.name for host in engine.scorer.hosts() if host.state != "retired"} == {p.name for p in api.pods[-8:]}
    assert any(event.severity == "info" and event.summary.endswith("it was replaced") for event in events)


def test_samples_that_are_sent_again_do_not_bring_back_a_forgotten_pod():
    api, engine, restored = Service("api", 4), Engine(CONFIG), Engine(CONFIG)
    api.deploy(2 * HOUR)
    engine.push(samples := samples_of(api, until=5 * HOUR))
    restored.load(engine.save())
    assert len(restored.scorer.hosts()) == 4
    again = restored.scorer.push(Engine(CONFIG).clock.batch(samples))
    assert (again.events, again.traces, again.dropped.total()) == ([], [], len(samples))


@cache
def rolling():
    samples = samples_of(web := lasting("web", 20, team="shop"), lasting("db", 4, team="data"))
    for turn, pod in enumerate(web.pods):
        spoil(samples, {pod.name}, NOON + 2 * turn, NOON + 3 * HOUR, 0, lambda cpu: 1.6 * cpu)
    spoil(samples, {"db-01", "web-02"}, NOON + HOUR, NOON + 2 * HOUR, 0, lambda cpu: 99)
    return samples, run(samples)


def test_a_rolling_fault_is_one_incident_whose_count_stays_true():
    events = rolling()[1]
    first, *later = (event for event in events if event.group)
    assert {event.id for event in later} == {first.id}
    assert (first.hosts, later[-1].size, later[-1].reason) == (("web-00", "web-01"), 20, "recovered")


def test_other_trouble_and_worse_trouble_page_by_themselves():
    alone = {
        e.host: e.labels for e in rolling()[1] if e.severity == "critical" and e.event != "resolved" and not e.parent
    }
    assert alone == {"db-01": {"team": "data"}, "web-02": {"team": "shop"}}


def test_every_incident_that_opens_ends():
    events = rolling()[1]
    assert sorted(e.id for e in events if e.event == "opened") == sorted(e.id for e in events if e.event == "resolved")


def test_a_usual_scale_in_is_quiet_and_lost_capacity_is_critical():
    api = Service("api", 4)
    for day in range(5):
        for turn in range(8):
            api.add(day * DAY + 8 * HOUR + 5 * turn, day * DAY + 20 * HOUR - 5 * turn)
    api.pods[3:] = [pod._replace(end=min(pod.end, NOON)) for pod in api.pods[3:]]
    [page] = pages(run(samples_of(api)), since=DAY)
    assert (page.group, page.check, page.severity, page.size) == ("api", "capacity", "critical", 9)
    assert page.summary.endswith("that leaves 3, and 12 is usual")


def test_a_lasting_host_that_dies_pages_whatever_pods_do():
    web, api = lasting("web", 6), Service("api", 6)
    api.deploy(DAY), api.deploy(NOON)
    web.pods[4] = web.pods[4]._replace(end=NOON)
    assert [(page.host, page.kind) for page in pages(run(samples_of(web, api)))] == [("web-04", "silence")]


def test_a_rolling_reboot_is_one_incident_though_only_one_host_is_ever_down():
    web = lasting("web", 10)
    samples, turn = samples_of(web), {pod.name: number for number, pod in enumerate(web.pods)}
    since = (
        (samples.time - MONDAY) / STEP - NOON - 8 * np.array([turn[e.host] for e in samples.layouts])[samples.layout]
    )
    events = run(samples.take((since < 0) | (since >= 7)))
    first, group = pages(events)
    assert (first.host, group.group, stories.ending(events, group).size) == ("web-00", "web", 10)


@pytest.mark.parametrize("size", [1, 2])
def test_a_bad_release_shows_in_the_smallest_deployment(size):
    api = Service("api", size)
    api.deploy(DAY), api.deploy(NOON, cpu=1.7)
    assert [page.group for page in pages(run(samples_of(api, lasting("web", 3))))] == ["api"]


def test_a_pod_that_saturates_before_it_has_warmed_up_is_critical():
    api = Service("api", 6)
    api.deploy(NOON - 2 * HOUR)
    spoil(samples := samples_of(api), {api.pods[-1].name}, NOON, NOON + HOUR, 0, lambda cpu: 99)
    [page] = pages(run(samples))
    assert (page.host, page.severity, tick(page)) == (api.pods[-1].name, "critical", NOON + 5)


def test_one_member_cannot_tip_the_median_of_unlike_ones():
    samples = samples_of(web := lasting("web", 5, role="web"))
    for number, pod in enumerate(web.pods):
        spoil(samples, {pod.name}, 0, 9 * DAY, 2, lambda traffic, times=1.6**number: times * traffic)
    spoil(samples, {"web-01"}, NOON, NOON + HOUR, 2, lambda traffic: 5 * traffic)
    assert [page.host for page in pages(run(samples))] == ["web-01"]


def test_trouble_across_roles_at_one_moment_is_one_page():
    services = [lasting(name, 9) for name in ("web", "api", "cache")]
    samples = samples_of(*services, until=NOON + HOUR)
    spoil(samples, {pod.name for each in services for pod in each.pods[::3]}, NOON, 9 * DAY, 2, lambda traffic: 0)
    [page] = pages(run(samples))
    assert (page.kind, page.group) == ("fleet", None)


def test_settings_and_commands_take_a_group():
    web, api = lasting("web", 6, role="front"), Service("api", 6)
    web.pods[0] = web.pods[0]._replace(end=NOON)
    api.deploy(NOON, cpu=1.8)
    engine = Engine(stories.configured(hosts={"group=fro*": {"silent_after": "1h"}}))
    samples = samples_of(web, api)
    bad, dead = pages(engine.push(stories.between(samples, 0, (NOON + 2 * HOUR) * STEP)).events)
    assert (bad.group, dead.host, tick(dead)) == ("api", "web-00", NOON - 1 + HOUR)
    ended = engine.apply(Accept(hosts="group=api")) + engine.apply(Retire(hosts="group=front web-00"))
    assert {(event.id, event.reason) for event in ended} >= {(bad.id, "accepted"), (dead.id, "retired")}
    assert not pages(engine.push(stories.between(samples, (NOON + 2 * HOUR) * STEP)).events)


@cache
def eventful():
    api, web = Service("api", 6), lasting("web", 6)
    api.deploy(DAY // 2), api.deploy(DAY + 12 * HOUR, cpu=2.2), api.deploy(DAY + 14 * HOUR)
    web.add(DAY + 11 * HOUR, DAY + 15 * HOUR, cpu=2, name="web-77")
    samples = samples_of(api, web, until=DAY + 17 * HOUR)
    events = run(samples)
    assert {"peers", "silence"} < {event.check for event in events}
    assert any(event.group for event in events)
    return samples, events


@settings(max_examples=4)
@given(st.lists(st.floats(0.7, 1), min_size=3, max_size=3))
def test_cuts_and_restarts_change_no_event(cuts):
    (samples, expected), engine, events = eventful(), Engine(CONFIG), []
    for first, last in pairwise(int(cut * len(samples)) for cut in sorted([0, *cuts, 1])):
        events += engine.push(samples.take(slice(first, last))).events
        saved, engine = list(snapshot.encode(engine.save())), Engine(CONFIG)
        engine.load(snapshot.decode(saved))
    assert events + engine.finish() == expected


@settings(max_examples=4)
@given(st.randoms(use_true_random=True))
def test_the_order_in_which_partitions_report_changes_no_event(chance):
    (samples, expected), clock, scorers = eventful(), Engine(CONFIG).clock, [Scorer(CONFIG) for _ in range(3)]
    batches = [clock.batch(samples.take(slice(first, first + 499))) for first in range(0, len(samples), 499)]
    results = [[scorer.push(each.split(3)[number]) for each in batches] for number, scorer in enumerate(scorers)]
    turns, groups, events = [0, 1, 2] * len(batches), Groups(CONFIG, 3), []
    chance.shuffle(turns)
    for partition in turns:
        result = results[partition].pop(0)
        events += groups.push(partition, result.events, result.progress)
    assert events == expected
