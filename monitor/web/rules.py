"""The rules in force, each with the hosts that it touches now."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from monitor.commands import Accept, Freeze, Maintenance, Missed, Retire, Rule
from monitor.web.query import NAMED, Query
from monitor.web.status import StatusCache

_URGENCY: dict[type, int] = {Maintenance: 3, Retire: 2, Freeze: 1}


class RuleView(msgspec.Struct):
    rule: Rule
    matches: int
    names: list[str]
    wanted: bool  # whether the query asks for it, as far as one worker can tell

    def flat(self) -> dict[str, Any]:
        usual = {"note": "", "given_at": None} | ({"frozen": True} if isinstance(self.rule, Freeze) else {})
        return usual | dict(msgspec.to_builtins(self.rule)) | {"matches": self.matches, "names": self.names}


def of_worker(cache: StatusCache, query: Query) -> list[RuleView]:
    """Every worker has every rule, but knows only which of its own hosts they touch."""
    touched, asked = defaultdict[str, list[str]](list), {query.host}
    for host in cache.hosts.values():
        if host.group and host.group == query.group:
            asked.add(host.name)
        for rule in host.rules:
            touched[rule].append(host.name)

    def is_wanted(rule: Rule) -> bool:
        stretches = rule.stretches if isinstance(rule, Accept) else ()
        hosts = {
            *touched[rule.id],
            *(each.host for each in stretches),
            *([rule.host] if isinstance(rule, Missed) else []),
        }
        incidents = {*(each.incident for each in stretches), *([rule.incident] if isinstance(rule, Accept) else [])}
        everything = query.host is None and query.group is None and query.incident is None
        return everything or bool(hosts & asked) or query.incident in incidents

    views = []
    for each in cache.rules:
        names, wanted = touched[each.id], is_wanted(each)
        needs_hosts = isinstance(each, Retire) or (isinstance(each, Freeze) and not each.frozen)
        if query.id in (None, each.id) and (names or (wanted and not needs_hosts)):
            views.append(RuleView(each, len(names), heapq.nsmallest(NAMED, names), wanted))
    return views


def merged(by_worker: Iterable[list[RuleView]]) -> list[RuleView]:
    """Those that keep hosts from paging, then freezes, then feedback; the latest of each first."""
    views: dict[str, RuleView] = {}
    for view in (view for own in by_worker for view in own):
        known = views.get(view.rule.id, RuleView(view.rule, 0, [], False))
        names = sorted(known.names + view.names)[:NAMED]
        views[view.rule.id] = RuleView(view.rule, known.matches + view.matches, names, known.wanted or view.wanted)
    wanted = (each for each in views.values() if each.wanted)
    return sorted(wanted, key=lambda each: (_URGENCY.get(type(each.rule), 0), each.rule.given_at), reverse=True)
