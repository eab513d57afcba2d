"""`import outlierd`, held against the command."""

import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import outlierd
from benchmarks import agents
from monitor.demo import Fault, Simulation
from tests import support

TICKS = 420
ROWS = [
    {"timestamp": pd.Timestamp(at, unit="s", tz="UTC"), "host": host, **values}
    for at, host, values in Simulation(
        3, faults=[Fault("runaway", 0, 330, 20), Fault("runaway", 1, TICKS - 6, 20)]
    ).samples(0, TICKS)
]
FRAME = pd.DataFrame(ROWS)


def told(*results):
    return [row for each in results for row in pa.table(each.events).select(["id", "event", "summary"]).to_pylist()]


def scores(*results):
    return [score for each in results for score in pa.table(each.scores)["score"].to_pylist()]


@pytest.fixture(scope="module")
def whole():
    return outlierd.replay(FRAME)


def test_it_finds_what_the_command_finds(whole, tmp_path):
    done = support.outlierd("replay", "-", "--scores", tmp_path / "scores.csv", input=FRAME.to_csv(index=False))
    events = pd.read_json(io.StringIO(done.stdout), lines=True, dtype={"id": str})
    assert told(whole) == events[["id", "event", "summary"]].to_dict("records")
    pd.testing.assert_frame_equal(whole.scores, pd.read_csv(tmp_path / "scores.csv", parse_dates=[0]), atol=1e-6)
    assert whole.incidents.host.tolist() == [ROWS[0]["host"], ROWS[1]["host"]]
    assert whole.incidents.resolved_at.isna().tolist() == [False, True]
    assert whole.incidents.metrics[0][0]["name"] == "cpu"
    assert repr(whole) in done.stderr


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (FRAME.set_index("timestamp").rename_axis(None).astype({"host": "category", "cpu": "Float64"}), pd.DataFrame),
        (FRAME.set_index(["host", "timestamp"]), pd.DataFrame),
        (FRAME.melt(["timestamp", "host"]), pd.DataFrame),
        (FRAME.astype(object), pd.DataFrame),
        (pl.DataFrame(FRAME), pl.DataFrame),
        (pl.DataFrame(FRAME).lazy().cast({"host": pl.Categorical}), pl.DataFrame),
        (pa.table(FRAME).to_reader(100), pa.Table),
        (ROWS, pa.Table),
    ],
)
def test_each_kind_of_table_gives_the_same_results_in_its_own_kind(whole, data, kind):
    found = outlierd.replay(data)
    assert {type(found.incidents), type(found.events), type(found.scores)} == {kind}
    assert (told(found), scores(found)) == (told(whole), scores(whole))


@pytest.mark.parametrize("data", [FRAME, ROWS])
def test_batches_and_a_restart_change_nothing(whole, data, tmp_path):
    first = outlierd.Monitor()
    results = [first.push(data[start:end]) for start, end in ((0, 0), (0, 1), (1, 500), (500, 1000))]
    first.save(tmp_path / "state")
    second = outlierd.Monitor(state=str(tmp_path / "state"))
    results += [second.push(data[1000:]), second.finish()]
    assert (told(*results), scores(*results)) == (told(whole), scores(whole))


def test_the_last_samples_events_are_not_lost(whole):
    opened = whole.incidents.opened_at[0]
    assert outlierd.replay(FRAME[FRAME.timestamp <= opened]).incidents.id.tolist() == [whole.incidents.id[0]]


def test_a_role_is_read_from_a_table_and_its_trouble_is_one_incident():
    fleet = Simulation(6, faults=[Fault("runaway", host, 330, 20) for host in range(6)])
    frame = pl.DataFrame([{"time": at, "host": host, **values} for at, host, values in fleet.samples(0, 345)])
    events = outlierd.replay(frame.with_columns(role=pl.lit("shop"))).events
    assert events.filter(kind="fleet", event="opened")["group"].to_list() == ["shop"]


def test_an_agents_records_are_assembled():
    monitor, readings = outlierd.Monitor(), agents.readings(2, 10)
    results = [monitor.push(agents.telegraf_lines(each)) for each in readings]
    assert 0 < len(scores(*results)) < len(scores(*results, monitor.finish())) == len(readings)


def test_bad_cells_and_records_stop_nothing_and_the_frame_is_left_alone():
    frame = FRAME[:6].astype({"cpu": object, "timestamp": object})
    frame.loc[1, "cpu"], frame.loc[2, "timestamp"] = "broken", "soon"
    before, monitor = frame.copy(), outlierd.Monitor()
    found = monitor.push(frame)
    assert (len(found.scores), found.skipped) == (5, {"row": 1, "value": 1})
    pd.testing.assert_frame_equal(frame, before)
    assert monitor.push(frame[2:3]).skipped == {"row": 1}
    found = monitor.push(["{", ROWS[6], {"host": "a", "cpu": 1}, json.dumps(ROWS[7], default=str)])
    assert (len(found.scores), found.skipped) == (2, {"record": 2})


def test_settings_come_from_a_dict_or_a_file_and_never_from_the_working_folder(tmp_path, monkeypatch):
    settings = {"detection": {"metrics": {"cpu": {"ignore": True}}}}
    path = support.write_config(tmp_path, **settings)
    monkeypatch.chdir(tmp_path)
    FRAME[["timestamp", "host", "cpu"]].assign(load=1).to_parquet("in.parquet")
    assert [len(outlierd.replay("in.parquet", each).incidents) for each in (settings, path, None)] == [0, 0, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FRAME[["host", "cpu"]], "is the time"),
        (
            pd.concat({host: own.set_index("timestamp")[["cpu"]] for host, own in FRAME.groupby("host")}),
            "differ in the column",
        ),
        (FRAME[:0], "no usable sample"),
        ([], "no usable sample"),
    ],
)
def test_a_refusal_names_its_cause(data, cause):
    with pytest.raises(outlierd.UserError, match=cause):
        outlierd.replay(data)
