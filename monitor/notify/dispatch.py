"""A thread for each receiver, so that a slow one holds up no other."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from monitor.notify.ledger import Ledger, Notice
from monitor.notify.sender import Sender, Undelivered

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 1.0, 60.0
SIGN_LASTS = 15.0  # a sign of scoring that is older, as after a takeover, earns no heartbeat
ROUND = 50  # requests between looks at the ledger

Outcome = Literal["delivered", "failed", "dropped"]
Count = Callable[[str, Outcome, int], object]  # takes the receiver's name, and the number of messages


class _Retry(NamedTuple):
    at: float = -math.inf
    backoff: float = FIRST_RETRY / 2


class Channel(threading.Thread):
    """One receiver's deliveries. Each message has a backoff of its own, so one that always fails blocks no other."""

    def __init__(self, sender: Sender, dispatch: Dispatch) -> None:
        super().__init__(name=sender.name, daemon=True)
        self._sender, self._dispatch = sender, dispatch
        self._retries: dict[str, _Retry] = {}  # by incident
        self._size = sender.format.batch  # halved at each failure, until the message at fault travels alone
        self._logged_at, self._beaten_at = -math.inf, 0.0
        self.pending = 0  # messages with news
        self.problem: str | None = None  # the latest failure, until nothing that has failed is left

    def run(self) -> None:
        pause = 0.0
        while not self._dispatch.stop.wait(pause):
            self._beat()
            pause = self._round()

    def _beat(self) -> None:
        """Each heartbeat needs a new sign of scoring, so one that is lost is never sent late."""
        every, sign = self._sender.receiver.heartbeat, self._dispatch.scoring_at
        if every and sign >= max(self._beaten_at + every, time.time() - SIGN_LASTS):
            self._beaten_at = sign
            try:
                self._sender.send_heartbeat(self._dispatch.group)
            except Undelivered as error:
                log.warning("%s; a heartbeat is lost", error)
                self.problem = error.cause
            else:
                self.problem = self.problem if self._retries else None

    def _round(self) -> float:
        """Returns how long to pause."""
        with self._dispatch.lock:
            news, repeats = self._dispatch.ledger.owed(self.name, time.time())
        self.pending, owed = len(news), news + repeats
        self._retries = {event.id: self._retries[event.id] for event, *_ in owed if event.id in self._retries}
        due = sorted((each for each in owed if self._retry(each).at <= time.monotonic()), key=self._retry)
        if not due:
            return FIRST_RETRY
        for _ in range(ROUND):
            notices, due = due[: self._size], due[self._size :]
            try:
                self._sender.send(notices)
            except Undelivered as error:
                self._failed(notices, error)
                return max(FIRST_RETRY, error.retry_after)
            self._settle(notices, "delivered")
            self._size = min(2 * self._size, self._sender.format.batch)
            if not self._retries:
                self.problem = None
            if self._dispatch.stop.wait(self._sender.format.pause) or not due:
                break
        return 0

    def _retry(self, notice: Notice) -> _Retry:
        return self._retries.get(notice.event.id, _Retry())

    def _failed(self, notices: Sequence[Notice], error: Undelivered) -> None:
        now, self._size = time.monotonic(), max(len(notices) // 2, 1)
        if error.hopeless and len(notices) == 1:
            log.error("%s; not trying %s again", error, notices[0].event.id)
            self._settle(notices, "dropped")
        else:
            for notice in notices:
                backoff = min(2 * self._retry(notice).backoff, LAST_RETRY)
                self._retries[notice.event.id] = _Retry(now + backoff, backoff)
            self._dispatch.count(self.name, "failed", len(notices))
            if error.cause != self.problem or now > self._logged_at + LAST_RETRY:
                log.warning("%s; trying again", error)
                self._logged_at = now
        self.problem = error.cause

    def _settle(self, notices: Sequence[Notice], outcome: Outcome) -> None:
        with self._dispatch.lock:
            self._dispatch.ledger.delivered(self.name, notices, time.time())
        for notice in notices:
            self._retries.pop(notice.event.id, None)
        self._dispatch.count(self.name, outcome, len(notices))


class Dispatch:
    """Delivers what the ledger owes, whether or not Kafka is there. Hold `lock` to use the ledger."""

    def __init__(self, ledger: Ledger, senders: Sequence[Sender], count: Count, group: str) -> None:
        self.ledger, self.lock, self.count = ledger, threading.Lock(), count
        self.group = group
        self.scoring_at = 0.0  # the wall clock when samples were last seen to be scored
        self.stop = threading.Event()
        self.channels = [Channel(sender, self) for sender in senders]
        for channel in self.channels:
            channel.start()

    def close(self) -> None:
        self.stop.set()
        deadline = time.monotonic() + 2
        for channel in self.channels:
            channel.join(max(deadline - time.monotonic(), 0))
