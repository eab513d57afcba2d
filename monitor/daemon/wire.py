"""The records that stages send each other. Anyone can write to a topic, so reading them trusts nothing."""

import zlib

import msgspec

from monitor.commands import Command, Maintenance
from monitor.engine.batch import SampleBatch
from monitor.events import Event

COMMAND = b"command"  # the key of such a record in the samples topic
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


class EventBatch(msgspec.Struct, omit_defaults=True):
    """A record of the events topic."""

    partition: int
    population: int
    events: list[Event]
    window: Maintenance | None = None  # that of the pattern `*`, during which a dead feed is expected
    command: Command | None = None  # from the first partition, since all are given the same
    rollups: bytes = b""  # a packed sample batch
    watermark: float | None = None  # in the last record of a commit
    clock: float = 0.0
    stalled: bool = False  # the fleet stage's own note that it waits no longer for this partition


read_events = msgspec.json.Decoder(EventBatch).decode
_read_command = msgspec.json.Decoder(Command).decode


def seal(batch: bytes) -> bytes:
    """A sample batch's key is its checksum, because compiled code indexes arrays by its contents."""
    return b"%08x" % zlib.crc32(batch)


def read_work(key: bytes | None, value: bytes) -> SampleBatch | Command:
    """A record of the samples topic."""
    if key == COMMAND:
        command: Command = _read_command(value)
        return command
    if key != seal(value):
        raise ValueError("its key is not its checksum")
    return SampleBatch.unpack(value)
