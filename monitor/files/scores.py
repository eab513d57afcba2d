"""A row of scores for each sample, and the CSV file of them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import IO

import msgspec
import numpy as np

from monitor.engine.results import Result, Verdict
from monitor.samples import Floats, Rows, Samples
from monitor.terminal import printable

VERDICTS = [name.lower() for name in (*Verdict.__members__, "unscored")]
_ENDINGS = np.array([f",{name}\n".encode() for name in VERDICTS], object)


def detectors(result: Result) -> list[str]:
    return list(dict.fromkeys(name for trace in result.traces for name in trace.detectors))


def tabulate(samples: Samples, result: Result, detectors: Sequence[str]) -> tuple[Floats, Rows]:
    """For each sample, in the order in which they came: its score and these detectors', and its place in VERDICTS."""
    table, verdicts = np.full((len(samples), 1 + len(detectors)), np.nan), np.full(len(samples), len(VERDICTS) - 1)
    for trace in result.traces:
        table[trace.row, 0], verdicts[trace.row] = trace.score, trace.verdict
        for name, part in zip(trace.detectors, trace.detector_scores.T, strict=True):
            if name in detectors:
                table[trace.row, 1 + detectors.index(name)] = part
    return table, verdicts


class ScoreWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._detectors: list[str] | None = None

    def add(self, samples: Samples, result: Result) -> None:
        if self._detectors is None:
            self._detectors = detectors(result)
            self._file.write(b",".join(map(cell, ["timestamp", "host", "score", *self._detectors, "verdict"])) + b"\n")
        table, verdicts = tabulate(samples, result, self._detectors)
        times, when = np.unique(samples.time, return_inverse=True)
        pieces = np.empty((len(samples), 4), object)
        pieces[:, 0] = np.array(_rfc3339(times), object)[when]
        pieces[:, 1] = np.array([b"," + cell(each.host) + b"," for each in samples.layouts], object)[samples.layout]
        pieces[:, 2] = np.array(_rows(table), object)
        pieces[:, 3] = _ENDINGS[verdicts]
        self._file.write(b"".join(pieces.ravel().tolist()))


@lru_cache(1 << 16)
def cell(text: str) -> bytes:
    """A spreadsheet would run a cell that starts like a formula; after an apostrophe it stays text."""
    text = printable(text)
    if text.lstrip()[:1] in "=+-@":
        text = "'" + text
    if any(mark in text for mark in '",;'):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()


def _rows(table: Floats) -> list[bytes]:
    """A JSON encoder is the quickest way to print many floats, and one flat list spares the garbage collector."""
    numbers = msgspec.json.encode(table.round(6).ravel().tolist())[1:-1].replace(b"null", b"")
    text, width = np.frombuffer(bytearray(numbers), np.uint8), table.shape[1]
    text[np.flatnonzero(text == ord(","))[width - 1 :: width]] = ord("\n")
    return text.tobytes().split(b"\n")


def _rfc3339(time: Floats) -> list[bytes]:
    """With a fraction of a second only where there is one."""
    texts = np.rint(time * 1e6).astype("datetime64[us]").astype("S26")
    return list(np.strings.add(np.strings.rstrip(np.strings.rstrip(texts, b"0"), b"."), b"Z").tolist())
