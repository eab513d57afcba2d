"""What monitoring tools export, with the right values."""

import json

import pytest

from monitor import files
from monitor.config import Config
from monitor.errors import UserError
from monitor.files import order
from tests.files.reading import T, rows, write

WIDE = [(T + 60 * n, host, {"cpu": 20 + n, "load": base + n}) for n in range(40) for host, base in (("a", 1), ("b", 5))]
LONG = [(time, host, name, value) for time, host, values in WIDE for name, value in values.items()]


def by_time(samples):
    return sorted(samples, key=lambda row: row[:2])


@pytest.mark.parametrize("key", [lambda row: row[0], lambda row: row[1:3]], ids=["by time", "series after series"])
def test_a_long_file_gives_the_samples_of_a_wide_one(tmp_path, monkeypatch, key):
    monkeypatch.setattr(order, "RUN", 400)
    lines = "".join(f"{t},{host},{name},{value},{name[0]}\n" for t, host, name, value in sorted(LONG, key=key))
    assert by_time(rows(write(tmp_path, "time,host,metric,value,unit\n" + lines))) == WIDE


def test_grafanas_series_as_rows_are_hosts(tmp_path):
    text = f"Series;Time;Value\nweb;{T};1\nweb;{T + 15};2\ndb;{T + 4};9\n"
    assert rows(write(tmp_path, text)) == [
        (T, "web", {"Value": 1}),
        (T + 4, "db", {"Value": 9}),
        (T + 15, "web", {"Value": 2}),
    ]


def test_a_cores_number_and_an_interval_are_no_metrics(tmp_path):
    lines = "".join(f"a;60;{T + 60 * n};{core};{10 + core};1\n" for n in range(5) for core in (0, 1))
    found = rows(write(tmp_path, "# hostname;interval;timestamp;CPU;%user;%nice\n" + lines))
    values = {"CPU 0 %user": 10, "CPU 0 %nice": 1, "CPU 1 %user": 11, "CPU 1 %nice": 1}
    assert found == [(T + 60 * n, "a", values) for n in range(5)]


def test_performance_monitors_header_gives_the_zone_and_the_host(tmp_path):
    text = '"(PDH-CSV 4.0) (India Standard Time)(-330)","\\\\DB\\Memory\\Pages/sec"\n"01/15/2026 15:30:00.000","7"\n'
    assert rows(write(tmp_path, text)) == [(T, "DB", {"Memory\\Pages/sec": 7})]


def test_title_rows_may_name_the_host_and_a_date(tmp_path):
    text = f'"Host:","db"\n"Command:","x",,"Date:","15 Jan 2026 10:00:00"\n"epoch","a","b","c","d"\n{T},1,2,3,4\n'
    assert rows(write(tmp_path, text)) == [(T, "db", {"a": 1, "b": 2, "c": 3, "d": 4})]


def test_a_tab_after_each_semicolon_is_padding(tmp_path):
    ((time, _, values),) = rows(write(tmp_path, f"Timestamp [ms];\tx;\ty\n{T};\t1.5;\t2\n"))
    assert (time, values) == (T, {"x": 1.5, "y": 2})


@pytest.mark.parametrize("indent", [None, 2])
def test_an_answer_of_prometheus_is_read(tmp_path, indent):
    result = [
        {
            "metric": {"__name__": name, "instance": f"{host}:9100", "job": "node"},
            "values": [[row[0], str(row[3])] for row in LONG if row[1:3] == (host, name)] + [[T + 5, "NaN"]],
        }
        for host in "ab"
        for name in ("cpu", "load")
    ]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    assert by_time(rows(write(tmp_path, json.dumps(reply, indent=indent)))) == WIDE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,usr\n15-01 10:00:00,1\n15-01 10:01:00,2\n", "no year"),
        ("AAA,progname,nmon\nAAA,host,a\nZZZZ,T0001,10:00:00,15-JAN-2026\n", "nmon"),
        ('{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1,"1"]}]}}', "query_range"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        rows(write(tmp_path, text))


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_a_tag_names_the_hosts_group_unless_it_tells_its_series_apart(tmp_path, kind):
    series = {"mail": 1, "shop": 2}
    lines = [f"{T + 60 * tick},a,db,{name},{value}\n" for tick in range(9) for name, value in series.items()]
    result = [
        {"metric": {"instance": "a", "role": "db", "service": name}, "values": [[T, str(value)]]}
        for name, value in series.items()
    ]
    texts = {"csv": "time,host,role,service,value\n" + "".join(lines), "json": json.dumps({"data": {"result": result}})}
    [samples] = files.read([write(tmp_path, texts[kind])], Config())
    assert [each.tags for each in samples.layouts] == [{"role": "db"}]
    assert samples.values[0].tolist() == [1, 2]
