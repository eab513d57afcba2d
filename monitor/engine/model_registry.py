"""Which model group each host is on, and the sorting of samples to those model groups."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from monitor.config import Config
from monitor.engine.findings import Extremes, Finding
from monitor.engine.groups.naming import group_of
from monitor.engine.groups.rollup import UNTIL, Progress
from monitor.engine.localtime import local_time
from monitor.engine.model.arrays import ScoreBuffer
from monitor.engine.model_group import ModelGroup
from monitor.engine.results import Result, State
from monitor.samples import MAX_METRICS, Floats, Layout, Rows, Samples

GROUP_CELLS = 4096  # hosts times metrics on the largest model group

_Kind = tuple[tuple[str, ...], tuple[str, ...]]  # the metrics that its hosts send, and the patterns that they match


class Delivery(NamedTuple):
    """Samples, and what the scorer knows of each row."""

    samples: Samples
    shapes: list[tuple[str, ...]]  # the distinct tuples of metric names
    shape: Rows
    host: Rows
    interval: Floats
    muted: NDArray[np.bool_]
    frozen: NDArray[np.bool_]

    @classmethod
    def of(cls, samples: Samples, host: Rows, interval: Floats, *covered: NDArray[np.bool_]) -> Self:
        shapes: dict[tuple[str, ...], int] = {}
        shape = np.array([shapes.setdefault(each.metrics, len(shapes)) for each in samples.layouts], np.int64)
        return cls(samples, list(shapes), shape[samples.layout], host, interval, *covered)


class ModelRegistry:
    """Hosts go by their numbers in the host registry."""

    def __init__(
        self,
        config: Config,
        accepted: Callable[[str], Extremes],
        patterns_of: Callable[[str], tuple[str, ...]],
        rolled_up: bool = False,
    ) -> None:
        """`accepted` gives what an operator has marked as normal on a host, which a new model starts with."""
        self._config, self._accepted, self._patterns_of, self._rolled_up = config, accepted, patterns_of, rolled_up
        self.groups: dict[int, ModelGroup] = {}
        self._kinds: defaultdict[_Kind, list[int]] = defaultdict(list)
        self._made = 0
        self._group, self._slot = np.zeros((2, 0), np.int64)  # by host; model group 0 is none

    def find(self, host: int) -> tuple[ModelGroup, int] | None:
        if host < len(self._group) and self._group[host]:
            return self.groups[int(self._group[host])], int(self._slot[host])
        return None

    def place(self, host: int, name: str, inputs: tuple[str, ...], time: float, state: State | None) -> list[str]:
        """Returns what had to be reset of `state`."""
        self._reach(host)
        kind = (inputs, self._patterns_of(name))
        alike = self._kinds[kind]
        number = next((number for number in alike if self.groups[number].free), 0)
        if not number:
            # Model groups are never resized, so nothing is copied; an odd host costs only a small one.
            number = self._made = self._made + 1
            slots = min(2 * 16 ** min(len(alike), 3), GROUP_CELLS // max(len(inputs), 4))
            self.groups[number] = ModelGroup(self._config, *kind, slots, self._rolled_up)
            alike.append(number)
        self._group[host] = number
        self._slot[host], reset = self.groups[number].admit(name, time, state)
        if not state:
            self.groups[number].reporter.accept(int(self._slot[host]), self._accepted(name))
        return reset

    def remove(self, host: int) -> None:
        if found := self.find(host):
            group, slot = found
            number, self._group[host] = int(self._group[host]), 0
            kind = (group.features.inputs, group.patterns)
            group.release(slot)
            if len(group.free) == len(group.hosts):
                del self.groups[number]
                self._kinds[kind].remove(number)
                if not self._kinds[kind]:
                    del self._kinds[kind]

    def score(self, delivery: Delivery, rows: Rows, result: Result) -> list[Finding]:
        """Returns the findings in order. A host that sends a new metric moves to another group, at exactly that row."""
        self._reach(int(delivery.host.max(initial=0)))
        findings: list[tuple[int, Finding]] = []
        while len(rows):
            groups, slots = self._group[delivery.host[rows]], self._slot[delivery.host[rows]]
            order = np.argsort(groups * GROUP_CELLS + slots, kind="stable")
            starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
            later = [
                self._score_group(self.groups.get(int(number)), delivery, own, result, findings)
                for number, own in zip(groups[order[starts]], np.split(rows[order], starts[1:]), strict=True)
            ]
            rows = np.sort(np.concatenate(later))
            for row in rows[np.unique(delivery.host[rows], return_index=True)[1]].tolist():
                self._widen(delivery, row)
        return [finding for _, finding in sorted(findings, key=lambda pair: pair[0])]

    def _score_group(
        self,
        group: ModelGroup | None,
        delivery: Delivery,
        rows: Rows,
        result: Result,
        findings: list[tuple[int, Finding]],
    ) -> Rows:
        """Returns the rows that must wait for their host to move."""
        if group is None:
            return rows
        inputs, novel = _gather(delivery, rows, group.features.inputs)
        samples, slot, time, later = (
            delivery.samples,
            self._slot[delivery.host[rows]],
            delivery.samples.time[rows],
            rows[:0],
        )
        if novel.any():
            moving = rows[novel & group.has_room(slot, time)]
            first = np.full(len(self._group), len(delivery.host))
            np.minimum.at(first, delivery.host[moving], moving)
            now = rows < first[delivery.host[rows]]
            rows, later, inputs, slot, time = rows[now], rows[~now], inputs[now], slot[now], time[now]
            if refused := int(novel[now].sum()):
                result.dropped["too_many_metrics"] += refused
        group.note_seen(slot, time, inputs)
        if len(rows) and group.features.names:
            buffer, news = group.score(
                slot,
                time,
                local_time(time, self._config.timezone),
                delivery.interval[rows],
                delivery.muted[rows],
                delivery.frozen[rows],
                inputs,
                lambda row: self._for_events(samples.layouts[samples.layout[rows[row]]]),
            )
            findings += [(int(rows[row]), finding) for row, finding in news]
            result.traces.append(group.trace(rows, slot, buffer))
            if not self._rolled_up:
                self._roll_up(group, slot, buffer, samples.layouts, samples.layout[rows], result)
        return later

    def _roll_up(
        self,
        group: ModelGroup,
        slot: Rows,
        buffer: ScoreBuffer,
        layouts: Sequence[Layout],
        layout: Rows,
        result: Result,
    ) -> None:
        """Only the rollups of hosts that have a group are kept."""
        rows, values = group.roll_up(slot, buffer)
        rollups, metrics = (
            Samples(layouts, layout[rows], buffer.time[rows], values).take(slice(None)),
            group.features.names,
        )
        wanted = np.array(
            [bool(group_of(each.host, each.tags, self._config.input.group_by)) for each in rollups.layouts]
        )
        if wanted.any():
            own = [Layout(each.host, (UNTIL, *metrics), tuple(each.tags.items())) for each in rollups.layouts]
            rollups = replace(rollups, layouts=own)
            result.progress = Progress([*result.progress.rollups, rollups.take(wanted[rollups.layout])])

    def _for_events(self, layout: Layout) -> Layout:
        """Without the labels that were read only to find its group."""
        hidden = set(self._config.input.group_by) - set(self._config.input.labels)
        return layout._replace(labels=tuple(pair for pair in layout.labels if pair[0] not in hidden))

    def _widen(self, delivery: Delivery, row: int) -> None:
        samples, host = delivery.samples, int(delivery.host[row])
        name, metrics, _ = samples.layouts[samples.layout[row]]
        new = {metric for metric, value in zip(metrics, samples.values[row], strict=False) if np.isfinite(value)}
        kept, state, time = set[str](), None, float(samples.time[row])
        if found := self.find(host):
            group, slot = found
            kept = group.current(slot, time)
            if len(kept) == MAX_METRICS:  # what looked stale has come again since
                return
            state = group.save(slot)
            self.remove(host)
        self.place(host, name, tuple(sorted([*kept, *sorted(new - kept)][:MAX_METRICS])), time, state)

    def _reach(self, host: int) -> None:
        if host >= len(self._group):
            self._group, self._slot = (np.pad(column, (0, host + 16)) for column in (self._group, self._slot))


def _gather(delivery: Delivery, rows: Rows, inputs: tuple[str, ...]) -> tuple[Floats, NDArray[np.bool_]]:
    """The rows' values in the order of `inputs`, and which rows also have a value for some other metric."""
    values, novel = np.full((len(rows), len(inputs)), np.nan), np.zeros(len(rows), np.bool_)
    column = {name: index for index, name in enumerate(inputs)}
    shape = delivery.shape[rows]
    present = np.flatnonzero(np.bincount(shape)).tolist()
    for number in present:
        own = np.flatnonzero(shape == number) if len(present) > 1 else slice(None)
        metrics, given = delivery.shapes[number], delivery.samples.values[rows[own]]
        source = np.full(len(inputs), -1)
        known = [index for index, name in enumerate(metrics) if name in column]
        source[[column[metrics[index]] for index in known]] = known
        if known:
            values[own] = (
                np.where(source < 0, np.nan, given[:, source]) if len(known) < len(inputs) else given[:, source]
            )
        if len(known) < len(metrics):
            novel[own] = np.isfinite(np.delete(given[:, : len(metrics)], known, axis=1)).any(axis=1)
    return values, novel
