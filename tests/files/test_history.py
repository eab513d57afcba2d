"""Against a real Prometheus, which is given three hours of made-up node_exporter scrapes."""

import functools
import json
import subprocess

import httpx
import numpy as np
import pytest
from click.testing import CliRunner

from monitor.cli.history import history as history_command
from tests.files.reading import T, rows, write
from tests.support import Process, free_port, need, outlierd

SCRAPES = T + 60 * np.arange(200)
SPAN = "--since", T, "--until", SCRAPES[-1]


def series():
    rng = np.random.default_rng(0)

    def counter(rate):
        return rng.integers(1, rate, len(SCRAPES)).cumsum()

    shapes = {
        "node_cpu_seconds_total": [{"cpu": cpu, "mode": mode} for cpu in "01" for mode in ("idle", "user")],
        "node_network_receive_bytes_total": [{"device": device} for device in ("eth0", "lo", "eth0.7", "veth12")],
        "node_network_transmit_bytes_total": [{"device": "eth0"}],
        "node_disk_read_bytes_total": [{"device": "sda"}, {"device": "sda1"}],
        "node_disk_written_bytes_total": [{"device": "sda"}],
    }
    gauges = {
        "node_load1": (1, 9),
        "node_memory_MemAvailable_bytes": (2000, 3000),
        "node_memory_MemTotal_bytes": (8000, 8001),
    }
    targets = [{"instance": "web-1:9100", "job": "web"}, {"instance": "db-1:9100", "job": "db"}]
    for name, kinds in shapes.items():
        yield from ((name, target | kind, counter(30)) for target in targets for kind in kinds)
    for target in targets:
        for mount, kind in (("/", "ext4"), ("/var", "xfs"), ("/usr", "ext4"), ("/run", "tmpfs")):
            free = rng.integers(100, 900, len(SCRAPES)) if mount in ("/", "/var") else np.full(len(SCRAPES), 50)
            sizes = {"size_bytes": 1000, "free_bytes": free, "avail_bytes": free - 50, "readonly": int(mount == "/usr")}
            for name, size in sizes.items():
                yield f"node_filesystem_{name}", target | {"mountpoint": mount, "fstype": kind}, size + 0 * SCRAPES
    for name, bounds in gauges.items():
        yield from ((name, target, rng.integers(*bounds, len(SCRAPES))) for target in targets)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    need("prometheus"), need("promtool")
    folder, url = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    lines = [
        f"{name}{{{','.join(f'{key}={json.dumps(text)}' for key, text in labels.items())}}} {value} {time}\n"
        for name, labels, values in sorted(series(), key=lambda each: each[0])
        for time, value in zip(SCRAPES, values, strict=True)
    ]
    scrapes, data = write(folder, "".join(lines) + "# EOF\n", "scrapes"), folder / "data"
    subprocess.run(
        ["promtool", "tsdb", "create-blocks-from", "openmetrics", scrapes, data], check=True, capture_output=True
    )
    options = {
        "config.file": write(folder, "{}", "prometheus.yml"),
        "storage.tsdb.path": data,
        "storage.tsdb.retention.time": "100y",
        "web.listen-address": url,
        "query.max-samples": 15_000,
    }

    def ready():
        try:
            return httpx.get(f"http://{url}/-/ready").is_success
        except httpx.HTTPError:
            return False

    with Process("prometheus", *(f"--{key}={value}" for key, value in options.items()), log=folder / "log") as server:
        server.wait_for(ready)
        yield f"http://{url}"


def test_history_equals_what_the_same_scrapes_give_through_kafka(prometheus, tmp_path):
    outlierd("history", prometheus, *SPAN, "-o", tmp_path / "history.jsonl.gz")
    records = [
        {"labels": labels | {"__name__": name}, "name": name, "timestamp": int(time), "value": str(values[tick])}
        for everything in [list(series())]
        for tick, time in enumerate(SCRAPES)
        for name, labels, values in everything
    ]
    sent = write(tmp_path, "\n".join(map(json.dumps, records)))
    live = {row[:2]: row[2] for row in rows(sent)}
    fetched = rows(tmp_path / "history.jsonl.gz")
    assert len(fetched) == 2 * len(SCRAPES)
    for time, host, values in fetched[2:]:
        assert values.keys() == {"cpu", "memory", "traffic", "load", "disk", "disk_used_percent"}
        assert values == pytest.approx(live[time, host])
        assert values["disk_used_percent"] < 100

    def named(path):
        lines = map(json.loads, outlierd("parse", path).stdout.splitlines())
        return {(each["timestamp"], each["host"]): each["disk_used_percent_of"] for each in lines}

    assert (parts := named(tmp_path / "history.jsonl.gz")) == named(sent)
    assert set(parts.values()) == {"/", "/var"}


def test_more_steps_than_one_reply_may_hold_come_in_pages_with_no_gap_or_repeat(prometheus):
    done = outlierd("history", prometheus, *SPAN, "--step", "1s", "--query", "now=node_load1 * 0 + time()")
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["now"] for each in samples if each["host"] == "db-1"] == list(range(T, SCRAPES[-1] + 1))


def test_hosts_can_be_narrowed_and_named_by_another_label(prometheus):
    done = outlierd("history", prometheus, *SPAN, "--match", 'instance=~"db.*"', "--host-label", "job")
    assert {json.loads(line)["host"] for line in done.stdout.splitlines()} == {"db"}


@pytest.mark.parametrize(
    ("path", "query", "message"),
    [
        ("", "x=sum(", "refused the query for x"),
        ("", "x=node_cpu_seconds_total", "several series for db-1"),
        ("", "x=sum(node_load1)", "no usable label instance"),
        ("", "x=no_such_series", "no data"),
        ("/elsewhere", "x=node_load1", "404"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(prometheus, path, query, message):
    done = outlierd("history", prometheus.replace("//", "//me:hunter2@") + path, *SPAN, "--query", query, check=False)
    assert done.returncode
    assert message in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("partial", [False, True])
def test_a_server_like_victoriametrics_gets_its_tenant_and_pages_that_it_allows(partial, monkeypatch):
    def answer(request):
        assert request.headers["X-Scope-OrgID"] == "shop"
        form = httpx.QueryParams(request.content.decode())
        times = range(int(float(form["start"])), int(float(form["end"])) + 1, 60)
        if len(times) > 20:
            return httpx.Response(422, json={"status": "error", "error": "more than -search.maxSamplesPerQuery=20"})
        result = [{"metric": {"instance": "a"}, "values": [[time, "1"] for time in times]}]
        return httpx.Response(200, json={"status": "success", "isPartial": partial, "data": {"result": result}})

    monkeypatch.setattr(httpx, "Client", functools.partial(httpx.Client, transport=httpx.MockTransport(answer)))
    arguments = ["http://127.0.0.1", "--since", "1h", "--query", "up=up"]
    done = CliRunner().invoke(history_command, arguments, env={"PROMETHEUS_TENANT": "shop"})
    assert "only part" in str(done.exception) if partial else done.stdout.count("\n") == 61
