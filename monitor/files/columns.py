"""Between numpy and Arrow, without pyarrow.array() and .to_numpy(): they import pandas, which takes half a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.samples import Floats, Rows

POOL = pa.system_memory_pool()  # the default pool holds on to tens of MB
TIME = pa.timestamp("us", "UTC")
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def floats(*columns: Any) -> Floats:
    """Arrow columns side by side."""
    batch = pa.record_batch(list(columns), names=[""] * len(columns))
    return np.asarray(batch.to_tensor(null_to_nan=True, memory_pool=POOL))


def of_numbers(values: Floats) -> Any:
    """NaN becomes null."""
    return _column(pa.float64(), ~np.isnan(values), np.ascontiguousarray(values, np.float64))


def of_times(seconds: Floats) -> Any:
    return _column(TIME, np.ones(len(seconds), bool), np.rint(seconds * 1e6).astype(np.int64))


def of_texts(distinct: Sequence[str | None], codes: Rows) -> Any:
    """Row i is distinct[codes[i]]."""
    encoded = [(each or "").encode(errors="replace") for each in distinct]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    texts = _column(pa.string(), np.array([each is not None for each in distinct], bool), offsets, b"".join(encoded))
    return texts.take(of_rows(codes))


def of_rows(rows: Rows) -> Any:
    return _column(pa.int64(), np.ones(len(rows), bool), np.ascontiguousarray(rows, np.int64))


def _column(kind: Any, valid: NDArray[np.bool_], *data: NDArray[Any] | bytes) -> Any:
    buffers = np.packbits(valid, bitorder="little"), *data
    return pa.Array.from_buffers(kind, len(valid), list(map(pa.py_buffer, buffers)))
