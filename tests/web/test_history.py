from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config import Config
from monitor.demo import Simulation
from monitor.engine.pipeline import Engine
from monitor.engine.results import Verdict
from monitor.web import views
from monitor.web.history import History
from monitor.web.status import LEAST_ROWS, StatusCache
from tests.incidents import START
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
    assert chart["verdict"] == np.maximum.reduceat(verdicts, first).tolist()
    np.testing.assert_array_equal(chart["score"], np.fmax.reduceat(values[:, 0], first))
    for column, metric in zip(values.T, chart["metrics"], strict=True):
        np.testing.assert_array_equal(metric["min"], np.fmin.reduceat(column, first))
        np.testing.assert_array_equal(metric["max"], np.fmax.reduceat(column, first))


def test_a_large_fleet_costs_about_30_kb_a_host_however_long_it_runs():
    hosts, history = [f"host-{n}" for n in range(1000)], History(LEAST_ROWS)
    detectors = Engine(Config()).push(Simulation(1).samples(0, 5)).traces[0].detectors
    for first in range(0, 1200, 100):
        parts = np.zeros((100 * len(hosts), len(detectors)))
        history.record(replace(trace(hosts, range(first, first + 100)), detectors=detectors, detector_scores=parts))
    assert history.nbytes / len(hosts) < 31_000
    assert sum(view(history, "host-999")["count"]) == 1200


def test_the_present_and_the_start_of_an_old_incident_stay_sharp_as_the_fleet_grows():
    verdicts, history = np.full(20_000, Verdict.NORMAL), History(LEAST_ROWS)
    verdicts[5000:5100] = Verdict.INCIDENT
    history.record(trace(["a"], range(20_000), verdict=verdicts))
    history.record(trace([f"host-{n}" for n in range(1000)], [20_000]))
    chart = view(history)
    counts = dict(zip(chart["time"], chart["count"], strict=True))
    assert len(counts) <= LEAST_ROWS
    assert all(counts[START + 60 * tick] == 1 for tick in [*range(4990, 5010), *range(19_990, 20_000)])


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
