"""A group as people are shown it: why it is one, and where each member stands among its peers."""

from typing import NamedTuple

import numpy as np

from monitor.engine.groups.members import Group, Members
from monitor.engine.groups.naming import Membership
from monitor.engine.groups.view import GroupView
from monitor.samples import Floats


class GroupStatus(NamedTuple):
    name: str
    why: str
    counts: bool
    together: bool
    labels: dict[str, str]
    members: list[str]
    metrics: list[str]
    values: Floats  # members by metrics, at the last tick
    median: Floats  # this and the next two are by metric. Beyond `low` and `high`, a member is odd.
    low: Floats
    high: Floats


def status_of(members: Members, group: Group) -> GroupStatus:
    state, view = members.state, GroupView(members, group)
    present, together = view.present(), bool(state.groups["together"][group.number])
    series = np.array([[group.members[host].series.get(each, -1) for each in group.columns] for host in present], int)
    values = np.where(series < 0, np.nan, state.series["value"][series]).reshape(len(present), len(group.columns))
    columns = state.columns[list(group.columns.values())]
    median, limit = columns["median"], np.where(columns["limit"] > 0, columns["limit"], np.nan)
    with np.errstate(over="ignore"):
        low, high = (np.where(columns["rule"]["percent"], median + by, median * np.exp(by)) for by in (-limit, limit))
    about = _why(group, view.counts, together), view.counts, together, view.labels(present)
    return GroupStatus(group.name, *about, present, [*group.columns], values, median, low, high)


def _why(group: Group, counts: bool, together: bool) -> str:
    why = Membership(group.name, group.source).why
    if together:
        return f"{why}, and they move together"
    return f"{why}, but they have not been seen to move together" + ", so each is judged alone" * (not counts)
