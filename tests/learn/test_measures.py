import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

from monitor.errors import UserError
from monitor.learn import measures
from monitor.learn.thresholds import Rule

NAN = math.nan
rows = st.lists(st.tuples(st.sampled_from([0, 1, NAN]), st.sampled_from([NAN, -3, 0, 0.5, 1, 7])), min_size=2)


def judged(pairs):
    """Labels and scores; and for scikit-learn, only the labelled rows, with a missing score lowest."""
    truth, scores = np.array(pairs, float).T
    known = ~np.isnan(truth)
    assume({0, 1} <= set(truth[known]))
    return truth, scores, truth[known], np.nan_to_num(scores[known], nan=-99)


@given(rows)
def test_row_measures_equal_scikit_learns(pairs):
    truth, scores, y, s = judged(pairs)
    assert measures.ranking(truth, scores) | measures.verdicts(truth, scores > 0) == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, s),
            "auc_pr": metrics.average_precision_score(y, s),
            "precision": metrics.precision_score(y, s > 0, zero_division=NAN),
            "recall": metrics.recall_score(y, s > 0),
            "f1": metrics.f1_score(y, s > 0),
            "accuracy": metrics.accuracy_score(y, s > 0),
        },
        nan_ok=True,
    )


@given(rows)
def test_curve_equals_scikit_learns(pairs):
    truth, scores, y, s = judged(pairs)
    precision, recall, threshold = metrics.precision_recall_curve(y, s)
    expected = np.stack([threshold, precision[:-1], recall[:-1]])[:, threshold > -99][:, ::-1]
    np.testing.assert_allclose(measures.curve(truth, scores)[:3], expected)


@pytest.mark.parametrize("truth", [[], [NAN], [0, 0]])
def test_areas_are_undefined_without_a_fault(truth):
    assert np.isnan(list(measures.ranking(np.array(truth, float), np.zeros(len(truth))).values())).all()


@given(st.sets(st.integers(0, 119), max_size=12), st.sets(st.integers(0, 119)), st.integers(0, 40))
def test_only_the_first_page_of_an_incident_is_useful(faulty, pages, lead_in):
    truth = np.array([NAN if row < lead_in else row in faulty for row in range(120)])
    incidents = []
    for row in np.flatnonzero(truth == 1):
        if incidents and row - incidents[-1][1] <= 10:
            incidents[-1][1] = row
        else:
            incidents.append([row, row])
    firsts = [min((p for p in pages if p >= lead_in and a - 5 <= p <= b + 5), default=-1) for a, b in incidents]

    pages = np.array(sorted(pages), int)
    found = measures.match(truth, pages)
    assert np.column_stack([found.first, found.last]).tolist() == incidents
    assert found.caught_at.tolist() == firsts
    assert pages[found.useful].tolist() == [page for page in firsts if page >= 0]
    assert found.judged.tolist() == (pages >= lead_in).tolist()


@pytest.mark.parametrize(("text", "expected"), [("-2.5", -2.5), ("75%", 3), ("loss", 4)])
def test_threshold_rules(text, expected):
    assert Rule.parse(text).choose(np.array([0.0, 1, 2, 3, 14])) == expected


@given(rows)
def test_no_threshold_has_a_better_f1_than_the_chosen_one(pairs):
    _, _, y, s = judged(pairs)
    best = max(2 * (y * (s >= each)).sum() / (y.sum() + (s >= each).sum()) for each in s)
    assert metrics.f1_score(y, s > Rule("f1").choose(s, y)) == pytest.approx(best)


@pytest.mark.parametrize("text", ["", "best", "nan", "inf", "101%", "-1%"])
def test_a_wrong_rule_is_refused(text):
    with pytest.raises(UserError, match="percentile such as"):
        Rule.parse(text)
