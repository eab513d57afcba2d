"""All that is known about some hosts: a pure function of the batches and commands that it is given."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

import msgspec
import numpy as np

from monitor.commands import Accept, Command, Freeze, Maintenance, Reset, Retire
from monitor.config import Config
from monitor.engine.batch import SampleBatch
from monitor.engine.clock import StreamClock
from monitor.engine.hosts import DROPPED, ESTABLISHED, FRESH, PRESENT, PROBATION, RETIRED, SILENT, HostRegistry, due_at
from monitor.engine.incidents import summaries
from monitor.engine.model_registry import Delivery, ModelRegistry
from monitor.engine.results import HostStatus, Result, State
from monitor.events import Event, Reason
from monitor.samples import Samples

MAX_HOSTS = 50_000


class Scorer:
    def __init__(self, config: Config, max_hosts: int | None = None) -> None:
        self._config = config
        self._hosts = HostRegistry(config.detection, max_hosts or MAX_HOSTS)
        self._models = ModelRegistry(config)
        self._labels: dict[int, dict[str, str]] = {}
        self._silences: dict[int, Event] = {}
        self._windows: dict[str, Maintenance] = {}
        self._orphans: list[Event] = []  # committed incidents of hosts whose models were lost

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
        samples, result = batch.samples, Result([summaries.ending(e, self._now(), "reset") for e in self._orphans])
        self._orphans = []
        shapes: dict[tuple[str, ...], int] = {}
        shape = np.array([shapes.setdefault(each.metrics, len(shapes)) for each in samples.layouts], np.int64)
        host = self._hosts.look_up([each.host for each in samples.layouts])[samples.layout]
        fate, interval = self._hosts.begin(batch, host)
        delivery = Delivery(samples, list(shapes), shape[samples.layout], host, interval, self._muted(samples))
        while True:
            start, stop, overdue, returned = self._hosts.advance()
            rows = start + np.flatnonzero(fate[start:stop] == FRESH)
            self._models.score(delivery, rows, result)
            if self._config.input.labels:
                latest = dict(zip(host[rows].tolist(), samples.layout[rows].tolist(), strict=True))
                self._labels |= {number: dict(samples.layouts[index].labels) for number, index in latest.items()}
            for number in overdue:
                result.events += self._miss(number)
            if returned is not None:
                self._hosts.entries["state"][returned] = PRESENT
                result.events += self._end_silence(returned, samples.time[stop], "recovered")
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
                    found[0].model.hosts["frozen"][found[1]] = command.frozen
            return []
        if command.host not in self._hosts.numbers:
            return []
        number = self._hosts.numbers[command.host]
        time = max(self._now(), float(self._hosts.entries["last"][number]))
        match command:
            case Retire():
                return self._retire(number, time)
            case Reset():
                events = self._end_anomalies(number, time, "reset")
                self._models.remove(number)
                return events
            case Accept():
                found = self._models.find(number)
                return found[0].incidents.accept(found[1], command.incident, time) if found else []

    def hosts(self) -> list[HostStatus]:
        troubled, now = {event.host for event in self.incidents()}, self._now()
        windows = [window for window in self.maintenance if window.start <= now]
        seen, last, presence = (self._hosts.entries[field].tolist() for field in ("seen", "last", "state"))
        statuses = []
        for name, number in self._hosts.numbers.items():
            if seen[number] < PROBATION:
                continue
            progress, score, frozen = 0.0, math.nan, False
            if found := self._models.find(number):
                learned, score, frozen = found[0].model.hosts[["seen", "score", "frozen"]][found[1]].item()
                progress = min(learned / found[0].detection.warm_up, 1.0)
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
        anomalies = (event for group in self._models.groups.values() for event in group.incidents.open.values())
        return sorted([*anomalies, *self._silences.values(), *self._orphans], key=lambda event: event.id)

    def adopt(self, committed: Iterable[Event]) -> None:
        """Make these the open incidents, so that recomputing on another release or CPU doubles and loses none."""
        by_host: dict[str | None, list[Event]] = {event.host: [] for event in self.incidents()}
        for event in committed:
            by_host.setdefault(event.host, []).append(event)
        self._orphans = []
        for name, events in by_host.items():
            number = self._hosts.numbers.get(name or "")
            if number is None or not (found := self._models.find(number)):
                self._orphans += events
                continue
            found[0].incidents.overrule(found[1], (event for event in events if event.kind != "silence"))
            if self._silences.pop(number, None):
                self._hosts.entries["state"][number] = PRESENT
            for event in (event for event in events if event.kind == "silence"):
                self._silences[number], self._hosts.entries["state"][number] = event, SILENT
        for feed, clock in self._hosts.clocks.items():
            self._hosts.set_clock(feed, clock)

    def save(self) -> Iterator[State]:
        """The scorer's own state, then each host's."""
        own = {"clocks": list(self._hosts.clocks.items()), "windows": self.maintenance, "orphans": self._orphans}
        yield State(None, msgspec.to_builtins(own), {})
        for name, number in self._hosts.numbers.items():
            found = self._models.find(number)
            _, facts, arrays = found[0].save(found[1]) if found else State(name, {}, {})
            facts |= {"labels": self._labels.get(number), "silence": msgspec.to_builtins(self._silences.get(number))}
            yield State(name, facts, arrays | {"entry": self._hosts.entries[number : number + 1].copy()})

    def load(self, states: Iterable[State]) -> list[str]:
        """Returns what no longer fitted the configuration and was reset."""
        reset: defaultdict[str, int] = defaultdict(int)
        for state in states:
            name, facts, arrays = state
            if name is None:
                for feed, clock in facts["clocks"]:
                    self._hosts.set_clock(feed, clock)
                self._windows |= {each.hosts: each for each in msgspec.convert(facts["windows"], list[Maintenance])}
                self._orphans += msgspec.convert(facts["orphans"], list[Event])
                continue
            number = self._hosts.restore(name, arrays["entry"][0])
            if facts["labels"]:
                self._labels[number] = facts["labels"]
            if facts["silence"]:
                self._silences[number] = msgspec.convert(facts["silence"], Event)
            if "inputs" in facts:
                for part in self._models.place(number, name, tuple(facts["inputs"]), state):
                    reset[part] += 1
        return [f"{part}, on {count} host{'s' * (count > 1)}" for part, count in reset.items()]

    def _now(self) -> float:
        return max(self._hosts.clocks.values(), default=0.0)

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
            self._hosts.forget(number)
            self._models.remove(number)
            self._labels.pop(number, None)
            return []
        if entry["state"] == SILENT:
            return self._retire(number, time)
        for window in self._windows.values():
            if window.start <= time and entry["heard"] < window.end and _matches(name, window.hosts):
                entry["heard"] = window.end
                return []
        entry["state"] = SILENT
        self._silences[number] = summaries.silence(name, time, float(entry["last"]), self._labels.get(number, {}))
        return [self._silences[number]]

    def _retire(self, number: int, time: float) -> list[Event]:
        self._hosts.entries["state"][number] = RETIRED
        return self._end_anomalies(number, time, "retired") + self._end_silence(number, time, "retired")

    def _end_anomalies(self, number: int, time: float, reason: Reason) -> list[Event]:
        found = self._models.find(number)
        return found[0].incidents.close_all(found[1], time, reason) if found else []

    def _end_silence(self, number: int, time: float, reason: Reason) -> list[Event]:
        return [summaries.ending(self._silences.pop(number), time, reason)] if number in self._silences else []


def _matches(host: str, pattern: str) -> bool:
    return host == pattern or fnmatchcase(host, pattern)


def warm_up(config: Config) -> None:
    """Compile or load all that scoring needs, so that the first real sample does not wait for it."""
    rows = [(1e9 + 60 * row, "host", {"gauge": row % 7, "count_total": row}) for row in range(100)]
    scorer = Scorer(config)
    scorer.push(StreamClock().batch(Samples.of(rows)))
    Scorer(config).load(scorer.save())
