"""The life of every incident. Checks report findings, and this alone turns them into events.

An incident is made of one or more findings. Each edge of a finding gives its incident a signal, and TRANSITIONS says
what follows: the next state, and which event to publish, if any. An open incident's state is its severity.
"""

import math
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.incidents import summaries
from monitor.events import Blame, Event, Severity, incident_id, moment

MOST_BLAMED = 5
REMEMBERED = 16  # ended incidents of a host that can still be marked as normal


class Signal(StrEnum):
    WARNING = "warning"  # a finding begins at this severity, or rises to it
    CRITICAL = "critical"
    SPREAD = "spread"  # a finding worsens within its severity, or a fleet incident takes the incident in
    ENDED = "ended"  # its last finding ends


type State = Severity | Literal["inactive"]

# fmt: off
TRANSITIONS: dict[tuple[State, Signal], tuple[State, Literal["opened", "updated", "resolved"] | None]] = {
    ("inactive", Signal.WARNING):  ("warning",  "opened"),
    ("inactive", Signal.CRITICAL): ("critical", "opened"),

    ("warning",  Signal.WARNING):  ("warning",  None),
    ("warning",  Signal.CRITICAL): ("critical", "updated"),
    ("warning",  Signal.SPREAD):   ("warning",  "updated"),
    ("warning",  Signal.ENDED):    ("inactive", "resolved"),

    ("critical", Signal.WARNING):  ("critical", None),
    ("critical", Signal.CRITICAL): ("critical", None),
    ("critical", Signal.SPREAD):   ("critical", "updated"),
    ("critical", Signal.ENDED):    ("inactive", "resolved"),
}
# fmt: on

_rank = get_args(Severity).index


class Incident(msgspec.Struct):
    latest: Event
    findings: dict[str, Finding]  # the last edge of each, by its key
    dedup_key: str | None = None

    @property
    def active(self) -> list[Finding]:
        return [finding for finding in self.findings.values() if finding.edge != Edge.ENDS]


class HostIncidents(msgspec.Struct, omit_defaults=True):
    """All that the machine knows of one host, as it is saved."""

    open: list[Incident] = []
    ended: list[tuple[str, Extremes]] = []  # by id, oldest first


class IncidentMachine:
    """Hosts go by name. Incidents of many hosts belong to the host None."""

    def __init__(self) -> None:
        self._open: dict[str | None, list[Incident]] = {}
        self._ended: dict[str | None, list[tuple[str, Extremes]]] = {}

    def __iter__(self) -> Iterator[Incident]:
        return (incident for incidents in self._open.values() for incident in incidents)

    def of(self, host: str | None) -> list[Incident]:
        return list(self._open.get(host, ()))

    def find(self, host: str | None, key: str) -> Incident | None:
        """The incident in which the finding with this key is active."""
        return next((each for each in self.of(host) if any(finding.key == key for finding in each.active)), None)

    def report(self, findings: Iterable[Finding]) -> list[Event]:
        """A finding that worsens or ends without having begun changes nothing."""
        return [event for finding in findings if (event := self._take(finding))]

    def extremes(self, host: str, incident: str) -> list[Extremes]:
        """How far out the findings of an ended incident went, if it is still remembered."""
        return [extremes for name, extremes in self._ended.get(host, ()) if name == incident]

    def adopt(self, event: Event, findings: Iterable[Finding]) -> None:
        """Take over an incident that has been published already."""
        by_key = {finding.key: finding for finding in findings}
        dedup_key = next(iter(by_key.values())).dedup_key
        self._open.setdefault(event.host, []).append(Incident(event, by_key, dedup_key))

    def discard(self, incident: Incident) -> None:
        """Drop it with no event."""
        host = incident.latest.host
        self._open[host].remove(incident)
        if not self._open[host]:
            del self._open[host]

    def forget_ended(self, host: str) -> None:
        self._ended.pop(host, None)

    def save(self, host: str | None) -> HostIncidents:
        return HostIncidents(self.of(host), self._ended.get(host, []))

    def load(self, host: str | None, saved: HostIncidents) -> None:
        if saved.open:
            self._open[host] = saved.open
        if saved.ended:
            self._ended[host] = saved.ended

    def _take(self, finding: Finding) -> Event | None:
        if incident := self.find(finding.host, finding.key):
            before = incident.findings[finding.key]
            if finding.edge == Edge.ENDS:
                return self._end(incident, _confirmed(before, finding))
            risen = _rank(finding.severity) > _rank(before.severity)
            return _advance(incident, incident.latest.severity, finding, risen)
        if finding.edge != Edge.BEGINS:
            return None
        for incident in self.of(finding.host):
            if finding.dedup_key and incident.dedup_key == finding.dedup_key:
                return _advance(incident, incident.latest.severity, finding, risen=True)
        incident = Incident(self._draft(finding), {}, finding.dedup_key)
        self._open.setdefault(finding.host, []).append(incident)
        return _advance(incident, "inactive", finding, risen=True)

    def _draft(self, finding: Finding) -> Event:
        """What stays the same for all of an incident's events."""
        name = finding.incident_id or incident_id(finding.kind, finding.host, finding.time)
        while any(each.latest.id == name for each in self.of(finding.host)):  # two that open at one sample
            name = incident_id(finding.kind, name, finding.time)
        return Event(
            id=name,
            event="opened",
            kind=finding.kind,
            host=finding.host,
            time=moment(finding.time),
            started_at=moment(min(finding.started, finding.time)),
            severity=finding.severity,
            score=0.0,
            summary="",
            metrics=[],
            labels=finding.labels,
        )

    def _end(self, incident: Incident, finding: Finding) -> Event | None:
        incident.findings[finding.key] = finding
        if incident.active:
            return None
        latest, endings = incident.latest, incident.findings.values()
        self.discard(incident)
        self._remember(latest, [each.extremes for each in endings if each.extremes])
        # It has recovered only if every finding has.
        cause = next((each for each in (finding, *endings) if each.reason != "recovered"), finding)
        if cause.reason == "new_normal" and cause.metrics:  # what stayed may not be what began it
            latest = replace(latest, metrics=cause.metrics[:MOST_BLAMED])
        ending = replace(
            latest,
            reason=cause.reason,
            summary=cause.summary or summaries.ending(latest, cause.reason),
            score=_score(finding, latest),
            seconds_left=None,
        )
        return _transition(latest.severity, Signal.ENDED, ending, finding.time)

    def _remember(self, event: Event, extremes: list[Extremes]) -> None:
        if extremes:
            ended = [*self._ended.get(event.host, ()), *((event.id, each) for each in extremes)]
            kept = list(dict(ended))[-REMEMBERED:]
            self._ended[event.host] = [pair for pair in ended if pair[0] in kept]


def joined(latest: Event, time: float) -> Event | None:
    """Tells that an open incident now has a parent. The fleet stage knows a host's incident only by its events."""
    return _transition(latest.severity, Signal.SPREAD, latest, time)


def _transition(state: State, signal: Signal, draft: Event, time: float) -> Event | None:
    state, step = TRANSITIONS[state, signal]
    if step is None:
        return None
    severity = draft.severity if state == "inactive" else state
    return replace(draft, event=step, severity=severity, time=max(draft.time, moment(time)))


def _advance(incident: Incident, state: State, finding: Finding, risen: bool) -> Event | None:
    """The worst finding speaks for the incident."""
    incident.findings[finding.key] = replace(finding, metrics=finding.metrics[:MOST_BLAMED])
    findings = sorted(incident.active, key=lambda each: (_rank(each.severity), each.score), reverse=True)
    draft = replace(
        incident.latest,
        score=_score(findings[0], incident.latest),
        summary=findings[0].summary,
        metrics=_blamed(findings),
        seconds_left=findings[0].seconds_left,
        fault=findings[0].fault,
    )
    event = _transition(state, Signal(finding.severity) if risen else Signal.SPREAD, draft, finding.time)
    incident.latest = event or incident.latest
    return event


def _score(finding: Finding, latest: Event) -> float:
    return round(finding.score, 3) if math.isfinite(finding.score) else latest.score


def _blamed(findings: list[Finding]) -> list[Blame]:
    if len(findings) == 1:
        return findings[0].metrics
    blames: dict[str, Blame] = {}
    for blame in (blame for finding in findings for blame in finding.metrics):
        blames.setdefault(blame.name, blame)
    total = sum(blame.share for blame in blames.values()) or 1.0
    return [replace(blame, share=round(blame.share / total, 3)) for blame in blames.values()][:MOST_BLAMED]


def _confirmed(before: Finding, ending: Finding) -> Finding:
    """Other settings can make a check content with the same values, so then a recovery must show in the values."""
    if ending.reason != "recovered" or ending.settings == before.settings:
        return ending
    values = {blame.name: blame.value for blame in ending.metrics}
    if all(_is_back(blame, values.get(blame.name, math.nan)) for blame in before.metrics):
        return ending
    return abandoned(replace(ending, metrics=before.metrics), ending.time)


def _is_back(was: Blame, value: float | None) -> bool:
    """The usual range moves with the hour, so half the way back counts too."""
    if value is None or was.value is None:
        return value is not None
    return was.low <= value <= was.high or abs(value - was.expected) < abs(was.value - was.expected) / 2


def abandoned(finding: Finding, time: float) -> Finding:
    """The end of a finding that its check, as it is now configured, cannot follow."""
    return finding.ended(time, "reset", summaries.abandoned(finding))
