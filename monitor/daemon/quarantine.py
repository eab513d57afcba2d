"""The hosts of one partition that made scoring fail. They are left out, and their models kept, until a restart."""

import logging
from collections.abc import Callable, Collection, Sequence

import numpy as np

from monitor import snapshot
from monitor.commands import Command
from monitor.daemon.culprits import culprits, failure
from monitor.engine.batch import SampleBatch
from monitor.engine.results import State
from monitor.engine.scorer import Scorer
from monitor.terminal import printable
from monitor.web.status import StatusCache

log = logging.getLogger(__name__)


class Quarantine:
    def __init__(self, new_scorer: Callable[[], Scorer]) -> None:
        self._new_scorer = new_scorer
        self.hosts: set[str] = set()
        self.states: list[State] = []  # theirs, as they were before the trouble

    def admit(self, batch: SampleBatch) -> SampleBatch:
        return _of(batch, {each.host for each in batch.samples.layouts} - self.hosts) if self.hosts else batch

    def screen(self, scorer: Scorer, batch: SampleBatch) -> Scorer:
        """Tries the batch on copies. Returns a scorer without the hosts that fail."""
        saved = list(snapshot.encode(scorer.save()))

        def attempt(hosts: Sequence[str]) -> None:
            copy = self._copy(saved, set(hosts))
            StatusCache().record(copy.push(_of(batch, set(hosts))).traces)
            copy.hosts()

        known = {state.host for state in snapshot.decode(saved) if state.host is not None}
        suspects = (known | {each.host for each in batch.samples.layouts}) - self.hosts
        found: set[str] = set()
        while more := culprits(sorted(suspects - found), attempt, bulky=True):
            found.update(more)
        if not found:
            return scorer
        log.error("scoring fails for %s, so they are not watched until a restart", printable(", ".join(sorted(found))))
        self.hosts |= found
        self.states += (state for state in snapshot.decode(saved) if state.host in found)
        rest = self._copy(saved, known - found)
        rest.adopt(scorer.incidents())  # which ends those of the hosts that it lacks
        return rest

    def allows(self, scorer: Scorer, command: Command) -> bool:
        """Whether the command works on a copy."""

        def attempt() -> None:
            copy = self._new_scorer()
            copy.load(snapshot.decode(snapshot.encode(scorer.save())))
            copy.apply(command)
            copy.hosts()

        if failed := failure(attempt):
            log.error("skipping the command %r, which fails", command)
        return not failed

    def _copy(self, saved: list[bytes], hosts: Collection[str]) -> Scorer:
        scorer = self._new_scorer()
        scorer.load(state for state in snapshot.decode(saved) if state.host is None or state.host in hosts)
        return scorer


def _of(batch: SampleBatch, hosts: Collection[str]) -> SampleBatch:
    wanted = np.array([each.host in hosts for each in batch.samples.layouts], np.bool_)
    return batch.take(np.flatnonzero(wanted[batch.samples.layout]))
