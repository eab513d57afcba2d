"""A CSV file as a sheet."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.config.files import Files
from monitor.files.columns import POOL
from monitor.files.header import Header, is_utf8, split
from monitor.files.sheet import Cells, Sheet, Words
from monitor.files.source import Block, Source, Tally
from monitor.samples import Rows

_TEXT = pa.dictionary(pa.int32(), pa.string())


class CsvSheet(Sheet):
    def __init__(self, source: Source, settings: Files) -> None:
        header = Header.find(source.name, next(source.preview()))
        super().__init__(source.name, source.host, header, settings)
        self._source, self._width = source, len(header.names)
        self._needed = max(at for at, name in enumerate(header.names) if name) + 1
        cell = f'(?:"[^"\n\udc80-\udcff]*+"|[^"{header.separator}\n\udc80-\udcff]*+)'
        self._sound = re.compile(f"(?:{cell}(?:[{header.separator}]{cell}){{{self._width - 1}}}\n)*+")  # rows

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def cells(self, texts: Sequence[int], numeric: Sequence[int], tally: Tally | None = None) -> Iterator[Cells]:
        for block in self._source.blocks(tally) if tally else self._source.preview():
            if cells := self._read(block, texts, numeric, tally or Tally(quiet=True)):
                yield cells

    def _written(self, columns: Sequence[int]) -> Sequence[int]:
        commas = any("," in cell for at in columns for cell in self.header.cells(at))
        return columns if commas or self.header.separator != "," else ()

    def _read(self, block: Block, texts: Sequence[int], numeric: Sequence[int], tally: Tally) -> Cells | None:
        if block.line == 1:
            block = Block(self.header.line + 1, block.text.split("\n", self.header.line)[-1])
        text, lines = block.text, np.arange(block.line, block.line + block.text.count("\n"))
        kinds = dict.fromkeys(texts, _TEXT)
        as_numbers, as_text = kinds | dict.fromkeys(numeric, pa.float64()), kinds | dict.fromkeys(numeric, _TEXT)
        # pyarrow takes a quote after a space as part of the cell
        columns = None if ' "' in text else self._parse(text, len(lines), as_numbers)
        if not columns:
            text, lines = self._mended(block, lines, tally)
            columns = self._parse(text, len(lines), as_numbers) or self._parse(text, len(lines), as_text)
        if not columns:
            return None
        values = self._values({at: columns[at] for at in numeric}, lines, tally)
        return Cells(lines, {at: Words.of(columns[at]) for at in texts}, values, block)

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
                memory_pool=POOL,
            )
            if len(table) == rows:
                return {at: column.combine_chunks() for at, column in zip(kinds, table.columns, strict=True)}
        return None

    def _mended(self, block: Block, lines: Rows, tally: Tally) -> tuple[str, Rows]:
        """The text, and the line that each row begins on. Python sees only ragged rows and those with odd quotes."""
        text, pieces, kept, at, line = block.text, [], np.ones(len(lines), bool), 0, 0
        while sound := self._sound.match(text, at):
            pieces.append(sound[0])
            if (start := sound.end()) == len(text):
                break
            line += sound[0].count("\n")
            at = self._end_of_row(text, start) + 1
            row, span = self._row(text[start : at - 1], block.line + line, tally), text.count("\n", start, at)
            kept[line + bool(row) : line + span] = False
            pieces.append(row)
            line += span
        return "".join(pieces), lines[kept]

    def _end_of_row(self, text: str, start: int) -> int:
        """A cell in quotes may hold up to 100 line breaks."""
        end = text.index("\n", start)
        if (
            text.count('"', start, end) % 2
            and (quote := text.find('"', end)) > 0
            and text.count("\n", end, quote) <= 100
        ):
            with suppress(csv.Error):  # strict, so that two stray quotes do not swallow the rows between them
                joined = text[start : text.index("\n", quote)]
                next(csv.reader([joined], delimiter=self.header.separator, skipinitialspace=True, strict=True))
                return start + len(joined)
        return end

    def _row(self, line: str, number: int, tally: Tally) -> str:
        """As pyarrow can read it, or nothing."""
        separator = self.header.separator
        row = split(line, separator) if '"' in line else line.split(separator)
        if not "".join(row).strip():
            return ""
        if not (line.isascii() or is_utf8(line)):
            tally.skip("row", self.where(number), "it is not UTF-8 text (export the file again as UTF-8)")
        elif len(row) < self._needed or "".join(row[self._width :]).strip():
            why = f"{line[:60]!r} has {len(row)} cells where the header has {self._width}"
            tally.skip("row", self.where(number), why)
        else:
            row = (row + [""] * self._width)[: self._width]
            return '"' + f'"{separator}"'.join([cell.replace('"', '""') for cell in row]) + '"\n'
        return ""
