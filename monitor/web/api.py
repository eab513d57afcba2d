"""The JSON API. Any worker answers for the whole fleet, by asking the others for their views."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
lazy import httpx

from monitor.commands import Accept, Command, Freeze, Maintenance, Reset, Retire
from monitor.config import Config
from monitor.config.http import is_loopback
from monitor.engine.batch import partition_of
from monitor.engine.incidents.machine import REMEMBERED
from monitor.errors import UserError
from monitor.samples import MAX_NAME_LENGTH, MAX_TIME
from monitor.web import views
from monitor.web.status import Health, StatusCache, machine_of, url_of

MAX_COMMAND_BYTES = 16_384
PEER_TIMEOUT = 2.0
SILENT = "does not answer"
SHUT_IN = "listens on loopback, out of this worker's reach: set http.listen and http.token"
LEARNABLE = ("anomaly", "trend")


class Unreachable(HTTPException):
    def __init__(self, worker: str, why: str) -> None:
        super().__init__(502, f"this host's worker, {url_of(worker)} on {machine_of(worker)}, {why}")
        self.why = why


def _query(request: Request) -> views.Query:
    return msgspec.convert(dict(request.query_params), views.Query, strict=False)


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


class Api:
    def __init__(self, config: Config, cache: StatusCache, submit: Callable[[Command], object], worker: str) -> None:
        self._config, self._cache, self._submit, self._worker = config, cache, submit, worker
        self._headers = config.http.headers()
        self.routes = [
            Route("/fleet", self.fleet),
            Route("/incidents", self.incidents),
            Route("/host", self.host),
            Route("/commands", self.command, methods=["POST"]),
            Route("/worker/fleet", self.own_fleet),
            Route("/worker/host", self.own_host),
        ]

    async def fleet(self, request: Request) -> Response:
        query = _query(request)
        peers = sorted(set(filter(None, self._cache.workers)) - {self._worker})
        theirs = await asyncio.gather(*(self._view_of(peer, query) for peer in peers))
        by_worker = {self._worker: views.worker_view(self._cache, query)} | dict(zip(peers, theirs, strict=True))
        return _json(views.fleet(by_worker, query.limit, time.time()) | {"timezone": self._config.timezone})

    async def own_fleet(self, request: Request) -> Response:
        query = _query(request)
        return _json(views.worker_view(self._cache, query))

    async def incidents(self, request: Request) -> Response:
        query = _query(request)
        return _json(views.incident_list(views.matching(self._cache.incidents(), query), query.limit))

    async def host(self, request: Request) -> Response:
        return _json(await self._host(_query(request).host or ""))

    async def own_host(self, request: Request) -> Response:
        return _json(self._own_host(_query(request).host or ""))

    async def command(self, request: Request) -> Response:
        # A form on another site cannot send this type, and a script there must ask first, and is refused.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send the command as application/json")
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_COMMAND_BYTES:
                raise HTTPException(413, f"a command is at most {MAX_COMMAND_BYTES} bytes")
        command: Command = msgspec.json.decode(body, type=Command)
        await self._check(command)
        try:
            await run_in_threadpool(self._submit, command)
        except UserError as error:
            raise HTTPException(503, str(error)) from error
        return _json(command, 202)

    async def _check(self, command: Command) -> None:
        """The engine ignores what does not apply, so a slip must be caught while there is someone to tell."""
        if isinstance(command, Accept):
            self._check_accept(command)
        elif isinstance(command, Reset | Retire):
            with suppress(Unreachable):  # Kafka reaches its owner all the same
                await self._host(command.host)
        elif not isinstance(command, Maintenance | Freeze):
            raise HTTPException(400, "there is no such command")
        elif not 0 < len(command.hosts) <= MAX_NAME_LENGTH:
            raise HTTPException(400, f"`hosts` is a pattern of 1 to {MAX_NAME_LENGTH} characters")
        elif isinstance(command, Maintenance) and not 0 <= command.start <= command.end < MAX_TIME:
            raise HTTPException(400, "`start` and `end` are Unix seconds, and `end` is not before `start`")

    def _check_accept(self, command: Accept) -> None:
        incident = self._cache.incident(command.incident)
        if incident and incident.kind not in LEARNABLE:
            raise HTTPException(400, f"a {incident.kind} incident has no samples of its own to learn")
        if not incident or incident.host != command.host:
            raise HTTPException(404, f"{command.host!r} has no incident {command.incident!r}")
        if ended := incident.resolved_at:
            own = [each for each in self._cache.incidents() if each.host == command.host and each.kind in LEARNABLE]
            if sum(bool(each.resolved_at and each.resolved_at > ended) for each in own) >= REMEMBERED:
                raise HTTPException(410, f"only a host's last {REMEMBERED} incidents can still be learned")

    def _own_host(self, name: str) -> dict[str, Any]:
        if not (status := self._cache.hosts.get(name)):
            raise HTTPException(404, f"no host is named {name!r}")
        chart = self._cache.chart(name)
        host = views.host_view(status, chart)
        return {"host": host, "worker": url_of(self._worker), "chart": chart and views.chart_view(chart)}

    async def _host(self, name: str) -> object:
        workers = self._cache.workers
        owner = workers[partition_of(name, len(workers))] if workers else None
        if name in self._cache.hosts or not owner or owner == self._worker:
            return self._own_host(name)
        return msgspec.Raw(await self._ask(owner, "host", host=name))

    async def _view_of(self, worker: str, query: views.Query) -> views.WorkerView:
        try:
            answer = await self._ask(worker, "fleet", **msgspec.to_builtins(query))
            return msgspec.json.decode(answer, type=views.WorkerView)
        except (HTTPException, msgspec.DecodeError) as error:
            return views.WorkerView(Health(error.why if isinstance(error, Unreachable) else SILENT))

    async def _ask(self, worker: str, path: str, **params: str | int) -> bytes:

        if machine_of(worker) != machine_of(self._worker) and is_loopback(urlsplit(worker).hostname or ""):
            raise Unreachable(worker, SHUT_IN)
        try:
            answer = await self._client.get(f"{url_of(worker)}/api/worker/{path}", params=params)
            if answer.status_code == 404:
                raise HTTPException(404, f"no host is named {params.get('host')!r}")
            return answer.raise_for_status().content
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(worker, SILENT) from error

    @cached_property
    def _client(self) -> httpx.AsyncClient:

        return httpx.AsyncClient(headers=self._headers, timeout=PEER_TIMEOUT, trust_env=False)
