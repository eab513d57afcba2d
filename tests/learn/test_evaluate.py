"""`evaluate` and `tune` on labelled streams, against what `replay` writes for the same file."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from monitor.demo.simulation import MONDAY, Fault, Simulation
from monitor.learn import tuning
from tests.learn.helpers import answer, frame, run, saved
from tests.support import write_config

TICKS, STEP = 2400, 300
FAULTS = [Fault("runaway", number % 2, 1000 + 200 * number, 12) for number in range(7)]
FLEET = Simulation(2, interval=STEP, faults=FAULTS)


def rows(table, host, start, length):
    return (table.host == FLEET.hosts[host]) & (table.timestamp - MONDAY).between(start * STEP, (start + length) * STEP)


@pytest.fixture(scope="module")
def table():
    """One fault has lost its label, one label has no fault, and the start has no labels."""
    table = frame(FLEET, TICKS).astype({"label": "Int64"})
    table.loc[rows(table, 1, 1200, 12), "label"] = 0
    table.loc[rows(table, 0, 1500, 5), "label"] = 1
    table.loc[table.timestamp < MONDAY + 900 * STEP, "label"] = None
    return table


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    return saved(table, tmp_path_factory.mktemp("labelled") / "fleet.csv")


def test_the_measures_are_those_of_replays_scores_and_events(table, path, tmp_path):
    run("replay", path, "--scores", tmp_path / "scores.csv", "--alerts", tmp_path / "alerts")
    known = table.label.notna()
    scored = pd.read_csv(tmp_path / "scores.csv")[known].assign(label=table.label[known].astype(int))
    events = map(json.loads, (tmp_path / "alerts").read_text().splitlines())
    times = [pd.Timestamp(each["time"]).timestamp() for each in events if each["event"] == "opened" and each["host"]]
    pages = sum(time >= MONDAY + 900 * STEP for time in times)

    found = answer("evaluate", path)["results"][0]["measures"]

    for name in "precision", "recall", "f1", "accuracy":
        expected = getattr(metrics, f"{name}_score")(scored.label, scored.verdict == "incident")
        assert found[name] == pytest.approx(expected)
    for name, area in ("roc_auc", metrics.roc_auc_score), ("auc_pr", metrics.average_precision_score):
        expected = np.mean([area(own.label, own.score) for _, own in scored.groupby("host")])
        assert found[name] == pytest.approx(expected, abs=1e-3)
    assert (found["incidents"], found["caught"], found["pages"]) == (7, 6, pages)
    assert found["page_f1"] == pytest.approx(12 / (7 + pages))
    assert found["false_pages_per_host_day"] == pytest.approx((pages - 6) / (known.sum() * STEP / 86400))
    assert 0 <= found["delay"] <= 3 * STEP


def test_the_missed_incident_and_the_false_page_are_listed_with_their_metrics(path):
    (result,) = answer("evaluate", path)["results"]
    (missed,) = result["missed"]
    assert (missed["host"], pd.Timestamp(missed["start"]).timestamp()) == (FLEET.hosts[0], MONDAY + 1500 * STEP)
    assert {each["name"] for each in missed["metrics"]} <= set(FLEET.metrics)
    assert (FLEET.hosts[1], "cpu") in [
        (each["event"]["host"], each["event"]["metrics"][0]["name"]) for each in result["false_pages"]
    ]
    _, missed, false = run("evaluate", path).split("(UTC):")
    assert f"{FLEET.hosts[0]}  2026-01-10 05:00:00 for 0:25:00" in missed
    assert "cpu 9" in false


def test_two_configurations_are_compared(path, tmp_path):
    blind = write_config(tmp_path, detection={"metrics": {"cpu": {"ignore": True}}})
    first, second = answer("evaluate", path, "--compare", blind)["results"]
    assert first["measures"]["caught"] > second["measures"]["caught"]
    assert second == answer("evaluate", path, "--config", blind)["results"][0]


def test_files_that_cannot_be_measured_are_refused(table, tmp_path):
    unlabelled = saved(table.head(500).drop(columns="label"), tmp_path / "unlabelled.csv")
    assert "no row has a label" in run("evaluate", unlabelled, status=1)
    assert "--pages-per-day" in run("tune", unlabelled, status=1)
    assert "--model" in run("evaluate", saved(table[["cpu", "label"]], tmp_path / "plain.csv"), status=1)


def test_tuning_mends_a_deaf_threshold_without_the_labels_held_aside(table, tmp_path):
    # A runaway saturates, which pages at any threshold.
    surges = Simulation(2, interval=STEP, faults=[each._replace(kind="surge") for each in FAULTS])
    table = frame(surges, TICKS).assign(label=table.label)
    path = saved(table, tmp_path / "surges.csv")
    deaf = write_config(tmp_path, detection={"threshold": 12})
    tuned = answer("tune", path, "--config", deaf)
    best = max(each["page_f1"] for each in tuned["validation"])
    assert {each["threshold"]: each["page_f1"] for each in tuned["validation"]}[tuned["threshold"]] == best
    assert tuned["held_aside"]["tuned"]["caught"] > tuned["held_aside"]["configured"]["caught"], tuned
    assert tuned["held_aside"]["tuned"]["incidents"] == 3

    flipped = table.assign(label=table.label.where(table.timestamp < MONDAY + 1800 * STEP, 1 - table.label))
    again = answer("tune", saved(flipped, tmp_path / "flipped.csv"), "--config", deaf)
    assert (again["threshold"], again["validation"]) == (tuned["threshold"], tuned["validation"])
    assert again["held_aside"] != tuned["held_aside"]


def test_a_budget_of_pages_is_kept_and_needs_no_labels(table, tmp_path):
    unlabelled = saved(table.drop(columns="label"), tmp_path / "unlabelled.csv")
    tuned = answer("tune", unlabelled, "--pages-per-day=2")
    rates = {each["threshold"]: each["pages_per_host_day"] for each in tuned["validation"]}
    assert 0 < rates[tuned["threshold"]] * len(FLEET.hosts) <= 2
    assert f"threshold: {tuned['threshold']:g}" in run("tune", unlabelled, "--pages-per-day=2")


@pytest.mark.parametrize("peak", [-50, -6, 0, 14, 90])
def test_the_search_finds_a_peak_and_an_edge(peak):
    assert tuning.best_step(lambda step: -abs(step - peak)) == peak
    assert tuning.lowest_step(lambda step: step >= peak) == max(peak, -2 * tuning.OCTAVE)


def test_the_search_crosses_a_plain_where_nothing_pages():
    assert tuning.best_step(lambda step: math.exp(-abs(step + 44)) if step < -36 else 0) == -44


def test_a_tie_goes_to_the_configured_threshold_or_else_to_the_middle():
    assert tuning.best_step(lambda step: -4 <= step <= 16) == 0
    assert tuning.best_step(lambda step: 8 <= step <= 24) == 16
