"""Rows to train on or to judge, from plain tables or from streams of metrics."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor import files
from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.engine.results import Verdict
from monitor.errors import UserError
from monitor.files.source import Source
from monitor.files.tabular import label as read_label
from monitor.learn import kdd
from monitor.samples import Floats, Rows, Samples

CLASSES = ("normal", "anomaly")  # what the labels 0 and 1 mean

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, Floats]  # NaN is missing
    truth: Floats  # positions in `classes`; NaN has no label
    classes: Sequence[str] = CLASSES
    categories: dict[str, list[str]] = field(default_factory=dict)  # such a column holds positions in its list
    start: Rows | None = None  # for each row, the first of its host's; None if all rows are one series
    suspect: NDArray[np.bool_] | None = None  # the engine saw an incident there

    def __len__(self) -> int:
        return len(self.truth)


def read(paths: Sequence[Path], config: Config, label: str | None = None, as_table: bool = False) -> Dataset:
    """Files with a time column are streams, unless `as_table`."""
    require_files(paths)
    tables = [kdd.read(Source(path)) for path in paths]
    if not (as_table or any(tables)):
        classes = list(CLASSES)
        try:
            streamed = from_stream(files.read(paths, config, classes=classes), config, classes)
        except files.NoTimeColumn:
            log.debug("there is no time column, so this is a plain table")
        else:
            if (label or "label").lower() != "label":
                raise UserError(f"a stream's labels are in the column `label`: rename {label!r}, or add --table")
            return streamed
    found = [table or files.table(path, config) for table, path in zip(tables, paths, strict=True)]
    for path, table in zip(paths, found, strict=True):
        if _kinds(table) != _kinds(found[0]):
            odd = sorted({name for name, _ in _kinds(table) ^ _kinds(found[0])})
            raise UserError(f"{path} and {paths[0]} differ in the columns {odd}")
    return from_table({name: np.concatenate([table[name] for table in found]) for name in found[0]}, label)


def require_files(paths: Iterable[Path]) -> None:
    for source in map(Source, paths):
        if source.size is None:
            raise UserError(f"{source.name} is a pipe, and has to be read more than once: save it as a file")


def _kinds(table: dict[str, NDArray[Any]]) -> set[tuple[str, str]]:
    return {(name, column.dtype.kind) for name, column in table.items()}


def from_table(table: dict[str, NDArray[Any]], label: str | None = None) -> Dataset:
    """Columns of objects are categories."""
    name = next((each for each in table if each.lower() == (label or "label").lower()), None)
    if label and not name:
        raise UserError(f"there is no column {label!r} to take labels from; the columns are {list(table)[:20]}")
    classes, truth = list(CLASSES), np.full(len(next(iter(table.values()))), np.nan)
    if name:
        values, index = _factorise(table[name])
        texts = [value if isinstance(value, str) else f"{value:g}" for value in values]
        truth = np.array([read_label(text, classes) for text in texts], np.float64)[index]
    columns, categories = {each: column for each, column in table.items() if each != name}, {}
    for each, column in columns.items():
        if column.dtype == object:
            categories[each], index = _factorise(column)
            columns[each] = index.astype(np.float64)
    return Dataset(columns, truth, classes, categories)


def _factorise(column: NDArray[Any]) -> tuple[list[Any], Rows]:
    encoded = pa.array(column).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def from_stream(batches: Iterable[Samples], config: Config, classes: Sequence[str] = CLASSES) -> Dataset:
    """Each host's rows in order, as the engine gives them to a model: with rates for counters, and derived metrics."""
    # The configuration may well name the model that is about to be fitted.
    plain = config.model_copy(update={"detectors": Config().detectors})
    engine, numbers, counts = Engine(plain), dict[str, int](), Counter[str]()
    keys, parts = [], []
    for samples in batches:
        for trace in engine.push(samples).traces:
            host = np.array([numbers.setdefault(name, len(numbers)) for name in trace.hosts])[trace.host]
            truth = np.full(len(host), np.nan) if samples.truth is None else samples.truth[trace.row]
            keys.append(np.stack([trace.time, host, truth, trace.verdict == Verdict.INCIDENT]))
            parts.append(dict(zip(trace.metrics, trace.value.T, strict=True)))
            counts.update(dict(zip(trace.metrics, np.isfinite(trace.value).sum(0).tolist(), strict=True)))
    if not keys:
        raise UserError("there are too few samples: no host has more than two")
    everything = np.concatenate(keys, axis=1)
    order = np.lexsort(everything[:2])
    _, host, truth, suspect = everything[:, order]
    # A model serves the hosts that have all its metrics, so a few hosts' extra ones must stay out.
    common = [name for name, count in counts.items() if 2 * count >= max(counts.values())]
    if rare := [name for name in counts if name not in common]:
        log.warning("left out, since most samples lack them: %.500s", ", ".join(rare))
    gaps = [np.broadcast_to(np.nan, key.shape[1]) for key in keys]
    columns = {
        name: np.concatenate([part.get(name, gap) for part, gap in zip(parts, gaps, strict=True)])[order]
        for name in common
    }
    return Dataset(columns, truth, classes, start=np.asarray(np.searchsorted(host, host)), suspect=suspect == 1)
