"""Many hosts in trouble together are one incident, so that people are paged once.

Events of different hosts may arrive hours out of order, as partitions of a backlog do. So every decision
compares the times in the events, and memory is bounded by count, not by age.
"""

import bisect
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from monitor.events import Event, Severity, incident_id, moment

TOGETHER = 300.0  # seconds within which hosts must open incidents to found a fleet incident
LINGER = 600.0  # how long it then takes in further hosts

# These keep the saved state within one Kafka record. Past them, the oldest is forgotten.
MAX_LONE = 4_000
MAX_MEMBERS = 40_000
MAX_ENDED = 200


def quorum(population: int) -> int:
    """How many hosts make a fleet incident. The 1% keeps a huge fleet's everyday incidents below it."""
    return min(math.ceil(max(5, math.sqrt(population), population / 100)), MAX_LONE // 2)


class _Lone(msgspec.Struct, array_like=True):
    """A host's incident that belongs to no fleet incident so far."""

    host: str | None
    opened: float
    latest: Event | None  # None once resolved
    ended: float = math.inf


class _Group(msgspec.Struct):
    """A fleet incident."""

    latest: Event
    since: float  # it takes in the incidents that open from `since` to `until`
    until: float
    quorum: int
    size: int = 0
    open: int = 0
    announced: int = 0  # its size in `latest`
    last_end: float = 0.0
    causes: dict[str, int] = {}


class _State(msgspec.Struct):
    lone: dict[str, _Lone] = {}
    groups: dict[str, _Group] = {}
    parents: dict[str, str] = {}  # of the open members
    feed: Event | None = None


_opened = attrgetter("opened")


class Fleet:
    def __init__(self) -> None:
        self._state = _State()
        self._timeline: list[_Lone] = []  # the lone incidents, by opening time

    def save(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self._state), 1)

    def load(self, saved: bytes) -> None:
        self._state = msgspec.msgpack.decode(zlib.decompress(saved), type=_State)
        self._timeline = sorted(self._state.lone.values(), key=_opened)

    def group(self, events: Iterable[Event], population: int) -> list[Event]:
        """The same events in order, with `parent` set, and among them the `fleet` and `updated` ones they cause."""
        return [each for event in events for each in self._take(event, quorum(population))]

    def feed_died(self, last_sample_time: float, now: float) -> list[Event]:
        last = self._state.feed
        if last and last.event == "opened":
            return []
        since = min(last_sample_time, now) if last_sample_time > 0 else now
        # A feed can die twice after the same last sample, and the second time needs an id of its own.
        name = incident_id("fleet", last.id if last and last.started_at == moment(since) else "feed", since)
        summary = f"no sample has arrived from any host since {moment(since):%Y-%m-%d %H:%M:%S} UTC"
        self._state.feed = _opening(name, now, since, "critical", summary, {})
        return [self._state.feed]

    def feed_returned(self, now: float) -> list[Event]:
        last = self._state.feed
        if not last or last.event == "resolved":
            return []
        time, summary = max(moment(now), last.time), "samples are arriving again"
        self._state.feed = replace(last, event="resolved", time=time, reason="recovered", summary=summary)
        return [self._state.feed]

    def _take(self, event: Event, needed: int) -> Iterator[Event]:
        state, time = self._state, event.time.timestamp()
        if event.id in state.parents:
            group = state.groups[state.parents[event.id]]
            yield replace(event, parent=group.latest.id)
            yield from self._leave(event.id, event) if event.event == "resolved" else _grow(group, event)
        elif lone := state.lone.get(event.id):
            lone.latest, lone.ended = (None, time) if event.event == "resolved" else (event, math.inf)
            yield event
        elif event.event != "opened":
            yield event
        elif covering := next((each for each in state.groups.values() if each.since <= time <= each.until), None):
            yield self._join(covering, event)
            yield from _grow(covering, event)
        else:
            state.lone[event.id] = _Lone(event.host, time, event)
            bisect.insort(self._timeline, state.lone[event.id], key=_opened)
            decided = self._crowded_at(time, needed)
            yield from [event] if decided is None else self._found(event, decided, needed)
        if len(state.lone) > MAX_LONE:
            self._timeline.remove(state.lone.pop(next(iter(state.lone))))
        while len(state.parents) > MAX_MEMBERS:
            yield from self._leave(next(iter(state.parents)), event)

    def _crowded_at(self, time: float, needed: int) -> float | None:
        """The first moment, soon after `time`, at which enough hosts have a fresh incident open."""
        start = bisect.bisect_left(self._timeline, time - TOGETHER, key=_opened)
        near = self._timeline[start : bisect.bisect_right(self._timeline, time + TOGETHER, key=_opened)]
        near = [lone for lone in near if lone.ended > lone.opened]
        if len(near) < needed:
            return None
        edges = [(lone.opened, 1, lone.host) for lone in near]
        edges += [(min(lone.ended, lone.opened + TOGETHER + 1), -1, lone.host) for lone in near]
        incidents: Counter[str | None] = Counter()
        for at, step, host in sorted(edges):
            incidents[host] += step
            if not incidents[host]:
                del incidents[host]
            if at >= time and step > 0 and len(incidents) >= needed:
                return at
        return None

    def _found(self, trigger: Event, time: float, needed: int) -> Iterator[Event]:
        state, since, until = self._state, time - TOGETHER - 1, time + LINGER
        members = {
            name: lone
            for name, lone in state.lone.items()
            if name == trigger.id or (since <= lone.opened <= until and lone.ended > time)
        }
        state.lone = {name: lone for name, lone in state.lone.items() if name not in members}
        self._timeline = sorted(state.lone.values(), key=_opened)
        events = [lone.latest for lone in members.values() if lone.latest]

        # Arrival order can shift the deciding time a little, so the id comes from its five minutes.
        name = incident_id("fleet", None, time // TOGETHER * TOGETHER)
        while name in state.groups:
            name = incident_id("fleet", name, time)
        started = min(*(each.started_at.timestamp() for each in events), *map(_opened, members.values()))
        severity: Severity = "critical" if any(each.severity == "critical" for each in events) else "warning"
        labels = {
            key: value for key, value in trigger.labels.items() if all(e.labels.get(key) == value for e in events)
        }
        group = _Group(_opening(name, time, started, severity, "", labels), since, until, needed)
        group.size = len(members) - len(events)
        group.last_end = max(time if lone.latest else lone.ended for lone in members.values())
        state.groups[name] = group
        for stale in [key for key, each in state.groups.items() if each is not group and not each.open][:-MAX_ENDED]:
            del state.groups[stale]

        joined = [self._join(group, each) for each in events]
        yield _announce(group)
        for each in joined:
            yield each if each.id == trigger.id else replace(each, event="updated", time=max(each.time, moment(time)))

    def _join(self, group: _Group, event: Event) -> Event:
        self._state.parents[event.id] = group.latest.id
        group.size += 1
        group.open += 1
        cause = event.metrics[0].name if event.metrics else event.kind
        if cause in group.causes or len(group.causes) < 8:
            group.causes[cause] = group.causes.get(cause, 0) + 1
        # Only a wave that keeps rolling prolongs it: a trickle of unrelated incidents must not.
        if group.size % group.quorum == 0 and group.latest.event != "resolved":
            group.until = max(group.until, event.time.timestamp() + LINGER)
        return replace(event, parent=group.latest.id)

    def _leave(self, member: str, event: Event) -> Iterator[Event]:
        """The fleet incident ends when most members have, and the rest are too few to be one."""
        group = self._state.groups[self._state.parents.pop(member)]
        group.open -= 1
        group.last_end = max(group.last_end, event.time.timestamp(), group.latest.time.timestamp())
        if group.latest.event != "resolved" and group.open < min(group.quorum, group.size / 2):
            group.until = min(group.until, group.last_end)
            group.latest = replace(
                group.latest,
                event="resolved",
                time=moment(group.last_end),
                reason=event.reason or "recovered",
                summary=f"{group.size - group.open} of {group.size} hosts' incidents have ended",
            )
            yield group.latest


def _grow(group: _Group, member: Event) -> Iterator[Event]:
    """An update when it has doubled or turned critical."""
    latest = group.latest
    severity = "critical" if member.severity == "critical" else latest.severity
    if latest.event != "resolved" and (group.size >= 2 * group.announced or severity != latest.severity):
        group.latest = replace(latest, event="updated", severity=severity, time=max(latest.time, member.time))
        yield _announce(group)


def _announce(group: _Group) -> Event:
    causes = ", ".join(f"{cause} on {count}" for cause, count in Counter(group.causes).most_common(3))
    summary = f"{group.size} hosts are in trouble at once: {causes}"
    group.latest = replace(group.latest, summary=summary, score=round(group.size / group.quorum, 2))
    group.announced = group.size
    return group.latest


def _opening(name: str, time: float, started: float, severity: Severity, summary: str, labels: dict[str, str]) -> Event:
    return Event(
        id=name,
        event="opened",
        kind="fleet",
        host=None,
        time=moment(time),
        started_at=moment(started),
        severity=severity,
        score=1.0,
        summary=summary,
        metrics=[],
        labels=labels,
    )
