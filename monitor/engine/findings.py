"""What a check reports: that some trouble has begun, has grown worse or has ended."""

import math
from enum import StrEnum
from typing import Self

import msgspec
from msgspec.structs import replace

from monitor.events import Blame, Event, Kind, Reason, Severity
from monitor.samples import MAX_TIME

ADOPTED = "adopted"  # in place of a check, for an incident that was published but that no check follows yet

Extremes = dict[str, tuple[float, float]]  # the lowest and highest value of each metric


class Edge(StrEnum):
    BEGINS = "begins"
    WORSENS = "worsens"
    ENDS = "ends"


class Finding(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One edge of one trouble. Times are Unix seconds."""

    edge: Edge
    time: float
    host: str | None  # None for many hosts, or the whole feed
    check: str
    subject: str = ""  # tells apart the troubles of one kind on a host, such as one for each metric
    kind: Kind
    severity: Severity = "warning"
    score: float = math.nan
    metrics: list[Blame] = []  # as they are at `time`, most to blame first
    summary: str = ""  # an ending has a usual one
    seconds_left: float | None = None
    fault: str | None = None
    hosts: tuple[str, ...] = ()
    size: int | None = None
    settings: str = ""  # a digest of the configuration under which it was found

    # When it begins:
    started: float = MAX_TIME  # if the trouble is older than `time`
    labels: dict[str, str] = {}
    group: str | None = None
    member_of: str | None = None
    joins_since: float = math.inf  # it belongs to an open incident of its kind that has had news since then
    incident_id: str | None = None  # where kind, host and time do not make a stable one

    # When it ends:
    reason: Reason = "recovered"
    extremes: Extremes = {}  # what accepting its incident would make normal

    @property
    def key(self) -> str:
        """The same for every edge of a trouble, whichever check reports it."""
        return f"{self.kind}/{self.subject}"

    @classmethod
    def behind(cls, event: Event, check: str, subject: str = "") -> Self:
        """The finding that would have led to this event of an open incident."""
        return cls(
            edge=Edge.BEGINS,
            time=event.time.timestamp(),
            host=event.host,
            check=check,
            subject=subject,
            kind=event.kind,
            severity=event.severity,
            score=event.score,
            metrics=event.metrics,
            summary=event.summary,
            started=event.started_at.timestamp(),
        )

    def ended(self, time: float, reason: Reason, summary: str = "") -> Self:
        return replace(self, edge=Edge.ENDS, time=time, reason=reason, summary=summary, score=math.nan)
