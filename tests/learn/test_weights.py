"""Fitting the weights: the recording against the engine that it stands in for, and `tune` on top of it."""

from functools import cache

import numpy as np
import pytest
import yaml
from sklearn.metrics import average_precision_score

from monitor import files
from monitor.config import Config
from monitor.config.detection import Detection, Weights
from monitor.demo.simulation import MONDAY, Simulation
from monitor.learn import measures, tuning
from monitor.learn.weights import Recording, as_array, fit
from tests.learn.helpers import answer, frame, run, saved
from tests.support import write_config

HOSTS, TICKS, STEP, FIRST = 20, 2200, 300, 1200
FLEET = Simulation(HOSTS, 4, interval=STEP)
# Without LOF and the autoencoder, which would page for jitter by themselves at any weight above 0.
START = Weights(jump=0.9, correlation=0.1, record=0.02, drift=0.05, unrest=1.2, lof=0, autoencoder=0)


@pytest.fixture(scope="module")
def table():
    """These users care about a spike and not about jitter, which scores higher: no threshold helps."""
    table = frame(FLEET, TICKS).astype({"label": "Int64"})
    tick, host = (table.timestamp - MONDAY) // STEP, table.host.map(FLEET.hosts.index)
    for number, start in enumerate(range(FIRST + 20, TICKS - 50, 12)):
        metric, spike = ("traffic", "metric_4")[number // HOSTS % 2], (number + number // HOSTS) % 2
        chosen = (host == number % HOSTS) & tick.between(start, start + (0 if spike else 15))
        table.loc[chosen, metric] *= 4 if spike else 1 + 0.4 * (-1) ** tick[chosen]
        table.loc[chosen, "label"] = spike
    table.loc[tick < FIRST, "label"] = None
    return table


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    return saved(table, tmp_path_factory.mktemp("labelled") / "fleet.csv")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp("config"), detection={"weights": START.model_dump()})


@pytest.fixture(scope="module")
def tuned(path, config):
    return answer("tune", path, "--config", config)


@pytest.fixture(scope="module")
def replay(path):
    batches = list(files.read([path], Config()))

    @cache
    def replay(weights, threshold=1):
        return tuning.run(batches, Config(detection=Detection(weights=weights, threshold=threshold)), detailed=True)

    return replay


@pytest.fixture
def whole(monkeypatch):
    """Recordings keep every labelled row."""
    monkeypatch.setattr("monitor.learn.weights.THINNING", 1)


def labelled(evaluation, column):
    return [host.rows[column][~np.isnan(host.rows["truth"])] for host in evaluation.hosts()]


@pytest.mark.parametrize("threshold", [1, 1.3])
def test_a_recording_gives_the_engines_scores_and_pages(replay, whole, threshold):
    evaluation = replay(START, threshold)
    recording = Recording(evaluation.hosts(), START, threshold)
    scores, engines = recording.scores(as_array(START)), np.concatenate(labelled(evaluation, "score")) / threshold

    np.testing.assert_array_equal(scores > 1, engines > 1)
    compared = (engines > 1) | (threshold == 1)  # below another threshold, the engine squeezes scores differently
    np.testing.assert_allclose(scores[compared], engines[compared], rtol=1e-5)
    pages = [host.at[host.matching.judged].tolist() for host in evaluation.hosts()]
    assert [rows.tolist() for rows in recording.pages(scores, 1)] == pages
    assert sum(map(len, pages)) > 10
    assert recording.incidents == evaluation.measures()["incidents"]


def test_a_recording_of_all_detectors_lacks_only_what_one_finds_alone(replay, whole):
    evaluation = replay(Weights())
    scores = Recording(evaluation.hosts(), Weights()).scores(as_array(Weights()))
    engines = np.concatenate(labelled(evaluation, "score"))
    differs = ~np.isclose(scores, engines, rtol=1e-5)
    assert differs.mean() < 0.02
    assert (scores[differs] < engines[differs]).all()


def test_a_recording_foretells_the_replay_of_other_weights(replay):
    other = START.model_copy(update={"jump": 0.9, "unrest": 0.2})
    recording = Recording(replay(START).hosts(), START)
    foretold = [recording.page_f1(recording.scores(as_array(each))) for each in (START, other)]
    assert foretold == pytest.approx([replay(each).measures()["page_f1"] for each in (START, other)], abs=0.05)
    assert foretold[1] > foretold[0] + 0.15


def test_a_recordings_page_f1_is_that_of_its_pages(replay, monkeypatch):
    monkeypatch.setattr("monitor.learn.weights.THRESHOLDS", (1,))
    recording = Recording(replay(START).hosts(), START)
    scores = recording.scores(1.5 * as_array(START))
    pages = recording.pages(scores, 1)
    caught = sum(each.useful.sum() for each in map(measures.match, recording.truths, pages, strict=True))
    assert recording.page_f1(scores) == pytest.approx(2 * caught / (recording.incidents + sum(map(len, pages))))


@pytest.mark.parametrize("thinning", [1, 50])
def test_a_recordings_auc_pr_is_scikit_learns(replay, monkeypatch, thinning):
    monkeypatch.setattr("monitor.learn.weights.THINNING", thinning)
    recording = Recording((evaluation := replay(START)).hosts(), START)
    truths, engines = labelled(evaluation, "truth"), labelled(evaluation, "score")
    # Scores that share a bin are tied, which costs a little. Rounded ones tie alike for both.
    for decimals, error in (1, 1e-6), (9, 0.03):
        rounded = [each.round(decimals) for each in engines]
        expected = np.mean(list(map(average_precision_score, truths, rounded, strict=True)))
        assert 0.1 < expected < 0.9
        assert recording.auc_pr(recording.scores(as_array(START)).round(decimals)) == pytest.approx(expected, abs=error)


def test_the_fit_weighs_worth_against_caution_within_its_reach():
    def worth(weights):  # the best is at a logarithm of 1 / (2 * caution)
        return np.log(weights[0])

    assert as_array(fit(worth, START, caution=1)) == pytest.approx(as_array(START) * np.exp([0.5, *[0] * 6]), rel=0.1)
    assert fit(worth, START, caution=0.1, reach=3).jump == pytest.approx(3 * START.jump, rel=0.05)


def test_a_handful_of_labels_moves_the_weights_less(replay):
    def furthest(hosts):
        return max(
            abs(np.log(new / old))
            for (_, new), (_, old) in zip(tuning.adapt(hosts, START, 1), START, strict=True)
            if old
        )

    hosts = list(replay(START).hosts())
    assert furthest(hosts[:1]) < np.log(1.5) < furthest(hosts)


def test_tuning_finds_the_weights_that_no_threshold_replaces(tuned, replay):
    configured, fitted = tuned["fit"]["configured"], tuned["fit"]["fitted"]
    assert (configured["weights"], fitted["weights"]) == (START.model_dump(), tuned["weights"])
    assert tuned["weights"]["unrest"] / tuned["weights"]["jump"] < 0.7 * START.unrest / START.jump
    assert fitted["validation"]["page_f1"] > max(each["page_f1"] for each in tuned["validation"]) + 0.1
    assert fitted["held_aside"]["page_f1"] > configured["held_aside"]["page_f1"] + 0.1
    assert tuned["held_aside"]["tuned"] == fitted["held_aside"]

    evaluation = replay(Weights(**tuned["weights"]), tuned["threshold"])
    later = {host: (cut, np.inf) for host, cut in evaluation.cuts(0.6).items()}
    assert evaluation.measures(later) == pytest.approx(fitted["held_aside"])


def test_the_labels_held_aside_have_no_say_in_the_printed_settings(tuned, table, config, tmp_path):
    later = table.timestamp >= MONDAY + (FIRST + 0.6 * (TICKS - FIRST)) * STEP
    flipped = saved(table.assign(label=table.label.mask(later, 1 - table.label)), tmp_path / "flipped.csv")
    report, settings = run("tune", flipped, "--config", config).split("For config.yaml:")
    assert yaml.safe_load(settings) == {"detection": {key: tuned[key] for key in ("threshold", "weights")}}
    assert "fitted weights <" in report


@pytest.fixture(scope="module")
def small(table, tmp_path_factory):
    return saved(table[table.host == FLEET.hosts[0]], tmp_path_factory.mktemp("small") / "fleet.csv")


def test_weights_that_the_replay_finds_no_better_are_not_taken(small, config, monkeypatch):
    deaf = Weights(**{name: weight / 100 for name, weight in START})
    monkeypatch.setattr(tuning, "adapt", lambda *_: deaf)
    tuned = answer("tune", small, "--config", config)
    assert (tuned["weights"], tuned["fit"]["fitted"]["weights"]) == (START.model_dump(), deaf.model_dump())
    assert tuned["held_aside"]["tuned"] == tuned["fit"]["configured"]["held_aside"]
    assert "the configured ones stay" in run("tune", small, "--config", config)


@pytest.mark.parametrize(
    ("option", "preset"), [("--measure=f1", "default"), ("--pages-per-day=9", "default"), ("--json", "textbook")]
)
def test_other_goals_and_presets_leave_the_weights(small, tmp_path, option, preset):
    config = write_config(tmp_path, detection={"preset": preset, "weights": START.model_dump()})
    tuned = answer("tune", small, "--config", config, option)
    assert (tuned["weights"], tuned["fit"]) == (START.model_dump(), None)
