"""The page, the API and the probes, served from a thread of their own."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from monitor.commands import Command
from monitor.config import Config
from monitor.config.http import is_loopback, split_address
from monitor.errors import UserError
from monitor.web.api import Api
from monitor.web.guard import Guard, error
from monitor.web.status import StatusCache

STATIC = Path(__file__).with_name("static")

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """The library's wakes ten times a second, which is a good part of an idle daemon's CPU."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


@contextmanager
def serve(
    config: Config,
    cache: StatusCache,
    submit: Callable[[Command], object],
    *,
    registry: prometheus_client.CollectorRegistry = prometheus_client.REGISTRY,
    alive: Callable[[], bool] = lambda: True,
) -> Iterator[str]:
    """Serve until the block ends, and give this worker's name, which is URL#MACHINE.

    `submit` runs in another thread. It returns once the command is safe, or raises UserError.
    """

    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n") if alive() else PlainTextResponse("stuck\n", 503)

    async def readyz(request: Request) -> Response:
        # Anyone may ask, so the reason, which can name brokers and topics, stays in the API.
        return PlainTextResponse("not ready\n", 503) if cache.health.problem else PlainTextResponse("ready\n")

    def metrics(request: Request) -> Response:
        return Response(prometheus_client.generate_latest(registry), media_type="text/plain; version=0.0.4")

    cache.keep = config.http.history
    with _listen(config.http.listen) as listener:
        url = config.http.url(listener.getsockname()[1], _own_address(listener))
        worker = f"{url}#{socket.gethostname()}"
        app = Starlette(
            routes=[
                Route("/", lambda request: FileResponse(STATIC / "index.html")),
                Route("/healthz", healthz),
                Route("/readyz", readyz),
                Route("/metrics", metrics),
                Mount("/api", routes=Api(config, cache, submit, worker).routes),
                Mount("/static", StaticFiles(directory=STATIC)),
            ],
            exception_handlers=dict.fromkeys(
                (HTTPException, msgspec.DecodeError, UnicodeDecodeError, RecursionError), _explain
            ),
        )
        settings = uvicorn.Config(
            Guard(app, config.http),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = _Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        log.info("The page is at %s", url)
        try:
            yield worker
        finally:
            server.should_exit = True
            thread.join(3)


async def _explain(request: Request, cause: Exception) -> Response:
    return error(cause.status_code, cause.detail) if isinstance(cause, HTTPException) else error(400, str(cause))


def _own_address(listener: socket.socket) -> str | None:
    """For a wildcard: an address that other workers can reach, since a container's name means nothing to them."""
    if listener.getsockname()[0] == "0.0.0.0":
        with suppress(OSError):
            if not is_loopback(address := socket.gethostbyname(socket.gethostname())):
                return address
    return None


def _listen(listen: str) -> socket.socket:
    host, port = split_address(listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as cause:
        if cause.errno != errno.EADDRINUSE:
            raise UserError(f"cannot listen on {listen} (http.listen): {cause.strerror}") from cause
        log.warning("%s is taken, perhaps by another worker, so this one uses a free port", listen)
        listener = socket.create_server((host, 0), family=family)
    # asyncio sets this only on sockets that it made; without it a kept-alive answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
