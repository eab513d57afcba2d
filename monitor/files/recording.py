"""Kafka records as JSON lines, with nothing lost. The field names are those of `kcat -J`."""

from collections.abc import Iterator

import msgspec

from monitor.commands import Command
from monitor.kafka.base import Batch


class RecordedMessage(msgspec.Struct, omit_defaults=True):
    """Bytes that are not UTF-8 go in the base64 fields."""

    topic: str
    partition: int
    offset: int
    key: str | None = None
    key_base64: bytes | None = None
    payload: str | None = None
    payload_base64: bytes | None = None
    command: Command | None = None  # an operator's, in place of a payload
    after: dict[str, float] = {}  # each host's last sample before the command, if it came since the one before

    def raw(self) -> tuple[bytes | None, bytes]:
        key = self.key_base64 if self.key is None else self.key.encode()
        return key, self.payload_base64 or (self.payload or "").encode()


decode = msgspec.json.Decoder(RecordedMessage).decode
encode_lines = msgspec.json.Encoder().encode_lines


def encode(batch: Batch) -> bytes:
    def entries() -> Iterator[RecordedMessage]:
        for offset, key, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
            yield RecordedMessage(*batch.topic_partition, offset, *_text_or_bytes(key), *_text_or_bytes(value))

    return encode_lines(entries())


def _text_or_bytes(data: bytes | None) -> tuple[str | None, bytes | None]:
    try:
        return None if data is None else data.decode(), None
    except UnicodeDecodeError:
        return None, data
