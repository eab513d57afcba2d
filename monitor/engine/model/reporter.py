"""The model's findings. Nothing else reads or writes the kernels' lanes, each of which follows one finding."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.engine.features import Features
from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.incidents import summaries
from monitor.engine.model.state import BEGAN, MUTED, NEW_NORMAL, RECOVERED, TREND, ModelState, ScoreBuffer
from monitor.events import Blame, Event, Reason
from monitor.samples import Rows

SOURCES = (("surprise", "0"), ("surprise", "1"), ("trend", ""))  # each lane's check and subject

_REASONS: dict[int, Reason] = {RECOVERED: "recovered", NEW_NORMAL: "new_normal", MUTED: "maintenance"}


class Reporter:
    """For the hosts of one model group, by slot."""

    def __init__(self, features: Features, model: ModelState, settings: Any, digest: str) -> None:
        self._features, self._model, self._settings, self._digest = features, model, settings, digest
        self._percent = {name for name, rule in zip(features.names, features.rules, strict=True) if rule["percent"]}
        self._origins: dict[int, Blame] = {}  # the usual range climbs with a leak, so it is told against its start

    def with_news(self, slots: Rows) -> Rows:
        """The positions of the slots that have findings to take."""
        return np.flatnonzero(self._model.lanes["notice"][slots].any(axis=1))

    def take(
        self, slot: int, host: str, labels: dict[str, str], buffer: ScoreBuffer, row: int, fault: str | None
    ) -> list[Finding]:
        """The edges that the kernel left at this row."""
        findings = []
        for index, lane in enumerate(self._model.lanes[slot]):
            notice, lane["notice"] = int(lane["notice"]), 0
            if not notice:
                continue
            finding = Finding(
                edge=Edge.BEGINS if notice == BEGAN else Edge.WORSENS,
                time=float(buffer.time[row]),
                host=host,
                check=SOURCES[index][0],
                subject=SOURCES[index][1],
                kind="trend" if index == TREND else "anomaly",
                severity="critical" if lane["critical"] else "warning",
                score=float(buffer.score[row]),
                metrics=self._blame(slot, index, buffer, row),
                settings=self._digest,
                started=float(lane["started"]),
                labels=labels,
            )
            if notice in _REASONS:
                finding = replace(finding, edge=Edge.ENDS, reason=_REASONS[notice], extremes=self.forget(slot, finding))
            elif index == TREND:
                finding = self._told_as_trend(slot, host, finding)
            else:
                summary = summaries.anomaly(host, finding.metrics, self._percent, self._features.counters)
                finding = replace(finding, summary=summary, fault=fault)
            findings.append(finding)
        return findings

    def follows(self, slot: int, finding: Finding) -> bool:
        """Whether the model will report this finding's end."""
        index = _lane_of(finding)
        if index is None or not self._model.lanes[slot, index]["open"]:
            return False
        if finding.settings == self._digest:
            return True
        warm = self._model.hosts[slot]["seen"] >= self._settings["warm_up"]
        return bool(warm and self._members(slot, index) and not (index == TREND and self._settings["textbook"]))

    def seed(self, slot: int, event: Event) -> list[Finding]:
        """Follow an incident that was found elsewhere, if a lane is free."""
        lanes = self._model.lanes[slot]
        free = [index for index in ([TREND] if event.kind == "trend" else range(TREND)) if not lanes[index]["open"]]
        if not free or not event.metrics:
            return []
        index, lane = free[0], lanes[free[0]]
        lane["open"], lane["critical"] = True, event.severity == "critical"
        lane["started"], lane["last_raised"] = event.started_at.timestamp(), np.inf  # the next sample's time
        for blame in event.metrics:
            if blame.name in self._features.names:
                metric = self._model.metrics[slot, self._features.names.index(blame.name)]
                metric["lanes"] |= 1 << index
                metric["lowest"] = metric["highest"] = blame.value
        if index == TREND:
            self._origins[slot], lane["origin"] = event.metrics[0], event.metrics[0].expected
        return [Finding.behind(event, *SOURCES[index])]

    def forget(self, slot: int, finding: Finding) -> Extremes:
        """Stop following it. Returns how far out its metrics went."""
        if (index := _lane_of(finding)) is None:
            return {}
        metrics, names = self._model.metrics[slot], self._features.names
        extremes = {names[j]: metrics[["lowest", "highest"]][j].item() for j in self._members(slot, index)}
        self._model.lanes[slot, index] = 0
        metrics["lanes"] &= 0xFF ^ 1 << index
        if index == TREND:
            self._origins.pop(slot, None)
        return extremes

    def accept(self, slot: int, extremes: Extremes) -> None:
        """From now on, values as far out as these are usual."""
        for name, metric in zip(self._features.names, self._model.metrics[slot], strict=False):
            if name in extremes:
                metric["accepted_low"] = np.fmin(metric["accepted_low"], extremes[name][0])
                metric["accepted_high"] = np.fmax(metric["accepted_high"], extremes[name][1])

    def save(self, slot: int) -> dict[str, Any]:
        return {"origin": msgspec.to_builtins(self._origins.get(slot))}

    def load(self, slot: int, facts: dict[str, Any]) -> None:
        if facts["origin"]:
            self._origins[slot] = msgspec.convert(facts["origin"], Blame)

    def clear(self, slot: int) -> None:
        self._origins.pop(slot, None)

    def _told_as_trend(self, slot: int, host: str, finding: Finding) -> Finding:
        lane, now = self._model.lanes[slot, TREND], finding.metrics[0]
        if finding.edge == Edge.BEGINS:
            assert now.value is not None
            origin = float(lane["origin"])
            reach = abs(min(now.high - now.expected, now.expected - now.low, (now.value - origin) / 2))
            low, high = _short(origin - reach), _short(origin + reach)
            self._origins[slot] = replace(now, expected=_short(origin), low=low, high=high)
        blame = replace(self._origins[slot], value=now.value)
        left = round(float(lane["seconds_left"])) if blame.name in self._percent else None
        summary = summaries.trend(host, blame, finding.time - finding.started, left)
        return replace(finding, metrics=[blame], summary=summary, seconds_left=left)

    def _members(self, slot: int, index: int) -> list[int]:
        return [int(column) for column in np.flatnonzero(self._model.metrics["lanes"][slot] & 1 << index)]

    def _blame(self, slot: int, index: int, buffer: ScoreBuffer, row: int) -> list[Blame]:
        share = buffer.share[row] + 1e-30
        columns = [j for j in self._members(slot, index) if not np.isnan(buffer.value[row, j])]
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
            for j in sorted(columns, key=lambda j: -share[j])
        ]


def _lane_of(finding: Finding) -> int | None:
    source = finding.check, finding.subject
    return SOURCES.index(source) if source in SOURCES else None


def _short(value: float) -> float:
    return float(f"{value:.7g}")
