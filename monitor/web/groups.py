"""What the page knows of the groups. Only the worker that runs the fleet stage has any."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from monitor.engine.groups.status import GroupStatus
from monitor.engine.results import State, Trace
from monitor.web.history import Chart, History

LEAST_ROWS = 128


class GroupCache:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self.by_name: Mapping[str, GroupStatus] = {}
        self._history, self._lock = History(LEAST_ROWS), threading.Lock()

    def record(self, trace: Trace) -> None:
        """Of the groups' medians."""
        with self._lock:
            self._history.record(trace)

    def show(self, groups: Iterable[GroupStatus]) -> None:
        self.by_name = {group.name: group for group in groups}
        with self._lock:
            self._history.forget([name for name in self._history.hosts if name not in self.by_name])

    def chart(self, name: str) -> Chart | None:
        with self._lock:
            return self._history.chart(name)

    def save(self) -> Iterator[State]:
        for name in list(self._history.hosts):
            if chart := self.chart(name):
                yield chart.state(name)

    def restore(self, states: Iterable[State]) -> Iterator[State]:
        """Takes those that `save` gave, and passes on the rest."""
        for state in states:
            if "chart" in state.facts:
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


def group_view(status: GroupStatus, named: int) -> Group:
    members = status.members
    return Group(status.name, len(members), status.why, status.counts, status.together, status.labels, members[:named])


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
