"""What an operator can tell the monitor. `host` is an exact name, `hosts` a selector, and times are Unix seconds."""

import hashlib

import msgspec


class _Command(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    tag=str.lower,
    tag_field="command",
    forbid_unknown_fields=True,
):
    id: str = ""
    note: str = ""
    given_at: float = 0.0  # for people to read
    clock: float = 0.0  # the stream's time then, which dates the events that it causes, live and in a replay


class Stretch(msgspec.Struct, frozen=True):
    """When one incident lasted. A group's has no host."""

    host: str
    incident: str
    start: float
    end: float


class Accept(_Command, frozen=True):
    """This is normal: the like of one incident, or of each that is open on `hosts`, does not page again."""

    host: str = ""
    incident: str = ""
    hosts: str = ""
    stretches: tuple[Stretch, ...] = ()  # the incidents that this came to when it was confirmed


class Missed(_Command, frozen=True):
    """This should have paged. It is a label for `evaluate` and `tune`, and changes no verdict."""

    host: str
    start: float
    end: float


class Maintenance(_Command, frozen=True):
    """No pages and no learning. An empty window ends those that have the same `hosts`."""

    hosts: str
    start: float
    end: float


class Freeze(_Command, frozen=True):
    """Stop learning, or with `frozen` false, start again. The latest one that covers a host decides."""

    hosts: str
    frozen: bool = True


class Retire(_Command, frozen=True):
    """The hosts are gone for good: end their incidents and expect no more samples."""

    host: str = ""
    hosts: str = ""


class Reset(_Command, frozen=True):
    """Forget what was learned or accepted, and warm up again."""

    host: str = ""
    hosts: str = ""


class Undo(_Command, frozen=True):
    rule: str


Rule = Accept | Missed | Maintenance | Freeze | Retire  # the commands that stay in force, and can be undone
Command = Rule | Reset | Undo


def identified[C: _Command](command: C) -> C:
    """With an id: its own, or else one that its content gives."""
    digest = hashlib.blake2b(msgspec.json.encode(command), digest_size=5).hexdigest()
    return msgspec.structs.replace(command, id=command.id or digest)
