"""A simulated fleet as each agent would send it, with the true figures beside the records."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import msgspec
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
lazy from google.protobuf.json_format import ParseDict

START, INTERVAL, CORES, MEMORY = 1_767_225_600, 10, 2, 8 << 30


@dataclass(frozen=True)
class Reading:
    """One host at one tick. The totals count from boot; traffic and disk are split evenly between in and out."""

    host: str
    time: float
    cpu: float
    memory: float
    traffic: float
    load: float
    disk: float
    busy_total: float  # seconds, of each core
    idle_total: float
    traffic_total: int
    disk_total: int


def readings(hosts: int, ticks: int, seed: int = 0, interval: int = INTERVAL) -> list[Reading]:
    rng, made = random.Random(seed), []
    last = [Reading(f"web-{n}", START + n % interval, 0, 0, 0, 0, 0, 5e4, 9e4, 10**9, 10**9) for n in range(hosts)]
    for _ in range(ticks):
        for number, old in enumerate(last):
            cpu, traffic, disk = rng.randint(20, 40), 2 * rng.randint(10**5, 10**6), 2 * rng.randint(0, 10**5)
            last[number] = Reading(
                *(old.host, old.time + interval, cpu, rng.randint(50, 55), traffic, rng.randint(50, 99) / 100, disk),
                old.busy_total + cpu * interval / 100,
                old.idle_total + (100 - cpu) * interval / 100,
                old.traffic_total + traffic * interval // 2,
                old.disk_total + disk * interval // 2,
            )
        made += sorted(last, key=lambda each: each.time)
    return made


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def _modes(busy: float, idle: float) -> dict[str, float]:
    quiet = dict.fromkeys(("nice", "irq", "softirq", "steal", "iowait"), 0.0)
    return {"user": busy * 0.75, "system": busy * 0.25, "idle": idle, **quiet}


def _memory(now: Reading) -> dict[str, int]:
    used, cached = round(MEMORY * now.memory / 100), MEMORY // 8
    return {"used": used, "cached": cached, "buffered": cached, "free": MEMORY - used - 2 * cached}


def native(now: Reading) -> Iterator[bytes]:
    sample = {"timestamp": _date(now.time), "host": now.host, "cpu": now.cpu + 0.0, "memory": now.memory + 0.0}
    yield json.dumps(sample | {"traffic": now.traffic + 0.0}).encode()


def _telegraf(now: Reading) -> Iterator[tuple[str, dict[str, str], dict[str, Any]]]:
    for cpu in (*(f"cpu{core}" for core in range(CORES)), "cpu-total"):
        shares = _modes(now.cpu, 100.0 - now.cpu) | {"guest": 0.0, "guest_nice": 0.0}
        yield "cpu", {"cpu": cpu}, {f"usage_{mode}": share for mode, share in shares.items()}
    details = {
        f"{kind}_{part}": 1 << 27 for kind in ("swap", "high", "low", "vmalloc", "huge") for part in _memory(now)
    }
    yield "mem", {}, {"total": MEMORY, **_memory(now), "available_percent": 100.0 - now.memory, **details}
    for interface in ("eth0", "docker0"):
        packets = dict.fromkeys(("packets_recv", "packets_sent", "err_in", "err_out", "drop_in", "drop_out"), 7)
        yield (
            "net",
            {"interface": interface},
            {"bytes_recv": now.traffic_total, **packets, "bytes_sent": now.traffic_total},
        )
    for disk in ("vda", "vda1"):
        times = dict.fromkeys(("reads", "writes", "read_time", "write_time", "io_time", "weighted_io_time"), 40_002)
        yield "diskio", {"name": disk}, {**times, "read_bytes": now.disk_total, "write_bytes": now.disk_total}
    yield "system", {}, {"load15": 0.5, "load1": now.load, "load5": 0.5, "n_cpus": CORES, "n_users": 0}
    yield "system", {}, {"uptime": 200_000}
    yield "system", {}, {"uptime_format": "2 days,  7:33"}


def telegraf_json(now: Reading) -> Iterator[bytes]:
    for name, tags, fields in _telegraf(now):
        metric = {"fields": fields, "name": name, "tags": {"host": now.host, **tags}, "timestamp": int(now.time)}
        yield msgspec.json.encode(metric) + b"\n"


def telegraf_lines(now: Reading) -> Iterator[bytes]:
    for name, tags, fields in _telegraf(now):
        head = "".join(f",{tag}={value}" for tag, value in {"host": now.host, **tags}.items())
        body = ",".join(f"{key}={json.dumps(value)}{'i' * (type(value) is int)}" for key, value in fields.items())
        yield f"{name}{head} {body} {int(now.time) * 10**9}\n".encode()


def _otlp(now: Reading) -> dict[str, Any]:
    def attributes(labels: dict[str, str]) -> list[dict[str, Any]]:
        return [{"key": key, "value": {"stringValue": value}} for key, value in labels.items()]

    def metric(name: str, counter: bool | None, points: list[tuple[float, dict[str, str]]]) -> dict[str, Any]:
        times = {"startTimeUnixNano": str(START * 10**9), "timeUnixNano": str(round(now.time * 1e6) * 1000)}
        values = [{"asInt": str(value)} if type(value) is int else {"asDouble": value} for value, _ in points]
        data = [{"attributes": attributes(at[1]), **times, **value} for at, value in zip(points, values, strict=True)]
        total = {"dataPoints": data, "aggregationTemporality": 2, "isMonotonic": counter}
        return {"name": f"system.{name}", **({"gauge": {"dataPoints": data}} if counter is None else {"sum": total})}

    def both(total: int, devices: tuple[str, ...], ways: tuple[str, ...]) -> list[tuple[float, dict[str, str]]]:
        return [(total, {"device": device, "direction": way}) for device in devices for way in ways]

    modes = _modes(now.busy_total, now.idle_total).items()
    network = ("eth0", "lo"), ("receive", "transmit")
    disks = ("vda", "vda1"), ("read", "write")
    metrics = [
        metric("cpu.time", True, [(v, {"cpu": f"cpu{n}", "state": mode}) for n in range(CORES) for mode, v in modes]),
        *(metric(f"cpu.load_average.{minutes}m", None, [(now.load, {})]) for minutes in (1, 5, 15)),
        metric("memory.usage", False, [(size, {"state": state}) for state, size in _memory(now).items()]),
        metric("network.io", True, both(now.traffic_total, *network)),
        *(metric(f"network.{name}", True, both(7, *network)) for name in ("packets", "errors", "dropped")),
        metric("disk.io", True, both(now.disk_total, *disks)),
        *(metric(f"disk.{name}", True, both(7, *disks)) for name in ("operations", "operation_time", "merged")),
    ]
    resource = {"attributes": attributes({"host.name": now.host, "os.type": "linux"})}
    return {"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": metrics}]}]}


def otlp_json(now: Reading) -> Iterator[bytes]:
    yield msgspec.json.encode(_otlp(now))


def otlp_protobuf(now: Reading) -> Iterator[bytes]:

    yield ParseDict(_otlp(now), MetricsData()).SerializeToString()


def metricbeat(now: Reading) -> Iterator[bytes]:
    """Each metricset keeps a phase of its own."""

    def event(name: str, delay: float, fields: dict[str, Any]) -> bytes:
        envelope = {
            "@timestamp": _date(now.time + delay),
            "@metadata": {"beat": "metricbeat", "type": "_doc", "version": "8.17.1"},
            "event": {"dataset": f"system.{name}", "module": "system", "duration": 120_000},
            "metricset": {"name": name, "period": INTERVAL * 1000},
            "agent": {"name": now.host, "type": "metricbeat", "version": "8.17.1"},
        }
        return msgspec.json.encode(envelope | {"host": {"name": now.host}, "system": {name: fields}})

    yield event("memory", -7.3, {"total": MEMORY, "used": {"pct": 0.9}, "actual": {"used": {"pct": now.memory / 100}}})
    for name in ("lo", "eth0"):
        counts = {"bytes": now.traffic_total, "packets": 7, "errors": 0, "dropped": 0}
        yield event("network", -4.1, {"name": name, "in": counts, "out": counts})
    yield event("load", -2.2, {"1": now.load, "5": 0.5, "15": 0.5})
    yield event("diskio", -0.6, {"name": "vda", "read": {"bytes": now.disk_total}, "write": {"bytes": now.disk_total}})
    shares = _modes(now.cpu / 100, 1 - now.cpu / 100) | {"total": now.cpu / 100}
    yield event("cpu", 0, {"cores": CORES} | {k: {"pct": v * CORES, "norm": {"pct": v}} for k, v in shares.items()})


def collectd(now: Reading, rates: bool = True) -> Iterator[bytes]:
    """Its plugins read the clock a few milliseconds apart."""

    def values(source: str, delay: float, kind: str, **named: float) -> bytes:
        parts = dict(zip(("plugin", "plugin_instance", "type", "type_instance"), source.split("/"), strict=True))
        head = {"values": list(named.values()), "dstypes": [kind] * len(named), "dsnames": list(named)}
        return msgspec.json.encode([head | {"time": now.time + delay, "interval": INTERVAL, "host": now.host} | parts])

    for state, size in _memory(now).items():
        yield values(f"memory//memory/{state}", -0.002, "gauge", value=size)
    jiffies = _modes(now.cpu, 100 - now.cpu) if rates else _modes(now.busy_total * 100, now.idle_total * 100)
    for core in range(CORES):
        yield from (values(f"cpu/{core}/cpu/{mode}", 0, "derive", value=each) for mode, each in jiffies.items())
    traffic, disk = (now.traffic / 2, now.disk / 2) if rates else (now.traffic_total, now.disk_total)
    for name in ("lo", "eth0"):
        yield values(f"interface/{name}/if_octets/", 0.003, "derive", rx=traffic, tx=traffic)
        for kind in ("packets", "errors", "dropped"):
            yield values(f"interface/{name}/if_{kind}/", 0.003, "derive", rx=0, tx=0)
    yield values("load//load/", 0.001, "gauge", shortterm=now.load, midterm=0.5, longterm=0.5)
    yield values("disk/vda/disk_octets/", 0.004, "derive", read=disk, write=disk)
    for kind in ("ops", "time", "merged"):
        yield values(f"disk/vda/disk_{kind}/", 0.004, "derive", read=0, write=0)


def prometheus(now: Reading) -> Iterator[bytes]:
    def point(name: str, value: float, **labels: str) -> bytes:
        labels = {"__name__": f"node_{name}", "instance": f"{now.host}:9100", "job": "node", **labels}
        fields = {"labels": labels, "name": f"node_{name}", "timestamp": _date(now.time), "value": str(value)}
        return msgspec.json.encode(fields)

    for core in range(CORES):
        for mode, total in _modes(now.busy_total, now.idle_total).items():
            yield point("cpu_seconds_total", total, cpu=str(core), mode=mode)
    yield point("memory_MemTotal_bytes", MEMORY)
    yield point("memory_MemAvailable_bytes", MEMORY - _memory(now)["used"])
    yield point("memory_MemFree_bytes", _memory(now)["free"])
    for way in ("receive", "transmit"):
        yield from (point(f"network_{way}_bytes_total", now.traffic_total, device=name) for name in ("lo", "eth0"))
        yield point(f"network_{way}_packets_total", 7, device="eth0")
    yield from (point(f"disk_{way}_bytes_total", now.disk_total, device="vda") for way in ("read", "written"))
    yield from (point(f"load{minutes}", now.load) for minutes in (1, 5, 15))


AGENTS: dict[str, Callable[[Reading], Iterator[bytes]]] = {
    "Telegraf JSON": telegraf_json,
    "Telegraf line protocol": telegraf_lines,
    "OTLP JSON": otlp_json,
    "OTLP protobuf": otlp_protobuf,
    "Metricbeat": metricbeat,
    "collectd": collectd,
    "Prometheus adapter": prometheus,
}


def shifted(now: Reading, seconds: float) -> Reading:
    return replace(now, time=now.time + seconds)
