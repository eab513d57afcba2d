"""Which hosts exist, which of their samples are new, and which have fallen silent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.config.detection import Detection
from monitor.engine.batch import SampleBatch
from monitor.samples import Floats, Rows

PROBATION = 3  # a host gets models at its third sample, so that one-off names cost next to nothing
ESTABLISHED = 20  # samples before anyone would miss it
MAX_NEWCOMERS = 200_000
PATIENCE = 5  # intervals without a sample before a host is silent
HOUR = 3600.0

PRESENT, SILENT, RETIRED = range(3)
FRESH, NEWCOMER, REPEATED, LATE, FUTURE, NO_ROOM = range(6)
DROPPED = {REPEATED: "repeated", LATE: "late", FUTURE: "future_timestamp", NO_ROOM: "too_many_hosts"}

ENTRY = np.dtype(
    [
        ("seen", "i8"),
        ("last", "f8"),  # the newest timestamp that was believed
        ("previous", "f8"),
        ("doubted", "f8"),  # a leap ahead, believed only if the next sample follows it
        ("interval", "f8"),
        ("ahead", "i8"),  # samples in a row that were far ahead of the stream
        ("feed", "i8"),
        ("heard", "f8"),  # on its feed's clock
        ("excused", "?"),  # the feed's own outage has restarted its wait once
        ("state", "i1"),
    ],
    align=True,
)
_FEED = np.dtype([("id", "i8"), ("clock", "f8"), ("next_due", "f8")])
_PLACE = np.dtype([("row", "i8"), ("tick", "i8"), ("admitted", "i8"), ("room", "i8")])


class Waits(NamedTuple):
    silent: float
    retire: float
    forget: float


class Stretch(NamedTuple):
    """Rows that can be scored together, and the hosts whose presence changes after them."""

    start: int
    stop: int
    overdue: list[int]
    returned: int | None  # the host of row `stop`, if it was silent or retired


@kernel(inner=True)
def _patience(entry: Any, waits: Waits) -> float:
    return float(max(PATIENCE * entry.interval, waits.silent))


@kernel
def due_at(entry: Any, waits: Waits) -> float:
    """When, on its feed's clock, a host that stays quiet becomes silent, is retired or is forgotten."""
    wait = _patience(entry, waits)
    if entry.seen < ESTABLISHED:
        wait = max(wait, HOUR if entry.seen >= PROBATION else waits.retire)
    elif entry.state != PRESENT:
        wait += waits.retire if entry.state == SILENT else waits.retire + waits.forget
    return float(entry.heard + wait)


@kernel(inner=True)
def _tick(entries: NDArray[Any], feed: Any, now: float, waits: Waits, overdue: Rows) -> int:
    if 0 < now < feed.clock:  # sent again, after a crash or by a router that was frozen
        return 0
    now = abs(now)
    gap, feed.clock = now - feed.clock, now
    if now < feed.next_due and gap <= waits.silent / 2:
        return 0
    count, feed.next_due = 0, np.inf
    for index in range(len(entries)):
        entry = entries[index]
        if entry.seen == 0 or entry.feed != feed.id:
            continue
        # While the whole feed was away, nobody could be heard.
        if gap > _patience(entry, waits) / 2 and now > entry.heard and entry.state == PRESENT and not entry.excused:
            entry.heard, entry.excused = now, True
        due = due_at(entry, waits)
        feed.next_due = min(feed.next_due, due)
        if due <= now:
            overdue[count] = index
            count += 1
    return count


@kernel(inner=True)
def _order(entry: Any, t: float, clock: float) -> int:
    """Whether a timestamp continues its host's series."""
    leap = max(10 * entry.interval, HOUR)
    if entry.seen == 0:
        return FRESH
    if t > entry.last:
        follows = entry.last < entry.doubted < t <= entry.doubted + max(leap, 2 * (entry.doubted - entry.last))
        return FRESH if t <= entry.last + leap or follows else FUTURE
    strayed = entry.previous < t < entry.last - PATIENCE * entry.interval
    corrected = entry.ahead >= 2 and abs(t - clock) < HOUR
    if strayed or corrected:
        return FRESH
    return REPEATED if t == entry.last else LATE


@kernel(inner=True)
def _believe(entry: Any, t: float) -> None:
    gap = t - max(entry.last, entry.doubted if entry.doubted < t else 0.0)
    if entry.seen > 0 and gap > 0:
        # The mean at first, then small steps that settle on the median.
        settled = min(max(gap, 0.9 * entry.interval), 1.1 * entry.interval)
        mean = entry.interval + (gap - entry.interval) / entry.seen
        entry.interval = mean if entry.seen < 8 or entry.interval == 0 else settled
    entry.previous, entry.last, entry.doubted = min(entry.last, t), t, 0.0
    entry.seen += 1


@kernel
def _walk(
    entries: NDArray[Any],
    feeds: NDArray[Any],
    places: NDArray[Any],
    waits: Waits,
    stream: tuple[Rows, Floats, Floats, Rows],
    out: tuple[NDArray[np.int8], Floats, Rows],
) -> int:
    """Go on until hosts are overdue (their count), one returns (-1) or the batch ends (0)."""
    host, time, ticks, before = stream
    fate, interval, overdue = out
    feed, at = feeds[0], places[0]
    while True:
        while at.tick < len(ticks) and before[at.tick] <= at.row:
            count = _tick(entries, feed, ticks[at.tick], waits, overdue)
            if count:
                return count  # this tick is taken again, since one leap can pass two deadlines
            at.tick += 1
        if at.row == len(time):
            return 0
        entry, t = entries[host[at.row]], time[at.row]
        found = _order(entry, t, feed.clock)
        if found in (FRESH, FUTURE):
            if entry.state != PRESENT:
                return -1
            entry.ahead = entry.ahead + 1 if 0 < feed.clock < t - HOUR - 3 * entry.interval else 0
            entry.heard = t if t >= feed.clock - _patience(entry, waits) / 4 else feed.clock
            entry.feed, entry.excused = feed.id, False
            if found == FUTURE:
                entry.doubted = t
            elif entry.seen == PROBATION - 1 and at.admitted >= at.room:
                found = NO_ROOM
            else:
                _believe(entry, t)
                at.admitted += entry.seen == PROBATION
                found = FRESH if entry.seen >= PROBATION else NEWCOMER
            feed.next_due = min(feed.next_due, due_at(entry, waits))
        fate[at.row], interval[at.row] = found, entry.interval
        at.row += 1


class HostRegistry:
    """Hosts by number. A number is reused once its host is forgotten."""

    def __init__(self, detection: Detection, max_hosts: int) -> None:
        self.waits = Waits(float(detection.silent_after), float(detection.retire_after), float(detection.forget_after))
        self.entries = np.zeros(16, ENTRY)
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self._free: list[int] = []
        self._feeds: dict[int, NDArray[Any]] = {}
        self._place = np.array([(0, 0, 0, max_hosts)], _PLACE)

    @property
    def clocks(self) -> dict[int, float]:
        return {feed: float(record["clock"][0]) for feed, record in self._feeds.items()}

    def set_clock(self, feed: int, clock: float) -> None:
        self._feeds[feed] = np.array([(feed, clock, 0.0)], _FEED)

    def look_up(self, names: Sequence[str]) -> Rows:
        """Each host's number, enrolling those that are new."""
        numbers = self.numbers
        return np.array([numbers[name] if name in numbers else self._enrol(name) for name in names], np.int64)

    def begin(self, batch: SampleBatch, host: Rows) -> tuple[NDArray[np.int8], Floats]:
        """Start on a batch. Returns each row's fate and its host's interval, which `advance` fills in."""
        if batch.feed not in self._feeds:
            self.set_clock(batch.feed, 0.0)
        self._place["row"] = self._place["tick"] = 0
        self._feed = self._feeds[batch.feed]
        self._stream = host, np.ascontiguousarray(batch.samples.time), batch.ticks, batch.before
        self._out = np.empty(len(host), np.int8), np.empty(len(host)), np.empty(len(self.names), np.int64)
        return self._out[:2]

    def advance(self) -> Stretch:
        """The caller must deal with the overdue or returned hosts before it goes on."""
        start = int(self._place["row"][0])
        count = _walk(self.entries[: len(self.names)], self._feed, self._place, self.waits, self._stream, self._out)
        stop = int(self._place["row"][0])
        overdue = sorted(self._out[2][: max(count, 0)].tolist(), key=self.names.__getitem__)
        return Stretch(start, stop, overdue, int(self._stream[0][stop]) if count < 0 else None)

    def restore(self, name: str, entry: NDArray[Any]) -> int:
        number = int(self.look_up([name])[0])
        self.entries[number] = entry
        self._place["admitted"] += self.entries["seen"][number] >= PROBATION
        return number

    def forget(self, number: int) -> None:
        """Its number stays until `tidy`, since later rows of the batch may use it."""
        self._place["admitted"] -= self.entries["seen"][number] >= PROBATION
        self.entries[number] = 0

    def tidy(self) -> None:
        """Between batches: free the numbers of forgotten hosts and, in a flood of names, of the oldest newcomers."""
        entries = self.entries[: len(self.names)]
        if len(self.numbers) - self._place["admitted"][0] > MAX_NEWCOMERS:
            newcomers = np.flatnonzero((entries["seen"] > 0) & (entries["seen"] < PROBATION))
            entries[newcomers[np.argsort(entries["heard"][newcomers], kind="stable")[: -MAX_NEWCOMERS // 2]]] = 0
        if np.count_nonzero(entries["seen"]) < len(self.numbers):
            self._free = np.flatnonzero(entries["seen"] == 0).tolist()
            for number in self._free:
                if self.numbers.get(self.names[number]) == number:
                    del self.numbers[self.names[number]]

    def _enrol(self, name: str) -> int:
        if self._free:
            number = self._free.pop()
            self.names[number] = name
        else:
            number = len(self.names)
            self.names.append(name)
            if number == len(self.entries):
                self.entries = np.concatenate([self.entries, np.zeros_like(self.entries)])
        self.numbers[name] = number
        return number
