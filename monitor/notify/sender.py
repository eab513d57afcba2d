"""One receiver's HTTP requests. No error names its address, which may be a secret."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial

import httpx
import msgspec
from msgspec.structs import replace

from monitor import tls
from monitor.config.notify import Receiver, is_web_address
from monitor.errors import UserError
from monitor.events import Event, incident_id, moment
from monitor.notify.ledger import Notice
from monitor.notify.messages import FORMATS, Now

TIMEOUT = 10.0
SKEW_TOLERANCE = 1.5  # the Date header, which gives the receiver's clock, has whole seconds


class Undelivered(UserError):
    def __init__(self, name: str, cause: str, *, hopeless: bool = False, retry_after: float = 0.0) -> None:
        super().__init__(f"cannot notify {name}: {cause}")
        self.cause = cause
        self.hopeless = hopeless  # the message itself was refused
        self.retry_after = retry_after


class Sender:
    def __init__(self, name: str, receiver: Receiver) -> None:
        self.name = name
        self.format = FORMATS[receiver.type]
        self.receiver = receiver
        url = receiver.secret_url.reveal().strip() if receiver.secret_url else str(receiver.url)
        if not is_web_address(url):
            raise UserError(f"notify.receivers.{name}: its secret_url should hold an http:// or https:// address")
        self._url = url.rstrip("/").removesuffix(self.format.path) + self.format.path if self.format.path else url
        self._headers = {"Content-Type": "application/json", "User-Agent": "outlierd"}
        self._auth, self._skew = None, -SKEW_TOLERANCE
        if receiver.token and receiver.username:
            self._auth = (receiver.username, receiver.token.reveal())
        elif receiver.token:
            if not ((token := receiver.token.reveal().strip()).isascii() and token.isprintable()):
                raise UserError(f"notify.receivers.{name}: its token should be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        try:
            self._trust = tls.context(receiver.ca_file)
        except OSError as error:
            raise UserError(f"notify.receivers.{name}: cannot read {receiver.ca_file}: {error}") from None

    def send(self, notices: Sequence[Notice]) -> None:
        self._deliver(partial(self.format.body, notices))

    def send_heartbeat(self, group: str) -> None:
        self._deliver(partial(self.format.heartbeat, group, self.receiver.heartbeat or 0))

    def _deliver(self, body: Callable[[Now], object]) -> None:
        assumed = self._skew
        self._post(body)
        if self.format is FORMATS["alertmanager"] and abs(self._skew - assumed) > SKEW_TOLERANCE:
            self._post(body)

    def _post(self, make: Callable[[Now], object]) -> None:
        try:
            body = msgspec.json.encode(make(Now(time.time(), self._skew)))
        except Exception as error:  # one odd event must not end the receiver's thread
            raise Undelivered(self.name, f"the message cannot be written: {error!r}", hopeless=True) from None
        try:
            # Streamed, so that the reply's body is never read: it could be endless, or repeat the address.
            with httpx.stream(
                "POST",
                self._url,
                content=body,
                headers=self._headers,
                auth=self._auth,
                verify=self._trust,
                timeout=TIMEOUT,
            ) as reply:
                if reply.is_success:
                    with suppress(ValueError):
                        self._skew = parsedate_to_datetime(reply.headers.get("Date")).timestamp() - time.time()
                    return
        except httpx.ConnectError as error:
            raise Undelivered(self.name, f"cannot connect: {error}") from None
        except Exception as error:  # a bad proxy setting too, which must not end the receiver's thread
            raise Undelivered(self.name, f"the request failed ({type(error).__name__})") from None
        after = reply.headers.get("Retry-After", "")
        raise Undelivered(
            self.name,
            f"it answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}",
            hopeless=reply.status_code in (400, 413, 422),
            retry_after=min(float(after), 3600) if after.isdecimal() else 0.0,
        )

    def send_test(self) -> None:
        now = time.time()
        opened = Event(
            id=incident_id("anomaly", "outlierd-test", now),
            event="opened",
            kind="anomaly",
            host="outlierd-test",
            time=moment(now),
            started_at=moment(now),
            severity=self.receiver.severity,
            score=0.0,
            summary="This is a test from outlierd. Nothing is wrong.",
            metrics=[],
            labels={},
        )
        self.send([Notice(opened)])
        # Alertmanager tells nobody of an alert that ends within its group_wait, so there the test runs out by itself.
        if self.format is not FORMATS["alertmanager"]:
            time.sleep(self.format.pause)
            self.send([Notice(replace(opened, event="resolved", reason="recovered"))])
