"""The fullest real filesystem, from every agent's records to the alert."""

import json
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.agents import START
from monitor.collect import fullest_disk
from monitor.config import Config
from monitor.engine.batch import SampleBatch
from monitor.engine.pipeline import Engine
from monitor.files import read as read_files
from monitor.intake import Intake, native
from tests.intake.feeding import configured, read, scatter, unevenly
from tests.intake.test_known_rates import export

# Of 1,050 blocks, 50 are kept for root. The first is a bind mount of the one that should be named.
DISKS = [
    ("/srv/chroot/var", "ext4", "rw", 990),
    ("/", "xfs", "rw", 400),
    ("/var", "ext4", "rw", 990),
    ("/snap/core/1", "squashfs", "ro", 1000),
    ("/run/user/0", "tmpfs", "rw", 1000),
]
TYPED = [*DISKS, ("/usr", "ext4", "ro", 1000), ("/home", "nfs4", "rw", 1000)]


def telegraf(at, path, kind, mode, used, host="a"):
    yield f"disk,host={host},path={path},fstype={kind},mode={mode} used_percent={used / 10} {at}".encode()


def otlp(at, path, kind, mode, used, prefix=""):
    labels = {"mountpoint": path, "type": kind, "mode": mode}
    states = {"used": used, "free": 1000 - used, "reserved": 50}
    points = [({prefix + k: v for k, v in (labels | {"state": state}).items()}, size) for state, size in states.items()]
    yield export("system.filesystem.usage", points, at - START)


def semantic_conventions(*disk):
    return otlp(*disk, prefix="system.filesystem.")


def metricbeat(at, path, kind, mode, used):
    disk = {"mount_point": path, "type": kind, "options": f"{mode},relatime", "used": {"pct": used / 1000}}
    yield {"@timestamp": at, "metricset": {}, "host": {"name": "a"}, "system": {"filesystem": disk}}


def collectd(at, path, kind, mode, used):
    source = {
        "host": "a",
        "plugin": "df",
        "plugin_instance": path[1:].replace("/", "-") or "root",
        "type": "df_complex",
    }
    for state, size in {"free": 1000 - used, "reserved": 50, "used": used}.items():
        yield [
            {"values": [size], "dstypes": ["gauge"], "dsnames": ["value"], "time": at, "type_instance": state} | source
        ]


def prometheus(at, path, kind, mode, used):
    values = {"size_bytes": 1050, "free_bytes": 1050 - used, "avail_bytes": 1000 - used, "readonly": int(mode == "ro")}
    for name, value in values.items():
        labels = {"instance": "a:9100", "mountpoint": path, "fstype": kind}
        yield {"name": f"node_filesystem_{name}", "labels": labels, "timestamp": at, "value": str(value)}


def records(agent, disks, ticks=3):
    made = (record for tick in range(ticks) for disk in disks for record in agent(START + 60 * tick, *disk))
    return [each if isinstance(each, bytes) else json.dumps(each).encode() for each in made]


def fullest(samples):
    parts = (samples.layouts[index].parts.get("disk_used_percent") for index in samples.layout)
    return [(values.get("disk_used_percent"), part) for (_, _, values), part in zip(samples, parts, strict=True)]


@pytest.mark.parametrize("agent", [telegraf, otlp, semantic_conventions, metricbeat, prometheus, collectd])
def test_the_fullest_real_filesystem_is_read_and_named(agent):
    disks, name = (DISKS, "var") if agent is collectd else (TYPED, "/var")
    assert fullest(read(records(agent, disks))[0]) == [(99, name)] * 3


def test_an_exporter_that_sees_every_filesystem_as_read_only_still_counts():
    disks = [("/", "ext4", "ro", 400), ("/var", "ext4", "ro", 700)]
    assert fullest(read(records(prometheus, disks, 1))[0]) == [(70, "/var")]


@pytest.mark.parametrize("sandboxed", [False, True])
def test_collect_measures_the_same(monkeypatch, sandboxed):
    disks = [(path, kind, "ro", used) for path, kind, _, used in DISKS] if sandboxed else TYPED
    mounts = [SimpleNamespace(mountpoint=path, fstype=kind, opts=f"{mode},relatime") for path, kind, mode, _ in disks]
    monkeypatch.setattr(psutil, "disk_partitions", lambda: mounts)
    monkeypatch.setattr(psutil, "disk_usage", {each[0]: SimpleNamespace(percent=each[3] / 10) for each in disks}.get)
    assert fullest_disk() == {"disk_used_percent": 99, "disk_used_percent_of": "/var"}


mounts = st.dictionaries(st.sampled_from(["/", "/a", "/b", "/var", "/var/log"]), st.integers(0, 5))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), mounts), max_size=12), st.integers(0, 9))
def test_filesystems_may_come_and_go_however_the_records_are_read(ticks, seed):
    sent, expected, seen = [], {}, {}
    for tick, hosts in enumerate(ticks):
        for host in "abc":
            at = START + 10 * tick
            sent.append(f"system,host={host} load1=1 {at}".encode())
            for path, used in hosts.get(host, {}).items():
                sent += telegraf(at, path, "ext4", "rw", 100 * used, host)
                last = seen.setdefault(host, {}).get(path)
                seen[host][path] = at, at - last[0] if last else 10, 10 * used
            fresh = [(-x, len(path), path) for path, (t, step, x) in seen.get(host, {}).items() if at <= t + 1.5 * step]
            expected[at, host] = (-min(fresh)[0], min(fresh)[2]) if fresh else (None, None)
    samples = read(sent)[0]
    assert dict(zip((row[:2] for row in samples), fullest(samples), strict=True)) == expected
    partitions = scatter(sent, 2, seed)
    scattered = [row for batch in unevenly(Intake(Config(), partitions), partitions, seed, 5) for row in batch]
    assert sorted(scattered) == sorted(samples)


def test_a_formula_cannot_mix_a_part_with_the_whole():
    with pytest.raises(ValueError, match="all series or none"):
        configured(mappings={"telegraf": {"metrics": {"odd": "fs_used_percent / load1"}}})


def test_the_name_survives_files_and_topics(tmp_path):
    samples = read(records(telegraf, DISKS))[0]
    (lines := tmp_path / "a.jsonl").write_bytes(b"\n".join(native.encode(samples)))
    (table := tmp_path / "a.csv").write_text(
        "timestamp,disk_used_percent,disk_used_percent_of\n" + "".join(f"{time},99,/var\n" for time in samples.time)
    )
    for path in (lines, table):
        (again,) = read_files([path], Config())
        assert again.layouts == samples.layouts
    (packed,) = Engine(Config()).clock.batch(samples).pack(1 << 20)
    assert SampleBatch.unpack(packed).samples.layouts == samples.layouts


def test_a_number_under_such_a_name_is_still_a_metric():
    samples, _ = read([b'{"timestamp": 1, "host": "a", "share": 1, "share_of": 5}'])
    assert list(samples) == [(1, "a", {"share": 1, "share_of": 5})]


def test_a_full_disk_pages_at_once_by_name_and_adds_no_label():
    events = Engine(Config()).push(read(records(telegraf, DISKS, 10))[0]).events
    assert [(each.event, each.severity, each.labels, each.metrics[0].of) for each in events] == [
        ("opened", "critical", {}, "/var")
    ]
    assert events[0].summary == "disk_used_percent of /var is 99% on a, above its limit of 97%"


def test_a_disk_that_fills_is_named_before_it_is_full_and_a_quiet_one_is_left_alone():
    def used(host, minute):
        creep = 500 + min(minute, 1500) / 1000  # and then no write at all
        return creep + max(minute - 1500, 0) / 2 if host == "filling" else creep

    sent = [
        record
        for minute in range(2200)
        for host in ("filling", "quiet")
        for disk in (("/", "ext4", "rw", 300), ("/var", "ext4", "rw", used(host, minute)))
        for record in telegraf(START + 60 * minute, *disk, host)
    ]
    events = Engine(Config()).push(read(sent)[0]).events
    assert {each.host for each in events} == {"filling"}
    assert all("disk_used_percent of /var" in each.summary for each in events)
