"""The life of every incident. Checks report findings, and this alone turns them into events.

An incident is made of one or more findings. Each edge of a finding gives its incident a signal, and TRANSITIONS says
what follows: the next state, and which event to publish, if any. An open incident's state is its severity.
"""

import math
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import accumulate, groupby
from typing import Literal

import msgspec
from msgspec.structs import replace

from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.incidents import summaries
from monitor.events import Blame, Event, Severity, incident_id, moment, rank

MOST_BLAMED = 5
REMEMBERED = 16  # ended incidents of a host that can still be marked as normal


class Signal(StrEnum):
    INFO = "info"  # a finding begins at this severity, or rises to it
    WARNING = "warning"
    CRITICAL = "critical"
    SPREAD = "spread"  # a further finding or worse news within its severity, or a fleet incident takes it in
    ENDED = "ended"  # its last finding ends, or the last one that was worth a page


type State = Severity | Literal["inactive"]

# fmt: off
TRANSITIONS: dict[tuple[State, Signal], tuple[State, Literal["opened", "updated", "resolved"] | None]] = {
    ("inactive", Signal.INFO):     ("info",     "opened"),
    ("inactive", Signal.WARNING):  ("warning",  "opened"),
    ("inactive", Signal.CRITICAL): ("critical", "opened"),

    ("info",     Signal.INFO):     ("info",     None),
    ("info",     Signal.WARNING):  ("warning",  "updated"),
    ("info",     Signal.CRITICAL): ("critical", "updated"),
    ("info",     Signal.ENDED):    ("inactive", "resolved"),

    ("warning",  Signal.INFO):     ("warning",  None),
    ("warning",  Signal.CRITICAL): ("critical", "updated"),
    ("warning",  Signal.SPREAD):   ("warning",  "updated"),
    ("warning",  Signal.ENDED):    ("inactive", "resolved"),

    ("critical", Signal.INFO):     ("critical", None),
    ("critical", Signal.SPREAD):   ("critical", "updated"),
    ("critical", Signal.ENDED):    ("inactive", "resolved"),
}
# fmt: on


class Incident(msgspec.Struct):
    latest: Event
    findings: dict[str, Finding]  # the last edge of each, by its key
    last_news: float = 0.0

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
        """What is found of a host at one time makes one event at most for each incident.

        A finding that worsens or ends without having begun changes nothing, and one that begins again has worsened.
        """
        return [
            event for _, edges in groupby(findings, lambda each: (each.host, each.time)) for event in self._take(edges)
        ]

    def extremes(self, host: str | None, incident: str) -> list[Extremes]:
        """How far out the findings of an ended incident went, if it is still remembered."""
        return [extremes for name, extremes in self._ended.get(host, ()) if name == incident]

    def adopt(self, event: Event, findings: Iterable[Finding]) -> None:
        """Take over an incident that has been published already."""
        by_key = {finding.key: finding for finding in findings}
        self._open.setdefault(event.host, []).append(Incident(event, by_key, event.time.timestamp()))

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

    def _take(self, findings: Iterable[Finding]) -> Iterator[Event]:
        ends, news = list[Finding](), list[Finding]()
        for finding in findings:
            (ends if finding.edge == Edge.ENDS else news).append(finding)
        touched: dict[str, tuple[Incident, State, list[Finding]]] = {}
        for finding in sorted(news, key=lambda each: not self.find(each.host, each.key)):  # so that others can join
            if not (incident := self.find(finding.host, finding.key)) and finding.edge != Edge.BEGINS:
                continue
            if not (incident := incident or self._related(finding)):
                incident = Incident(self._draft(finding), {})
                self._open.setdefault(finding.host, []).append(incident)
            elif incident.latest.severity == "info" and self._same_metric(finding):  # that one speaks for it
                finding = replace(finding, severity="info")
            state: State = incident.latest.severity if incident.findings else "inactive"
            touched.setdefault(incident.latest.id, (incident, state, []))[2].append(finding)
            incident.findings[finding.key], incident.last_news = finding, finding.time
        yield from filter(None, (_advance(*each) for each in touched.values()))
        for finding in ends:
            if incident := self.find(finding.host, finding.key):
                yield from filter(None, [self._end(incident, _confirmed(incident.findings[finding.key], finding))])

    def _related(self, finding: Finding) -> Incident | None:
        """One cause is one incident: a leak and the level that it reaches, or metrics that go wrong together."""
        if incident := self._same_metric(finding):
            return incident
        alike = (each for each in reversed(self.of(finding.host)) if each.latest.kind == finding.kind != "trend")
        return next((each for each in alike if each.last_news >= finding.joins_since), None)

    def _same_metric(self, finding: Finding) -> Incident | None:
        """The incident that has paged for this metric's trend, if the finding is its anomaly, or the reverse."""
        other = {"anomaly": "trend", "trend": "anomaly"}.get(finding.kind)
        incident = self.find(finding.host, f"{other}/{finding.subject}")
        return incident if incident and incident.latest.severity != "info" else None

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
            group=finding.group,
            member_of=finding.member_of,
        )

    def _end(self, incident: Incident, finding: Finding) -> Event | None:
        incident.findings[finding.key] = finding
        if any(each.severity != "info" or incident.latest.severity == "info" for each in incident.active):
            return None
        latest, endings = incident.latest, incident.findings.values()
        self.discard(incident)
        self._remember(latest, [each.extremes for each in endings if each.extremes])
        # It has recovered only if every finding has.
        cause = next((each for each in (finding, *endings) if _belies(each, latest)), finding)
        if cause.reason == "new_normal" and cause.metrics:  # what stayed may not be what began it
            latest = replace(latest, metrics=blamed([cause]))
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


def _advance(incident: Incident, state: State, news: list[Finding]) -> Event | None:
    """The worst finding speaks for the incident, and the newest are named next."""
    newest = sorted(incident.active, key=lambda each: (each.severity != "info", each.time, _share(each)), reverse=True)
    worst = max(newest, key=lambda each: rank(each.severity))
    metrics = blamed([worst, *newest])
    draft = replace(
        incident.latest,
        check=worst.check,
        score=_score(news[0], incident.latest),
        summary=summaries.with_others(worst.summary, metrics) if worst.host else worst.summary,
        metrics=metrics,
        seconds_left=worst.seconds_left,
        fault=worst.fault,
        hosts=worst.hosts,
        size=worst.size,
    )
    severity = max((each.severity for each in news), key=rank)
    risen = state == "inactive" or rank(severity) > rank(state)
    event = _transition(state, Signal(severity) if risen or severity == "info" else Signal.SPREAD, draft, news[0].time)
    incident.latest = event or incident.latest
    return event


def _share(finding: Finding) -> float:
    return sum(blame.share for blame in finding.metrics)


def _belies(ending: Finding, latest: Event) -> bool:
    """Whether the incident cannot be said to have recovered. What was never worth its page has no say."""
    return ending.reason != "recovered" and (ending.severity != "info" or latest.severity == "info")


def _score(finding: Finding, latest: Event) -> float:
    return round(finding.score, 3) if math.isfinite(finding.score) else latest.score


def blamed(findings: list[Finding]) -> list[Blame]:
    blames: dict[str, Blame] = {}
    for blame in (blame for finding in findings for blame in finding.metrics):
        blames.setdefault(blame.name, blame)
    # No share is larger than one before it, since the order tells the blame.
    shares = list(accumulate((blame.share or 1.0 for blame in blames.values()), min))
    shared = zip(blames.values(), shares, strict=True)
    return [replace(blame, share=round(share / sum(shares), 3)) for blame, share in shared][:MOST_BLAMED]


def _confirmed(before: Finding, ending: Finding) -> Finding:
    """Other settings can make a check content with the same values, so then a recovery must show in the values."""
    if ending.reason != "recovered" or ending.settings == before.settings:
        return ending
    values = {blame.name: blame.value for blame in ending.metrics if blame.value is not None}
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
