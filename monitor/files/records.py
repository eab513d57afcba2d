"""Files with a Kafka record on each line: native JSON, an agent's output, or a recording."""

import base64
import logging
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

from monitor.config import Config
from monitor.errors import UserError
from monitor.files import recording
from monitor.files.source import Block, Source, Tally
from monitor.intake import Intake, native, recognise
from monitor.kafka.base import Batch, TopicPartition
from monitor.samples import Samples

_JSON = r'\s*(\[\s*)?\{\s*".*'
_LINE_PROTOCOL = r"\S.* [^\s=,]+=.+ \d{10,19}\s*"
_BASE64 = re.compile(r"C[A-Za-z0-9+/]{40,}={0,2}")  # of protobuf, whose first byte is 0x0A
_RECORD = re.compile(f"{_JSON}|{_LINE_PROTOCOL}|{_BASE64.pattern}")
_INDENTED = re.compile(r"\s*(\[\s*)?(\{\s*)?(?<=[\[{]\n)\s*[\"{]")
_CONTENT = re.compile('"payload|"command":{"command"')  # of a recording's line
_LINES: TopicPartition = ("", 0)

log = logging.getLogger(__name__)


def holds_records(head: Block) -> bool:
    found = [bool(_RECORD.fullmatch(line[:250] + line[250:][-50:])) for line in _top(head)]
    return bool(_INDENTED.match(head.text[:1000])) or 3 * sum(found) >= len(found) > 0


def _top(head: Block) -> list[str]:
    return [line for line in head.text.split("\n", 50)[:-1] if line.strip() and line[0] != "#"]


class RecordFile:
    def __init__(self, source: Source, config: Config) -> None:
        self._source, self._config = source, config
        head = next(source.preview())
        top = _top(head)
        if _INDENTED.match(head.text[:1000]):
            raise UserError(
                f"{source.name} is JSON spread over many lines: write one record on each, as `jq -c '.[]? // .'` does"
            )
        self._recorded = any('"offset"' in line and '"partition"' in line and _CONTENT.search(line) for line in top)
        self._binary = any(map(_BASE64.fullmatch, top))
        records = [line.encode(errors="surrogateescape") for line in top]
        self.may_be_export = not self._recorded and set(recognise(records, config)) == {"native"}
        unused: set[str] = set()
        for record in records if self.may_be_export else ():
            with suppress(ValueError, RecursionError):
                unused.update(set(native.left_out(record, config.input)) - {"labels", "tags"})
        for field in sorted(unused):
            log.info("%s: field %r is left out where it does not hold a plain number", source.name, field)

    def samples(self, tally: Tally | None = None) -> Iterator[Samples]:
        """With no tally it is a preview. Partitions take turns as they do live: one that is ahead in time waits."""
        blocks, tally = (self._source.blocks(tally), tally) if tally else (self._source.preview(), Tally(quiet=True))
        with self.partitions(blocks, tally) as partitions:
            intake, ended = Intake(self._config, partitions, host=self._source.host), set[TopicPartition]()
            while live := [tp for tp in partitions if tp not in ended]:
                ahead = intake.ahead()
                for tp in [tp for tp in live if tp not in ahead] or live:
                    if not (batch := next(partitions[tp], None)):
                        ended.add(tp)
                        continue
                    for each in intake.add(tp, batch.offsets, batch.values):
                        tally.skip("record", f"{self._source.name}, line {each.offset}", each.detail)
                    yield intake.take(ended)
            yield intake.flush()

    @contextmanager
    def partitions(self, blocks: Iterable[Block], tally: Tally) -> Iterator[Mapping[TopicPartition, Iterator[Batch]]]:
        """Each partition's records, with their lines' numbers for offsets."""
        if not self._recorded:
            yield {_LINES: map(self._lines, blocks)}
            return
        # Partitions may have been recorded hours apart, so each needs a place of its own to read from.
        with tempfile.TemporaryFile() as spool:
            places: defaultdict[TopicPartition, deque[tuple[int, int]]] = defaultdict(deque)
            for block in blocks:
                for batch in self._entries(block, tally):
                    places[batch.topic_partition].append((spool.tell(), spool.write(msgspec.msgpack.encode(batch[:4]))))

            def fetch(place: tuple[int, int]) -> Batch:
                spool.seek(place[0])
                tp, *columns = msgspec.msgpack.decode(spool.read(place[1]))
                return Batch(tuple(tp), *columns)

            yield {tp: map(fetch, places[tp]) for tp in sorted(places)}

    def _lines(self, block: Block) -> Batch:
        values = block.text.encode(errors="surrogateescape").split(b"\n")[:-1]
        numbers = [number for number, value in enumerate(values, block.line) if value.strip()]
        if len(numbers) < len(values):
            values = [values[number - block.line] for number in numbers]
        if self._binary:
            values = [
                base64.b64decode(each + b"==") if len(each) % 4 == 0 and each.isascii() else each for each in values
            ]
        return Batch(_LINES, numbers, [None] * len(values), values)

    def _entries(self, block: Block, tally: Tally) -> Iterable[Batch]:
        batches: dict[TopicPartition, Batch] = {}
        lines = self._lines(block)
        for number, line in zip(lines.offsets, lines.values, strict=True):
            try:
                entry = recording.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                tally.skip("record", f"{self._source.name}, line {number}", f"not a line of a recording ({error})")
                continue
            if entry.command:
                tally.commands.append(entry)
                continue
            if not (batch := batches.get(tp := (entry.topic, entry.partition))):
                batch = batches[tp] = Batch(tp, [], [], [])
            key, value = entry.raw()
            batch.offsets.append(number)
            batch.keys.append(key)
            batch.values.append(value)
        return batches.values()
