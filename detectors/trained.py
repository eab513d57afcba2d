"""Detectors that are trained once, on a table, and then score frozen."""

import abc
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detectors.base import Detector, Floats

Labels = NDArray[np.int64]  # 0 is normal; each other number is a class of fault

BLOCK = 64


@dataclass(frozen=True)
class Job:
    """Where training runs, and who hears how it goes."""

    report: Callable[[float, float], None] = lambda share, loss: None
    shards: int = 1
    map: Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]] = map


class Trained(Detector):
    supervised: ClassVar[bool] = False  # whether it also learns from the rows that are labelled as faults
    window = 1  # a row holds this many samples in a row, oldest first

    def fit(self, rows: ArrayLike, labels: ArrayLike | None = None, job: Job | None = None) -> None:
        """Train afresh. Without labels, every row is normal."""
        self._latest = {}
        names, table = self._feature_names(rows), self._table(rows)
        classes = np.zeros(len(table), np.int64) if labels is None else np.asarray(labels, np.int64)
        if classes.shape != (len(table),) or (classes < 0).any() or not (classes == 0).any():
            raise ValueError("training needs a label of 0 or more for each row, and some that are 0, for normal")
        if not self.supervised and classes.any():
            table, classes = table[classes == 0], classes[classes == 0]
        self.width = table.shape[1]
        try:
            self._train(table, classes, job or Job())
        except BaseException:
            self.width = 0  # half a model must not score
            raise
        self._keep_features(names, table)

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        """Does nothing, so that a trained detector can stand in a river pipeline."""
        if not self.ready:
            raise ValueError(f"{type(self).__name__} is trained on a whole table: call fit first")

    def _learn(self, rows: Floats) -> None:
        self.fit(rows)

    @abc.abstractmethod
    def _train(self, rows: Floats, labels: Labels, job: Job) -> None: ...


def in_blocks(function: Callable[[Floats], NDArray[Any]], rows: Floats) -> Floats:
    """Matrix products round by their shape. With one shape, a row's result is the same in any company."""
    whole = len(rows) - len(rows) % BLOCK
    blocks = [rows[start : start + BLOCK] for start in range(0, whole, BLOCK)]
    if whole < len(rows):
        blocks.append(np.resize(rows[whole:], (BLOCK, rows.shape[1])))
    return np.concatenate([function(block) for block in blocks], dtype=np.float64)[: len(rows)]


def distinct(rows: Floats) -> NDArray[np.intp]:
    """The position of one of each set of equal rows. Sorting a projection is far quicker than sorting rows."""
    direction = np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    return np.sort(np.unique(np.einsum("ij,j->i", rows, direction), return_index=True)[1])


def some(rows: NDArray[Any], limit: int, seed: int) -> NDArray[Any]:
    """All the rows, or `limit` of them at random, in their order."""
    if len(rows) <= limit:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), limit, replace=False))]


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be above 0, not {value}")
