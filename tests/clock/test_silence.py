"""Who is called silent, and when, whatever other hosts' clocks and the feed do."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from monitor import snapshot
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.batch import SET_BACK, SampleBatch
from monitor.engine.clock import StreamClock
from monitor.engine.pipeline import Engine
from monitor.engine.scorer import Scorer
from monitor.samples import Samples
from tests.clock.fleets import DAY, HOUR, MINUTE, fleet, sending, silences, stream, told

YEAR = 365 * DAY
DIES = sending("dies", 2 * HOUR)
MISSED = ("dies", 2 * HOUR + 4 * MINUTE, "silent")


def backlogs(count, outage, step=10, stop=6 * HOUR):
    """From the second hour the broker is away. Then one host after another sends what it has kept."""
    end = 2 * HOUR + outage
    return [
        (end - 1 + number / count if 2 * HOUR <= at < end else at, time, host)
        for number in range(count)
        for at, time, host in sending(f"web-{number}", stop, step)
    ]


@pytest.mark.parametrize("others", [1, 7, 100])
@pytest.mark.parametrize(
    "stray",
    [
        [(2 * HOUR - 90, 10 * DAY * step, "x") for step in range(1, 5)],
        [(2 * HOUR - 90, YEAR + step, f"x{step % 5}") for step in range(40)],
        [(2 * HOUR - 90, -YEAR + step, f"x{step}") for step in range(1000)],
        sending("x", 3 * HOUR, 1, start=HOUR, skew=YEAR),
        sending("x", 3 * HOUR, 1, start=HOUR, skew=-YEAR),
    ],
    ids=["days ahead", "several strangers", "a flood", "a year ahead", "a year behind"],
)
def test_strangers_neither_hide_a_death_nor_retire_anyone(others, stray):
    engine = Engine(Config())
    assert told(engine.push(stream([*fleet(others, 3 * HOUR), *DIES, *stray])).events) == [MISSED]
    assert sum(host.state == "normal" or host.warm_up > 0.2 for host in engine.scorer.hosts()) > others


@pytest.mark.parametrize("ahead", [200, HOUR, 2 * DAY, YEAR])
@pytest.mark.parametrize("samples", [1, 3, 30])
def test_a_known_host_that_leaps_ahead_hides_no_death(ahead, samples):
    wrong = [(2 * HOUR - 61, 2 * HOUR - 60 + ahead + MINUTE * step, "web-0") for step in range(samples)]
    found = silences([*fleet(3, 4 * HOUR), *DIES, *wrong])
    assert [each for each in found if each[0] != "web-0"] == [MISSED]


@pytest.mark.parametrize("skew", [YEAR, -YEAR])
def test_a_host_with_a_wrong_clock_is_missed_on_the_streams(skew):
    assert silences([*fleet(3, 3 * HOUR), *sending("dies", 2 * HOUR, skew=skew)]) == [MISSED]


def test_a_clock_that_began_wrong_is_set_back():
    assert silences([*sending("first", 3 * HOUR, skew=YEAR), *fleet(3, 3 * HOUR), *DIES]) == [MISSED]


@pytest.mark.parametrize(
    ("count", "outage"), [(4, 10 * MINUTE), (12, 10 * MINUTE), (12, 30 * MINUTE), (200, 50 * MINUTE)]
)
def test_backlogs_make_nobody_silent_but_a_host_that_has_none(count, outage):
    rows = backlogs(count, outage, stop=3 * HOUR + 20 * MINUTE)
    assert silences(rows) == []
    assert silences(rows + DIES) == [MISSED]


@pytest.mark.parametrize("survivors", [1, 2, 5])
def test_the_death_of_most_hosts_is_no_gap_in_the_feed(survivors):
    dead = [row for number in range(12) for row in sending(f"dies-{number}", 2 * HOUR)]
    assert {each[1:] for each in silences(fleet(survivors, 4 * HOUR) + dead)} == {MISSED[1:]}


def test_hosts_that_do_not_come_back_after_a_gap_are_missed_from_its_end():
    found = silences(fleet(6, 2 * HOUR) + sending("survivor", 6 * HOUR, away=[(2 * HOUR, 3 * HOUR)]))
    assert [each[1:] for each in found] == [(3 * HOUR + 5 * MINUTE, "silent")] * 6


def test_a_lone_survivor_is_believed_as_soon_as_the_wall_clock_bears_it_out():
    clock, scorer, events = StreamClock(), Scorer(Config()), []
    rows = fleet(12, 2 * HOUR) + sending("survivor", 3 * HOUR)
    for now in range(0, 2 * HOUR + 7 * MINUTE, MINUTE):
        events += scorer.push(clock.batch(stream(row for row in rows if row[0] == now), wall=now)).events
    assert [each[1:] for each in told(events)] == [MISSED[1:]] * 12


def test_holding_ticks_delays_events_and_changes_none_even_across_a_snapshot():
    rows = [*fleet(3, 3 * HOUR), *DIES, *sending("pauses", 3 * HOUR, away=[(2 * HOUR, 2 * HOUR + 10 * MINUTE)])]
    rows += sending("behind", 3 * HOUR, skew=-DAY)
    clock, saved, found = StreamClock(), [], []
    for start in range(0, 3 * HOUR, 30 * MINUTE):
        scorer, samples = Scorer(Config()), stream(row for row in rows if 0 <= row[0] - start < 30 * MINUTE)
        scorer.load(saved)
        found.append(told(scorer.push(clock.batch(samples, hold=90 * MINUTE <= start <= 2 * HOUR)).events))
        saved = list(snapshot.decode(snapshot.encode(scorer.save())))
    assert found[4:] == [[("pauses", *MISSED[1:]), ("pauses", 2 * HOUR + 10 * MINUTE, "recovered")], [MISSED]]
    assert sorted(found[4] + found[5]) == sorted(silences(rows))


def test_gaps_in_the_feed_count_towards_no_silence_however_close_together():
    gaps = [(2 * HOUR, 3 * HOUR), (3 * HOUR + MINUTE, 4 * HOUR)]
    assert silences(fleet(3, 5 * HOUR, away=gaps) + sending("slow", 5 * HOUR, away=[(2 * HOUR, 4 * HOUR)])) == []


def test_a_host_is_retired_and_forgotten_only_after_so_much_data():
    gap = 30 * DAY
    engine, rows = Engine(Config()), fleet(2, gap + 9 * DAY, step=600, away=[(3 * HOUR, gap)]) + DIES
    events = told(engine.push(stream(row for row in rows if row[0] < gap + 7 * DAY)).events)
    assert [reason for _, _, reason in events] == ["silent", "retired"]
    assert gap + 23 * HOUR < events[1][1] < gap + DAY
    assert "dies" in [host.name for host in engine.scorer.hosts()]
    engine.push(stream(row for row in rows if row[0] >= gap + 7 * DAY))
    assert "dies" not in [host.name for host in engine.scorer.hosts()]


@pytest.mark.parametrize(("quick", "slow"), [(1, 3), (6, 1)])
def test_quick_hosts_are_missed_at_the_next_sample_of_the_slow_ones(quick, slow):
    dead = [row for number in range(quick) for row in sending(f"dies-{number}", 30 * HOUR + 10 * MINUTE)]
    found = silences(fleet(slow, 36 * HOUR, step=HOUR) + dead)
    assert [each[1:] for each in found] == [(31 * HOUR + 5 * MINUTE, "silent")] * quick


@pytest.mark.parametrize("hosts", [1, 5])
@pytest.mark.parametrize("gap", [2 * HOUR, 7 * DAY])
def test_the_first_sample_after_a_gap_is_scored(hosts, gap):
    assert not Engine(Config()).push(stream(fleet(hosts, HOUR + gap + 1, away=[(HOUR, HOUR + gap)]))).dropped


@pytest.mark.parametrize(("ahead", "dropped"), [(2 * DAY, 0), (YEAR, 1)])
@pytest.mark.parametrize("samples", [2, 3, 50])
def test_a_lone_host_is_scored_again_once_its_clock_is_put_right(ahead, dropped, samples):
    rows = [(at, time + ahead * (0 <= at - HOUR < samples * MINUTE), host) for at, time, host in DIES]
    assert Engine(Config()).push(stream(rows)).dropped.total() == dropped


@pytest.mark.parametrize(("before", "after"), [(7, 0), (0, 7), (7, 8)], ids=["from keyed", "to keyed", "another topic"])
def test_a_silent_host_outlives_its_feed(before, after):
    rows, scorer = fleet(2, 2 * DAY) + DIES, Scorer(Config())
    events = scorer.push(StreamClock(feed=before).batch(stream(row for row in rows if row[0] < 3 * HOUR))).events
    events += scorer.push(StreamClock(feed=after).batch(stream(row for row in rows if row[0] >= 3 * HOUR))).events
    events += scorer.push(replace(StreamClock().advance(MONDAY + 2 * DAY), others=(after,))).events
    assert [each for each in told(events) if each[0] == "dies"] == [MISSED, ("dies", MISSED[1] + DAY, "retired")]


def test_a_version_1_record_opens_with_its_padding_and_its_ticks():
    floats = lambda *values: np.array(values, "<f8").tobytes()  # noqa: E731
    rows = np.array([0, 1], "<i4").tobytes()
    shapes = [(["x"], []), (["x", "y"], [])]
    record = [0, shapes, ["a", "b"], [0, 1], 2, rows, floats(9, 5), floats(1, np.nan, 2, 3), floats(9, -5), rows]
    batch = SampleBatch.unpack(msgspec.msgpack.encode(record))
    assert list(batch.samples) == [(9, "a", {"x": 1}), (5, "b", {"x": 2, "y": 3})]
    assert batch.ticks.tolist() == [(9, 0, 0), (5, 1, SET_BACK)]


def test_one_wide_host_does_not_widen_the_records_of_the_others():
    rows = [(MONDAY + at, "a", {"cpu": at}) for at in range(1000)]
    rows.insert(500, (MONDAY + 500, "wide", {f"m{n}": n for n in range(256)}))
    (record,) = StreamClock().batch(Samples.of(rows)).pack(50_000)
    assert list(SampleBatch.unpack(record).samples) == rows
