"""The engine's states as bytes: versioned, checksummed, compressed, and never a pickle.

The states form one stream of length-prefixed MessagePack records, which is cut into pieces. A piece is a header
and one zstd frame. Its checksum continues that of the piece before, so a lost, swapped or foreign piece shows
before any of its bytes are used.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor.atomic import replacing
from monitor.engine.migration import upgrade
from monitor.engine.results import State
from monitor.errors import UserError

VERSION = 2
_MAGIC = b"outlierd"
_HEADER = struct.Struct("<8sHI")  # magic, version, checksum of the rest: a last-piece flag and the frame
_LENGTH = struct.Struct("<I")
_PIECE = 880_000  # before compression, which adds under 0.5% at worst; Kafka's default limit is 1 MB


class Damaged(UserError):
    """The bytes are not a whole snapshot that this release can read."""


class _Type(msgspec.Struct, frozen=True, array_like=True):
    """A numpy dtype. A record's fields are (name, type, shape, offset)."""

    code: str
    fields: tuple[tuple[str, _Type, tuple[int, ...], int], ...]
    aligned: bool


class _Record(msgspec.Struct, array_like=True):
    host: str | None
    facts: dict[str, Any]
    arrays: dict[str, tuple[_Type, tuple[int, ...], memoryview]]


def encode(states: Iterable[State]) -> Iterator[bytes]:
    """One or more pieces, each under 900 KB."""
    checksum = 0
    for last, chunk in _chunks(states):
        body = bytes([last]) + zstd.compress(chunk, level=1)
        checksum = zlib.crc32(body, checksum)
        yield _HEADER.pack(_MAGIC, VERSION, checksum) + body


def decode(pieces: Iterable[bytes]) -> Iterator[State]:
    """Raises Damaged on reaching a bad or missing piece, which may be after some states have been yielded."""
    buffer = bytearray()
    try:
        for version, chunk in _verified(pieces):
            buffer += chunk
            while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
                record = msgspec.msgpack.decode(buffer[_LENGTH.size : end], type=_Record)
                del buffer[:end]
                arrays = {
                    name: np.ndarray(shape, _dtype(kind), bytearray(data))
                    for name, (kind, shape, data) in record.arrays.items()
                }
                state = State(record.host, record.facts, arrays)
                yield from upgrade(state) if version == 1 else [state]
    except (zstd.ZstdError, msgspec.DecodeError, KeyError, ValueError, TypeError, RecursionError) as error:
        raise Damaged(f"the snapshot is malformed: {error}") from error
    if buffer:
        raise Damaged("the snapshot ends inside a host's state")


def write(path: Path, states: Iterable[State]) -> None:
    """The file is replaced whole or not at all."""
    with replacing(path) as file:
        for piece in encode(states):
            file.write(_LENGTH.pack(len(piece)) + piece)


def read(path: Path) -> Iterator[State]:
    def pieces() -> Iterator[bytes]:
        with path.open("rb") as file:
            while length := file.read(_LENGTH.size):
                yield file.read(min(int.from_bytes(length, "little"), 2 * _PIECE))

    try:
        yield from decode(pieces())
    except Damaged as error:
        raise Damaged(f"{path}: {error}") from error


def _chunks(states: Iterable[State]) -> Iterator[tuple[bool, bytearray]]:
    buffer = bytearray()
    for host, facts, arrays in states:
        # isalignedstruct is part of the key because dtypes that differ only in it are equal, though not to numba
        packed = {
            name: (_describe(array.dtype, array.dtype.isalignedstruct), array.shape, memoryview(array.tobytes()))
            for name, array in arrays.items()
        }
        record = msgspec.msgpack.encode(_Record(host, facts, packed))
        buffer += _LENGTH.pack(len(record))
        buffer += record
        while len(buffer) > _PIECE:
            yield False, buffer[:_PIECE]
            del buffer[:_PIECE]
    yield True, buffer


def _verified(pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    checksum, last = 0, False
    for piece in pieces:
        if len(piece) <= _HEADER.size or not piece.startswith(_MAGIC):
            raise Damaged("this is not an outlierd snapshot")
        _, version, expected = _HEADER.unpack_from(piece)
        if not 1 <= version <= VERSION:
            raise Damaged(f"the snapshot has format version {version}, and this release reads up to {VERSION}")
        body = piece[_HEADER.size :]
        checksum = zlib.crc32(body, checksum)
        if last or checksum != expected:
            raise Damaged("the snapshot is damaged: its checksum does not match")
        last = bool(body[0])
        yield version, zstd.ZstdDecompressor().decompress(body[1:], _PIECE)
    if not last:
        raise Damaged("the snapshot is cut short")


@lru_cache(256)
def _describe(dtype: np.dtype[Any], aligned: bool) -> _Type:
    if dtype.hasobject:
        raise TypeError("a snapshot holds plain arrays, not Python objects")
    fields = tuple(
        (name, _describe(kind.base, kind.base.isalignedstruct), kind.shape, offset)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    )
    return _Type(dtype.str, fields, aligned)


@lru_cache(256)
def _dtype(kind: _Type) -> np.dtype[Any]:
    dtype = np.dtype(kind.code)
    if dtype.hasobject:
        raise ValueError("an array of Python objects")
    if not kind.fields:
        return dtype
    names, kinds, shapes, offsets = zip(*kind.fields, strict=True)
    formats = list(zip(map(_dtype, kinds), shapes, strict=True))
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}, kind.aligned)
