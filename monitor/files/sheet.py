"""A table's cells, as columns. pyarrow does the work; Python sees only the distinct cells that pyarrow refuses."""

import abc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from monitor.config.files import Files
from monitor.errors import UserError
from monitor.files import numbers
from monitor.files.columns import floats
from monitor.files.header import Header, tidy
from monitor.files.source import Block, Tally
from monitor.samples import Floats, Rows


class Words(NamedTuple):
    """A column of few values, usually text: row i is distinct[codes[i]]."""

    distinct: Any
    codes: Rows

    @classmethod
    def of(cls, encoded: Any) -> Words:
        return cls(encoded.dictionary, np.from_dlpack(encoded.indices).astype(np.int64))

    def texts(self) -> list[str]:
        return [tidy(text or "") for text in self.distinct.cast(pa.string()).to_pylist()]


class Cells(NamedTuple):
    lines: Rows
    words: dict[int, Words]
    values: Floats
    block: Block | None = None  # the text that they were read from


class Sheet(abc.ABC):
    def __init__(self, name: str, host: str, header: Header, settings: Files) -> None:
        """`host` is for a table that names none."""
        self.name, self.host, self.header = name, header.only_host or host, header
        self._decimal = settings.decimal
        self._units: dict[int, str] = {}

    @abc.abstractmethod
    def cells(self, texts: Sequence[int], numeric: Sequence[int], tally: Tally | None = None) -> Iterator[Cells]:
        """Some rows at a time. With no tally it is a preview, which uses nothing up and reports nothing.

        A cell that should be a number and is not is reported, and missing.
        """

    @abc.abstractmethod
    def where(self, line: int) -> str: ...

    @abc.abstractmethod
    def _written(self, columns: Sequence[int]) -> Sequence[int]:
        """Those of these columns whose decimal mark may be in doubt."""

    def settle_decimal(self, columns: Sequence[int]) -> None:
        """Call before reading these columns as numbers."""
        if not self._decimal and (written := self._written(columns)):
            self._decimal = self.settle(written, numbers.readings, "set files.decimal to point or comma")
        self._decimal = self._decimal or "point"

    def settle[Choice: str](
        self, columns: Sequence[int], readings: Callable[[str], Mapping[Choice, float]], hint: str
    ) -> Choice | None:
        """The file's convention, from the first cells that allow only one. None if it does not matter."""
        doubt = None
        for cells in self.cells(columns, []):
            votes = Counter[Choice]()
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

    def _values(self, columns: Mapping[int, Any], lines: Rows, tally: Tally) -> Floats:
        """Of columns that hold floats or encoded text."""
        values = np.empty((len(lines), len(columns)))
        plain = [column.type == pa.float64() for column in columns.values()]
        if plain and all(plain):
            values = floats(*columns.values())
        else:
            for place, (at, column) in enumerate(columns.items()):
                values[:, place] = floats(column)[:, 0] if plain[place] else self._numbers(column, at, lines, tally)
        return np.where(np.isfinite(values), values, np.nan)

    def _numbers(self, encoded: Any, column: int, lines: Rows, tally: Tally) -> Floats:
        distinct, codes = Words.of(encoded)
        if self._decimal != "comma":
            with suppress(pa.ArrowInvalid):
                return floats(distinct.cast(pa.float64()))[:, 0].take(codes)
        mark = "," if self._decimal == "comma" else "."
        plain = pc.match_substring_regex(distinct, rf"^-?[0-9]+([{mark}][0-9]+)?$")
        values, problems = np.full(len(distinct), np.nan), {}
        is_plain = floats(plain.cast(pa.float64()))[:, 0] == 1
        values[is_plain] = floats(pc.replace_substring(distinct.filter(plain), mark, ".").cast(pa.float64()))[:, 0]
        texts = distinct.to_pylist()
        for index in np.flatnonzero(~is_plain).tolist():
            value, unit = numbers.number(texts[index] or "", self._decimal or "point") or (None, "")
            if value is None:
                problems[index] = f"is not a number with a decimal {self._decimal}"
            elif unit and unit != self._units.setdefault(column, unit):
                problems[index] = f"is not in {self._units[column]!r}, like the values above it"
            else:
                values[index] = value
        for row in np.flatnonzero(np.isin(codes, list(problems))).tolist():
            why = f"{texts[codes[row]][:60]!r} in column {self.header.names[column]!r} {problems[codes[row]]}"
            tally.skip("value", self.where(lines[row]), why)
        return values[codes]
