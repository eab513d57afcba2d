"""What the library hands back. Tables are made when they are first asked for."""

import html
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from monitor.config import Config
from monitor.engine.results import Result
from monitor.events import Event
from monitor.files import tables
from monitor.replay import Summary
from monitor.samples import Samples
from outlierd.frames import Converter, Table
lazy from monitor.web import report
lazy from monitor.web.incidents import Incident, Incidents

type Scored = Iterable[tuple[Samples, Result]]


class Results:
    """What came of some samples."""

    def __init__(self, scored: Scored, convert: Converter, skipped: Counter[str]) -> None:
        self.skipped = skipped  # how many rows, values and records could not be read
        self._convert, self._events = convert, list[Event]()
        self._scores: list[Any] = []
        for samples, result in scored:
            self._add(samples, result)

    def _add(self, samples: Samples, result: Result) -> None:
        self._events += result.events
        self._scores.append(tables.of_scores(samples, result))

    @cached_property
    def events(self) -> Table:
        """A row for each opening, update and end of an incident."""
        return self._convert(tables.of_structs(self._events, Event))

    @cached_property
    def scores(self) -> Table:
        """A row for each sample."""
        return self._convert(tables.joined(self._scores))


class Replay(Results):
    """What came of a whole table. A notebook shows it as its report."""

    def __init__(self, scored: Scored, convert: Converter, skipped: Counter[str], config: Config, title: str) -> None:
        self.report, self._summary = Report(config, title), Summary()
        super().__init__(scored, convert, skipped)

    def _add(self, samples: Samples, result: Result) -> None:
        super()._add(samples, result)
        self._summary.add(samples, result)
        self.report.add(samples, result)

    @cached_property
    def incidents(self) -> Table:
        """A row for each, in the order in which they opened."""
        (incidents := Incidents()).note(self._events)
        return self._convert(tables.of_structs(sorted(incidents.all(), key=lambda each: each.opened_at), Incident))

    def __repr__(self) -> str:
        return "\n".join(self._summary.lines())

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class Report(report.Report):
    """Charts and incidents, for a file or a notebook."""

    def write(self, path: str | PathLike[str]) -> None:
        super().write(Path(path))

    def _repr_html_(self) -> str:
        # Without a base of its own, the frame's links would lead to the notebook's address.
        page = html.escape(f'<base href="about:srcdoc">{self.html()}')
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe title="outlierd" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
