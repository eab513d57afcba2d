"""Between Arrow and the caller's kind of table. Neither pandas nor polars is a dependency."""

import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

type Table = Any  # of pandas, polars or Arrow
type Converter = Callable[[Any], Table]


def is_table(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or _is_of("polars", data)


def to_arrow(table: Table) -> Any:
    if _is_of("polars", table):
        table = table.lazy().collect()
    elif _is_of("pandas", table):
        table = sys.modules["pandas"].DataFrame(table)
        # Arrow refuses a column of mixed objects. As text, one bad cell costs only itself.
        mixed = [name for name, column in table.items() if column.dtype == object and column.notna().any()]
        table = pa.Table.from_pandas(table.astype(dict.fromkeys(mixed, "string")), nthreads=1)
    return pa.table(table)


def converter(like: object) -> Converter:
    """From Arrow to that kind of table."""
    if _is_of("pandas", like):
        return lambda table: table.to_pandas(maps_as_pydicts="strict")
    return sys.modules["polars"].DataFrame if _is_of("polars", like) else pa.table  # type: ignore[no-any-return]


def _is_of(library: str, data: object) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(data).__mro__)
