from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import snapshot
from monitor.config import Config
from monitor.demo import Simulation
from monitor.engine.pipeline import Engine
from monitor.engine.results import Verdict
from monitor.web import views
from monitor.web.history import History
from monitor.web.status import LEAST_ROWS, StatusCache
from tests.incidents import START, incident
from tests.web.support import status, trace


def view(history, host="a"):
    return views.chart_view(history.chart(host))


@settings(max_examples=25)
@given(st.integers(1, 30_000), st.integers(1, 6), st.integers(0, 2**32))
def test_each_row_holds_the_extremes_of_exactly_its_samples(length, cuts, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 100, (length, 3)).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    verdicts = np.where(rng.random(length) < 0.002, Verdict.INCIDENT, Verdict.NORMAL)
    history = History(48)
    for ticks in np.split(np.arange(length), np.sort(rng.integers(0, length, cuts))):
        history.record(trace(["a"], ticks, values[ticks], verdict=verdicts[ticks]))

    chart = view(history)
    first = ((np.array(chart["time"]) - START) / 60).astype(int)
    assert first[0] == 0
    assert np.diff(first, append=length).tolist() == chart["count"]
    assert chart["span"] == [60 * (count - 1) for count in chart["count"]]
    assert chart["verdict"] == np.maximum.reduceat(verdicts, first).tolist()
    np.testing.assert_array_equal(chart["score"], np.fmax.reduceat(values[:, 0], first))
    for column, metric in zip(values.T, chart["metrics"], strict=True):
        np.testing.assert_array_equal(metric["min"], np.fmin.reduceat(column, first))
        np.testing.assert_array_equal(metric["max"], np.fmax.reduceat(column, first))


def test_a_large_fleet_costs_about_13_kb_a_host_however_long_it_runs():
    hosts, history = [f"host-{n}" for n in range(1200)], History(LEAST_ROWS)
    detectors = Engine(Config()).push(Simulation(1).samples(0, 5)).traces[0].detectors
    for first in range(0, 1200, 100):
        parts = np.zeros((100 * len(hosts), len(detectors)))
        history.record(replace(trace(hosts, range(first, first + 100)), detectors=detectors, detector_scores=parts))
    assert history.nbytes / len(hosts) < 14_000
    assert sum(view(history, "host-999")["count"]) == 1200


def test_the_present_and_the_start_of_an_old_incident_stay_sharp_as_the_fleet_grows():
    verdicts, history = np.full(20_000, Verdict.NORMAL), History(LEAST_ROWS)
    verdicts[5000:5100] = Verdict.INCIDENT
    history.record(trace(["a"], range(20_000), verdict=verdicts))
    history.record(trace([f"host-{n}" for n in range(2000)], [20_000]))
    chart = view(history)
    counts = dict(zip(chart["time"], chart["count"], strict=True))
    assert len(counts) <= LEAST_ROWS
    assert all(counts[START + 60 * tick] == 1 for tick in [*range(4998, 5003), *range(19_950, 20_000)])


def test_samples_that_are_scored_again_after_a_recovery_are_kept_once():
    history = History(48)
    history.record(trace(["a"], range(10)))
    history.record(trace(["a"], range(5, 12)))
    assert view(history)["time"] == [START + 60 * tick for tick in range(12)]


def test_a_host_that_gains_a_metric_keeps_its_history():
    history = History(48)
    history.record(trace(["a"], [0], [[1, 2]], ("cpu", "memory")))
    history.record(trace(["a"], [1], [[3, 4, 5]], ("disk", "memory", "cpu")))
    disk, memory, cpu = (metric["max"] for metric in view(history)["metrics"])
    assert (memory, cpu) == ([2, 4], [1, 5])
    np.testing.assert_array_equal(disk, [np.nan, 3])


def test_a_host_that_left_gives_its_room_but_not_its_rows_to_the_next():
    cache = StatusCache()
    cache.record([trace(["old", "stays"], range(5))])
    cache.set_hosts([status("stays")])
    cache.record([trace(["new"], [2])])
    assert cache.chart("old") is None
    assert len(cache.chart("new").time) == 1
    assert len(cache.chart("stays").time) == 5


def test_small_moves_of_a_large_value_and_tiny_values_survive_rounding():
    history = History(48)
    history.record(trace(["a"], range(2), [[1, 1_000_001, 2e-9], [1e300, 1_000_002, 3e-9]]))
    absurd, large, _ = view(history)["metrics"]
    assert absurd["max"] == [1, np.inf]
    assert large["max"] == [1_000_001, 1_000_002]
    np.testing.assert_allclose(view(history)["metrics"][2]["max"], [2e-9, 3e-9], rtol=1e-3)


def test_a_host_whose_clock_is_corrected_goes_on_being_charted():
    history = History(48)
    history.record(trace(["a"], [0, 1, 9999, 2, 3]))
    assert view(history)["time"] == [START + 60 * tick for tick in range(4)]


def crowded():
    """A cache in which each host has its fewest rows."""
    cache = StatusCache()
    cache.record([trace([f"host-{n}" for n in range(2000)], [0])])
    return cache


@pytest.mark.parametrize("batch", [50, 40_000])
@pytest.mark.parametrize("kind", ["anomaly", "trend", "silence"])
def test_an_incident_keeps_a_sharp_chart_for_weeks_through_a_restart_and_its_hosts_end(batch, kind):
    values, cache = np.random.default_rng(0).random((40_000, 3), np.float32), crowded()
    events = incident("a", 60 * 5000, 60 * 5040, kind)
    for first in range(0, len(values), batch):
        own = [event for event in events if 0 <= event.time.timestamp() - START - 60 * first < 60 * batch]
        cache.record([trace(["a"], range(first, first + batch), values[first : first + batch])], own)
    restarted = crowded()
    assert not list(restarted.restore(snapshot.decode(snapshot.encode(cache.save(lambda host: host == "a")))))
    np.testing.assert_array_equal(restarted.chart("a").cells, cache.chart("a").cells)
    assert restarted.chart("a", events[0].id).last[-1] == START + 60 * 39_999

    restarted.set_hosts([])
    restarted.clock = START + 60 * 40_000
    chart = restarted.chart("a", events[0].id)
    assert chart.time[-100:].tolist() == [START + 60 * tick for tick in range(4941, 5041)]
    np.testing.assert_array_equal(chart.cells_for(["memory"], [])[-100:, -3], values[4941:5041, 1])
    assert [each.reason for each in restarted.expired()] == ["recovered"]


def test_an_incidents_chart_goes_thirty_days_after_its_end_and_an_open_ones_stays():
    cache, start = StatusCache(), 1_600_000_000
    days = {"old": (0, 1), "recent": (0, 2), "open": (0, None), "new": (31.5, None)}
    for host, (opened, resolved) in days.items():
        cache.record([], incident(host, 86400 * opened, resolved and 86400 * resolved, start=start))
    cache.clock = start + 86400 * 32
    assert [each.host for each in cache.incidents()] == ["recent", "open", "new"]


def test_an_archived_incident_is_told_as_it_was_published():
    cache, found = StatusCache(), incident("pod", 0, 600)
    cache.record([], found)
    assert not cache.incidents(), "its group has yet to judge it"
    cache.note(incident("pod", 0, 600, severity="info"))
    later = StatusCache()
    later.clock = START + 8 * 86400
    assert not list(later.restore(cache.save()))
    assert [each.severity for each in later.incidents()] == ["info"]


def test_the_incidents_of_a_group_and_of_an_odd_one_out_keep_their_charts_too():
    cache, later = StatusCache(), StatusCache()
    events = incident(None, 6000, 6600, "fleet", group="a") + incident("a", 6000, 6600, check="peers")
    cache.record([trace(["a"], range(150))])
    cache.groups.record(trace(["a"], range(150)))
    cache.note(events * 2)
    assert not [*later.restore(cache.save()), *later.groups.restore(cache.groups.save())]
    later.show([])
    later.groups.show([])
    for chart in (later.groups.chart("a", events[0].id), later.chart("a", events[2].id)):
        assert chart.time.tolist() == [START + 60 * tick for tick in range(111)]
