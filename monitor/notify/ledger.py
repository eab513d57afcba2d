"""Who is owed which message. It does no I/O, and the wall clock is passed in."""

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from monitor.config.notify import Notify, Receiver
from monitor.events import Event, Severity, rank

HISTORY = 300.0  # an event that was published this long after its time comes from a backlog
RESEND = 60.0  # Alertmanager forgets an alert that is not repeated
RESEND_END = 300.0  # and its API asks for an end to be repeated for so long
GIVE_UP = 86400.0  # after an incident's end, on a receiver that stays down


class Entry(msgspec.Struct):
    """An incident that is open, or whose end someone has yet to hear."""

    page: Event  # its latest event before the end
    opened: float  # when it was published, by the wall clock
    lag: float  # how far that was behind the event's own time
    end: Event | None = None
    ended: float = math.inf
    paged: bool = False
    told: dict[str, Severity | None] = {}  # by receiver; None while the page is owed but not delivered
    sent: dict[str, float] = {}
    cause: dict[str, str] = {}  # what to route on, as it was at the first page
    outgrown: dict[Severity, float] = {}  # each earlier severity, and when it was left
    cleared: dict[str, float] = {}  # by Alertmanager, when it first heard of the end


class Notice(NamedTuple):
    """One message about an incident. All but `event` is for Alertmanager, and times are the wall clock's."""

    event: Event
    cause: Mapping[str, str] = {}
    since: float = math.inf  # when it was due to page
    over: Mapping[Severity, float] = {}  # the severities that it no longer has, and since when


def _cause(event: Event) -> dict[str, str]:
    cause = {"metric": event.metrics[0].name if event.metrics else None, "check": event.check, "group": event.group}
    return {name: value for name, value in cause.items() if value}


def wants(receiver: Receiver, event: Event) -> bool:
    if not receiver.incidents or rank(event.severity) < rank(receiver.severity):
        return False
    hosts = [event.host] if event.host else event.hosts
    return not hosts or (
        any(fnmatchcase(host, pattern) for host in hosts for pattern in receiver.hosts)
        and all(key in event.labels and fnmatchcase(event.labels[key], p) for key, p in receiver.labels.items())
    )


class Ledger:
    def __init__(self, config: Notify, entries: dict[str, Entry], now: float) -> None:
        self._config = config
        self._entries = entries
        self._changed: set[str] = set()
        self._catching_up = now  # when the stream was last seen to run faster than the wall clock

    def read(self, event: Event, now: float) -> None:
        published = min(event.emitted_at.timestamp(), now) if event.emitted_at else now
        lag = published - event.time.timestamp()
        entry = self._entries.get(event.id)
        if entry is None and event.event != "resolved":
            self._entries[event.id] = Entry(event, published, lag)
        elif entry is None or entry.end:
            return
        elif event.event == "resolved":
            entry.end, entry.ended = event, published
            # A backlog's lag shrinks. That of a slow pipeline or a wrong clock does not, so they hold nothing up.
            if entry.lag > HISTORY and entry.lag - lag > 30:
                self._catching_up = max(self._catching_up, published)
            if not entry.paged:
                del self._entries[event.id]
        else:
            # Labels and severity name the alert in Alertmanager, so they must not waver.
            severity = max(entry.page.severity, event.severity, key=rank)
            if entry.page.severity == "info" != severity:  # only now can it join a fleet incident, so the wait restarts
                entry.opened, entry.lag = published, lag
            if entry.paged and severity != entry.page.severity:
                entry.outgrown[entry.page.severity] = published
            entry.page = replace(event, labels=entry.page.labels, severity=severity)
        self._changed.add(event.id)

    def decide(self, now: float) -> None:
        """Settle who is owed a page. Call it only when every published event has been read."""
        for name, entry in list(self._entries.items()):
            waiting = entry.told.keys() & self._config.receivers.keys() and now < entry.ended + GIVE_UP
            if entry.end and not waiting and not (entry.page.kind == "fleet" and self._covers(entry, now)):
                del self._entries[name]
                self._changed.add(name)
        still_open = [entry for entry in self._entries.values() if not entry.end]
        parents = {entry.page.parent for entry in still_open}
        ripe = [entry for entry in still_open if self._is_ripe(entry, now)]
        for name, receiver in self._config.receivers.items():
            # A receiver hears of a fleet incident if it cares about any host in it.
            own = (each.page for each in still_open if each.page.group or each.page.id not in parents)
            cared_for = {each for page in own if wants(receiver, page) for each in self._lineage(page)}
            for entry in ripe:
                if entry.page.id in cared_for and name not in entry.told:
                    if not entry.paged:
                        entry.cause = _cause(entry.page)
                    entry.told[name], entry.paged = None, True
                    self._changed.add(entry.page.id)

    def _lineage(self, page: Event) -> tuple[str | None, ...]:
        """A host's incident may belong to its group's, and that to the fleet's."""
        parent = self._entries.get(page.parent or "")
        return page.id, page.parent, parent.page.parent if parent else None

    def _covers(self, fleet: Entry, now: float) -> bool:
        return now < fleet.ended + self._config.straggler_wait

    def _is_ripe(self, entry: Entry, now: float) -> bool:
        if (parent := self._entries.get(entry.page.parent or "")) and self._covers(parent, now):
            return False
        if entry.lag > HISTORY and now < max(entry.opened, self._catching_up) + self._config.history_wait:
            return False
        return now >= entry.opened + self._config.wait

    def owed(self, name: str, now: float) -> tuple[list[Notice], list[Notice]]:
        """What to send to a receiver: news, and repeats."""
        news, repeats = [], []
        # Alertmanager is told how things stand. Others are told each step, however late.
        standing = self._config.receivers[name].type == "alertmanager"
        for entry in self._entries.values():
            if name not in entry.told:
                continue
            page, told = entry.page, entry.told[name]
            if entry.end and (standing or told == page.severity):
                event, new = replace(entry.end, labels=page.labels, severity=page.severity), name not in entry.cleared
            else:
                event, new = replace(page, event="updated" if told else "opened"), told != page.severity
            if new:
                news.append(self._notice(entry, event, since=0))
            elif standing and now >= entry.sent[name] + RESEND:
                repeats.append(self._notice(entry, event, since=now - RESEND_END))
        return news, repeats

    def _notice(self, entry: Entry, event: Event, since: float) -> Notice:
        over = {severity: left for severity, left in entry.outgrown.items() if left >= since}
        if event.event == "resolved":
            over[event.severity] = entry.ended
        return Notice(event, entry.cause, entry.opened + self._config.wait, over)

    def delivered(self, name: str, notices: Iterable[Notice], now: float) -> None:
        standing = self._config.receivers[name].type == "alertmanager"
        for event, *_ in notices:
            if not (entry := self._entries.get(event.id)):
                continue
            before = entry.told[name], name in entry.cleared
            entry.told[name], entry.sent[name] = event.severity, now
            if event.event == "resolved" and (not standing or now >= entry.cleared.setdefault(name, now) + RESEND_END):
                del entry.told[name]
            if (entry.told.get(name), name in entry.cleared) != before:
                self._changed.add(event.id)

    def changes(self) -> dict[str, bytes | None]:
        """The entries that have yet to be stored, or with None, deleted."""
        return {name: self._encoded(name) for name in self._changed}

    def stored(self, changes: dict[str, bytes | None]) -> None:
        self._changed -= {name for name, value in changes.items() if value == self._encoded(name)}

    def _encoded(self, name: str) -> bytes | None:
        return msgspec.msgpack.encode(self._entries[name]) if name in self._entries else None
