"""A Parquet file, or a table in memory, as a sheet. Its columns mean what they would in a CSV file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from monitor.config.files import Files
from monitor.errors import UserError
from monitor.files.columns import PER_SECOND, of_rows
from monitor.files.header import Header, tidy, typical
from monitor.files.sheet import Cells, Sheet, Words
from monitor.files.source import Tally

_CELLS = 1 << 18  # in one batch
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # as pandas stores it


@dataclass(frozen=True)
class ArrowSource:
    name: str
    host: str  # for a table that names none
    size: int  # bytes
    rows: int
    schema: Any
    batches: Callable[[int, list[str]], Iterable[Any]]  # of up to so many rows, with these columns

    @classmethod
    def of_table(cls, table: Any, name: str, host: str) -> Self:
        def batches(rows: int, columns: list[str]) -> Iterator[Any]:
            for start in range(0, len(table), rows):  # however small its own chunks are
                yield from table.select(columns).slice(start, rows).combine_chunks().to_batches()

        return cls(name, host, table.nbytes, len(table), table.schema, batches)

    @classmethod
    def of_parquet(cls, path: Path) -> Self:
        @contextmanager
        def opened() -> Iterator[Any]:
            try:
                with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                    yield file
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{path} is a damaged Parquet file: {str(error)[:200]!r}") from error

        def batches(rows: int, columns: list[str]) -> Iterator[Any]:
            with opened() as file:
                yield from file.iter_batches(rows, columns=columns, use_threads=False)

        with opened() as file:
            return cls(str(path), path.stem, path.stat().st_size, file.metadata.num_rows, file.schema_arrow, batches)


class ArrowSheet(Sheet):
    def __init__(self, source: ArrowSource, settings: Files) -> None:
        self._source = source
        self._fields = [field for field in source.schema if _is_usable(field)]
        names = [field.name for field in self._fields]
        if len(set(names)) < len(names):
            raise UserError(f"{source.name}: two columns have the same name")
        if not names:
            raise UserError(f"{source.name} has no column of times, numbers or text")
        self._rows = _CELLS // len(names) + 1
        top = next(iter(source.batches(self._rows, names)))
        chosen = of_rows(np.array(typical(len(top))))
        with self._casting():
            cells = [
                [tidy(cell or "") for cell in _as_text(_decoded(each).take(chosen)).to_pylist()] for each in top.columns
            ]
        header = Header(source.name, 0, "", list(map(tidy, names)), list(map(list, zip(*cells, strict=True))))
        # A column that is empty at the top is known by its type.
        header.texts = [
            at
            for at, field in enumerate(self._fields)
            if not _is_numeric(field.type) and (at in header.texts or not (header.cells(at) or field.type == pa.null()))
        ]
        super().__init__(source.name, source.host, header, settings)

    def where(self, line: int) -> str:
        return f"{self.name}, row {line}"

    def cells(self, texts: Sequence[int], numeric: Sequence[int], tally: Tally | None = None) -> Iterator[Cells]:
        names, done, source = {at: self._fields[at].name for at in (*texts, *numeric)}, 0, self._source
        for batch in source.batches(self._rows, list(names.values())):
            lines = np.arange(done, done + len(batch)) + 1
            with self._casting():
                words = {at: Words.of(_encoded(batch[names[at]])) for at in texts}
                columns = {at: _for_numbers(batch[names[at]]) for at in numeric}
            if tally:
                tally.bytes_read += source.size * len(batch) // source.rows
            done += len(batch)
            yield Cells(lines, words, self._values(columns, lines, tally or Tally(quiet=True)))

    def _written(self, columns: Sequence[int]) -> Sequence[int]:
        return [at for at in columns if any("," in cell for cell in self.header.cells(at))]

    @contextmanager
    def _casting(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise UserError(f"{self._source.name} has a column that cannot be read: {str(error)[:200]!r}") from error


def _plain(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is_usable(field: Any) -> bool:
    kind = _plain(field.type)
    if _UNNAMED_INDEX.fullmatch(field.name) and _is_numeric(kind):  # the rows' numbers
        return False
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind) or isinstance(kind, pa.BaseExtensionType))


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(test(_plain(kind)) for test in tests)


def _decoded(column: Any) -> Any:
    """In one of the types that every kernel takes: times, numbers or plain text."""
    if pa.types.is_dictionary(column.type):
        return _decoded(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(column.type):  # only whether it has a zone matters
        return column.cast(pa.timestamp(column.type.unit, column.type.tz and "UTC"))
    if pa.types.is_duration(column.type):
        return pc.divide(column.view(pa.int64()).cast(pa.float64(), safe=False), PER_SECOND[column.type.unit])
    if _is_numeric(column.type):
        return column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:  # bytes that are no text, such as an id's
        return pa.array([(cell or b"").decode(errors="backslashreplace") for cell in column.to_pylist()], pa.string())


def _as_text(column: Any) -> Any:
    return _decoded(column).cast(pa.string())


def _encoded(column: Any) -> Any:
    return _decoded(column).dictionary_encode(null_encoding="encode")


def _for_numbers(column: Any) -> Any:
    return _decoded(column).cast(pa.float64(), safe=False) if _is_numeric(column.type) else _encoded(_as_text(column))
