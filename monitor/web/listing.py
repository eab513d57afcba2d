"""Lists of incidents: which ones a query asks for, in what order, and what pages most."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from monitor.events import rank
from monitor.web.incidents import Incident
from monitor.web.query import Query

TOP = 8


def listed(incidents: Iterable[Incident], limit: int | None) -> dict[str, Any]:
    """Open incidents, those that paged and the worst first, then the latest resolved ones."""
    now: list[Incident] = []
    past: list[Incident] = []
    for incident in incidents:
        (past if incident.resolved_at else now).append(incident)
    now.sort(
        key=lambda each: (each.severity != "info", not each.parent, rank(each.severity), each.opened_at), reverse=True
    )
    past.sort(key=lambda each: each.opened_at, reverse=True)
    pages = [each for each in (*now, *past) if each.paged_at and not each.parent]
    return {
        "open_count": len(now),
        "info_count": sum(each.severity == "info" for each in now),
        "resolved_count": len(past),
        "pages": len(pages),
        "top_hosts": Counter(each.host for each in pages if each.host).most_common(TOP),
        "top_groups": Counter(each.group for each in pages if each.group).most_common(TOP),
        "top_metrics": Counter(each.metrics[0].name for each in pages if each.metrics).most_common(TOP),
        "open": now[:limit],
        "resolved": past[:limit],
    }


def with_members(incidents: Sequence[Incident]) -> list[Incident]:
    """An incident of many hosts has an event only when it doubles, so its last summary may count too few."""
    children = defaultdict[str | None, list[Incident]](list)
    for each in incidents:
        children[each.parent].append(each)

    def size(incident: Incident) -> int:
        own = children.get(incident.id, ())
        count = len({each.host for each in own} - {None}) + sum(size(each) for each in own if not each.host)
        return max(count, incident.size or 0) if incident.group or not count else count

    def counted(incident: Incident) -> Incident:
        count = size(incident)
        if not incident.group:
            summary = re.sub(r"^\d+(?= hosts )", str(count), incident.summary)
        else:
            summary = incident.summary if count == incident.size else f"{count} {incident.group} hosts are in trouble"
        return replace(incident, size=count, summary=summary, alerted=incident.summary * (summary != incident.summary))

    return [counted(each) if each.id in children else each for each in incidents]


def matching(incidents: Sequence[Incident], query: Query) -> Sequence[Incident]:
    for field in ("id", "host", "parent", "kind"):
        if (wanted := getattr(query, field)) is not None:
            incidents = [each for each in incidents if getattr(each, field) == wanted]
    if query.severity != "info":
        incidents = [each for each in incidents if rank(each.severity) >= rank(query.severity)]
    if query.since is not None or query.until is not None:
        since, until = query.since or 0, math.inf if query.until is None else query.until
        incidents = [each for each in incidents if since <= (each.paged_at or each.opened_at).timestamp() < until]
    if query.pattern is not None or query.group is not None:
        incidents = [each for each in incidents if query.chooses(each.host, each.labels, each.group)]
    if query.search:
        incidents = [e for e in incidents if query.finds(e.host, e.labels, e.group, _terms(e), e.summary)]
    return incidents


def _terms(incident: Incident) -> list[str]:
    return [incident.id, incident.severity, incident.kind, incident.check or "", incident.reason or "open"]
