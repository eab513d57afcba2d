"""A saved group's topics and committed offsets, and how they are put back on a broker."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import confluent_kafka
import msgspec
from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition, errors

from tests.support import create_topic, unique, wait_for

FOLDER = Path(__file__).parent
COMPACTED = ("state", "notify")  # nothing refers to an offset in these


class Partition(msgspec.Struct):
    role: str
    number: int
    records: list[tuple[int, bytes | None, bytes | None]]  # offset, key, value
    end: int


class Saved(msgspec.Struct):
    partitions: list[Partition]
    offsets: dict[str, list[tuple[str, int, int, str]]]  # by group: the topic's role, partition, offset, metadata


def settings(hook):
    receivers = {"hook": {"type": "webhook", "url": hook.url}}
    return {"kafka": {"partitions": 2}, "notify": {"receivers": receivers, "wait": 0, "history_wait": 0}}


def topics(rig):
    kafka = rig.config.kafka
    own = {role: f"{kafka.group}.{role}" for role in ("samples", "events", *COMPACTED)}
    return {"metrics": rig.topic, "alerts": kafka.alerts_topic, **own}


def groups(rig):
    group = rig.config.kafka.group
    return {"router": group, **{role: f"{group}.{role}" for role in ("scorers", "fleet", "notify")}}


def restore(rig):
    """Under the rig's own names, with each record at the offset that it had."""
    saved, names = msgspec.msgpack.decode((FOLDER / "group.msgpack").read_bytes(), type=Saved), topics(rig)
    for role in names.keys() - {"metrics"}:
        count = sum(each.role == role for each in saved.partitions)
        create_topic(rig.broker, names[role], count, cleanup_policy="compact" if role in COMPACTED else "delete")
    options = {"bootstrap.servers": rig.broker, "enable.idempotence": True, "log_level": 0, "retry.backoff.ms": 10}
    plain = confluent_kafka.Producer(options)
    transactional = confluent_kafka.Producer(options | {"transactional.id": unique()})
    transactional.init_transactions(120)
    with closing(KafkaAdminClient(bootstrap_servers=rig.broker)) as admin:
        for role, number, records, end in map(msgspec.structs.astuple, saved.partitions):
            for _ in range(start := 0 if role in COMPACTED else records[0][0]):
                plain.produce(names[role], b"", partition=number)
            following = [*(offset for offset, _, _ in records[1:]), end]
            for (offset, key, value), after in zip(records, following, strict=True):
                if role in COMPACTED or after == offset + 1:
                    plain.produce(names[role], value, key, number)
                else:  # a commit marker has the next offset
                    assert plain.flush(120) == 0
                    transactional.begin_transaction()
                    transactional.produce(names[role], value, key, number)
                    transactional.commit_transaction(120)
                    wait_for(partial(_ends_at, admin, TopicPartition(names[role], number), after), pause=0.005)
            assert plain.flush(120) == 0
            if start:
                admin.delete_records({TopicPartition(names[role], number): start})
        for role, group in groups(rig).items():
            offsets = {
                TopicPartition(names[topic], number): OffsetAndMetadata(offset, metadata, -1)
                for topic, number, offset, metadata in saved.offsets[role]
            }
            wait_for(partial(_commit, admin, group, offsets))


def _ends_at(admin, partition, offset):
    return admin.list_partition_offsets({partition: OffsetSpec.LATEST})[partition].offset == offset


def _commit(admin, group, offsets):
    with suppress(errors.RetriableError):  # a new broker has yet to set up its coordinator
        return set(admin.alter_group_offsets(group, offsets).values()) == {errors.NoError}
