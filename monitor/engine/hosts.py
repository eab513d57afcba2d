"""Which hosts exist, which of their samples are new, and which have fallen silent."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.config import Config
from monitor.engine import absence
from monitor.engine.batch import GAP, HELD, SET_BACK, SampleBatch
from monitor.engine.clock import PATIENCE, next_interval, patience
from monitor.engine.groups import naming, rollup
from monitor.samples import Floats, Layout, Rows

PROBATION = 3  # a host gets models at its third sample, so that one-off names cost next to nothing
ESTABLISHED = 20  # samples before anyone would miss it
MAX_NEWCOMERS = 200_000
MAX_DEPARTED = 10_000  # forgotten hosts whose last time is kept, in case their samples are sent again
HOUR = 3600.0
# A host with a generated name gives its replacement time to start, and unless it has lasted, is soon let go.
REPLACING, GENERATED_RETIRE, LASTING = 360.0, 1800.0, 3 * 86400.0

PRESENT, SILENT, RETIRED = range(3)
FRESH, NEWCOMER, REPEATED, LATE, FUTURE, NO_ROOM, IGNORED = range(7)
DROPPED = {REPEATED: "repeated", LATE: "late", FUTURE: "future_timestamp", NO_ROOM: "too_many_hosts"}

_WAITS = np.dtype([("silent", "f8"), ("retire", "f8"), ("forget", "f8")], align=True)
ENTRY = np.dtype(
    [
        ("seen", "i8"),
        ("last", "f8"),  # the newest timestamp that was believed
        ("previous", "f8"),
        ("doubted", "f8"),  # a leap too long for any absence, believed only if the next sample follows it
        ("interval", "f8"),
        ("ahead", "i8"),  # samples in a row that were far ahead of the stream
        ("feed", "i8"),
        ("heard", "f8"),  # when its wait began on its feed's clock, moved on by the time that does not count
        ("excused", "?"),  # a pause of the whole feed has restarted its wait once
        ("state", "i1"),
        ("waits", _WAITS),  # these two come from its name and the settings
        ("generated", "?"),
        ("window", "f8"),  # while it is silent: when its next maintenance window starts, or 0
        ("ignored_until", "f8"),  # retired by an operator: samples that go on unbroken are not scored
        *absence.FIELDS,
    ],
    align=True,
)
_FEED = np.dtype([("id", "i8"), ("clock", "f8"), ("settled", "f8"), ("next_due", "f8")])
_PLACE = np.dtype([("row", "i8"), ("tick", "i8"), ("admitted", "i8"), ("room", "i8")])


class Stretch(NamedTuple):
    """Rows that can be scored together, and the hosts whose presence changes after them."""

    start: int
    stop: int
    overdue: list[int]
    returned: int | None  # the host of row `stop`, if it was silent or retired


@kernel(inner=True)
def _patience(entry: Any) -> float:
    return patience(entry.interval, entry.waits.silent)


@kernel
def due_at(entry: Any) -> float:
    """When, on its feed's clock, a quiet host becomes silent, enters a window, is retired or is forgotten."""
    wait = _patience(entry)
    if entry.seen < ESTABLISHED:
        wait = max(wait, HOUR if entry.seen >= PROBATION else entry.waits.retire)
    elif entry.state != PRESENT and entry.generated and entry.seen * entry.interval < LASTING:
        wait += min(entry.waits.retire, GENERATED_RETIRE)
    elif entry.state != PRESENT:
        wait += entry.waits.retire if entry.state == SILENT else entry.waits.retire + entry.waits.forget
    due = float(entry.heard + wait)
    return min(due, float(entry.window)) if entry.state == SILENT and entry.window else due


@kernel(inner=True)
def _discount(entry: Any, tick: Any, step: float) -> None:
    """Only time during which the feed flowed counts against a host."""
    if entry.state == PRESENT and entry.heard < entry.last <= tick.time + _patience(entry):
        entry.heard = entry.last  # it was ahead of the clock, and has proved right
    if step < 0:  # it may have been heard on the clock that was misled
        entry.heard = min(entry.heard, max(entry.last, tick.time))
    elif step > _patience(entry) / 2 and tick.time > entry.heard:
        # A pause that only this host would call long is excused once: its peers may be slow, and all that is left.
        if entry.state == PRESENT and not entry.excused:
            entry.heard, entry.excused = tick.time, True
        elif tick.flags & GAP:
            entry.heard = min(entry.heard + step, tick.time)


@kernel(inner=True)
def _tick(entries: NDArray[Any], feed: Any, tick: Any, shortest: float, overdue: Rows) -> int:
    step = tick.time - feed.clock
    if step < 0 and not tick.flags & SET_BACK:  # sent again, after a crash or by a router that was frozen
        return 0
    feed.clock = tick.time
    if not tick.flags & HELD:
        feed.settled = tick.time
    if feed.settled < feed.next_due and 0 <= step <= shortest / 2:
        return 0
    count, feed.next_due = 0, np.inf
    for index in range(len(entries)):
        entry = entries[index]
        if entry.seen == 0 or entry.feed != feed.id:
            continue
        _discount(entry, tick, step)
        due = due_at(entry)
        feed.next_due = min(feed.next_due, due)
        if due <= feed.settled:
            overdue[count] = index
            count += 1
    return count


@kernel(inner=True)
def _undoes_leap(entry: Any, t: float) -> bool:
    """Whether a timestamp is where the host's series would have got to without its latest leap."""
    left, returned = absence.latest(entry)
    missed = abs(t - left - (entry.last - returned))
    return left + absence.MINUTE <= t < returned and missed <= _patience(entry) + absence.MINUTE


@kernel(inner=True)
def _order(entry: Any, t: float, clock: float) -> int:
    """Whether a timestamp continues its host's series."""
    leap = max(10 * entry.interval, entry.waits.retire + entry.waits.forget, HOUR)
    if entry.seen == 0:
        return LATE if 0 < t <= entry.last else FRESH
    if t > entry.last:
        follows = entry.last < entry.doubted < t <= entry.doubted + max(leap, 2 * (entry.doubted - entry.last))
        return FRESH if t <= entry.last + leap or follows else FUTURE
    strayed = entry.previous < t < entry.last - PATIENCE * entry.interval
    corrected = entry.ahead >= 2 and abs(t - clock) < HOUR
    if strayed or corrected or _undoes_leap(entry, t):
        return FRESH
    return REPEATED if t == entry.last else LATE


@kernel(inner=True)
def _believe(entry: Any, t: float) -> None:
    step = t - max(entry.last, entry.doubted if entry.doubted < t else 0.0)
    if entry.seen > 1 and t - entry.last > _patience(entry):
        absence.record(entry, entry.last, t)
    elif t < absence.latest(entry)[1]:
        absence.retract(entry)
    if entry.seen > 0 and step > 0:
        entry.interval = next_interval(entry.interval, step, entry.seen)
    entry.previous, entry.last, entry.doubted = min(entry.last, t), t, 0.0
    entry.seen += 1


@kernel
def _walk(
    entries: NDArray[Any],
    feeds: NDArray[Any],
    places: NDArray[Any],
    shortest: float,
    stream: tuple[Rows, Floats, NDArray[Any]],
    out: tuple[NDArray[np.int8], Floats, Rows],
) -> int:
    """Go on until hosts are overdue (their count), one returns (-1) or the batch ends (0)."""
    host, time, ticks = stream
    fate, interval, overdue = out
    feed, at = feeds[0], places[0]
    while True:
        while at.tick < len(ticks) and ticks[at.tick].before <= at.row:
            count = _tick(entries, feed, ticks[at.tick], shortest, overdue)
            if count:
                return count  # this tick is taken again, since one leap can pass two deadlines
            at.tick += 1
        if at.row == len(time):
            return 0
        entry, t = entries[host[at.row]], time[at.row]
        found, wait = _order(entry, t, feed.clock), _patience(entry)
        if found in (FRESH, FUTURE):
            # Its own sample shows that it has no backlog. So its events do not depend on how long ticks were held.
            if entry.seen and entry.feed == feed.id and due_at(entry) <= np.floor(t) <= feed.clock + wait / 2:
                overdue[0] = host[at.row]
                return 1
            ignored = entry.state == RETIRED and t < entry.ignored_until and t - entry.last <= wait
            if entry.state != PRESENT and not ignored:
                entry.heard = t  # this row is taken again
                return -1
            entry.ahead = entry.ahead + 1 if 0 < feed.clock < t - HOUR - 3 * entry.interval else 0
            entry.heard = t if t >= feed.settled - wait / 4 and not entry.ahead else feed.clock
            entry.feed, entry.excused = feed.id, False
            if found == FUTURE:
                entry.doubted = t
            elif entry.seen == PROBATION - 1 and at.admitted >= at.room:
                found = NO_ROOM
            else:
                _believe(entry, t)
                at.admitted += entry.seen == PROBATION
                found = IGNORED if ignored else FRESH if entry.seen >= PROBATION else NEWCOMER
            feed.next_due = min(feed.next_due, due_at(entry))
        fate[at.row], interval[at.row] = found, entry.interval
        at.row += 1


class HostRegistry:
    """Hosts by number. A number is reused once its host is forgotten."""

    def __init__(self, config: Config, max_hosts: int) -> None:
        self._config, self._zone = config, config.timezone
        self._shortest = float(min(each.silent_after for each in (config.detection, *config.detection.hosts.values())))
        self._under = lru_cache(1024)(config.detection.under)
        self._tags: list[tuple[tuple[str, str], ...] | None] = []
        self.labels: list[dict[str, str]] = []  # those that it sends, and its `group`
        self.patterns: list[tuple[str, ...]] = []
        self.entries = np.zeros(16, ENTRY)
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self._free: list[int] = []
        self._feeds: dict[int, NDArray[Any]] = {}
        self._place = np.array([(0, 0, 0, max_hosts)], _PLACE)

    @property
    def now(self) -> float:
        """The latest settled time of any feed."""
        return max((settled for _, _, settled in self.clocks), default=0.0)

    @property
    def clocks(self) -> list[tuple[int, float, float]]:
        """For each feed, what `set_clock` takes."""
        return [(feed, each["clock"].item(), each["settled"].item()) for feed, each in self._feeds.items()]

    def set_clock(self, feed: int, clock: float, settled: float | None = None) -> None:
        """Also has the feed's next tick look at every host."""
        self._feeds[feed] = np.array([(feed, clock, clock if settled is None else settled, 0.0)], _FEED)

    def review(self) -> None:
        """Deadlines may have moved, so each feed's next tick looks at every host."""
        for feed in self._feeds.values():
            feed["next_due"] = 0.0

    def expect(self, number: int, since: float) -> None:
        """Wait for the host afresh, from this time."""
        entry = self.entries[number]
        entry["state"], entry["heard"], entry["ignored_until"] = PRESENT, since, 0.0

    def progress(self) -> rollup.Progress:
        """How far the slowest feed has got. With keyed input, feed 0 names the others, and follows them at a lag."""
        entries, feeds = self.entries[: len(self.names)], {feed: settled for feed, _, settled in self.clocks}
        settled = max(feeds.pop(0), min(feeds.values(), default=0.0)) if 0 in feeds else 0.0
        watermark = rollup.watermark(entries["last"], entries["interval"], settled)
        return rollup.Progress((), watermark, max((clock for _, clock, _ in self.clocks), default=0.0))

    def look_up(self, layouts: Sequence[Layout]) -> Rows:
        """Each one's host number, enrolling the hosts that are new."""
        numbers = []
        for layout in layouts:
            if (number := self.numbers.get(layout.host)) is None:
                number = self._enrol(layout.host)
            if self._tags[number] != layout.labels:
                self._describe(number, layout)
            numbers.append(number)
        return np.array(numbers, np.int64)

    def begin(self, batch: SampleBatch, host: Rows) -> tuple[NDArray[np.int8], Floats]:
        """Start on a batch. Returns each row's fate and its host's interval, which `advance` fills in."""
        for feed in {batch.feed, *batch.others} - self._feeds.keys():
            self.set_clock(feed, 0.0)
        if batch.feed == 0:
            self._take_over(self._feeds.keys() - {0, *batch.others})
        self._place["row"] = self._place["tick"] = 0
        self._feed = self._feeds[batch.feed]
        self._stream = host, np.ascontiguousarray(batch.samples.time), batch.ticks
        self._out = np.empty(len(host), np.int8), np.empty(len(host)), np.empty(len(self.names), np.int64)
        return self._out[:2]

    def advance(self) -> Stretch:
        """The caller must deal with the overdue or returned hosts before it goes on."""
        start, entries = int(self._place["row"][0]), self.entries[: len(self.names)]
        while True:
            count = _walk(entries, self._feed, self._place, self._shortest, self._stream, self._out)
            overdue = [number for number in self._out[2][: max(count, 0)].tolist() if not self._excuse(number)]
            if overdue or count <= 0:
                stop = int(self._place["row"][0])
                returned = int(self._stream[0][stop]) if count < 0 else None
                return Stretch(start, stop, sorted(overdue, key=self.names.__getitem__), returned)

    def restore(self, name: str, labels: dict[str, str], entry: NDArray[Any]) -> int:
        """Fields load by name, and those that `entry` lacks are zero."""
        number = int(self.look_up([Layout(name, (), tuple(labels.items()))])[0])
        for field in set(ENTRY.names or ()).intersection(entry.dtype.names or ()) - {"waits", "generated"}:
            self.entries[field][number] = entry[field]
        self._place["admitted"] += self.entries["seen"][number] >= PROBATION
        return number

    def reset(self, number: int) -> None:
        """Forget when it is usually away."""
        for field, *_ in absence.FIELDS:
            self.entries[field][number] = 0

    def forget(self, number: int) -> None:
        """Its number stays until `tidy`, since later rows of the batch may use it."""
        self._place["admitted"] -= self.entries["seen"][number] >= PROBATION
        waits, generated, last, heard = self.entries[["waits", "generated", "last", "heard"]][number].item()
        self.entries[number] = 0
        self.entries["waits"][number], self.entries["generated"][number] = waits, generated
        self.entries["last"][number] = min(last, heard) * generated  # others are let go only after days

    def tidy(self) -> None:
        """Between batches: free the numbers of forgotten hosts and, in a flood of names, of the oldest newcomers."""
        entries = self.entries[: len(self.names)]
        if len(self.numbers) - self._place["admitted"][0] > MAX_NEWCOMERS:
            newcomers = np.flatnonzero((entries["seen"] > 0) & (entries["seen"] < PROBATION))
            entries[newcomers[np.argsort(entries["heard"][newcomers], kind="stable")[: -MAX_NEWCOMERS // 2]]] = 0
        if len(departed := np.flatnonzero((entries["seen"] == 0) & (entries["last"] > 0))) > MAX_DEPARTED:
            entries[departed[np.argsort(entries["last"][departed], kind="stable")[: -MAX_DEPARTED // 2]]] = 0
        if np.count_nonzero(used := (entries["seen"] > 0) | (entries["last"] > 0)) < len(self.numbers):
            self._free = np.flatnonzero(~used).tolist()
            for number in self._free:
                if self.numbers.get(self.names[number]) == number:
                    del self.numbers[self.names[number]]

    def _excuse(self, number: int) -> bool:
        """If an overdue host is usually away now, its wait begins when it is usually back."""
        entry = self.entries[number]
        if entry["state"] == PRESENT and (until := absence.usual_return(entry, float(entry["heard"]), self._zone)):
            entry["heard"] = until
            return True
        return False

    def _take_over(self, gone: set[int]) -> None:
        """Feeds end when `kafka.keyed` or the input's topics change. A silent host would never leave its own."""
        if gone:
            clocks = {feed: settled for feed, _, settled in self.clocks}
            self.set_clock(0, max(clocks[0], min(clocks[feed] for feed in gone)))
            self.entries["feed"][np.isin(self.entries["feed"], list(gone))] = 0
            self._feeds = {feed: record for feed, record in self._feeds.items() if feed not in gone}

    def _describe(self, number: int, layout: Layout) -> None:
        found = naming.group_of(layout.host, layout.tags, self._config.input.group_by)
        self._tags[number], self.labels[number] = layout.labels, ({"group": found.group} if found else {}) | layout.tags
        patterns = self.patterns[number] = self._config.detection.patterns_of(layout.host, found and found.group)
        rules, generated = self._under(patterns), naming.is_generated(layout.host)
        chosen = any("silent_after" in self._config.detection.hosts[each].model_fields_set for each in patterns)
        silent = max(rules.silent_after, REPLACING * (generated and not chosen))
        self.entries["waits"][number] = silent, rules.retire_after, rules.forget_after
        self.entries["generated"][number] = generated

    def _enrol(self, name: str) -> int:
        if self._free:
            number = self._free.pop()
            self.names[number], self._tags[number] = name, None
        else:
            number = len(self.names)
            for column, blank in (self.names, name), (self._tags, None), (self.labels, {}), (self.patterns, ()):
                column.append(blank)  # type: ignore[arg-type]
            if number == len(self.entries):
                self.entries = np.concatenate([self.entries, np.zeros_like(self.entries)])
        self.numbers[name] = number
        return number
