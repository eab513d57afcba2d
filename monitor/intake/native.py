"""Native samples: a flat JSON object for each, whose numeric fields are its metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.config.input import Input
from monitor.intake import times
from monitor.intake.documents import Document, documents, number, text
from monitor.intake.rows import Memo, Names, Table, join, table
from monitor.samples import MAX_NAME_LENGTH, OF, Floats, Layout, Samples, part_labels

_TIME_KEYS = ("timestamp", "@timestamp", "time", "ts")
_HOST_KEYS = ("host", "hostname")


class Shape(NamedTuple):
    """What each key of an object stands for."""

    time: str | None
    host: str | None
    truth: str | None
    fields: tuple[str, ...]
    parts: tuple[str, ...]  # the fields that are labels where they hold text: they name a group or another's part


def shape(keys: Sequence[str], settings: Input) -> Shape:
    spelt = {key.lower(): key for key in keys}
    time, host, truth = (
        next((spelt[key] for key in choices if key in spelt), None) for choices in (_TIME_KEYS, _HOST_KEYS, ["label"])
    )
    taken = {"", time, host, truth, *settings.labels}
    fields = tuple(key for key in keys if key not in taken)
    return Shape(
        time, host, truth, fields, (*part_labels(fields), *(key for key in fields if key in settings.group_by))
    )


def left_out(record: bytes, settings: Input) -> list[str]:
    """The fields that are no metrics because they hold no number."""
    samples = ((each, shape(list(each), settings)) for _, each in documents([record]))
    return [
        key for each, known in samples for key in known.fields if number(each[key]) is None and key not in known.parts
    ]


class Native:
    def __init__(
        self, names: Names, settings: Input, zone: tzinfo, host: str, is_native: Callable[[Sequence[str]], bool]
    ) -> None:
        self._names, self._settings, self._zone, self._host = names, settings, zone, host
        self._shapes: Memo[tuple[str, ...], Shape | None] = Memo(
            lambda keys: shape(keys, settings) if is_native(keys) else None, names
        )
        self._heads: Memo[tuple[tuple[str, ...], tuple[str, ...]], Memo[Any, bytes]] = Memo(self._heads_for, names)

    def __call__(self, records: Sequence[bytes]) -> Table:
        # Objects are taken apart at once: keeping thousands of them would cost more than parsing them.
        groups: dict[tuple[str, ...], tuple[list[int], list[int], list[Any]]] = defaultdict(lambda: ([], [], []))
        for count, (place, document) in enumerate(documents(records)):
            counts, places, cells = groups[tuple(document)]
            counts.append(count)
            places.append(place)
            cells += document.values()
        rows = join(self._alike(keys, places, cells) for keys, (_, places, cells) in groups.items())
        if len(groups) == 1:
            return rows
        return rows.take(np.argsort(np.concatenate([counts for counts, _, _ in groups.values()])))

    def _alike(self, keys: tuple[str, ...], places: list[int], cells: list[Any]) -> Table:
        """Objects with the same keys, a column at a time. `cells` holds their values, one object after another."""
        if (known := self._shapes[keys]) is None:
            raise ValueError("not a native sample")

        first: dict[str | None, int] = {key: cell for cell, key in enumerate(keys)}

        def column(key: str | None) -> list[Any]:
            return cells[first[key] :: len(keys)] if key in first else [None] * len(places)

        values = np.empty((len(known.fields), len(places)))
        numeric = np.ones(values.shape, bool)
        parts = {}
        for place, field in enumerate(known.fields):
            given = column(field)
            if field not in known.parts:
                values[place], numeric[place] = _numbers(given)
                continue
            parts[field] = [each[:MAX_NAME_LENGTH] if type(each) is str else "" for each in given]
            values[place] = _numbers([None if type(each) is str else each for each in given])[0]
            numeric[place] = np.isfinite(values[place])
        values[np.isinf(values)] = np.nan

        owners = column(known.host)
        if set(map(type, owners)) != {str}:
            owners = list(map(text, owners))
        nested = list(zip(column("labels"), column("tags"), strict=True)) if {"labels", "tags"} & {*keys} else []
        among = {key for places in nested for place in places if type(place) is dict for key in place}
        named = [tag for tag in self._settings.tags if tag not in parts and (tag in keys or tag in among)]
        if labels := (*named, *parts):
            tags = (
                map(text, column(label)) if label in keys else [_tag(each, label) for each in nested] for label in named
            )
            owners = list(zip(owners, *tags, *parts.values(), strict=True))

        if (numeric == numeric[:, :1]).all():
            heads: Any = map(self._heads[_chosen(known.fields, numeric[:, 0]), labels].__getitem__, owners)
            values = values[numeric[:, 0]]
        else:  # a field holds text in some of them
            kinds = (self._heads[_chosen(known.fields, row), labels] for row in numeric.T)
            heads = [kind[owner] for kind, owner in zip(kinds, owners, strict=True)]
            values = np.take_along_axis(values, np.argsort(~numeric, axis=0, kind="stable"), axis=0)
        rows = table(heads, places, times.parse_all(column(known.time), self._zone), values.T)
        if known.truth is not None:
            label = _numbers([int(each) if type(each) is bool else each for each in column(known.truth)])[0]
            rows["truth"] = np.sign(np.abs(label))
        return rows

    def _heads_for(self, key: tuple[tuple[str, ...], tuple[str, ...]]) -> Memo[Any, bytes]:
        metrics, names = key

        def head(owner: Any) -> bytes:
            host, *tags = owner if names else (owner,)
            labels = tuple(pair for pair in zip(names, tags, strict=True) if pair[1])
            return self._names.head(Layout(host or self._host, metrics, labels))

        return Memo(head, self._names, lasting=False)


def _numbers(column: list[Any]) -> tuple[Floats, Any]:
    """The values, and which of them are numbers, though perhaps missing ones."""
    if set(map(type, column)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(column, np.float64), True
    read = list(map(number, column))
    return np.array(read, np.float64), [each is not None for each in read]


def _chosen(fields: tuple[str, ...], wanted: Any) -> tuple[str, ...]:
    return tuple(field for field, chosen in zip(fields, wanted.tolist(), strict=True) if chosen)


def _tag(places: tuple[Any, Any], label: str) -> str:
    return next((text(place[label]) for place in places if type(place) is dict and label in place), "")


def encode(samples: Samples) -> Iterator[bytes]:
    """One object for each row, which reads back as that row. A missing value is null."""
    truth = np.full(len(samples), np.nan) if samples.truth is None else samples.truth
    columns = (samples.layout, samples.time, samples.values, truth)
    texts = [
        {metric + OF: part for metric, part in each.parts.items()} | ({"labels": each.tags} if each.tags else {})
        for each in samples.layouts
    ]
    for index, time, values, label in zip(*(each.tolist() for each in columns), strict=True):
        host, metrics, _ = samples.layouts[index]
        own = {"timestamp": datetime.fromtimestamp(time, UTC), "host": host}
        sample: Document = {**own, **dict(zip(metrics, values, strict=False)), **own, **texts[index]}
        if label == label:
            sample["label"] = int(label)
        yield msgspec.json.encode(sample)
