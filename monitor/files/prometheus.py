"""Samples from Prometheus's `query_range`, a page at a time."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import httpx
import msgspec
import numpy as np

from monitor.config.input import Input
from monitor.config.mappings import Series, combined
from monitor.errors import UserError
from monitor.formulas import Formula
from monitor.intake.metrics import Readings, evaluate, naming, preference
from monitor.samples import MAX_NAME_LENGTH, Floats, Layout, Samples

FIRST_PAGE, MAX_PAGE = 60, 10_000  # steps; Prometheus refuses more than 11,000
PAGE_POINTS = 300_000
TIMEOUT = 150  # seconds; Prometheus gives up on a query after 120
_HOST, _PART = "__host", "__each"
_COUNTERS = ("_total", "_sum", "_count", "_bucket")

log = logging.getLogger(__name__)


def promql(series: Series, match: str, host: Sequence[str], labels: Sequence[str], replica: Sequence[str] = ()) -> str:
    """A mapping's series for each host, as the daemon would make it from the same data on Kafka."""
    matchers = [
        f"{label}{operator}{json.dumps('|'.join(map(_regex, patterns)))}"
        for operator, filters in (("=~", series.where), ("!~", series.unless))
        for label, patterns in filters.items()
    ]
    parts = []
    for number, name in enumerate(series.name):
        part = "{" + ",".join(filter(None, [f"__name__={json.dumps(name)}", *matchers, match.strip("{}, ")])) + "}"
        if series.kind == "counter" or (not series.kind and name.endswith(_COUNTERS)):
            # irate, since the daemon takes neighbouring scrapes. `and` ends a dead host's rate at once, not 5 m later.
            part = f"irate({part}[5m]) and {part}"
        parts.append(f'label_replace({part}, "__part", "{number}", "", "")')
    query = " or ".join(parts)
    if replica:
        query = f"max without ({','.join(replica)}) ({query})"
    for label in reversed(host):
        query = f'label_replace({query}, "{_HOST}", "$1", {json.dumps(label)}, "(.+)")'
    if series.each:
        query = f'label_replace({query}, "{_PART}", "$1", {json.dumps(series.each)}, "(.+)")'
    kept = ",".join([_HOST, _PART, *filter(str.isidentifier, labels)])
    return f"{series.combine.replace('mean', 'avg')} by ({kept}) ({query})"


def _regex(pattern: str) -> str:
    """A shell-style pattern in Prometheus's dialect, which lacks some of what fnmatch.translate writes."""
    wild = {"*": ".*", "?": "."}
    pieces = re.findall(r"\[!?[^]]+\]|.", pattern)
    return "".join(each.replace("[!", "[^") if each[1:] else wild.get(each) or re.escape(each) for each in pieces)


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, str]] = []
    value: tuple[float, str] = (0.0, "")  # of an instant query


class _Data(msgspec.Struct):
    result: list[_Series]


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []
    partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics, with storage nodes away


class _TooMuch(UserError):
    """A shorter page may succeed."""


@dataclass
class HistoryQuery:
    client: httpx.Client  # with the server as its base URL
    queries: Mapping[str, str]
    metrics: Mapping[str, Sequence[Formula]]  # over the queries; the first with a value counts
    host: Sequence[str]  # labels; the first that is there counts
    host_suffix: str
    labels: Sequence[str]
    step: float
    missed: set[str] = field(default_factory=set)  # the queries that it has warned of

    @classmethod
    def of(
        cls, client: httpx.Client, settings: Input, step: float, own: Mapping[str, str], match: str, label: str | None
    ) -> Self:
        """With the user's own queries, or else with those that the Prometheus mapping implies."""
        mapping = combined(settings.mappings)["prometheus"]
        host = [label] if label else mapping.host
        texts = {name: [repr(name)] for name in own} or mapping.metrics
        metrics = {name: list(map(Formula, each)) for name, each in texts.items() if each}
        used = (name for formulas in metrics.values() for formula in formulas for name in formula.names)
        queries = own or {
            name: promql(mapping.series[name], match, host, settings.tags, mapping.replica) for name in used
        }
        return cls(client, queries, metrics, host, mapping.host_suffix, settings.tags, step)

    @property
    def server(self) -> httpx.URL:
        """Its address, without the login."""
        return self.client.base_url.copy_with(username=None, password=None, query=None)

    def now(self) -> float:
        """By the server's clock."""
        if not (answer := self._post("query", "the time", {"query": "vector(time())"})):
            raise UserError(f"{self.server} does not tell its time, as Prometheus does for vector(time())")
        return answer[0].value[0]

    def pages(self, start: float, end: float) -> Iterator[tuple[Samples, float]]:
        """In time order, each with the share done. Pages grow to what the fleet's size and the server allow."""
        first, steps = start // self.step * self.step, int(end // self.step - start // self.step) + 1
        done, size, most, unanswered = 0, FIRST_PAGE, MAX_PAGE, set(self.queries)
        while done < steps:
            times = (first + self.step * np.arange(done, min(done + size, steps))).round(3)
            try:
                answers = {name: self._ask(name, times) for name in self.queries}
            except _TooMuch:
                if len(times) == 1:
                    raise
                size = most = len(times) // 2
                continue
            unanswered -= {name for name, series in answers.items() if series}
            done += len(times)
            size = max(1, min(most, 4 * size, PAGE_POINTS // (1 + sum(map(len, answers.values())))))
            yield self._samples(answers, times), done / steps
        if unanswered == set(self.queries):
            raise UserError(
                f"Prometheus has no data in that time for any query, such as {self.queries[min(unanswered)]}"
            )
        answered = self.queries.keys() - unanswered
        for formulas in self.metrics.values():  # a metric's other formulas are only alternatives
            if any(answered.issuperset(each.names) for each in formulas):
                unanswered -= {name for each in formulas for name in each.names}
        for name in sorted(unanswered - self.missed):
            self.missed.add(name)
            log.warning("Prometheus has no data in that time for %s: %s", name, self.queries[name])

    def _ask(self, name: str, times: Floats) -> list[_Series]:
        form = {"query": self.queries[name], "start": times[0], "end": times[-1], "step": self.step}
        return self._post("query_range", name, form)

    def _post(self, path: str, name: str, form: Mapping[str, object]) -> list[_Series]:
        server = self.server
        try:
            response = self.client.post(f"api/v1/{path}", data={key: str(value) for key, value in form.items()})
            reply = msgspec.json.decode(response.content, type=_Reply)
        except httpx.HTTPError as error:
            raise UserError(f"cannot reach Prometheus at {server}: {error}") from error
        except msgspec.DecodeError as error:
            status = f"{response.status_code} {response.reason_phrase}"
            raise UserError(f"{server} answered {status}, which is not a reply of Prometheus's query API") from error
        if reply.status != "success" or not reply.data:
            kind = (
                _TooMuch
                if re.search("too many (samples|points)|timed out|maxSamplesPer|maxPointsPer", reply.error)
                else UserError
            )
            raise kind(f"Prometheus refused the query for {name}: {reply.error}")
        if reply.partial:
            raise UserError(f"{server} gave only part of the data for {name}: try again when all its storage is up")
        for warning in reply.warnings:
            log.warning("Prometheus warns of %s: %s", name, warning)
        return reply.data.result

    def _samples(self, answers: Mapping[str, list[_Series]], times: Floats) -> Samples:
        tables: dict[str, dict[str, Floats]] = {}  # by host and part
        tags: dict[str, dict[str, str]] = {}
        for column, (name, answer) in enumerate(answers.items()):
            for series in answer:
                host = self._host(name, series)
                tags.setdefault(host, {}).update(
                    {key: series.metric[key] for key in self.labels if key in series.metric}
                )
                own, part = tables.setdefault(host, {}), series.metric.get(_PART, "")[:MAX_NAME_LENGTH]
                if part not in own:
                    own[part] = np.full((len(times), len(answers)), np.nan)
                rows = np.rint((np.array([time for time, _ in series.values]) - times[0]) / self.step).astype(int)
                inside = (rows >= 0) & (rows < len(times))
                if not np.isnan(own[part][rows[inside], column]).all():
                    raise UserError(
                        f"the query for {name} gives several series for {host}: "
                        f"narrow it, or combine them as in sum by ({self.host[0]}) (...)"
                    )
                own[part][rows[inside], column] = np.array([float(text) for _, text in series.values])[inside]
        return self._join(tables, tags, times) if tables else Samples.of([])

    def _join(
        self, tables: Mapping[str, dict[str, Floats]], tags: Mapping[str, dict[str, str]], times: Floats
    ) -> Samples:
        hosts = sorted(tables)
        names = ["", *dict.fromkeys(part for host in hosts for part in tables[host])]
        numbers = {part: number for number, part in enumerate(names)}
        turns: dict[int, list[tuple[int, str]]] = {}  # every host's first part, then its second, and so on
        for number, host in enumerate(hosts):
            for turn, part in enumerate(sorted(tables[host], key=preference)):
                turns.setdefault(turn, []).append((number, part))
        readings = (
            Readings(
                dict(zip(self.queries, np.concatenate([tables[hosts[at]][part] for at, part in turn]).T, strict=True)),
                np.add.outer([at for at, _ in turn], np.arange(len(times)) * len(hosts)).ravel(),
                np.repeat([numbers[part] for _, part in turn], len(times)),
            )
            for turn in turns.values()
        )
        own = {name: name for name in self.queries}
        choices = {metric: [(each, own) for each in formulas] for metric, formulas in self.metrics.items()}
        values, parts = evaluate(choices, readings, len(times) * len(hosts))
        sample = np.flatnonzero(~np.isnan(values).all(1))
        keys = np.column_stack([sample % len(hosts), parts[sample].clip(0)])
        kinds, layout = np.unique(keys, axis=0, return_inverse=True)
        layouts = [
            Layout(
                hosts[at],
                tuple(self.metrics),
                (*sorted(tags[hosts[at]].items()), *naming(self.metrics, (names[each] for each in chosen))),
            )
            for at, *chosen in kinds.tolist()
        ]
        return Samples(layouts, layout, times[sample // len(hosts)], values[sample])

    def _host(self, name: str, series: _Series) -> str:
        host = next(filter(None, map(series.metric.get, (_HOST, *self.host))), "").removesuffix(self.host_suffix)
        if not 0 < len(host) <= MAX_NAME_LENGTH:
            raise UserError(
                f"the query for {name} gives a series with no usable label {self.host[0]} (it has: "
                f"{', '.join(series.metric) or 'none'}): keep that label, or name another with --host-label"
            )
        return host
