"""What outlierd tells the world: the opening, change and end of incidents."""

import hashlib
from datetime import UTC, datetime
from typing import Literal, get_args

import msgspec

Kind = Literal["anomaly", "trend", "data", "silence", "fleet"]
Severity = Literal["info", "warning", "critical"]  # in rising order. An incident pages once it is above info.
Reason = Literal["recovered", "new_normal", "retired", "accepted", "maintenance", "reset"]

rank = get_args(Severity).index


class Blame(msgspec.Struct, frozen=True, omit_defaults=True):
    """One metric's part in an incident, in the user's units."""

    name: str
    value: float | None  # None if it is missing
    expected: float
    low: float
    high: float
    share: float
    unit: str = ""
    of: str = ""  # the part of the host that the value is of, such as a filesystem

    @property
    def title(self) -> str:
        return f"{self.name} of {self.of}" if self.of else self.name


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One step in the life of an incident."""

    version: int = msgspec.field(default_factory=lambda: 1)  # a factory, so that it is never omitted
    id: str
    event: Literal["opened", "updated", "resolved"]
    kind: Kind
    host: str | None
    time: datetime
    started_at: datetime
    severity: Severity
    score: float
    summary: str
    metrics: list[Blame]
    labels: dict[str, str]
    check: str | None = None
    reason: Reason | None = None
    parent: str | None = None
    group: str | None = None
    member_of: str | None = None  # its host's group
    hosts: tuple[str, ...] = ()  # the first of a group's that are in it
    size: int | None = None  # how many hosts are in it
    seconds_left: float | None = None
    fault: str | None = None
    emitted_at: datetime | None = None
    url: str | None = None


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def incident_id(kind: Kind, host: str | None, opened_at: float) -> str:
    """The same wherever and whenever the same input is scored."""
    return hashlib.blake2b(msgspec.json.encode([kind, host, round(opened_at * 1000)]), digest_size=10).hexdigest()


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode
