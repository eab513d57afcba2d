"""Fitting the detectors' weights to labels. It chose the defaults, and `outlierd tune` adapts them with it.

One replay records each detector's score. Other weights are then tried on that record, thousands of times faster. The
record ignores that weights also decide what LOF learns and how long an incident lasts, so a replay has the last word.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution

from detectors.jit import kernel
from monitor.config.detection import Weights
from monitor.engine.checks.surprise import check
from monitor.engine.checks.surprise.score import DETECTORS, combine, limited
from monitor.engine.model import episodes
from monitor.learn import measures
from monitor.learn.evaluation import HostResults
from monitor.samples import Floats, Rows

KEPT_SHARE, THINNING = 0.03, 50  # of the normal rows, the highest are all kept, and of the rest one in so many
THRESHOLDS = (0.92, 0.96, 1.0, 1.04, 1.08)  # pages are counted at each, so that no fit rests on a near thing


class Recording:
    """Labelled hosts, as they were scored with `weights` at the threshold 1."""

    def __init__(self, hosts: Iterable[HostResults], weights: Weights, threshold: float = 1.0) -> None:
        self.truths: list[Floats] = []
        given, kept = as_array(weights), []
        for host in hosts:
            rows, score = host.rows, np.nan_to_num(host.rows["score"])
            by_others = np.zeros(len(rows), np.bool_)
            by_others[host.at[[page.check != "surprise" for page in host.pages]]] = True
            all_kept = (
                by_others | (rows["truth"] == 1) | (score > min(np.quantile(score, 1 - KEPT_SHARE), threshold / 3))
            )
            place = np.flatnonzero((all_kept | (np.arange(len(rows)) % THINNING == 0)) & ~np.isnan(rows["truth"]))
            scores = np.nan_to_num(rows["detectors"][place] / np.where(given > 0, given, np.inf) / threshold)
            count = np.where(all_kept[place], 1.0, THINNING)
            kept.append((place, scores, rows["ceiling"][place] / threshold, by_others[place], count))
            self.truths.append(rows["truth"].astype(np.float64))
        self._row, self._scores, self._ceiling, self._by_others, self._count = map(
            np.concatenate, zip(*kept, strict=True)
        )
        self._starts = np.cumsum([0, *(len(each[0]) for each in kept)])
        self._faulty = np.concatenate([truth[each[0]] == 1 for truth, each in zip(self.truths, kept, strict=True)])
        incidents = [_incidents(truth, each[0]) for truth, each in zip(self.truths, kept, strict=True)]
        self._incident = np.concatenate([numbers for numbers, _ in incidents])
        self.incidents = sum(count for _, count in incidents)

    def scores(self, weights: Floats) -> Floats:
        return _scores(self._scores, weights, self._ceiling)

    def pages(self, scores: Floats, threshold: float) -> list[Rows]:
        """Each host's, as row numbers."""
        paged = self._paged(scores, threshold)
        return np.split(self._row[paged], np.searchsorted(paged, self._starts[1:-1]))

    def page_f1(self, scores: Floats) -> float:
        found = []
        for threshold in THRESHOLDS:
            paged = self._paged(scores, threshold)
            incident, host = self._incident[paged], np.searchsorted(self._starts, paged, "right")
            caught = len(np.unique((host << 32 | incident)[incident >= 0]))
            found.append(2 * caught / max(self.incidents + len(paged), 1))
        return float(np.mean(found))

    def auc_pr(self, scores: Floats) -> float:
        return _mean_average_precision(scores, self._faulty, self._count, self._starts)

    def _paged(self, scores: Floats, threshold: float) -> Rows:
        raised = (scores > threshold) | self._by_others
        restless = raised | (scores > np.tanh(check.RELEASE * threshold))
        return _openings(self._row, raised, restless, self._starts, episodes.Parameters().calm)


def as_array(weights: Weights) -> Floats:
    return np.array([getattr(weights, name) for name in DETECTORS])


def fit(worth: Callable[[Floats], float], start: Weights, caution: float, reach: float = 8.0) -> Weights:
    """The weights within `reach` times of `start` that are worth most. A move by a factor of e costs `caution`."""
    given = as_array(start)

    def cost(logs: Floats) -> float:
        return caution * float(logs @ logs) - worth(given * np.exp(logs))

    bounds = [(-np.log(reach), np.log(reach))] * len(given)
    found = differential_evolution(cost, bounds, x0=0 * given, rng=0, popsize=5, maxiter=60, tol=0, polish=False)
    return Weights(
        **{name: float(f"{each:.2g}") for name, each in zip(DETECTORS, given * np.exp(found.x), strict=True)}
    )


def _incidents(truth: Floats, rows: Rows) -> tuple[Rows, int]:
    """The labelled incident that a page at each row would catch, or -1; and how many there are."""
    first, last, *_ = measures.match(truth, np.zeros(0, np.int64))
    number = np.searchsorted(last + measures.GRACE, rows)
    return np.where(rows >= np.append(first - measures.GRACE, len(truth))[number], number, -1), len(first)


@kernel(allocates=True)
def _scores(scores: Floats, weights: Floats, ceiling: Floats) -> Floats:
    out, weighted = np.empty(len(scores)), np.empty(len(weights))
    for row in range(len(scores)):
        for index in range(len(weights)):
            weighted[index] = weights[index] * scores[row, index]
        out[row] = limited(combine(weighted), ceiling[row], 1.0)
    return out


@kernel(allocates=True)
def _openings(row: Rows, raised: NDArray[np.bool_], restless: NDArray[np.bool_], starts: Rows, calm: float) -> Rows:
    """The raised rows that follow a calm."""
    out, count = np.empty(len(row), np.int64), 0
    for host in range(len(starts) - 1):
        last = -np.inf
        for index in range(starts[host], starts[host + 1]):
            if restless[index] and row[index] - last <= calm:
                last = row[index]
            elif raised[index]:
                out[count], count, last = index, count + 1, row[index]
    return out[:count]


@kernel(allocates=True)
def _mean_average_precision(scores: Floats, faulty: NDArray[np.bool_], count: Floats, starts: Rows) -> float:
    """Over the hosts that have a fault. Scores are put in fine bins, which is quicker than sorting them."""
    total, hosts, bins = 0.0, 0, 1024
    for host in range(len(starts) - 1):
        hits, rows = np.zeros(bins), np.zeros(bins)
        for index in range(starts[host], starts[host + 1]):
            place = int((bins - 1) / (1 + scores[index]))
            hits[place] += faulty[index]
            rows[place] += count[index]
        if hits.any():
            total, hosts = total + (hits * hits.cumsum() / np.maximum(rows.cumsum(), 1)).sum() / hits.sum(), hosts + 1
    return total / max(hosts, 1)
