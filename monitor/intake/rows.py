"""The table that records are decoded into. A row is a whole sample, or a point: one value of one agent's series.

It is a single array of floats, so that rows move with one copy. Names stand in it as digests, which need no registry
and are the same in every process.
"""

import hashlib
import struct
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from monitor.samples import MAX_METRICS, MAX_NAME_LENGTH, Floats, Layout, Samples

# LAYOUT: a digest of the Layout. RANK: a point's series, SAMPLE, or a fault. DUE: when it arrived, on the stream's
# clock. SEEN: the same on the wall clock, once the backlog is read. VALUE: the first of a sample's values.
HOST, LAYOUT, RANK, KIND, TIME, DUE, SEEN, PARTITION, OFFSET, VALUE = range(10)
TRUTH = KIND  # a sample has no kind, and a point no label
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


_pack = struct.Struct("4d").pack


def digest(thing: object, bits: int = 52) -> int:
    """Small enough for a float to hold exactly."""
    return int.from_bytes(hashlib.blake2b(repr(thing).encode(), digest_size=8).digest()) >> (64 - bits)


def table(heads: Iterable[bytes], record: Any, time: Floats, values: Floats) -> Floats:
    """New rows. OFFSET holds the place of each one's record in its batch."""
    rows = np.empty((len(time), VALUE + values.shape[1]))
    rows[:, :TIME] = np.frombuffer(b"".join(heads)).reshape(-1, TIME)
    rows[:, TIME], rows[:, SEEN], rows[:, OFFSET], rows[:, VALUE:] = time, np.inf, record, values
    rows[np.isnan(time), RANK] = BAD_TIME
    return rows


def join(tables: Iterable[Floats]) -> Floats:
    parts = [each for each in tables if len(each)]
    if len(parts) < 2:
        return parts[0] if parts else np.empty((0, VALUE + 1))
    rows, start = np.empty((sum(map(len, parts)), max(each.shape[1] for each in parts))), 0
    for each in parts:
        place = rows[start : (start := start + len(each))]
        place[:, : each.shape[1]], place[:, each.shape[1] :] = each, np.nan
    return rows


class Names:
    """The layouts behind the digests, and the memos that spare decoders from working them out for each record."""

    def __init__(self) -> None:
        self.layouts: dict[float, Layout] = {}
        self.memos: list[dict[Any, Any]] = []
        self.spent = 0

    def head(self, layout: Layout, rank: int = SAMPLE, kind: float = np.nan) -> bytes:
        """The first columns of a row, packed, since joining bytes is the quickest way from Python into an array."""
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

    def samples(self, rows: Floats) -> Samples:
        used, layout = np.unique(rows[:, LAYOUT], return_inverse=True)
        layouts = list(map(self.layouts.__getitem__, used.tolist()))
        width = max((len(each.metrics) for each in layouts), default=0)
        truth = None if np.isnan(rows[:, TRUTH]).all() else rows[:, TRUTH].copy()
        return Samples(layouts, layout, rows[:, TIME].copy(), rows[:, VALUE : VALUE + width].copy(), truth)

    def tidy(self, held: Callable[[], Sequence[Floats]]) -> None:
        """Start afresh when one-off names have piled up, keeping only what the rows still held refer to."""
        if self.spent > MAX_MEMO_BYTES:
            used = np.unique(np.concatenate([rows[:, LAYOUT] for rows in held()]))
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
