"""The one way in which this project compiles a function."""

import hashlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, cast, overload

import numba
import numpy as np
from numba.core import caching

from detectors.interpreted import interpreted

COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# In a kernel, this keeps a constant or a narrow integer from compiling its callee once more.
int64 = cast(Callable[[Any], int], np.int64)

_stamps: dict[str, bytes] = {}


class _ReadOnlyCache(caching.FunctionCache):
    """What was compiled beside the source while that could be written, as when a container's image was built."""

    class _impl_class(caching.CompileResultCacheImpl):
        class _Locator(caching.InTreeCacheLocator):
            def ensure_cache_path(self) -> None:
                pass

        _locator_classes = [_Locator]  # noqa: RUF012

    def save_overload(self, sig: object, data: object) -> None:
        pass


@overload
def kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def kernel[F: Callable[..., Any]](
    *, allocates: bool = False, inner: bool = False, inline: bool = False
) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, allocates: bool = False, inner: bool = False, inline: bool = False) -> Any:
    """Compile on first use, and cache on disk. Division by zero gives inf or NaN, as in numpy.

    allocates: it creates or returns arrays, or assigns an array to a slice. Other kernels count no references,
        which would cost two atomic operations for each array in each tuple that they pass on.
    inner: only kernels call it, which halves its compile time. A call from Python would crash the process.
    inline: it is copied into its callers, which saves passing large tuples to a small function.
    """
    if function is None:
        return partial(kernel, allocates=allocates, inner=inner, inline=inline)
    if not COMPILED:
        return interpreted(function, inner)
    compiled = cast(Any, numba.njit)(
        function,
        nogil=True,
        error_model="numpy",
        forceinline=inline,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=inner,
        _nrt=allocates,
    )
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder can be written
        compiled._cache = _ReadOnlyCache(function)  # type: ignore[no-untyped-call]
    # In the version, which numba compares before it unpickles an index that may name modules that are gone.
    compiled._cache._cache_file._version += _stamp(sys.modules[function.__module__]).hex()
    return compiled


def _stamp(module: ModuleType) -> bytes:
    """A digest of the module and of the code and numbers that it imports from this project.

    numba's own stamp covers one file, so a kernel would keep its old copy of a callee from another.
    """
    name = module.__name__
    if name not in _stamps:
        _stamps[name] = b""  # ends import cycles
        digest = hashlib.sha256(Path(__file__).read_bytes() + Path(module.__file__ or "").read_bytes())
        for value in list(vars(module).values()):
            if isinstance(value, int | float):
                digest.update(repr(value).encode())
            elif numba.extending.is_jitted(value):
                digest.update(_stamp(sys.modules[value.__module__]))
            elif isinstance(value, ModuleType) and value.__name__.split(".")[0] in (__package__, name.split(".")[0]):
                digest.update(_stamp(value))
        _stamps[name] = digest.digest()
    return _stamps[name]
