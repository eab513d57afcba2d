"""The model's findings. Nothing else outside the kernels reads or writes the episodes."""

from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from monitor.engine.checks.limit import SATURATED
from monitor.engine.features import Features
from monitor.engine.findings import Edge, Extremes, Finding
from monitor.engine.incidents import summaries
from monitor.engine.model import episodes
from monitor.engine.model.arrays import HOUR, ModelState, ScoreBuffer
from monitor.engine.model.episodes import ANOMALY, CHECKS, DATA, KINDS, TREND
from monitor.events import Blame, Event, Reason, Severity
from monitor.samples import Layout, Rows

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
JOIN_SAMPLES = 12  # or an hour if that is longer: a metric that strays so soon after an incident's news belongs to it

REASONS: dict[int, Reason] = {
    episodes.RECOVERED: "recovered",
    episodes.NEW_NORMAL: "new_normal",
    episodes.MUTED: "maintenance",
    episodes.RETIRED: "retired",
    episodes.RESET: "reset",
}


class Reporter:
    """For the hosts of one model group, by slot."""

    def __init__(self, features: Features, model: ModelState, settings: Any, digest: str) -> None:
        self._features, self._model, self._settings, self._digest = features, model, settings, digest

    def with_news(self, slots: Rows) -> Rows:
        """The positions of the slots that have findings to take."""
        return np.flatnonzero(self._model.hosts["news"][slots])

    def take(
        self, slot: int, host: str, layout: Layout, buffer: ScoreBuffer, row: int, fault: str | None
    ) -> list[Finding]:
        """The edges that the kernel left at this row."""
        self._model.hosts["news"][slot], time, findings = False, float(buffer.time[row]), []
        for j, kind in np.argwhere(self._model.episodes["notice"][slot]).tolist():
            episode, metric = self._model.episodes[slot, j, kind], self._model.metrics[slot, j]
            notice, episode["notice"] = int(episode["notice"]), 0
            started, blame = float(episode["started"]), self._blame(slot, j, buffer, row)
            blame = replace(blame, of=layout.parts.get(blame.name, ""))
            spells = metric["strayed"], self._model.hosts[slot]["restless"]
            margin = max(HOUR, JOIN_SAMPLES * buffer.interval[row])
            strayed = min([started, *(spell["since"] for spell in spells if spell["last"] > time - margin / 2)])
            finding = Finding(
                edge=Edge.BEGINS,
                time=time,
                host=host,
                check=CHECKS[episode["check"]],
                subject=blame.name,
                kind=KINDS[kind],
                severity=SEVERITIES[episode["severity"]],
                score=float(buffer.score[row]),
                metrics=[blame],
                settings=self._digest,
                started=started,
                labels=layout.tags,
                joins_since=float(strayed - margin),
            )
            if notice in REASONS:
                finding = replace(finding, edge=Edge.ENDS, reason=REASONS[notice], extremes=self.forget(slot, finding))
            elif kind == TREND:
                finding = self._as_trend(host, finding, float(episode["origin"]), float(metric["trend"]["rate"]))
            elif kind == DATA:
                finding = replace(finding, summary=summaries.data(host, blame, time - started))
            else:
                rule = self._features.rules[j]
                summary = summaries.anomaly(host, blame, float(rule["below"]), float(rule["above"]))
                finding = replace(finding, summary=summary, fault=fault)
            findings.append(finding)
        return findings

    def follows(self, slot: int, finding: Finding) -> bool:
        """Whether the model will report this finding's end."""
        episode = self._episode(slot, finding)
        if episode is None or not episode["check"]:
            return False
        return finding.settings == self._digest or self._can_judge(slot, finding)

    def seed(self, slot: int, event: Event) -> list[Finding]:
        """Follow an incident that was found elsewhere."""
        findings = []
        for blame in event.metrics:
            check = event.check or ("trend" if event.kind == "trend" else "surprise")
            finding = replace(Finding.behind(event, check, blame.name), metrics=[blame])
            episode = self._episode(slot, finding)
            if episode is None or episode["check"] or check not in CHECKS or not self._can_judge(slot, finding):
                continue
            j, value = self._features.names.index(blame.name), blame.expected if blame.value is None else blame.value
            full = self._features.rules[j]["percent"] and value >= SATURATED
            lost = event.severity == "critical" and value < blame.low / 10
            fields = {
                "check": CHECKS.index(check),
                "severity": SEVERITIES.index(event.severity),
                "started": finding.started,
                "unacceptable": finding.started,
                "reported": np.inf,  # what the checks find of it now is no news
                "last_raised": np.inf,  # the next sample's time
                "origin": blame.expected,
                "distance": abs(value - blame.expected),
                "lowest": value,
                "highest": value,
                "held_below": 3 * abs(value) if lost else -np.inf,
                "held_above": SATURATED if full else np.inf,
            }
            for name, each in fields.items():
                episode[name] = each
            findings.append(finding)
        return findings

    def forget(self, slot: int, finding: Finding) -> Extremes:
        """Stop following it. Returns how far out its metric went."""
        if (episode := self._episode(slot, finding)) is None:
            return {}
        lowest, highest = float(episode["lowest"]), float(episode["highest"])
        known, episode["check"], episode["severity"] = episode["check"] and lowest <= highest, 0, 0
        return {finding.subject: (lowest, highest)} if known and finding.kind != KINDS[DATA] else {}

    def accept(self, slot: int, extremes: Extremes) -> None:
        """From now on, values as far out as these are usual, in place of all that were accepted before."""
        for name, metric in zip(self._features.names, self._model.metrics[slot], strict=False):
            metric["accepted_low"], metric["accepted_high"] = extremes.get(name, (np.nan, np.nan))

    def _episode(self, slot: int, finding: Finding) -> Any:
        if finding.kind not in KINDS or finding.subject not in self._features.names:
            return None
        return self._model.episodes[slot, self._features.names.index(finding.subject), KINDS.index(finding.kind)]

    def _can_judge(self, slot: int, finding: Finding) -> bool:
        warm = self._model.hosts[slot]["seen"] >= self._settings["warm_up"]
        known = self._model.metrics[slot, self._features.names.index(finding.subject)]["seen"] > 0
        return bool(warm and known and (finding.kind == KINDS[ANOMALY] or not self._settings["textbook"]["on"]))

    def _blame(self, slot: int, j: int, buffer: ScoreBuffer, row: int) -> Blame:
        value = float(buffer.value[row, j])
        expected, low, high = (_short(column[row, j]) for column in (buffer.expected, buffer.low, buffer.high))
        name, share, unit = self._features.names[j], float(buffer.share[row, j]), self._features.unit(slot, j)
        return Blame(name, None if np.isnan(value) else value, expected, low, high, share, unit)

    def _as_trend(self, host: str, finding: Finding, origin: float, rate: float) -> Finding:
        """The usual range climbs with a leak, so it is told against where it began."""
        now, value = finding.metrics[0], finding.metrics[0].value or 0.0
        reach = abs(min((now.high - now.low) / 2, (value - origin) / 2))
        blame = replace(now, expected=_short(origin), low=_short(origin - reach), high=_short(origin + reach))
        percent = self._features.rules[self._features.names.index(now.name)]["percent"]
        left = round(max(100 - value, 0) / rate) if percent else None
        summary = summaries.trend(host, blame, finding.time - finding.started, left)
        return replace(finding, metrics=[blame], summary=summary, seconds_left=left)


def _short(value: float) -> float:
    return float(f"{value:.7g}") if np.isfinite(value) else 0.0
