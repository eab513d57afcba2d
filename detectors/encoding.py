"""A table's columns as features of about the same size: numbers are scaled, and categories are one-hot."""

import math
from typing import Literal

import msgspec
import numpy as np

from detectors.base import Floats

Scale = Literal["auto", "minmax"]

HEAVY_TAIL = 20  # the largest magnitude over the median one
LIMIT = 1000.0  # far outside all training rows, and far inside float32 when squared


class Number(msgspec.Struct, frozen=True, tag=True):
    """A missing value counts as the mean."""

    name: str
    knee: float | None  # magnitudes above it are taken as logarithms
    origin: float
    unit: float
    mean: float

    @classmethod
    def fit(cls, name: str, values: Floats, scale: Scale) -> Number:
        values = values[np.isfinite(values)].clip(-1e150, 1e150)
        sizes, knee = np.abs(values[values != 0]), None
        if not len(sizes):
            return cls(name, None, 0, 1, 0)
        if scale == "auto" and sizes.max() > HEAVY_TAIL * np.median(sizes):
            # Between the signs, a low knee would tear the middle of the distribution apart.
            knee = float(np.quantile(sizes, 0.01 if values.min() >= 0 else 0.5))
        values = _squash(values, knee)
        origin, unit = values.min(), np.ptp(values) or np.abs(values[0])
        if scale == "auto":
            # A deviation of 1/4 weighs about as much as a category. The floor keeps rare flags from drowning the rest.
            origin, unit = values.mean(), 4 * max(values.std(), unit / 20)
        return cls(name, knee, float(origin), float(unit), float((values.mean() - origin) / unit))

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = ((_squash(values, self.knee) - self.origin) / self.unit).clip(-LIMIT, LIMIT)
        return np.where(np.isfinite(values), scaled, self.mean)[:, None]


class Category(msgspec.Struct, frozen=True, tag=True):
    """Values are positions in `known`. Any other, such as NaN for a category that is new, is all zeros."""

    name: str
    known: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.known)

    def encode(self, values: Floats) -> Floats:
        return np.equal(values[:, None], np.arange(self.width)).astype(np.float64)


Column = Number | Category


def _squash(values: Floats, knee: float | None) -> Floats:
    return values if knee is None else np.copysign(np.log1p(np.abs(values) / knee), values)


def encode(columns: tuple[Column, ...], values: Floats) -> Floats:
    """From rows by columns, or rows by samples by columns, to rows by features."""
    if values.ndim == 3 and values.shape[1] > 1:
        values = _bridge(values)
    flat = values.reshape(-1, len(columns))
    features = np.concatenate([column.encode(each) for column, each in zip(columns, flat.T, strict=True)], axis=1)
    return features.reshape(len(values), math.prod(values.shape[1:-1]) * features.shape[1])


def _bridge(windows: Floats) -> Floats:
    """A gap in a window takes the value before it, or else the first after it, since a jump to the mean looks odd."""
    present = np.isfinite(windows)
    if present.all():
        return windows
    source = np.where(present, np.arange(windows.shape[1])[:, None], present.argmax(1)[:, None])
    return np.take_along_axis(windows, np.maximum.accumulate(source, axis=1), axis=1)
