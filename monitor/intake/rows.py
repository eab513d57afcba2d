"""The table that records are decoded into. A row is a whole sample, or a point: one value of one agent's series.

It is a single array of records, so that rows move with one copy. Names stand in it as digests, which need no registry
and are the same in every process.
"""

import hashlib
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.samples import MAX_METRICS, MAX_NAME_LENGTH, Floats, Layout, Samples

Table = NDArray[np.void]

_HEAD = [
    ("host", "i8"),  # a digest of its name
    ("layout", "i8"),  # a digest of the Layout
    ("rank", "i8"),  # a point's series, SAMPLE, or a fault
    ("kind", "i2"),  # of a point
]
_FIELDS = [
    *_HEAD,
    ("partition", "i2"),
    ("truth", "f4"),  # a sample's label
    ("offset", "i8"),  # of its record; until that is known, the record's place in its batch
    ("time", "f8"),
    ("due", "f8"),  # when it arrived, on the stream's clock
    ("seen", "f8"),  # the same on the wall clock, once the backlog is read
    ("needed_until", "f8"),  # on the stream's clock: how long later samples may depend on a closed point
]
_pack = struct.Struct("=3qh").pack

GAUGE, COUNTER, DELTA, RATE_OR_COUNTER = range(4)

SAMPLE, BAD_TIME, NO_HOST, LONG_NAME, NO_METRICS, MANY_METRICS = range(-1, -7, -1)
FAULTS = {
    BAD_TIME: ("bad_time", "it needs a `timestamp`, in RFC 3339 or Unix time, between 1970 and 2200"),
    NO_HOST: ("no_host", "it does not say which host it is about"),
    LONG_NAME: ("long_name", f"a host, metric or label name is longer than {MAX_NAME_LENGTH} characters"),
    NO_METRICS: ("no_metrics", "it has no numeric field at its top level; describe other layouts in input.mappings"),
    MANY_METRICS: ("many_metrics", f"it has more than {MAX_METRICS} metrics"),
}

MAX_MEMO_BYTES = 128 << 20


def digest(thing: object, bits: int = 52) -> int:
    return int.from_bytes(hashlib.blake2b(repr(thing).encode(), digest_size=8).digest()) >> (64 - bits)


@cache
def _row(width: int) -> np.dtype[np.void]:
    return np.dtype([*_FIELDS, ("values", "f8", (width,))])


def table(heads: Iterable[bytes], record: Any, time: Floats, values: Floats) -> Table:
    """New rows. Those with more than MAX_METRICS values are faults, and must not widen the rows around them."""
    values = values[:, :MAX_METRICS] if values.shape[1] else np.full((len(time), 1), np.nan)
    rows, head = np.zeros(len(time), _row(values.shape[1])), np.frombuffer(b"".join(heads), _HEAD)
    rows[[name for name, _ in _HEAD]] = head
    rows["offset"], rows["time"], rows["values"], rows["truth"], rows["seen"] = record, time, values, np.nan, np.inf
    rows["rank"][np.isnan(time)] = BAD_TIME
    return rows


def resized(rows: Table, width: int) -> Table:
    """With room for so many values."""
    if rows.dtype == _row(width):
        return rows
    other, names = np.empty(len(rows), _row(width)), [name for name, _ in _FIELDS]
    kept = rows["values"][:, :width]
    other[names], other["values"] = rows[names], np.nan
    other["values"][:, : kept.shape[1]] = kept
    return other


def join(tables: Iterable[Table]) -> Table:
    parts = [each for each in tables if len(each)]
    if len(parts) < 2:
        return parts[0] if parts else np.empty(0, _row(1))
    width = max(each["values"].shape[1] for each in parts)
    return np.concatenate([resized(each, width) for each in parts])


class Names:
    """The layouts behind the digests, and the memos that spare decoders from working them out for each record."""

    def __init__(self) -> None:
        self.layouts: dict[int, Layout] = {}
        self.memos: list[dict[Any, Any]] = []
        self.spent = 0

    def head(self, layout: Layout, rank: int = SAMPLE, kind: int = GAUGE) -> bytes:
        """The first fields of a row, packed, since joining bytes is the quickest way from Python into an array."""
        host, metrics, labels = layout
        if not host:
            rank = NO_HOST
        elif len(metrics) > MAX_METRICS:
            rank = MANY_METRICS
        elif max(map(len, (host, *metrics, *(value for _, value in labels)))) > MAX_NAME_LENGTH:
            rank = LONG_NAME
        elif rank == SAMPLE and not metrics:
            rank = NO_METRICS
        else:
            self.layouts.setdefault(number := digest(tuple(layout)), layout)
            return _pack(digest(host), number, rank, kind)
        return _pack(0, 0, rank, kind)

    def samples(self, rows: Table) -> Samples:
        used, layout = np.unique(rows["layout"], return_inverse=True)
        layouts = list(map(self.layouts.__getitem__, used.tolist()))
        width = max((len(each.metrics) for each in layouts), default=0)
        truth = None if np.isnan(rows["truth"]).all() else rows["truth"].astype(np.float64)
        return Samples(layouts, layout, rows["time"].copy(), rows["values"][:, :width].copy(), truth)

    def tidy(self, held: Callable[[], Sequence[Table]]) -> None:
        """Start afresh when one-off names have piled up, keeping only what the rows still held refer to."""
        if self.spent > MAX_MEMO_BYTES:
            used = np.unique(np.concatenate([rows["layout"] for rows in held()]))
            self.layouts, self.spent = {number: self.layouts[number] for number in used.tolist()}, 0
            for memo in self.memos:
                memo.clear()


class Memo[K: Hashable, V](dict[K, V]):
    """A function's results. Looking one up runs no Python code."""

    def __init__(self, function: Callable[[K], V], names: Names, lasting: bool = True) -> None:
        """A memo that is itself a result in another is not `lasting`: it goes when that one is cleared."""
        self._function, self._names = function, names
        if lasting:
            names.memos.append(self)

    def __missing__(self, key: K) -> V:
        self[key] = result = self._function(key)
        self._names.spent += 300 + len(repr(key))
        return result
