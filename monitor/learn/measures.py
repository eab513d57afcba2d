"""How well scores and pages match labels. Nothing is point-adjusted.

`truth` is 1 in an incident, 0 outside and NaN where nobody knows; such rows are not judged.
A NaN score, as in a warm-up, ranks below every other and is never flagged.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.samples import Floats, Rows

GRACE = 5  # samples by which a page may precede or trail its incident

TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "accuracy": "Accuracy",
    "roc_auc": "ROC AUC",
    "auc_pr": "AUC-PR",
    "class_accuracy": "Accuracy by class",
    "incidents": "Labelled incidents",
    "caught": "Caught",
    "pages": "Pages",
    "page_f1": "Page F1",
    "delay": "Median delay (s)",
    "pages_per_host_day": "Pages per host-day",
    "false_pages_per_host_day": "False pages per host-day",
}


def ratio(part: float, whole: float) -> float:
    """NaN when there is nothing to measure."""
    return float(part / whole) if whole else math.nan


class Curve(NamedTuple):
    """What flagging every score at or above each threshold would give, from the highest threshold down."""

    threshold: Floats
    precision: Floats
    recall: Floats
    f1: Floats


def _sweep(truth: Floats, scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct score, falling, with the true and the false rows at or above it."""
    judged = ~np.isnan(truth)
    levels, level = np.unique(np.where(np.isnan(scores), np.inf, -scores)[judged], return_inverse=True)
    hits = np.bincount(level, truth[judged] == 1).cumsum().astype(np.float64)
    return -levels, hits, np.bincount(level).cumsum() - hits


def curve(truth: Floats, scores: Floats) -> Curve:
    levels, hits, false = _sweep(truth, scores)
    faults, scored = hits.max(initial=1), levels > -np.inf
    hits, flagged = hits[scored], (hits + false)[scored]
    return Curve(levels[scored], hits / flagged, hits / faults, 2 * hits / (flagged + faults))


def ranking(truth: Floats, scores: Floats) -> dict[str, float]:
    """The measures that need no threshold."""
    _, hits, false = _sweep(truth, scores)
    faults, normals, gained = hits.max(initial=0), false.max(initial=0), np.diff(hits, prepend=0)
    return {
        "roc_auc": ratio(float(np.diff(false, prepend=0) @ (hits - gained / 2)), faults * normals),
        "auc_pr": ratio(float(gained @ (hits / (hits + false))), faults),
    }


def verdicts(truth: Floats, flagged: NDArray[np.bool_]) -> dict[str, float]:
    """The measures of a yes or no for each row."""
    faulty, normal = truth == 1, truth == 0
    hits, false, faults = (faulty & flagged).sum(), (normal & flagged).sum(), faulty.sum()
    return {
        "precision": ratio(hits, hits + false),
        "recall": ratio(hits, faults),
        "f1": ratio(2 * hits, hits + false + faults),
        "accuracy": ratio(hits + normal.sum() - false, faults + normal.sum()),
    }


class Matching(NamedTuple):
    """One host's labelled incidents against its pages, in row numbers."""

    first: Rows  # of each incident
    last: Rows
    caught_at: Rows  # the incident's first page, or -1
    judged: NDArray[np.bool_]  # for each page: its row has a label
    useful: NDArray[np.bool_]  # for each page: it is the first of an incident


def match(truth: Floats, pages: NDArray[Any]) -> Matching:
    """`pages` are rising row numbers. Labelled stretches whose margins of grace meet are one incident."""
    faulty = np.flatnonzero(truth == 1)
    first = faulty[np.diff(faulty, prepend=-np.inf) > 2 * GRACE]
    last = faulty[np.diff(faulty, append=np.inf) > 2 * GRACE]
    judged = ~np.isnan(truth[pages])
    candidates = np.flatnonzero(judged)
    rows = np.append(pages[candidates], len(truth) + GRACE)  # the last stands for "no later page"
    earliest = np.searchsorted(rows, first - GRACE)
    caught = rows[earliest] <= last + GRACE
    useful = np.zeros(len(pages), np.bool_)
    useful[candidates[earliest[caught]]] = True
    return Matching(first, last, np.where(caught, rows[earliest], -1), judged, useful)
