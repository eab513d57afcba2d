"""Kernels as plain Python, for stepping through them with NUMBA_DISABLE_JIT=1.

They are written for numba, where a record's fields are its attributes and narrow integers widen in arithmetic.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np


class _Record(np.void):  # type: ignore[misc]
    """Unlike in numpy's own record, a field such as `size` or `mean` hides the method of that name."""

    def __getattribute__(self, name: str) -> Any:
        if name not in super().__getattribute__("dtype").fields:
            return super().__getattribute__(name)
        value = self[name]
        return np.int64(value) if isinstance(value, np.integer) and value.itemsize < 8 else value

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def interpreted(function: Callable[..., Any], inner: bool) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            result = function(*arguments if inner else map(_with_records, arguments))
        return np.float64(result) if inner and type(result) is float else result  # which may be divided by zero

    return call


def _with_records(value: Any) -> Any:
    """A view of the same memory."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_with_records, value))
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.view(_record_type(value.dtype))
    return value


@cache
def _record_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not dtype.fields:
        return dtype
    formats = [(_record_type(kind.base), kind.shape) for kind, *_ in dtype.fields.values()]
    offsets = [field[1] for field in dtype.fields.values()]
    layout = np.dtype({"names": list(dtype.fields), "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})
    return np.dtype((_Record, layout))
