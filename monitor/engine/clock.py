"""The stream's clock, which known hosts set by a vote. Merging, replay and the noticing of silence all go by it.

1. A host is known after two samples in step with the clock, or twenty out of step while the clock moved. The hosts of
   the first round are known at once. Up to SEATS known hosts are voters, each with one vote however much it sends.
2. One known host can move the clock a small step. Any other move needs a majority, and a long one is a gap in the feed.
3. While most voters are behind, they may yet send a backlog: the clock's ticks are held, and make no host silent. If
   the voters go on sending from behind, the clock was misled and is set back.
4. A voter loses its seat once the others have gone on for as long as would make it silent. That is measured by each
   host's own steps, so that no wrong clock matters. A stranger, or a host that has the floor to itself, as one does
   with a backlog, has to go on for many times as long.
"""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.jit import kernel
from monitor.engine.batch import GAP, HELD, SET_BACK, TICK, SampleBatch
from monitor.samples import Floats, Rows, Samples

PATIENCE = 5  # intervals without a sample before a host is silent
SILENT_AFTER = 180.0  # the least patience, where no setting gives it
SEATS = 31
KNOWN, IN_STEP = 20, 10  # the trust that makes a host known, and what a sample in step adds to it
MAX_DISCOUNT = 20
LONGEST_STEP = 2 * 86400.0  # a longer one is a leap, however often a host takes it, and no sign that time passed
FIRST_ROUND = 3600.0  # how far from a new clock its first voters may be
_SLOTS = 1 << 16  # hosts share these by their digests, so a flood of names takes no memory, and displaces no voter

_HOST = np.dtype(
    [
        ("digest", "i8"),
        ("seen", "i8"),
        ("last", "f8"),
        ("interval", "f8"),
        ("clock", "f8"),  # the stream's clock and the wall clock at its last sample
        ("wall", "f8"),
        ("since", "f8"),  # it has sent regularly from then on, while the clock stood still
        ("began", "f8"),  # its latest turn, a run of its rows: when it began, in `elapsed`, and how long it has lasted
        ("turn", "f8"),
        ("trust", "i4"),
        ("seated", "?"),
    ],
    align=True,
)
_CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("settled", "f8"),  # the latest tick that was not held
        ("resumed", "f8"),  # the end of the latest gap
        ("elapsed", "f8"),  # the time that hosts have seen pass in turns that have ended ...
        ("run", "f8"),  # ... and, at its discount, in the turn that is going on
        ("speaker", "i8"),  # whose turn that is
        ("held_since", "f8"),  # in `elapsed`
        ("held", "?"),
        ("voters", "i8"),
        ("silent_after", "f8"),
    ],
    align=True,
)


@kernel(inner=True)
def patience(interval: float, silent_after: float) -> float:
    """How long a host may send nothing. Within a quarter of that it is in step, and half of it is a gap."""
    return max(PATIENCE * interval, silent_after)


@kernel(inner=True)
def next_interval(interval: float, step: float, steps: int) -> float:
    """The mean step at first, then small changes that settle on the median."""
    if steps < 8 or interval == 0:
        return interval + (step - interval) / steps
    return min(max(step, 0.9 * interval), 1.1 * interval)


@kernel(inner=True)
def _find(hosts: NDArray[Any], digest: int) -> int:
    slot = digest % _SLOTS
    while hosts[slot].seated and hosts[slot].digest != digest:
        slot = (slot + 1) % _SLOTS
    if hosts[slot].digest != digest:
        hosts[slot].digest, hosts[slot].seen, hosts[slot].trust, hosts[slot].interval = digest, 0, 0, 0.0
    return slot


@kernel(inner=True)
def _count_time(clock: Any, host: Any, slot: int, step: float, usual: float, wall: float) -> None:
    """What a host's step says of how much time has passed. What the wall clock bears out is not discounted."""
    real, step = min(step, wall - host.wall), min(step, patience(host.interval, clock.silent_after) / 4)
    # The more voters it would outlast, the less likely that they have all died, above all if it is out of step.
    if host.trust >= KNOWN and abs(host.last - clock.now) <= usual / 2:
        discount = clock.voters
    else:
        discount, step = clock.voters**2, min(step, usual / 2)
    doubted = max(step / min(max(discount, 1), MAX_DISCOUNT), real)
    host.turn += step if host.trust >= KNOWN else doubted
    if slot == clock.speaker and host.seen:
        clock.run += doubted
        return
    if host.seen:
        clock.elapsed = max(clock.elapsed, host.began + min(host.turn, usual / 2))
    clock.speaker, clock.run, host.began, host.turn = slot, 0.0, clock.elapsed, 0.0


@kernel(inner=True)
def _unseat(clock: Any, hosts: NDArray[Any], seats: Rows) -> None:
    """Also a pass of a bubble sort, which keeps the seats in the order of their hosts' intervals."""
    kept = 0
    for seat in range(clock.voters):
        slot = seats[seat]
        voter = hosts[slot]
        away = clock.elapsed + clock.run - voter.began
        if slot != clock.speaker and away > patience(voter.interval, clock.silent_after):
            voter.seated = False
            continue
        seats[kept] = slot
        if kept and hosts[seats[kept - 1]].interval > voter.interval:
            seats[kept - 1], seats[kept] = slot, seats[kept - 1]
        kept += 1
    clock.voters = kept


@kernel(inner=True)
def _vote(clock: Any, hosts: NDArray[Any], seats: Rows, t: float, previous: float, small: bool, usual: float) -> int:
    """Moves the clock to a known host's time, if that is a small step or has a majority. Returns the tick's flags."""
    ahead = behind = trailing = trailing_to_t = 0
    for slot in seats[: clock.voters]:
        voter = hosts[slot]
        slack = patience(voter.interval, clock.silent_after) / 4
        ahead += voter.last > clock.now and voter.last + 2 * slack >= t
        behind += voter.last + slack < (t if small else clock.now)
        if voter.last + slack < voter.clock and voter.last + slack < clock.now:  # it was behind even as it spoke
            trailing += 1
            trailing_to_t += voter.last - 2 * slack <= t
    half = clock.voters // 2
    if t > clock.now and (small or ahead > half):
        flags, clock.now = GAP if not small and t - clock.now > usual / 2 else 0, t
    else:
        flags = 0
    waited = clock.held and clock.elapsed + clock.run - clock.held_since >= usual
    if previous < t < clock.now and trailing_to_t > half and (waited or trailing == clock.voters):
        clock.held, clock.now = False, t
        return SET_BACK
    if waited:
        clock.held = trailing > half
    elif behind > half and not clock.held:
        clock.held, clock.held_since, clock.run = True, clock.elapsed, 0.0
    return flags


@kernel
def _follow(
    state: tuple[NDArray[Any], NDArray[Any], Rows], digest: Rows, time: Floats, wall: float, hold: bool, ticks: Any
) -> int:
    (clocks, hosts, seats), count = state, 0
    clock = clocks[0]
    for row in range(len(time)):
        t, slot, was = np.floor(time[row]), _find(hosts, digest[row]), clock.now
        host = hosts[slot]
        if host.seen and t == host.last:  # another point of the same sample
            continue
        previous = host.last if host.seen else t
        step = t - previous if 0 < t - previous <= LONGEST_STEP else 0.0
        if step:
            host.interval = next_interval(host.interval, step, host.seen)
        own = patience(host.interval, clock.silent_after)
        usual = patience(hosts[seats[clock.voters // 2]].interval if clock.voters else 0.0, clock.silent_after)
        _count_time(clock, host, slot, step, usual, wall)
        if not clock.elapsed and (not was or abs(t - was) <= FIRST_ROUND):
            host.trust = KNOWN
        elif host.trust < KNOWN:
            host.trust += IN_STEP if abs(t - was) <= usual / 2 else host.clock != was or not clock.voters
        if not 0 < step <= own / 2 or host.clock != was:
            host.since = t
        steady = host.seen >= KNOWN and abs(previous - host.clock) <= usual / 2
        host.seen, host.last, host.clock, host.wall = host.seen + 1, t, was, wall
        known = host.trust >= KNOWN
        if known and not host.seated and clock.voters < SEATS:
            host.seated, seats[clock.voters] = True, slot
            clock.voters += 1

        if t <= was <= t + own / 4 and not clock.held and (hold or clock.settled == was):
            continue  # as for most rows, there is nothing to decide
        _unseat(clock, hosts, seats)
        small = previous <= was < t <= was + (own if steady else min(own, usual)) / 2
        flags = _vote(clock, hosts, seats, t, previous, small, usual) if known else 0
        host.clock = clock.now
        if flags & GAP:
            clock.resumed = max(host.since, was)
            if clock.resumed < t:  # the gap ended when this host came back, however long it took to be believed
                ticks[count].time, ticks[count].before, ticks[count].flags = clock.resumed, row, GAP | HELD
                count, flags = count + 1, 0
        if (clock.held or hold) and not flags & SET_BACK:
            flags |= HELD
        if clock.now != was or not (flags & HELD or clock.settled == was):
            ticks[count].time, ticks[count].before, ticks[count].flags = clock.now, row, flags
            clock.settled = clock.settled if flags & HELD else clock.now
            count += 1
    return count


def digests(samples: Samples) -> Rows:
    """A number for each row's host."""
    return np.array([zlib.crc32(each.host.encode()) for each in samples.layouts], np.int64)[samples.layout]


class StreamClock:
    """It has nothing that must be saved: a new one picks up anywhere."""

    def __init__(self, silent_after: float = SILENT_AFTER, feed: int = 0) -> None:
        self._feed = feed
        self._clock, self._hosts, self._seats = np.zeros(1, _CLOCK), np.zeros(_SLOTS, _HOST), np.zeros(SEATS, np.int64)
        self._clock["silent_after"] = silent_after

    @property
    def settled(self) -> float:
        """Unix seconds up to which no more samples are awaited; 0 until the stream has begun."""
        return float(self._clock["settled"][0])

    @property
    def resumed(self) -> float:
        """When the feed's latest gap ended."""
        return float(self._clock["resumed"][0])

    @property
    def pace(self) -> float:
        """The shortest interval of a voter; 0 if there is none."""
        intervals = self._hosts["interval"][self._seats[: self._clock["voters"][0]]]
        return float(min(intervals[intervals > 0], default=0.0))

    def ticks(self, host: Rows, time: Floats, wall: float = 0.0, hold: bool = False) -> NDArray[Any]:
        """The ticks among these rows.

        wall: when they arrived, in a steady clock's seconds. It can only end a hold sooner.
        hold: hold every tick, since hosts may be about to send their backlogs.
        """
        state, ticks = (self._clock, self._hosts, self._seats), np.empty(2 * len(time), TICK)
        count = _follow(state, np.array(host, np.int64), np.array(time, np.float64), float(wall), hold, ticks)
        return ticks[:count].copy()

    def batch(self, samples: Samples, wall: float = 0.0, hold: bool = False) -> SampleBatch:
        return SampleBatch(samples, self.ticks(digests(samples), samples.time, wall, hold), self._feed)

    def advance(self, time: float, resumed: float = 0.0) -> SampleBatch:
        """Follow another feed's clock, and its latest gap, while this one has no samples."""
        now = float(self._clock["now"][0])
        ticks = [(resumed, 0, GAP)] * (now < resumed <= time) + [(time, 0, 0)] * (time > now)
        if ticks:
            self._clock["now"] = self._clock["settled"] = time
        return SampleBatch(Samples.of([]), np.array(ticks, TICK), self._feed)
