"""A group is a host too: its members' medians go through the same model, so it has habits and checks."""

from collections.abc import Callable, Iterator

import numpy as np

from monitor.config import Config
from monitor.config.detectors import Detectors
from monitor.engine.findings import Extremes, Finding
from monitor.engine.groups.members import Group, Members
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.model.reporter import Reporter
from monitor.engine.model_registry import Delivery, ModelRegistry
from monitor.engine.results import Result, State, Trace
from monitor.samples import Floats, Layout, Samples


class TypicalMembers:
    def __init__(
        self, config: Config, members: Members, accepted: Callable[[str], Extremes], record: Callable[[Trace], object]
    ) -> None:
        built_in = Detectors(lof=config.detectors.lof, autoencoder=config.detectors.autoencoder)
        self._members, self._record = members, record
        self._models = ModelRegistry(
            config.model_copy(update={"detectors": built_in}), accepted, members.patterns_of, True
        )

    def score(self, times: Floats, medians: Floats) -> list[Finding]:
        """`medians` is ticks by columns. Leaves each column's usual range as of the last tick that has one."""
        columns = self._members.state.columns
        numbers = set(columns["group"][~np.isnan(medians).all(axis=0)].tolist())
        if not (groups := [group for group in self._members.groups.values() if group.number in numbers]):
            return []
        own = np.full((len(groups), max(len(group.columns) for group in groups)), -1)
        for places, group in zip(own, groups, strict=True):
            places[: len(group.columns)] = list(group.columns.values())
        values = np.where(own < 0, np.nan, medians[:, own])
        tick, layout = np.nonzero(~np.isnan(values).all(axis=2))
        layouts = [Layout(group.name, tuple(group.columns)) for group in groups]
        samples = Samples(layouts, layout, times[tick], values[tick, layout])
        host, never = np.array([group.number for group in groups])[layout], np.zeros(len(tick), np.bool_)
        result = Result()
        delivery = Delivery.of(samples, host, np.full(len(tick), PERIOD), never, never)
        findings = self._models.score(delivery, np.arange(len(tick)), result)
        for trace in result.traces:
            self._record(trace)
            for row in np.flatnonzero(np.diff(trace.host, append=-1)).tolist():
                named = self._members.groups[trace.hosts[trace.host[row]]].columns
                own = np.array([named[metric] for metric in trace.metrics])
                columns["expected"][own] = np.nan if np.isnan(trace.score[row]) else trace.expected[row]
                columns["low"][own], columns["high"][own] = trace.low[row], trace.high[row]
        return findings

    def forget(self, group: Group, finding: Finding) -> Extremes:
        found = self._reporter(group)
        return found[0].forget(found[1], finding) if found else {}

    def accept(self, group: Group, extremes: Extremes) -> None:
        if found := self._reporter(group):
            found[0].accept(found[1], extremes)

    def remove(self, group: Group) -> None:
        self._models.remove(group.number)

    def save(self) -> Iterator[State]:
        for group in self._members.groups.values():
            if found := self._models.find(group.number):
                yield found[0].save(found[1])

    def load(self, name: str, state: State, time: float) -> None:
        self._models.place(self._members.groups[name].number, name, tuple(state.facts["inputs"]), time, state)

    def _reporter(self, group: Group) -> tuple[Reporter, int] | None:
        found = self._models.find(group.number)
        return found and (found[0].reporter, found[1])
