"""How a command that serves until it is stopped takes its signals."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from monitor import systemd

LAST_RESORT = 9.0  # seconds after a signal to stop; what is cut short then is recovered as after a crash


@contextmanager
def serving() -> Iterator[set[int]]:
    """Gives the signals that have come. The process ends with the block."""
    signals: set[int] = set()

    def note(number: int, _: object) -> None:
        signals.add(number)
        if number != signal.SIGHUP:
            systemd.notify("STOPPING=1")
            threading.Timer(LAST_RESORT, os._exit, [0]).start()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, note)

    yield signals
    os._exit(0)  # a client that is still waiting for Kafka would hold up the interpreter's own exit
