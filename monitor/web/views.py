"""The API's answers. The report embeds the same ones."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from monitor.commands import Maintenance
from monitor.engine.results import HostStatus
from monitor.samples import Floats
from monitor.web.groups import Group, group_view, members_view
from monitor.web.history import COUNT, DETECTORS, SCORE, SPAN, VERDICT, Chart
from monitor.web.query import Query
from monitor.web.status import Health, StatusCache, machine_of, url_of

SPARK_POINTS = 40
_URGENCY = {"incident": 3, "silent": 2, "gone": 0, "retired": 0}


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


def as_alerted(cache: StatusCache, hosts: Iterable[HostStatus]) -> list[HostStatus]:
    """A scorer knows neither of a dead feed, nor what a host's group has found or excused."""
    incidents = cache.open_incidents()
    dead_feed = any(each.check == "feed" for each in incidents)
    paged = {each.host for each in incidents if each.paged_at}
    troubled = {each.host for each in incidents if each.paged_at and each.kind != "silence"}
    excused = {each.host for each in incidents} - paged

    def shown(host: HostStatus) -> HostStatus:
        state = host.state
        if host.name in excused and state in ("incident", "silent"):
            state = "normal" if state == "incident" else "gone"
        if state in ("normal", "warming"):
            state = "incident" if host.name in troubled else "stale" if dead_feed else state
        return host if state == host.state else host._replace(state=state)

    return list(map(shown, hosts))


def host_view(status: HostStatus, chart: Chart | None) -> Host:
    recent = chart.cells[-SPARK_POINTS:, SCORE].astype(float) / chart.threshold if chart else np.empty(0)
    return Host(**status._asdict(), recent=[*recent.round(2).tolist()])


def worker_view(cache: StatusCache, query: Query) -> WorkerView:
    found = hosts = as_alerted(cache, cache.hosts.values())
    if query.pattern is not None or query.group is not None:
        found = [host for host in found if query.chooses(host.name, host.labels, host.group)]
    if query.search:
        terms = defaultdict(list, {host.name: ["frozen"] for host in found if host.frozen})
        for incident in cache.incidents():
            terms[incident.host or ""] += [incident.id] if incident.resolved_at else [incident.id, incident.severity]
        found = [e for e in found if query.finds(e.name, e.labels, e.group, [e.state, *terms[e.name], *e.rules])]
    reporting = [host for host in hosts if host.state not in ("silent", "gone", "retired")]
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


def groups_view(cache: StatusCache, query: Query) -> dict[str, Any]:
    """Those in trouble first, then those that are judged as groups, then the largest."""
    found = [each for each in _groups(cache) if query.finds(each.name, each.labels, each.name, each.names)]
    first = heapq.nsmallest(query.limit, found, key=lambda e: (-e.incidents, not e.counts, -e.size, e.name))
    return {"matches": len(found), "groups": first}


def one_group(cache: StatusCache, query: Query) -> dict[str, Any] | None:
    """A group that is gone still has its incidents' charts."""
    name = query.group or ""
    status, chart = cache.groups.by_name.get(name), cache.groups.chart(name, query.incident)
    if not status and not (chart and query.incident):
        return None
    group = next((each for each in _groups(cache) if each.name == name), None)
    members = members_view(status, query.limit) if status else {"metrics": [], "members": []}
    return {"group": group, **members, "chart": chart and chart_view(chart)}


def _groups(cache: StatusCache) -> Iterable[Group]:
    paging = [each for each in cache.open_incidents() if each.paged_at]
    spoken_for = {each.id for each in paging if each.group and not each.host}
    trouble = Counter(each.group for each in paging if each.parent not in spoken_for)
    return (group_view(each, trouble[each.name]) for each in cache.groups.by_name.values())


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
