"""The API's answers. The report embeds the same ones."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from monitor.commands import Accept, Freeze, Maintenance, Missed, Retire, Rule
from monitor.engine import selector
from monitor.engine.results import HostStatus
from monitor.events import Severity, rank
from monitor.samples import Floats
from monitor.web.history import COUNT, DETECTORS, SCORE, SPAN, VERDICT, Chart
from monitor.web.incidents import Incident
from monitor.web.status import Health, StatusCache, machine_of, url_of

SPARK_POINTS = 40
NAMED = 20  # of the hosts that a rule touches
TOP = 8
_URGENCY = {"incident": 3, "silent": 2, "retired": 0}

_Selector = Annotated[str, msgspec.Meta(max_length=selector.MAX_LENGTH)]


class Query(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    search: _Selector = ""
    limit: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 50
    pattern: _Selector | None = None
    host: str | None = None
    parent: str | None = None
    id: str | None = None
    incident: str | None = None
    group: _Selector | None = None
    severity: Severity = "info"  # the least
    since: float | None = None
    until: float | None = None

    def chooses(self, name: str | None, labels: dict[str, str]) -> bool:
        return selector.chooses(self.pattern, self.group, name, labels)


class Host(msgspec.Struct):
    name: str
    state: str
    warm_up: float
    score: float | None
    last_seen: float
    frozen: bool
    labels: dict[str, str]
    rules: tuple[str, ...]
    accepted: dict[str, tuple[float, float]]
    group: str | None
    recent: list[float | None]  # the latest scores, as multiples of the threshold


class WorkerView(msgspec.Struct):
    """One worker's part of the fleet."""

    health: Health
    clock: float = 0
    states: dict[str, int] = {}
    warmed: float = 0  # the sum of the warming hosts' progress
    maintenance: list[Maintenance] = []
    matches: int = 0
    hosts: list[Host] = []


def strangeness(host: Host | HostStatus) -> tuple[int, float]:
    return _URGENCY.get(host.state, 1), -1 if host.score is None or math.isnan(host.score) else host.score


def _shown(status: HostStatus, dead_feed: bool) -> HostStatus:
    """With no samples arriving, nobody knows that a host is well."""
    return status._replace(state="stale") if dead_feed and status.state in ("normal", "warming") else status


def host_view(status: HostStatus, chart: Chart | None, dead_feed: bool = False) -> Host:
    recent = chart.cells[-SPARK_POINTS:, SCORE].astype(float) / chart.threshold if chart else np.empty(0)
    return Host(**_shown(status, dead_feed)._asdict(), recent=[*recent.round(2).tolist()])


def worker_view(cache: StatusCache, query: Query) -> WorkerView:
    dead_feed = cache.dead_feed is not None
    found = hosts = [_shown(host, dead_feed) for host in cache.hosts.values()]
    if query.pattern is not None or query.group is not None:
        found = [host for host in found if query.chooses(host.name, host.labels)]
    if query.search:
        terms = defaultdict(list, {host.name: ["frozen"] for host in found if host.frozen})
        for incident in cache.incidents():
            terms[incident.host or ""] += [incident.id] if incident.resolved_at else [incident.id, incident.severity]
        found = [
            host
            for host in found
            if selector.finds(query.search, host.name, host.labels, [host.state, *terms[host.name], *host.rules])
        ]
    reporting = [host for host in hosts if host.state not in ("silent", "retired")]
    heard = sorted(host.last_seen for host in reporting or hosts)
    return WorkerView(
        health=cache.health,
        clock=max(cache.clock, heard[3 * (len(heard) - 1) // 4] if heard else 0),  # the latest may be a wrong clock's
        states=Counter(host.state for host in hosts),
        warmed=sum(host.warm_up for host in hosts if host.state == "warming"),
        maintenance=[rule for rule in cache.rules if isinstance(rule, Maintenance)],
        matches=len(found),
        hosts=[host_view(host, cache.chart(host.name)) for host in heapq.nlargest(query.limit, found, key=strangeness)],
    )


def fleet(by_worker: dict[str, WorkerView], limit: int, now: float) -> dict[str, Any]:
    """All workers' views, by their names, as one."""
    parts = by_worker.values()
    states = sum((Counter(part.states) for part in parts), Counter[str]())
    clock = max(part.clock for part in parts)
    windows = dict.fromkeys(window for part in parts for window in part.maintenance)
    return {
        "clock": clock,
        "now": max(now, clock),  # a simulated feed runs ahead of the wall clock
        "states": states,
        "warm_up": sum(part.warmed for part in parts) / states["warming"] if states["warming"] else 1,
        "lag": sum(part.health.lag for part in parts),
        "samples": sum(part.health.samples for part in parts),
        "rejected": sum((Counter(part.health.rejected) for part in parts), Counter[str]()),
        "workers": [
            {
                "url": url_of(worker),
                "machine": machine_of(worker),
                "problem": part.health.problem,
                "hosts": sum(part.states.values()),
            }
            for worker, part in by_worker.items()
        ],
        "quarantined": sorted(host for part in parts for host in part.health.quarantined),
        "receivers": {name: each for part in parts for name, each in part.health.receivers.items()},
        "maintenance": [window for window in windows if window.end > max(clock, window.start)],
        "matches": sum(part.matches for part in parts),
        "hosts": heapq.nlargest(limit, (host for part in parts for host in part.hosts), key=strangeness),
    }


class RuleView(msgspec.Struct):
    """A rule, and the hosts that it touches now."""

    rule: Rule
    matches: int
    names: list[str]

    def flat(self) -> dict[str, Any]:
        usual = {"note": "", "given_at": None} | ({"frozen": True} if isinstance(self.rule, Freeze) else {})
        return usual | dict(msgspec.to_builtins(self.rule)) | {"matches": self.matches, "names": self.names}


def worker_rules(cache: StatusCache, query: Query) -> list[RuleView]:
    """Every worker has every rule, but knows only which of its own hosts they touch."""
    touched = defaultdict[str, list[str]](list)
    for host in cache.hosts.values():
        for rule in host.rules:
            touched[rule].append(host.name)
    views = []
    for each in cache.rules:
        names = touched[each.id]
        if (isinstance(each, Retire) or (isinstance(each, Freeze) and not each.frozen)) and not names:
            continue
        stretches = each.stretches if isinstance(each, Accept) else ()
        own = {*names, *(stretch.host for stretch in stretches), *([each.host] if isinstance(each, Missed) else [])}
        incidents = {*(stretch.incident for stretch in stretches), getattr(each, "incident", "")}
        asked = query.host is None and query.incident is None
        if (asked or query.host in own or query.incident in incidents) and query.id in (None, each.id):
            views.append(RuleView(each, len(names), heapq.nsmallest(NAMED, names)))
    return _foremost(views, query.limit + 1)  # one more shows that there are more


def rules(by_worker: Iterable[list[RuleView]], limit: int) -> list[RuleView]:
    merged: dict[str, RuleView] = {}
    for view in (view for views in by_worker for view in views):
        known = merged.get(view.rule.id, RuleView(view.rule, 0, []))
        merged[view.rule.id] = RuleView(view.rule, known.matches + view.matches, sorted(known.names + view.names)[:NAMED])
    return _foremost(merged.values(), limit)


def _foremost(views: Iterable[RuleView], limit: int) -> list[RuleView]:
    """Those that keep hosts from paging, then freezes, then feedback; the latest of each first."""
    kinds = {Maintenance: 3, Retire: 2, Freeze: 1}
    return heapq.nlargest(limit, views, key=lambda each: (kinds.get(type(each.rule), 0), each.rule.given_at))


def incident_list(incidents: Iterable[Incident], limit: int | None) -> dict[str, Any]:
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
        "top_metrics": Counter(each.metrics[0].name for each in pages if each.metrics).most_common(TOP),
        "open": now[:limit],
        "resolved": past[:limit],
    }


def with_members(incidents: Sequence[Incident]) -> list[Incident]:
    """A fleet incident has an event only when it doubles, so its last summary may count fewer hosts than it has."""
    members = defaultdict[str, dict[str | None, str]](dict)
    for each in incidents:
        if each.parent:
            members[each.parent].setdefault(each.host, each.metrics[0].name if each.metrics else each.kind)

    def counted(incident: Incident, causes: dict[str | None, str]) -> Incident:
        said, _, rest = incident.summary.partition(" hosts ")
        if said.isdecimal() and int(said) != len(causes):
            tally = ", ".join(f"{cause} on {count}" for cause, count in Counter(causes.values()).most_common(3))
            summary = f"{len(causes)} hosts {rest.partition(':')[0]}: {tally}"
            incident = msgspec.structs.replace(incident, summary=summary, alerted=incident.summary)
        return msgspec.structs.replace(incident, members=len(causes))

    return [counted(each, members[each.id]) if each.id in members else each for each in incidents]


def matching(incidents: Sequence[Incident], query: Query) -> Sequence[Incident]:
    for field in ("id", "host", "parent"):
        if (wanted := getattr(query, field)) is not None:
            incidents = [each for each in incidents if getattr(each, field) == wanted]
    if query.severity != "info":
        incidents = [each for each in incidents if rank(each.severity) >= rank(query.severity)]
    if query.since is not None or query.until is not None:
        since, until = query.since or 0, math.inf if query.until is None else query.until
        incidents = [each for each in incidents if since <= (each.paged_at or each.opened_at).timestamp() < until]
    if query.pattern is not None or query.group is not None:
        incidents = [each for each in incidents if query.chooses(each.host, each.labels)]
    if query.search:
        incidents = [
            each
            for each in incidents
            if selector.finds(query.search, each.host or "", each.labels, _terms(each), each.summary)
        ]
    return incidents


def _terms(incident: Incident) -> list[str]:
    return [incident.id, incident.severity, incident.kind, incident.check or "", incident.reason or "open"]


def chart_view(chart: Chart) -> dict[str, Any]:
    """In columns. JSON has null for what is missing."""
    cells = chart.cells.T.astype(np.float64)
    first = DETECTORS + len(chart.detectors)
    bounds = cells[first:].reshape(len(chart.metrics), 4, -1) * np.array([-1, 1, -1, 1])[:, None]
    scores = _rounded(cells[SCORE:first], chart.threshold)
    return {
        "threshold": chart.threshold,
        "time": chart.time.round(3).tolist(),
        "count": cells[COUNT].astype(int).tolist(),
        "span": cells[SPAN].round(3).tolist(),
        "verdict": cells[VERDICT].astype(int).tolist(),
        "score": scores[0],
        "detectors": [{"name": name, "score": row} for name, row in zip(chart.detectors, scores[1:], strict=True)],
        "metrics": [
            {"name": name, **dict(zip(("min", "max", "low", "high"), _rounded(rows, _spread(rows[:2])), strict=True))}
            for name, rows in zip(chart.metrics, bounds, strict=True)
        ],
    }


def _spread(rows: Floats) -> float:
    """How far a metric usually moves, or failing that, how large it is."""
    known = rows[np.isfinite(rows)]
    if not len(known):
        return 1
    low, high = np.percentile(known, [5, 95])
    return float(high - low or np.abs(known).max() or 1)


def _rounded(rows: Floats, scale: float) -> list[list[float]]:
    """To a thousandth of the scale or finer: more digits would show nowhere, and double the size of a report."""
    rounded: list[list[float]] = (rows.round(3 - math.floor(math.log10(scale))) + 0.0).tolist()
    return rounded
