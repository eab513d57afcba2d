"""The models of hosts that have the same metrics and settings, kept side by side and scored in one call."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.config.detection import Detection
from monitor.engine.checks.surprise.score import DETECTORS
from monitor.engine.extras import Extras
from monitor.engine.features import Features
from monitor.engine.findings import Finding
from monitor.engine.groups import rollup
from monitor.engine.localtime import rezone
from monitor.engine.model import serialisation, step, textbook, training
from monitor.engine.model import state as model_state
from monitor.engine.model.arrays import DAY, ScoreBuffer
from monitor.engine.model.reporter import Reporter
from monitor.engine.results import State, Trace, Verdict, assign
from monitor.samples import MAX_METRICS, Floats, Layout, Rows

STALE = 7 * DAY  # a metric that has been missing for so long gives up its place when a new one comes


class ModelGroup:
    def __init__(
        self, config: Config, inputs: tuple[str, ...], patterns: tuple[str, ...], slots: int, rolled_up: bool = False
    ) -> None:
        self.patterns, self.detection = patterns, config.detection.under(patterns)
        self.features = Features(inputs, self.detection, slots, rolled_up)
        self._sums, self._due = np.zeros((slots, len(self.features.names)), rollup.SUM), np.zeros(slots)
        self.extras = Extras(config, self.features.names)
        plain = self.detection.preset == "textbook"
        self._step = textbook if plain else step
        self.detectors = (textbook.DETECTORS if plain else DETECTORS) + self.extras.names
        settings = model_state.settings_of(self.detection, self.features.rules)
        width = max(len(self.features.names), 1)  # a host with nothing to score has a model too, which never runs
        self.model = model_state.allocate(slots, width, len(self.detectors), config.detectors, settings[0])
        self._work = model_state.workspace_for(settings, self.features.rules, self.extras.calibrated, self.model)
        self._legend = serialisation.Legend(
            list(self.features.names), self.features.meanings, list(self.detectors), self.detection.preset
        )
        self.last_seen = np.zeros((slots, len(inputs)))  # when each input last had a value
        self.reporter = Reporter(self.features, self.model, settings[0], _digest(config, self.detection))
        self._timezone = config.timezone
        self.hosts = [""] * slots
        self.free = list(reversed(range(slots)))

    def admit(self, host: str, time: float, state: State | None) -> tuple[int, list[str]]:
        """Returns the host's slot, and what had to be reset of `state`."""
        slot = self.free.pop()
        self.hosts = [*self.hosts[:slot], host, *self.hosts[slot + 1 :]]  # a new list, since traces hold the old
        serialisation.clear(self.model, slot)
        last_seen = state.facts["last_seen"] if state else {}
        self.last_seen[slot] = [last_seen.get(name, time) for name in self.features.inputs]
        self._sums[slot], self._due[slot] = 0, 0.0
        if not state:
            return slot, []
        saved = serialisation.Legend(**state.facts["legend"])
        reset = serialisation.load(self.model, self._work, slot, self._legend, saved, state.arrays)
        if state.facts["timezone"] != self._timezone:
            serialisation.realign(self.model, slot, partial(rezone, old=state.facts["timezone"], new=self._timezone))
        if "sums" in state.arrays and saved.metrics == self._legend.metrics:
            assign(self._sums[slot], state.arrays["sums"])
            self._due[slot] = state.facts["rollup_due"]
        self.features.load(slot, state.facts["inputs"], state.arrays)
        return slot, reset + self.extras.load(slot, state.arrays)

    def release(self, slot: int) -> None:
        self.features.clear(slot)
        self.extras.clear(slot)
        self.free.append(slot)

    def save(self, slot: int) -> State:
        features = self.features
        facts = {
            "inputs": list(features.inputs),
            "last_seen": dict(zip(features.inputs, self.last_seen[slot].tolist(), strict=True)),
            "legend": self._legend._asdict(),
            "timezone": self._timezone,
            "rollup_due": float(self._due[slot]),
        }
        arrays = serialisation.save(self.model, slot) | self.extras.save(slot) | features.save(slot)
        return State(self.hosts[slot], facts, arrays | {"sums": self._sums[slot].copy()})

    def status(self, slot: int) -> tuple[float, float]:
        """How far the host has warmed up, and its latest score."""
        seen, rows, score = self.model.hosts[["seen", "rows", "score"]][slot].item()
        return min(seen / self.detection.warm_up, 1.0), score if rows else np.nan

    def note_seen(self, slot: Rows, time: Floats, inputs: Floats) -> None:
        """Rows come in order of slot."""
        at = np.flatnonzero(np.diff(slot, prepend=-1))
        latest = np.maximum.reduceat(np.where(np.isfinite(inputs), time[:, None], 0.0), at)
        self.last_seen[slot[at]] = np.maximum(self.last_seen[slot[at]], latest)

    def current(self, slot: int, time: float) -> set[str]:
        """The inputs that are not stale."""
        return {
            name for name, seen in zip(self.features.inputs, self.last_seen[slot], strict=True) if time <= seen + STALE
        }

    def has_room(self, slot: Rows, time: Floats) -> NDArray[np.bool_]:
        """At which of these rows a new metric may find a place, if nothing comes before them."""
        if len(self.features.inputs) < MAX_METRICS:
            return np.ones(len(slot), np.bool_)
        room: NDArray[np.bool_] = time > self.last_seen.min(axis=1)[slot] + STALE
        return room

    def score(
        self,
        slot: Rows,
        time: Floats,
        local: Floats,
        interval: Floats,
        muted: NDArray[np.bool_],
        frozen: NDArray[np.bool_],
        inputs: Floats,
        layout: Callable[[int], Layout],
    ) -> tuple[ScoreBuffer, list[tuple[int, Finding]]]:
        """Rows come in order of slot and time. Each finding is returned with the row that decided it."""
        (value, restart), count = self.features.compute(slot, time, inputs), len(time)
        buffer = ScoreBuffer(
            time, local, interval, muted, frozen, value, restart,
            np.empty((count, len(self.extras.names))), np.empty(count, np.int8), np.empty(count), np.empty(count),
            np.empty((count, len(self.detectors))), *np.empty((4, *value.shape)),
        )  # fmt: skip
        at = np.flatnonzero(np.diff(slot, prepend=-1))
        slots, end, findings = slot[at], np.append(at[1:], count), []
        while len(slots):
            lesson = at + training.rows_to_go(self.model, slots)
            stop = np.minimum(lesson, end)
            findings += self._run(buffer, slots, at, stop, layout)
            if len(due := slots[stop == lesson]):
                due = due[~self.model.hosts["frozen"][due]]
                training.train(self.model, self._work, due)
                for own in due.tolist() if self.extras.active else ():
                    self.extras.learn(own)
            slots, at, end = (column[stop < end] for column in (slots, stop, end))
        return buffer, findings

    def roll_up(self, slot: Rows, buffer: ScoreBuffer) -> tuple[Rows, Floats]:
        """The rows at which a host's rollup is due, and the rollups' values."""
        rows, values = np.empty(len(slot), np.int64), np.empty((len(slot), 1 + len(self.features.names)))
        made = rollup.roll_up(self._sums, self._due, slot, buffer, rows, values)
        return rows[:made], values[:made]

    def trace(self, rows: Rows, slot: Rows, buffer: ScoreBuffer) -> Trace:
        about = self.hosts, self.features.names, self.detectors, self.detection.threshold
        return Trace(
            *about, rows, slot, buffer.time, buffer.verdict, buffer.score, buffer.ceiling, buffer.detector_scores,
            buffer.value, buffer.expected, buffer.low, buffer.high,
        )  # fmt: skip

    def _run(
        self, buffer: ScoreBuffer, slots: Rows, start: Rows, stop: Rows, layout: Callable[[int], Layout]
    ) -> list[tuple[int, Finding]]:
        """Score a stretch of each host's rows in which nothing is trained."""
        stretches = (
            list(zip(slots.tolist(), map(slice, start, stop, strict=True), strict=True)) if self.extras.active else []
        )
        for own, rows in stretches:
            buffer.extra[rows] = self.extras.score(own, buffer.value[rows])
        at, findings = start.copy(), []
        while len(slots):
            self._step.run(self.model, self._work, buffer, slots, at, stop)
            news = self.reporter.with_news(slots)
            for own, row, last in zip(*(each[news].tolist() for each in (slots, at - 1, stop - 1)), strict=True):
                fault = self.extras.fault(own, last - row) if stretches else None
                findings += [
                    (row, each) for each in self.reporter.take(own, self.hosts[own], layout(row), buffer, row, fault)
                ]
            slots, at, stop = slots[news], at[news], stop[news]
        for own, rows in stretches:
            taught = np.where(buffer.frozen[rows], Verdict.WARMING, Verdict.NORMAL)
            self.extras.keep(own, buffer.value[rows][buffer.verdict[rows] <= taught])
        return findings


def _digest(config: Config, detection: Detection) -> str:
    """Of all that bears on how these hosts' samples are judged."""
    settings = detection.model_dump_json(exclude={"hosts"}) + config.model_dump_json(
        include={"timezone", "input", "detectors"}
    )
    return hashlib.blake2b(settings.encode(), digest_size=8).hexdigest()
