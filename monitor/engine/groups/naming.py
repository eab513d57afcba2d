"""Which group a host belongs to, and why."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

NAME = ""  # in place of a label, for a group that is taken from its hosts' names

# Kubernetes makes its suffixes without vowels and look-alikes, so they are seldom words.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_GENERATED = re.compile(
    rf"""(?P<stem>.+?) (?:
        (?: -{_RANDOM}{{6,10}} | -\d{{8,10}} )? -(?! \d+$ ){_RANDOM}{{5}}  # a pod, perhaps of a release or a cron job
      | -{_RANDOM}{{6,10}} -{_RANDOM}{{5}}
      | [-_.] (?= \d*[a-f] ) (?= [a-f]*\d ) [0-9a-f]{{8,}} (?: -[0-9a-f]{{4,}} )*  # a hexadecimal id or a UUID
    )""",
    re.VERBOSE,
)
# In Kubernetes, the app or service that a node's metrics come from is the agent's.
_AGENT = re.compile("exporter|collector|otelcol|telegraf|metricbeat")
_ADDRESS = re.compile(r"(?:ip-)?\d+([-.])\d+\1\d+\1\d+.*")
_NUMBERED = re.compile(r"(?P<stem>[^.:]*[^\W\d_])[-_]?\d+(?P<domain>\.[^:]*)?(?::\d+)?")


class Membership(NamedTuple):
    group: str
    source: str  # the label that names the group, or else NAME

    @property
    def why(self) -> str:
        return (
            f"their names have the stem {self.group}"
            if self.source == NAME
            else f"they have {self.source}={self.group}"
        )


def is_generated(host: str) -> bool:
    """Such a name is used once: its host is replaced, and never comes back."""
    return _stem(host)[1]


def group_of(host: str, labels: Mapping[str, str], by: Sequence[str]) -> Membership | None:
    """`by` lists the labels that can name a group, the preferred one first."""
    for label in by:
        if labels.get(label) and (label == "role" or not _AGENT.search(labels[label])):
            return Membership(labels[label], label)
    return Membership(stem, NAME) if (stem := _stem(host)[0]) else None


@lru_cache(1 << 16)
def _stem(host: str) -> tuple[str, bool]:
    if _ADDRESS.fullmatch(host):
        return "", False
    if found := _GENERATED.fullmatch(host):
        return found["stem"] if len(found["stem"]) > 1 else "", True  # i-0abc is a cloud's instance, of any role
    found = _NUMBERED.fullmatch(host)
    return found["stem"] + (found["domain"] or "") if found else "", False
