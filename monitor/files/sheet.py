"""A CSV file's cells, as columns. pyarrow does the work; Python sees only the distinct cells that pyarrow refuses.

pyarrow.array() and .to_numpy() are avoided throughout, because they import pandas, which takes half a second.
"""

import csv
import io
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.config.files import Files
from monitor.errors import UserError
from monitor.files import numbers
from monitor.files.header import Header, is_utf8, split, tidy
from monitor.files.source import Block, Source, Tally
from monitor.samples import Floats, Rows

_TEXT = pa.dictionary(pa.int32(), pa.string())
_POOL = pa.system_memory_pool()  # the default pool holds on to tens of MB


class Words(NamedTuple):
    """A column of text: row i is distinct[codes[i]]."""

    distinct: Any
    codes: Rows

    def texts(self) -> list[str]:
        return [tidy(text) for text in self.distinct.to_pylist()]


class Cells(NamedTuple):
    lines: Rows
    words: dict[int, Words]
    values: Floats


def floats(*columns: Any) -> Floats:
    """Arrow columns side by side."""
    batch = pa.record_batch(list(columns), names=[""] * len(columns))
    return np.asarray(batch.to_tensor(null_to_nan=True, memory_pool=_POOL))


class Sheet:
    def __init__(self, source: Source, settings: Files) -> None:
        self.source = source
        self.header = header = Header.find(source.name, next(source.preview()))
        self._decimal = settings.decimal
        self._units: dict[int, str] = {}
        self._width = len(header.names)
        self._needed = max(at for at, name in enumerate(header.names) if name) + 1

    def settle_decimal(self, columns: Sequence[int]) -> None:
        """Call before reading these columns as numbers."""
        plain = self.header.separator == "," and not any(
            "," in cell for at in columns for cell in self.header.cells(at)
        )
        hint = "set files.decimal to point or comma"
        self._decimal = self._decimal or (None if plain else self.settle(columns, numbers.readings, hint)) or "point"

    def settle[Choice: str](
        self, columns: Sequence[int], readings: Callable[[str], Mapping[Choice, float]], hint: str
    ) -> Choice | None:
        """The file's convention, from the first cells that allow only one. None if it does not matter."""
        doubt = None
        for block in self.source.preview():
            cells, votes = self.read(block, columns, [], Tally(quiet=True)), Counter[Choice]()
            for words in cells.words.values():
                for index, text in enumerate(words.texts()):
                    if len(allowed := readings(text)) == 1:
                        votes.update(allowed.keys())
                    elif not doubt and len(set(allowed.values())) > 1:
                        doubt = f"{self.where(cells.lines[np.argmax(words.codes == index)])}: {text!r}"
                    if votes.total() > 1000:
                        break
            if votes:
                return votes.most_common()[0][0]
        if doubt:
            raise UserError(f"{doubt} can be read in two ways, and nothing else in the file tells which: {hint}")
        return None

    def where(self, line: int) -> str:
        return f"{self.source.name}, line {line}"

    def read(self, block: Block, texts: Sequence[int], numeric: Sequence[int], tally: Tally) -> Cells:
        """The rows below the header. A cell that should be a number and is not is reported, and missing."""
        if block.line == 1:
            block = Block(self.header.line + 1, block.text.split("\n", self.header.line)[-1])
        lines = np.arange(block.line, block.line + block.text.count("\n"))
        kinds = dict.fromkeys(texts, _TEXT)
        as_numbers, as_text = kinds | dict.fromkeys(numeric, pa.float64()), kinds | dict.fromkeys(numeric, _TEXT)
        columns = None
        if ' "' not in block.text:  # pyarrow takes a quote after a space as part of the cell
            columns = self._parse(block.text, len(lines), as_numbers) or self._parse(block.text, len(lines), as_text)
        if not columns:
            rows = dict(self._rows(block, tally))
            csv.writer(mended := io.StringIO(), delimiter=self.header.separator).writerows(rows.values())
            lines = np.array(list(rows), np.int64)
            columns = self._parse(mended.getvalue(), len(lines), as_text)
        if not columns:
            nothing = Words(pa.nulls(0, pa.string()), lines[:0])
            return Cells(lines[:0], dict.fromkeys(texts, nothing), np.empty((0, len(numeric))))
        if numeric and columns[numeric[0]].type != _TEXT:
            values = floats(*(columns[at] for at in numeric))
        else:
            values = np.empty((len(lines), len(numeric)))
            for position, at in enumerate(numeric):
                values[:, position] = self._numbers(_words(columns[at]), at, lines, tally)
        values = np.where(np.isfinite(values), values, np.nan)
        return Cells(lines, {at: _words(columns[at]) for at in texts}, values)

    def _parse(self, text: str, rows: int, kinds: dict[int, Any]) -> dict[int, Any] | None:
        """None unless the text is that many well-formed rows."""
        with suppress(pa.ArrowInvalid, UnicodeEncodeError):
            data, names = text.encode(), [str(at) for at in range(self._width)]
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.header.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={str(at): kind for at, kind in kinds.items()},
                    include_columns=[str(at) for at in kinds],
                    decimal_point="," if self._decimal == "comma" else ".",
                ),
                memory_pool=_POOL,
            )
            if len(table) == rows:
                return {at: column.combine_chunks() for at, column in zip(kinds, table.columns, strict=True)}
        return None

    def _rows(self, block: Block, tally: Tally) -> Iterator[tuple[int, list[str]]]:
        """The slow way, for a block with ragged rows, stray quotes or line breaks inside cells."""
        lines, separator, at = block.lines(), self.header.separator, 0
        while at < len(lines):
            number, line, at = block.line + at, lines[at], at + 1
            if '"' in line and line.count('"') % 2:
                end = next((end for end in range(at, min(at + 100, len(lines))) if '"' in lines[end]), at - 1)
                with suppress(csv.Error):  # strict, so that two stray quotes do not swallow the rows between them
                    joined = "\n".join(lines[at - 1 : end + 1])
                    next(csv.reader([joined], delimiter=separator, skipinitialspace=True, strict=True))
                    line, at = joined, end + 1
            row = split(line, separator) if '"' in line else line.split(separator)
            if not "".join(row).strip():
                continue
            if not (line.isascii() or is_utf8(line)):
                tally.skip("row", self.where(number), "it is not UTF-8 text (export the file again as UTF-8)")
            elif len(row) < self._needed or "".join(row[self._width :]).strip():
                why = f"{line[:60]!r} has {len(row)} cells where the header has {self._width}"
                tally.skip("row", self.where(number), why)
            else:
                yield number, (row + [""] * self._width)[: self._width]

    def _numbers(self, words: Words, column: int, lines: Rows, tally: Tally) -> Floats:
        if self._decimal != "comma":
            with suppress(pa.ArrowInvalid):
                return floats(words.distinct.cast(pa.float64()))[:, 0].take(words.codes)
        texts = words.distinct.to_pylist()
        values, problems = np.full(len(texts), math.nan), {}
        for index, text in enumerate(texts):
            value, unit = numbers.number(text, self._decimal or "point") or (None, "")
            if value is None:
                problems[index] = f"is not a number with a decimal {self._decimal}"
            elif unit and unit != self._units.setdefault(column, unit):
                problems[index] = f"is not in {self._units[column]!r}, like the values above it"
            else:
                values[index] = value
        for row in np.flatnonzero(np.isin(words.codes, list(problems))).tolist():
            index = words.codes[row]
            why = f"{texts[index][:60]!r} in column {self.header.names[column]!r} {problems[index]}"
            tally.skip("value", self.where(lines[row]), why)
        return values[words.codes]


def _words(column: Any) -> Words:
    return Words(column.dictionary, np.from_dlpack(column.indices).astype(np.int64))
