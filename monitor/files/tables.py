"""Samples, scores and events as Arrow tables, and Parquet files of them."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import inspect
lazy import pyarrow.parquet as pq

from monitor.atomic import replacing
from monitor.errors import UserError
from monitor.files import columns
from monitor.samples import Samples
lazy from monitor.engine.results import Result
lazy from monitor.files import scores

ROW_GROUP_BYTES = 16 << 20


def of_samples(samples: Samples) -> Any:
    """A column for each label and each metric that any of them has."""
    layouts, layout = samples.layouts, samples.layout
    table = _whose(samples)
    labels = [dict(each.labels) for each in layouts]
    for name in dict.fromkeys(name for each in labels for name in each):
        table.setdefault(name, columns.of_texts([each.get(name) for each in labels], layout))
    places = [{name: place for place, name in enumerate(each.metrics)} for each in layouts]
    for name in dict.fromkeys(name for each in places for name in each):
        place = np.array([each.get(name, -1) for each in places])[layout]
        values = np.where(place < 0, np.nan, samples.values[np.arange(len(samples)), place])
        table.setdefault(name, columns.of_numbers(values))
    if samples.truth is not None:
        table["label"] = columns.of_numbers(samples.truth)
    return _table(table)


def of_scores(samples: Samples, result: Result) -> Any:
    detectors = scores.detectors(result)
    values, verdicts = scores.tabulate(samples, result, detectors)
    table = _whose(samples) | dict(zip(["score", *detectors], map(columns.of_numbers, values.T), strict=True))
    return _table(table | {"verdict": columns.of_texts(scores.VERDICTS, verdicts)})


def of_structs[Row: msgspec.Struct](rows: Sequence[Row], kind: type[Row]) -> Any:
    """Events or incidents, with a column for each field."""
    schema = pa.schema(list(_type(inspect.type_info(kind))))
    return pa.Table.from_pylist(list(map(_plain, rows)), schema)


def joined(tables: Iterable[Any]) -> Any:
    """A column that some of them lack is null there."""
    return pa.concat_tables(tables, promote_options="default")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Any], None]]:
    """Gives a function that takes tables. A file's columns are fixed at its start, so they wait on disk to the end."""
    schemas: dict[Any, None] = {}
    ends = [0]
    with tempfile.TemporaryFile(dir=path.parent) as spool:

        def add(table: Any) -> None:
            schemas[table.schema] = None
            if len(table):
                with pa.ipc.new_stream(spool, table.schema) as stream:
                    stream.write_table(table)
                ends.append(spool.tell())

        yield add
        spool.seek(0)
        try:
            schema = pa.unify_schemas(list(schemas))
        except pa.ArrowTypeError as error:
            raise UserError(f"cannot write {path}: one name is both a tag and a metric ({error})") from error
        texts = [field.name for field in schema if field.type == pa.string()]
        with replacing(path) as file, pq.ParquetWriter(file, schema, use_dictionary=texts) as writer:
            group = [empty := pa.Table.from_batches([], schema)]
            for size in np.diff(ends).tolist():
                group.append(pa.ipc.open_stream(spool.read(size)).read_all())
                if sum(each.nbytes for each in group) >= ROW_GROUP_BYTES or spool.tell() == ends[-1]:
                    writer.write_table(joined(group))
                    group = [empty]


def _whose(samples: Samples) -> dict[str, Any]:
    hosts = [each.host for each in samples.layouts]
    return {"timestamp": columns.of_times(samples.time), "host": columns.of_texts(hosts, samples.layout)}


def _table(named: dict[str, Any]) -> Any:
    return pa.Table.from_batches([pa.record_batch(list(named.values()), names=list(named))])


def _type(info: inspect.Type) -> Any:
    match info:
        case inspect.StructType(fields=fields):
            return pa.struct([(field.name, _type(field.type)) for field in fields])
        case inspect.UnionType(types=(first, *_)):  # with None
            return _type(first)
        case inspect.CollectionType(item_type=item):
            return pa.list_(_type(item))
        case inspect.DictType(value_type=value):
            return pa.map_(pa.string(), _type(value))
    plain = {
        inspect.BoolType: pa.bool_(),
        inspect.IntType: pa.int64(),
        inspect.FloatType: pa.float64(),
        inspect.DateTimeType: columns.TIME,
    }
    return plain.get(type(info), pa.string())


def _plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return {name: _plain(each) for name, each in msgspec.structs.asdict(value).items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
