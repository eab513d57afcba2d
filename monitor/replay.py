"""The engine over recorded samples, and where its results go."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monitor.errors import UserError
from monitor.events import moment
from monitor.samples import Samples
lazy from monitor import snapshot
lazy from monitor.engine.pipeline import Engine
lazy from monitor.engine.results import Result

type Sink = Callable[[Samples, Result], object]

log = logging.getLogger(__name__)


def save(engine: Engine, path: Path) -> None:
    snapshot.write(path, engine.save())


def load(engine: Engine, path: Path) -> None:
    for part in engine.load(snapshot.read(path)):
        log.warning("%s no longer fits the configuration; reset: %s", path, part)


@dataclass
class Summary:
    """What a replay came to, for its last lines."""

    samples: int = 0
    first: float = np.inf
    last: float = -np.inf
    hosts: set[str] = field(default_factory=set)
    scored: set[str] = field(default_factory=set)
    kinds: Counter[str] = field(default_factory=Counter)
    open: set[str] = field(default_factory=set)
    info: set[str] = field(default_factory=set)  # the incidents that never rose above it
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, samples: Samples, result: Result) -> None:
        self.samples += len(samples)
        self.hosts.update(each.host for each in samples.layouts)
        self.dropped += result.dropped
        for trace in result.traces:
            self.first, self.last = trace.time.min(initial=self.first), trace.time.max(initial=self.last)
            self.scored.update(trace.hosts[host] for host in np.unique(trace.host[~np.isnan(trace.score)]).tolist())
        for event in result.events:
            (self.info.add if event.severity == "info" else self.info.discard)(event.id)
            if event.event == "opened":
                self.kinds[event.kind] += 1
                self.open.add(event.id)
            elif event.event == "resolved":
                self.open.discard(event.id)

    def lines(self) -> Iterator[str]:
        read = f"Replayed {count(self.samples, 'sample')} of {count(len(self.hosts), 'host')}"
        if self.first <= self.last:
            read += f", from {moment(self.first):%Y-%m-%d %H:%M} to {moment(self.last):%Y-%m-%d %H:%M} UTC"
        yield read + "."
        if self.kinds:
            info = f", of which {len(self.info):,} only info" * bool(self.info)
            yield f"{count(self.kinds.total(), 'incident')} ({_listed(self.kinds)}){info}; {len(self.open)} still open."
        elif self.scored:
            yield "No incidents."
        if warming := len(self.hosts - self.scored):
            yield f"Not judged, since too few samples came to finish warming up: {count(warming, 'host')}."
        if self.dropped:
            yield f"Samples not scored: {_listed(self.dropped)}."


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Before any work is done, or any file is emptied."""
    taken = list(inputs)
    for path in filter(None, outputs):
        if str(path) != "-" and not path.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no folder {path.parent}")
        if str(path) != "-" and not path.is_char_device() and any(_same(path, other) for other in taken):
            raise UserError(f"{path} is given twice, and would be overwritten: choose another name for the output")
        taken.append(path)


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in counts.most_common())
