"""What every detector promises. A class that `detectors` exports is tested here without being named."""

import copy
import doctest
import importlib
import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from river import anomaly, preprocessing

import detectors
from detectors.trained import Trained

SMALL = {"steps": 20, "sample": 128}
KINDS = [getattr(detectors, name) for name in detectors.__all__ if name != "Detector"]
ONLINE = [kind for kind in KINDS if not issubclass(kind, Trained)]
WIDTH = 6


def make(kind, **settings):
    known = inspect.signature(kind).parameters
    wanted = SMALL | {"window": 2 if issubclass(kind, Trained) else 200} | settings
    return kind(**{name: value for name, value in wanted.items() if name in known})


def table(count, seed=0):
    random = np.random.default_rng(seed)
    return 0.5 + 0.1 * random.normal(size=(count, 1)) + 0.02 * random.normal(size=(count, WIDTH))


def teach(detector, rows):
    if getattr(detector, "supervised", False):
        faulty = np.arange(len(rows)) % 4 == 0
        detector.fit(rows + faulty[:, None] * np.eye(WIDTH)[0], faulty)
    else:
        detector.learn_many(rows)
    return detector


def named(row):
    return dict(zip("abcdef", row, strict=True))


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.__name__)
def taught(request):
    return teach(make(request.param), table(500))


def test_an_outlier_scores_above_the_usual(taught):
    rows = table(200, seed=1)
    usual, strange = taught.score_many(rows), taught.score_many(rows + 2 * np.eye(WIDTH)[[0, -1]].sum(0))
    assert np.isfinite([usual, strange]).all()
    assert np.median(strange) > np.quantile(usual, 0.9)


@pytest.mark.parametrize("kind", KINDS)
def test_columns_are_matched_by_name(kind):
    names, rows, others = list("fbadce"), table(300) * np.arange(1, 7), table(5, seed=1) * np.arange(1, 7)
    detector, frame = teach(make(kind), pd.DataFrame(rows, columns=names)), pd.DataFrame(others, columns=names)
    expected = teach(make(kind), rows).score_many(others).tolist()
    shuffled = frame[sorted(names)].assign(note="text")
    for given in (others, frame, shuffled, pa.table(shuffled)):
        assert detector.score_many(given).tolist() == expected
    (restored := make(kind)).restore(detector.state())
    assert [restored.score_one(each) for each in frame[sorted(names)].to_dict("records")] == expected
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        detector.score_many(frame.rename(columns={"a": "z"}))


def test_a_table_follows_the_features_that_a_dict_fixed():
    one, other, rows = make(detectors.Gaussian), make(detectors.Gaussian), table(50) * np.arange(1, 7)
    one.learn_one(named(rows[0]))
    one.learn_many(pd.DataFrame(rows[1:, ::-1], columns=list("fedcba")))
    other.learn_many(rows)
    assert one.score_many(rows) == pytest.approx(other.score_many(rows))


@pytest.mark.parametrize("kind", [detectors.Autoencoder, detectors.DenseAutoencoder])
def test_the_callers_torch_keeps_its_threads(kind):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        teach(make(kind), table(200)).score_many(table(5))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_score_depends_on_neither_the_other_rows_nor_earlier_scoring(taught):
    rows = table(70, seed=1)
    together = taught.score_many(rows).tolist()
    assert [taught.score_many(row[None])[0] for row in rows[::-1]][::-1] == together
    assert [taught.score_one(named(row)) for row in rows] == together


def test_the_same_seed_gives_the_same_model_and_another_seed_another(taught):
    rows = table(20, seed=1)
    assert (teach(taught.clone(), table(500)).score_many(rows) == taught.score_many(rows)).all()
    if hasattr(taught, "seed"):
        assert (teach(taught.clone({"seed": 1}), table(500)).score_many(rows) != taught.score_many(rows)).any()


def test_inputs_are_neither_changed_nor_kept(taught):
    rows, queries = table(500), table(20, seed=1)
    detector = teach(taught.clone(), rows)
    scores = detector.score_many(queries)
    assert (rows == table(500)).all()
    assert (queries == table(20, seed=1)).all()
    rows[:] = 0
    assert (detector.score_many(queries) == scores).all()


def test_restored_state_is_plain_and_scores_the_same(taught):
    state, twin, rows = taught.state(), taught.clone(), table(100, seed=1)
    assert all(type(array) is np.ndarray and array.dtype.kind in "biuf" for array in state.values())
    twin.restore(state)
    for array in state.values():
        array[...] = 0
    assert (twin.score_many(rows) == taught.score_many(rows)).all()


def test_memory_is_bounded(taught):
    def size(count):
        detector = teach(taught.clone(), table(count))
        return sum(array.nbytes for array in detector.state().values()), detector._raw_memory_usage

    assert np.all(np.divide(size(6000), size(600)) < 1.2)


@pytest.mark.parametrize("rows", [np.zeros((2, WIDTH + 1)), np.zeros(WIDTH), np.full((2, WIDTH), np.nan)])
def test_bad_rows_are_refused_and_change_nothing(taught, rows):
    before = taught.score_many(table(5))
    for method in taught.score_many, taught.learn_many:
        with pytest.raises(ValueError, match=r"features|finite"):
            method(rows)
    assert (taught.score_many(table(5)) == before).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_detector_says_that_it_is_not_ready(kind):
    detector = make(kind)
    detector.restore(detector.state())
    assert not detector.ready
    assert np.isnan(detector.score_many(table(3))).all()
    assert detector.score_one(named(table(1)[0])) == 0


@pytest.mark.parametrize("kind", ONLINE)
def test_learning_goes_on_alike_by_row_by_table_and_after_a_restore(kind):
    rows, by_row, by_table, restored = table(450), make(kind), make(kind), make(kind)
    by_table.learn_many(rows)
    for row in rows[:301]:
        by_row.learn_one(named(row))
    restored.restore(by_row.state())
    for detector in by_row, restored, copy.deepcopy(by_row):
        for row in rows[301:]:
            detector.learn_one(dict(reversed(named(row).items())))
        assert (detector.score_many(rows) == by_table.score_many(rows)).all()


@pytest.mark.parametrize("kind", ONLINE)
def test_a_missing_feature_keeps_its_last_value_and_a_new_one_is_ignored(kind):
    detector = make(kind)
    for row in table(100):
        detector.learn_one(last := named(row))
    assert detector.score_one({"a": 0.9, "b": None, "c": np.nan, "z": 5}) == detector.score_one(last | {"a": 0.9})


@pytest.mark.parametrize("kind", ONLINE)
def test_it_works_in_a_river_pipeline(kind):
    model = preprocessing.StandardScaler() | anomaly.QuantileFilter(make(kind), q=0.99, protect_anomaly_detector=False)
    for row in table(400):
        model.learn_one(named(row * 1000))
    assert model[-1].classify(model.score_one(named([9000, 0, 0, 0, 0, 0])))
    assert not model[-1].classify(model.score_one(named([500] * WIDTH)))


def test_the_kernels_import_no_heavy_library():
    code = """if True:
        import sys
        from detectors.kernels import autoencoder, gaussian, lof
        assert not {"river", "torch", "rtree", "sklearn"} & set(sys.modules)
        autoencoder.train(autoencoder.allocate(1, 1, 1), [0], [[[1.0]] * 4])
        assert "torch._dynamo" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("module", ["autoencoder", "gaussian", "lof", "table_lof"])
def test_the_docstring_examples_are_true(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"detectors.{module}"))
    assert (failed, attempted > 0) == (0, True)
