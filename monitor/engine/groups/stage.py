"""Scorers' rollups and events in; the same events, judged with their groups in view, and the groups' own, out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.commands import Accept, Command, Reset, Retire, Undo, identified
from monitor.config import Config
from monitor.engine import selector
from monitor.engine.checks import peers
from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.groups import outliers, ticks
from monitor.engine.groups.arrays import GroupState
from monitor.engine.groups.members import Group, Members
from monitor.engine.groups.order import ReorderBuffer
from monitor.engine.groups.rollup import PERIOD, Progress
from monitor.engine.groups.status import GroupStatus, status_of
from monitor.engine.groups.typical import TypicalMembers
from monitor.engine.groups.view import GroupView
from monitor.engine.incidents.group import GroupIncidents
from monitor.engine.incidents.machine import HostIncidents, IncidentMachine
from monitor.engine.model.arrays import Records
from monitor.engine.results import State, Trace
from monitor.engine.rules import widest
from monitor.events import Event, Reason

PART = "groups"  # in the facts of every state that this saves
AHEAD = 60.0  # seconds beyond the stream's clock, at which whatever is dated later takes its turn
MEDIANS = 200_000  # that are scored in one go


def is_own(event: Event) -> bool:
    """Whether its incident began here, and not at a scorer."""
    return bool(event.group) or event.check == peers.CHECK


class Groups:
    """A pure function of what it is given. How that is cut up, and interleaved between partitions, changes no event."""

    def __init__(self, config: Config, partitions: int = 1, record: Callable[[Trace], object] = lambda _: None) -> None:
        """`record` is given the scores of the groups' medians."""
        self._config, self.buffer, self._members = config, ReorderBuffer(partitions), Members(config)
        self._accepted: dict[str, dict[str, Extremes]] = {}  # by group and rule
        self._pardoned: dict[str, list[str]] = {}  # by rule, the members whose distance from their peers it accepted
        self._typical = TypicalMembers(
            config, self._members, lambda name: widest(*self._accepted.get(name, {}).values()), record
        )
        self._incidents: dict[str, GroupIncidents] = {}  # of the groups that have any
        self._outliers = IncidentMachine()
        self._excused: dict[str, str] = {}  # members' open incidents that are only on record, and why
        self._homes: dict[str, str] = {}  # the group of each other open incident above info

    def push(self, partition: int, events: Iterable[Event], progress: Progress) -> list[Event]:
        """A member's events wait until every partition has passed their time. Others go straight through."""
        latest, passed = progress.clock + AHEAD if progress.clock else math.inf, []
        for rollups in progress.rollups:
            self.buffer.add_readings(self._members.readings(rollups, latest))
        for event in events:
            if self._members.home(event.host) or self.buffer.holds(event.host) or self._follows(event):
                self.buffer.add_event(event, min(event.time.timestamp(), latest))
            else:
                passed.append(event)
        if progress.watermark is not None:
            self.buffer.mark(partition, progress.watermark)
        return sorted([*passed, *self._drain()], key=attrgetter("time")) if passed else self._drain()

    def skip(self, partition: int) -> list[Event]:
        """Wait no longer for a partition that has stalled, or whose input has ended."""
        self.buffer.skip(partition)
        return self._drain()

    def apply(self, command: Command) -> list[Event]:
        """A selector means a group if it covers all of its members."""
        command, time, events = identified(command), command.clock or self.buffer.watermark, list[Event]()
        if isinstance(command, Undo):
            for name in [name for name, rules in self._accepted.items() if rules.pop(command.rule, None)]:
                self._typical.accept(self._members.groups[name], widest(*self._accepted[name].values()))
            for host in self._pardoned.pop(command.rule, ()):
                outliers.revoke(self._members, host)
        if isinstance(command, Accept):
            pardoned = self._pardoned | {command.id: [each.host for each in command.stretches]}
            self._pardoned = {rule: hosts for rule, hosts in pardoned.items() if any(map(self._members.home, hosts))}
        if not isinstance(command, Accept | Reset | Retire):
            return events
        reason: Reason = {Accept: "accepted", Reset: "reset", Retire: "retired"}[type(command)]  # type: ignore[assignment]
        named = {command.incident, *(e.incident for e in command.stretches)} if isinstance(command, Accept) else set()
        named.discard("")
        for incident in list(self._outliers):
            host = str(incident.latest.host)
            if (group := self._members.home(host)) and (
                incident.latest.id in named if named else self._covers(command, group, [host])
            ):
                for finding in incident.active:
                    outliers.accept(self._members, group, host, finding.subject)
                endings = self._outliers.report([finding.ended(time, reason) for finding in incident.active])
                events += self._take(endings, time)
        for group in list(self._members.groups.values()):
            whole = not named and self._covers(command, group, group.members)
            if own := self._incidents.get(group.name):
                chosen = [each.id for each in own.open()] if whole else sorted(named)
                events += [each for name in chosen for each in own.end(name, reason, self._view(group), time)]
                if reason == "accepted" and (extremes := widest(*map(own.extremes, chosen))):
                    self._accepted.setdefault(group.name, {})[command.id] = extremes
                    self._typical.accept(group, widest(*self._accepted[group.name].values()))
            if whole and reason != "accepted":
                self._forget(group)
        return events

    def incidents(self) -> list[Event]:
        """The latest event of each open incident that began here."""
        return [*(each for own in self._incidents.values() for each in own.open()), *(e.latest for e in self._outliers)]

    def status(self) -> Iterator[GroupStatus]:
        return (status_of(self._members, group) for group in self._members.groups.values())

    def save(self) -> Iterator[State]:
        (members, tables), (waiting, readings) = self._members.save(), self.buffer.save()
        hosts = {str(each.latest.host) for each in self._outliers}
        facts = {
            "part": PART,
            "members": members,
            "waiting": waiting,
            "accepted": self._accepted,
            "pardoned": self._pardoned,
            "incidents": {name: each.save() for name, each in self._incidents.items()},
            "outliers": {host: self._outliers.save(host) for host in sorted(hosts)},
            "excused": self._excused,
            "homes": self._homes,
        }
        yield State(None, msgspec.to_builtins(facts), tables | {"readings": readings})
        for name, facts, arrays in self._typical.save():
            yield State(None, facts | {"part": PART, "group": name}, arrays)

    def load(self, state: State) -> None:
        """Each of the states that were saved, in order."""
        _, facts, arrays = state
        if "group" in facts:
            self._typical.load(facts["group"], state, self._closed)
            return
        self._members.load(facts["members"], arrays)
        self.buffer.load(facts["waiting"], arrays["readings"])
        self._accepted = msgspec.convert(facts["accepted"], dict[str, dict[str, Extremes]])
        self._excused, self._homes, self._pardoned = facts["excused"], facts["homes"], facts["pardoned"]
        for name, saved in facts["incidents"].items():
            self._incidents[name] = GroupIncidents(partial(self._typical.forget, self._members.groups[name]), saved)
        for host, saved in msgspec.convert(facts["outliers"], dict[str, HostIncidents]).items():
            self._outliers.load(host, saved)

    @property
    def _closed(self) -> float:
        return float(self._members.state.clock["closed"][0])

    def _drain(self) -> list[Event]:
        events, limit = list[Event](), self.buffer.watermark
        if 0 < self.buffer.newest < self._closed - 2 * PERIOD:  # the stream's clock had been misled
            self._members.state.clock[0] = limit // PERIOD * PERIOD, 0.0
        while (time := self.buffer.next_event) < limit:
            events += self._advance(math.nextafter(time, math.inf))
            events += self._take(self.buffer.take_events(), time)
        events += self._advance(limit)
        for group in self._members.tidy(self._homes.values()):
            self._forget(group)
            self._incidents.pop(group.name, None)
        return events

    def _advance(self, limit: float) -> list[Event]:
        """Close the ticks up to `limit`.

        The medians of many ticks are scored in one go, from a copy of the state. The state itself then follows, and
        stops wherever something was found, so that each finding meets its group as it was then.
        """
        readings, events = self.buffer.take_readings(limit), list[Event]()
        while True:
            state, findings, stop = self._members.state, list[Finding](), limit
            if (state.clock["due"][0] or (readings["time"].min(initial=limit) // PERIOD + 1) * PERIOD) <= limit:
                work, _, count = self._run(GroupState(*(table.copy() for table in state)), readings, limit)
                findings, stop = self._typical.score(work.times[:count], work.medians[:count]), work.times[count - 1]
                stop = float(stop if count else limit)
            found = {time: list(each) for time, each in groupby(findings, attrgetter("time"))}
            while True:
                time = min([stop, *found, *(each.due for each in self._incidents.values())])
                readings = readings[self._run(state, readings, time)[1] :]
                events += self._judge(found.pop(time, []), time)
                if time == stop:
                    break
            if stop == limit:
                return events

    def _run(self, state: GroupState, readings: Records, limit: float) -> tuple[ticks.Workspace, int, int]:
        (order, starts), room = self._members.index(), max(MEDIANS // len(state.columns), 1)
        spare = np.empty(len(order), np.int64), np.empty(len(order))
        work = ticks.Workspace(order, starts, *spare, np.empty(room), np.empty((room, len(state.columns))))
        return work, *ticks.run(state, work, readings, limit)

    def _judge(self, findings: list[Finding], time: float) -> list[Event]:
        """What a tick has found: of the groups, and then of the odd ones out."""
        events, by_group = list[Event](), defaultdict[str, list[Finding]](list)
        for finding in findings:
            by_group[str(finding.host)].append(finding)
        for name in sorted({*by_group, *(name for name, each in self._incidents.items() if each.due <= time)}):
            own, view = self._own(group := self._members.groups[name]), self._view(group)
            events += own.report(by_group[name], view, time) + own.review(view, time)
        odd = []
        for group, host, metric in list(self._members.with_notices()):
            finding = outliers.finding(self._config, self._members, group, host, metric, time)
            if finding.edge == Edge.BEGINS and self._own(group).explains(finding):
                outliers.accept(self._members, group, host, metric)
            else:
                odd.append(finding)
        return events + self._take(self._outliers.report(odd), time)

    def _take(self, events: list[Event], time: float) -> list[Event]:
        """Members' events of one time."""
        by_group, taken = defaultdict[str, list[Event]](list), list[Event]()
        for event in events:
            home = self._members.home(event.host)
            by_group[self._homes.get(event.id) or (home.name if home else "")].append(event)
        for name, own in sorted(by_group.items()):
            view = self._view(group) if (group := self._members.groups.get(name)) else None
            for event in own if view else ():
                if view and event.kind == "silence" and event.event == "opened":
                    view.leave(event.host)
                elif group and event.reason in ("new_normal", "accepted") and event.check != "peers":
                    for blame in event.metrics:
                        outliers.accept(self._members, group, str(event.host), blame.name)
            judged = [each for event in own if (each := self._excuse(event, view, time))]
            if group and view and (view.counts or any(each.id in self._homes for each in judged)):
                judged = self._own(group).take(judged, view, time)
                for event in own:
                    self._homes.pop(event.id, None)
                    self._homes |= {event.id: name} if self._own(group).follows(event.id) else {}
            taken += judged
        return taken

    def _excuse(self, event: Event, view: GroupView | None, time: float) -> Event | None:
        """The event as it goes out, if it does: only `info` where its group shows that it is no trouble."""
        why, known = self._excused.pop(event.id, None), event.id in self._homes
        if event.event == "resolved":
            return replace(event, severity="info") if why else event
        if known or event.severity == "info" or not view or not view.counts:
            return event
        if why and event.event == "opened":  # announced again, from a state file
            pass
        elif event.kind == "silence":
            why = view.why_gone(event.host, event.started_at.timestamp(), time)
        else:
            why = f"that is usual for {view.name}" if view.excuses(event, time) else None
        if not why:
            return event
        self._excused[event.id] = why
        return (
            replace(event, severity="info", summary=f"{event.summary}, but {why}") if event.event == "opened" else None
        )

    def _follows(self, event: Event) -> bool:
        return event.id in self._excused or event.id in self._homes

    def _covers(self, command: Accept | Reset | Retire, group: Group, hosts: Iterable[str]) -> bool:
        if not command.hosts:
            return list(hosts) == [command.host] and not isinstance(command, Accept)
        own = ((host, group.members[host].labels | {"group": group.name}) for host in hosts if host in group.members)
        return all(selector.matches(command.hosts, *each) for each in own) and bool(group.members)

    def _forget(self, group: Group) -> None:
        self._typical.remove(group)
        self._accepted.pop(group.name, None)

    def _own(self, group: Group) -> GroupIncidents:
        if group.name not in self._incidents:
            self._incidents[group.name] = GroupIncidents(partial(self._typical.forget, group))
        return self._incidents[group.name]

    def _view(self, group: Group) -> GroupView:
        return GroupView(self._members, group)
