"""How one worker asks the others for their parts of an answer."""

import asyncio
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import msgspec
from starlette.exceptions import HTTPException
lazy import httpx

from monitor.config.http import Http, is_loopback
from monitor.web.query import Query
from monitor.web.status import StatusCache, machine_of, url_of

TIMEOUT = 2.0
SILENT = "does not answer"
SHUT_IN = "listens on loopback, out of this worker's reach: set http.listen and http.token"


class Unreachable(HTTPException):
    def __init__(self, worker: str, why: str) -> None:
        super().__init__(502, f"the worker that knows this, {url_of(worker)} on {machine_of(worker)}, {why}")
        self.why = why


class Peers:
    def __init__(self, http: Http, cache: StatusCache, own: str) -> None:
        self._headers, self._cache, self._own = http.headers(), cache, own

    async def gather(self, path: str, query: Query, kind: Any) -> dict[str, Any]:
        """Each other worker's answer, or why it is `Unreachable`."""

        async def answer(worker: str) -> Any:
            try:
                with suppress(msgspec.DecodeError):
                    return msgspec.json.decode(await self.ask(worker, path, query), type=kind)
            except Unreachable as error:
                return error
            return Unreachable(worker, SILENT)

        peers = sorted(set(filter(None, [*self._cache.workers, self._cache.fleet_worker])) - {self._own})
        return dict(zip(peers, await asyncio.gather(*map(answer, peers)), strict=True))

    async def ask(self, worker: str, path: str, query: Query) -> bytes:
        if machine_of(worker) != machine_of(self._own) and is_loopback(urlsplit(worker).hostname or ""):
            raise Unreachable(worker, SHUT_IN)
        try:
            answer = await self._client.get(f"{url_of(worker)}/api/worker/{path}", params=msgspec.to_builtins(query))
            if answer.status_code == 404 and path in ("host", "group"):
                raise unknown(path, getattr(query, path))
            return answer.raise_for_status().content
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(worker, SILENT) from error

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(headers=self._headers, timeout=TIMEOUT, trust_env=False)


def unknown(what: str, name: str | None) -> HTTPException:
    return HTTPException(404, f"no {what} is named {name or ''!r}")
