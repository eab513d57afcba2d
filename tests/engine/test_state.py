"""Saved state under another configuration or release, and the limits on hosts and metrics."""

from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from monitor import snapshot
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine import hosts
from monitor.engine.clock import StreamClock
from monitor.engine.pipeline import Engine
from monitor.engine.scorer import Scorer
from monitor.samples import MAX_METRICS, Samples
from tests.engine.stories import DAY, HOUR, MINUTE, NOON, Host, between, configured, pages


def push(scorer, samples):
    return scorer.push(StreamClock().batch(samples))


@pytest.mark.parametrize(
    ("change", "reset"),
    [
        ({"detection": {"threshold": 1.2, "derived": {"cost": "cpu / traffic"}}}, []),
        ({"detectors": {"lof": {"window": 100, "neighbours": 7}}}, []),
        ({"detectors": {"autoencoder": {"hidden": 3}}}, ["the autoencoder, on 1 host"]),
        ({"detection": {"metrics": {"traffic": {"transform": "log"}}}}, ["traffic, on 1 host"]),
        ({"timezone": "Asia/Tokyo"}, []),
    ],
)
def test_state_that_still_fits_a_new_configuration_is_kept(change, reset):
    samples, old, new = Host().spike().samples(), Scorer(Config()), Scorer(Config.model_validate(change))
    push(old, between(samples, 0, NOON - HOUR))
    assert new.load(old.save()) == reset
    (page,) = pages(push(new, between(samples, NOON - HOUR)).events)
    assert page.metrics[0].name == "cpu"


def test_a_version_1_snapshot_opens_whole():
    """It holds this host at five minutes into its spike. Never write the file again."""
    scorer = Scorer(Config())
    assert scorer.load(snapshot.read(Path(__file__).with_name("version-1.snapshot"))) == []
    (incident,) = scorer.incidents()
    host = Host(days=4).spike(3 * DAY, 10 * MINUTE).spike(3 * DAY + 2 * HOUR)
    events = push(scorer, between(host.samples(), 3 * DAY + 5 * MINUTE)).events
    assert (events[0].id, events[0].reason) == (incident.id, "recovered")
    assert len(pages(events)) == 1


@pytest.mark.parametrize("recomputed", ["another", "none", "no host"])
def test_committed_incidents_override_recomputed_ones(recomputed):
    samples, witness, scorer = Host().spike().samples(), Scorer(Config()), Scorer(Config())
    push(witness, between(samples, 0, NOON + 3 * MINUTE))
    committed = replace(witness.incidents()[0], id="committed")
    push(scorer, between(samples, 0, {"another": NOON + 3 * MINUTE, "none": NOON, "no host": 0}[recomputed]))
    scorer.adopt([committed])
    events = push(scorer, between(samples, NOON + 3 * MINUTE)).events
    assert [(event.id, event.event) for event in events] == [("committed", "resolved")]


def test_a_flood_of_names_is_bounded_and_pushes_out_no_steady_host(monkeypatch):
    monkeypatch.setattr(hosts, "MAX_NEWCOMERS", 1000)
    scorer, samples = Scorer(Config(), max_hosts=2), Host(days=1).spike(20 * HOUR).samples()
    events = []
    for hour in range(24):
        flood = Samples.of((MONDAY + hour * HOUR, f"pod-{hour}-{n}", {"cpu": 1.0}) for n in range(500))
        events += push(scorer, Samples.join([flood, between(samples, hour * HOUR, (hour + 1) * HOUR)])).events
    assert [page.host for page in pages(events)] == ["a"]
    assert scorer.population == 1
    assert len(list(scorer.save())) <= 1003


def test_hosts_beyond_the_limit_are_counted_and_not_scored():
    scorer = Scorer(Config(), max_hosts=2)
    result = push(scorer, Samples.of((MONDAY + n, host, {"cpu": 1.0}) for n in range(10) for host in "abc"))
    assert [status.name for status in scorer.hosts()] == ["a", "b"]
    assert result.dropped == {"too_many_hosts": 8}


def test_a_host_that_keeps_inventing_metrics_stays_within_the_limit():
    rows = [(MONDAY + n, "a", {f"m{n}_{k}": 1.0 for k in range(100)}) for n in range(8)]
    result = push(Scorer(Config()), Samples.of(rows))
    assert max(len(trace.metrics) for trace in result.traces) == MAX_METRICS
    assert np.concatenate([trace.row for trace in result.traces]).tolist() == list(range(2, 8))
    assert result.dropped["too_many_metrics"] > 0


@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize("count", [MAX_METRICS - 1, MAX_METRICS])
def test_metrics_that_have_been_missing_for_a_week_give_up_their_places(count, ignored):
    """The old ones stop after hour 5, all but one that is merely rare."""
    old, new = {f"old_{n}": 1.0 for n in range(count - 1)}, {"new_1": 1.0, "new_2": 1.0}
    samples = Samples.of(
        (MONDAY + hour * HOUR, "a", (old if hour <= 5 else new) | ({"rare": 1.0} if hour % 50 == 3 else {}))
        for hour in range(200)
    )
    config = configured(metrics={"old_*": {"ignore": ignored}})
    for size in (200, 9):
        engine = Engine(config)
        traces = [
            trace for at in range(0, 200, size) for trace in engine.push(samples.take(slice(at, at + size))).traces
        ]
        assert traces[-1].metrics == ("new_1", "new_2", "rare")
        assert min(trace.time[0] for trace in traces if "new_2" in trace.metrics) == MONDAY + 7 * DAY + 6 * HOUR


def test_saved_fields_load_by_name():
    """As if an older release had kept its fields in another order, and one more."""
    host = Host(days=2).spike(DAY, HOUR)
    host.columns["bytes_total"] = host.columns.pop("traffic").cumsum()
    original, restored = Scorer(Config()), Scorer(Config())
    push(original, between(host.samples(), 0, DAY + 5 * MINUTE))
    restored.load(
        state._replace(facts=reordered(state.facts), arrays=reordered(state.arrays)) for state in original.save()
    )
    expected, result = (push(each, between(host.samples(), DAY + 5 * MINUTE)) for each in (original, restored))
    assert result.events == expected.events != []
    np.testing.assert_array_equal(result.traces[0].score, expected.traces[0].score)


def reordered(saved):
    if isinstance(saved, dict):
        return {key: reordered(value) for key, value in reversed(saved.items())}
    if not isinstance(saved, np.ndarray) or not saved.dtype.names:
        return saved
    other = np.ones(saved.shape, [("gone", "f8"), *((name, saved.dtype[name]) for name in reversed(saved.dtype.names))])
    for name in saved.dtype.names:
        other[name] = saved[name]
    return other


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_version_1_snapshot_keeps_its_habits_in_any_timezone(zone):
    host, scorer, fresh = Host(days=4), Scorer(Config(timezone=zone)), Scorer(Config(timezone=zone))
    scorer.load(snapshot.read(Path(__file__).with_name("version-1.snapshot")))
    push(fresh, between(host.samples(), 0, 3 * DAY + 5 * MINUTE))
    rest = between(host.samples(), 3 * DAY + 5 * MINUTE)
    loaded, learned = (push(each, rest).traces[0] for each in (scorer, fresh))
    traffic = loaded.metrics.index("traffic")
    np.testing.assert_allclose(loaded.expected[200:, traffic], learned.expected[200:, traffic], rtol=0.1)
