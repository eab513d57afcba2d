"""What the engine made of a labelled stream, kept so that it can be measured at the end."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from monitor.engine.checks.surprise.score import BUILT_IN
from monitor.engine.results import Result, Trace, Verdict
from monitor.events import Blame, Event, moment
from monitor.learn import measures
from monitor.samples import Floats, Rows, Samples

Periods = Mapping[str, tuple[float, float]]  # by host: from the first time up to, but not including, the second

BLAMED = 3
KINDS = ("anomaly", "trend", "data")
_ROW = np.dtype([("host", "i4"), ("time", "f8"), ("truth", "f4"), ("score", "f8"), ("flagged", "?"), ("clue", "i4")])
_DETAILED_ROW = np.dtype([*_ROW.descr, ("ceiling", "f4"), ("detectors", "f4", BUILT_IN)])


class Labelled(NamedTuple):
    """An incident, as the labels have it."""

    host: str
    start: float
    end: float
    caught: bool


class Miss(NamedTuple):
    """A labelled incident that nobody was paged for."""

    host: str
    start: datetime
    end: datetime
    score: float  # the highest; NaN if the host was warming up
    metrics: list[Blame]  # at that score, furthest from their usual range first


class FalsePage(NamedTuple):
    event: Event
    repeat: bool  # it fell in a labelled incident that had paged already


class HostResults(NamedTuple):
    name: str
    rows: np.ndarray
    pages: list[Event]
    at: Rows  # the row of each page
    matching: measures.Matching


class Evaluation:
    """Costs about 30 bytes a sample, and a sample's metrics only where it is labelled as a fault."""

    def __init__(self, detailed: bool = False) -> None:
        """`detailed` also keeps what a fit of the weights needs, which doubles that."""
        self.labelled, self._detailed = False, detailed
        self._paged: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._parts: list[np.ndarray] = []
        self._clues: list[tuple[tuple[str, ...], Floats]] = []  # names; value, expected, low and high by metrics
        self._pages: defaultdict[str | None, list[Event]] = defaultdict(list)

    def add(self, samples: Samples, result: Result) -> None:
        """Take note of one `Engine.push`."""
        rows = np.zeros(len(samples), _DETAILED_ROW if self._detailed else _ROW)
        numbers = [self._numbers.setdefault(layout.host, len(self._numbers)) for layout in samples.layouts]
        rows["host"], rows["time"] = np.array(numbers, np.int32)[samples.layout], samples.time
        rows["score"], rows["truth"] = np.nan, np.nan if samples.truth is None else samples.truth.clip(max=1)
        self.labelled |= not np.isnan(rows["truth"]).all()
        for trace in result.traces:
            rows["score"][trace.row], rows["flagged"][trace.row] = trace.score, trace.verdict == Verdict.INCIDENT
            self._keep_clues(rows, trace)
            if self._detailed:
                rows["ceiling"][trace.row] = trace.ceiling
                rows["detectors"][trace.row] = trace.detector_scores[:, :BUILT_IN]
        self._parts.append(rows)
        for event in result.events:
            pages = event.event != "resolved" and event.severity != "info" and event.kind in KINDS
            if pages and event.id not in self._paged:
                self._paged.add(event.id)
                self._pages[event.host].append(event)

    def _keep_clues(self, rows: np.ndarray, trace: Trace) -> None:
        faulty = np.flatnonzero(rows["truth"][trace.row] == 1)
        rows["clue"][trace.row[faulty]] = len(self._clues) + np.arange(len(faulty))
        bands = np.stack([each[faulty] for each in (trace.value, trace.expected, trace.low, trace.high)], axis=1)
        self._clues += [(trace.metrics, band) for band in bands]

    def measures(self, periods: Periods | None = None) -> dict[str, float]:
        """Keyed as `measures.TITLES`. The areas under curves are means over hosts, and the rest is pooled."""
        hosts = list(self.hosts(periods))
        rows = _joined([host.rows for host in hosts])
        scored_days = sum(_days(host.rows, ~np.isnan(host.rows["score"])) for host in hosts)
        rate = {"pages_per_host_day": measures.ratio(sum(len(host.pages) for host in hosts), scored_days)}
        if not self.labelled:
            return rate
        areas = [measures.ranking(host.rows["truth"], host.rows["score"]) for host in hosts]
        delays = [delay for host in hosts for delay in _delays(host)]
        caught, incidents = len(delays), sum(len(host.matching.first) for host in hosts)
        pages = sum(int(host.matching.judged.sum()) for host in hosts)
        labelled_days = sum(_days(host.rows, ~np.isnan(host.rows["truth"])) for host in hosts)
        return {
            **measures.verdicts(rows["truth"], rows["flagged"]),
            **{name: _mean([each[name] for each in areas]) for name in ("roc_auc", "auc_pr")},
            "incidents": incidents,
            "caught": caught,
            "pages": pages,
            "page_f1": measures.ratio(2 * caught, incidents + pages),
            "delay": float(np.median(delays)) if delays else math.nan,
            "false_pages_per_host_day": measures.ratio(pages - caught, labelled_days),
            **rate,
        }

    def incidents(self) -> Iterator[Labelled]:
        for name, rows, _, _, matching in self.hosts():
            for first, last, page in zip(matching.first, matching.last, matching.caught_at, strict=True):
                yield Labelled(name, float(rows["time"][first]), float(rows["time"][last]), bool(page >= 0))

    def misses(self) -> Iterator[Miss]:
        for name, rows, _, _, matching in self.hosts():
            missed = matching.caught_at < 0
            for first, last in zip(matching.first[missed], matching.last[missed], strict=True):
                inside = rows[first : last + 1][rows["truth"][first : last + 1] == 1]
                peak = inside[np.nan_to_num(inside["score"], nan=-np.inf).argmax()]
                blamed = [] if np.isnan(peak["score"]) else _furthest(*self._clues[peak["clue"]])
                yield Miss(name, moment(rows["time"][first]), moment(rows["time"][last]), float(peak["score"]), blamed)

    def false_pages(self) -> Iterator[FalsePage]:
        for _, _, pages, at, matching in self.hosts():
            begun = np.searchsorted(matching.first - measures.GRACE, at, "right")
            ended = np.searchsorted(matching.last + measures.GRACE, at, "left")
            for index in np.flatnonzero(matching.judged & ~matching.useful).tolist():
                yield FalsePage(pages[index], bool(begun[index] > ended[index]))

    def cuts(self, share: float) -> dict[str, float]:
        """For each host, the time before which lies that share of its labelled rows, or else of its scored rows."""
        cuts = {}
        for host in self.hosts():
            times = host.rows["time"][~np.isnan(host.rows["truth" if self.labelled else "score"])]
            if len(times):
                cuts[host.name] = float(times[int(share * len(times))])
        return cuts

    def hosts(self, periods: Periods | None = None) -> Iterator[HostResults]:
        everything = _joined(self._parts)
        # Of rows with one host and time, the engine scored the first.
        everything = everything[np.lexsort((everything["time"], everything["host"]))]
        new = (np.diff(everything["time"], prepend=-1) != 0) | (np.diff(everything["host"], prepend=-1) != 0)
        everything = everything[new]
        bounds = np.searchsorted(everything["host"], np.arange(len(self._numbers) + 1))
        for name, number in self._numbers.items():
            rows = everything[bounds[number] : bounds[number + 1]]
            if not len(rows) or (periods is not None and name not in periods):
                continue
            pages = sorted(self._pages[name], key=lambda page: page.time)
            # An event's time is rounded to a microsecond.
            at = np.searchsorted(rows["time"], [page.time.timestamp() - 1e-5 for page in pages]).clip(max=len(rows) - 1)
            start, stop = np.searchsorted(rows["time"], periods[name]) if periods else (0, len(rows))
            first, last = np.searchsorted(at, [start, stop])
            rows, at = rows[start:stop], at[first:last] - start
            yield HostResults(name, rows, pages[first:last], at, measures.match(rows["truth"], at))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts) if parts else np.zeros(0, _ROW)


def _mean(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return measures.ratio(sum(known), len(known))


def _days(rows: np.ndarray, counted: np.ndarray) -> float:
    """Samples times the usual interval, so that gaps do not count."""
    return float(counted.sum() * np.median(np.diff(rows["time"])) / 86400) if len(rows) > 1 else 0


def _delays(host: HostResults) -> Floats:
    caught, time = host.matching.caught_at >= 0, host.rows["time"]
    delays: Floats = (time[host.matching.caught_at[caught]] - time[host.matching.first[caught]]).clip(min=0)
    return delays


def _furthest(names: tuple[str, ...], band: Floats) -> list[Blame]:
    value, expected, low, high = band
    room = np.where(value > expected, high - expected, expected - low)
    distance = np.nan_to_num(np.abs(value - expected) / np.maximum(room, 1e-9 * np.abs(value) + 1e-300))
    order = [index for index in np.argsort(-distance)[:BLAMED].tolist() if distance[index] > 0]
    figures = np.vstack([band, distance / (distance.sum() or 1)]).T.tolist()
    return [Blame(names[index], *figures[index]) for index in order]
