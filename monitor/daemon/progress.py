"""Whether the group is scoring what arrives, judged by its committed offsets. The time is passed in."""

from collections.abc import Mapping
from typing import NamedTuple


class Backlog(NamedTuple):
    """Of one reader of one or more partitions."""

    position: int
    waiting: int  # records


class StallDetector:
    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._behind: dict[str, tuple[int, float]] = {}  # where each reader with a backlog is, and since when
        self._read: int | None = None
        self._scored: object = None
        self._unscored: tuple[float, float] | None = None  # the first and last arrival since a sample was scored
        self.scoring_at = 0.0  # the last look that found a newly scored sample, and nothing amiss

    def look(
        self, now: float, readers: Mapping[str, Backlog], read: int, scored: object, patience: float
    ) -> str | None:
        """What is amiss. `read` counts input records, and `scored` changes whenever a sample is scored."""
        before, self._behind = self._behind, {}
        for name, (position, waiting) in readers.items():
            if waiting:
                self._behind[name] = before[name] if name in before and before[name][0] == position else (position, now)
        advanced = self._read is not None and scored != self._scored
        if advanced:
            self._unscored = None
        elif self._read is not None and read > self._read:
            self._unscored = self._unscored[0] if self._unscored else now, now
        self._read, self._scored = read, scored

        problem = None
        if stalled := [name for name, (_, since) in self._behind.items() if now - since > self._limit]:
            problem = f"records are waiting in {stalled[0]}, and no worker is reading them"
        elif self._unscored and self._unscored[1] - self._unscored[0] > patience:
            problem = "records arrive, but no sample is scored: see `outlierd check` and the rejected records"
        if advanced and not problem:
            self.scoring_at = now
        return problem
