"""A table's time column as Unix seconds."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config import Config
from monitor.files import dates, numbers
from monitor.files.columns import PER_SECOND, floats
from monitor.files.header import is_date
from monitor.files.sheet import Cells, Sheet, Words
from monitor.intake import times
from monitor.samples import MAX_TIME, Floats

_SERIAL_1970, _SERIAL_2000, _SERIAL_2100 = 25569, 36526, 73051  # a spreadsheet's count of days


def time_columns(sheet: Sheet, config: Config) -> tuple[list[int], dates.Order | None]:
    """Where the time is, and whether its day or its month comes first."""
    columns, order = sheet.header.time(config.files.time_column), config.files.date_order
    readings = [dates.readings(cell) for cell in sheet.header.cells(columns[0])]
    if not order and any(len(each) == 1 or len(set(each.values())) > 1 for each in readings):
        order = sheet.settle(columns[:1], dates.readings, "set files.date_order to day_first or month_first")
    return columns, order


class Stamps:
    """For one pass over the file, since the hour that comes twice in autumn depends on the rows before."""

    def __init__(self, sheet: Sheet, columns: list[int], order: dates.Order | None, zone: str) -> None:
        self._columns, self._order = columns, order
        header, column = sheet.header, columns[0]
        fixed = "utc" in header.names[column].lower() or header.behind_utc is not None
        self._behind_utc = header.behind_utc or 0.0
        self._clock = dates.LocalClock("UTC" if fixed else zone)
        self._dated = header.mostly(column, is_date)
        days = [day for cell in header.cells(column) for day in numbers.readings(cell).values()]
        self._serial = any(day % 1 for day in days) and _SERIAL_2000 < np.median(days) < _SERIAL_2100

    def text(self, cells: Cells, row: int) -> str:
        words = [cells.words[column] for column in self._columns]
        return " ".join(str(each.distinct[each.codes[row]].as_py() or "") for each in words).strip()

    def seconds(self, cells: Cells, hosts: np.ndarray) -> Floats:
        """NaN where the time cannot be read."""
        words, *clock = (cells.words[column] for column in self._columns)
        if clock:
            days, hours = words.texts(), clock[0].texts()
            pairs, index = np.unique(words.codes * len(hours) + clock[0].codes, return_inverse=True)
            read = [self._one(f"{days[pair // len(hours)]} {hours[pair % len(hours)]}") for pair in pairs.tolist()]
            time, local = np.array(read).reshape(-1, 2).T
        else:
            index = words.codes
            time, local = self._all(words) or np.array(list(map(self._one, words.texts()))).reshape(-1, 2).T
        time, rows = time[index], np.flatnonzero(local[index] * np.isfinite(time[index]))
        if len(rows):
            time[rows] = self._clock.absolute(time[rows], hosts[rows]) + self._behind_utc
        return np.where((time >= 0) & (time < MAX_TIME), time, np.nan)

    def _all(self, words: Words) -> tuple[Floats, Floats] | None:
        """The usual spellings, with no Python call for each: the times, and whether they are local."""
        distinct = words.distinct
        if pa.types.is_timestamp(distinct.type):
            return _seconds(distinct)
        if not self._dated and not self._serial:
            with suppress(pa.ArrowInvalid):
                return times.seconds(floats(distinct.cast(pa.float64(), safe=False))[:, 0]), np.zeros(len(distinct))
        for zone in ("UTC", None) if distinct.type == pa.string() else ():
            with suppress(pa.ArrowInvalid):
                return _seconds(distinct.cast(pa.timestamp("ns", zone)))
        return None

    def _one(self, text: str) -> tuple[float, bool]:
        if not self._dated and re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", text):
            number = float(text.replace(",", "."))
            if self._serial:
                return np.rint((number - _SERIAL_1970) * 86400), True
            return float(times.seconds(np.array([number]))[0]), False
        wall, clock = dates.moment(text, self._order) or (np.nan, "UTC")
        return (wall if clock in ("UTC", "") or self._clock.is_named(clock, wall) else np.nan), clock != "UTC"


def _seconds(moments: Any) -> tuple[Floats, Floats]:
    """Of Arrow's timestamps, which are local if they have no zone."""
    if moments.type.unit == "ns":  # more digits than a float has
        moments = moments.cast(pa.timestamp("us", moments.type.tz), safe=False)
    counts = floats(moments.view(pa.int64()).cast(pa.float64(), safe=False))[:, 0]
    return counts / PER_SECOND[moments.type.unit], np.full(len(moments), float(moments.type.tz is None))
