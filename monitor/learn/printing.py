"""Measures and mistakes, for people and for programs."""

import math
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from monitor.events import Blame
from monitor.learn.evaluation import FalsePage, Miss
from monitor.learn.measures import TITLES
from monitor.terminal import printable

LISTED = 20


def as_json(document: object) -> str:
    """A measure that is not defined is null."""
    return msgspec.json.encode(document).decode()


def figure(value: float) -> str:
    if isinstance(value, int) or abs(value) >= 100:
        return f"{value:,.0f}"
    return "-" if math.isnan(value) else f"{value:.3f}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]) for row in rows
    )


def side_by_side(columns: Sequence[tuple[str, Mapping[str, float]]]) -> str:
    """Sets of measures, each under its heading."""
    names = [name for name in TITLES if any(name in found for _, found in columns)]
    rows = [[TITLES[name], *(figure(found.get(name, math.nan)) for _, found in columns)] for name in names]
    return aligned([["", *(heading for heading, _ in columns)], *rows])


def mistakes(misses: Sequence[Miss], false_pages: Sequence[FalsePage], heading: str) -> Iterator[str]:
    missed = [
        f"{miss.host}  {miss.start:%Y-%m-%d %H:%M:%S} for {miss.end - miss.start}  "
        + ("not scored" if math.isnan(miss.score) else f"top score {miss.score:.2f}  {_blamed(miss.metrics)}")
        for miss in misses
    ]
    false = [
        f"{event.host}  {event.time:%Y-%m-%d %H:%M:%S}  {'repeat' if repeat else event.kind}  "
        f"score {event.score:.2f}  {_blamed(event.metrics)}"
        for event, repeat in false_pages
    ]
    for title, lines in ("Missed incidents", missed), ("False pages", false):
        if lines:
            yield f"\n{title}{printable(heading)} (UTC):"
            yield from (f"  {printable(line)}" for line in lines[:LISTED])
        if len(lines) > LISTED:
            yield f"  and {len(lines) - LISTED:,} more, which --json lists"


def _blamed(metrics: Sequence[Blame]) -> str:
    return ", ".join(f"{each.name} {each.value:.4g} (usual {each.low:.4g} to {each.high:.4g})" for each in metrics[:3])
