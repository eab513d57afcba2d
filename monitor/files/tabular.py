"""A table's rows as samples."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from monitor.config import Config
from monitor.errors import UserError
from monitor.files import numbers
from monitor.files.header import TIME_NAMES, TYPICAL_ROWS, bare
from monitor.files.sheet import Cells, Sheet
from monitor.files.source import Block, Tally
from monitor.files.stamps import Stamps, time_columns
from monitor.samples import MAX_METRICS, MAX_NAME_LENGTH, Layout, Rows, Samples, part_labels

_USUAL = ("cpu", "memory", "traffic", "load", "disk")
_VALUE_NAMES = ("value", "val", "metricvalue")
_METRIC_NAMES = ("metric", "metricname", "name", "series", "field", "item", "key", "counter", "variable")
_CORE_NAMES = ("cpu", "core", "cpuid", "coreid", "processor")
_CORE = re.compile(r"-?\d{1,3}|all")
_NOTES = ("interval", "unit", "units")  # about the rows, and no metrics
_NORMAL = ("false", "no", "n", "f", "normal", "ok", "healthy", "good", "benign")
_ANOMALOUS = ("true", "yes", "y", "t")

log = logging.getLogger(__name__)


class TableFile:
    may_be_export = True

    def __init__(self, sheet: Sheet, config: Config, classes: list[str] | None) -> None:
        self._sheet, header = sheet, sheet.header
        self._zone, self._classes = config.timezone, classes
        self._time, self._order = time_columns(sheet, config)
        self._host = header.host(config.files.host_column)
        free = {at: name for at, name in enumerate(header.names) if name and at not in (*self._time, self._host)}
        self._truth = [at for at, name in free.items() if name.lower() == "label"][:1]
        self._tags = {
            at: tag for tag in config.input.labels for at, name in free.items() if name.lower() == tag.lower()
        }
        parts = part_labels(header.names)
        self._tags |= {at: name for at, name in free.items() if name in parts and at in header.texts}
        wordy = {name.lower(): at for at, name in free.items() if at in header.texts or not header.cells(at)}
        groups = {wordy[tag.lower()]: tag for tag in config.input.group_by if tag.lower() in wordy}
        self._keys: list[int] = []
        self._tags |= {at: tag for at, tag in groups.items() if not self._tells_apart(at)}  # as one host's services do
        rest = [at for at in free if at not in (*self._truth, *self._tags)]
        rest = [at for at in rest if at not in header.named(_NOTES)]
        self._keys += self._key_columns(rest)
        if self._host is None and [bare(free[at]) for at in self._keys] == ["series"]:  # Grafana's series as rows
            self._host = self._keys.pop()
        rest = [at for at in rest if at not in (self._host, *self._keys)]
        self.long = bool(self._keys)  # whether a sample takes several rows
        self._numeric = [at for at in rest if at not in header.texts]
        self._known = known = {name.lower(): name for name in (*_USUAL, *config.detection.metrics)}
        shouted = "".join(header.names).isupper()
        self._metrics = tuple(_metric_name(free[at], known, shouted) for at in self._numeric)
        self._check_names()
        used = (*self._truth, *self._keys, self._host)
        self._words = [at for at in free if at in header.texts and at not in used]
        if telling := [at for at in self._words if self._tells_apart(at)]:
            raise self._merged(telling[:1])
        sheet.settle_decimal(self._numeric)
        for at in sorted({*rest} & {*header.texts}):
            log.info(
                "%s: column %r is left out: it holds text, such as %.40r",
                sheet.name,
                free[at],
                next(iter(header.cells(at)), ""),
            )

    def samples(self, tally: Tally | None = None) -> Iterator[Samples]:
        """With no tally it is a preview, which has only hosts and times."""
        stamps = Stamps(self._sheet, self._time, self._order, self._zone)
        skipped = tally or Tally(quiet=True)
        whose = [at for at in (self._host, *self._tags, *self._keys) if at is not None]
        texts = list(dict.fromkeys([*self._time, *whose, *self._truth]))
        for cells in self._sheet.cells(texts, self._numeric if tally else [], tally):
            layouts, layout = self._layouts(cells, whose)
            hosts = np.array([each.host for each in layouts], object)[layout]
            time, truth = stamps.seconds(cells, hosts), None
            for at in self._truth:
                words = cells.words[at]
                truth = np.array([label(text, self._classes) for text in words.texts()], float)[words.codes]
            named = np.array([0 < len(each.host) <= MAX_NAME_LENGTH for each in layouts], bool)[layout]
            good = named & np.isfinite(time)
            for row in np.flatnonzero(~good).tolist():
                text, where = stamps.text(cells, row), self._sheet.where(cells.lines[row])
                if math.isfinite(time[row]):
                    why = f"a host's name must have 1 to {MAX_NAME_LENGTH} characters"
                elif text or (self._host is not None and hosts[row]) or np.isfinite(cells.values[row]).any():
                    why = f"{text[:60]!r} is not a time such as 2026-01-05T10:00:00Z, or 1767607200 in Unix time"
                else:
                    continue
                skipped.skip("row", where, why)
            if cells.block and not good.all():
                self._check_one_header(cells.block, cells.lines[~good])
            samples = Samples(layouts, layout, time, cells.values, truth)
            yield samples if good.all() else samples.take(good)

    def checked(self, in_order: Iterator[Samples]) -> Iterator[Samples]:
        """Where series come one after another, only the sorted rows show that they share hosts and times."""
        for samples in islice(in_order, bool(self._words)):
            top = samples.take(slice(TYPICAL_ROWS))
            keys = [(top.layouts[at][:2], time) for at, time in zip(top.layout, top.time, strict=True)]
            if _many_more(len(set(zip(keys, map(bytes, top.values), strict=True))), len(set(keys))):
                raise self._merged(self._words)
            yield samples
        yield from in_order

    def _layouts(self, cells: Cells, whose: list[int]) -> tuple[list[Layout], Rows]:
        layout, first = np.zeros(len(cells.lines), np.int64), np.arange(len(cells.lines))[:1]
        for at in whose:
            words = cells.words[at]
            if at == whose[0]:  # pyarrow has numbered these already
                layout, first = words.codes, np.empty(len(words.distinct), np.int64)
                first[layout] = np.arange(len(layout))
            else:
                _, first, layout = np.unique(layout * len(words.distinct) + words.codes, True, True)
        texts = {at: np.array(cells.words[at].texts(), object)[cells.words[at].codes[first]] for at in whose}
        hosts = [self._sheet.host] * len(first) if self._host is None else texts[self._host]
        tags = sorted((tag, texts[at]) for at, tag in self._tags.items())
        return [
            Layout(
                host,
                self._names([texts[at][index] for at in self._keys]),
                tuple((tag, each[index][:MAX_NAME_LENGTH]) for tag, each in tags if each[index]),
            )
            for index, host in enumerate(hosts)
        ], layout

    def _key_columns(self, columns: list[int]) -> list[int]:
        """The columns that say what a row's numbers measure: the words beside a lone `value`, or a core's number."""
        header = self._sheet.header
        numeric = [at for at in columns if at not in header.texts]
        if len(numeric) == 1 and numeric[0] in header.named(_VALUE_NAMES):
            named = header.named(_METRIC_NAMES)  # the first rows may all be of one series
            return [at for at in columns if at in header.texts and (at in named or len(set(header.cells(at))) > 1)]
        cores = [at for at in header.named(_CORE_NAMES) if at in columns and len(numeric) > 1]
        return [at for at in cores if header.mostly(at, _CORE.fullmatch) and self._tells_apart(at)][:1]

    def _names(self, keys: list[str]) -> tuple[str, ...]:
        """The metrics of a row with these cells in its key columns."""
        if not keys:
            return self._metrics
        if len(self._metrics) == 1 and bare(self._metrics[0]) in _VALUE_NAMES:
            return (_metric_name(" ".join(filter(None, keys)), self._known, False)[:MAX_NAME_LENGTH] or "value",)
        core = f"{self._sheet.header.names[self._keys[0]]} {keys[0]}"
        return tuple(f"{core} {name}"[:MAX_NAME_LENGTH] for name in self._metrics)

    def _tells_apart(self, column: int) -> bool:
        """Whether rows that share a host and a time differ in this column."""
        key = [at for at in (*self._time, self._host, *self._keys) if at is not None]

        def distinct(columns: list[int]) -> int:
            return len({tuple(row[at] for at in columns) for row in self._sheet.header.rows[:TYPICAL_ROWS]})

        return _many_more(distinct([*key, column]), distinct(key))

    def _check_names(self) -> None:
        header = self._sheet.header
        if not self._metrics:
            raise UserError(f"{header.where}: none of the columns {header.listed()} holds numbers to watch")
        if len(self._metrics) > MAX_METRICS or max(map(len, self._metrics)) > MAX_NAME_LENGTH:
            raise UserError(
                f"{header.where}: a host may have up to {MAX_METRICS} metrics, "
                f"with names of up to {MAX_NAME_LENGTH} characters"
            )
        name, count = Counter(self._metrics).most_common(1)[0]
        if count > 1:
            raise UserError(f"{header.where}: {count} columns are named {name!r}: rename or remove all but one")

    def _merged(self, columns: list[int]) -> UserError:
        """Rows that share a host and a time would be dropped as repeats, although a column tells them apart."""
        header = self._sheet.header
        names = " or ".join(repr(header.names[at]) for at in columns)
        return UserError(
            f"{header.where}: rows with the same time differ in the column {names}. If it names what to watch, "
            "set files.host_column to it; if the metric, call it metric, beside one column of numbers named value"
        )

    def _check_one_header(self, block: Block, suspects: Rows) -> None:
        """Files joined with cat may list their columns in different orders."""
        header = self._sheet.header
        names = list(filter(None, map(bare, header.names)))
        if (time := bare(header.names[self._time[0]])) not in TIME_NAMES:
            return
        lines = block.lines()
        for number in suspects.tolist():
            if time in (line := lines[number - block.line]).lower():
                cells = list(filter(None, map(bare, line.split(header.separator))))
                if time in cells and cells != names and len(set(cells) & set(names)) > 1:
                    raise UserError(
                        f"{self._sheet.where(number)}: a second header, with other columns, begins here: "
                        "give the parts as separate files"
                    )


def label(text: str, classes: list[str] | None) -> float:
    """0 if normal and NaN if unlabelled. A kind of fault is its place in `classes`, which grows, or with none, 1."""
    value, _ = numbers.number(text, "point") or numbers.number(text, "comma") or (None, "")
    if value is not None and (value in (0, 1) or math.isnan(value)):
        return value
    if text.lower() in _NORMAL or text.lower() in _ANOMALOUS or classes is None:
        return float(text.lower() not in _NORMAL)
    if text not in classes:
        classes.append(text)
    return classes.index(text)


def _many_more(rows: int, moments: int) -> bool:
    """Than a few repeated samples would explain."""
    return rows > 1.4 * moments + 1


def _metric_name(name: str, known: dict[str, str], shouted: bool) -> str:
    """A column's own name, except that `CPU (%)` and `Memory` are the metrics that the configuration knows."""
    plain = re.sub(r"\s*[(\[]?%[)\]]?$", "", name.lower())
    return known.get(plain) or (name.lower() if shouted else re.sub("(?i)_total$", "_total", name))
