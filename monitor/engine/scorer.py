"""All that is known about some hosts: a pure function of the batches and commands that it is given."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.commands import Accept, Command, Freeze, Maintenance, Reset, Retire, Rule, Undo, identified
from monitor.config import Config
from monitor.engine import selector
from monitor.engine.batch import SampleBatch
from monitor.engine.checks import silence
from monitor.engine.findings import ADOPTED, Extremes, Finding
from monitor.engine.groups.rollup import Progress
from monitor.engine.hosts import DROPPED, ESTABLISHED, FRESH, PRESENT, PROBATION, RETIRED, SILENT, HostRegistry, due_at
from monitor.engine.incidents.machine import HostIncidents, Incident, IncidentMachine, abandoned
from monitor.engine.model_registry import Delivery, ModelRegistry
from monitor.engine.results import HostStatus, Result, State
from monitor.engine.rules import Cover, Effects, Rules, widest
from monitor.events import Event, Reason
from monitor.samples import Rows, Samples

MAX_HOSTS = 50_000
LEARNABLE = ("anomaly", "trend")  # the kinds of incident that can be accepted


class Scorer:
    def __init__(self, config: Config, max_hosts: int | None = None) -> None:
        self._config = config
        self._hosts = HostRegistry(config, max_hosts or MAX_HOSTS)
        self._rules = Rules()
        self._models = ModelRegistry(config, self._rules.accepted, self._patterns_of)
        self._silence = silence.Silence(self._hosts)
        self._machine = IncidentMachine()
        self._inherited = False  # whether incidents were loaded or adopted, which the checks may be unable to follow

    @property
    def population(self) -> int:
        """The hosts that are being watched."""
        entries = self._hosts.entries
        return int(np.count_nonzero((entries["seen"] >= PROBATION) & (entries["state"] != RETIRED)))

    @property
    def now(self) -> float:
        """The stream's time."""
        return self._hosts.now

    @property
    def progress(self) -> Progress:
        return self._hosts.progress()

    @property
    def rules(self) -> list[Rule]:
        """In the order given. Windows that have ended on the stream's clock are left out."""
        now = self.now
        return [rule for rule in self._rules if not isinstance(rule, Maintenance) or rule.end > now]

    def push(self, batch: SampleBatch) -> Result:
        samples, result = batch.samples, Result(self._end_abandoned())
        numbers = self._hosts.look_up(samples.layouts)
        host = numbers[samples.layout]
        fate, interval = self._hosts.begin(batch, host)
        delivery = Delivery.of(samples, host, interval, *self._covered(samples, numbers))
        while True:
            start, stop, overdue, returned = self._hosts.advance()
            rows = start + np.flatnonzero(fate[start:stop] == FRESH)
            result.events += self._report(self._models.score(delivery, rows, result))
            for number in overdue:
                result.events += self._miss(number)
            if returned is not None:
                self._rules.drop_effects(self._hosts.names[returned], Retire)
                self._hosts.expect(returned, float(samples.time[stop]))
                result.events += self._machine.report([self._silence.returned(returned, float(samples.time[stop]))])
            elif not overdue:
                break
        self._hosts.tidy()
        result.progress = self.progress._replace(rollups=result.progress.rollups)
        counts = np.bincount(fate, minlength=max(DROPPED) + 1)
        result.dropped.update({reason: int(counts[code]) for code, reason in DROPPED.items() if counts[code]})
        return result

    def apply(self, command: Command) -> list[Event]:
        """Giving a command twice does no more than giving it once."""
        command, now, events = identified(command), command.clock or self.now, list[Event]()
        if isinstance(command, Maintenance | Freeze):
            for rule in self._rules.ended_by(command):
                self._undo(rule, now)
        if isinstance(command, Rule):
            self._rules.add(command)
        match command:
            case Accept():
                for number, incident in self._accepted_by(command):
                    events += self._accept(command, number, incident, now)
            case Retire():
                for number in self._chosen(command):
                    events += self._dismiss(command, number, now)
            case Reset():
                for number in self._chosen(command):
                    events += self._reset(number, now)
            case Undo() if undone := self._rules.get(command.rule):
                self._undo(undone, now)
        self._rules.prune(now)
        for number in self._review(now):
            events += self._begin_window(number, now)
        return events

    def hosts(self) -> list[HostStatus]:
        troubled, now = {each.host for each in self.incidents() if each.severity != "info"}, self.now
        seen, last, presence = (self._hosts.entries[field].tolist() for field in ("seen", "last", "state"))
        statuses = []
        for name, number in self._hosts.numbers.items():
            if seen[number] < PROBATION:
                continue
            progress, score = found[0].status(found[1]) if (found := self._models.find(number)) else (0.0, math.nan)
            cover, labels = self._cover(number), self._carried(number)
            windows = [window for window in cover.windows if window.end > now]
            state: Literal["warming", "normal", "incident", "silent", "maintenance", "retired"]
            if presence[number] != PRESENT:
                state = "silent" if presence[number] == SILENT else "retired"
            elif name in troubled:  # until its next sample, even in a window
                state = "incident"
            elif any(window.start <= now for window in windows):
                state = "maintenance"
            else:
                state = "warming" if math.isnan(score) else "normal"
            rules = (*(rule.id for rule in (*windows, *cover.freezes)), *self._rules.effects(name))
            accepted, group = self._rules.accepted(name), self._hosts.labels[number].get("group")
            statuses.append(
                HostStatus(name, state, progress, score, last[number], cover.frozen, labels, rules, accepted, group)
            )
        return statuses

    def incidents(self) -> list[Event]:
        """The latest event of each open incident."""
        return sorted((incident.latest for incident in self._machine), key=lambda event: event.id)

    def adopt(self, committed: Iterable[Event]) -> None:
        """Make these the open incidents, so that recomputing on another release or CPU doubles and loses none."""
        wanted = {event.id: event for event in committed}
        for incident in list(self._machine):
            if incident.latest.id in wanted:
                incident.latest = wanted.pop(incident.latest.id)
            else:
                for finding in incident.active:
                    self._forget(finding)
                self._machine.discard(incident)
        for event in wanted.values():
            self._machine.adopt(event, self._seed(event) or [Finding.behind(event, ADOPTED, event.id)])
        self._inherited = True
        self._review(self.now)

    def save(self) -> Iterator[State]:
        """The scorer's own state, then each host's."""
        own = {"clocks": self._hosts.clocks, "rules": list(self._rules)}
        yield State(None, msgspec.to_builtins(own), {})
        for name in dict.fromkeys([*self._hosts.numbers, *(str(each.latest.host) for each in self._machine)]):
            facts, arrays = {"incidents": msgspec.to_builtins(self._machine.save(name))}, {}
            if (number := self._hosts.numbers.get(name)) is not None:
                facts["labels"], arrays["entry"] = self._hosts.labels[number], self._hosts.entries[[number]]
                if effects := self._rules.effects(name):
                    facts["effects"] = effects
                if found := self._models.find(number):
                    model = found[0].save(found[1])
                    facts, arrays = facts | model.facts, arrays | model.arrays
            yield State(name, facts, arrays)

    def load(self, states: Iterable[State]) -> list[str]:
        """Takes any of the states that were saved. Returns what no longer fitted the configuration and was reset."""
        reset: defaultdict[str, int] = defaultdict(int)
        self._inherited, rules, frozen = True, list[Rule](), list[str]()
        for state in states:
            name, facts, arrays = state
            if "part" in facts:  # of another stage
                continue
            rules += msgspec.convert(facts.get("rules", []), list[Rule])
            if name and facts.get("frozen"):  # by a release that had no rules
                frozen.append(selector.literally(name))
            if name is None:
                for clock in facts["clocks"]:
                    self._hosts.set_clock(*clock)
            if name is None or "incidents" not in facts:  # such as a chart
                continue
            self._machine.load(name, msgspec.convert(facts["incidents"], HostIncidents))
            if "entry" not in arrays:  # only its incidents are known
                continue
            number = self._hosts.restore(name, facts["labels"] or {}, arrays["entry"][0])
            self._rules.set_effects(name, msgspec.convert(facts.get("effects", {}), Effects))
            if "inputs" in facts:
                for part in self._models.place(number, name, tuple(facts["inputs"]), self.now, state):
                    reset[part] += 1
            for incident in self._machine.of(name):
                if all(each.check == ADOPTED for each in incident.active) and (seeded := self._seed(incident.latest)):
                    incident.findings = {finding.key: finding for finding in seeded}
        self._rules.add(*rules, *([identified(Freeze(", ".join(frozen)))] if frozen else []))
        return [f"{part}, on {count} host{'s' * (count > 1)}" for part, count in reset.items()]

    def _report(self, findings: Iterable[Finding]) -> list[Event]:
        labels, numbers = self._hosts.labels, self._hosts.numbers
        return self._machine.report(replace(e, member_of=labels[numbers[e.host or ""]].get("group")) for e in findings)

    def _patterns_of(self, name: str) -> tuple[str, ...]:
        return self._hosts.patterns[self._hosts.numbers[name]]

    def _carried(self, number: int) -> dict[str, str]:
        labels = self._hosts.labels[number]
        return {key: labels[key] for key in self._config.input.labels if key in labels}

    def _cover(self, number: int) -> Cover:
        return self._rules.cover(self._hosts.names[number], self._hosts.labels[number])

    def _covered(self, samples: Samples, numbers: Rows) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which rows are in a maintenance window, and which are frozen."""
        muted = np.zeros(len(samples), np.bool_)
        if not self._rules.standing:
            return muted, muted.copy()
        covers = [self._cover(number) for number in numbers.tolist()]
        for window in {window for cover in covers for window in cover.windows}:
            if (during := (window.start <= samples.time) & (samples.time < window.end)).any():
                muted |= during & np.array([window in cover.windows for cover in covers])[samples.layout]
        return muted, np.array([cover.frozen for cover in covers], np.bool_)[samples.layout]

    def _chosen(self, command: Accept | Reset | Retire) -> list[int]:
        numbers, seen = self._hosts.numbers, self._hosts.entries["seen"]
        names = sorted(numbers) if command.hosts else {command.host} & numbers.keys()
        return [
            number
            for name in names
            if seen[number := numbers[name]] >= PROBATION
            and selector.matches(command.hosts or "*", name, self._hosts.labels[number])
        ]

    def _accepted_by(self, command: Accept) -> list[tuple[int, str]]:
        """Each incident's host and id."""
        numbers, names = self._hosts.numbers, self._hosts.names
        if command.stretches:
            return [(numbers[each.host], each.incident) for each in command.stretches if each.host in numbers]
        if command.incident:
            return [(number, command.incident) for number in self._chosen(command)]
        incidents = (
            (number, each.latest) for number in self._chosen(command) for each in self._machine.of(names[number])
        )
        return [(number, event.id) for number, event in incidents if event.kind in LEARNABLE]

    def _accept(self, rule: Accept, number: int, incident: str, now: float) -> list[Event]:
        name = self._hosts.names[number]
        still_open = [each for each in self._anomalies(name) if each.latest.id == incident]
        events, effects = self._end(still_open, self._time(number, now), "accepted"), self._rules.effects(name)
        if extremes := widest(effects.get(rule.id, {}), *self._machine.extremes(name, incident)):
            self._set_effects(number, effects | {rule.id: extremes})
        return events

    def _dismiss(self, rule: Retire, number: int, now: float) -> list[Event]:
        """A host that is being taken down may report a while longer. One that does for `retire_after` is not gone."""
        name, time = self._hosts.names[number], self._time(number, now)
        self._rules.drop_effects(name, Retire)
        self._rules.set_effects(name, self._rules.effects(name) | {rule.id: {}})
        self._hosts.entries["ignored_until"][number] = time + self._hosts.entries["waits"]["retire"][number]
        return self._retire(number, time)

    def _reset(self, number: int, now: float) -> list[Event]:
        name = self._hosts.names[number]
        events = self._end(self._anomalies(name), self._time(number, now), "reset")
        self._hosts.reset(number)
        self._models.remove(number)
        self._rules.drop_effects(name, Accept)
        return events

    def _undo(self, rule: Rule, now: float) -> None:
        """A host that the rule had excused from reporting is waited for from now on."""
        if isinstance(rule, Maintenance) and now < rule.end:
            entries = self._hosts.entries
            for number in np.flatnonzero((entries["heard"] == rule.end) & (entries["state"] == PRESENT)).tolist():
                if rule in self._cover(number).windows:
                    self._hosts.expect(number, self._time(number, now))
        for name in self._rules.hosts_of(rule):
            number = self._hosts.numbers[name]
            self._set_effects(number, {key: each for key, each in self._rules.effects(name).items() if key != rule.id})
            if isinstance(rule, Retire):
                self._hosts.expect(number, self._time(number, now))
        self._rules.remove(rule)

    def _set_effects(self, number: int, effects: Effects) -> None:
        self._rules.set_effects(name := self._hosts.names[number], effects)
        if found := self._models.find(number):
            found[0].reporter.accept(found[1], self._rules.accepted(name))

    def _time(self, number: int, now: float) -> float:
        return max(now, float(self._hosts.entries["last"][number]))

    def _anomalies(self, name: str) -> list[Incident]:
        return [each for each in self._machine.of(name) if each.latest.kind != "silence"]

    def _review(self, now: float) -> list[int]:
        """After a change of rules or incidents. Returns the silent hosts whose windows have begun."""
        self._hosts.review()
        silent = np.flatnonzero(self._hosts.entries["state"] == SILENT).tolist()
        begun = [number for number in silent if 0 < self._plan_window(number, now) <= now]
        return sorted(begun, key=self._hosts.names.__getitem__)

    def _plan_window(self, number: int, now: float) -> float:
        """A silent host sends no sample that would show its window's start, so that becomes one of its deadlines."""
        starts = (max(window.start, now) for window in self._cover(number).windows if window.end > now)
        start = self._hosts.entries["window"][number] = min(starts, default=0.0)
        return start

    def _begin_window(self, number: int, time: float) -> list[Event]:
        """The incidents of a host that is not reporting end, and it is next expected when its window does."""
        events = self._end(self._machine.of(self._hosts.names[number]), time, "maintenance")
        ends = (window.end for window in self._cover(number).windows if window.start <= time)
        self._hosts.expect(number, max(ends, default=time))
        return events

    def _miss(self, number: int) -> list[Event]:
        """The next step for a host that has not been heard from in time."""
        name, entry = self._hosts.names[number], self._hosts.entries[number]
        time = due_at(entry)
        if entry["seen"] < ESTABLISHED or entry["state"] == RETIRED:
            events = self._retire(number, time)
            self._hosts.forget(number)
            self._models.remove(number)
            self._machine.forget_ended(name)
            self._rules.set_effects(name, {})
            return events
        if entry["state"] == SILENT:
            return self._begin_window(number, time) if time == entry["window"] else self._retire(number, time)
        if any(window.start <= time and entry["heard"] < window.end for window in self._cover(number).windows):
            return self._begin_window(number, time)
        self._plan_window(number, time)
        return self._report([self._silence.missed(number, time, self._carried(number))])

    def _retire(self, number: int, time: float) -> list[Event]:
        self._hosts.entries["state"][number] = RETIRED
        return self._end(self._machine.of(self._hosts.names[number]), time, "retired")

    def _end(self, incidents: Iterable[Incident], time: float, reason: Reason) -> list[Event]:
        """End their findings, whatever the checks make of them."""
        findings = [finding.ended(time, reason) for incident in incidents for finding in incident.active]
        return self._machine.report(replace(each, extremes=self._forget(each)) for each in findings)

    def _end_abandoned(self) -> list[Event]:
        """No incident stays open that no check would ever end."""
        inherited, self._inherited = list(self._machine) if self._inherited else [], False
        findings = [each for incident in inherited for each in incident.active if not self._is_followed(each)]
        return self._machine.report(
            replace(abandoned(each, self.now), extremes=self._forget(each)) for each in findings
        )

    def _is_followed(self, finding: Finding) -> bool:
        if (number := self._hosts.numbers.get(finding.host or "")) is None:
            return False
        if finding.check == silence.CHECK:
            return self._silence.follows(number)
        found = self._models.find(number)
        return found is not None and found[0].reporter.follows(found[1], finding)

    def _seed(self, event: Event) -> list[Finding]:
        """Have a check follow an incident that it did not find itself, if one can."""
        if (number := self._hosts.numbers.get(event.host or "")) is None or not (found := self._models.find(number)):
            return []
        if event.kind == "silence":
            return [self._silence.seed(number, event)]
        return found[0].reporter.seed(found[1], event)

    def _forget(self, finding: Finding) -> Extremes:
        """Have its check stop following it."""
        if (number := self._hosts.numbers.get(finding.host or "")) is not None:
            if finding.check == silence.CHECK:
                self._silence.forget(number)
            elif found := self._models.find(number):
                return found[0].reporter.forget(found[1], finding)
        return {}
