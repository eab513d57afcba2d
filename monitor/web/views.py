"""The API's answers. The report embeds the same ones."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from monitor.commands import Maintenance
from monitor.engine import selector
from monitor.engine.results import HostStatus
from monitor.events import rank
from monitor.samples import MAX_NAME_LENGTH, Floats
from monitor.web.history import COUNT, DETECTORS, SCORE, SPAN, VERDICT, Chart
from monitor.web.incidents import Incident
from monitor.web.status import Health, StatusCache, machine_of, url_of

SPARK_POINTS = 40
_URGENCY = {"incident": 3, "silent": 2, "retired": 0}


class Query(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    search: str = ""
    limit: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 50
    pattern: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] | None = None
    host: str | None = None
    parent: str | None = None
    id: str | None = None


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


def host_view(status: HostStatus, chart: Chart | None) -> Host:
    recent = chart.cells[-SPARK_POINTS:, SCORE].astype(float) / chart.threshold if chart else np.empty(0)
    return Host(**status._asdict(), recent=[*recent.round(2).tolist()])


def worker_view(cache: StatusCache, query: Query) -> WorkerView:
    hosts, search = cache.hosts.values(), query.search.casefold()
    found = [
        host
        for host in hosts
        if search in host.name.casefold() or search == host.state or search in map(str.casefold, host.labels.values())
    ]
    if query.pattern is not None:
        found = [host for host in found if selector.matches(query.pattern, host.name, host.labels)]
    reporting = [host for host in hosts if host.state not in ("silent", "retired")]
    heard = sorted(host.last_seen for host in reporting or hosts)
    return WorkerView(
        health=cache.health,
        clock=heard[3 * (len(heard) - 1) // 4] if heard else 0,  # not the latest, which one wrong clock would set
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
    info = sum(each.severity == "info" for each in now)
    return {
        "open_count": len(now),
        "info_count": info,
        "resolved_count": len(past),
        "open": now[:limit],
        "resolved": past[:limit],
    }


def matching(incidents: Sequence[Incident], query: Query) -> Sequence[Incident]:
    for field in ("id", "host", "parent"):
        if (wanted := getattr(query, field)) is not None:
            incidents = [each for each in incidents if getattr(each, field) == wanted]
    if not (search := query.search.casefold()):
        return incidents
    return [
        each
        for each in incidents
        if search in f"{each.host or ''} {each.summary}".casefold() or search in map(str.casefold, each.labels.values())
    ]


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
