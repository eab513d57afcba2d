"""What the page knows of the groups. Only the worker that runs the fleet stage has any."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from monitor.engine.groups.status import GroupStatus
from monitor.engine.results import State, Trace
from monitor.events import Event
from monitor.web.archive import Archive
from monitor.web.history import Chart, History
from monitor.web.incidents import Incident
from monitor.web.query import NAMED

LEAST_ROWS = 128


class GroupCache:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self.by_name: Mapping[str, GroupStatus] = {}
        self._history, self._archive, self._lock = History(LEAST_ROWS), Archive(), threading.Lock()

    def record(self, trace: Trace) -> None:
        """Of the groups' medians."""
        with self._lock:
            self._history.record(trace)

    def show(self, groups: Iterable[GroupStatus]) -> None:
        self.by_name = {group.name: group for group in groups}
        with self._lock:
            self._history.forget([name for name in self._history.hosts if name not in self.by_name])

    def note(self, event: Event, keep: float) -> None:
        """Of an incident of many hosts."""
        with self._lock:
            self._archive.follow(event, self._history.chart(event.group or ""), keep)

    def incidents(self) -> list[Incident]:
        with self._lock:
            return [entry.incident for entry in self._archive.entries.values()]

    def chart(self, name: str, incident: str | None = None) -> Chart | None:
        """The group's, or with an incident, one that is sharp around it."""
        with self._lock:
            live, entry = self._history.chart(name), self._archive.entries.get(incident or "")
        return entry.chart(live) if entry and entry.incident.group == name else live

    def save(self) -> Iterator[State]:
        for name in list(self._history.hosts):
            if chart := self.chart(name):
                yield chart.state(name)
        yield from self._archive.save(lambda name: True)

    def restore(self, states: Iterable[State]) -> Iterator[State]:
        """Takes those that `save` gave, and passes on the rest."""
        for state in states:
            if "archived" in state.facts:
                with self._lock:
                    self._archive.load(state)
            elif "chart" in state.facts:
                with self._lock:
                    self._history.load(state.host or "", Chart.of(state))
            else:
                yield state


class Group(msgspec.Struct):
    name: str
    size: int
    why: str
    counts: bool  # whether it is judged as a group
    together: bool
    labels: dict[str, str]
    names: list[str]  # of its first members
    incidents: int  # open and above info: its own, and its members' that speak for themselves


def group_view(status: GroupStatus, incidents: int) -> Group:
    members = status.members
    return Group(
        status.name, len(members), status.why, status.counts, status.together, status.labels, members[:NAMED], incidents
    )


def members_view(status: GroupStatus, limit: int) -> dict[str, Any]:
    """Each metric's band among the peers, and the members that are furthest from the middle of any."""
    with np.errstate(invalid="ignore", divide="ignore"):
        edge = np.where(status.values > status.median, status.high, status.low)
        distance = np.nan_to_num((status.values - status.median) / (edge - status.median)).max(axis=1, initial=0)
    bands = zip(status.metrics, *(each.tolist() for each in (status.median, status.low, status.high)), strict=True)
    return {
        "metrics": [dict(zip(("name", "median", "low", "high"), each, strict=True)) for each in bands],
        "members": [
            {"name": status.members[row], "values": status.values[row].tolist()}
            for row in np.argsort(-distance, kind="stable")[:limit].tolist()
        ],
    }
