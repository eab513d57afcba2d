"""What the engine hands back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name
from numpy.typing import NDArray

from monitor.engine.groups.rollup import Progress
from monitor.events import Event
from monitor.samples import Floats, Rows


class Verdict(IntEnum):
    """What became of one sample."""

    WARMING = 0
    NORMAL = 1
    RAISED = 2  # strange, but not far enough out or for long enough to page
    INCIDENT = 3
    MAINTENANCE = 4


@dataclass(frozen=True)
class Trace:
    """The scores of samples whose hosts have the same metrics. Each host's rows are in time order."""

    hosts: Sequence[str]
    metrics: tuple[str, ...]
    detectors: tuple[str, ...]
    threshold: float
    row: Rows  # positions in the samples that were pushed. No trace has dropped samples, or a host's first two.
    host: Rows  # into `hosts`, which may also name hosts that have no row here
    time: Floats
    verdict: NDArray[np.int8]
    score: Floats  # NaN while the host warms up
    ceiling: Floats  # the highest score that the usual ranges allow
    detector_scores: Floats  # rows by detectors, on the scale of `score`
    value: Floats  # rows by metrics, in the user's units, with counters as rates; so are the next three
    expected: Floats
    low: Floats
    high: Floats


@dataclass
class Result:
    events: list[Event] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # samples, by reason
    progress: Progress = field(default_factory=Progress)


class HostStatus(NamedTuple):
    name: str
    state: Literal["warming", "normal", "incident", "silent", "maintenance", "retired", "stale", "gone"]
    warm_up: float  # 0 to 1
    score: float  # the latest; NaN while warming
    last_seen: float
    frozen: bool
    labels: dict[str, str]
    rules: tuple[str, ...] = ()  # the ids of those in force that touch it
    accepted: dict[str, tuple[float, float]] = {}  # noqa: RUF012 (by metric, the values that were marked as normal)
    group: str | None = None


class State(NamedTuple):
    """One host's state, or with no name a scorer's own. `facts` is plain JSON data; arrays have plain dtypes."""

    host: str | None
    facts: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def assign(records: NDArray[Any], saved: NDArray[Any]) -> None:
    """Load saved records field by field. A field that they lack keeps its value, and one that is gone is skipped."""
    assign_fields_by_name(records, saved, zero_unassigned=False)
