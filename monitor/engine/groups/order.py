"""Puts the partitions' rollups and events back in the order of the stream, so that live equals replay."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from monitor.engine.groups.arrays import READING
from monitor.engine.model.arrays import Records
from monitor.events import Event

MAX_READINGS = 10_000_000  # 320 MB. Past this, the partitions that are behind are no longer awaited.


class ReorderBuffer:
    """Whatever is dated before every partition's watermark is complete, and can be taken."""

    def __init__(self, partitions: int) -> None:
        self._watermarks = [0.0] * partitions
        self._stalled: set[int] = set()
        self._events: list[tuple[float, Event]] = []
        self._hosts: Counter[str | None] = Counter()
        self._readings = [np.zeros(0, READING)]

    @property
    def watermark(self) -> float:
        awaited = (each for number, each in enumerate(self._watermarks) if number not in self._stalled)
        mark = min(awaited, default=max(self.newest, self._events[-1][0] + 1 if self._events else 0.0))
        if sum(map(len, self._readings)) > MAX_READINGS:
            mark = max(mark, float(np.median(np.concatenate([each["time"] for each in self._readings]))))
        return mark

    @property
    def newest(self) -> float:
        return max(self._watermarks)

    @property
    def next_event(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def holding_up(self, period: float) -> dict[int, float]:
        """The watermarks of the partitions for which an event, or a tick of this period, is waiting."""
        wanted = max(self.newest // period * period, math.nextafter(self.next_event, math.inf) if self._events else 0)
        marks = enumerate(self._watermarks)
        return {number: mark for number, mark in marks if mark < wanted and number not in self._stalled}

    def mark(self, partition: int, watermark: float) -> None:
        if watermark != self._watermarks[partition]:
            self._stalled.discard(partition)
        self._watermarks[partition] = watermark

    def skip(self, partition: int) -> None:
        """Until its watermark moves."""
        self._stalled.add(partition)

    def holds(self, host: str | None) -> bool:
        return host in self._hosts

    def add_event(self, event: Event, time: float) -> None:
        """Never before an earlier one of its host."""
        if self.holds(event.host):
            time = max(time, next(at for at, each in reversed(self._events) if each.host == event.host))
        bisect.insort(self._events, (time, event), key=itemgetter(0))
        self._hosts[event.host] += 1

    def take_events(self) -> list[Event]:
        """Those of the earliest time, in order of their hosts."""
        count = bisect.bisect_right(self._events, self.next_event, key=itemgetter(0))
        taken = sorted((event for _, event in self._events[:count]), key=lambda event: event.host or "")
        del self._events[:count]
        for event in taken:
            self._hosts[event.host] -= 1
            if not self._hosts[event.host]:
                del self._hosts[event.host]
        return taken

    def add_readings(self, readings: Records) -> None:
        self._readings.append(readings)

    def take_readings(self, limit: float) -> Records:
        """Those before `limit`, in time order."""
        taken = np.concatenate([np.zeros(0, READING), *self._split(limit)], dtype=READING)
        return taken[np.argsort(taken["time"], kind="stable")]

    def save(self) -> tuple[dict[str, Any], Records]:
        facts = {"watermarks": self._watermarks, "stalled": sorted(self._stalled), "events": self._events}
        return msgspec.to_builtins(facts), np.concatenate([np.zeros(0, READING), *self._readings], dtype=READING)

    def load(self, facts: dict[str, Any], readings: Records) -> None:
        """With another number of partitions, each starts where the slowest was."""
        if len(facts["watermarks"]) == len(self._watermarks):
            self._watermarks, self._stalled = facts["watermarks"], set(facts["stalled"])
        else:
            self._watermarks = [min(facts["watermarks"])] * len(self._watermarks)
        self._events = msgspec.convert(facts["events"], list[tuple[float, Event]])
        self._hosts, self._readings = Counter(event.host for _, event in self._events), [readings]

    def _split(self, limit: float) -> Iterator[Records]:
        parts, self._readings = self._readings, []
        for part in parts:
            early = part["time"] < limit
            yield part[early]
            if not early.all():
                self._readings.append(part[~early] if early.any() else part)
