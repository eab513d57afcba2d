"""The kernels, against a slow twin that is written from docs/formulas.md."""

import re
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from monitor.config import Config
from monitor.engine.model import step
from monitor.engine.model.episodes import ANOMALY, NEW_NORMAL, TREND
from monitor.engine.pipeline import Engine
from tests.engine.stories import DAY, HOUR, MINUTE, Host
from tests.engine.twin import Decisions, Twin, limited

# With no weights only the band check opens anomalies, so that its events are not hidden in the score's.
UNSCORED = {name: 0 for name, _ in Config().detection.weights}


def scale(host, metric, start, length, factor):
    host.columns[metric][host.during(start, length)] *= factor
    return host


def settings(window=48, **detection):
    """A small window is quick, and soon full."""
    return Config.model_validate({"detection": detection, "detectors": {"lof": {"window": window}}})


def three_weeks():
    host = Host(days=23, step=15 * MINUTE, seed=1)
    for day in range(23):
        host.add("cpu", day * DAY + 2 * HOUR, HOUR, 35)
    for week in range(4):
        scale(host, "traffic", week * 7 * DAY + DAY + 20 * HOUR, 2 * HOUR, 4)
    host.set("cpu", 10 * DAY + 11 * HOUR, HOUR, 90).set("memory", 12 * DAY, 5 * HOUR, np.nan)
    scale(host, "traffic", 6 * DAY + 8 * HOUR, np.inf, 2.5)
    scale(host, "traffic", 17 * DAY + 14 * HOUR, 2 * HOUR, 0.02)
    scale(host, "traffic", 19 * DAY + 9 * HOUR, 2 * HOUR, 0.4)
    return host.keep(~host.during(5 * DAY + 3 * HOUR, 7 * HOUR))


def dirty():
    host, rng = Host(days=5, step=5 * MINUTE, seed=2, metrics=4), np.random.default_rng(2)
    for column in host.columns.values():
        column[host.during(HOUR) & (rng.random(len(column)) < 0.04)] = np.nan
    host.set("metric_4", 5 * HOUR, 5 * HOUR, np.nan).set("cpu", DAY, 5 * MINUTE, 900).set(
        "traffic", 2 * DAY, 5 * MINUTE, 1e13
    )
    host.set("cpu", 3 * DAY + 12 * HOUR, HOUR, 85).add("memory", 4 * DAY + 3 * HOUR, HOUR, -25)
    scale(host, "traffic", DAY + 15 * HOUR, HOUR, 0.03)
    scale(host, "metric_4", 4 * DAY + 9 * HOUR, 2 * HOUR, 8)
    return host.keep(~host.during(2 * DAY + 20 * HOUR, 2 * HOUR))


def fast():
    host = Host(days=1.15, step=30, seed=3, metrics=2).set("cpu", 6 * HOUR, 5 * MINUTE, 90)
    return host.set("cpu", DAY + 2 * HOUR, 20 * MINUTE, 85)


def changed():
    host = scale(Host(days=9, step=10 * MINUTE, seed=4), "traffic", 4 * DAY + 8 * HOUR, 3 * DAY, 3)
    return host.add("memory", 5 * DAY, np.inf, 25).set("cpu", 2 * DAY, 10 * HOUR, 99)


def often_falling():
    host = Host(days=14, step=15 * MINUTE, seed=5)
    for day, hour in (4, 6), (5, 10), (6, 14), (7, 18), (9, 14), (11, 18):
        scale(host, "traffic", day * DAY + hour * HOUR, HOUR, 0.3)
    return host


def job_before_midnight():
    host = Host(days=6, step=15 * MINUTE, seed=6)
    for day in range(6):
        scale(host, "traffic", day * DAY + 23.75 * HOUR, 15 * MINUTE, 20)
    scale(host, "traffic", 4 * DAY + 12 * HOUR, 2 * HOUR, 3)  # far less than the job
    return scale(host, "traffic", 5 * DAY + 6 * HOUR, 2 * HOUR, 40)


STORIES = {
    "three weeks": (three_weeks, {}),
    "dirty": (dirty, {"threshold": 1.3, "metrics": {"memory": {"direction": "up"}}}),
    "fast": (fast, {"threshold": 0.8}),
    "changed": (changed, {}),
}


def run(host, config):
    """The engine's trace and events, and the twin that is told its decisions."""
    decided, kernel = [], step.run

    def row_by_row(model, work, buffer, slots, at, stop):
        while at[0] < stop[0] and not model.hosts["news"][slots[0]]:
            kernel(model, work, buffer, slots, at, at + 1)
            decided.append(decisions_in(model, slots[0], buffer.time[at[0] - 1], config.detection.accept_after))

    with patch.object(step, "run", row_by_row):
        result = Engine(config).push(host.samples())
    (trace,) = result.traces
    columns = {name: host.columns[name][2:] for name in trace.metrics}  # a host gets its model at its third sample
    decisions = Decisions(*map(np.array, zip(*decided, strict=True)))
    return trace, result.events, Twin(host.time[2:], columns, config, decisions)


def decisions_in(model, slot, time, accept_after):
    host, episodes = model.hosts[slot], model.episodes[slot]
    anomalies = episodes[:, ANOMALY]
    is_open, began = anomalies["check"] > 0, np.array([anomalies["unacceptable"], episodes["started"][:, TREND]])
    return Decisions(
        anomaly=anomalies["started"] * is_open,
        back=is_open & (anomalies["last_raised"] < time),
        held=is_open & (anomalies["unacceptable"] == time) & (time - anomalies["started"] > accept_after),
        accepted=np.max((time - began) * (episodes["notice"][:, [ANOMALY, TREND]] == NEW_NORMAL).T, axis=0),
        unaccepted=is_open & (time - anomalies["unacceptable"] < accept_after),
        raised=bool(host["raised_since"] or host["odd_since"]),
        nets=model.nets.weights[slot].copy(),
    )


@cache
def scored(story):
    make, detection = STORIES[story]
    return run(make(), settings(**detection))


@pytest.mark.parametrize("story", STORIES)
def test_the_usual_range(story):
    trace, _, twin = scored(story)
    for column in "expected", "low", "high":
        np.testing.assert_allclose(getattr(trace, column), getattr(twin, column), rtol=1e-5, err_msg=column)
    np.testing.assert_allclose(trace.ceiling, twin.ceiling, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("story", STORIES)
def test_the_detectors_and_the_score(story):
    trace, _, twin = scored(story)
    scores, score = twin.score()
    for name, column in zip(trace.detectors, trace.detector_scores.T, strict=True):
        assert np.nanmax(column) > 0
        np.testing.assert_allclose(column, scores[name], rtol=1e-3, atol=1e-4, err_msg=name)
    assert np.nanmax(score) > trace.threshold
    np.testing.assert_allclose(trace.score, score, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("story", STORIES)
def test_the_expected_value_is_in_the_usual_range(story):
    trace, _, _ = scored(story)
    assert not np.any((trace.expected < trace.low) | (trace.expected > trace.high))


@pytest.mark.parametrize("make", [dirty, changed, often_falling, job_before_midnight])
def test_the_band_check_opens_an_incident_when_it_first_fires(make):
    trace, events, twin = run(make(), settings(weights=UNSCORED))
    found = [
        (event.time.timestamp(), event.metrics[0].name, event.started_at.timestamp(), event.severity == "critical")
        for event in events
        if event.check == "band" and event.event == "opened"
    ]
    anomalies = dict(zip(trace.metrics, twin.decisions.anomaly.T, strict=True))
    news = [each for each in twin.firings if not anomalies[each.metric][trace.time < each.time][-1]]
    assert found
    assert found == news


def test_the_worked_example():
    example = (Path(__file__).parents[2] / "docs/formulas.md").read_text().partition("## Example")[2]
    terms = {"tanh": np.tanh}
    for name, formula, stated in re.findall(r"^(\w+) +=(.+)= (.+)$", example, re.MULTILINE):
        terms[name] = eval(formula, terms)
        assert round(terms[name], 3) == float(stated), name
    assert terms["score"] == limited(terms["total"], terms["outside"], threshold=1)
