import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import files, snapshot
from monitor.config import Config
from monitor.files import order, source
from monitor.samples import Samples
from tests.files.reading import T, rows, write
from tests.support import outlierd


def fleet(ticks, hosts="abc"):
    return [(T + 60 * tick, host, {"x": tick}) for tick in range(ticks) for host in hosts]


def as_csv(samples):
    return "timestamp,host,x\n" + "".join(f"{time},{host},{values['x']}\n" for time, host, values in samples)


def as_json(samples):
    return "".join(f'{{"timestamp": {time}, "host": "{host}", "x": {values["x"]}}}\n' for time, host, values in samples)


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 2000)
    monkeypatch.setattr(order, "RUN", 600)
    monkeypatch.setattr(order, "FAN_IN", 3)


EXPORTS = {
    "newest first": lambda samples: samples[::-1],
    "host after host": lambda samples: sorted(samples, key=lambda row: row[1]),
    "host after host, in two halves": lambda samples: sorted(samples, key=lambda row: (row[2]["x"] >= 150, row[1])),
    "shuffled": lambda samples: [samples[row] for row in np.random.default_rng(0).permutation(len(samples))],
}


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("form", [as_csv, as_json])
@pytest.mark.parametrize("ticks", [3, 300])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_sorted(tmp_path, name, ticks, form):
    read = rows(write(tmp_path, form(EXPORTS[name](fleet(ticks)))))
    assert [row[0] for row in read] == [row[0] for row in fleet(ticks)]
    assert sorted(read, key=lambda row: row[:2]) == fleet(ticks)


def strays(samples):
    samples = list(samples)
    samples[40], samples[49] = samples[49], samples[40]
    samples[100:103] = [(time + 2 * 86400, host, values) for time, host, values in samples[100:103]]
    return [*samples[:200], samples[5], samples[199], *samples[200:]]


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("form", [as_csv, as_json])
@pytest.mark.parametrize(
    "stream",
    [strays(fleet(300, "a")), strays(fleet(300)), [(t + 7200 * (h == "b"), h, x) for t, h, x in fleet(300)]],
    ids=["one host", "three hosts", "one wrong clock"],
)
def test_a_stream_keeps_its_own_order(tmp_path, stream, form):
    assert rows(write(tmp_path, form(stream))) == stream


@pytest.mark.usefixtures("small_memory")
def test_files_are_merged_by_time_and_a_stray_row_holds_none_back(tmp_path):
    streams = [strays(fleet(300, "a")), *(fleet(300, host) for host in "bcde")]
    read = rows(*(write(tmp_path, as_csv(stream), f"{n}.csv") for n, stream in enumerate(streams)))
    for host, stream in zip("abcde", streams, strict=True):
        assert [row for row in read if row[1] == host] == stream
    assert [row for row in read if row[1] != "a"] == fleet(300, "bcde")
    assert all(abs(read.index(row) - 5 * row[2]["x"]) < 30 for row in streams[0][110:190])


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 20), max_size=12), max_size=8))
def test_sorting_on_disk_equals_a_stable_sort_in_memory(tmp_path_factory, batches):
    numbered = [[(t, f"h{t % 3}", {f"m{n % 2}": 100 * n + i}) for i, t in enumerate(b)] for n, b in enumerate(batches)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "RUN", 24)
        patch.setattr(order, "FAN_IN", 2)
        merged = order.Sorter(tmp_path_factory.mktemp("runs")).sort(map(Samples.of, numbered))
        read = [row for samples in merged for row in samples]
    assert read == sorted((row for batch in numbered for row in batch), key=lambda row: row[0])


@pytest.mark.parametrize("name", ["stream", "host after host"])
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(source, "BLOCK", 50_000)
    monkeypatch.setattr(order, "RUN", 16_000)
    monkeypatch.setattr(order, "FAN_IN", 4)
    monkeypatch.setattr(files, "BATCH_ROWS", 2000)
    monkeypatch.setattr(snapshot, "_PIECE", 20_000)

    def peak(ticks):
        path = write(tmp_path, as_csv(EXPORTS.get(name, list)(fleet(ticks))))
        tracemalloc.start()
        try:
            assert sum(map(len, files.read([path], Config()))) == 3 * ticks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # for what is imported on first use
    assert peak(40_000) < peak(10_000) + 1_000_000  # the extra rows alone would take twice that


def test_standard_input_is_sorted_like_a_file():
    piped = outlierd("parse", "-", input=as_csv(fleet(50, "a")[::-1])).stdout
    assert piped.count("\n") == 50
    assert piped == outlierd("parse", "-", input=as_json(fleet(50, "a"))).stdout
