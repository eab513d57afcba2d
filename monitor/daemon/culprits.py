"""Finds the input that makes the code raise or kills the process, so that it can be set aside and the rest can go on.

Input is tried in a fork, which can die in place of the worker.
"""

import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from monitor.kafka import Batch

FORKS = sys.platform == "linux"  # macOS's own libraries crash in a fork, which would blame the innocent
PATIENCE = 30  # seconds; a fork can wait for ever on a lock that another thread held
# A worker commits after a second's work or one poll. This is well beyond both, even with everything done twice.
PROBATION_SECONDS, PROBATION_POLLS = 4.0, 3


def failure(attempt: Callable[[], object]) -> int:
    """0 if it works, 1 if it raises, or minus the signal that kills it."""
    if not FORKS:
        return _outcome(attempt)
    if not (child := os.fork()):
        status = 1
        try:
            _isolate()
            status = _outcome(attempt)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return 0 if status == -signal.SIGALRM else status


def _outcome(attempt: Callable[[], object]) -> int:
    try:
        attempt()
    except Exception:
        return 1
    return 0


def _isolate() -> None:
    """So that nothing the fork does is seen, and if memory runs out, it is the one that is killed."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(PATIENCE)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logging.disable()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def culprits[T](items: Sequence[T], attempt: Callable[[Sequence[T]], object], bulky: bool = False) -> list[T]:
    """By bisection. `attempt` starts afresh each time. There are none if it works with all, or fails even with none.

    bulky: sound items take much memory, so one is blamed for a lack of it only if it runs out by itself.
    """

    def fails(chosen: Sequence[T]) -> int:
        return failure(lambda: attempt(chosen))

    def search(suspects: Sequence[T], given: Sequence[T]) -> list[T]:
        if len(suspects) == 1:
            return list(suspects)
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        found = [each for half in (first, second) if fails([*given, *half]) for each in search(half, given)]
        if found or (bulky and how == -signal.SIGKILL):
            return found
        return search(second, [*given, *first])  # it takes some of each half, and the later are blamed

    return search(items, []) if (how := fails(items)) and not fails([]) else []


class Probation:
    """The records of a partition that its last reader may have died of, and that are therefore tried in a fork first.

    They are those from `first` to `end`, but no further past `survived` than that reader can have come.
    """

    def __init__(self, first: int, survived: int, end: float, seconds: float = PROBATION_SECONDS) -> None:
        self._first, self._survived, self._end, self._seconds = first, survived, end, seconds
        self._began, self._polls = 0.0, 0

    @property
    def over(self) -> bool:
        return not FORKS or (self._polls >= PROBATION_POLLS and time.monotonic() > self._began + self._seconds)

    def covers(self, batch: Batch) -> bool:
        """Ask once for each poll."""
        if self.over or batch.offsets[-1] < self._first or batch.offsets[0] >= self._end:
            return False
        if batch.offsets[-1] >= self._survived:
            self._began, self._polls = self._began or time.monotonic(), self._polls + 1
        return True
