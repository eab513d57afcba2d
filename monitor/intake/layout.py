"""JSON objects whose parts a mapping names by their dotted paths: Metricbeat's events, and users' own layouts."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import Any, TypedDict

import msgspec

from monitor.intake.documents import Document, documents, number, text
from monitor.intake.mapping import Agent, Plan
from monitor.intake.rows import COUNTER, GAUGE, Memo, Names

_Tree = dict[str, tuple[str | None, "_Tree"]]  # for each key, the path that ends there and the keys below it
_Fits = Callable[[tuple[str, ...]], bool]


def _plant(tree: _Tree, keys: list[str], path: str) -> None:
    """A dot may stand between two keys or inside one, so the rest of the path is also tried as a single key."""
    whole = ".".join(keys)
    tree[whole] = (path, tree.get(whole, (None, {}))[1])
    if len(keys) > 1:
        _plant(tree.setdefault(keys[0], (None, {}))[1], keys[1:], path)


def _pruned(tree: _Tree, more: dict[str, Any]) -> Any:
    """A type that has the parser skip the keys that are not in the tree."""
    others = str | int | float | bool | list[Any] | None
    keys = {key: _pruned(below, {}) | others if below else Any for key, (_, below) in tree.items()}
    return TypedDict("Pruned", more | keys, total=False)  # type: ignore[operator]


def _gather(document: Document, tree: _Tree, found: Document) -> Document:
    for key in document:
        if key in tree:
            path, below = tree[key]
            if type(value := document[key]) is dict:
                _gather(value, below, found)
            elif path is not None:
                found[path] = value
    return found


def _paths(document: Document) -> Iterator[str]:
    for key, value in document.items():
        if type(value) is dict:
            yield from (f"{key}.{rest}" for rest in _paths(value))
        elif type(value) in (int, float):
            yield key


class JsonLayout(Agent):
    def __init__(self, name: str, plan: Plan, names: Names, zone: tzinfo, telltales: set[str], fits: _Fits) -> None:
        """`fits` says whether an object is in this layout, by those of its keys that are `telltales`."""
        super().__init__(name, plan, names, zone)
        mapping = self.mapping
        selectors = filter(
            None, (x for each in mapping.series.values() for x in (*each.where, *each.unless, each.each))
        )
        self._labels = tuple(dict.fromkeys((*mapping.host, *mapping.tags, *self._plan.labels, *selectors)))
        self._tree: _Tree = {}
        for path in (*self.wanted, *self._labels, mapping.time or ""):
            _plant(self._tree, path.split("."), path)
        self._shapes: Memo[tuple[str, ...], tuple[str, ...]] = Memo(self._labels_among, self.names)
        self._known: Memo[tuple[tuple[str, ...], ...], list[tuple[str, bytes]]] = Memo(self._look_up, self.names)
        self._fitting = Memo(fits, names)
        root = _pruned(self._tree, dict.fromkeys(telltales, msgspec.Raw))
        self._decode = msgspec.json.Decoder(root | list[root]).decode  # type: ignore[valid-type]

    def _labels_among(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(label for label in self._labels if label in paths)

    def _look_up(self, key: tuple[tuple[str, ...], ...]) -> list[tuple[str, bytes]]:
        paths, values = key
        labels = {label: value for label, value in zip(self._shapes[paths], values, strict=True) if value}
        kinds = {name: COUNTER if name.endswith("_total") else GAUGE for name in paths}
        return [(name, head) for name, kind in kinds.items() for head in self.heads(name, labels, kind)]

    def points(self, records: Sequence[bytes]) -> list[Any]:
        flat: list[Any] = []
        time = self.mapping.time or ""
        for place, document in documents(records, self._decode):
            if not self._fitting[tuple(document)]:
                raise ValueError("not this layout")
            found = _gather(document, self._tree, {})
            paths = tuple(found)
            for name, head in self._known[paths, tuple(map(text, map(found.get, self._shapes[paths])))]:
                value = found[name]
                flat += place, head, found.get(time), value if type(value) is float else number(value)
        return flat

    def describe(self, record: bytes) -> list[str]:
        return [path for _, document in documents([record]) for path in _paths(document) if path != self.mapping.time]
