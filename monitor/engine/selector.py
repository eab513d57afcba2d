"""Which hosts an operator means, in a rule or in a search: `web-1`, `cache-1, cache-2`, `db-*`, `db-* team=shop`.

Commas part alternatives. Each is a shell pattern for the name, patterns for labels, or both, and all of it must hold.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

MAX_LENGTH = 4000
BUILT_IN = ("host", "group")  # keys that need no entry in `input.labels`

_WILDCARD = re.compile(r"[*?[]")
_BRACKETS = r"\[[^\]]{1,255}\]"
_ALTERNATIVE = re.compile(rf'(?:{_BRACKETS}|="[^"]*"|[^,\n])+')
_LABEL = re.compile(rf'(?<!\S)([\w./-]+) *= *("[^"]*"|(?:{_BRACKETS}|\S)*)')


class Alternative(NamedTuple):
    name: str  # empty for any
    labels: tuple[tuple[str, str], ...]

    def holds_for(self, name: str, labels: Mapping[str, str]) -> bool:
        return all(_fits(_value(key, name, labels), pattern) for key, pattern in self.labels)


def _value(key: str, name: str, labels: Mapping[str, str]) -> str | None:
    """What `key=` is held against."""
    return name if key == "host" else labels.get(key)


def _fits(value: str | None, pattern: str) -> bool:
    return value is not None and (value == pattern or fnmatchcase(value, pattern))


@lru_cache(4096)
def parse(selector: str) -> tuple[Alternative, ...]:
    def alternative(text: str) -> Alternative:
        labels = tuple((key, value.strip('"')) for key, value in _LABEL.findall(text))
        return Alternative(_LABEL.sub("", text).strip(), labels)

    return tuple(alternative(text) for text in _ALTERNATIVE.findall(selector) if text.strip())


@lru_cache(4096)
def _sorted(selector: str) -> tuple[set[str], list[Alternative]]:
    """The plain names, of which there may be thousands, and the rest."""
    names = {each.name for each in parse(selector) if not each.labels}
    return names | {selector}, [each for each in parse(selector) if each.labels or _WILDCARD.search(each.name)]


def matches(selector: str, name: str, labels: Mapping[str, str]) -> bool:
    names, rest = _sorted(selector)
    return name in names or any(_fits(name, each.name or "*") and each.holds_for(name, labels) for each in rest)


def with_group(labels: Mapping[str, str], group: str | None) -> Mapping[str, str]:
    """All that a selector can ask of a host or an incident, besides its name."""
    return {"group": group, **labels} if group else labels


def includes(selector: str, other: str) -> bool:
    """Whether it plainly covers all that the other ever can, as `web-*` does `web-0*`."""
    return all(matches(selector, each.name or "*", dict(each.labels)) for each in parse(other))


def literally(name: str) -> str:
    """The selector of this name alone."""
    return re.sub(r"[*?[,=\n]|^\s|\s$", r"[\g<0>]", name)


def finds(search: str, name: str, labels: Mapping[str, str], terms: Iterable[str] = (), text: str = "") -> bool:
    """A selector read loosely, in any letter case. A word may also be part of the name or `text`, or a whole term."""
    name, text = name.casefold(), f"{name} {text}".casefold()
    labels = {key.casefold(): value.casefold() for key, value in labels.items()}
    whole = {*labels.values(), *map(str.casefold, terms)}
    if not (search := search.strip().casefold()) or search in text:
        return True
    return any(
        each.holds_for(name, labels)
        and (each.name in whole or all(w in text or w in whole or _fits(name, w) for w in each.name.split()))
        for each in parse(search)
    )
