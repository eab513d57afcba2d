"""How the operator's commands reach a running daemon: through its API."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
lazy import httpx
lazy import msgspec

from monitor.cli._options import config_option
from monitor.errors import UserError
from monitor.terminal import printable
lazy from monitor import config
lazy from monitor.commands import Command


class Daemon:
    def __init__(self, config_path: Path | None, url: str | None) -> None:

        http = config.load(config_path).http
        self._url = (url or http.url(machine="localhost")).rstrip("/")
        self._url = self._url if "://" in self._url else f"http://{self._url}"
        self._headers = http.headers()

    def get(self, path: str, **query: str | int) -> Any:
        return self._ask("GET", path, params=query)

    def send(self, command: Command, confirmation: str) -> None:

        self._ask("POST", "commands", json=msgspec.to_builtins(command))
        click.echo(printable(confirmation))

    def _ask(self, method: str, path: str, **options: Any) -> Any:

        try:
            # Never through the environment's proxy, which would see the token and not this machine's loopback.
            address = f"{self._url}/api/{path}"
            answer = httpx.request(method, address, headers=self._headers, timeout=60, trust_env=False, **options)
            if answer.is_success:
                return answer.json()
            raise UserError(f"{self._url} answered {answer.status_code}: {answer.json()['error']}")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UserError(f"no daemon answers at {self._url} ({error}): start one, or give --url") from error
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"what answers at {self._url} is not outlierd") from error


def remote(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that find the daemon, and passes it as the first argument."""

    @config_option
    @click.option("--url", help="Any worker's address, in place of http.listen.")
    @functools.wraps(function)
    def command(config_path: Path | None, url: str | None, **arguments: Any) -> None:
        function(Daemon(config_path, url), **arguments)

    return command


def matched(daemon: Daemon, pattern: str) -> str:
    """Says what a pattern covers, so that a slip shows. It is no error to name hosts that have yet to report."""
    count = daemon.get("fleet", pattern=pattern, limit=0)["matches"]
    return f"{pattern} ({count or 'no'} host{'s' * (count != 1)} now)"
