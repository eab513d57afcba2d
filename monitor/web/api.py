"""The JSON API. Any worker answers for the whole fleet, by asking the others for their views."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from monitor.commands import Command
from monitor.config import Config
from monitor.engine.batch import partition_of
from monitor.errors import UserError
from monitor.web import listing, rules, steering, views
from monitor.web.incidents import Incident
from monitor.web.peers import Peers, Unreachable, unknown
from monitor.web.query import NAMED, Query
from monitor.web.rules import RuleView
from monitor.web.status import Health, StatusCache, url_of

MAX_COMMAND_BYTES = 16_384


def _query(request: Request) -> Query:
    return msgspec.convert(dict(request.query_params), Query, strict=False)


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


class Api:
    def __init__(self, config: Config, cache: StatusCache, submit: Callable[[Command], object], worker: str) -> None:
        self._config, self._cache, self._submit, self._worker = config, cache, submit, worker
        self._peers = Peers(config.http, cache, worker)
        self._parts: dict[str, Callable[[Query], object]] = {  # of an answer, that only this worker knows
            "fleet": partial(views.worker_view, cache),
            "rules": partial(rules.of_worker, cache),
            "expired": lambda query: listing.matching(cache.expired(), query),
            "host": self._own_host,
            "groups": partial(views.groups_view, cache),
            "group": self._own_group,
        }
        self.routes = [
            Route("/fleet", self.fleet),
            Route("/incidents", self.incidents),
            Route("/host", self.host),
            Route("/groups", self.groups),
            Route("/group", self.group),
            Route("/rules", self.rules),
            Route("/preview", self.preview, methods=["POST"]),
            Route("/commands", self.command, methods=["POST"]),
            *(Route(f"/worker/{path}", partial(self._part, path)) for path in self._parts),
        ]

    async def fleet(self, request: Request) -> Response:
        return _json(await self._fleet(_query(request)))

    async def incidents(self, request: Request) -> Response:
        query = _query(request)
        known = await self._incidents(query)
        return _json(listing.listed(listing.matching(listing.with_members(known), query), query.limit))

    async def host(self, request: Request) -> Response:
        query, workers = _query(request), self._cache.workers
        owner = workers[partition_of(query.host or "", len(workers))] if workers else None
        return await self._from(None if query.host in self._cache.hosts else owner, "host", query)

    async def groups(self, request: Request) -> Response:
        return await self._from(self._cache.fleet_worker, "groups", _query(request))

    async def group(self, request: Request) -> Response:
        return await self._from(self._cache.fleet_worker, "group", _query(request))

    async def rules(self, request: Request) -> Response:
        query = _query(request)
        found = await self._rules(query)
        return _json({"count": len(found), "rules": [each.flat() for each in found[: query.limit]]})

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
        fleet, in_force = await asyncio.gather(
            self._fleet(Query(pattern=steering.target(command), limit=NAMED)), self._rules(Query())
        )
        incidents = await self._incidents(Query(id=getattr(command, "incident", "") or None))
        return steering.prepare(command, fleet, in_force, incidents)

    def _part(self, path: str, request: Request) -> Response:
        return _json(self._parts[path](_query(request)))

    async def _from(self, worker: str | None, path: str, query: Query) -> Response:
        if not worker or worker == self._worker:
            return _json(self._parts[path](query))
        return _json(msgspec.Raw(await self._peers.ask(worker, path, query)))

    async def _fleet(self, query: Query) -> dict[str, Any]:
        by_worker = {self._worker: views.worker_view(self._cache, query)} | {
            peer: views.WorkerView(Health(view.why)) if isinstance(view, Unreachable) else view
            for peer, view in (await self._peers.gather("fleet", query, views.WorkerView)).items()
        }
        dead_feed = next((each.id for each in self._cache.open_incidents() if each.check == "feed"), None)
        own = {"timezone": self._config.timezone, "dead_feed": dead_feed}
        return views.fleet(by_worker, query.limit, time.time()) | own

    async def _incidents(self, query: Query) -> list[Incident]:
        """Only a look back asks the others for those that have outlived the anomaly topic in their archives."""
        known = {each.id: each for each in self._cache.incidents()}
        if query.since is not None or query.until is not None or query.host or query.id not in (None, *known):
            for theirs in (await self._peers.gather("expired", query, list[Incident])).values():
                known = {each.id: each for each in theirs} | known if isinstance(theirs, list) else known
        return list(known.values())

    async def _rules(self, query: Query) -> list[RuleView]:
        theirs = (await self._peers.gather("rules", query, list[RuleView])).values()
        return rules.merged([rules.of_worker(self._cache, query), *(e for e in theirs if isinstance(e, list))])

    def _own_host(self, query: Query) -> dict[str, Any]:
        """A host that has been forgotten still has its incidents' charts."""
        name = query.host or ""
        status, chart = self._cache.hosts.get(name), self._cache.chart(name, query.incident)
        if not status and not (chart and query.incident):
            raise unknown("host", name)
        host = status and views.host_view(views.as_alerted(self._cache, [status])[0], chart)
        return {"host": host, "worker": url_of(self._worker), "chart": chart and views.chart_view(chart)}

    def _own_group(self, query: Query) -> dict[str, Any]:
        if not (view := views.one_group(self._cache, query)):
            raise unknown("group", query.group)
        return view
