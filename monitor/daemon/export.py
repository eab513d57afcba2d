"""A group's whole state as one file, from which a group on any cluster can go on. It runs no detector.

The file is a zip of MessagePack records, a member for each partition. Offsets mean nothing on another cluster, so each
member says only which of its records the stage has dealt with and which it has yet to read.
"""

import bisect
import logging
import time
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from compression.zstd import ZstdError
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from monitor import events, snapshot
from monitor.alerts import GROUP_HEADER, events_in
from monitor.atomic import replacing
from monitor.config.kafka import Kafka
from monitor.daemon.snapshots import Label, SnapshotStore
from monitor.daemon.stages.fleet import STATE_KEY, FleetState
from monitor.errors import UserError
from monitor.kafka import Batch, Cluster, TopicPartition
from monitor.kafka.compacted import read_compacted, read_range
from monitor.kafka.topics import KafkaNames

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
STILL_FOR, ATTEMPTS = 0.2, 300

type Records = list[tuple[bytes | None, bytes]]


class Manifest(msgspec.Struct):
    version: Literal[1]
    partitions: int
    open_incidents: int


class Member(msgspec.Struct):
    role: Literal["samples", "events", "state", "notify", "alerts"]
    partition: int | None  # None goes by the key
    read: Records
    unread: Records = []


class Cut(NamedTuple):
    """One moment of the group."""

    ends: Mapping[TopicPartition, int]
    committed: Mapping[TopicPartition, int]


def export(config: Kafka, path: Path) -> Manifest:
    """The group may be running or stopped."""
    names = KafkaNames(config)
    with Cluster(config) as cluster:
        if not (partitions := len(cluster.partitions([names.samples]))):
            raise UserError(f"there is no group {config.group} here: the topic {names.samples} does not exist")
        cut = _cut(cluster, names)
    ledger = _ledger(names, cut)
    alerts, still_open = _alerts(names, cut, ledger)
    manifest = Manifest(1, partitions, still_open)
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        for member in chain(_scorers(names, cut, partitions), _fleet(names, cut), [alerts, ledger]):
            archive.writestr(f"{member.role}-{member.partition or 0}.msgpack", msgspec.msgpack.encode(member))
    return manifest


def restore(config: Kafka, path: Path) -> Manifest:
    """Into a group that has never run. It gets the file's number of partitions."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            deque(_members(archive), 0)  # a damaged file must not leave half a group
            with Cluster(config.model_copy(update={"partitions": manifest.partitions})) as cluster:
                _fill(cluster, _members(archive))
    except (zipfile.BadZipFile, KeyError, EOFError, msgspec.DecodeError, ZstdError) as error:
        raise UserError(f"{path} is damaged, or was not written by `outlierd export`: {error}") from error
    return manifest


def _cut(cluster: Cluster, names: KafkaNames) -> Cut:
    """Taken while no event is being written, so that every stage's records agree on the incidents."""
    handed_on = cluster.partitions([names.events, names.config.alerts_topic])
    others = cluster.partitions([names.samples, names.state, names.notify])
    for _ in range(ATTEMPTS):
        before = cluster.ends(handed_on)
        time.sleep(STILL_FOR)
        groups = map(cluster.committed_offsets, (names.scorers, names.fleet, names.notify))
        committed = {tp: at.offset for offsets in groups for tp, at in offsets.items()}
        ends = cluster.ends(others)
        time.sleep(STILL_FOR)
        if cluster.ends(handed_on) == before:
            return Cut(before | ends, committed)
    raise UserError("the group writes events without a pause: let it catch up, or stop it, and export again")


def _scorers(names: KafkaNames, cut: Cut, partitions: int) -> Iterator[Member]:
    for partition in range(partitions):
        samples, state = (names.samples, partition), names.state_of(partition)
        store, committed = SnapshotStore(names.config, state, cut.ends[state]), cut.committed.get(samples, 0)
        label = _newest_sound(store, committed)
        yield Member("state", state[1], list(store.renumbered(label).items()))
        batches = read_range(names.config, samples, label.offset if label else None, cut.ends[samples])
        yield Member("samples", partition, *_split(batches, committed))


def _newest_sound(store: SnapshotStore, committed: int) -> Label | None:
    for label, states in store.snapshots():
        if label.offset <= committed:
            try:
                deque(states, 0)
            except snapshot.Damaged as error:
                log.error("%s; falling back to what came before", error)
            else:
                return label
    return None


def _fleet(names: KafkaNames, cut: Cut) -> Iterator[Member]:
    tp, state = (names.events, 0), names.state_of(None)
    store, committed = SnapshotStore(names.config, state, cut.ends[state]), cut.committed.get(tp, 0)
    saved = msgspec.msgpack.decode(value, type=FleetState) if (value := store.get(STATE_KEY)) else None
    label = _newest_sound(store, committed := saved.offset if saved else committed)
    read, unread = _split(read_range(names.config, tp, label.offset if label else None, cut.ends[tp]), committed)
    memory = store.renumbered(label)
    if saved:
        memory[STATE_KEY] = msgspec.msgpack.encode(msgspec.structs.replace(saved, offset=len(read), topic=""))
    yield Member("state", state[1], list(memory.items()))
    yield Member("events", 0, read, unread)


def _alerts(names: KafkaNames, cut: Cut, ledger: Member) -> tuple[Member, int]:
    """The events that still matter, and the number of open incidents."""
    config, member, is_open = names.config, Member("alerts", None, []), {}
    for tp in (tp for tp in cut.ends if tp[0] == config.alerts_topic):
        read_until = cut.committed.get(tp)
        for records, start, end in ((member.read, None, read_until or 0), (member.unread, read_until, cut.ends[tp])):
            for event in events_in(read_range(config, tp, start, end), config.group):
                records.append((event.id.encode(), events.encode(event)))
                is_open[event.id.encode()] = event.event != "resolved"
    # An incident that has ended matters only if the notifier still has it in its ledger.
    wanted = {key for key, _ in ledger.read} | {key for key, still in is_open.items() if still}
    member.read, member.unread = ([each for each in part if each[0] in wanted] for part in (member.read, member.unread))
    return member, sum(is_open.values())


def _ledger(names: KafkaNames, cut: Cut) -> Member:
    tp = (names.notify, 0)
    return Member("notify", 0, list(read_compacted(names.config, tp, cut.ends[tp]).items()))


def _split(batches: Iterable[Batch], committed: int) -> tuple[Records, Records]:
    read: Records = []
    unread: Records = []
    for batch in batches:
        records, count = list(zip(batch.keys, batch.values, strict=True)), bisect.bisect_left(batch.offsets, committed)
        read += records[:count]
        unread += records[count:]
    return read, unread


def _members(archive: zipfile.ZipFile) -> Iterator[Member]:
    return (msgspec.msgpack.decode(archive.read(name), type=Member) for name in archive.namelist() if name != MANIFEST)


def _fill(cluster: Cluster, members: Iterable[Member]) -> None:
    config, names = cluster.config, KafkaNames(cluster.config)
    own = [names.samples, names.events, names.state, names.notify]
    if any(cluster.ends(cluster.partitions(own)).values()):
        raise UserError(f"the group {config.group} has records already: restore into a new kafka.group, before it runs")
    if (partitions := names.prepare(cluster)) != config.partitions:
        raise UserError(f"{names.samples} has {partitions} partitions, and the exported group had {config.partitions}")
    producer, readers = cluster.producer(), {"samples": names.scorers, "alerts": names.notify}
    for member in members:
        topic = config.alerts_topic if member.role == "alerts" else f"{config.group}.{member.role}"
        headers = {GROUP_HEADER: config.group.encode()} if member.role == "alerts" else None
        for records in (member.read, member.unread):
            for key, value in records:
                producer.send(topic, value, key, member.partition, headers)
            producer.flush()
            if records is member.read and member.role in readers:
                ends = cluster.ends([tp for tp in cluster.partitions([topic]) if member.partition in (None, tp[1])])
                cluster.commit(readers[member.role], ends)
