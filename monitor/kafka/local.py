"""Topics and committed offsets in one SQLite file, so that the daemon's stages can run with no broker.

One process writes it, so each group has one member, and nobody needs fencing. A transaction is SQLite's.
"""

import fcntl
import logging
import re
import socket
import sqlite3
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from monitor.config.kafka import Kafka
from monitor.errors import UserError
from monitor.kafka import base
from monitor.kafka.base import Batch, CommittedOffset, Denied, KafkaError, LocalLog, Topic, TopicInfo, TopicPartition
from monitor.kafka.cluster import Cluster

log = logging.getLogger(__name__)

VERSION = 1
RETENTION = 90 * 86400.0  # of a topic that names none
COMPACTION_LAG = 300.0  # so that an export can read a moment that has passed
CLEAN_EVERY = 60.0

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE topics (name TEXT PRIMARY KEY, settings BLOB);
CREATE TABLE partitions (
    id INTEGER PRIMARY KEY, topic TEXT, number INTEGER, start INTEGER DEFAULT 0, end INTEGER DEFAULT 0,
    UNIQUE (topic, number)
);
CREATE TABLE records (
    partition INTEGER, offset INTEGER, written REAL, key BLOB, headers BLOB, value BLOB, UNIQUE (partition, offset)
);
CREATE TABLE commits (reader TEXT, partition INTEGER, offset INTEGER, note TEXT, PRIMARY KEY (reader, partition));
PRAGMA user_version = {VERSION};
COMMIT;
"""
_ID = "(SELECT id FROM partitions WHERE topic = ? AND number = ?)"

_writing = threading.Lock()  # SQLite's own lock is polled, and so is neither fair nor prompt
_written = threading.Condition()

type _Record = tuple[bytes | None, bytes | None, bytes | None]  # key, headers and value


def settings(path: Path, kafka: Kafka) -> LocalLog:
    """For the file's group, which keeps its first name. Of `kafka`, only what is not about brokers counts."""
    kept = {name: getattr(kafka, name) for name in ("partitions", "hosts_per_partition", "snapshot_interval")}
    config = LocalLog(path=path, group=re.sub(r"[^\w.-]", "-", f"watch-{socket.gethostname()}", flags=re.ASCII), **kept)
    with LocalCluster(config) as cluster:
        found = cluster.query("SELECT name FROM topics WHERE name LIKE '%.samples'")
    return config.model_copy(update={"group": found[0][0].removesuffix(".samples")}) if found else config


@contextmanager
def owning(path: Path) -> Iterator[None]:
    """Makes this process the file's writer. It creates the file if need be, and cleans it from time to time."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another outlierd is using {path}: stop it, or choose another state_dir") from None
        with _translated(path), closing(sqlite3.connect(path, autocommit=True)) as database:
            if not database.execute("SELECT 1 FROM sqlite_schema").fetchall():
                database.executescript(_SCHEMA)
        stop = threading.Event()
        threading.Thread(target=_keep_clean, args=(LocalLog(path=path), stop), name="cleaner", daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _keep_clean(config: LocalLog, stop: threading.Event) -> None:
    while not stop.wait(CLEAN_EVERY):
        try:
            with LocalCluster(config) as cluster:
                cluster.clean(time.time())
        except KafkaError as error:
            log.warning("%s", error)


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:  # such as a full disk, which may pass
        raise KafkaError(f"cannot use {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise Denied(f"{path} is damaged ({error}): move it away to start afresh") from error


class LocalCluster(Cluster):
    config: LocalLog

    def __init__(self, config: LocalLog, timeout: float = 10) -> None:
        super().__init__(config)
        with _translated(config.path):
            address = f"{config.path.absolute().as_uri()}?mode=rw"
            self._database = sqlite3.connect(
                address, timeout=base.PATIENCE, uri=True, autocommit=True, check_same_thread=False
            )
        self._made.callback(self._database.close)
        try:
            if (version := self.query("PRAGMA user_version")[0][0]) != VERSION:
                cause = "is from a newer release" if version else "is not a state file of `outlierd watch`"
                raise Denied(f"{config.path} {cause}")
            self.query(f"PRAGMA journal_size_limit = {base.FETCH_BYTES}")
        except KafkaError:
            self.close()
            raise

    def query(self, text: str, *values: object) -> list[Any]:
        with _translated(self.config.path):
            return self._database.execute(text, values).fetchall()

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        counts = dict(self.query("SELECT topic, count(*) FROM partitions GROUP BY topic"))
        return {name: TopicInfo("", counts[name], 0) for name in topics if name in counts}

    def settings(self, topic: str) -> dict[str, str]:
        [(settings,)] = self.query("SELECT settings FROM topics WHERE name = ?", topic)
        return msgspec.json.decode(settings, type=dict[str, str])

    def brokers(self) -> int:
        return 0

    def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets("start", partitions)

    def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets("end", partitions)

    def committed_offsets(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        text = "SELECT topic, number, offset, note FROM commits JOIN partitions ON id = partition WHERE reader = ?"
        return {(topic, number): CommittedOffset(*rest) for topic, number, *rest in self.query(text, group)}

    def commit(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        self.write({}, group, {tp: CommittedOffset(offset) for tp, offset in offsets.items()})

    def create(self, topics: Sequence[Topic]) -> None:
        with self._transaction():
            for topic in topics:
                settings = msgspec.json.encode({**topic.settings, **topic.preferences})
                if self.query("INSERT OR IGNORE INTO topics VALUES (?, ?) RETURNING 1", topic.name, settings):
                    for number in range(max(topic.partitions, 1)):
                        self.query("INSERT INTO partitions (topic, number) VALUES (?, ?)", topic.name, number)

    def fetch(self, tp: TopicPartition, offset: int, size: int) -> Batch | None:
        text = (
            f"SELECT offset, key, headers, value FROM records WHERE partition = {_ID} AND offset >= ? ORDER BY offset"
        )
        rows = []
        with _translated(self.config.path), closing(self._database.execute(text, (*tp, offset))) as cursor:
            for row in cursor:
                rows.append(row)
                if (size := size - len(row[3] or b"")) <= 0:
                    break
        if not rows:
            return None
        offsets, keys, headers, values = map(list, zip(*rows, strict=True))
        values = [each or b"" for each in values]
        return Batch(tp, offsets, keys, values, lambda at: msgspec.msgpack.decode(headers[at]) if headers[at] else {})

    def write(
        self,
        records: Mapping[TopicPartition, list[_Record]],
        group: object = None,
        commits: Mapping[TopicPartition, CommittedOffset] = {},
    ) -> None:
        """All or nothing, and on disk when it returns."""
        now = time.time()
        with self._transaction():
            for tp, own in records.items():
                text = f"UPDATE partitions SET end = end + ? WHERE id = {_ID} RETURNING id, end"
                [(partition, end)] = self.query(text, len(own), *tp)
                rows = ((partition, offset, now, *record) for offset, record in enumerate(own, end - len(own)))
                self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", rows)
            for tp, committed in commits.items():
                self.query(f"REPLACE INTO commits VALUES (?, {_ID}, ?, ?)", group, *tp, *committed)
        if records:
            with _written:
                _written.notify_all()

    def clean(self, now: float) -> None:
        """Compaction and retention, as each topic's settings ask."""
        for partition, topic in self.query("SELECT id, topic FROM partitions"):
            settings = self.settings(topic)
            with self._transaction():
                if settings.get("cleanup.policy") == "compact":
                    self._compact(partition, self._first_since(partition, now - COMPACTION_LAG))
                else:
                    self._expire(partition, float(settings.get("retention.ms", 1000 * RETENTION)) / 1000)

    def _compact(self, partition: int, end: int) -> None:
        old = "partition = ?1 AND offset < ?2"
        latest = f"SELECT max(offset) FROM records WHERE {old} GROUP BY key"
        self.query(f"DELETE FROM records WHERE {old} AND (value IS NULL OR offset NOT IN ({latest}))", partition, end)

    def _expire(self, partition: int, retention: float) -> None:
        """Age counts from the last record that all have read, so that a long stop cannot cost what recovery needs."""
        text = "SELECT written, offset FROM records WHERE partition = ?1 AND offset < coalesce("
        text += "(SELECT min(offset) FROM commits WHERE partition = ?1), 1e18) ORDER BY offset DESC LIMIT 1"
        for written, last in self.query(text, partition):
            start = min(self._first_since(partition, written - retention), last)
            self.query("DELETE FROM records WHERE partition = ? AND offset < ?", partition, start)
            self.query("UPDATE partitions SET start = ? WHERE id = ?", start, partition)

    def _first_since(self, partition: int, moment: float) -> int:
        text = "SELECT coalesce((SELECT min(offset) FROM records WHERE partition = id AND written >= ?), end)"
        return int(self.query(f"{text} FROM partitions WHERE id = ?", moment, partition)[0][0])

    def _offsets(self, column: str, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        found = {
            (topic, number): at for topic, number, at in self.query(f"SELECT topic, number, {column} FROM partitions")
        }
        return {tp: found[tp] for tp in partitions}

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with _writing, _translated(self.config.path):
            self.query("BEGIN IMMEDIATE")
            try:
                yield
                self.query("COMMIT")
            finally:
                if self._database.in_transaction:
                    self.query("ROLLBACK")

    def _new_consumer(self, group: str | None, whole: bool) -> base.Consumer:
        return Consumer(self, group)

    def _new_producer(self, transactional_id: str | None) -> base.Producer:
        return Producer(self)


class Consumer(base.Consumer):
    cluster: LocalCluster

    def __init__(self, cluster: LocalCluster, group: str | None) -> None:
        super().__init__(cluster)
        self._group = group
        self._ends: Mapping[TopicPartition, int] = {}  # of partitions whose last records compaction has removed

    def commit(self, commits: Mapping[TopicPartition, CommittedOffset]) -> None:
        self.cluster.write({}, self._group, commits)

    def membership(self) -> object:
        return self._group

    def close(self) -> None:
        pass

    def _subscribe(self, topics: Sequence[str]) -> None:
        self._dealt = self.cluster.partitions(topics)

    def _committed(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, CommittedOffset | None]:
        found = self.cluster.committed_offsets(str(self._group))
        return {tp: found.get(tp) for tp in partitions}

    def _start(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._ends = {}

    def _poll(self, timeout: float) -> list[Batch]:
        if not self.settled:
            return []
        with _written:
            waiting = _written.wait_for(self._waiting, timeout)
        found = {tp: self.cluster.fetch(tp, self.positions[tp], base.FETCH_BYTES // len(waiting)) for tp in waiting}
        self._ends = {**self._ends, **{tp: waiting[tp] for tp, batch in found.items() if not batch}}
        return list(filter(None, found.values()))

    def _waiting(self) -> dict[TopicPartition, int]:
        ends = self.cluster.ends(self.positions.keys() - self._paused)
        return {tp: end for tp, end in ends.items() if not self.reached(tp, end)}

    def _position(self, tp: TopicPartition) -> int:
        return self._ends.get(tp, 0)

    def _pause(self, pause: set[TopicPartition], resume: set[TopicPartition]) -> None:
        pass  # `_waiting` looks at the base's record of them


class Producer(base.Producer):
    def __init__(self, cluster: LocalCluster) -> None:
        self._cluster = cluster
        self._records: dict[TopicPartition, list[_Record]] = {}
        self._partitions: dict[str, int] = {}
        self._queued, self._in_transaction = 0, False

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Mapping[str, bytes] | None = None,
    ) -> None:
        if partition is None:
            if topic not in self._partitions:
                self._partitions[topic] = len(self._cluster.partitions([topic]))
            partition = zlib.crc32(key or b"") % self._partitions[topic]
        record = key, msgspec.msgpack.encode(headers) if headers else None, value
        self._records.setdefault((topic, partition), []).append(record)
        self._queued += len(value or b"")
        if self._queued > base.FETCH_BYTES:
            self.flush()

    def flush(self, timeout: float = base.PATIENCE) -> None:
        if self._records and not self._in_transaction:
            self._cluster.write(self._take())

    def begin(self) -> None:
        self._in_transaction = True

    def commit(self, commits: Mapping[TopicPartition, CommittedOffset], consumer: base.Consumer) -> None:
        self._in_transaction = False
        self._cluster.write(self._take(), consumer.membership(), commits)

    def close(self) -> None:
        pass

    def _take(self) -> dict[TopicPartition, list[_Record]]:
        records, self._records, self._queued = self._records, {}, 0
        return records
