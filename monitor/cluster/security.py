"""TLS for a local cluster, on which one broken connection does not end the others.

After a broken pipe, Python 3.15 leaves the error in OpenSSL's queue for that thread. The next read on any sound
connection then fails with it, and Dask serves all of its connections from one thread.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import distributed


@contextmanager
def _clearing_errors() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")  # its failure empties the queue
        raise


class _Socket(ssl.SSLSocket):
    read = _clearing_errors()(ssl.SSLSocket.read)
    send = _clearing_errors()(ssl.SSLSocket.send)
    do_handshake = _clearing_errors()(ssl.SSLSocket.do_handshake)


class Security(distributed.Security):
    def _get_tls_context(self, tls: Any, purpose: Any) -> Any:
        context = super()._get_tls_context(tls, purpose)  # type: ignore[no-untyped-call]
        context.sslsocket_class = _Socket
        return context
