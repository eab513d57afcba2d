"""Who may ask. Without a token the server trusts this machine's user, but never another site in their browser."""

import base64
import hmac
import html
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.http import Http, is_loopback

PROBES = ("/healthz", "/readyz")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
CHALLENGE = 'Basic realm="outlierd: any user name, and http.token as the password"'
REFUSED = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>outlierd</title>
<h1>{title}</h1>
<p>{message}.
<p><a href="">Try again</a>
</html>
"""


def error(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _refusal(status: int, message: str, headers: Headers) -> Response:
    """A person's browser gets a page, and a program JSON."""
    if "text/html" not in headers.get("accept", ""):
        return error(status, message)
    title = "Sign in to outlierd" if status == 401 else "outlierd refused this request"
    return HTMLResponse(REFUSED.format(title=title, message=html.escape(message[0].upper() + message[1:])), status)


class Guard:
    def __init__(self, app: ASGIApp, http: Http) -> None:
        self._app = app
        self._token = (http.password() or "").encode()
        self._public = urlsplit(http.public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            refusal = None if scope["path"] in PROBES else self._refuse(scope["path"], Headers(scope=scope))
        except ValueError:
            refusal = error(400, "the Host, Origin or Authorization header is malformed")
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refuse(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        name = urlsplit(f"//{host}").hostname or ""
        # A site can point its own name at 127.0.0.1 and so pass for the same origin, but it cannot hide that name.
        if not self._token and not is_loopback(name) and name != self._public.hostname:
            return _refusal(
                403, "this is not a name of the server: set http.public_url to the address that you use", headers
            )
        origin = headers.get("origin")
        strange = origin is not None and urlsplit(origin).netloc not in {host, self._public.netloc.lower()} - {""}
        # A link from a pager or a chat may open the page itself, which holds no data.
        if strange or (headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and path != "/"):
            return _refusal(403, "requests from other sites are refused", headers)
        if self._token and not hmac.compare_digest(_password(headers), self._token):
            refusal = _refusal(
                401, "give http.token as the password under any user name, or as a bearer token", headers
            )
            if "x-requested-with" not in headers:  # the page's own requests would hang behind the browser's prompt
                refusal.headers["WWW-Authenticate"] = CHALLENGE
            return refusal
        return None


def _password(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else value.encode()
