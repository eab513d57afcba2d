"""Samples from files: CSV, Parquet, JSON lines, agents' records and recordings."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.errors import UserError
from monitor.files import order, query_result
from monitor.files.arrow import ArrowSheet, ArrowSource
from monitor.files.delimited import CsvSheet
from monitor.files.header import NoTimeColumn
from monitor.files.pivot import pivot
from monitor.files.records import RecordFile, holds_records
from monitor.files.sheet import Sheet
from monitor.files.source import Source, Tally
from monitor.files.tabular import TableFile
from monitor.samples import Samples

__all__ = ["NoSamples", "NoTimeColumn", "Tally", "read", "table"]

BATCH_ROWS, BATCH_NUMBERS = 20_000, 800_000

log = logging.getLogger(__name__)


class NoSamples(UserError):
    """Nothing in the input could be used."""


def read(
    paths: Sequence[Path | Source | ArrowSource],
    config: Config,
    tally: Tally | None = None,
    classes: list[str] | None = None,
) -> Iterator[Samples]:
    """The samples of all the files, merged by time. `-` is standard input.

    `truth` is a label's position in `classes`, which grows as new ones appear. Without it, every kind of fault is 1.
    """
    tally, sources = tally or Tally(), list(map(_source, paths))
    if all(source.size is not None for source in sources):
        tally.size = sum(source.size or 0 for source in sources)
    with tempfile.TemporaryDirectory(prefix="outlierd-") as folder:
        sorter = order.Sorter(Path(folder))
        streams = [_in_order(source, config, tally, classes, sorter, order.RUN // len(sources)) for source in sources]
        batches = (
            streams[0]
            if len(streams) == 1
            else (keyed.samples for keyed in sorter.merge(list(map(order.as_streamed, streams))))
        )
        for batch in order.gather(batches, BATCH_ROWS, BATCH_NUMBERS):
            tally.samples_given += len(batch)
            yield batch
    if not tally.samples_given:
        raise NoSamples(f"no usable sample in {', '.join(source.name for source in sources)}")


def table(path: Path, config: Config) -> dict[str, NDArray[Any]]:
    """A whole CSV or Parquet file that needs no time or host: its named columns, as floats or, if text, objects."""
    if _is_empty(source := _source(path)):
        raise UserError(f"{source.name} is empty")
    sheet = _sheet(source, config)
    names = {at: name for at, name in enumerate(sheet.header.names) if name}
    if len(set(names.values())) < len(names):
        raise UserError(f"{sheet.header.where}: two columns have the same name")
    texts = [at for at in names if at in sheet.header.texts]
    numeric = [at for at in names if at not in texts]
    sheet.settle_decimal(numeric)
    parts = []
    for _, words, values, _ in sheet.cells(texts, numeric, Tally()):
        columns = {at: np.array(each.texts(), object)[each.codes] for at, each in words.items()}
        filled = np.any([np.isfinite(values).any(1), *(column != "" for column in columns.values())], 0)
        parts.append({at: each[filled] for at, each in (columns | dict(zip(numeric, values.T, strict=True))).items()})
    if not parts:
        raise UserError(f"{source.name} has no usable row")
    return {name: np.concatenate([part[at] for part in parts]) for at, name in names.items()}


def _source(given: Path | Source | ArrowSource) -> Source | ArrowSource:
    source = given if isinstance(given, Source | ArrowSource) else Source(Path(given))
    return ArrowSource.of_parquet(path) if isinstance(source, Source) and (path := source.parquet) else source


def _is_empty(source: Source | ArrowSource) -> bool:
    if isinstance(source, ArrowSource):
        return not source.rows
    head = next(source.preview(), None)
    return not head or head.text.isspace()


def _sheet(source: Source | ArrowSource, config: Config) -> Sheet:
    return CsvSheet(source, config.files) if isinstance(source, Source) else ArrowSheet(source, config.files)


def _in_order(
    source: Source | ArrowSource,
    config: Config,
    tally: Tally,
    classes: list[str] | None,
    sorter: order.Sorter,
    room: int,
) -> Iterator[Samples]:
    """`room` is how many numbers may be held back, to judge a file's order without reading it twice."""
    if _is_empty(source):
        log.warning("%s is empty", source.name)
        return
    file: RecordFile | TableFile | None = None
    if isinstance(source, Source):
        if query_result.holds_query_result(head := next(source.preview())):
            yield from pivot(sorter.sort(query_result.series(source, source.blocks(tally), config, tally)))
            return
        file = RecordFile(source, config) if holds_records(head) else None
    file = file or TableFile(_sheet(source, config), config, classes)
    batches: Iterator[Samples] = map(tally.count, file.samples(tally))
    if isinstance(file, TableFile) and file.long:
        yield from pivot(file.checked(sorter.sort(batches)))
        return
    if not file.may_be_export:
        yield from batches
        return

    # Only the start of a pipe can be previewed, and only before it is read.
    held, whole = order.ahead(batches, room) if source.size else ([], False)
    is_export, batches = order.OrderProbe().finds_export(held if whole else file.samples()), chain(held, batches)
    del held
    if is_export:
        yield from file.checked(sorter.sort(batches)) if isinstance(file, TableFile) else sorter.sort(batches)
    elif source.size is not None:
        yield from batches
    else:
        probe = order.OrderProbe()
        for batch in batches:
            probe.see(batch)
            if probe.set_back:
                raise UserError(f"{source.name} goes back in time too late to be sorted: save it, and give the file")
            yield batch
