"""The operator's feedback as labels: stretches of time that were, or were not, an incident."""

import csv
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from monitor.errors import UserError
from monitor.events import moment
from monitor.files.scores import cell
from monitor.samples import Samples

EVERY_HOST = "*"
ROUNDING = 1e-5  # an event's time has six decimals

log = logging.getLogger(__name__)

_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Label(msgspec.Struct, frozen=True):
    """Both ends are part of it. Where labels overlap, the later one in the list holds."""

    host: str
    start: _Time
    end: _Time
    label: Literal[0, 1]
    note: str = ""


def from_rules(rules: Iterable[Mapping[str, Any]]) -> list[Label]:
    """Of the API's rules, in the order in which they were given."""
    return [
        Label(each["host"], moment(each["start"]), moment(each["end"]), 1 if each is rule else 0, rule["note"])
        for rule in sorted(rules, key=lambda rule: rule["given_at"] or 0)
        for each in ([rule] if rule["command"] == "missed" else rule.get("stretches", ()))
        if each["host"]
    ]


def with_implied(given: list[Label], pages: Iterable[Mapping[str, Any]], now: float) -> list[Label]:
    """What nobody corrected was right, from the first of the API's incidents or of these labels until now."""
    end, parse = moment(now), datetime.fromisoformat
    right = [
        Label(each["host"], parse(each["started_at"]), parse(each["resolved_at"] or end.isoformat()), 1, "paged")
        for each in pages
        if each["host"] and each["kind"] != "silence"
    ]
    quiet = Label(EVERY_HOST, min((each.start for each in right + given), default=end), end, 0, "quiet")
    return [quiet, *right, *given]


def encode(labels: Iterable[Label]) -> bytes:
    rows = [Label.__struct_fields__, *(msgspec.to_builtins(each).values() for each in labels)]
    return b"".join(b",".join(cell(str(each)) if each != "" else b"" for each in row) + b"\n" for row in rows)


def read(path: Path) -> list[Label]:
    labels = []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.DictReader(file, restkey="", restval="")
        try:
            for row in rows:
                labels.append(label := msgspec.convert(row, Label, strict=False))
                if label.end < label.start:
                    raise ValueError("it ends before it starts")
        except (ValueError, csv.Error) as error:
            columns = ", ".join(Label.__struct_fields__)
            raise UserError(f"{path}, line {rows.line_num}: {error}. The columns are {columns}") from error
    return labels


def applied(labels: Sequence[Label], batches: Iterable[Samples]) -> Iterator[Samples]:
    """These labels take the place of any that the samples have."""
    by_host, used = defaultdict[str, list[int]](list), set[int]()
    for number, label in enumerate(labels):
        by_host[label.host].append(number)
    bounds = np.array([(each.start.timestamp() - ROUNDING, each.end.timestamp() + ROUNDING) for each in labels])
    for samples in batches:
        last = np.full(len(samples), -1)  # of the labels that hold each row
        for host, rows in _rows_by_host(samples, by_host):
            time = samples.time[rows]
            for number in by_host[host]:
                if len(inside := rows[(bounds[number, 0] <= time) & (time <= bounds[number, 1])]):
                    last[inside] = np.maximum(last[inside], number)
                    used.add(number)
        given = np.array([*(each.label for each in labels), np.nan])[last]
        yield replace(samples, truth=given if samples.truth is None else np.where(last < 0, samples.truth, given))
    if unused := len(labels) - len(used):
        log.warning("%d of the %d labels hold no sample of these files", unused, len(labels))


def _rows_by_host(samples: Samples, wanted: Mapping[str, object]) -> Iterator[tuple[str, np.ndarray]]:
    """A name may be as `encode` wrote it, which is with an apostrophe if it looks like a formula."""
    yield EVERY_HOST, np.arange(len(samples))
    for number, layout in enumerate(samples.layouts):
        for name in {layout.host, *next(csv.reader([cell(layout.host).decode()]))} & wanted.keys():
            yield name, np.flatnonzero(samples.layout == number)
