"""The same trouble on many hosts or groups at one moment is one incident, so that people are paged once.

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
from monitor.engine.incidents.symptoms import symptoms
from monitor.engine.migration import upgrade_fleet
from monitor.events import Event, Severity, incident_id, moment, rank

TOGETHER = 300.0  # seconds within which hosts must open incidents to found a fleet incident
LINGER = 600.0  # how long it then takes in further hosts
LONGEST = 6 * 3600.0  # and a wave that keeps rolling prolongs that up to this

# These keep the saved state within one Kafka record. Past them, the oldest is forgotten.
MAX_LONE = 4_000
MAX_MEMBERS = 40_000
MAX_ENDED = 200


def quorum(population: int) -> int:
    """How many hosts make a fleet incident. The 1% keeps a huge fleet's everyday incidents below it."""
    return min(math.ceil(max(5, math.sqrt(population), population / 100)), MAX_LONE // 2)


class _Lone(msgspec.Struct):
    """A host's or a group's incident that belongs to no fleet incident so far."""

    host: str | None
    opened: float
    latest: Event | None  # None once resolved
    ended: float = math.inf
    symptoms: list[str] = []
    size: int = 1


class _Crowd(msgspec.Struct):
    """The incidents behind a fleet incident. Sizes are in hosts."""

    id: str
    since: float  # it takes in the incidents that open from `since` to `until`
    until: float
    quorum: int
    symptom: str = ""
    severity: Severity = "warning"
    size: int = 0
    open: int = 0
    announced: int = 0  # its size when it was last reported
    last_end: float = 0.0
    groups: dict[str, int] = {}  # the size of each open member that is a group's incident
    worse: dict[str, Event] = {}  # the open members that are more severe, and so speak for themselves


class _DeadFeed(msgspec.Struct):
    id: str
    since: datetime


class _State(msgspec.Struct):
    version: int = 2
    lone: dict[str, _Lone] = {}
    crowds: dict[str, _Crowd] = {}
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
        lone = state.lone.get(event.id)
        if event.parent:  # its group's incident speaks for it
            yield event
            if lone:
                self._timeline.remove(state.lone.pop(event.id))
            elif event.id in state.parents:
                state.crowds[state.parents[event.id]].size -= 1
                yield from self._leave(event.id, event)
        elif event.id in state.parents and event.event == "resolved":
            yield replace(event, parent=state.parents[event.id])
            yield from self._leave(event.id, event)
        elif event.id in state.parents:
            yield from self._gather(state.crowds[state.parents[event.id]], event)
        elif lone and (event.event == "resolved" or (event.size or 1) <= lone.size or time > lone.opened + TOGETHER):
            lone.latest, lone.ended = (None, time) if event.event == "resolved" else (event, math.inf)
            yield event
        elif event.event == "resolved" or event.severity == "info":  # it enters at its first event above info
            yield event
        elif not lone and (crowd := self._crowd_for(symptoms(event)[0], time)):
            yield from self._gather(crowd, event)
        else:
            if not lone:
                lone = state.lone[event.id] = _Lone(event.group or event.host, time, event)
                bisect.insort(self._timeline, lone, key=_opened)
            lone.latest, lone.symptoms, lone.size = event, symptoms(event), event.size or 1
            decided = self._crowded_at(time, lone.symptoms[0], needed)
            yield from [event] if decided is None else self._found(event, decided, needed)
        if len(state.lone) > MAX_LONE:
            self._timeline.remove(state.lone.pop(next(iter(state.lone))))
        while len(state.parents) > MAX_MEMBERS:
            yield from self._leave(next(iter(state.parents)), event)

    def _crowd_for(self, symptom: str, time: float) -> _Crowd | None:
        alike = (each for each in self._state.crowds.values() if each.symptom == symptom)
        return next((each for each in alike if each.since <= time <= each.until), None)

    def _crowded_at(self, time: float, symptom: str, needed: int) -> float | None:
        """The first moment, soon after `time`, at which enough hosts have a fresh incident with this symptom open."""
        start = bisect.bisect_left(self._timeline, time - TOGETHER, key=_opened)
        near = self._timeline[start : bisect.bisect_right(self._timeline, time + TOGETHER, key=_opened)]
        near = [lone for lone in near if lone.ended > lone.opened and symptom in lone.symptoms]
        votes = {lone.host: min(lone.size, (needed + 1) // 2) for lone in near}  # one group is never a fleet
        if sum(votes.values()) < needed:
            return None
        edges = [(lone.opened, 1, lone.host) for lone in near]
        edges += [(min(lone.ended, lone.opened + TOGETHER + 1), -1, lone.host) for lone in near]
        incidents, total = Counter[str | None](), 0
        for at, step, host in sorted(edges):
            total += votes[host] * (bool(incidents[host] + step) - bool(incidents[host]))
            incidents[host] += step
            if at >= time and step > 0 and total >= needed:
                return at
        return None

    def _found(self, trigger: Event, time: float, needed: int) -> Iterator[Event]:
        state, since, until, symptom = self._state, time - TOGETHER - 1, time + LINGER, symptoms(trigger)[0]
        members = {
            name: lone
            for name, lone in state.lone.items()
            if name == trigger.id or (since <= lone.opened <= until and lone.ended > time and symptom in lone.symptoms)
        }
        state.lone = {name: lone for name, lone in state.lone.items() if name not in members}
        self._timeline = sorted(state.lone.values(), key=_opened)
        events = [lone.latest for lone in members.values() if lone.latest]

        # Arrival order can shift the deciding time a little, so the id comes from its five minutes.
        name = incident_id("fleet", symptom, time // TOGETHER * TOGETHER)
        while name in state.crowds:
            name = incident_id("fleet", name, time)
        started = min(*(each.started_at.timestamp() for each in events), *map(_opened, members.values()))
        labels = {
            key: value for key, value in trigger.labels.items() if all(e.labels.get(key) == value for e in events)
        }
        crowd = _Crowd(name, since, until, needed, symptom)
        crowd.size = sum(lone.size for lone in members.values() if not lone.latest)
        crowd.last_end = max(time if lone.latest else lone.ended for lone in members.values())
        state.crowds[name] = crowd
        for stale in [key for key, each in state.crowds.items() if each is not crowd and not each.open][:-MAX_ENDED]:
            del state.crowds[stale]

        for event in events:
            self._join(crowd, event)
        self._escalate(crowd)
        finding = replace(_announce(crowd, Edge.BEGINS, time), started=started, labels=labels, incident_id=name)
        yield from self._machine.report([finding])
        yield from _adopted(crowd, events, trigger, time)

    def _gather(self, crowd: _Crowd, event: Event) -> Iterator[Event]:
        """A member's news. The fleet incident is updated when it has doubled or turned critical."""
        self._join(crowd, event)
        latest, time = self._latest(crowd), event.time.timestamp()
        escalated = self._escalate(crowd) if latest else []
        yield from _adopted(crowd, escalated or [event], event, time)
        if latest and (escalated or crowd.size >= 2 * crowd.announced):
            yield from self._machine.report([_announce(crowd, Edge.WORSENS, time)])

    def _join(self, crowd: _Crowd, event: Event) -> None:
        before = crowd.groups.get(event.id, int(event.id in self._state.parents))
        self._state.parents[event.id], more = crowd.id, (event.size or 1) - before
        # Only a wave that keeps rolling prolongs it: a trickle of unrelated incidents must not.
        rolling = (crowd.size + more) // crowd.quorum > crowd.size // crowd.quorum
        if rolling and (not crowd.announced or self._latest(crowd)):
            crowd.until = max(crowd.until, min(event.time.timestamp() + LINGER, crowd.since + LONGEST))
        crowd.size, crowd.open = crowd.size + more, crowd.open + more
        if event.size:
            crowd.groups[event.id] = event.size
        if rank(event.severity) > rank(crowd.severity) and (len(crowd.worse) < MAX_LONE or event.id in crowd.worse):
            crowd.worse[event.id] = event

    def _escalate(self, crowd: _Crowd) -> list[Event]:
        """It turns critical once the critical members are a quorum, or most of it. Returns them."""
        worse = list(crowd.worse.values())
        size = sum(each.size or 1 for each in worse)
        if len(worse) < 2 or (size < crowd.quorum and 2 * size <= crowd.open):
            return []
        crowd.severity, crowd.worse = "critical", {}
        return worse

    def _leave(self, member: str, event: Event) -> Iterator[Event]:
        """The fleet incident ends when most members have, and the rest are too few to be one."""
        crowd = self._state.crowds[self._state.parents.pop(member)]
        crowd.worse.pop(member, None)
        crowd.open -= crowd.groups.pop(member, 1)
        crowd.last_end = max(crowd.last_end, event.time.timestamp())
        if crowd.open < min(crowd.quorum, crowd.size / 2) or not crowd.open:
            summary = f"{crowd.size - crowd.open} of {crowd.size} hosts' incidents have ended"
            finding = _finding(Edge.ENDS, "fleet", crowd.id, crowd.last_end, summary)
            for ending in self._machine.report([replace(finding, reason=event.reason or "recovered")]):
                crowd.until = min(crowd.until, ending.time.timestamp())
                yield ending

    def _latest(self, crowd: _Crowd) -> Event | None:
        """None once its incident has ended."""
        incident = self._machine.find(None, f"fleet/{crowd.id}")
        return incident.latest if incident else None


def _adopted(crowd: _Crowd, members: list[Event], trigger: Event, time: float) -> Iterator[Event]:
    """The event in hand, and for each other member that the fleet incident now speaks for, one that says so."""
    for event in members:
        parent = None if event.id in crowd.worse else crowd.id
        if event.id == trigger.id:
            yield replace(event, parent=parent)
        elif parent and (joined := machine.joined(replace(event, parent=parent), time)):
            yield joined


def _announce(crowd: _Crowd, edge: Edge, time: float) -> Finding:
    finding = _finding(edge, "fleet", crowd.id, time, f"{crowd.size} hosts are in trouble at once: {crowd.symptom}")
    crowd.announced = crowd.size
    return replace(finding, severity=crowd.severity, score=round(crowd.size / crowd.quorum, 2), size=crowd.size)


def _finding(edge: Edge, check: str, subject: str, time: float, summary: str) -> Finding:
    return Finding(edge=edge, time=time, host=None, check=check, subject=subject, kind="fleet", summary=summary)
