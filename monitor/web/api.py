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

from monitor.commands import Command
from monitor.config import Config
from monitor.config.http import is_loopback
from monitor.engine.batch import partition_of
from monitor.errors import UserError
from monitor.web import steering, views
from monitor.web.incidents import Incident
from monitor.web.status import Health, StatusCache, machine_of, url_of
from monitor.web.views import Query, RuleView

MAX_COMMAND_BYTES = 16_384
PEER_TIMEOUT = 2.0
SILENT = "does not answer"
SHUT_IN = "listens on loopback, out of this worker's reach: set http.listen and http.token"


class Unreachable(HTTPException):
    def __init__(self, worker: str, why: str) -> None:
        super().__init__(502, f"this host's worker, {url_of(worker)} on {machine_of(worker)}, {why}")
        self.why = why


def _query(request: Request) -> Query:
    return msgspec.convert(dict(request.query_params), Query, strict=False)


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
            Route("/rules", self.rules),
            Route("/preview", self.preview, methods=["POST"]),
            Route("/commands", self.command, methods=["POST"]),
            Route("/worker/fleet", lambda request: _json(views.worker_view(cache, _query(request)))),
            Route("/worker/rules", lambda request: _json(views.worker_rules(cache, _query(request)))),
            Route("/worker/incident", lambda request: _json(cache.incident(_query(request).id or ""))),
            Route("/worker/host", lambda request: _json(self._own_host(_query(request)))),
        ]

    async def fleet(self, request: Request) -> Response:
        return _json(await self._fleet(_query(request)))

    async def incidents(self, request: Request) -> Response:
        query, known = _query(request), self._cache.incidents()
        if query.id and not self._cache.incident(query.id):  # older than the anomaly topic, but its host's worker has it
            answers = await self._gather("incident", query, Incident | None)
            known = [each for each in answers.values() if isinstance(each, Incident)][:1]
        return _json(views.incident_list(views.matching(views.with_members(known), query), query.limit))

    async def host(self, request: Request) -> Response:
        query, workers = _query(request), self._cache.workers
        owner = workers[partition_of(query.host or "", len(workers))] if workers else None
        if query.host in self._cache.hosts or not owner or owner == self._worker:
            return _json(self._own_host(query))
        return _json(msgspec.Raw(await self._ask(owner, "host", query)))

    async def rules(self, request: Request) -> Response:
        query = _query(request)
        found = await self._rules(query, query.limit + 1)
        return _json({"rules": [each.flat() for each in found[: query.limit]], "more": len(found) > query.limit})

    async def preview(self, request: Request) -> Response:
        command, matches, names = await self._prepare(request)
        return _json(msgspec.to_builtins(command) | {"matches": matches, "names": names})

    async def command(self, request: Request) -> Response:
        command = (await self._prepare(request)).command
        try:
            await run_in_threadpool(self._submit, command)
        except UserError as error:
            raise HTTPException(503, str(error)) from error
        return _json(command, 202)

    async def _prepare(self, request: Request) -> steering.Prepared:
        # A form on another site cannot send this type, and a script there must ask first, and is refused.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "send the command as application/json")
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_COMMAND_BYTES:
                raise HTTPException(413, f"a command is at most {MAX_COMMAND_BYTES} bytes")
        command = steering.checked(msgspec.json.decode(body, type=Command), self._config)
        fleet, rules = await asyncio.gather(
            self._fleet(Query(pattern=steering.target(command), limit=views.NAMED)),
            self._rules(steering.rules_wanted(command), steering.MAX_STANDING),
        )
        return steering.prepare(command, fleet, rules, self._cache.incidents())

    async def _fleet(self, query: Query) -> dict[str, Any]:
        by_worker = {self._worker: views.worker_view(self._cache, query)} | {
            peer: views.WorkerView(Health(view.why)) if isinstance(view, Unreachable) else view
            for peer, view in (await self._gather("fleet", query, views.WorkerView)).items()
        }
        dead_feed = self._cache.dead_feed
        own = {"timezone": self._config.timezone, "dead_feed": dead_feed and dead_feed.id}
        return views.fleet(by_worker, query.limit, time.time()) | own

    async def _rules(self, query: Query, limit: int) -> list[RuleView]:
        theirs = (await self._gather("rules", query, list[RuleView])).values()
        return views.rules([views.worker_rules(self._cache, query), *(e for e in theirs if isinstance(e, list))], limit)

    def _own_host(self, query: Query) -> dict[str, Any]:
        """A host that has been forgotten still has its incidents' charts."""
        name = query.host or ""
        status, chart = self._cache.hosts.get(name), self._cache.chart(name, query.incident)
        if not status and not (chart and query.incident):
            raise HTTPException(404, f"no host is named {name!r}")
        host = status and views.host_view(status, chart, self._cache.dead_feed is not None)
        return {"host": host, "worker": url_of(self._worker), "chart": chart and views.chart_view(chart)}

    async def _gather(self, path: str, query: Query, kind: Any) -> dict[str, Any]:
        """Each other worker's answer, or why it is `Unreachable`."""

        async def answer(worker: str) -> Any:
            try:
                with suppress(msgspec.DecodeError):
                    return msgspec.json.decode(await self._ask(worker, path, query), type=kind)
            except Unreachable as error:
                return error
            return Unreachable(worker, SILENT)

        peers = sorted(set(filter(None, self._cache.workers)) - {self._worker})
        return dict(zip(peers, await asyncio.gather(*map(answer, peers)), strict=True))

    async def _ask(self, worker: str, path: str, query: Query) -> bytes:
        if machine_of(worker) != machine_of(self._worker) and is_loopback(urlsplit(worker).hostname or ""):
            raise Unreachable(worker, SHUT_IN)
        try:
            answer = await self._client.get(f"{url_of(worker)}/api/worker/{path}", params=msgspec.to_builtins(query))
            if answer.status_code == 404 and path == "host":
                raise HTTPException(404, f"no host is named {query.host!r}")
            return answer.raise_for_status().content
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(worker, SILENT) from error

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(headers=self._headers, timeout=PEER_TIMEOUT, trust_env=False)
