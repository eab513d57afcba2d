"""What makes two incidents the same trouble."""

from collections.abc import Iterable

from monitor.engine.findings import Finding
from monitor.events import Event

SILENCE = "silence"


def symptoms(trouble: Event | Finding) -> list[str]:
    """Such as `cpu up`, `traffic down` or `silence`. The first is the chief one."""
    if trouble.kind == SILENCE or trouble.check == "capacity":
        return [SILENCE]
    if trouble.check in ("stuck", "missing"):
        return [f"{blame.name} {trouble.check}" for blame in trouble.metrics]
    return [
        f"{blame.name} {'up' if (blame.value or 0) >= blame.expected else 'down'}" for blame in trouble.metrics
    ] or [trouble.kind]


def is_about(metric: str, among: Iterable[str]) -> bool:
    return any(symptom.rpartition(" ")[0] == metric for symptom in among)
