"""Hosts whose true figures are known, however their devices are stacked and their series are named or copied."""

import json
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.agents import START
from benchmarks.agents_trial import HOST, KNOWN
from monitor import files
from monitor.config import Config
from tests.intake.feeding import rows

both_encodings = pytest.mark.parametrize(
    "encode", [lambda each: json.dumps(each).encode(), lambda each: ParseDict(each, MetricsData()).SerializeToString()]
)


def readings(records, metric):
    return [values[metric] for _, _, values in rows(records) if metric in values]


@pytest.mark.parametrize("agent", ["telegraf", "collector"])
def test_a_real_agents_records_give_the_true_figures(agent):
    """As `python -m benchmarks.agents_trial --captures tests/intake/captures` recorded them."""
    [samples] = files.read([Path(__file__).with_name("captures") / f"{agent}.jsonl.gz"], Config())
    first, *later = (values for _, _, values in samples)
    assert later == [pytest.approx(KNOWN | {"disk_used_percent": first["disk_used_percent"]}, rel=0.01)] * 3
    assert {(each.host, each.parts["disk_used_percent"]) for each in samples.layouts} == {(HOST, "/tmp")}


@pytest.mark.parametrize(
    ("metric", "rates"),
    [
        ("traffic", {"eno1": 60, "enp3s0f1": 40, "vmbr0": 100, "fwln100i0": 100, "uplink": 100, "eno1.20": 60}),
        ("traffic", {"eth0": 100, "enP53091s1np0": 100}),
        ("traffic", {"enP2p1s0": 100, "lxdbr0": 100, "lo": 7}),
        ("traffic", {"Ethernet": 100, r"vEthernet\ (WSL)": 100}),
        ("disk", {"sda": 60, "nvme0n1": 40, "nvme0n1p2": 40, "vg-root": 60, "zd16": 40, "bcache0": 100}),
        ("disk", {"nvme0n1": 0, "nvme0c0n1": 70, "nvme0c1n1": 30}),
        ("disk", {"nvme0n1": 100, "nvme0c0n1": 100}),
        ("disk", {"C:": 70, "D:": 30}),
    ],
)
def test_bytes_are_counted_once(metric, rates):
    line = {"traffic": "net,host=a,interface={} bytes_recv={}i {}", "disk": "diskio,host=a,name={} read_bytes={}i {}"}
    records = [
        line[metric].format(name, rate * at, (START + at) * 10**9).encode()
        for at in (0, 10, 20)
        for name, rate in rates.items()
    ]
    assert readings(records, metric) == [100, 100]


def test_replicas_of_prometheus_count_once_and_either_may_stop():
    records = [
        json.dumps(
            {"name": "node_load1", "labels": {"instance": "a", "replica": replica}, "timestamp": START + at, "value": 2}
        ).encode()
        for at in range(300)
        for replica, phase, pause in (("x", 0, 1), ("y", 3, 2))
        if at % 10 == phase and at // 100 != pause
    ]
    found = readings(records, "load")
    assert set(found) == {2}
    assert 29 <= len(found) <= 32


def export(name, points, at, resource=None, **kind):
    def attributes(labels):
        return [{"key": key, "value": {"stringValue": value}} for key, value in labels.items()]

    times = {"startTimeUnixNano": str((START + at - 30) * 10**9), "timeUnixNano": str((START + at) * 10**9)}
    data = [{"attributes": attributes(labels), "asDouble": value, **times} for labels, value in points]
    metric = {"name": name, "sum": {"dataPoints": data, "aggregationTemporality": 2, **kind}}
    resource = {"attributes": attributes(resource or {"host.name": "a"})}
    return {"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": [metric]}]}]}


@both_encodings
def test_a_lost_delta_changes_no_rate(encode):
    points = [({"network.interface.name": "eth0"}, 3000), ({"network.interface.name": "lo"}, 3000)]
    records = [encode(export("system.network.io", points, at, aggregationTemporality=1)) for at in (0, 30, 90)]
    assert readings(records, "traffic") == [100] * 3


@both_encodings
@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("system.memory.utilization", {"state": "used"}, 15 / 16),
        ("system.memory.limit", {}, 16),
        ("system.linux.memory.available", {}, 1),
        ("system.memory.linux.available", {}, 1),
        ("system.memory.linux.shared", {}, 8),
    ],
)
def test_any_series_that_tells_the_total_keeps_shared_memory_from_counting_twice(encode, name, labels, value):
    states = {"used": 15, "free": 0.25, "buffers": 0.25, "cached": 8.5, "slab_reclaimable": 0.1}
    usage = export("system.memory.usage", [({"state": state}, size) for state, size in states.items()], 0)
    assert readings([encode(usage), encode(export(name, [(labels, value)], 0))], "memory") == [93.75]


@both_encodings
@pytest.mark.parametrize("name", ["system.cpu.utilization", "cpu.utilization"])
@pytest.mark.parametrize("points", [[({"cpu.mode": "idle"}, 0.75), ({"cpu.mode": "user"}, 0.25)], [({}, 0.25)]])
def test_cpu_is_read_with_or_without_its_modes(encode, name, points):
    assert readings([encode(export(name, points, 0))], "cpu") == [25]


@both_encodings
def test_the_semantic_conventions_names_are_read_and_a_node_is_not_named_after_its_agent(encode):
    points = [({"system.memory.state": "used"}, 1), ({"system.memory.state": "free"}, 3)]
    record = export("system.memory.usage", points, 0, {"host.name": "agent-x7k2p", "k8s.node.name": "node-1"})
    assert rows([encode(record)]) == [(START, "node-1", {"memory": 25})]
