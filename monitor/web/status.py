"""What the scoring thread leaves for the page to read."""

import threading
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from monitor.commands import Maintenance
from monitor.engine.results import HostStatus, Trace
from monitor.events import Event
from monitor.web.history import Chart, History
from monitor.web.incidents import Incident, Incidents

LEAST_ROWS = 256  # about 24 KB for a host of three metrics
RESOLVED_INCIDENTS = 10_000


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
        self.hosts: Mapping[str, HostStatus] = {}
        self.maintenance: Sequence[Maintenance] = ()
        self._history, self._history_lock = History(LEAST_ROWS), threading.Lock()
        self._incidents, self._incidents_lock = Incidents(RESOLVED_INCIDENTS), threading.Lock()

    def record(self, traces: Iterable[Trace]) -> None:
        """Add to the charts. Samples that they already hold are skipped."""
        with self._history_lock:
            for trace in traces:
                self._history.record(trace)

    def note(self, events: Iterable[Event]) -> None:
        """Follow the anomaly topic. Events may come again."""
        with self._incidents_lock:
            self._incidents.note(events)

    def set_hosts(self, hosts: Iterable[HostStatus], maintenance: Iterable[Maintenance] = ()) -> None:
        """Say which hosts this worker has now. The charts of all others are dropped."""
        self.hosts, self.maintenance = {host.name: host for host in hosts}, list(dict.fromkeys(maintenance))
        with self._history_lock:
            self._history.forget([host for host in self._history.hosts if host not in self.hosts])

    def chart(self, host: str) -> Chart | None:
        with self._history_lock:
            return self._history.chart(host)

    @property
    def chart_bytes(self) -> int:
        return self._history.nbytes

    def incident(self, incident: str) -> Incident | None:
        with self._incidents_lock:
            return self._incidents.get(incident)

    def incidents(self) -> list[Incident]:
        with self._incidents_lock:
            return self._incidents.all()
