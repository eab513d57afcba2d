"""One group as it stands at the last tick, and what that says of its members' incidents."""

from typing import Any

import numpy as np

from monitor.engine.groups.arrays import LEAST_MEMBERS
from monitor.engine.groups.capacity import capacity
from monitor.engine.groups.members import Group, Members
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.model.arrays import DAY, HOUR
from monitor.events import Blame, Event

REPLACED_WITHIN = HOUR  # before a host's last sample, its replacement may have come
WEEKLY = 15 * DAY  # the age at which a host has weekly habits
LASTING = 2 * DAY
MARGIN = 0.1  # of its value, by which a member may lie beyond the usual range of the median


class GroupView:
    def __init__(self, members: Members, group: Group) -> None:
        self._members, self._group, self._state = members, group, members.state
        self._own: Any = members.state.groups[group.number]
        self.name, self.size = group.name, int(self._own["size"])

    @property
    def counts(self) -> bool:
        """A shared name alone makes no group."""
        return bool(self._own["together"] or self._own["declared"])

    @property
    def is_small(self) -> bool:
        return self.size < LEAST_MEMBERS

    def present(self) -> list[str]:
        return self._members.present(self._group)

    def labels(self, hosts: list[str]) -> dict[str, str]:
        return self._members.labels(self._group, hosts)

    def is_generated(self, host: str | None) -> bool:
        return host in self._group.members and bool(self._member(host)["generated"])

    def is_judged(self, metric: str) -> bool:
        return self.counts and self._column(metric)["count"] >= self._own["least"]

    def shares(self, event: Event) -> bool:
        """Whether the median has left its usual range, by at least half of the member's move."""
        if (
            self.is_small
            or event.kind == "data"
            or not event.metrics
            or event.metrics[0].name not in self._group.columns
        ):
            return False
        blame, column = event.metrics[0], self._column(event.metrics[0].name)
        own, typical = (blame.value or 0.0) - blame.expected, column["typical"] - column["expected"]
        if not column["rule"]["percent"] and column["expected"] > 0:
            typical *= blame.expected / column["expected"]
        unusual = self.is_judged(blame.name) and not column["low"] <= column["typical"] <= column["high"]
        return bool(unusual and own * typical > own**2 / 2)

    def excuses(self, event: Event, time: float) -> bool:
        """Whether a member that knows less of the week than its group only does what that usually does now."""
        if event.kind not in ("anomaly", "trend") or event.check in ("limit", "peers") or event.severity == "critical":
            return False
        born = self._member(event.host)["born"] if event.host in self._group.members else 0.0
        young = time - born < min(WEEKLY, time - self._own["born"] - DAY)
        return bool(young) and all(map(self._is_usual, event.metrics))

    def leave(self, host: str | None) -> None:
        """It has fallen silent, though the last tick may have counted it."""
        if host in self._group.members:
            member = self._member(host)
            self._own["size"] -= member["until"] >= self._state.clock["closed"][0] and self._own["size"] > 0
            member["until"] = min(member["until"], self._state.clock["closed"][0] - 1)

    def why_gone(self, host: str | None, last: float, time: float) -> str | None:
        """Why a silent member is no loss, if it is none. Each newcomer can stand for one."""
        if host not in self._group.members:
            return None
        member, usual = self._member(host), capacity(self._own, time)
        slack = usual.slack if member["generated"] or last - member["born"] < LASTING else 0
        enough = usual.usual is not None and self.remaining >= usual.usual - slack
        if member["generated"] or enough or not usual.scales_in:
            own = self._state.members
            since = max(last - REPLACED_WITHIN, member["born"] + PERIOD)
            new = np.flatnonzero((own["group"] == self._group.number) & (own["born"] > since) & ~own["replaces"])
            new = new[own["until"][new] >= self._state.clock["closed"][0]]
            if len(new):
                own["replaces"][new[own["born"][new] == own["born"][new].min()][0]] = True
                return "it was replaced"
        return f"{self.name} has its usual size" if enough and (usual.scales_in or member["generated"]) else None

    @property
    def remaining(self) -> int:
        return int(self._own["size"])

    def size_before(self, time: float) -> int:
        usual = capacity(self._own, time)
        return usual.lately if usual.usual is None else min(usual.lately, usual.usual)

    def has_capacity(self, wanted: int, time: float) -> bool:
        usual = capacity(self._own, time)
        return self.remaining >= (wanted if usual.usual is None else min(wanted, usual.usual) - usual.slack)

    def blame_size(self, since: float, time: float) -> Blame:
        usual, low = capacity(self._own, since), self.size_before(since)
        return Blame("hosts", float(self.remaining), float(low), float(low), float(max(usual.lately, low)), 1.0)

    def _is_usual(self, blame: Blame) -> bool:
        if blame.name not in self._group.columns or blame.value is None:
            return False
        column, margin = self._column(blame.name), MARGIN * abs(blame.value)
        known = self.is_judged(blame.name) and not np.isnan(column["expected"])
        return bool(known and column["low"] - margin <= blame.value <= column["high"] + margin)

    def _member(self, host: str) -> Any:
        return self._state.members[self._group.members[host].number]

    def _column(self, metric: str) -> Any:
        return self._state.columns[self._group.columns[metric]]
