"""What each of the intrinsics does, in numpy. These run in their place with NUMBA_DISABLE_JIT=1."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Singles = NDArray[np.float32]


def measure(low: _Singles, high: _Singles | None, x: _Singles, out: _Singles) -> None:
    gaps = low - x[:, None]
    if high is not None:
        gaps = np.maximum(gaps, x[:, None] - high).clip(min=0)
    out[:] = np.sqrt((gaps * gaps).sum(axis=0))


def at_most(values: _Singles, limit: Any) -> int:
    return sum(1 << lane for lane in np.flatnonzero(values <= limit).tolist())


def sort_in(keys: NDArray[np.int64], key: int) -> None:
    keys[:] = np.sort(np.append(keys, key))[:-1]


def lowest_bit(mask: int) -> int:
    return int(mask & -mask).bit_length() - 1


def call(address: int, *arguments: int) -> None:
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(address)(*map(int, arguments))
