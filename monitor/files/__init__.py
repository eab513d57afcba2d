"""Samples from files: CSV, JSON lines, agents' records and recordings."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.errors import UserError
from monitor.files import order, query_result
from monitor.files.header import NoTimeColumn
from monitor.files.pivot import pivot
from monitor.files.records import RecordFile, holds_records
from monitor.files.sheet import Sheet
from monitor.files.source import Source, Tally
from monitor.files.tabular import CsvFile
from monitor.samples import Samples

__all__ = ["NoTimeColumn", "Tally", "read", "table"]

BATCH_ROWS, BATCH_NUMBERS = 20_000, 800_000

log = logging.getLogger(__name__)


def read(
    paths: Sequence[Path | Source], config: Config, tally: Tally | None = None, classes: list[str] | None = None
) -> Iterator[Samples]:
    """The samples of all the files, merged by time. `-` is standard input.

    `truth` is a label's position in `classes`, which grows as new ones appear. Without it, every kind of fault is 1.
    """
    tally, sources = tally or Tally(), [each if isinstance(each, Source) else Source(Path(each)) for each in paths]
    if all(source.size is not None for source in sources):
        tally.size = sum(source.size or 0 for source in sources)
    with tempfile.TemporaryDirectory(prefix="outlierd-") as folder:
        sorter = order.Sorter(Path(folder))
        streams = [_in_order(source, config, tally, classes, sorter) for source in sources]
        batches = (
            streams[0]
            if len(streams) == 1
            else (keyed.samples for keyed in sorter.merge(list(map(order.as_streamed, streams))))
        )
        for batch in order.gather(batches, BATCH_ROWS, BATCH_NUMBERS):
            tally.samples_given += len(batch)
            yield batch
    if not tally.samples_given:
        raise UserError(f"no usable sample in {', '.join(source.name for source in sources)}")


def table(path: Path, config: Config) -> dict[str, NDArray[Any]]:
    """A whole CSV file that needs no time or host: its named columns, as floats or, where they hold text, objects."""
    source, tally = Source(path), Tally()
    if not next(source.preview(), None):
        raise UserError(f"{source.name} is empty")
    sheet = Sheet(source, config.files)
    names = {at: name for at, name in enumerate(sheet.header.names) if name}
    if len(set(names.values())) < len(names):
        raise UserError(f"{sheet.header.where}: two columns have the same name")
    texts = [at for at in names if at in sheet.header.texts]
    numeric = [at for at in names if at not in texts]
    sheet.settle_decimal(numeric)
    parts = []
    for block in source.blocks(tally):
        _, words, values = sheet.read(block, texts, numeric, tally)
        columns = {at: np.array(each.texts(), object)[each.codes] for at, each in words.items()}
        filled = np.any([np.isfinite(values).any(1), *(column != "" for column in columns.values())], 0)
        parts.append({at: each[filled] for at, each in (columns | dict(zip(numeric, values.T, strict=True))).items()})
    return {name: np.concatenate([part[at] for part in parts]) for at, name in names.items()}


def _in_order(
    source: Source, config: Config, tally: Tally, classes: list[str] | None, sorter: order.Sorter
) -> Iterator[Samples]:
    head = next(source.preview(), None)
    if not head or head.text.isspace():
        log.warning("%s is empty", source.name)
        return
    if query_result.holds_query_result(head):
        yield from pivot(
            keyed.samples for keyed in sorter.sort(query_result.series(source, source.blocks(tally), config, tally))
        )
        return
    file = RecordFile(source, config) if holds_records(head) else CsvFile(source, config, classes)

    def counted() -> Iterator[Samples]:
        for batch in file.samples(source.blocks(tally), tally):
            tally.samples_read += len(batch)
            yield batch

    if isinstance(file, CsvFile) and file.long:
        yield from pivot(keyed.samples for keyed in sorter.sort(counted()))
    elif not file.may_be_export:
        yield from counted()
    elif order.OrderProbe().finds_export(file.samples(source.preview(), Tally(quiet=True), outline=True)):
        yield from (keyed.samples for keyed in sorter.sort(counted()))
    elif source.size is not None:
        yield from counted()
    else:
        probe = order.OrderProbe()
        for batch in counted():
            probe.see(batch)
            if probe.set_back:
                raise UserError(f"{source.name} goes back in time too late to be sorted: save it, and give the file")
            yield batch
