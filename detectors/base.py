"""The interface that every detector has."""

import abc
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river.base import AnomalyDetector

Floats = NDArray[np.float64]
State = dict[str, NDArray[Any]]


class Detector(AnomalyDetector):
    """A river anomaly detector that also takes numpy arrays. Higher scores are stranger.

    A subclass keeps each argument of `__init__` in an attribute of the same name, as river requires, and
    implements the four abstract methods. They are given finite float64 rows of one width, and must not change them.
    """

    width = 0  # the number of features, fixed by the first rows that are learned
    _latest: Mapping[str, float] = {}  # by feature name, in column order

    @property
    def ready(self) -> bool:
        """Whether it has learned enough to score."""
        return self.width > 0

    def learn_many(self, rows: ArrayLike) -> None:
        """Learn from a table with a row for each sample. If its columns have names, the first fixes the features."""
        names = self._feature_names(rows)
        if len(table := self._table(rows)):
            self._accept(table)
            self._keep_features(names, table)

    def score_many(self, rows: ArrayLike) -> Floats:
        """Score each row and learn nothing. Scores are NaN until the detector is ready."""
        table = self._table(rows)
        return self._score(table) if self.ready and len(table) else np.full(len(table), np.nan)

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        """Learn one sample. Unless a table has named the features, the first does, and they are in order of name."""
        if self._latest:
            values = self._values(x)
            self._accept(np.array([list(values.values())]))
        else:
            values = dict(sorted((str(name), float(value)) for name, value in x.items()))
            self.learn_many([list(values.values())])
        self._latest = values

    def score_one(self, x: Mapping[Hashable, Any]) -> float:
        """Score one sample. As river's filters expect, the score is 0 until the detector is ready."""
        if not self.ready:
            return 0.0
        if self._latest:
            return float(self._score(np.array([list(self._values(x).values())]))[0])
        return float(self.score_many([[x[name] for name in sorted(x, key=str)]])[0])

    def state(self) -> State:
        """A copy of all that it has learned, as plain numeric arrays."""
        names = "".join(f"{name}\0" for name in self._latest).encode()
        own = self._state() if self.width else {}
        return {name: np.array(array) for name, array in own.items()} | {
            "width": np.array([self.width]),
            "feature_names": np.array(list(names), np.uint8),
            "feature_values": np.array(list(self._latest.values()), np.float64),
        }

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Take up the `state()` of a detector that was made with the same arguments."""
        own = {name: np.array(array) for name, array in state.items()}
        names = own.pop("feature_names").tobytes().decode().split("\0")[:-1]
        self._latest = dict(zip(names, own.pop("feature_values").tolist(), strict=True))
        self.width = int(own.pop("width")[0])
        if self.width:
            self._start()
            self._restore(own)

    def _start(self) -> None:
        """Make an empty model of `self.width` features. Called before the first `_learn` and before `_restore`."""

    @abc.abstractmethod
    def _learn(self, rows: Floats) -> None: ...

    @abc.abstractmethod
    def _score(self, rows: Floats) -> Floats: ...

    @abc.abstractmethod
    def _state(self) -> State: ...

    @abc.abstractmethod
    def _restore(self, state: State) -> None: ...

    def _accept(self, table: Floats) -> None:
        if not self.width:
            self.width = table.shape[1]
            self._start()
        self._learn(table)

    def _feature_names(self, rows: ArrayLike) -> list[str]:
        return list(self._latest) or _column_names(rows)

    def _keep_features(self, names: list[str], table: Floats) -> None:
        self._latest = dict(zip(names, table[-1].tolist(), strict=True)) if names else {}

    def _table(self, rows: Any) -> Floats:
        if self._latest and (names := _column_names(rows)) and names != list(self._latest):
            if missing := [name for name in self._latest if name not in names]:
                raise ValueError(f"the table lacks the columns {missing}, which were learned")
            rows = np.column_stack([rows[name] for name in self._latest])
        table = np.ascontiguousarray(rows, np.float64)
        if table.ndim != 2 or not table.shape[1] or self.width not in (0, table.shape[1]):
            raise ValueError(f"expected rows of {self.width or 'one or more'} features, not the shape {table.shape}")
        if not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            raise ValueError(f"row {row}, column {column} is {table[row, column]}: values must be finite")
        return table

    def _values(self, x: Mapping[Hashable, Any]) -> dict[str, float]:
        """Features come and go in river's streams: a missing one keeps its last value, and a new one is ignored."""
        values = dict(self._latest)
        for key, value in x.items():
            if (name := str(key)) in values and value is not None and math.isfinite(value):
                values[name] = float(value)
        return values


def _column_names(rows: Any) -> list[str]:
    """Of a pandas, polars or Arrow table. There are none unless each column has a text of its own."""
    names = list(getattr(rows, "column_names", None) or getattr(rows, "columns", ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []
