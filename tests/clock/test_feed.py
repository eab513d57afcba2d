"""What the wall clock adds in the daemon."""

import json
from types import SimpleNamespace

from monitor.config import Config
from monitor.daemon import feed as module
from monitor.demo.simulation import MONDAY
from monitor.engine.scorer import Scorer
from monitor.kafka import Batch
from tests.clock.fleets import HOUR, MINUTE, sending, told

INPUT = ("metrics", 0)


def test_after_an_outage_agents_that_reconnect_later_than_most_are_not_silent(monkeypatch):
    back, rows = HOUR + 10 * MINUTE, sending("dies", HOUR, 10)
    for number in range(12):
        reconnects = back + (100 if number >= 8 else 0)
        own = sending(f"web-{number}", HOUR + 20 * MINUTE, 10)
        rows += [(reconnects if HOUR <= at < reconnects else at, time, host) for at, time, host in own]
    wall = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: MONDAY + wall.now, monotonic=lambda: wall.now))
    feed, scorer, events, offset = module.Feed(Config(), {INPUT: None}), Scorer(Config()), [], 0
    for wall.now in sorted({at for at, _, _ in rows}):
        due = sorted(row[1:] for row in rows if row[0] == wall.now)
        values = [json.dumps({"timestamp": MONDAY + time, "host": host, "cpu": 5}).encode() for time, host in due]
        feed.add(Batch(INPUT, range(offset, offset := offset + len(due)), [None] * len(due), values))
        events += scorer.push(feed.take([INPUT])).events
    assert told(events) == [("dies", HOUR + 170, "silent")]


def test_a_burst_after_a_pause_waits_for_the_partition_that_gets_its_share_last(monkeypatch):
    wall, partitions, times = SimpleNamespace(now=0), [("metrics", number) for number in range(3)], []
    monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: wall.now, monotonic=lambda: wall.now))
    feed = module.Feed(Config(), dict.fromkeys(partitions))
    for wall.now, first, arriving in (
        (0, 0, partitions),
        (10, 0, []),
        (20, 300, partitions[:2]),
        (20.1, 300, partitions[2:]),
        (30, 0, []),
    ):
        for tp in arriving:
            rows = (
                {"timestamp": MONDAY + MINUTE * n, "host": f"web-{tp[1]}", "cpu": 5} for n in range(first, first + 300)
            )
            feed.add(Batch(tp, range(first, first + 300), [None] * 300, [json.dumps(row).encode() for row in rows]))
        times += batch.samples.time.tolist() if (batch := feed.take(partitions)) else []
    assert times == sorted(times)
    assert len(times) == 1800
