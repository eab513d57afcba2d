"""Where the page, its API and the probes are served, and to whom."""

import ipaddress
import socket
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from monitor.config.base import Duration, Secret, Section
from monitor.errors import UserError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def split_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ValueError("write HOST:PORT, such as 127.0.0.1:9464 or [::1]:9464")
    return host.strip("[]"), int(port)


class Http(Section):
    listen: str = Field(
        "127.0.0.1:9464",
        description="Address of the page, API and probes. If the port is 0 or taken, a free one is used.",
    )
    token: Secret | None = Field(
        None, description="Password for everything but /healthz and /readyz. Required to listen beyond loopback."
    )
    public_url: str | None = Field(
        None, description="The page's address as people reach it, for the links in alerts. Unset: from `listen`."
    )
    history: Duration = Field(
        30 * 86400, ge=60, description="How long an incident and its chart are kept after its end."
    )

    @field_validator("listen", mode="before")
    @classmethod
    def _is_an_address(cls, listen: object) -> object:
        split_address(str(listen))
        return listen

    @field_validator("public_url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url and (parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment):
            raise ValueError("write an address such as https://outlierd.example.com")
        if parts.password:
            raise ValueError("every alert carries this address, so leave the password out")
        return url.rstrip("/") if url else None

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not self.token and not is_loopback(split_address(self.listen)[0]):
            raise ValueError(f"other machines can reach {self.listen}: set http.token, or listen on 127.0.0.1")
        return self

    def password(self) -> str | None:
        token = self.token.reveal() if self.token else None
        if token and not all("!" <= letter <= "~" for letter in token):
            raise UserError("http.token must be printable ASCII without spaces, such as `openssl rand -hex 16` prints")
        return token

    def headers(self) -> dict[str, str]:
        """What a client of the API sends."""
        return {"Authorization": f"Bearer {self.password()}"} if self.token else {}

    def url(self, port: int | None = None, machine: str | None = None) -> str:
        """The listening address as a URL. A wildcard becomes `machine`, or this machine's name."""
        host, configured = split_address(self.listen)
        if host in ("0.0.0.0", "::"):
            host = machine or socket.gethostname()
        return f"http://{f'[{host}]' if ':' in host else host}:{port or configured}"

    def link(self, incident: str) -> str | None:
        """An incident's own page. None when there is no lasting address: port 0 and no public one."""
        if self.public_url or split_address(self.listen)[1]:
            return f"{self.public_url or self.url()}/?incident={incident}"
        return None
