"""Samples in columns, so that no stage after decoding needs a Python call for each one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]

MAX_METRICS = 256
MAX_NAME_LENGTH = 255
MAX_TIME = 7_258_118_400.0  # the year 2200

# A metric may be that of one part of its host, such as the fullest filesystem. The label METRIC_of then names the part.
OF = "_of"


class Layout(NamedTuple):
    """Whose sample a row is, and what its columns mean."""

    host: str
    metrics: tuple[str, ...]
    labels: tuple[tuple[str, str], ...] = ()

    @property
    def parts(self) -> dict[str, str]:
        """By metric."""
        named = ((key.removesuffix(OF), value) for key, value in self.labels if key.endswith(OF))
        return {metric: part for metric, part in named if metric in self.metrics}

    @property
    def tags(self) -> dict[str, str]:
        """The labels that are about the whole host."""
        of_parts = {metric + OF for metric in self.parts}
        return {key: value for key, value in self.labels if key not in of_parts}


def part_labels(names: Sequence[str]) -> list[str]:
    """Those of a sample's fields that name the part of another."""
    present = set(names)
    return [name for name in names if name.endswith(OF) and name.removesuffix(OF) in present]


@dataclass(frozen=True)
class Samples:
    """Rows in stream order. Row i fills the first len(layouts[layout[i]].metrics) columns; NaN is missing.

    Readers guarantee 0 <= time < MAX_TIME and names within the limits above.
    """

    layouts: Sequence[Layout]
    layout: Rows
    time: Floats  # Unix seconds
    values: Floats
    truth: Floats | None = None  # a labelled file's `label`: 1, 0 or NaN. The engine never reads it.

    def __len__(self) -> int:
        return len(self.time)

    def __iter__(self) -> Iterator[tuple[float, str, dict[str, float]]]:
        """Each row as (time, host, present values). For printing and tests: it is slow."""
        for index, time, row in zip(self.layout.tolist(), self.time.tolist(), self.values.tolist(), strict=True):
            host, metrics, _ = self.layouts[index]
            yield time, host, {name: value for name, value in zip(metrics, row, strict=False) if value - value == 0}

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """The chosen rows, with only the layouts that they use."""
        used, layout = np.unique(self.layout[rows], return_inverse=True)
        return replace(
            self,
            layouts=[self.layouts[index] for index in used.tolist()],
            layout=layout,
            time=self.time[rows],
            values=self.values[rows],
            truth=None if self.truth is None else self.truth[rows],
        )

    @classmethod
    def of(cls, rows: Iterable[tuple[float, str, Mapping[str, float]]]) -> Self:
        """From (time, host, values) rows."""
        rows = list(rows)
        layouts: dict[Layout, int] = {}
        layout = [layouts.setdefault(Layout(host, tuple(values)), len(layouts)) for _, host, values in rows]
        table = np.full((len(rows), max((len(each.metrics) for each in layouts), default=0)), np.nan)
        for row, (_, _, values) in zip(table, rows, strict=True):
            row[: len(values)] = list(values.values())
        return cls(list(layouts), np.array(layout, np.int64), np.array([row[0] for row in rows], np.float64), table)

    @classmethod
    def join(cls, parts: Sequence[Samples]) -> Samples:
        """One after another."""
        if len(parts) < 2:
            return parts[0] if parts else cls.of([])
        layouts: dict[Layout, int] = {}
        renumbered = [
            np.array([layouts.setdefault(each, len(layouts)) for each in part.layouts], np.int64)[part.layout]
            for part in parts
        ]
        values = np.full((sum(map(len, parts)), max(part.values.shape[1] for part in parts)), np.nan)
        start = 0
        for part in parts:
            values[start : start + len(part), : part.values.shape[1]] = part.values
            start += len(part)
        truth = None
        if any(part.truth is not None for part in parts):
            truth = np.concatenate([np.full(len(part), np.nan) if part.truth is None else part.truth for part in parts])
        return cls(list(layouts), np.concatenate(renumbered), np.concatenate([p.time for p in parts]), values, truth)
