"""The file in which `watch` keeps its topics."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.kafka import Cluster, CommittedOffset, Denied, KafkaError, Topic, local
from monitor.kafka.compacted import read_compacted, read_range
from monitor.kafka.topics import COMPACTED, KafkaNames

TP = ("topic", 0)


@pytest.fixture
def cluster(tmp_path):
    with local.owning(path := tmp_path / "a ?földer#" / "state.db"), Cluster(local.settings(path, Kafka())) as cluster:
        yield cluster


def values(cluster):
    return [value for batch in read_range(cluster.config, TP) for value in batch.values]


def send(cluster, records):
    producer = cluster.producer()
    for key, value in records:
        producer.send(TP[0], value, key)
    producer.flush()


def test_a_transaction_is_all_or_nothing(cluster):
    cluster.create([Topic(TP[0])])
    member = cluster.member("group", [TP[0]])
    for value in (b"lost", b"kept"):
        producer = cluster.producer(transactional=True)
        producer.begin()
        producer.send(TP[0], value * 2_000_000)  # more than is ever queued outside one
        producer.flush()
        if value == b"kept":
            producer.commit({TP: CommittedOffset(1, "note")}, member)
    assert values(cluster) == [b"kept" * 2_000_000]
    assert cluster.committed_offsets("group") == {TP: CommittedOffset(1, "note")}


def test_a_full_disk_loses_nothing_that_was_written_and_passes(cluster):
    cluster.create([Topic(TP[0])])
    send(cluster, [(None, b"before")])
    cluster.query("PRAGMA max_page_count = 50")
    with pytest.raises(KafkaError, match="disk is full") as failure:
        send(cluster, [(None, b"small"), (None, bytes(1_000_000))])
    assert not isinstance(failure.value, Denied)
    send(cluster, [(None, b"after")])
    assert values(cluster) == [b"before", b"after"]


_RECORDS = st.lists(st.tuples(st.sampled_from([b"a", b"b", b"c"]), st.none() | st.binary(min_size=1, max_size=3)))


@settings(max_examples=25)
@given(_RECORDS, _RECORDS)
def test_compaction_keeps_each_keys_last_value_and_no_other(first, second):
    with (
        tempfile.TemporaryDirectory() as folder,
        local.owning(path := Path(folder, "state.db")),
        Cluster(local.settings(path, Kafka())) as cluster,
    ):
        cluster.create([Topic(TP[0], 1, COMPACTED)])
        send(cluster, first)
        moment, end = time.time(), cluster.ends([TP])[TP]
        send(cluster, second)
        cluster.clean(moment + local.COMPACTION_LAG)
        assert read_compacted(cluster.config, TP, end) == {key: value for key, value in dict(first).items() if value}
        cluster.clean(time.time() + local.COMPACTION_LAG)
        table = {key: value for key, value in dict(first + second).items() if value}
        assert read_compacted(cluster.config, TP) == table
        assert len(values(cluster)) == len(table)


def test_retention_counts_from_what_has_been_read_and_gives_the_space_back(cluster, monkeypatch):
    cluster.create([Topic(TP[0], 1, {"retention.ms": "2500"})])
    for second in range(10):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda at=1e9 + second: at)
            send(cluster, [(None, b"%d" % second * 500_000)])
    cluster.commit("slow", {TP: 8})
    cluster.commit("quick", {TP: 10})
    cluster.clean(time.time())
    assert [value[:1] for value in values(cluster)] == [b"5", b"6", b"7", b"8", b"9"]
    assert cluster.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0] < 3e6


def test_a_file_has_one_writer(cluster):
    with pytest.raises(UserError, match="another outlierd is using"), local.owning(cluster.config.path):
        pass


def test_the_group_outlives_the_machines_name(cluster, monkeypatch):
    KafkaNames(cluster.config).prepare(cluster)
    monkeypatch.setattr("socket.gethostname", lambda: "a new container")
    assert local.settings(cluster.config.path, Kafka(group="other")).group == cluster.config.group


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "is damaged"),
        ("CREATE TABLE theirs (x)", "is not a state file"),
        ("CREATE TABLE later (x); PRAGMA user_version = 99", "is from a newer release"),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, script, cause):
    path = tmp_path / "state.db"
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("hello" * 1000)
    before = path.read_bytes()
    with pytest.raises(Denied, match=cause), local.owning(path):
        local.settings(path, Kafka())
    assert path.read_bytes() == before
