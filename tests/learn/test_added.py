"""Detectors that the configuration adds: in the engine, in `replay` and `evaluate`, and in the daemon."""

import json

import numpy as np
import pandas as pd
import pytest
from river import anomaly

from monitor.config import Config
from monitor.demo import Fault, Simulation
from monitor.engine.pipeline import Engine
from monitor.errors import UserError
from tests.daemon.rig import Rig, by_host, lines
from tests.learn.helpers import answer, frame, run, saved
from tests.support import write_config

TICKS, STEP = 1000, 300
FLEET = Simulation(2, interval=STEP, faults=[Fault("runaway", 0, 800, 15), Fault("drop", 1, 900, 15)])
FITTED = "autoencoder", "dagmm", "svm", "vae", "vr-lof"
PLUGINS = {
    "rivers": {"use": "river.anomaly.StandardAbsoluteDeviation", "target": "cpu"},
    "mine": {"use": f"{__name__}.Busy", "scale": False},
}
ADDED = "gaussian", "multivariate_gaussian", *PLUGINS, *(f"{method}.model" for method in FITTED)


class Busy:
    """A user's class."""

    def __init__(self, usual=60):
        self.usual = usual

    def score_one(self, x):
        return max(x["cpu"] - self.usual, 0) ** 2 + x["cpu"]

    def learn_one(self, x):
        pass


class Broken(Busy):
    def score_one(self, x):
        raise RuntimeError("oops")


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    """Everything switched on. The models are fitted on other days of the same hosts, whose faults have names."""
    folder, kinds = tmp_path_factory.mktemp("models"), ("runaway", "drop")
    faults = [Fault(kinds[number // 2 % 2], number % 2, 400 + 70 * number, 12) for number in range(8)]
    past = frame(Simulation(2, interval=STEP, faults=faults), TICKS)
    past["label"] = np.where(past.label == 0, "normal", np.where(past.cpu > 90, "overload", "outage"))
    path, section = saved(past, folder / "past.csv"), {"gaussian": True, "multivariate_gaussian": True}
    section |= {"plugins": PLUGINS, "models": [str(folder / f"{method}.model") for method in (*FITTED, "cnn-lstm")]}
    config = write_config(folder, detectors=section)  # it names the models before they exist
    for method in *FITTED, "cnn-lstm":
        run(
            "fit",
            path,
            "--config",
            config,
            "--method",
            method,
            "-o",
            folder / f"{method}.model",
            *["--set=steps=60"] * (method != "svm"),
        )
    return section


def configured(**detectors):
    return Config.model_validate({"detectors": detectors})


def parts(engine, *cuts):
    """Each detector's scores, by tick and host."""
    tables = []
    for samples in map(FLEET.samples, cuts, cuts[1:], strict=False):
        for trace in engine.push(samples).traces:
            index = pd.MultiIndex.from_arrays([(trace.time - FLEET.start) // STEP, np.array(trace.hosts)[trace.host]])
            tables.append(pd.DataFrame(trace.detector_scores, index, trace.detectors))
    return pd.concat(tables).sort_index()


def test_each_sees_the_fault_in_replay_and_the_classifier_names_it(section, tmp_path):
    path, config = (
        saved(table := frame(FLEET, TICKS), tmp_path / "fleet.csv"),
        write_config(tmp_path, detectors=section),
    )
    run("replay", path, "--config", config, "--scores", tmp_path / "scores.csv", "--alerts", tmp_path / "alerts")

    scores = pd.read_csv(tmp_path / "scores.csv")
    for name in ADDED:
        assert scores[name][table.cpu > 90].median() > scores[name][table.label == 0].quantile(0.9), name
    events = map(json.loads, (tmp_path / "alerts").read_text().splitlines())
    named = {(each["host"], each["fault"]) for each in events if each["event"] == "opened"}
    assert named >= {(FLEET.hosts[0], "overload"), (FLEET.hosts[1], "outage")}
    assert answer("evaluate", path, "--config", config)["results"][0]["measures"]["caught"] == 2


def test_the_daemon_gives_replays_events(section, broker, tmp_path):
    with Rig(broker, tmp_path, kafka={"partitions": 1}, detectors=section) as rig:
        rig.publish(lines(samples := FLEET.samples(0, TICKS)))
        with rig.running():
            events = rig.drain()
        assert by_host(events) == by_host(rig.replayed(samples))
    assert {event.fault for event in events} >= {"overload", "outage"}


def test_scores_depend_neither_on_cuts_nor_on_a_restart_except_a_plugins(section):
    config = configured(**section)
    whole = parts(Engine(config), 0, TICKS)
    pd.testing.assert_frame_equal(parts(Engine(config), 0, 7, 200, 201, 333, 801, TICKS), whole, check_exact=True)

    first, second = Engine(config), Engine(config)
    parts(first, 0, 777)
    states = list(first.scorer.save())
    assert second.scorer.load(states) == []
    assert not [name for state in states for name in state.arrays if "dagmm" in name]
    later, exact = parts(second, 777, 815), [name for name in ADDED if name != "rivers"]
    pd.testing.assert_frame_equal(later[exact], whole.loc[777:814, exact], check_exact=True)
    assert later.rivers.notna().all()


def test_an_added_detector_alone_can_page():
    def pages(**detectors):
        config = Config.model_validate({"detectors": detectors, "detection": {"threshold": 1000}})
        events = Engine(config).push(samples).events
        return [event.host for event in events if event.event == "opened" and event.severity != "info"]

    # Saturation and lost traffic would page at any threshold.
    samples = Simulation(2, interval=STEP, faults=[Fault("surge", 0, 800, 15)]).samples(0, TICKS)
    samples.values[samples.truth == 1] = 80, 50, 1e9
    assert pages() == []
    assert pages(plugins={"mine": PLUGINS["mine"] | {"threshold": 0.1}}) == [FLEET.hosts[0]]


RIVERS = [name for name in anomaly.__all__ if not name.endswith("Filter")]


@pytest.mark.parametrize("name", RIVERS)
def test_any_of_rivers_detectors_plugs_in(name, caplog):
    kind = getattr(anomaly, name)
    plugin = {"use": f"river.anomaly.{name}", "target": "cpu" if "y" in kind.score_one.__annotations__ else None}
    plugin["settings"] = {"LocalOutlierFactor": {"n_neighbors": 2}, "LODA": {"n_random_cuts": 5}}.get(name, {})
    scores = parts(Engine(configured(plugins={"it": plugin})), 0, 340).it
    assert scores.loc[330:].notna().all()
    assert "plug-in" not in caplog.text


def test_a_plugin_that_raises_stops_nothing(caplog):
    scores = parts(Engine(configured(plugins={"bad": {"use": f"{__name__}.Broken"}})), 0, 400)
    pd.testing.assert_frame_equal(scores.drop(columns="bad"), parts(Engine(Config()), 0, 400))
    assert caplog.text.count("RuntimeError('oops')") == len(FLEET.hosts)


@pytest.mark.parametrize(
    ("detectors", "reason"),
    [
        ({"plugins": {"it": {"use": "river.anomaly.Nothing"}}}, "cannot use river.anomaly.Nothing"),
        ({"plugins": {"it": {"use": "river.anomaly.HalfSpaceTrees", "settings": {"hight": 3}}}}, "hight"),
        ({"plugins": {"it": {"use": "river.anomaly.GaussianScorer"}}}, "name a metric as its `target`"),
        ({"plugins": {"lof": PLUGINS["rivers"]}}, "different names"),
        ({"models": ["absent.model"]}, "cannot read absent.model"),
        ({"models": [__file__]}, "not a whole model"),
    ],
)
def test_a_mistake_is_named(detectors, reason):
    with pytest.raises(UserError, match=reason):
        parts(Engine(configured(**detectors)), 0, 10)
