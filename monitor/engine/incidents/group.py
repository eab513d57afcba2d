"""What a whole group does is one incident: its members' alike incidents, and what its own checks find.

Events come here in the order of the stream, so all of this is the same live and in a replay.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

import msgspec
from msgspec.structs import replace

from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.groups.view import GroupView
from monitor.engine.incidents import machine, summaries
from monitor.engine.incidents.machine import HostIncidents, IncidentMachine
from monitor.engine.incidents.symptoms import SILENCE, is_about, symptoms
from monitor.engine.model.arrays import DAY, HOUR
from monitor.engine.rules import widest
from monitor.events import Event, Reason, Severity, incident_id, rank

TOGETHER = HOUR / 2  # within which members must open alike incidents to found the group's
LINGER = HOUR  # after its latest news, for how long it takes in more
LONGEST = DAY  # and after this it takes in none, however it rolls on
NAMED = 10


def quorum(size: int) -> int:
    return max(2, round(math.sqrt(size) / 3))


class _Lone(msgspec.Struct):
    """A member's open incident that speaks for itself."""

    latest: Event
    since: float


class _Shared(msgspec.Struct):
    """What is behind one of a group's incidents."""

    id: str
    opened: float
    started: float
    quorum: int
    severity: Severity = "warning"
    last_news: float = 0.0
    example: Event | None = None  # the worst member's first event
    hosts: dict[str, list[str]] = {}  # all that have been in it, with their symptoms
    members: dict[str, str] = {}  # the host of each open incident
    findings: dict[str, Finding] = {}  # of the group's own checks, while they last
    symptoms: dict[str, int] = {}  # how many hosts have shown each. One that its own checks find counts as a quorum.
    extremes: Extremes = {}
    in_turn: bool = False  # one member recovers before the next fails, so it waits for another
    wanted: int = 0  # the size from which it fell, if it has lost hosts that can only be replaced
    reason: Reason = "recovered"  # why the last of these ended
    announced: tuple[int, str] = (0, "")  # its number of hosts and its severity, at its latest event
    review: float = 0.0

    def speaks_for(self, symptom: str, time: float) -> bool:
        recent = time <= self.opened + LONGEST and (bool(self.findings) or time <= self.last_news + LINGER)
        return recent and self.symptoms.get(symptom, 0) >= self.quorum


class _State(msgspec.Struct, omit_defaults=True):
    lone: dict[str, _Lone] = {}
    lately: list[_Lone] = []  # those that have just ended
    shared: dict[str, _Shared] = {}
    parents: dict[str, str] = {}
    incidents: HostIncidents = msgspec.field(default_factory=HostIncidents)


class GroupIncidents:
    """Of one group. `forget` has its checks stop following a finding."""

    def __init__(self, forget: Callable[[Finding], Extremes], saved: object = None) -> None:
        self._state, self._machine, self._forget = msgspec.convert(saved or {}, _State), IncidentMachine(), forget
        self._machine.load(None, self._state.incidents)

    @property
    def due(self) -> float:
        """When `review` is next to be called."""
        return min((each.review for each in self._state.shared.values()), default=math.inf)

    def save(self) -> object:
        return msgspec.to_builtins(replace(self._state, incidents=self._machine.save(None)))

    def open(self) -> list[Event]:
        return [each.latest for each in self._machine]

    def follows(self, incident: str) -> bool:
        return incident in self._state.lone or incident in self._state.parents

    def explains(self, odd: Finding) -> bool:
        """Whether a member stands out only through trouble that has paged: its own, or its peers'."""
        lone = (each.latest for each in self._state.lone.values() if each.latest.host == odd.host)
        if is_about(odd.subject, (symptom for each in lone for symptom in symptoms(each))):
            return True
        return any(
            is_about(odd.subject, each.hosts.get(odd.host or "", ()))
            or is_about(
                odd.subject, {name for name, count in each.symptoms.items() if count >= each.quorum} - {*symptoms(odd)}
            )
            for each in self._state.shared.values()
        )

    def extremes(self, incident: str) -> Extremes:
        """How far out the medians went in an ended incident, if it is still remembered."""
        return widest(*self._machine.extremes(None, incident))

    def take(self, events: list[Event], group: GroupView, time: float) -> list[Event]:
        """Members' events of one time: the same with `parent` set, among the events that they cause."""
        state = self._state
        before = {event.id: state.parents.get(event.id) for event in events}
        for event in events:
            self._follow(event, time)
        adopted = [
            joined
            for event in events
            if event.id in state.lone
            for joined in self._gather(state.lone[event.id].latest, group, time)
        ]
        earlier = [each for each in adopted if each.id not in before]
        passed = [
            replace(each, parent=state.parents.get(each.id, before[each.id] if each.event == "resolved" else None))
            for each in events
        ]
        return self._conclude(group, time, passed, earlier)

    def report(self, findings: Iterable[Finding], group: GroupView, time: float) -> list[Event]:
        """What the group's own checks have found at one time."""
        adopted: list[Event] = []
        for finding in findings:
            shared = next((each for each in self._state.shared.values() if finding.key in each.findings), None)
            if finding.edge == Edge.ENDS and shared:
                del shared.findings[finding.key]
                shared.reason, shared.extremes = finding.reason, widest(shared.extremes, finding.extremes)
            elif finding.edge != Edge.ENDS and finding.severity != "info":
                [symptom] = symptoms(finding)
                alike = self._alike(symptom, time - LINGER, "info")
                if alike and group.is_small and not shared:  # the median only repeats what a member has said
                    continue
                shared = (
                    shared or self._cause_of(symptom, finding) or self._found(symptom, finding.started, group, time)
                )
                shared.findings[finding.key], shared.last_news = finding, time
                shared.severity = max(shared.severity, finding.severity, key=rank)
                shared.symptoms[symptom] = shared.symptoms.get(symptom, 0) + shared.quorum
                adopted += [self._join(shared, e, time) for e in alike if rank(e.severity) <= rank(shared.severity)]
        return self._conclude(group, time, [], adopted)

    def review(self, group: GroupView, time: float) -> list[Event]:
        """Put right the count of a roll that has paused, and end what waited for the group's size or its medians."""
        events = []
        for shared in [each for each in self._state.shared.values() if each.review <= time]:
            shared.review = time + (PERIOD if shared.wanted or shared.in_turn else LINGER)
            if shared.wanted and group.has_capacity(shared.wanted, time):
                shared.wanted, shared.reason = 0, "recovered"
            elif shared.wanted and time >= shared.opened + LONGEST:
                shared.wanted, shared.reason = 0, "retired"
            for key, finding in list(shared.findings.items()):
                if not group.is_judged(finding.subject):
                    self._forget(shared.findings.pop(key))
                    shared.reason = "retired"
            if shared.announced[0] != len(shared.hosts):
                events += self._announce(shared, group, time)
        return events + self._conclude(group, time, [], [])

    def end(self, incident: str, reason: Reason, group: GroupView, time: float) -> list[Event]:
        """On an operator's word."""
        if not (shared := self._state.shared.get(incident)):
            return []
        shared.reason = reason
        return self._end(shared, group, time)

    def _follow(self, event: Event, time: float) -> None:
        state, shared = self._state, self._state.shared.get(self._state.parents.get(event.id, ""))
        worse = rank(event.severity) > rank(shared.severity if shared else "warning")
        if event.event == "resolved" or (worse and shared):
            if lone := state.lone.pop(event.id, None):
                state.lately = [each for each in (*state.lately, lone) if each.since >= time - TOGETHER]
            state.parents.pop(event.id, None)
            if shared:
                del shared.members[event.id]
                shared.reason = event.reason or shared.reason
        elif shared:
            self._note(shared, event)
        if event.event != "resolved" and event.severity != "info" and event.id not in state.parents:
            earlier = state.lone.get(event.id)
            same = earlier and earlier.latest.severity == event.severity
            state.lone[event.id] = _Lone(event, earlier.since if earlier and same else time)

    def _gather(self, event: Event, group: GroupView, time: float) -> list[Event]:
        """The incidents that join one of the group's because of this one. A worse one needs a quorum of its own."""
        symptom = symptoms(event)[0]
        shared = next((each for each in self._state.shared.values() if each.speaks_for(symptom, time)), None)
        if shared and rank(event.severity) <= rank(shared.severity):
            return [self._join(shared, event, time)]
        alike = self._alike(symptom, time - TOGETHER, event.severity if shared else "info")
        over = [] if shared else self._alike(symptom, time - TOGETHER, "info", self._state.lately)
        enough = len({each.host for each in alike + over}) >= (shared.quorum if shared else quorum(group.size))
        if not alike or not (enough or (not shared and group.shares(event))):
            return []
        shared = shared or self._found(symptom, min(each.started_at.timestamp() for each in over + alike), group, time)
        for each in over:
            shared.in_turn = True
            self._note(shared, each)
        shared.symptoms[symptom] = shared.symptoms.get(symptom, 0) + shared.quorum
        shared.severity = max(shared.severity, *(each.severity for each in alike), key=rank)
        if symptom == SILENCE:
            shared.wanted = group.size_before(time) if group.is_generated(event.host) else 0
        return [self._join(shared, each, time) for each in alike]

    def _alike(self, symptom: str, since: float, least: Severity, among: list[_Lone] | None = None) -> list[Event]:
        recent = (
            each.latest for each in (self._state.lone.values() if among is None else among) if each.since >= since
        )
        return [each for each in recent if symptom in symptoms(each) and rank(each.severity) >= rank(least)]

    def _cause_of(self, symptom: str, finding: Finding) -> _Shared | None:
        """Metrics that go wrong together have one cause."""
        open_, time = self._state.shared.values(), finding.time
        together = (each for each in open_ if each.opened >= finding.joins_since and SILENCE not in each.symptoms)
        return next((each for each in open_ if each.speaks_for(symptom, time)), None) or next(together, None)

    def _found(self, symptom: str, started: float, group: GroupView, time: float) -> _Shared:
        name = incident_id("fleet", f"{group.name}/{symptom}", time)
        return self._state.shared.setdefault(
            name, _Shared(name, time, started, quorum(group.size), review=time + PERIOD)
        )

    def _join(self, shared: _Shared, event: Event, time: float) -> Event:
        del self._state.lone[event.id]
        self._state.parents[event.id], shared.members[event.id] = shared.id, event.host or ""
        if event.host not in shared.hosts:  # one host that comes and goes does not prolong it
            shared.last_news, shared.review = time, time + 2 * PERIOD
        if not shared.example or rank(event.severity) > rank(shared.example.severity):
            shared.example = event
        self._note(shared, event)
        return replace(event, parent=shared.id)

    def _note(self, shared: _Shared, event: Event) -> None:
        own = shared.hosts.setdefault(event.host or "", [])
        own += (new := [each for each in symptoms(event) if each not in own])
        shared.symptoms = dict(Counter(shared.symptoms) + Counter(new))

    def _conclude(self, group: GroupView, time: float, passed: list[Event], adopted: list[Event]) -> list[Event]:
        """An incident is announced before its members' events, and ends after them."""
        news, endings = list[Event](), list[Event]()
        for shared in list(self._state.shared.values()):
            if SILENCE in shared.symptoms and 2 * group.remaining <= group.size_before(shared.opened):
                shared.severity = "critical"
            size, severity = shared.announced
            if severity != shared.severity or len(shared.hosts) >= max(2 * size, 1):
                news += self._announce(shared, group, time)
            # Members recover sooner than the group's checks, which see one median in five minutes.
            back = shared.reason == "recovered" and 2 * len(shared.hosts) > group.size
            few = len(shared.members) < max(min(shared.quorum, len(shared.hosts) / 2), 1)
            waits = shared.wanted or (shared.in_turn and time < shared.last_news + TOGETHER)
            if few and not waits and (back or not shared.findings):
                endings += self._end(shared, group, time)
        return [*news, *passed, *filter(None, (machine.joined(each, time) for each in adopted)), *endings]

    def _announce(self, shared: _Shared, group: GroupView, time: float) -> list[Event]:
        hosts = list(shared.hosts) or group.present()
        findings = sorted(shared.findings.values(), key=lambda each: -rank(each.severity))
        if not (speaker := findings[0] if findings else shared.example):
            return []
        check = speaker.check
        if SILENCE in shared.symptoms:
            metrics, check = [group.blame_size(shared.opened, time)], "capacity"
            summary = summaries.capacity(group.name, metrics[0], hosts, shared.in_turn)
        elif findings:
            metrics = machine.blamed(findings)
            summary = summaries.typical(summaries.with_others(speaker.summary, metrics), group.size, list(shared.hosts))
        else:
            metrics = speaker.metrics
            summary = summaries.members(group.name, hosts, group.size, speaker.summary)
        edge = Edge.WORSENS if shared.announced[1] else Edge.BEGINS
        shared.announced = len(shared.hosts), shared.severity
        finding = replace(
            _finding(shared, edge, time, summary),
            check=check or "group",
            score=speaker.score,
            metrics=metrics,
            seconds_left=speaker.seconds_left,
            started=shared.started,
            labels=group.labels(hosts),
            group=group.name,
            hosts=tuple(islice(hosts, NAMED)),
            size=len(hosts),
        )
        return self._machine.report([finding])

    def _end(self, shared: _Shared, group: GroupView, time: float) -> list[Event]:
        del self._state.shared[shared.id]
        extremes = widest(shared.extremes, *map(self._forget, shared.findings.values()))
        summary = summaries.group_ending(group.name, shared.reason, len(shared.hosts), len(shared.members))
        ending = replace(_finding(shared, Edge.ENDS, time, summary), reason=shared.reason, extremes=extremes)
        return self._machine.report([ending])


def _finding(shared: _Shared, edge: Edge, time: float, summary: str) -> Finding:
    return Finding(
        edge=edge,
        time=time,
        host=None,
        check="group",
        subject=shared.id,
        kind="fleet",
        severity=shared.severity,
        summary=summary,
        incident_id=shared.id,
    )
