"""Long data, with a row for each value, as samples."""

from collections.abc import Iterable, Iterator

import numpy as np

from monitor.errors import UserError
from monitor.samples import MAX_METRICS, Layout, Samples


def pivot(batches: Iterable[Samples]) -> Iterator[Samples]:
    """Rows in time order become one for each host and time."""
    held = Samples.of([])
    for batch in batches:
        rows = Samples.join([held, batch])
        whole = int(rows.time.searchsorted(rows.time[-1])) if len(rows) else 0
        held = rows.take(slice(whole, None))
        yield _merge(rows.take(slice(whole)))
    yield _merge(held)


def _merge(rows: Samples) -> Samples:
    columns: dict[str, dict[str, int]] = {}  # by host and metric
    place = np.full((len(rows.layouts), rows.values.shape[1]), -1)
    for index, (host, metrics, _) in enumerate(rows.layouts):
        own = columns.setdefault(host, {})
        place[index, : len(metrics)] = [own.setdefault(name, len(own)) for name in metrics]
        if len(own) > MAX_METRICS:
            raise UserError(f"{host} has more than {MAX_METRICS} metrics, such as {metrics[-1]!r}")
    labels = {each.host: each.labels for each in rows.layouts}
    layouts = [Layout(host, tuple(own), labels[host]) for host, own in columns.items()]
    numbers = {host: number for number, host in enumerate(columns)}
    owner = np.array([numbers[each.host] for each in rows.layouts], np.int64)[rows.layout]

    moment = np.unique(rows.time, return_inverse=True)[1]
    _, first, sample = np.unique(moment * len(layouts) + owner, return_index=True, return_inverse=True)
    values = np.full((len(first), max(map(len, columns.values()), default=0)), np.nan)
    row, cell = np.nonzero(~np.isnan(rows.values))
    values[sample[row], place[rows.layout[row], cell]] = rows.values[row, cell]
    truth = None
    if rows.truth is not None:
        truth = np.full(len(first), np.nan)
        np.fmax.at(truth, sample, rows.truth)
    return Samples(layouts, owner[first], rows.time[first], values, truth)
