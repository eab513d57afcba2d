"""OTLP's protobuf. The official schema is read through views that spare a Python object for each data point."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

lazy from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
lazy from opentelemetry.proto.common.v1.common_pb2 import KeyValue
lazy from opentelemetry.proto.metrics.v1 import metrics_pb2
lazy from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from monitor.intake.documents import text
from monitor.intake.otlp import NO_VALUE, Otlp, kind_of
from monitor.intake.rows import DELTA, Memo


class OtlpProtobuf(Otlp):
    def prepare(self) -> None:
        super().prepare()
        self._export, self._columns, self._sum = _parsers()
        self._tables: Memo[Any, list[tuple[int, bytes]] | None] = Memo(self._look_up, self.names)

    def resource_labels(self, resource: bytes) -> dict[str, str]:
        return dict(map(_label, Resource.FromString(resource).attributes))

    def point_labels(self, attributes: Sequence[bytes]) -> dict[str, str]:
        return dict(map(_label, map(KeyValue.FromString, attributes)))

    def _look_up(self, key: Any) -> list[tuple[int, bytes]] | None:
        """Each point's heads, from all the points' attributes in a row. None for deltas, or if keys differ."""
        resource, name, temporality, monotonic, count, *attributes = key
        size, left = divmod(len(attributes), count)
        points = [tuple(attributes[at * size : (at + 1) * size]) for at in range(count)]
        if (
            left
            or kind_of(temporality, monotonic) == DELTA
            or len({tuple(self.point_labels(each)) for each in points}) > 1
        ):
            return None
        known = self.known[resource, name, kind_of(temporality, monotonic)]
        return [(at, head) for at, each in enumerate(points) for head in known[each]]

    def _resources(self, record: bytes) -> Any:
        if not record.startswith(b"\n"):
            raise ValueError("not OTLP")
        return self._export(record).resource_metrics

    def points(self, records: Sequence[bytes]) -> list[Any]:
        flat: list[Any] = []
        for place, record in enumerate(records):
            for each in self._resources(record):
                resource = each.resource
                for metric in each.scope_metrics.metrics[:]:
                    if (name := metric.name) not in self.wanted:
                        continue
                    data = self._columns(body := metric.sum or metric.gauge)
                    points, table = data.data_points, None
                    times, values = points.time_unix_nano[:], points.as_double[:] or points.as_int[:]
                    if len(times) == len(values) > 0 and not points.flags:
                        kind = data.aggregation_temporality, data.is_monotonic
                        table = self._tables[resource, name, *kind, len(times), *points.attributes[:]]
                    if table is None:
                        flat += self._one_by_one(place, resource, name, body)
                    for at, head in table or ():
                        flat += place, head, times[at] or None, values[at]
        return flat

    def _one_by_one(self, place: int, resource: bytes, name: str, body: bytes) -> Iterator[Any]:
        data = self._sum(body)
        kind = kind_of(data.aggregation_temporality, data.is_monotonic)
        for point in data.data_points:
            if (field := point.WhichOneof("value")) and not point.flags & NO_VALUE:
                own, time = tuple(each.SerializeToString() for each in point.attributes), point.time_unix_nano
                heads, value = self.known[resource, name, kind][own], getattr(point, field)
                if kind == DELTA:
                    heads, value = self.delta(resource, name, own, point.start_time_unix_nano, time, value)
                for head in heads:
                    yield from (place, head, time or None, value)

    def describe(self, record: bytes) -> list[str]:
        return [metric.name for each in self._resources(record) for metric in each.scope_metrics.metrics]


def _label(pair: Any) -> tuple[str, str]:
    return pair.key, next((text(value) for _, value in pair.value.ListFields()), "")


@cache
def _parsers() -> tuple[Any, Any, Any]:
    """Of a record, of a Sum as columns, and of a Sum as it is. A Gauge reads as a Sum with no temporality.

    Protobuf merges the occurrences of a message that is not declared repeated. So a Sum whose `data_points` is single,
    while that point's fields are repeated, holds a column for each field.
    """

    schema = descriptor_pb2.FileDescriptorProto.FromString(metrics_pb2.DESCRIPTOR.serialized_pb)
    schema.ClearField("dependency")
    for message in schema.message_type:
        for field in message.field:
            foreign = field.type_name and not field.type_name.startswith(f".{schema.package}.")
            if foreign or (field.type_name and message.name == "Metric"):  # to look up, or to parse only when in use
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
            if field.name in ("scope_metrics", "data_points"):
                field.label = field.LABEL_OPTIONAL
            if message.name == "NumberDataPoint":
                field.label = field.LABEL_REPEATED
                field.ClearField("oneof_index")
                message.ClearField("oneof_decl")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    export, columns = (
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{schema.package}.{name}"))
        for name in ("MetricsData", "Sum")
    )
    return export.FromString, columns.FromString, metrics_pb2.Sum.FromString
