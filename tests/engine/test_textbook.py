"""The plain method, against scikit-learn."""

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.engine.results import Verdict
from monitor.samples import Layout, Samples
from tests.engine.stories import DAY, HOUR, MONDAY, NOON, Host, configured, ending, events_of, pages

TEXTBOOK = configured(preset="textbook")


def test_the_factor_is_scikit_learns_over_the_latest_normal_points():
    values = np.random.default_rng(0).uniform(-1, 1, (700, 2))
    values[:4] = [[0, 0], [0, 0], [-1, -1], [1, 1]]  # so that the scale is known from the start
    values[500:503] = 5
    config = Config.model_validate(
        {
            "detection": {"preset": "textbook", "textbook": {"lof": 4, "error": 5}},
            "detectors": {"lof": {"window": 200, "neighbours": 8}},
        }
    )
    samples = Samples([Layout("a", ("x", "y"))], np.zeros(700, np.int64), MONDAY + np.arange(700.0), values)
    (trace,) = Engine(config).push(samples).traces
    assert trace.detectors == ("lof", "autoencoder")
    assert np.array_equal(trace.score, trace.detector_scores.max(axis=1), equal_nan=True)
    assert np.flatnonzero(trace.verdict == Verdict.RAISED).tolist() == [498, 499, 500]
    normal = trace.verdict != Verdict.RAISED
    for row in 400, 498, 520, 690:
        window = trace.value[:row][normal[:row]][-200:]
        oracle = -LocalOutlierFactor(8, novelty=True).fit(window).score_samples(trace.value[row : row + 1])
        assert np.isclose(4 * trace.detector_scores[row, 0], oracle[0], rtol=0.03)


def test_a_spike_pages_and_resolves():
    events = events_of(Host().spike(), config=TEXTBOOK)
    (page,) = pages(events, NOON, HOUR)
    assert (page.metrics[0].name, ending(events, page).reason) == ("cpu", "recovered")


def test_a_lasting_change_is_accepted_once():
    events = events_of(Host().add("memory", 5 * DAY, np.inf, 25), config=TEXTBOOK)
    (page,) = pages(events, 5 * DAY, 9 * HOUR)
    assert (page.metrics[0].name, ending(events, page).reason) == ("memory", "new_normal")
