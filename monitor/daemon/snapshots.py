"""A scorer's or the fleet stage's partition of the compacted state topic: its snapshots and its open incidents.

Every snapshot has keys of its own, `snapshot/OFFSET/MILLISECONDS/PIECE`, so one that is cut short or comes late from
a frozen worker harms no other. All but the newest two are deleted. The piece `topic` has the id of the topic that is
read, since the offset means nothing in another topic of that name.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from monitor import events, snapshot
from monitor.config.kafka import Kafka
from monitor.daemon.delivery import Record
from monitor.daemon.wire import UNREADABLE
from monitor.engine.results import State
from monitor.events import Event
from monitor.kafka import Producer, TopicPartition
from monitor.kafka.compacted import read_compacted

log = logging.getLogger(__name__)

_INCIDENT = b"incident/"


class Label(NamedTuple):
    offset: int  # of the first record that the snapshot does not reflect
    milliseconds: int

    def key(self, piece: object) -> bytes:
        return f"snapshot/{self.offset}/{self.milliseconds}/{piece}".encode()


class SnapshotStore:
    def __init__(self, config: Kafka, tp: TopicPartition, end: int | None = None) -> None:
        self._tp = tp
        self._found = read_compacted(config, tp, end)
        self._keys = [key for key in self._found if key.startswith(b"snapshot/")]
        self._kept: Label | None = None

    def get(self, key: bytes) -> bytes | None:
        return self._found.get(key)

    def incidents(self) -> list[Event]:
        found = []
        for key, value in self._found.items():
            if key.startswith(_INCIDENT):
                try:
                    found.append(events.decode(value))
                except UNREADABLE as error:
                    log.error("%s[%d]: skipping the damaged record %r: %s", *self._tp, key, error)
        return found

    def snapshots(self) -> Iterator[tuple[Label, Iterator[State]]]:
        """Those that were written to their end, newest first. Reading the states may raise `Damaged`."""
        for key in reversed(self._keys):
            if key.endswith(b"/end"):
                with suppress(ValueError, TypeError):
                    label = Label(*map(int, key.split(b"/")[1:-1]))
                    pieces = (self._found.get(label.key(piece), b"") for piece in range(int(self._found[key])))
                    yield label, snapshot.decode(pieces)

    def is_of(self, label: Label, topic_id: str) -> bool:
        return self._found.get(label.key("topic"), topic_id.encode()) == topic_id.encode()

    def renumbered(self, label: Label | None) -> dict[bytes, bytes]:
        """The open incidents and this snapshot, for a topic that starts where the snapshot ends."""
        records = {key: value for key, value in self._found.items() if key.startswith(_INCIDENT)}
        if label:
            old, new = label.key(""), label._replace(offset=0).key("")
            records |= {new + key.removeprefix(old): value for key, value in self._found.items() if key.startswith(old)}
            records.pop(new + b"topic", None)
        return records

    def keep(self, label: Label | None) -> None:
        """Recovery is over. This snapshot is sound, and stays as the next one's fallback."""
        self._found, self._kept = {}, label

    def remember(self, changes: Iterable[Event]) -> Iterator[Record]:
        """The records that bring the open incidents up to date with these events."""
        topic, partition = self._tp
        for name, event in {event.id: event for event in changes}.items():
            value = None if event.event == "resolved" else events.encode(event)
            yield Record(topic, value, _INCIDENT + name.encode(), partition)

    def write(self, producer: Producer, topic_id: str, offset: int, states: Iterable[State]) -> int:
        """Returns the snapshot's size."""
        topic, partition = self._tp
        label, size, count = Label(offset, time.time_ns() // 1_000_000), 0, 0
        self._keys.append(label.key("topic"))
        producer.send(topic, topic_id.encode() or None, self._keys[-1], partition)
        for piece in chain(snapshot.encode(states), [b""]):
            self._keys.append(label.key(count if piece else "end"))
            producer.send(topic, piece or b"%d" % count, self._keys[-1], partition)
            size, count = size + len(piece), count + 1
        producer.flush()
        wanted = tuple(each.key("") for each in (label, self._kept) if each)
        for key in self._keys:
            if not key.startswith(wanted):
                producer.send(topic, None, key, partition)
        producer.flush()
        self._keys, self._kept = [key for key in self._keys if key.startswith(wanted)], label
        return size
