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
    resolved_at: datetime | None = None
    reason: Reason | None = None


def _fold(event: Event, known: Incident | None) -> Incident:
    if known is None or event.event != "resolved":
        told = {name: getattr(event, name) for name in Incident.__struct_fields__ if hasattr(event, name)}
        known = Incident(**told, opened_at=known.opened_at if known else event.time)
    if event.event == "resolved":  # the trouble's own summary and metrics are what a reader comes for
        return msgspec.structs.replace(known, resolved_at=event.time, reason=event.reason)
    return known


class Incidents:
    """With `keep`, only that many of the latest resolved incidents are kept, and ten times as many open ones."""

    def __init__(self, keep: int | None = None) -> None:
        self._keep = keep
        self.open: dict[str, Incident] = {}
        self.resolved: dict[str, Incident] = {}

    def note(self, events: Iterable[Event]) -> None:
        """Events may come again."""
        for event in events:
            if event.id in self.resolved:
                continue
            incident = self.open[event.id] = _fold(event, self.open.get(event.id))
            if incident.resolved_at:
                self.resolved[event.id] = self.open.pop(event.id)
            if self._keep:
                for table, limit in ((self.resolved, self._keep), (self.open, 10 * self._keep)):
                    if len(table) > limit:
                        del table[next(iter(table))]

    def get(self, incident: str) -> Incident | None:
        return self.open.get(incident) or self.resolved.get(incident)

    def all(self) -> list[Incident]:
        return [*self.open.values(), *self.resolved.values()]
