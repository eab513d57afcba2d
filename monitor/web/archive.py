"""Each incident's own chart, which stays sharp while its host's is merged, and outlasts the host.

At each of an incident's events, the rows since the one before are put aside. So every event has a sharp lead-up.
"""

import math
import time
from collections.abc import Callable, Iterator
from compression import zstd

import msgspec
import numpy as np

from monitor.engine.results import State
from monitor.events import Event
from monitor.web.history import COUNT, DETECTORS, SCORE, SHARP, Chart, joined
from monitor.web.incidents import Incident, fold

ROWS = 2 * SHARP  # for each event
MOST_EXCERPTS = 8  # of one incident, and then its end
MOST_BYTES = 256 << 20  # past this, the oldest go before their time
SWEEP_EVERY = 3600.0


class Excerpt(msgspec.Struct, frozen=True):
    """A chart, compressed to about half: bytes of the same weight in each column's numbers lie together."""

    metrics: tuple[str, ...]
    detectors: tuple[str, ...]
    threshold: float
    until: float
    time: bytes
    cells: bytes

    @classmethod
    def of(cls, chart: Chart) -> Excerpt:
        cells = chart.cells.astype("<f4")
        scores = cells[:, SCORE + 1 : DETECTORS + len(chart.detectors)]
        scores.view("<u4")[:] &= 0xFFFF_C000  # the detectors' scores are shown to three digits
        packed = (zstd.compress(each.view(np.uint8).T.tobytes()) for each in (chart.time.astype("<f8")[:, None], cells))
        return cls(chart.metrics, chart.detectors, chart.threshold, float(chart.last[-1]), *packed)

    def chart(self) -> Chart:
        planes = [np.frombuffer(zstd.decompress(each), np.uint8) for each in (self.time, self.cells)]
        times, cells = (each.reshape(-1, len(planes[0]) // 8).T.copy() for each in planes)
        return Chart(self.metrics, self.detectors, self.threshold, times.view("<f8")[:, 0], cells.view("<f4"))


class Entry(msgspec.Struct, frozen=True):
    incident: Incident
    excerpts: tuple[Excerpt, ...]

    @property
    def nbytes(self) -> int:
        return 1000 + sum(len(each.time) + len(each.cells) for each in self.excerpts)

    def chart(self, live: Chart | None) -> Chart | None:
        """With its host's rows from then on, or just those if they are still as sharp."""
        if not self.excerpts:
            return live
        kept = joined([each.chart() for each in self.excerpts])
        if not live:
            return kept
        sharp = kept.time[kept.cells[:, COUNT] == 1][-SHARP * len(self.excerpts) :]
        if np.isin(sharp, live.time[live.cells[:, COUNT] == 1]).all():
            return live
        return joined([kept, live.after(self.excerpts[-1].until)])


class Archive:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by the incident's id
        self.nbytes, self._swept = 0, -math.inf

    def note(self, event: Event, chart: Chart | None, keep: float) -> None:
        """`chart` is its host's, as it is at the event. Those that ended `keep` seconds before are dropped."""
        known = self.entries.get(event.id) if event.event != "opened" else None
        excerpts = known.excerpts if known else ()
        if chart and (len(excerpts) < MOST_EXCERPTS or event.event == "resolved"):
            news = chart.after(excerpts[-1].until) if excerpts else chart
            excerpts += (Excerpt.of(news.thinned(ROWS)),) if len(news.time) else ()
        self._put(Entry(fold(event, known.incident if known else None), excerpts))
        now = min(event.time.timestamp(), time.time())  # so that one host's wrong clock clears nothing
        if abs(now - self._swept) > SWEEP_EVERY:
            self._swept = now
            self.retain(lambda each: not each.resolved_at or each.resolved_at.timestamp() > now - keep)

    def follow(self, event: Event, chart: Chart | None, keep: float) -> None:
        """As `note`, for an event that is read from the anomaly topic: late, and perhaps not for the first time."""
        known = self.entries.get(event.id)
        if not known or not (known.incident.resolved_at or event.event == "opened"):
            self.note(event, chart and chart.until(event.time.timestamp()), keep)

    def amend(self, incident: Incident) -> None:
        """As it was published. A scorer does not know which incidents a group will excuse or speak for."""
        if entry := self.entries.get(incident.id):
            self.entries[incident.id] = Entry(incident, entry.excerpts)

    def retain(self, wanted: Callable[[Incident], bool]) -> None:
        for entry in [each for each in self.entries.values() if not wanted(each.incident)]:
            self._drop(entry.incident.id)

    def save(self, wanted: Callable[[str], bool]) -> Iterator[State]:
        for entry in list(self.entries.values()):
            if wanted(host := entry.incident.host or entry.incident.group or "fleet"):
                yield State(host, {"archived": True}, {"entry": np.frombuffer(msgspec.msgpack.encode(entry), np.uint8)})

    def load(self, state: State) -> None:
        """An end that has been heard of meanwhile stands."""
        entry = msgspec.msgpack.decode(state.arrays["entry"].tobytes(), type=Entry)
        known = self.entries.get(entry.incident.id, entry).incident
        self._put(Entry(known, entry.excerpts) if known.resolved_at else entry)

    def _put(self, entry: Entry) -> None:
        self._drop(entry.incident.id)
        self.entries[entry.incident.id] = entry
        self.nbytes += entry.nbytes
        while self.nbytes > MOST_BYTES:
            self._drop(next(iter(self.entries)))

    def _drop(self, incident: str) -> None:
        if entry := self.entries.pop(incident, None):
            self.nbytes -= entry.nbytes
