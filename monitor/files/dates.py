"""Dates as spreadsheets and dashboards write them, and local time made absolute."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from monitor.samples import MAX_TIME, Floats

Order = Literal["day_first", "month_first"]

CLOCK = re.compile(
    r"(?:(?<=\d)T|(?<![\d:]))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?:\s*(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?P<name>[a-z]{1,5}\b)?\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?(?: \(.*\)| [a-z]{3,5}$)?",
    re.IGNORECASE,
)
COMPACT = re.compile(r"(20\d\d)([01]\d)([0-3]\d)(?:T?(\d\d)(\d\d)(\d\d)?)?(Z?)")
_WITH_MONTH = "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d"
_NOISE = re.compile(r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|(?<=\d)(?:st|nd|rd|th)\b|[,@]")
_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_SLOT = 900  # every zone changes its clocks on a quarter of an hour


def moment(text: str, order: Order | None) -> tuple[float, str] | None:
    """Seconds since 1970 and the clock that they are on: UTC, the name of another, or empty when the text has none."""
    if text[4:5] == "-" == text[7:8]:  # the usual case, ten times quicker
        with suppress(ValueError):
            read = datetime.fromisoformat(text)
            return read.replace(tzinfo=read.tzinfo or UTC).timestamp(), "UTC" if read.tzinfo else ""
    if compact := COMPACT.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}{}".format(*compact.groups("00"))
    clock = CLOCK.search(text)
    days = readings(text)
    day = days.get(order) if order else next(iter(days.values())) if len(set(days.values())) == 1 else None
    if day is None or not clock:
        return None if day is None else (day, "")
    hour, minute, zone = int(clock["hour"]), int(clock["minute"]), (clock["name"] or "").upper()
    if minute > 59 or hour > (12 if clock["half"] else 23):
        return None
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    whole = day + hour * 3600 + minute * 60
    if clock["sign"]:
        whole -= int(f"{clock['sign']}1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    seconds = round(whole + float((clock["second"] or "0").replace(",", ".")), 6)
    return seconds, "UTC" if clock["sign"] or zone in ("Z", "GMT") else zone


def readings(text: str) -> dict[Order, float]:
    """The start of the text's day, under each order that allows it."""
    return _days(CLOCK.sub(" ", text, count=1)) if len(text) < 100 else {}


@lru_cache(1 << 10)
def _days(text: str) -> dict[Order, float]:
    text = _NOISE.sub(" ", text.lower()).strip(" :").rstrip(".")
    if len(parts := re.split(r"[-/. ]+", text)) != 3 or not text.isascii():
        return {}
    plain = " ".join("sep" if part == "sept" else part for part in parts)
    word = max(filter(str.isalpha, plain.split()), default="")
    named = [each.replace("%b", "%B") if len(word) > 3 else each for each in _WITH_MONTH]
    # 1.2.26 may be a version, and 26-01-02 may begin with its year.
    years = "Yy" if re.fullmatch(r"\d+/\d+/\d+|\d\d\.\d\d\.\d\d", text) else "Y"
    # Nobody puts the month first when writing with dots.
    orders: dict[Order, str] = {"day_first": "%d %m", "month_first": "%d %m" if "." in text else "%m %d"}
    days: dict[Order, float] = {}
    for order, start in orders.items():
        for pattern in named if word else ["%Y %m %d", *(f"{start} %{year}" for year in years)]:
            with suppress(ValueError):
                days[order] = datetime.strptime(plain, pattern).replace(tzinfo=UTC).timestamp()
                break
    return days


class LocalClock:
    """Turns a zone's wall-clock times into Unix times, block after block of one file."""

    def __init__(self, zone: str) -> None:
        self._zone = ZoneInfo(zone)
        self._newest_first: bool | None = None
        self._repeats: dict[str, tuple[float, float, bool]] = {}

    def is_named(self, name: str, wall: float) -> bool:
        """Whether a name such as CET means this zone. Alone it says too little: three zones are called IST."""
        return 0 <= wall < MAX_TIME and name in (self._at(wall, fold).tzname() for fold in (0, 1))

    def absolute(self, wall: Floats, hosts: np.ndarray) -> Floats:
        if self._newest_first is None:
            self._newest_first = bool(np.sign(np.diff(wall)).sum() < 0)
        slots, slot = np.unique(np.clip(wall, 0, MAX_TIME) // _SLOT * _SLOT, return_inverse=True)
        early, late = (
            np.array([self._at(each, fold).timestamp() - each for each in slots.tolist()])[slot] for fold in (0, 1)
        )
        for row in np.flatnonzero(late > early).tolist():
            if self._second_time(hosts[row], wall[row]) != self._newest_first:
                early[row] = late[row]
        return np.asarray(wall + early)

    def _second_time(self, host: str, wall: float) -> bool:
        """When clocks go back an hour comes twice. A host is on its second run once its time has jumped back."""
        first, last, again = self._repeats.get(host, (np.inf, np.inf, False))
        if abs(wall - first) > 86400:
            first, again = wall, False
        else:
            again = again or first == last == wall or (wall - last if self._newest_first else last - wall) >= _SLOT
        self._repeats[host] = first, wall, again
        return again

    def _at(self, wall: float, fold: int) -> datetime:
        return (_EPOCH + timedelta(seconds=wall)).replace(tzinfo=self._zone, fold=fold)
