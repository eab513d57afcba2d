"""What the scoring thread leaves for the page to read."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import msgspec
import numpy as np

from monitor.commands import Rule
from monitor.config.http import Http
from monitor.engine.checks import peers
from monitor.engine.results import HostStatus, State, Trace
from monitor.engine.scorer import Scorer
from monitor.events import Event
from monitor.samples import Rows
from monitor.web.archive import Archive
from monitor.web.groups import GroupCache
from monitor.web.history import Chart, History
from monitor.web.incidents import Incident, Incidents

LEAST_ROWS = 128  # about 13 KB for a host of three metrics
RESOLVED_INCIDENTS = 20_000
PUBLISHED_WITHIN = 3600.0  # a younger incident that the topic lacks still awaits its group, which may excuse it


def url_of(worker: str) -> str:
    """A worker is named URL#MACHINE, since a loopback address is the same on every machine."""
    return worker.partition("#")[0]


def machine_of(worker: str) -> str:
    return worker.partition("#")[2]


class ReceiverStatus(msgspec.Struct, frozen=True):
    pending: int = 0  # pages and ends not yet delivered
    problem: str | None = None  # why deliveries fail


class Health(msgspec.Struct, frozen=True):
    """One worker's own state."""

    problem: str | None = "starting"  # why it is not ready, in words for a person
    lag: int = 0  # records not yet read
    samples: int = 0  # scored since it started
    rejected: dict[str, int] = {}  # records and samples since it started, by reason
    receivers: dict[str, ReceiverStatus] = {}  # if this worker is the notifier
    quarantined: list[str] = []  # hosts


class StatusCache:
    """Safe to share between threads. Readers hold its locks only to copy, so they never keep scoring waiting.

    Replace `health` and `workers` whole.
    """

    def __init__(self) -> None:
        self.health = Health()
        self.workers: Sequence[str | None] = ()  # by partition of the samples topic, its owner
        self.fleet_worker: str | None = None  # the one that has the groups
        self.groups = GroupCache()
        self.hosts: Mapping[str, HostStatus] = {}
        self.rules: Sequence[Rule] = ()
        self.clock = 0.0  # the stream's
        self.keep = float(Http().history)  # seconds, for an incident's chart
        self._history, self._archive, self._charts_lock = History(LEAST_ROWS), Archive(), threading.Lock()
        self._incidents, self._incidents_lock = Incidents(RESOLVED_INCIDENTS), threading.Lock()

    def record(self, traces: Sequence[Trace], events: Iterable[Event] = ()) -> None:
        """Add to the hosts' charts, and to those of the incidents that these samples or a command caused."""
        # A replaced pod is no story, and a busy cluster has thousands a day.
        charted = [each for each in events if each.host and (each.kind, each.severity) != ("silence", "info")]
        for parts, due in _up_to_each(traces, charted):
            with self._charts_lock:
                for trace in parts:
                    self._history.record(trace)
            for event in due:
                with self._charts_lock:
                    self._archive.note(event, self._history.chart(event.host or ""), self.keep)

    def note(self, events: Iterable[Event]) -> None:
        """Follow the anomaly topic. Events may come again."""
        for event in events:
            with self._incidents_lock:
                self._incidents.note([event])
                incident = self._incidents.get(event.id)
            if not event.host:
                self.groups.note(event, self.keep)
            with self._charts_lock:
                if event.check == peers.CHECK:  # no scorer has seen it
                    self._archive.follow(event, self._history.chart(event.host or ""), self.keep)
                if incident and incident.resolved_at:
                    self._archive.amend(incident)

    def show(self, scorers: Sequence[Scorer]) -> None:
        """These are all of this worker's scorers."""
        self.clock = max((scorer.now for scorer in scorers), default=0.0)
        self.set_hosts(
            [host for scorer in scorers for host in scorer.hosts()],
            [rule for scorer in scorers for rule in scorer.rules],
        )
        # A recovery can find an incident that was never committed, and drops it with no event.
        still_open = {event.id for scorer in scorers for event in scorer.incidents()}
        with self._charts_lock:
            self._archive.retain(lambda e: bool(e.resolved_at) or e.id in still_open or e.check == peers.CHECK)

    def set_hosts(self, hosts: Iterable[HostStatus], rules: Iterable[Rule] = ()) -> None:
        """Say which hosts this worker has now. The charts of all others are dropped, but not their incidents'."""
        self.hosts, self.rules = {host.name: host for host in hosts}, list({rule.id: rule for rule in rules}.values())
        with self._charts_lock:
            self._history.forget([host for host in self._history.hosts if host not in self.hosts])

    def retain(self, wanted: Callable[[str], bool]) -> None:
        """Drop the incidents' charts of other hosts, which another worker has taken over."""
        with self._charts_lock:
            self._archive.retain(lambda incident: wanted(incident.host or ""))

    def save(self, wanted: Callable[[str], bool] = lambda host: True) -> Iterator[State]:
        """These hosts' charts and their incidents', to go in a snapshot beside the scorer's states."""
        for host in filter(wanted, list(self._history.hosts)):
            if chart := self.chart(host):
                yield chart.state(host)
        yield from self._archive.save(wanted)

    def restore(self, states: Iterable[State]) -> Iterator[State]:
        """Takes those that `save` gave, and passes on the rest."""
        for state in states:
            if "archived" in state.facts:
                with self._charts_lock:
                    self._archive.load(state)
            elif "chart" in state.facts:
                with self._charts_lock:
                    self._history.load(state.host or "", Chart.of(state))
            else:
                yield state

    def chart(self, host: str, incident: str | None = None) -> Chart | None:
        """The host's, or with an incident, one that is sharp around it."""
        with self._charts_lock:
            live, entry = self._history.chart(host), self._archive.entries.get(incident or "")
        return entry.chart(live) if entry and entry.incident.host == host else live

    @property
    def chart_bytes(self) -> int:
        return self._history.nbytes + self._archive.nbytes

    def open_incidents(self) -> list[Incident]:
        with self._incidents_lock:
            return list(self._incidents.open.values())

    def expired(self) -> list[Incident]:
        """Those that are archived here, though the anomaly topic no longer holds them."""
        with self._charts_lock:
            archived = [entry.incident for entry in self._archive.entries.values()]
        archived = [each for each in archived if each.opened_at.timestamp() < self.clock - PUBLISHED_WITHIN]
        archived += self.groups.incidents()
        with self._incidents_lock:
            return [each for each in archived if not self._incidents.get(each.id)]

    def incidents(self) -> list[Incident]:
        expired = self.expired()
        with self._incidents_lock:
            return list({each.id: each for each in (*expired, *self._incidents.all())}.values())


def _up_to_each(traces: Sequence[Trace], events: list[Event]) -> Iterator[tuple[Sequence[Trace], list[Event]]]:
    """Rounds of rows and then events, in which each host gets as far as its next event.

    In a backlog one batch holds hours, and would otherwise blur an incident's rows before they were put aside.
    """
    if not events:
        yield traces, []
        return
    by_host: defaultdict[str | None, list[Event]] = defaultdict(list)
    for event in events:
        by_host[event.host].append(event)
    rounds: list[list[Event]] = [[] for _ in range(1 + max(map(len, by_host.values())))]
    for own in by_host.values():
        for due, event in zip(rounds, own, strict=False):
            due.append(event)
    turns = []
    for trace in traces:
        turn = np.zeros(len(trace.host), np.int64)
        for number in np.unique(trace.host).tolist():
            if own := by_host.get(trace.hosts[number], []):
                rows = np.flatnonzero(trace.host == number)
                times = np.maximum.accumulate([event.time.timestamp() + 1e-5 for event in own])  # it was rounded
                turn[rows] = np.maximum.accumulate(np.searchsorted(times, trace.time[rows]))
        turns.append(turn)
    for number, due in enumerate(rounds):
        yield [_take(trace, np.flatnonzero(turn == number)) for trace, turn in zip(traces, turns, strict=True)], due


def _take(trace: Trace, rows: Rows) -> Trace:
    columns = {each.name: getattr(trace, each.name) for each in fields(trace)}
    taken: dict[str, Any] = {name: each[rows] for name, each in columns.items() if isinstance(each, np.ndarray)}
    return replace(trace, **taken)
