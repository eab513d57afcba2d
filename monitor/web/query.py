"""The parameters of the API's GET requests."""

from typing import Annotated

import msgspec

from monitor.engine import selector
from monitor.events import Kind, Severity

NAMED = 20  # of the hosts that a rule touches, or a group has

_Selector = Annotated[str, msgspec.Meta(max_length=selector.MAX_LENGTH)]


class Query(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    search: _Selector = ""
    limit: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 50
    pattern: _Selector | None = None
    host: str | None = None
    parent: str | None = None
    id: str | None = None
    incident: str | None = None
    group: str | None = None
    kind: Kind | None = None
    severity: Severity = "info"  # the least
    since: float | None = None
    until: float | None = None

    def chooses(self, name: str | None, labels: dict[str, str], group: str | None) -> bool:
        """Whether a host or an incident passes `group` and `pattern`."""
        if self.group is not None and self.group.strip() != group:
            return False
        return self.pattern is None or selector.matches(self.pattern, name or "", selector.with_group(labels, group))

    def finds(
        self, name: str | None, labels: dict[str, str], group: str | None, terms: list[str], text: str = ""
    ) -> bool:
        return selector.finds(self.search, name or "", selector.with_group(labels, group), terms, text)
