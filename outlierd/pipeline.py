"""The engine, fed from tables, files and records."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from monitor import files
from monitor.config import Config, load
from monitor.engine.pipeline import Engine
from monitor.engine.results import Result
from monitor.files.arrow import ArrowSource
from monitor.files.commands import interleave
from monitor.intake import Intake
from monitor.replay import load as load_state
from monitor.replay import save as save_state
from monitor.samples import Samples
from outlierd import frames
from outlierd.frames import Table
from outlierd.results import Replay, Results, Scored

type File = str | PathLike[str]
type Record = Mapping[str, Any] | bytes | str
type Data = Table | File | Iterable[Record]
type Settings = Config | Mapping[str, Any] | File | None

HOST = "host"  # of samples that name none
RECORDS = 20_000  # that are decoded at once
_PARTITION = ("", 0)


def replay(data: Data, config: Settings = None, *, state: File | None = None) -> Replay:
    """Find the incidents in a pandas, polars or Arrow table, a file, or records, as `outlierd replay` does."""
    monitor, tally = Monitor(config, state=state), files.Tally()
    scored = itertools.chain(monitor._score(data, tally), monitor._finish())
    title = Path(data).name if isinstance(data, str | PathLike) else "Replay"
    found = Replay(scored, frames.converter(data), tally.skipped, monitor.config, title)
    if not found._summary.samples:
        raise files.NoSamples("no usable sample in the records")
    return found


class Monitor:
    """Scores samples as they come, and learns from them. However they are cut into batches, the results are the same.

    config: a configuration file's path, or its keys as a dict. Without it, the defaults.
    state: a file from `save`, or from `outlierd replay --save-state`.
    """

    def __init__(self, config: Settings = None, *, state: File | None = None) -> None:
        self.config = load(Path(config)) if isinstance(config, str | PathLike) else Config.model_validate(config or {})
        self._engine, self._intake = Engine(self.config), Intake(self.config, [_PARTITION], HOST)
        self._convert, self._records = frames.converter(None), 0
        if state:
            load_state(self._engine, Path(state))

    def push(self, batch: Data) -> Results:
        """Anything that `replay` takes. The results' tables are of the batch's kind, or else Arrow's."""
        self._convert, tally = frames.converter(batch), files.Tally()
        scored = [(Samples.of([]), Result())]  # so that even an empty batch gives tables with columns
        with suppress(files.NoSamples):
            scored += self._score(batch, tally)
        return Results(scored, self._convert, tally.skipped)

    def finish(self) -> Results:
        """When the input has ended or paused: the results of its last moment, which were waiting for other hosts."""
        return Results(self._finish(), self._convert, files.Tally().skipped)

    def save(self, path: File) -> None:
        """What has been learned, for `state`, or for `--state` of `outlierd run` and `outlierd replay`."""
        save_state(self._engine, Path(path))

    def _score(self, data: Data, tally: files.Tally) -> Scored:
        if isinstance(data, str | PathLike):
            batches = files.read([Path(data)], self.config, tally)
        elif frames.is_table(data):
            batches = files.read([ArrowSource.of_table(frames.to_arrow(data), "the table", HOST)], self.config, tally)
        else:
            batches = self._decode([data] if isinstance(data, Mapping | bytes) else data, tally)
        for each in interleave(batches, tally.commands):
            if isinstance(each, Samples):
                yield each, self._engine.push(each)
            elif events := self._engine.apply(each):
                yield Samples.of([]), Result(events)

    def _decode(self, records: Iterable[Any], tally: files.Tally) -> Iterator[Samples]:
        for some in itertools.batched(map(_encoded, records), RECORDS, strict=False):
            numbers, self._records = range(self._records + 1, self._records + len(some) + 1), self._records + len(some)
            for each in self._intake.add(_PARTITION, numbers, some):
                tally.skip("record", f"record {each.offset}", each.detail)
            yield self._intake.take([_PARTITION])

    def _finish(self) -> Scored:
        if len(samples := self._intake.flush()):
            yield samples, self._engine.push(samples)
        yield Samples.of([]), Result(self._engine.finish())


def _encoded(record: Record) -> bytes:
    if isinstance(record, bytes | str):
        return record.encode() if isinstance(record, str) else record
    return msgspec.json.encode(record, enc_hook=str)  # numpy's numbers and pandas' times read back from their text
