"""Incidents as people read them: each one's events folded into one record."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from monitor.events import Blame, Event, Kind, Reason, Severity


class Incident(msgspec.Struct, frozen=True):
    id: str
    kind: Kind
    host: str | None
    started_at: datetime
    opened_at: datetime
    severity: Severity
    score: float
    summary: str
    metrics: list[Blame]
    labels: dict[str, str]
    parent: str | None
    check: str | None
    fault: str | None
    paged_at: datetime | None = None  # its first event above info
    resolved_at: datetime | None = None
    reason: Reason | None = None
    group: str | None = None  # that it is about, or that its host belongs to
    hosts: tuple[str, ...] = ()
    size: int | None = None
    alerted: str = ""  # its last event's summary, if `summary` has been brought up to date


def fold(event: Event, known: Incident | None) -> Incident:
    if known is None or event.event != "resolved":
        told = {name: getattr(event, name) for name in Incident.__struct_fields__ if hasattr(event, name)}
        told["group"] = event.group or event.member_of
        paged_at = (known and known.paged_at) or (event.time if event.severity != "info" else None)
        known = Incident(**told, opened_at=known.opened_at if known else event.time, paged_at=paged_at)
    if event.event == "resolved":  # the trouble's own summary and metrics are what a reader comes for
        return msgspec.structs.replace(known, resolved_at=event.time, reason=event.reason)
    return known


class Incidents:
    """With `most`, it keeps that many resolved ones that paged, as many that did not, and five times as many open."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self.open: dict[str, Incident] = {}
        self._paged: dict[str, Incident] = {}
        self._unpaged: dict[str, Incident] = {}

    def note(self, events: Iterable[Event]) -> None:
        """Events may come again."""
        for event in events:
            if event.id in self._paged or event.id in self._unpaged:
                continue
            table = self.open
            incident = table[event.id] = fold(event, table.get(event.id))
            if incident.resolved_at:
                table = self._paged if incident.paged_at else self._unpaged
                table[event.id] = self.open.pop(event.id)
            if self._most and len(table) > self._most * (5 if table is self.open else 1):
                del table[next(iter(table))]

    def get(self, incident: str) -> Incident | None:
        return self.open.get(incident) or self._paged.get(incident) or self._unpaged.get(incident)

    def all(self) -> list[Incident]:
        return [*self.open.values(), *self._paged.values(), *self._unpaged.values()]
