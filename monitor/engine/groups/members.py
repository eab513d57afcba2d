"""Which groups exist and who is in them: the names behind the rows of the tables."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np

from monitor.config import Config
from monitor.engine.features import rule_of
from monitor.engine.groups import arrays
from monitor.engine.groups.arrays import GroupState
from monitor.engine.groups.naming import NAME, group_of, is_generated
from monitor.engine.model.arrays import DAY, HOUR, Records
from monitor.engine.results import assign
from monitor.samples import MAX_METRICS, Layout, Rows, Samples

MAX_GROUPS = 10_000  # the hosts of any further one are judged alone
KEEP_EMPTY = 8 * DAY  # so that a weekly job finds its group again
KEEP_GENERATED = 2 * HOUR

_TABLES = {"groups": arrays.GROUP, "members": arrays.MEMBER, "columns": arrays.COLUMN, "series": arrays.SERIES}


class Member(msgspec.Struct):
    number: int
    labels: dict[str, str]
    series: dict[str, int] = {}  # by metric


class Group(msgspec.Struct):
    name: str
    number: int
    source: str
    founder: str  # the group takes this host's settings
    members: dict[str, Member] = {}
    columns: dict[str, int] = {}  # by metric


class Members:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.state = GroupState(*(np.zeros(1, kind) for kind in (*_TABLES.values(), arrays.CLOCK)))
        self.groups: dict[str, Group] = {}
        self._homes: dict[str, Group] = {}  # by host
        self._free: dict[str, list[int]] = {table: [0] for table in _TABLES}
        self._index: tuple[Rows, Rows] | None = None

    def home(self, host: str | None) -> Group | None:
        return self._homes.get(host or "")

    def patterns_of(self, group: str) -> tuple[str, ...]:
        return self._config.detection.patterns_of(self.groups[group].founder, group)

    def present(self, group: Group) -> list[str]:
        """Those that counted at the last tick, or have come since."""
        until, closed = self.state.members["until"], self.state.clock["closed"][0]
        return sorted(host for host, member in group.members.items() if until[member.number] >= max(closed, 1))

    def labels(self, group: Group, hosts: list[str]) -> dict[str, str]:
        """Those for events that all these members share."""
        first, *others = [group.members[host].labels for host in hosts if host in group.members] or [{}]
        shared = (key for key in self._config.input.labels if all(each.get(key) == first.get(key) for each in others))
        return {key: first[key] for key in shared if key in first}

    def index(self) -> tuple[Rows, Rows]:
        """The series in order of their columns, and where each column starts."""
        if self._index is None:
            used = np.flatnonzero(self.state.series["used"])
            order = used[np.argsort(self.state.series["column"][used], kind="stable")]
            self._index = order, self.state.series["column"][order].searchsorted(range(len(self.state.columns) + 1))
        return self._index

    def readings(self, rollups: Samples, latest: float) -> Records:
        """Enrols what is new. No reading is dated after `latest`, so that a wrong clock holds nothing up."""
        width = rollups.values.shape[1] - 1
        own = np.array([[*(each := self._enrol(layout)), *[-1] * (width - len(each))] for layout in rollups.layouts])
        row, place = np.nonzero(own.reshape(-1, width)[rollups.layout] >= 0)
        readings, ahead = np.empty(len(row), arrays.READING), np.maximum(rollups.time[row] - latest, 0)
        readings["time"], readings["until"] = rollups.time[row] - ahead, rollups.values[row, 0] - ahead
        readings["series"], readings["value"] = own[rollups.layout[row], place], rollups.values[row, 1 + place]
        member = self.state.series["member"][readings["series"]]
        # It must outlast its silence, which takes five intervals.
        np.maximum.at(self.state.members["announced"], member, 5 * readings["until"] - 4 * readings["time"])
        return readings

    def tidy(self, busy: Collection[str]) -> list[Group]:
        """Forget the members that have long gone, and then their groups unless `busy`. Returns those groups."""
        state, closed = self.state, self.state.clock["closed"][0]
        gone = state.members["used"] & (state.members["announced"] + state.members["kept"] < closed)
        stale = state.groups["used"] & (state.groups["last"] + KEEP_EMPTY < closed)
        stale[state.members["group"][gone]] = True
        ended = []
        for group in [each for each in self.groups.values() if stale[each.number]] if stale.any() else ():
            for host in [host for host, member in group.members.items() if gone[member.number]]:
                member = group.members.pop(host)
                self._release("members", member.number)
                self._release("series", *member.series.values())
                if self._homes.get(host) is group:
                    del self._homes[host]
            if (
                not group.members
                and state.groups["last"][group.number] + KEEP_EMPTY < closed
                and group.name not in busy
            ):
                self._release("groups", group.number)
                self._release("columns", *group.columns.values())
                ended.append(self.groups.pop(group.name))
        return ended

    def with_notices(self) -> Iterator[tuple[Group, str, str]]:
        """The group, host and metric of each series that has one."""
        series, members = self.state.series, self.state.members
        noticed = set(series["member"][series["notice"] > 0].tolist())
        numbers = set(members["group"][list(noticed)].tolist())
        for group in [each for each in self.groups.values() if each.number in numbers] if noticed else ():
            for host in sorted(host for host, member in group.members.items() if member.number in noticed):
                for metric, number in sorted(group.members[host].series.items()):
                    if series["notice"][number]:
                        yield group, host, metric

    def save(self) -> tuple[dict[str, Any], dict[str, Records]]:
        homes = {host: group.name for host, group in self._homes.items()}
        return {"groups": msgspec.to_builtins(list(self.groups.values())), "homes": homes}, self.state._asdict()

    def load(self, facts: dict[str, Any], saved: dict[str, Records]) -> None:
        self.state = GroupState(*(np.zeros(len(saved[name]), own.dtype) for name, own in self.state._asdict().items()))
        for name, table in self.state._asdict().items():
            assign(table, saved[name])
        self.groups = {group.name: group for group in msgspec.convert(facts["groups"], list[Group])}
        self._homes = {host: self.groups[name] for host, name in facts["homes"].items()}
        self._free = {name: np.flatnonzero(~getattr(self.state, name)["used"]).tolist() for name in _TABLES}
        self._index = None
        for group in self.groups.values():
            self._configure(group)

    def _enrol(self, layout: Layout) -> list[int]:
        """The series of each of its metrics, or -1 where there is no room."""
        host, labels, metrics = layout.host, layout.tags, layout.metrics[1:]
        found = group_of(host, labels, self._config.input.group_by)
        if not found or (found.group not in self.groups and len(self.groups) >= MAX_GROUPS):
            return []
        if not (group := self.groups.get(found.group)):
            # Even one pod needs its group's habits, since a deploy takes its own.
            least, declared = (1, True) if is_generated(host) else (arrays.LEAST_MEMBERS, found.source != NAME)
            number = self._add("groups", least=least, declared=declared)
            group = self.groups[found.group] = Group(found.group, number, found.source, host)
        if not (member := group.members.get(host)):
            rules = self._config.detection.under(self._config.detection.patterns_of(host, group.name))
            kept = rules.silent_after + (KEEP_GENERATED if is_generated(host) else rules.forget_after)
            number = self._add("members", group=group.number, kept=kept, generated=is_generated(host))
            member = group.members[host] = Member(number, labels)
        member.labels, self._homes[host] = labels, group
        for metric in (each for each in metrics if each not in member.series):
            if metric not in group.columns and len(group.columns) < MAX_METRICS:
                group.columns[metric] = self._add("columns", group=group.number, expected=np.nan)
                self._configure(group)
            if metric in group.columns:
                member.series[metric] = self._add("series", member=member.number, column=group.columns[metric])
        return [member.series.get(metric, -1) for metric in metrics]

    def _configure(self, group: Group) -> None:
        rules, own = self._config.detection.under(self.patterns_of(group.name)), self.state.groups[group.number]
        own["threshold"], own["accept_after"] = rules.threshold, rules.accept_after
        for metric, number in group.columns.items():
            self.state.columns["rule"][number] = rule_of(metric, rules.metric(metric))

    def _add(self, name: str, **fields: object) -> int:
        table, free = getattr(self.state, name), self._free[name]
        if not free:
            free += reversed(range(len(table), 2 * len(table)))
            self.state = self.state._replace(
                **{name: (table := np.concatenate([table, np.zeros_like(table)], dtype=table.dtype))}
            )
        number, self._index = free.pop(), None
        for field, value in (fields | {"used": True}).items():
            table[field][number] = value
        return number

    def _release(self, name: str, *numbers: int) -> None:
        getattr(self.state, name)[list(numbers)] = 0
        self._free[name] += numbers
        self._index = None
