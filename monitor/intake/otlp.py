"""OpenTelemetry's metrics. A series has the metric's name; its labels are its own attributes and its resource's."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from monitor.intake.documents import text
from monitor.intake.mapping import Agent, Heads
from monitor.intake.rows import COUNTER, DELTA, GAUGE, Memo

_DELTA_TEMPORALITY = (1, "AGGREGATION_TEMPORALITY_DELTA")
# The semantic conventions' names for attributes, and the Collector's, which the shipped mapping uses
_ALIASES = {
    "cpu.mode": "state",
    "system.cpu.state": "state",
    "system.memory.state": "state",
    "network.interface.name": "device",
    "system.device": "device",
    **{f"system.filesystem.{name}": name for name in ("state", "mountpoint", "type", "mode")},
}
NO_VALUE = 1  # a data point's flag


def kind_of(temporality: int | str, monotonic: bool) -> int:
    return DELTA if temporality in _DELTA_TEMPORALITY else COUNTER if monotonic else GAUGE


class Otlp(Agent):
    def prepare(self) -> None:
        self.known: Memo[tuple[bytes, str, int], Memo[Any, Heads]] = Memo(self._series_of, self.names)

    def _series_of(self, key: tuple[bytes, str, int]) -> Memo[Any, Heads]:
        resource, name, kind = key
        shared = self.resource_labels(resource)

        def heads(attributes: Any) -> Heads:
            own = self.point_labels(attributes)
            aliased = {_ALIASES[key]: value for key, value in own.items() if key in _ALIASES}
            return self.heads(name, shared | aliased | own, kind)

        return Memo(heads, self.names, lasting=False)

    def delta(
        self, resource: bytes, name: str, attributes: Any, start: int, time: int, value: Any
    ) -> tuple[Heads, Any]:
        """A delta that says when it began is a rate at once, so that a lost export does not halve it."""
        if 0 < start < time and value is not None and not self.has_kind(name):
            return self.known[resource, name, GAUGE][attributes], float(value) * 1e9 / (time - start)
        return self.known[resource, name, DELTA][attributes], value

    def resource_labels(self, resource: bytes) -> dict[str, str]:
        raise NotImplementedError

    def point_labels(self, attributes: Any) -> dict[str, str]:
        raise NotImplementedError


class _Json(msgspec.Struct, rename="camel", gc=False):
    pass


class _Attribute(_Json):
    key: str
    value: dict[str, Any] = {}


class _Resource(_Json):
    attributes: msgspec.Raw = msgspec.Raw(b"[]")


class _Point(_Resource):
    start_time_unix_nano: int | str | None = None
    time_unix_nano: int | str | None = None
    as_double: float | str | None = None
    as_int: int | str | None = None
    flags: int = 0


class _Data(_Json):
    data_points: list[_Point] = []
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_Json):
    name: str = ""
    gauge: msgspec.Raw = msgspec.Raw()  # parsed only when the metric is in use
    sum: msgspec.Raw = msgspec.Raw()


class _Scope(_Json):
    metrics: list[_Metric] = []


class _ResourceMetrics(_Json):
    resource: _Resource = msgspec.field(default_factory=_Resource)
    scope_metrics: list[_Scope] = []


class _Export(_Json):
    resource_metrics: list[_ResourceMetrics]


_export = msgspec.json.Decoder(_Export).decode
_data = msgspec.json.Decoder(_Data).decode
_attributes = msgspec.json.Decoder(list[_Attribute]).decode


class OtlpJson(Otlp):
    def resource_labels(self, resource: bytes) -> dict[str, str]:
        return {each.key: text(next(iter(each.value.values()), None)) for each in _attributes(resource)}

    point_labels = resource_labels  # type: ignore[assignment]

    def _metrics(self, record: bytes) -> Iterator[tuple[bytes, _Metric]]:
        for each in _export(record).resource_metrics:
            resource = bytes(each.resource.attributes)
            yield from ((resource, metric) for scope in each.scope_metrics for metric in scope.metrics)

    def points(self, records: Sequence[bytes]) -> list[Any]:
        flat: list[Any] = []
        for place, record in enumerate(records):
            for resource, metric in self._metrics(record):
                if metric.name in self.wanted and (body := metric.sum or metric.gauge):
                    data = _data(body)
                    kind = kind_of(data.aggregation_temporality, data.is_monotonic)
                    known = self.known[resource, metric.name, kind]
                    for point in data.data_points:
                        if point.flags & NO_VALUE:
                            continue
                        value = point.as_int if point.as_double is None else point.as_double
                        own, time = bytes(point.attributes), int(point.time_unix_nano or 0)
                        heads = known[own]
                        if kind == DELTA:
                            start = int(point.start_time_unix_nano or 0)
                            heads, value = self.delta(resource, metric.name, own, start, time, value)
                        for head in heads:
                            flat += place, head, time or None, value
        return flat

    def describe(self, record: bytes) -> list[str]:
        return [metric.name for _, metric in self._metrics(record)]
