"""The incidents of one model group's hosts: from the kernel's notices to events."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.engine.features import Features
from monitor.engine.incidents import summaries
from monitor.engine.model.state import LANES, MUTED, NEW_NORMAL, OPENED, RECOVERED, TREND, ModelState, ScoreBuffer
from monitor.events import Blame, Event, Kind, Reason, moment

MOST_BLAMED = 5
REMEMBERED = 16  # ended incidents of a host that can still be marked as normal

_REASONS: dict[int, Reason] = {RECOVERED: "recovered", NEW_NORMAL: "new_normal", MUTED: "maintenance"}
Extremes = dict[str, list[float]]  # the lowest and highest value of each metric of an incident


class IncidentTracker:
    def __init__(self, features: Features, model: ModelState) -> None:
        self._features, self._model = features, model
        self._percent = {name for name, rule in zip(features.names, features.rules, strict=True) if rule["percent"]}
        self.open: dict[tuple[int, int], Event] = {}  # by slot and lane
        self._ended: defaultdict[int, dict[str, Extremes]] = defaultdict(dict)

    def report(
        self, slot: int, host: str, labels: dict[str, str], buffer: ScoreBuffer, row: int, fault: str | None
    ) -> list[Event]:
        """The news that the kernel left at this row."""
        events, time, score = [], float(buffer.time[row]), float(buffer.score[row])
        for lane, incident in enumerate(self._model.incidents[slot]):
            notice, incident["notice"] = int(incident["notice"]), 0
            if notice == NEW_NORMAL:  # what stayed may not be what began it
                self.open[slot, lane] = replace(self.open[slot, lane], metrics=self._blame(slot, lane, buffer, row))
            if notice in _REASONS:
                events.append(self.close(slot, lane, time, _REASONS[notice], score))
            elif notice:
                if notice == OPENED:
                    kind: Kind = "trend" if lane == TREND else "anomaly"
                    event = summaries.opening(kind, host, time, float(incident["started"]), labels)
                else:
                    event = replace(self.open[slot, lane], event="updated", time=moment(time))
                metrics, left = self._blame(slot, lane, buffer, row), None
                if lane == TREND:
                    metrics = [_from_origin(metrics[0], float(incident["origin"]), event)]
                    left = round(float(incident["seconds_left"])) if metrics[0].name in self._percent else None
                    summary = summaries.trend(host, metrics[0], time - incident["started"], left)
                else:
                    summary = summaries.anomaly(host, metrics, self._percent, self._features.counters)
                self.open[slot, lane] = replace(
                    event,
                    severity="critical" if incident["critical"] else "warning",
                    score=round(score, 3),
                    summary=summary,
                    metrics=metrics,
                    seconds_left=left,
                    fault=None if lane == TREND else fault,
                )
                events.append(self.open[slot, lane])
        return events

    def close(self, slot: int, lane: int, time: float, reason: Reason, score: float = math.nan) -> Event:
        event, ended = self.open[slot, lane], self._ended[slot]
        ended[event.id] = self._extremes(slot, lane)
        if len(ended) > REMEMBERED:
            del ended[next(iter(ended))]
        self._drop(slot, lane)
        return summaries.ending(event, time, reason, score)

    def close_all(self, slot: int, time: float, reason: Reason) -> list[Event]:
        return [self.close(slot, lane, time, reason) for lane in range(LANES) if (slot, lane) in self.open]

    def accept(self, slot: int, incident: str, time: float) -> list[Event]:
        """From now on, values as far out as this incident's are usual for its metrics."""
        lanes = [lane for lane in range(LANES) if (slot, lane) in self.open and self.open[slot, lane].id == incident]
        events = [self.close(slot, lane, time, "accepted") for lane in lanes]
        extremes = self._ended[slot].get(incident, {})
        for name, metric in zip(self._features.names, self._model.metrics[slot], strict=True):
            if name in extremes:
                metric["accepted_low"] = np.fmin(metric["accepted_low"], extremes[name][0])
                metric["accepted_high"] = np.fmax(metric["accepted_high"], extremes[name][1])
        return events

    def overrule(self, slot: int, committed: Iterable[Event]) -> None:
        """Make these the host's open incidents, whatever was computed."""
        wanted = {event.id: event for event in committed}
        for lane in range(LANES):
            if (slot, lane) in self.open:
                if event := wanted.pop(self.open[slot, lane].id, None):
                    self.open[slot, lane] = event
                else:
                    self._drop(slot, lane)
        for event in wanted.values():
            lane = TREND if event.kind == "trend" else int((slot, 0) in self.open)
            self.open[slot, lane] = event
            incident = self._model.incidents[slot, lane]
            incident["open"], incident["started"] = True, event.started_at.timestamp()
            incident["last_raised"] = np.inf  # the next sample's time
            incident["critical"] = event.severity == "critical"
            blamed = np.isin(self._features.names, [blame.name for blame in event.metrics])
            self._model.metrics["lanes"][slot, blamed] |= 1 << lane

    def save(self, slot: int) -> dict[str, Any]:
        return {
            "open": [msgspec.to_builtins(self.open.get((slot, lane))) for lane in range(LANES)],
            "ended": list(self._ended.get(slot, {}).items()),
        }

    def load(self, slot: int, facts: dict[str, Any]) -> None:
        self.open |= {(slot, lane): msgspec.convert(event, Event) for lane, event in enumerate(facts["open"]) if event}
        self._ended[slot] = dict(facts["ended"])

    def clear(self, slot: int) -> None:
        self._ended.pop(slot, None)
        for lane in range(LANES):
            self.open.pop((slot, lane), None)

    def _drop(self, slot: int, lane: int) -> None:
        del self.open[slot, lane]
        self._model.incidents[slot, lane] = 0
        self._model.metrics["lanes"][slot] &= 0xFF ^ 1 << lane

    def _members(self, slot: int, lane: int) -> list[int]:
        return [int(column) for column in np.flatnonzero(self._model.metrics["lanes"][slot] & 1 << lane)]

    def _extremes(self, slot: int, lane: int) -> Extremes:
        metrics, names = self._model.metrics[slot], self._features.names
        return {
            names[j]: [float(metrics["lowest"][j]), float(metrics["highest"][j])] for j in self._members(slot, lane)
        }

    def _blame(self, slot: int, lane: int, buffer: ScoreBuffer, row: int) -> list[Blame]:
        share = buffer.share[row] + 1e-30
        columns = [j for j in self._members(slot, lane) if not np.isnan(buffer.value[row, j])]
        total = float(share[columns].sum())
        return [
            Blame(
                self._features.names[j],
                float(buffer.value[row, j]),
                _short(buffer.expected[row, j]),
                _short(buffer.low[row, j]),
                _short(buffer.high[row, j]),
                round(float(share[j]) / total, 3),
            )
            for j in sorted(columns, key=lambda j: -share[j])[:MOST_BLAMED]
        ]


def _short(value: float) -> float:
    return float(f"{value:.7g}")


def _from_origin(blame: Blame, origin: float, event: Event) -> Blame:
    """The usual range climbs with a leak, so a trend is told against where it began."""
    if event.metrics:
        return replace(event.metrics[0], value=blame.value)
    reach = min(blame.high - blame.expected, blame.expected - blame.low, (blame.value - origin) / 2)
    return replace(blame, expected=_short(origin), low=_short(origin - abs(reach)), high=_short(origin + abs(reach)))
