"""All that is known about some hosts: a pure function of the batches and commands that it is given."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.commands import Accept, Command, Freeze, Maintenance, Reset, Retire
from monitor.config import Config
from monitor.engine.batch import SampleBatch
from monitor.engine.checks import silence
from monitor.engine.clock import StreamClock
from monitor.engine.findings import ADOPTED, Extremes, Finding
from monitor.engine.hosts import DROPPED, ESTABLISHED, FRESH, PRESENT, PROBATION, RETIRED, SILENT, HostRegistry, due_at
from monitor.engine.incidents.machine import HostIncidents, Incident, IncidentMachine, abandoned
from monitor.engine.model_registry import Delivery, ModelRegistry
from monitor.engine.results import HostStatus, Result, State
from monitor.events import Event, Reason
from monitor.samples import Samples

MAX_HOSTS = 50_000


class Scorer:
    def __init__(self, config: Config, max_hosts: int | None = None) -> None:
        self._config = config
        self._hosts = HostRegistry(config, max_hosts or MAX_HOSTS)
        self._models = ModelRegistry(config)
        self._labels: dict[int, dict[str, str]] = {}
        self._windows: dict[str, Maintenance] = {}
        self._silence = silence.Silence(self._hosts)
        self._machine = IncidentMachine()
        self._inherited = False  # whether incidents were loaded or adopted, which the checks may be unable to follow

    @property
    def population(self) -> int:
        """The hosts that are being watched."""
        entries = self._hosts.entries
        return int(np.count_nonzero((entries["seen"] >= PROBATION) & (entries["state"] != RETIRED)))

    @property
    def maintenance(self) -> list[Maintenance]:
        """Windows that have not ended on the stream's clock."""
        return [window for window in self._windows.values() if window.end > self._now()]

    def push(self, batch: SampleBatch) -> Result:
        samples, result = batch.samples, Result(self._end_abandoned())
        shapes: dict[tuple[str, ...], int] = {}
        shape = np.array([shapes.setdefault(each.metrics, len(shapes)) for each in samples.layouts], np.int64)
        host = self._hosts.look_up([each.host for each in samples.layouts])[samples.layout]
        fate, interval = self._hosts.begin(batch, host)
        delivery = Delivery(samples, list(shapes), shape[samples.layout], host, interval, self._muted(samples))
        while True:
            start, stop, overdue, returned = self._hosts.advance()
            rows = start + np.flatnonzero(fate[start:stop] == FRESH)
            result.events += self._machine.report(self._models.score(delivery, rows, result))
            if self._config.input.labels:
                latest = dict(zip(host[rows].tolist(), samples.layout[rows].tolist(), strict=True))
                self._labels |= {number: samples.layouts[index].tags for number, index in latest.items()}
            for number in overdue:
                result.events += self._miss(number)
            if returned is not None:
                result.events += self._machine.report([self._silence.returned(returned, float(samples.time[stop]))])
            elif not overdue:
                break
        self._hosts.tidy()
        counts = np.bincount(fate, minlength=max(DROPPED) + 1)
        result.dropped.update({reason: int(counts[code]) for code, reason in DROPPED.items() if counts[code]})
        return result

    def apply(self, command: Command) -> list[Event]:
        """A command for a host that is not here does nothing."""
        if isinstance(command, Maintenance):
            self._windows = {window.hosts: window for window in [*self.maintenance, command]}
            return []
        if isinstance(command, Freeze):
            for name, number in self._hosts.numbers.items():
                if _matches(name, command.hosts) and (found := self._models.find(number)):
                    found[0].freeze(found[1], command.frozen)
            return []
        if command.host not in self._hosts.numbers:
            return []
        number = self._hosts.numbers[command.host]
        time = max(self._now(), float(self._hosts.entries["last"][number]))
        anomalies = [each for each in self._machine.of(command.host) if each.latest.kind != "silence"]
        match command:
            case Retire():
                return self._retire(number, time)
            case Reset():
                self._hosts.reset(number)
                events = self._end(anomalies, time, "reset")
                self._remove_model(number)
                return events
            case Accept():
                events = self._end([each for each in anomalies if each.latest.id == command.incident], time, "accepted")
                if found := self._models.find(number):
                    for extremes in self._machine.extremes(command.host, command.incident):
                        found[0].reporter.accept(found[1], extremes)
                return events

    def hosts(self) -> list[HostStatus]:
        troubled, now = {each.host for each in self.incidents() if each.severity != "info"}, self._now()
        windows = [window for window in self.maintenance if window.start <= now]
        seen, last, presence = (self._hosts.entries[field].tolist() for field in ("seen", "last", "state"))
        statuses = []
        for name, number in self._hosts.numbers.items():
            if seen[number] < PROBATION:
                continue
            progress, score, frozen = 0.0, math.nan, False
            if found := self._models.find(number):
                progress, score, frozen = found[0].status(found[1])
            state: Literal["warming", "normal", "incident", "silent", "maintenance", "retired"]
            if presence[number] != PRESENT:
                state = "silent" if presence[number] == SILENT else "retired"
            elif any(_matches(name, window.hosts) for window in windows):
                state = "maintenance"
            else:
                state = "incident" if name in troubled else "warming" if math.isnan(score) else "normal"
            statuses.append(
                HostStatus(name, state, progress, score, last[number], frozen, self._labels.get(number, {}))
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
        for clock in self._hosts.clocks:
            self._hosts.set_clock(*clock)

    def save(self) -> Iterator[State]:
        """The scorer's own state, then each host's."""
        own = {"clocks": self._hosts.clocks, "windows": self.maintenance}
        yield State(None, msgspec.to_builtins(own), {})
        for name in dict.fromkeys([*self._hosts.numbers, *(str(each.latest.host) for each in self._machine)]):
            facts, arrays = {"incidents": msgspec.to_builtins(self._machine.save(name))}, {}
            if (number := self._hosts.numbers.get(name)) is not None:
                facts["labels"], arrays["entry"] = self._labels.get(number), self._hosts.entries[[number]]
                if found := self._models.find(number):
                    model = found[0].save(found[1])
                    facts, arrays = facts | model.facts, arrays | model.arrays
            yield State(name, facts, arrays)

    def load(self, states: Iterable[State]) -> list[str]:
        """Takes any of the states that were saved. Returns what no longer fitted the configuration and was reset."""
        reset: defaultdict[str, int] = defaultdict(int)
        self._inherited = True
        for state in states:
            name, facts, arrays = state
            if name is None:
                for clock in facts["clocks"]:
                    self._hosts.set_clock(*clock)
                self._windows |= {each.hosts: each for each in msgspec.convert(facts["windows"], list[Maintenance])}
                continue
            self._machine.load(name, msgspec.convert(facts["incidents"], HostIncidents))
            if "entry" not in arrays:  # only its incidents are known
                continue
            number = self._hosts.restore(name, arrays["entry"][0])
            if facts["labels"]:
                self._labels[number] = facts["labels"]
            if "inputs" in facts:
                for part in self._models.place(number, name, tuple(facts["inputs"]), self._now(), state):
                    reset[part] += 1
            for incident in self._machine.of(name):
                if all(each.check == ADOPTED for each in incident.active) and (seeded := self._seed(incident.latest)):
                    incident.findings = {finding.key: finding for finding in seeded}
        return [f"{part}, on {count} host{'s' * (count > 1)}" for part, count in reset.items()]

    def _now(self) -> float:
        return self._hosts.now

    def _muted(self, samples: Samples) -> np.ndarray:
        muted = np.zeros(len(samples), np.bool_)
        for window in self._windows.values():
            if (during := (window.start <= samples.time) & (samples.time < window.end)).any():
                muted |= (
                    during & np.array([_matches(each.host, window.hosts) for each in samples.layouts])[samples.layout]
                )
        return muted

    def _miss(self, number: int) -> list[Event]:
        """The next step for a host that has not been heard from in time."""
        name, entry = self._hosts.names[number], self._hosts.entries[number]
        time = due_at(entry, self._hosts.waits)
        if entry["seen"] < ESTABLISHED or entry["state"] == RETIRED:
            events = self._retire(number, time)
            self._hosts.forget(number)
            self._remove_model(number)
            self._labels.pop(number, None)
            return events
        if entry["state"] == SILENT:
            return self._retire(number, time)
        for window in self._windows.values():
            if window.start <= time and entry["heard"] < window.end and _matches(name, window.hosts):
                entry["heard"] = window.end
                return []
        return self._machine.report([self._silence.missed(number, time, self._labels.get(number, {}))])

    def _retire(self, number: int, time: float) -> list[Event]:
        self._hosts.entries["state"][number] = RETIRED
        return self._end(self._machine.of(self._hosts.names[number]), time, "retired")

    def _remove_model(self, number: int) -> None:
        self._models.remove(number)
        self._machine.forget_ended(self._hosts.names[number])

    def _end(self, incidents: Iterable[Incident], time: float, reason: Reason) -> list[Event]:
        """End their findings, whatever the checks make of them."""
        findings = [finding.ended(time, reason) for incident in incidents for finding in incident.active]
        return self._machine.report(replace(each, extremes=self._forget(each)) for each in findings)

    def _end_abandoned(self) -> list[Event]:
        """No incident stays open that no check would ever end."""
        inherited, self._inherited = list(self._machine) if self._inherited else [], False
        findings = [each for incident in inherited for each in incident.active if not self._is_followed(each)]
        return self._machine.report(
            replace(abandoned(each, self._now()), extremes=self._forget(each)) for each in findings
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


def _matches(host: str, pattern: str) -> bool:
    return host == pattern or fnmatchcase(host, pattern)


def warm_up(config: Config) -> None:
    """Compile or load all that scoring needs, so that the first real sample does not wait for it."""
    rows = [(1e9 + 60 * row, "host", {"gauge": row % 7, "count_total": row}) for row in range(100)]
    scorer = Scorer(config)
    scorer.push(StreamClock().batch(Samples.of(rows)))
    Scorer(config).load(scorer.save())
