"""A saved answer of Prometheus's query API."""

import re
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from monitor.config import Config
from monitor.config.mappings import combined
from monitor.errors import UserError
from monitor.files.source import Block, Source, Tally
from monitor.samples import MAX_NAME_LENGTH, MAX_TIME, Layout, Samples

_START = re.compile(r'\s*\{.{0,200}"data"\s*:\s*\{\s*"result(Type)?"', re.DOTALL)


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]]


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    data: _Data


def holds_query_result(head: Block) -> bool:
    return bool(_START.match(head.text[:1000]))


def series(source: Source, blocks: Iterable[Block], config: Config, tally: Tally) -> Iterator[Samples]:
    """One after another. Labels other than the host's, the job and the replica are part of a metric's name."""
    mapping = combined(config.input.mappings)["prometheus"]
    try:
        reply = msgspec.json.decode("".join(block.text for block in blocks), type=_Reply, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UserError(
            f"{source.name} is Prometheus's JSON, but not a whole answer of query_range: {error}"
        ) from error

    def host_of(labels: dict[str, str]) -> str:
        return next(filter(None, map(labels.get, mapping.host)), source.host).removesuffix(mapping.host_suffix)

    def names_a_group(tag: str) -> bool:
        """Not if it tells one host's series apart, as its services' names do."""
        pairs = {(host_of(each.metric), each.metric[tag]) for each in reply.data.result if tag in each.metric}
        return len(pairs) == len(dict(pairs))

    tags = {*config.input.labels, *filter(names_a_group, config.input.group_by)}
    plain = {"__name__", "job", *mapping.host, *mapping.replica, *tags}
    for each in reply.data.result:
        labels = {key: value[:MAX_NAME_LENGTH] for key, value in sorted(each.metric.items())}
        # The name goes last, since its ending says whether it is a counter.
        name = " ".join([*(f"{k}={v}" for k, v in labels.items() if k not in plain), labels.get("__name__", "value")])
        carried = tuple(pair for pair in labels.items() if pair[0] in tags)
        points = np.array(each.values, np.float64).reshape(-1, 2)
        points = points[np.isfinite(points[:, 1]) & (points[:, 0] >= 0) & (points[:, 0] < MAX_TIME)]
        tally.samples_read += len(points)
        layout = Layout(host_of(labels), (name[-MAX_NAME_LENGTH:],), carried)
        yield Samples([layout], np.zeros(len(points), np.int64), points[:, 0], points[:, 1:])
