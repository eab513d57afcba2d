"""Where a CSV file's table begins, what separates its cells, and what its columns are for."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from monitor.errors import UserError
from monitor.files import dates, numbers
from monitor.files.source import Block

TIME_NAMES = ("timestamp", "datetime", "time", "date", "ts", "epoch", "unixtime")
HOST_NAMES = ("host", "hostname", "instance", "instanceid", "server", "servername", "node", "machine", "vm")
_SEPARATORS = "\t;|,"  # the comma loses a tie, since it also stands inside numbers
_PLAINLY_NUMERIC = re.compile(r"#|-?[0-9]+\.?[0-9]*$")  # or a spreadsheet's error, such as #DIV/0!
_NO_YEAR = re.compile(r"(\d\d?|[A-Za-z]{3})[-/. ](\d\d?|[A-Za-z]{3})\.? +\d\d?:[\d:.]+")
_PERFMON = re.compile(r"\(PDH-[CT]SV [\d.]+\).*\((-?\d+)\)")  # the time column, with its minutes behind UTC
_COUNTER_PATH = re.compile(r"\\\\([^\\]+)\\(.+)")  # \\host\object\counter
_TITLE_ROWS = 50
TYPICAL_ROWS = 200


class NoTimeColumn(UserError):
    """The file may be a plain table, but it is not a stream of samples."""


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def bare(name: str) -> str:
    """`Host Name` as hostname, `Time (UTC)` as time."""
    return re.sub(r"[(\[].*|[\W_]", "", name.lower())


def split(line: str, separator: str) -> list[str]:
    try:
        return [tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def typical(rows: int) -> list[int]:
    """Of so many rows, those that stand for all: the first ones, and as many from the rest."""
    return [*range(min(rows, TYPICAL_ROWS)), *range(TYPICAL_ROWS, rows, rows // TYPICAL_ROWS + 1)]


def is_date(cell: str) -> bool:
    return bool(dates.readings(cell) or dates.COMPACT.fullmatch(cell))


def _is_value(cell: str) -> bool:
    return bool(numbers.readings(cell)) or is_date(cell)


@dataclass
class Header:
    where: str
    line: int
    separator: str
    names: list[str]
    rows: list[list[str]]  # typical ones
    only_host: str | None = None  # if the header itself names the one host
    behind_utc: float | None = None  # seconds, if the header gives the time zone

    @classmethod
    def find(cls, name: str, block: Block) -> Header:
        lines = block.lines()
        top = [(number, line) for number, line in enumerate(lines[: _TITLE_ROWS * 2], 1) if line.strip(" \t;|,")]

        def agreement(separator: str) -> int:
            widths = Counter(len(split(line, separator)) for _, line in top)
            return max((count for width, count in widths.items() if width > 1), default=0)

        def fit(separator: str) -> tuple[int, bool]:
            """Of a semicolon and the tab after it, the tab is only padding."""
            return agreement(separator), not any(
                mark + separator in line for _, line in top[-1:] for mark in ";|" if mark != separator
            )

        if any(line.startswith("AAA,") for _, line in top[:1]):
            raise UserError(f"{name} is a recording of nmon: export one of its sections as CSV")
        separator = max(_SEPARATORS, key=fit) if any(map(agreement, _SEPARATORS)) else ","
        rows = [split(line, separator) for _, line in top]

        def likeness(index: int) -> tuple[bool, bool, int]:
            row, below = rows[index], rows[index + 1 : index + 4]
            times = [at for at, cell in enumerate(row) if bare(cell) in TIME_NAMES and len(row) > 1]
            over_values = not below or (len(below[0]) >= len(row) - 1 and any(map(_is_value, below[0])))
            return (
                not any(map(is_date, row))  # a title may say "Date:", and then give it
                and any(_is_value(each[at]) for at in times for each in below if at < len(each)),
                over_values and not any(map(_is_value, row)) and (index == 0 or bool(below)),
                sum(map(bool, row)),
            )

        best = max(range(min(len(rows), _TITLE_ROWS)), key=likeness, default=None)
        if "\0" in block.text[:4] or "\udcff" in block.text[:2] or (best is not None and not is_utf8(top[best][1])):
            raise UserError(f"{name} is not UTF-8 text: export it again as CSV in UTF-8")
        if best is None or not any(likeness(best)[:2]) or not any(rows[best]):
            raise UserError(f"{name} has no row of column names, such as timestamp,host,cpu, above its values")
        line, names = top[best][0], rows[best]
        padded = [split(lines[line + at], separator) + [""] * len(names) for at in typical(len(lines) - line)]
        header = cls(f"{name}, line {line}", line, separator, names, [row[: len(names)] for row in padded])
        header._read_notes(rows[:best])
        return header

    def _read_notes(self, titles: list[list[str]]) -> None:
        """What an export says about itself, in its title rows and its columns' names."""
        said = (row[1] for row in titles if len(row) > 1 and bare(row[0]) in HOST_NAMES)
        self.only_host = next(filter(None, said), None)
        if perfmon := _PERFMON.fullmatch(self.names[0]):
            self.behind_utc = 60.0 * int(perfmon[1])
        paths = {at: path for at, name in enumerate(self.names) if (path := _COUNTER_PATH.fullmatch(name))}
        if len({path[1] for path in paths.values()}) == 1:
            for at, path in paths.items():
                self.only_host, self.names[at] = path.groups()

    def cells(self, column: int) -> list[str]:
        """Typical cells that are not empty."""
        return [row[column] for row in self.rows if row[column].lower() not in numbers.MISSING]

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        cells = self.cells(column)
        return bool(cells) and 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)

    @cached_property
    def texts(self) -> list[int]:
        """The columns that hold words. An empty one counts as numbers, since hosts differ in their metrics."""

        def numeric(cell: str) -> object:
            return _PLAINLY_NUMERIC.match(cell) or numbers.number(cell, "point") or numbers.number(cell, "comma")

        return [at for at in range(len(self.names)) if self.cells(at) and not self.mostly(at, numeric)]

    def named(self, wanted: Sequence[str]) -> list[int]:
        """The columns with these names, whatever their case and punctuation, in the order wanted."""
        return [at for each in wanted for at, name in enumerate(self.names) if bare(name) == each]

    def chosen(self, name: str, setting: str) -> int:
        for at, each in enumerate(self.names):
            if each.lower() == name.lower():
                return at
        raise UserError(f"{self.where}: {setting} is {name!r}, but the columns are {self.listed()}")

    def listed(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.names[:12]) + ", ..." * (len(self.names) > 12)

    def time(self, setting: str | None) -> list[int]:
        """One column, or a date's and then a time of day's."""
        columns = range(len(self.names))
        named = [self.chosen(setting, "files.time_column")] if setting else self.named(TIME_NAMES)
        found = [at for at in named if self.mostly(at, _is_value)]
        if not setting:
            found += [at for at in self.texts if self.mostly(at, is_date)]
        if not (found := found or named):
            raise NoTimeColumn(
                f"{self.where}: none of the columns {self.listed()} is the time: "
                "name it timestamp, or set files.time_column"
            )
        if not self.mostly(found[0], _is_value) and self.mostly(found[0], _NO_YEAR.fullmatch):
            raise UserError(
                f"{self.where}: times such as {self.cells(found[0])[0]!r} have no year: "
                "export full dates or Unix time, as `dstat --epoch` does"
            )
        if found[0] in self.texts and not self.mostly(found[0], dates.CLOCK.search):
            return found[:1] + [at for at in columns if self.mostly(at, dates.CLOCK.fullmatch)][:1]
        return found[:1]

    def host(self, setting: str | None) -> int | None:
        if setting:
            return self.chosen(setting, "files.host_column")
        # a column of numbers called `node` or `instance` may be a metric
        words = (at for at in self.named(HOST_NAMES) if at in self.texts or bare(self.names[at]).startswith("host"))
        return next(words, None)


def is_utf8(text: str) -> bool:
    return not re.search("[\udc80-\udcff]", text)
