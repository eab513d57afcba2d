"""A command on its way in. The engine ignores what does not apply, so a slip is caught here, where it can be told."""

import re
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from monitor.commands import Accept, Command, Freeze, Maintenance, Missed, Reset, Retire, Stretch, Undo
from monitor.config import Config
from monitor.engine import selector
from monitor.engine.incidents.machine import REMEMBERED
from monitor.engine.scorer import LEARNABLE
from monitor.samples import MAX_NAME_LENGTH, MAX_TIME
from monitor.web.incidents import Incident
from monitor.web.query import NAMED
from monitor.web.rules import RuleView

MAX_NOTE = 500
MAX_STANDING = 1000  # windows and freezes
MAX_ACCEPTED = 2000  # incidents in one command, which has to fit one Kafka record


class Prepared(NamedTuple):
    command: Command
    matches: int  # the hosts that it touches now
    names: list[str]  # the first of them


def checked(command: Command, config: Config) -> Command:
    """What can be told from the command alone."""
    if not re.fullmatch(r"[\w.:-]{0,64}", command.id, re.ASCII) or len(command.note) > MAX_NOTE:
        raise HTTPException(400, f"an `id` has up to 64 letters and digits, and a `note` up to {MAX_NOTE} characters")
    if len(getattr(command, "host", "")) > MAX_NAME_LENGTH:
        raise HTTPException(400, f"a host's name has at most {MAX_NAME_LENGTH} characters")
    if isinstance(command, Maintenance | Missed) and not 0 <= command.start <= command.end < MAX_TIME:
        raise HTTPException(400, "`start` and `end` are Unix seconds, and `end` is not before `start`")
    if isinstance(command, Accept | Reset | Retire):
        single = command.host or getattr(command, "incident", "")
        if bool(single) == bool(command.hosts):
            raise HTTPException(400, "give either one `host` or `incident`, or a selector in `hosts`")
        if single:
            return command
    if isinstance(command, Missed | Undo):
        return command
    if len(command.hosts) > selector.MAX_LENGTH or not (alternatives := selector.parse(command.hosts)):
        raise HTTPException(400, f"`hosts` is names, patterns or labels, in 1 to {selector.MAX_LENGTH} characters")
    for key in {key for each in alternatives for key, _ in each.labels} - {*selector.BUILT_IN, *config.input.labels}:
        raise HTTPException(400, f"no host can have the label {key!r}, since input.labels does not list it")
    return replace(command, hosts=command.hosts.strip())


def target(command: Command) -> str:
    """The selector of the hosts that it names."""
    return getattr(command, "hosts", "") or selector.literally(getattr(command, "host", "")) or "*"


def prepare(command: Command, fleet: dict[str, Any], rules: list[RuleView], incidents: Sequence[Incident]) -> Prepared:
    """`fleet` is the view of its `target`."""
    command = replace(command, id=command.id or secrets.token_hex(5), given_at=round(fleet["now"], 3), clock=0.0)
    matches, names = fleet["matches"], sorted(host.name for host in fleet["hosts"])
    # Kafka reaches a worker that this one cannot, and a worker that is starting will read the command later.
    certain = not any(worker["problem"] for worker in fleet["workers"])
    match command:
        case Accept():
            chosen = _open_on(command.hosts, matches, incidents) if command.hosts else _named(command, incidents)
            if len(chosen) > MAX_ACCEPTED:
                raise HTTPException(413, f"at most {MAX_ACCEPTED} incidents can be accepted at once, not {len(chosen)}")
            stretches = tuple(_stretch(each, fleet["clock"]) for each in chosen)
            names = sorted({name for each in chosen for name in ([each.host] if each.host else each.hosts)})
            count = max(len(names), *(each.size or 0 for each in chosen))
            if certain and command.host and not matches and chosen[0].resolved_at:
                raise HTTPException(410, f"{command.host} has been forgotten, so there is nothing left to teach")
            return Prepared(replace(command, stretches=stretches), count, names[:NAMED])
        case Undo():
            undone = next((each for each in rules if each.rule.id == command.rule.strip()), None)
            if certain and not undone:
                raise HTTPException(404, f"no rule in force has the id {command.rule!r}")
            matches, names = (undone.matches, undone.names) if undone else (0, [])
            command = replace(command, rule=command.rule.strip())
        case Maintenance() | Freeze():
            adds = command.frozen if isinstance(command, Freeze) else command.start < command.end
            if adds and sum(isinstance(each.rule, Maintenance | Freeze) for each in rules) >= MAX_STANDING:
                raise HTTPException(409, f"{MAX_STANDING} windows and freezes are in force: undo some first")
            # It is no error to name hosts that have yet to report, but such a name seldom has a space in it.
            if not matches and any(re.search(r"[\s;]", each.name) for each in selector.parse(command.hosts)):
                raise HTTPException(400, f"no host matches {command.hosts!r}: put commas between names")
        case Reset() | Retire() if certain and not matches:
            raise HTTPException(404, f"no host is named {command.host or command.hosts!r}")
        case Missed():
            matches, names = 1, [command.host]
            if certain and not fleet["matches"] and all(each.host != command.host for each in incidents):
                raise HTTPException(404, f"no host is named {command.host!r}")
    return Prepared(command, matches, names)


def _is_learnable(incident: Incident) -> bool:
    """A group has samples of its own: its members' medians."""
    return incident.kind in LEARNABLE if incident.host else bool(incident.group) and incident.check != "capacity"


def _open_on(hosts: str, matches: int, incidents: Sequence[Incident]) -> list[Incident]:
    """A group's incident is among them if the selector takes in its hosts."""

    def is_covered(each: Incident) -> bool:
        labels, names = selector.with_group(each.labels, each.group), [each.host] if each.host else each.hosts
        return all(selector.matches(hosts, name, labels) for name in names) and (each.size or 0) <= matches

    if not (chosen := [e for e in incidents if not e.resolved_at and _is_learnable(e) and is_covered(e)]):
        raise HTTPException(404, f"no anomaly or trend is open on {hosts!r}")
    return chosen


def _named(command: Accept, incidents: Sequence[Incident]) -> list[Incident]:
    """The incident, and all that it speaks for."""
    named = next((each for each in incidents if each.id == command.incident), None)
    if not named or command.host not in ("", named.host):
        raise HTTPException(404, f"{command.host or 'the daemon'} has no incident {command.incident!r}")
    family = {named.id, *(each.id for each in incidents if each.parent == named.id)}
    if not (chosen := [each for each in incidents if {each.id, each.parent} & family and _is_learnable(each)]):
        raise HTTPException(400, f"this {named.kind} incident has no samples to learn; retire hosts that are gone")
    if not (chosen := _remembered(chosen, incidents)):
        raise HTTPException(410, f"only a host's last {REMEMBERED} incidents can still be learned")
    return chosen


def _remembered(chosen: list[Incident], incidents: Sequence[Incident]) -> list[Incident]:
    ended = [each for each in incidents if each.resolved_at and _is_learnable(each)]
    later, forgotten = Counter[str | None](), set()
    for each in sorted(ended, key=lambda each: each.resolved_at or 0, reverse=True):
        later[owner := each.host or each.group] += 1
        if later[owner] > REMEMBERED:
            forgotten.add(each.id)
    return [each for each in chosen if each.id not in forgotten]


def _stretch(incident: Incident, now: float) -> Stretch:
    end = incident.resolved_at.timestamp() if incident.resolved_at else max(now, incident.opened_at.timestamp())
    return Stretch(incident.host or "", incident.id, incident.started_at.timestamp(), end)
