"""Bearer tokens for SASL/OAUTHBEARER, from an OAuth 2 server or from AWS's signer for MSK. Both clients use them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote_plus

import msgspec
lazy import httpx

from monitor import tls
from monitor.config.kafka import Sasl
from monitor.kafka.base import Denied, KafkaError

TIMEOUT = 5.0


class Token(NamedTuple):
    value: str
    expires: float  # by the wall clock


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300  # RFC 6749 lets a server leave it out


_lock = threading.Lock()
_kept: dict[str, tuple[Token, float]] = {}  # by configuration, with the time to renew it


def uses_tokens(sasl: Sasl) -> bool:
    return bool(sasl.token_url or sasl.region)


def token(sasl: Sasl) -> Token:
    """A worker has a dozen clients, so each token is shared for the first half of its life."""
    with _turn():
        kept, renew_at = _kept.get(key := sasl.model_dump_json(), (None, 0.0))
        if kept is None or time.time() >= renew_at:
            try:
                fresh = _signed(sasl.region) if sasl.region else _granted(sasl)
            except KafkaError:
                if kept is None or time.time() >= kept.expires:
                    raise
                fresh = kept
            kept, _ = _kept[key] = fresh, (time.time() + fresh.expires) / 2
        return kept


@contextmanager
def _turn() -> Iterator[None]:
    """Never for ever: the holder may be collecting an old client, and so waiting for that client's thread, this one."""
    locked = _lock.acquire(timeout=TIMEOUT)
    try:
        yield
    finally:
        if locked:
            _lock.release()


def _granted(sasl: Sasl) -> Token:
    """The client credentials grant of RFC 6749."""
    assert sasl.token_url
    assert sasl.username
    assert sasl.password
    form, asked = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {}), time.time()
    login = quote_plus(sasl.username), quote_plus(sasl.password.reveal())
    failure = "cannot get a token from kafka.sasl.token_url"
    try:
        answer = httpx.post(sasl.token_url, data=form, auth=login, verify=tls.context(sasl.token_ca), timeout=TIMEOUT)
        if not answer.is_success:
            kind = Denied if answer.status_code in (400, 401, 403, 404) else KafkaError
            raise kind(f"{failure}: it answered {answer.status_code} {answer.reason_phrase}")
        grant = msgspec.json.decode(answer.content, type=_Grant, strict=False)
    except (httpx.HTTPError, OSError, msgspec.DecodeError) as error:
        raise KafkaError(f"{failure}: {error}") from None
    return Token(grant.access_token, asked + grant.expires_in)


def _signed(region: str) -> Token:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError as error:
        raise Denied("AWS_MSK_IAM needs the extra `msk`: pip install '.[msk]' in outlierd's folder") from error
    try:
        value, milliseconds = generate_auth_token(region)
    except Exception as error:  # with no credentials at all, it is an AttributeError
        raise KafkaError(f"cannot sign in to MSK; are AWS credentials available? ({error})") from error
    return Token(value, milliseconds / 1000)
