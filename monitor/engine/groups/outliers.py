"""The findings of the peer check, from the notices that it leaves in the series."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.config import Config
from monitor.engine.checks import peers
from monitor.engine.checks.limit import SATURATED
from monitor.engine.findings import Edge, Finding
from monitor.engine.groups.members import Group, Members
from monitor.engine.incidents import summaries
from monitor.engine.model.episodes import NEW_NORMAL, REPORTED
from monitor.engine.model.reporter import REASONS
from monitor.events import Blame


def finding(config: Config, members: Members, group: Group, host: str, metric: str, time: float) -> Finding:
    """Takes the series' notice."""
    state = members.state
    number = group.members[host].series[metric]
    series: Any = state.series[number]
    notice, series["notice"] = int(series["notice"]), 0
    edge = Finding(edge=Edge.ENDS, time=time, host=host, check=peers.CHECK, subject=metric, kind="anomaly")
    if notice != REPORTED:
        (accept if notice == NEW_NORMAL else forget)(members, group, host, metric)
        return replace(edge, reason=REASONS[notice])

    order, starts = members.index()
    others = order[starts[series["column"]] : starts[series["column"] + 1]]
    others = state.series[others[others != number]]
    values = others["value"][(others["until"] >= time) & ~np.isnan(others["value"])]
    usual = values[np.sort(np.argsort(abs(values - np.median(values)), kind="stable")[: 1 + len(values) * 9 // 10])]
    rule = config.detection.under(members.patterns_of(group.name)).metric(metric)
    numbers = (float(f"{each:.7g}") for each in (series["value"], np.median(values), usual.min(), usual.max()))
    blame = Blame(metric, *numbers, 1.0, rule.rolled_up().unit or "")  # type: ignore[call-arg, arg-type]
    least = peers.PARAMETERS.points if rule.kind == "percent" else np.log(peers.PARAMETERS.ratio)
    return replace(
        edge,
        edge=Edge.BEGINS,
        severity="critical" if rule.kind == "percent" and series["value"] >= SATURATED else "warning",
        score=float(abs(series["distance"]) / least),
        metrics=[blame],
        summary=summaries.odd_one_out(host, blame, len(values)),
        started=float(series["odd_since"]),
        labels=members.labels(group, [host]),
        member_of=group.name,
        joins_since=time - peers.PARAMETERS.wait,
    )


def forget(members: Members, group: Group, host: str, metric: str) -> None:
    series: Any = members.state.series[group.members[host].series[metric]]
    series["notice"] = series["reported"] = series["odd_since"] = 0


def accept(members: Members, group: Group, host: str, metric: str) -> None:
    """From now on, its present distance from its peers is usual for it."""
    if host in group.members and metric in group.members[host].series:
        forget(members, group, host, metric)
        series: Any = members.state.series[group.members[host].series[metric]]
        series["accepted"], series["apart"] = series["distance"], 0
        series["last_away"] = members.state.clock["closed"][0]


def revoke(members: Members, host: str) -> None:
    """No distance from its peers is usual for it any more, and the time that it has spent at one counts."""
    for number in group.members[host].series.values() if (group := members.home(host)) else ():
        series: Any = members.state.series[number]
        if series["accepted"]:
            series["accepted"], series["apart"] = 0, 1
