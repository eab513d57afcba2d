"""The operator's rules, and what they come to for each host. Every scorer of a group is given all of them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile
from typing import NamedTuple

from monitor.commands import Accept, Freeze, Maintenance, Missed, Retire, Rule
from monitor.engine import selector
from monitor.engine.findings import Extremes

MAX_FEEDBACK = 10_000  # past this, the oldest that is only a label is dropped
KEEP_ENDED = 86400.0  # a window stays this long after its end, for samples that come late
MOST_COVERS = 100_000

Effects = dict[str, Extremes]  # of the rules that acted on a host when they were given, by id


class Cover(NamedTuple):
    """What the windows and freezes say of one host."""

    windows: tuple[Maintenance, ...] = ()
    freezes: tuple[Freeze, ...] = ()  # the last one decides

    @property
    def frozen(self) -> bool:
        return bool(self.freezes) and self.freezes[-1].frozen


class Rules:
    """Windows and freezes cover whichever hosts they match. An accept or a retirement stays with those it found."""

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}  # in the order given
        self._effects: dict[str, Effects] = {}
        self._covers: dict[tuple[str, tuple[tuple[str, str], ...]], Cover] = {}
        self.standing: list[Maintenance | Freeze] = []

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules.values())

    def get(self, rule: str) -> Rule | None:
        return self._rules.get(rule)

    def add(self, *rules: Rule) -> None:
        for rule in rules:
            self._rules.pop(rule.id, None)
            self._rules[rule.id] = rule
        self._index()

    def remove(self, *rules: Rule) -> None:
        for rule in rules:
            del self._rules[rule.id]
        self._index()

    def ended_by(self, command: Maintenance | Freeze) -> list[Rule]:
        """An empty window ends those of the same hosts, and a freeze or its reverse replaces those that it includes."""
        if isinstance(command, Freeze):
            return [each for each in self if isinstance(each, Freeze) and selector.includes(command.hosts, each.hosts)]
        same = set(selector.parse(command.hosts)) if command.end <= command.start else None
        return [each for each in self if isinstance(each, Maintenance) and set(selector.parse(each.hosts)) == same]

    def prune(self, now: float) -> None:
        """Drop what can no longer matter."""
        acting = {rule for effects in self._effects.values() for rule in effects}
        freezes = [each for each in self if isinstance(each, Freeze)]
        self.remove(
            *freezes[: len(freezes) - len(list(dropwhile(lambda each: not each.frozen, freezes)))],
            *(e for e in self if isinstance(e, Maintenance) and e.end <= max(e.start, now - KEEP_ENDED)),
            *(each for each in self if isinstance(each, Retire) and each.id not in acting),
            *[each for each in self if isinstance(each, Accept | Missed) and each.id not in acting][:-MAX_FEEDBACK],
        )

    def cover(self, name: str, labels: Mapping[str, str]) -> Cover:
        if not self.standing:
            return Cover()
        if (cover := self._covers.get(key := (name, tuple(labels.items())))) is None:
            if len(self._covers) >= MOST_COVERS:
                self._covers.clear()
            own = [each for each in self.standing if selector.matches(each.hosts, name, labels)]
            freezes = dropwhile(lambda each: not each.frozen, (each for each in own if isinstance(each, Freeze)))
            cover = Cover(tuple(each for each in own if isinstance(each, Maintenance)), tuple(freezes))
            self._covers[key] = cover
        return cover

    def effects(self, host: str) -> Effects:
        return self._effects.get(host, {})

    def set_effects(self, host: str, effects: Effects) -> None:
        if effects:
            self._effects[host] = effects
        else:
            self._effects.pop(host, None)

    def drop_effects(self, host: str, kind: type[Rule]) -> None:
        own = self.effects(host).items()
        self.set_effects(host, {rule: each for rule, each in own if not isinstance(self.get(rule), kind)})

    def hosts_of(self, rule: Rule) -> list[str]:
        """Those that an accept or a retirement still acts on."""
        return [host for host, effects in self._effects.items() if rule.id in effects]

    def accepted(self, host: str) -> Extremes:
        return widest(*self.effects(host).values())

    def _index(self) -> None:
        self.standing = [each for each in self if isinstance(each, Maintenance | Freeze)]
        self._covers.clear()


def window_for_all(rules: Iterable[Rule]) -> Maintenance | None:
    """The first stretch in which every host is in maintenance, so that a dead feed is expected."""
    windows = (each for each in rules if isinstance(each, Maintenance) and selector.includes(each.hosts, "*"))
    first = None
    for window in sorted(windows, key=lambda each: each.start):
        if not first or window.start <= first.end < window.end:
            first = Maintenance("*", (first or window).start, window.end)
    return first


def widest(*parts: Extremes) -> Extremes:
    merged: Extremes = {}
    for part in parts:
        for name, (low, high) in part.items():
            before = merged.get(name, (low, high))
            merged[name] = min(low, before[0]), max(high, before[1])
    return merged
