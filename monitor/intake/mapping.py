"""The mappings, made ready for decoding and assembly."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import numpy as np

from monitor.config.input import Input
from monitor.config.mappings import Series, combined
from monitor.formulas import Formula
from monitor.intake import times
from monitor.intake.rows import COUNTER, DELTA, GAUGE, RATE_OR_COUNTER, SAMPLE, Names, Table, digest, table
from monitor.samples import MAX_NAME_LENGTH, Layout

# A point's rank is its column, then digests of its series and of its replica. The lowest rank sets a host's beat.
REPLICA_BITS = 12
SERIES_BITS = 40 + REPLICA_BITS

Heads = tuple[bytes, ...]

_KINDS = {"gauge": GAUGE, "counter": COUNTER, "delta": DELTA}


class Plan:
    """Every mapping's series as the columns of one table, and every metric as formulas over those columns."""

    def __init__(self, settings: Input) -> None:
        self.labels, self.mappings = settings.tags, combined(settings.mappings)
        self.columns: list[Series] = []
        self.metrics: dict[str, list[tuple[Formula, dict[str, int]]]] = defaultdict(list)
        self.wanted: dict[str, dict[str, list[int]]] = {}  # by mapping, and the agent's name for a series
        for name, mapping in self.mappings.items():
            used = dict.fromkeys(each for metric in mapping.metrics for each in mapping.uses(metric))
            column = {each: place for place, each in enumerate(used, len(self.columns))}
            self.columns += [mapping.series[each] for each in used]
            self.wanted[name] = {}
            for each in used:
                for source in mapping.series[each].name:
                    self.wanted[name].setdefault(source, []).append(column[each])
            for metric, formulas in mapping.metrics.items():
                self.metrics[metric] += [(Formula(each), column) for each in formulas]


class Agent:
    """A decoder whose records hold points. Subclasses say how to find them; the mapping says which count."""

    def __init__(self, name: str, plan: Plan, names: Names, zone: tzinfo) -> None:
        self.mapping, self.wanted, self.names = plan.mappings[name], plan.wanted[name], names
        self._plan, self._zone = plan, zone
        self.prepare()

    def prepare(self) -> None:
        """Set up parsers and memos."""

    def points(self, records: Sequence[bytes]) -> list[Any]:
        """A flat list, with four entries for each point: its record's place, its head, its time and its value."""
        raise NotImplementedError

    def describe(self, record: bytes) -> list[str]:
        """The names of all the series in a record, used or not."""
        raise NotImplementedError

    def __call__(self, records: Sequence[bytes]) -> Table:
        flat = self.points(records)
        values = np.array(flat[3::4], np.float64).reshape(-1, 1)
        rows = table(flat[1::4], flat[0::4], times.parse_all(flat[2::4], self._zone), values)
        keep = np.isfinite(rows["values"][:, 0]) | (rows["rank"] < SAMPLE)
        return rows if keep.all() else rows[keep]

    def has_kind(self, name: str) -> bool:
        """Whether the mapping overrules what records say of this series."""
        return any(self._plan.columns[each].kind for each in self.wanted[name])

    def heads(self, name: str, labels: dict[str, str], kind: int = GAUGE) -> Heads:
        """One for each column that this series counts towards. `kind` is what the record says it is."""
        columns = [each for each in self.wanted.get(name, ()) if self._plan.columns[each].matches(labels)]
        if not columns:
            return ()
        host = next((labels[each] for each in self.mapping.host if labels.get(each)), "")
        carried = tuple((each, labels[each]) for each in self._plan.labels if labels.get(each))
        host = host.removesuffix(self.mapping.host_suffix)
        if kind == RATE_OR_COUNTER and self.mapping.rates is not None:
            kind = GAUGE if self.mapping.rates else COUNTER
        own = sorted(pair for pair in labels.items() if pair[0] not in self.mapping.replica)
        replica = digest([labels.get(each) for each in self.mapping.replica], REPLICA_BITS)
        series = digest((name, own), SERIES_BITS - REPLICA_BITS) << REPLICA_BITS | replica

        def head(column: int) -> bytes:
            chosen = self._plan.columns[column]
            # A point's layout has no metrics, so the name of its part can stand there.
            part = (labels.get(chosen.each, "")[:MAX_NAME_LENGTH],) if chosen.each else ()
            rank = column << SERIES_BITS | series
            return self.names.head(Layout(host, part, carried), rank, _KINDS.get(chosen.kind or "", kind))

        return tuple(map(head, columns))
