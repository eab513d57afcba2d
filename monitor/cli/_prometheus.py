"""What the commands that ask Prometheus share: their options, and reading them."""

import os
import time
from collections.abc import Callable
lazy from zoneinfo import ZoneInfo

import click
lazy import httpx

lazy from monitor.config import Config
lazy from monitor.config.base import seconds
lazy from monitor.files import prometheus
lazy from monitor.intake import times


def query_options[F: Callable[..., None]](command: F) -> F:
    options = [
        click.option("--since", default="14d", help="The start: a time such as 2026-01-05T00:00:00Z, or how long ago."),
        click.option("--match", default="", help='Label matchers for the node_exporter queries, such as job="node".'),
        click.option(
            "--query", "queries", metavar="NAME=PROMQL", multiple=True, help="A metric, in place of the defaults."
        ),
        click.option("--host-label", help="The label that names a host, if not instance."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def client(url: str) -> httpx.Client:
    token, user = os.environ.get("PROMETHEUS_TOKEN", "").strip(), os.environ.get("PROMETHEUS_USER")
    headers = {"Authorization": f"Bearer {''.join(token.split())}"} if token else {}
    if tenant := os.environ.get("PROMETHEUS_TENANT", "").strip():
        headers["X-Scope-OrgID"] = tenant
    try:
        return httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            timeout=httpx.Timeout(prometheus.TIMEOUT, connect=10),
            headers=headers,
            auth=(user, os.environ.get("PROMETHEUS_PASSWORD", "")) if user else None,
        )
    except httpx.InvalidURL as error:
        raise click.BadParameter("write an address such as http://localhost:9090", param_hint="URL") from error


def named(queries: tuple[str, ...], match: str) -> dict[str, str]:
    if match and queries:
        raise click.UsageError("--match narrows only the default queries: put the matchers in each --query")
    pairs = [query.partition("=")[::2] for query in queries]
    named = {name.strip(): text for name, text in pairs}
    usable = all(name.replace(".", "_").isidentifier() and text and text[0] != "=" for name, text in named.items())
    if not usable or len(named) < len(pairs) or named.keys() & {"timestamp", "host", "label"}:
        raise click.BadParameter("give each query a name of its own, as in load=node_load1", param_hint="--query")
    return named


def duration(text: str) -> float | None:
    try:
        return float(str(seconds(text)))
    except ValueError:
        return None


def step(seconds: float | None, option: str) -> float:
    if seconds is None or seconds < 1:
        raise click.BadParameter("write a duration of a second or more, such as 15s or 1m", param_hint=option)
    return seconds


def moment(text: str, settings: Config, option: str) -> float:
    if text[-1:].isalpha() and (ago := duration(text)) is not None:
        return max(time.time() - ago, 0)
    if (moment := times.parse(text, ZoneInfo(settings.timezone))) >= 0:
        return moment
    raise click.BadParameter("write a time such as 2026-01-05T00:00:00Z, or 7d", param_hint=option)
