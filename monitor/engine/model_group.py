"""The models of hosts that have the same metrics and settings, kept side by side and scored in one call."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.engine.counters import COUNTER
from monitor.engine.extras import Extras
from monitor.engine.features import Features
from monitor.engine.incidents.tracker import IncidentTracker
from monitor.engine.model import serialisation, step, training, tuning
from monitor.engine.model import state as model_state
from monitor.engine.model.state import DAY, ScoreBuffer
from monitor.engine.results import State, Trace, Verdict
from monitor.events import Event
from monitor.samples import Floats, Rows

STALE = 7 * DAY  # a metric that has been missing for so long gives up its place when a new one comes


class ModelGroup:
    def __init__(self, config: Config, inputs: tuple[str, ...], patterns: tuple[str, ...], slots: int) -> None:
        self.detection = config.detection.under(patterns)
        self.features = Features(inputs, self.detection)
        self.extras = Extras(config, self.features.names)
        own = model_state.TEXTBOOK_BUILT_IN if self.detection.preset == "textbook" else model_state.BUILT_IN
        self.detectors = model_state.DETECTORS[:own] + self.extras.names
        settings, width = model_state.settings_of(self.detection, tuning.TUNING), len(self.features.names)
        self.model = model_state.allocate(slots, width, len(self.detectors), config.detectors, settings[0])
        self._work = model_state.workspace_for(settings, self.features.rules, self.extras.calibrated, self.model)
        self._legend = serialisation.Legend(
            list(self.features.names), self.features.meanings, list(self.detectors), self.detection.preset
        )
        self.counters = np.zeros((slots, len(self.features.counters)), COUNTER)
        self.incidents = IncidentTracker(self.features, self.model)
        self.hosts = [""] * slots
        self.free = list(reversed(range(slots)))

    def admit(self, host: str, state: State | None = None) -> tuple[int, list[str]]:
        """Returns the host's slot, and what had to be reset of `state`."""
        slot = self.free.pop()
        self.hosts = [*self.hosts[:slot], host, *self.hosts[slot + 1 :]]  # a new list, since traces hold the old
        serialisation.clear(self.model, slot)
        if not state:
            return slot, []
        saved = serialisation.Legend(*state.facts["legend"])
        reset = serialisation.load(self.model, self._work, slot, self._legend, saved, state.arrays)
        for name, counter in zip(state.facts["counters"], state.arrays["counters"], strict=True):
            if name in self.features.counters:
                self.counters[slot, self.features.counters.index(name)] = counter
        self.incidents.load(slot, state.facts)
        return slot, reset + self.extras.load(slot, state.arrays)

    def release(self, slot: int) -> None:
        self.counters[slot] = 0
        self.incidents.clear(slot)
        self.extras.clear(slot)
        self.free.append(slot)

    def save(self, slot: int) -> State:
        features = self.features
        facts = {"inputs": list(features.inputs), "legend": list(self._legend), "counters": list(features.counters)}
        arrays = (
            serialisation.save(self.model, slot) | self.extras.save(slot) | {"counters": self.counters[slot].copy()}
        )
        return State(self.hosts[slot], facts | self.incidents.save(slot), arrays)

    def stale(self, slot: int, time: float) -> set[str]:
        metrics = self.model.metrics[slot]
        gone = (metrics["seen"] > 0) & (metrics["last_time"] < time - STALE) & (metrics["lanes"] == 0)
        return {name for name, is_gone in zip(self.features.names, gone, strict=True) if is_gone}

    def score(
        self,
        slot: Rows,
        time: Floats,
        local: Floats,
        interval: Floats,
        muted: NDArray[np.bool_],
        inputs: Floats,
        labels: Callable[[int], dict[str, str]],
    ) -> tuple[ScoreBuffer, list[tuple[int, Event]]]:
        """Rows come in order of slot and time. Each event is returned with the row that decided it."""
        value, count = self.features.compute(self.counters, slot, time, inputs), len(time)
        buffer = ScoreBuffer(
            time, local, interval, muted, value, np.empty((count, len(self.extras.names))), np.empty(count, np.int8),
            np.empty(count), np.empty((count, len(self.detectors))), *np.empty((4, *value.shape)),
        )  # fmt: skip
        at = np.flatnonzero(np.diff(slot, prepend=-1))
        slots, end, events = slot[at], np.append(at[1:], count), []
        while len(slots):
            lesson = at + training.rows_to_go(self.model, slots)
            stop = np.minimum(lesson, end)
            events += self._run(buffer, slots, at, stop, labels)
            if len(due := slots[stop == lesson]):
                due = due[~self.model.hosts["frozen"][due]]
                training.train(self.model, self._work, due)
                for own in due.tolist() if self.extras.active else ():
                    self.extras.learn(own)
            slots, at, end = (column[stop < end] for column in (slots, stop, end))
        return buffer, events

    def trace(self, rows: Rows, slot: Rows, buffer: ScoreBuffer) -> Trace:
        about = self.hosts, self.features.names, self.detectors, self.detection.threshold
        return Trace(
            *about, rows, slot, buffer.time, buffer.verdict, buffer.score, buffer.detector_scores,
            buffer.value, buffer.expected, buffer.low, buffer.high,
        )  # fmt: skip

    def _run(
        self, buffer: ScoreBuffer, slots: Rows, start: Rows, stop: Rows, labels: Callable[[int], dict[str, str]]
    ) -> list[tuple[int, Event]]:
        """Score a stretch of each host's rows in which nothing is trained."""
        stretches = (
            list(zip(slots.tolist(), map(slice, start, stop, strict=True), strict=True)) if self.extras.active else []
        )
        for own, rows in stretches:
            buffer.extra[rows] = self.extras.score(own, buffer.value[rows])
        at, events = start.copy(), []
        while len(slots):
            step.run(self.model, self._work, buffer, slots, at, stop)
            news = np.flatnonzero(self.model.incidents["notice"][slots].any(axis=1))
            for own, row, last in zip(*(each[news].tolist() for each in (slots, at - 1, stop - 1)), strict=True):
                fault = self.extras.fault(own, last - row) if stretches else None
                events += [
                    (row, e) for e in self.incidents.report(own, self.hosts[own], labels(row), buffer, row, fault)
                ]
            slots, at, stop = slots[news], at[news], stop[news]
        for own, rows in stretches:
            if not self.model.hosts["frozen"][own]:
                self.extras.keep(own, buffer.value[rows][buffer.verdict[rows] <= Verdict.NORMAL])
        return events
