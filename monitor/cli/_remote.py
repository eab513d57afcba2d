"""How the operator's commands reach a running daemon: through its API."""

import functools
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any
lazy from zoneinfo import ZoneInfo

import click
lazy import httpx
lazy import msgspec

from monitor import terminal
from monitor.cli._options import config_option
from monitor.errors import UserError
from monitor.terminal import printable
lazy from monitor import config
lazy from monitor.commands import Command, Rule

COLOURS = terminal.COLOURS | {"incident": "red", "silent": "yellow", "stale": "yellow", "normal": "green"}


class Daemon:
    def __init__(self, config_path: Path | None, url: str | None) -> None:
        http = config.load(config_path).http
        self._url = (url or http.url(machine="localhost")).rstrip("/")
        self._url = self._url if "://" in self._url else f"http://{self._url}"
        self._headers = http.headers()

    def get(self, path: str, **query: str | int) -> Any:
        return self._ask("GET", path, params=query)

    def send(self, command: Command, describe: Callable[[str], str], yes: bool) -> None:
        """`describe` is given the hosts that the command touches. On a terminal, that is shown first."""
        body = msgspec.to_builtins(command)
        preview = self._ask("POST", "preview", json=body)
        what = printable(describe(touched(preview)))
        if asks := not yes and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm(f"{what}\nGo ahead?", abort=True, err=True)
        self._ask("POST", "commands", json=body | {"id": preview["id"]})
        stays = isinstance(command, Rule) and getattr(command, "frozen", True) and getattr(command, "end", 1)
        click.echo(("Done." if asks else what) + f"\nTo undo it: outlierd undo {preview['id']}" * bool(stays))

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


def steering(function: Callable[..., None]) -> Callable[..., None]:
    """As `remote`, for a command that changes something."""
    note = click.option("--note", default="", help="Why, for whoever is on call next.")
    yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first. Without a terminal, it never asks.")
    return note(yes(remote(function)))


def touched(rule: dict[str, Any]) -> str:
    """So that a slip shows. It is no error to name hosts that have yet to report."""
    count, names = int(rule["matches"]), rule["names"][:8]
    return f"{count or 'no'} host{'s' * (count != 1)} now{': ' * bool(names)}{', '.join(names)}" + ", ..." * (count > 8)


def local(time: float | str, zone: str) -> str:
    seconds = datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time
    return f"{datetime.fromtimestamp(seconds, ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def describe_rule(rule: dict[str, Any], zone: str) -> list[str]:
    """A row for `table`."""
    kind = "learning" if rule.get("frozen") is False else rule["command"]
    what = rule.get("hosts") or rule.get("host") or f"incident {rule['incident']}"
    if "start" in rule:
        what += f" from {local(rule['start'], zone)} to {local(rule['end'], zone)}"
    about = [touched(rule)] * (kind != "missed") + [f"given {local(rule['given_at'] or 0, zone)}"] * bool(
        rule["given_at"]
    )
    return [rule["id"], kind, f"{what} ({'; '.join(about)})  {rule['note']}"]


def table(title: str, rows: list[list[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.secho(title, bold=True)
    for *cells, last in rows:
        padded = [
            click.style(cell.ljust(width), fg=COLOURS.get(cell)) for cell, width in zip(cells, widths, strict=False)
        ]
        click.echo("  ".join(["", *padded, last]).rstrip())
    click.echo()
