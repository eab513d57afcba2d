"""Parquet, in and out. Its columns mean what they would in a CSV file."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor import files
from monitor.config import Config
from monitor.errors import UserError
from monitor.files import arrow, tables
from monitor.samples import Layout, Samples
from tests.files.reading import T, rows, write
from tests.files.test_replay import as_json
from tests.support import outlierd

MOMENTS = [datetime.fromtimestamp(T + 60 * tick, UTC) for tick in range(2)]
WANT = [(T, "a", {"cpu": 1}), (T + 60, "a", {"cpu": 2})]


def saved(folder, columns, name="a.parquet", **options):
    pq.write_table(pa.table(columns), folder / name, **options)
    return folder / name


@pytest.mark.parametrize(
    "times",
    [
        {"timestamp": pa.array(MOMENTS, pa.timestamp("ns", "Asia/Tokyo"))},
        {"seen": pa.array(MOMENTS, pa.timestamp("ms", "UTC"))},
        {"timestamp": [each.replace(tzinfo=None) + timedelta(hours=1) for each in MOMENTS]},
        {"timestamp": [T, T + 60]},
        {"ts": [T * 10**9, (T + 60) * 10**9]},
        {"Time": [T * 1e3, (T + 60) * 1e3]},
        {"timestamp": [each.isoformat() for each in MOMENTS]},
        {"time": ["15.01.2026 11:00", "15.01.2026 11:01"]},
        {"date": [date(2026, 1, 15)] * 2, "time": [time(11, 0), time(11, 1)]},
    ],
)
def test_times_of_any_type_are_read_and_those_with_no_zone_are_local(tmp_path, times):
    assert rows(saved(tmp_path, times | {"cpu": [1, 2]}), timezone="Europe/Berlin") == WANT


@pytest.mark.parametrize(
    "cpu",
    [
        pa.array([1, 2], pa.uint8()),
        pa.array([1, 2], pa.float32()),
        pa.array([1, 2]).dictionary_encode(),
        [Decimal("1.0"), Decimal("2.0")],
        [timedelta(seconds=1), timedelta(seconds=2)],
        ["1", "2"],
        ["1,0 %", "2,0 %"],
    ],
)
def test_numbers_of_any_type_are_read_and_nested_columns_are_left_out(tmp_path, cpu):
    others = {"host": pa.array(["a", "a"]).dictionary_encode(), "disks": [[1], [2]], "note": [b"\xff", b""]}
    assert rows(saved(tmp_path, {"timestamp": MOMENTS, "cpu": cpu} | others, "export.bin")) == WANT


def test_a_pandas_index_is_the_time_or_nothing(tmp_path):
    pd.DataFrame({"cpu": [1, 2]}, MOMENTS).to_parquet(tmp_path / "a.parquet")
    assert rows(tmp_path / "a.parquet") == WANT
    pd.DataFrame({"time": MOMENTS, "cpu": [1, 2]}, pd.Index([7, 3])).to_parquet(tmp_path / "a.parquet", index=True)
    assert rows(tmp_path / "a.parquet") == WANT


def test_a_bad_row_or_value_is_named_and_costs_only_itself(tmp_path, caplog):
    columns = {"timestamp": [T, None, T, T + 60], "host": ["a", "a", None, "a"], "cpu": ["1", "5", "5", "2"]}
    path, tally = saved(tmp_path, columns | {"load": ["broken", "1", "1", None]}), files.Tally()
    assert rows(path, tally=tally) == WANT
    assert tally.skipped == {"row": 2, "value": 1}
    assert "a.parquet, row 2: " in caplog.text


def test_a_long_export_host_after_host_gives_the_samples_of_a_csv_file(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "_CELLS", 50)
    long = [(T + 60 * n, host, name, n + 0.5) for host in "ab" for name in ("cpu", "load") for n in range(40)]
    frame = pd.DataFrame(long, columns=["time", "host", "metric", "value"])
    frame.to_parquet(tmp_path / "long.parquet", row_group_size=7)
    assert rows(tmp_path / "long.parquet") == rows(write(tmp_path, frame.to_csv(index=False)))
    assert rows(tmp_path / "long.parquet")[-1] == (T + 60 * 39, "b", {"cpu": 39.5, "load": 39.5})


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, partial(pd.DataFrame.to_csv, index=False)])
def test_series_that_come_one_after_another_are_never_merged(tmp_path, save):
    series = [(T + 60 * n, name, len(name)) for name in ("sda", "nvme0") for n in range(300)]
    frame, path = pd.DataFrame(series, columns=["time", "device", "value"]), tmp_path / "a"
    save(frame, path)
    assert rows(path)[-1] == (T + 60 * 299, "a", {"sda": 3, "nvme0": 5})
    save(frame.assign(queue=1), path)
    with pytest.raises(UserError, match="differ in the column 'device'"):
        rows(path)
    save(frame.assign(value=1, queue=1), path)  # mere repeats
    assert len(rows(path)) == 600


def test_a_plain_table_keeps_its_text(tmp_path):
    table = files.table(saved(tmp_path, {"bytes": [1, 2], "protocol": ["tcp", "udp"]}), Config())
    assert {name: column.tolist() for name, column in table.items()} == {"bytes": [1, 2], "protocol": ["tcp", "udp"]}


def test_a_refusal_names_its_cause(tmp_path):
    whole = saved(tmp_path, {"timestamp": MOMENTS, "cpu": [1, 2]}).read_bytes()
    with pytest.raises(UserError, match="damaged Parquet"):
        rows(write(tmp_path, whole[:-20], "cut.parquet"))
    with pytest.raises(UserError, match="is the time"):
        rows(saved(tmp_path, {"cpu": [1, 2]}))
    assert "give it as a plain file" in outlierd("parse", "-", input=whole, check=False).stderr


def test_samples_read_back_with_their_tags_though_columns_appear_late(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 1)
    first, second = Samples.of(WANT), Samples.of([(T + 120, "b", {"space": 97.5})])
    second.layouts[0] = Layout("b", ("space",), (("role", "db"), ("space_of", "/var")))
    with tables.writing(path := tmp_path / "out.parquet") as add:
        add(tables.of_samples(first))
        add(tables.of_samples(second))
    [read] = files.read([path], Config())
    assert list(read) == [*first, *second]
    assert [each.labels for each in read.layouts] == [(), second.layouts[0].labels]


def test_the_commands_give_the_same_results_in_parquet(tmp_path):
    outlierd("parse", write(tmp_path, as_json(range(500)), "in.jsonl"), "-o", "in.parquet", cwd=tmp_path)
    outlierd("replay", "in.jsonl", "--alerts", "alerts.jsonl", "--scores", "scores.csv", cwd=tmp_path)
    outlierd("replay", "in.parquet", "--alerts", "alerts.parquet", "--scores", "scores.parquet", cwd=tmp_path)

    def told(events):
        return [(each["id"], each["event"], each["summary"], each["metrics"][0]["value"]) for each in events]

    events = map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines())
    assert told(pq.read_table(tmp_path / "alerts.parquet").to_pylist()) == told(events) != []
    scores, text = pd.read_parquet(tmp_path / "scores.parquet"), pd.read_csv(tmp_path / "scores.csv", parse_dates=[0])
    pd.testing.assert_frame_equal(scores.drop(columns="host"), text.drop(columns="host"), atol=1e-6)
    assert "given twice" in outlierd("parse", "in.parquet", "-o", "in.parquet", cwd=tmp_path, check=False).stderr
