"""A thread for each receiver, so that a slow one holds up no other."""

import logging
import threading
import time
from collections.abc import Sequence

from monitor.notify.ledger import Ledger
from monitor.notify.sender import Sender, Undelivered

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 1.0, 60.0
ROUND = 50  # requests between looks at the ledger


class Dispatch:
    """Delivers what the ledger owes, whether or not Kafka is there. Hold `lock` to use the ledger."""

    def __init__(self, ledger: Ledger, senders: Sequence[Sender]) -> None:
        self.ledger, self.lock = ledger, threading.Lock()
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._serve, args=[each], daemon=True) for each in senders]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self, sender: Sender) -> None:
        pause, backoff = 0.0, FIRST_RETRY
        while not self._stop.wait(pause):
            try:
                pause, backoff = 0 if self._round(sender) else 1, FIRST_RETRY
            except Undelivered as error:
                pause, backoff = max(backoff, error.retry_after), min(2 * backoff, LAST_RETRY)
                log.warning("%s; trying again in %.0f s", error, pause)

    def _round(self, sender: Sender) -> bool:
        """Whether there was anything to send."""
        size = sender.format.batch
        with self.lock:
            owed = self.ledger.owed(sender.name, time.time())[: ROUND * size]
        for start in range(0, len(owed), size):
            notices = owed[start : start + size]
            try:
                sender.send(notices)
            except Undelivered as error:
                if not error.hopeless:
                    raise
                names = ", ".join(notice.event.id for notice in notices)
                log.error("%s; not trying %s again", error, names)
            with self.lock:
                self.ledger.delivered(sender.name, notices, time.time())
            if self._stop.wait(sender.format.pause):
                break
        return bool(owed)
