"""Many hosts in trouble together are one incident, so that people are paged once.

Events of different hosts may arrive hours out of order, as partitions of a backlog do. So every decision
compares the times in the events, and memory is bounded by count, not by age.
"""

import bisect
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from monitor.engine.findings import Edge, Finding
from monitor.engine.incidents import machine
from monitor.engine.incidents.machine import HostIncidents, IncidentMachine
from monitor.engine.migration import upgrade_fleet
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


class _Lone(msgspec.Struct):
    """A host's incident that belongs to no fleet incident so far."""

    host: str | None
    opened: float
    latest: Event | None  # None once resolved
    ended: float = math.inf


class _Group(msgspec.Struct):
    """The hosts' incidents behind a fleet incident."""

    id: str
    since: float  # it takes in the incidents that open from `since` to `until`
    until: float
    quorum: int
    size: int = 0
    open: int = 0
    announced: int = 0  # its size when it was last reported
    last_end: float = 0.0
    causes: dict[str, int] = {}


class _DeadFeed(msgspec.Struct):
    id: str
    since: datetime


class _State(msgspec.Struct):
    version: int = 2
    lone: dict[str, _Lone] = {}
    groups: dict[str, _Group] = {}
    parents: dict[str, str] = {}  # of the open members
    feed: _DeadFeed | None = None  # the last time that it died
    incidents: HostIncidents = msgspec.field(default_factory=HostIncidents)


_opened = attrgetter("opened")


class Fleet:
    """The check for many hosts at once and the check for a dead feed, with the machine that they report to."""

    def __init__(self) -> None:
        self._state, self._machine = _State(), IncidentMachine()
        self._timeline: list[_Lone] = []  # the lone incidents, by opening time

    def save(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(replace(self._state, incidents=self._machine.save(None))), 1)

    def load(self, saved: bytes) -> None:
        fields = msgspec.msgpack.decode(zlib.decompress(saved), type=dict)
        try:
            self._state = msgspec.convert(fields if "version" in fields else upgrade_fleet(fields), _State)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"not the fleet's state: {error!r}") from error
        self._machine = IncidentMachine()
        self._machine.load(None, self._state.incidents)
        self._timeline = sorted(self._state.lone.values(), key=_opened)

    def group(self, events: Iterable[Event], population: int) -> list[Event]:
        """The same events in order, with `parent` set, and among them the `fleet` and `updated` ones they cause."""
        return [each for event in events for each in self._take(event, quorum(population))]

    def feed_died(self, last_sample_time: float, now: float) -> list[Event]:
        last = self._state.feed
        if self._machine.find(None, "fleet/"):
            return []
        since = min(last_sample_time, now) if last_sample_time > 0 else now
        # A feed can die twice after the same last sample, and the second time needs an id of its own.
        name = incident_id("fleet", last.id if last and last.since == moment(since) else "feed", since)
        summary = f"no sample has arrived from any host since {moment(since):%Y-%m-%d %H:%M:%S} UTC"
        self._state.feed = _DeadFeed(name, moment(since))
        finding = _finding(Edge.BEGINS, "feed", "", now, summary)
        return self._machine.report([replace(finding, severity="critical", score=1.0, started=since, incident_id=name)])

    def feed_returned(self, now: float) -> list[Event]:
        return self._machine.report([_finding(Edge.ENDS, "feed", "", now, "samples are arriving again")])

    def _take(self, event: Event, needed: int) -> Iterator[Event]:
        state, time = self._state, event.time.timestamp()
        if event.id in state.parents:
            group = state.groups[state.parents[event.id]]
            yield replace(event, parent=group.id)
            yield from self._leave(event.id, event) if event.event == "resolved" else self._grow(group, event)
        elif lone := state.lone.get(event.id):
            lone.latest, lone.ended = (None, time) if event.event == "resolved" else (event, math.inf)
            yield event
        elif event.event == "resolved" or event.severity == "info":  # it enters at its first event above info
            yield event
        elif covering := next((each for each in state.groups.values() if each.since <= time <= each.until), None):
            yield self._join(covering, event)
            yield from self._grow(covering, event)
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
        group = _Group(name, since, until, needed)
        group.size = len(members) - len(events)
        group.last_end = max(time if lone.latest else lone.ended for lone in members.values())
        state.groups[name] = group
        for stale in [key for key, each in state.groups.items() if each is not group and not each.open][:-MAX_ENDED]:
            del state.groups[stale]

        joined = [self._join(group, each) for each in events]
        finding = _announce(group, Edge.BEGINS, time, severity)
        yield from self._machine.report([replace(finding, started=started, labels=labels, incident_id=name)])
        yield from filter(None, (each if each.id == trigger.id else machine.joined(each, time) for each in joined))

    def _join(self, group: _Group, event: Event) -> Event:
        self._state.parents[event.id] = group.id
        group.size += 1
        group.open += 1
        cause = event.metrics[0].name if event.metrics else event.kind
        if cause in group.causes or len(group.causes) < 8:
            group.causes[cause] = group.causes.get(cause, 0) + 1
        # Only a wave that keeps rolling prolongs it: a trickle of unrelated incidents must not.
        if group.size % group.quorum == 0 and (not group.announced or self._latest(group)):
            group.until = max(group.until, event.time.timestamp() + LINGER)
        return replace(event, parent=group.id)

    def _leave(self, member: str, event: Event) -> Iterator[Event]:
        """The fleet incident ends when most members have, and the rest are too few to be one."""
        group = self._state.groups[self._state.parents.pop(member)]
        group.open -= 1
        group.last_end = max(group.last_end, event.time.timestamp())
        if group.open < min(group.quorum, group.size / 2):
            summary = f"{group.size - group.open} of {group.size} hosts' incidents have ended"
            finding = _finding(Edge.ENDS, "fleet", group.id, group.last_end, summary)
            for ending in self._machine.report([replace(finding, reason=event.reason or "recovered")]):
                group.until = min(group.until, ending.time.timestamp())
                yield ending

    def _grow(self, group: _Group, member: Event) -> list[Event]:
        """It is worse when it has doubled or turned critical."""
        if not (latest := self._latest(group)):
            return []
        severity = "critical" if member.severity == "critical" else latest.severity
        if group.size < 2 * group.announced and severity == latest.severity:
            return []
        return self._machine.report([_announce(group, Edge.WORSENS, member.time.timestamp(), severity)])

    def _latest(self, group: _Group) -> Event | None:
        """None once its incident has ended."""
        incident = self._machine.find(None, f"fleet/{group.id}")
        return incident.latest if incident else None


def _announce(group: _Group, edge: Edge, time: float, severity: Severity) -> Finding:
    causes = ", ".join(f"{cause} on {count}" for cause, count in Counter(group.causes).most_common(3))
    finding = _finding(edge, "fleet", group.id, time, f"{group.size} hosts are in trouble at once: {causes}")
    group.announced = group.size
    return replace(finding, severity=severity, score=round(group.size / group.quorum, 2))


def _finding(edge: Edge, check: str, subject: str, time: float, summary: str) -> Finding:
    return Finding(edge=edge, time=time, host=None, check=check, subject=subject, kind="fleet", summary=summary)
