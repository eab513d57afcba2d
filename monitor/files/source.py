"""A file or a pipe as blocks of whole lines, and the account of what was read from it."""

import base64
import gzip
import io
import logging
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from monitor.errors import UserError
from monitor.files.recording import RecordedMessage
from monitor.samples import Samples

BLOCK = 1 << 20
MAX_LINE = 16 << 20
PIPE_PREVIEW = 16  # blocks
_REPORTED = 20
_PARQUET = b"PAR1\x15"  # its mark, and the first byte of a Thrift structure
_PROTOBUF = re.compile(rb"\n.{1,4}\n.{1,100}\x12", re.DOTALL)  # how an OTLP message begins

log = logging.getLogger(__name__)


class Block(NamedTuple):
    line: int  # the first one's number
    text: str  # every line ends in \n; bytes that are not UTF-8 are kept as surrogates

    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]


@dataclass
class Tally:
    """How far reading has come, and what it had to leave out."""

    size: int | None = None  # bytes in all; unknown for a pipe
    bytes_read: int = 0
    samples_read: int = 0
    samples_given: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    quiet: bool = False
    commands: list[RecordedMessage] = field(default_factory=list)  # a recording's, all before its first sample

    @property
    def share(self) -> float | None:
        """From 0 to 1. Samples that wait to be sorted are read, but not done."""
        given = self.samples_given / self.samples_read if self.samples_read else 1
        return self.bytes_read / self.size * given if self.size else None

    def count(self, samples: Samples) -> Samples:
        self.samples_read += len(samples)
        return samples

    def skip(self, what: str, where: str, why: str) -> None:
        self.skipped[what] += 1
        if not self.quiet and (count := self.skipped.total()) <= _REPORTED:
            more = " Further problems are only counted." if count == _REPORTED else ""
            log.warning("%s: %s; the %s is skipped.%s", where, why, what, more)


class Source:
    def __init__(self, path: Path) -> None:
        self._path = None if str(path) == "-" else path
        self.name = str(path) if self._path else "standard input"
        self.host = Path(path.stem if path.suffix.lower() == ".gz" else path).stem if self._path else "stdin"
        self.size = path.stat().st_size if self._path and path.is_file() else None
        self._pipe = self._read()
        self._held: deque[tuple[Block, int]] = deque()

    @property
    def parquet(self) -> Path | None:
        """The path, if it is that of a Parquet file. Such a file has no blocks."""
        if self._path and self.size:
            with self._path.open("rb") as file:
                return self._path if file.read(len(_PARQUET)) == _PARQUET else None
        return None

    def preview(self) -> Iterator[Block]:
        """Look without using anything up: at all of a file, or at the start of a pipe."""
        if self.size is not None:
            yield from (block for block, _ in self._read())
            return
        for index in range(PIPE_PREVIEW):
            if index == len(self._held):
                if not (item := next(self._pipe, None)):
                    return
                self._held.append(item)
            yield self._held[index][0]

    def blocks(self, tally: Tally) -> Iterator[Block]:
        """All of it, once."""
        while item := self._held.popleft() if self._held else next(self._pipe, None):
            tally.bytes_read += item[1]
            yield item[0]

    def _read(self) -> Iterator[tuple[Block, int]]:
        """Each block, with the bytes of the file that it took."""
        with self._path.open("rb") if self._path else io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)) as raw:
            unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(1).startswith(b"\x1f") else raw
            file, line, position = io.TextIOWrapper(unpacked, "utf-8-sig", "surrogateescape"), 1, 0
            try:
                if unpacked.peek(len(_PARQUET)).startswith(_PARQUET):
                    if self.parquet:
                        return
                    raise UserError(f"{self.name} is Parquet, which is read from its end: give it as a plain file")
                if _PROTOBUF.match(unpacked.peek(100)):  # one binary record, as the line that would stand for it
                    yield Block(1, base64.b64encode(unpacked.read(MAX_LINE)).decode() + "\n"), self.size or 0
                    return
                while text := file.read(BLOCK):
                    text += (rest := file.readline(MAX_LINE))
                    if len(rest) == MAX_LINE:
                        at = line + text.count("\n", 0, -1)
                        raise UserError(f"{self.name}, line {at}: a line may be up to {MAX_LINE >> 20} MB long")
                    text = text if text.endswith("\n") else text + "\n"
                    before, position = position, raw.tell() if self.size else 0
                    yield Block(line, text), position - before
                    line += text.count("\n")
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise UserError(
                    f"{self.name} is a damaged gzip file ({error}); to use the part that is whole, pipe it through zcat"
                ) from error
