import os
import time
from itertools import chain
from pathlib import Path
lazy from zoneinfo import ZoneInfo

import click
lazy import httpx

from monitor.cli._files import OUTPUT, progress, writing
from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.config import Config
lazy from monitor.config.base import seconds
lazy from monitor.files import prometheus
lazy from monitor.intake import native, times


@click.command()
@click.argument("url")
@config_option
@click.option("--since", default="14d", help="The start: a time such as 2026-01-05T00:00:00Z, or how long ago.")
@click.option("--until", default="0s", help="The end, in the same way.")
@click.option("--step", default="1m", help="Time between samples. Use the scrape interval.")
@click.option("--match", default="", help='Label matchers for the node_exporter queries, such as job="node".')
@click.option("--query", "queries", metavar="NAME=PROMQL", multiple=True, help="A metric, in place of the defaults.")
@click.option("--host-label", help="The label that names a host, if not instance.")
@click.option("-o", "--output", type=OUTPUT, default="-", help="Where the samples go; .gz is compressed.")
def history(
    url: str,
    config_path: Path | None,
    since: str,
    until: str,
    step: str,
    match: str,
    queries: tuple[str, ...],
    host_label: str | None,
    output: Path,
) -> None:
    """Fetch past metrics from Prometheus, as native JSON lines for `replay`.

    By default, node_exporter's cpu, memory, traffic, load, disk and disk_used_percent. For a server that asks for a
    login, set PROMETHEUS_TOKEN, or PROMETHEUS_USER and PROMETHEUS_PASSWORD. PROMETHEUS_TENANT names a tenant of Mimir
    or Cortex.
    """

    settings, now, count = config.load(config_path), time.time(), 0
    start, end = _moment(since, now, settings, "--since"), _moment(until, now, settings, "--until")
    if (seconds := _duration(step)) is None or seconds < 1:
        raise click.BadParameter("write a duration of a second or more, such as 15s or 1m", param_hint="--step")
    if start > end:
        raise click.UsageError("--since is after --until")
    if match and queries:
        raise click.UsageError("--match narrows only the default queries: put the matchers in each --query")
    own = _named(queries)
    token, user = os.environ.get("PROMETHEUS_TOKEN", "").strip(), os.environ.get("PROMETHEUS_USER")
    headers = {"Authorization": f"Bearer {''.join(token.split())}"} if token else {}
    if tenant := os.environ.get("PROMETHEUS_TENANT", "").strip():
        headers["X-Scope-OrgID"] = tenant
    try:
        client = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            timeout=httpx.Timeout(prometheus.TIMEOUT, connect=10),
            headers=headers,
            auth=(user, os.environ.get("PROMETHEUS_PASSWORD", "")) if user else None,
        )
    except httpx.InvalidURL as error:
        raise click.BadParameter("write an address such as http://localhost:9090", param_hint="URL") from error
    with client, progress("Fetching") as advance:
        pages = prometheus.HistoryQuery.of(client, settings.input, seconds, own, match, host_label).pages(start, end)
        pages = (page for page in pages if len(page[0]))
        if not (first := next(pages, None)):  # a wrong address or query must not empty an earlier file
            raise click.ClickException("Prometheus has no usable value in that time")
        with writing(output) as file:
            for samples, share in chain([first], pages):
                file.write(b"\n".join(native.encode(samples)) + b"\n")
                count += len(samples)
                advance(share, f"{count:,} samples")
    click.echo(f"Fetched {count:,} samples.", err=True)


def _named(queries: tuple[str, ...]) -> dict[str, str]:
    pairs = [query.partition("=")[::2] for query in queries]
    named = {name.strip(): text for name, text in pairs}
    usable = all(name.replace(".", "_").isidentifier() and text and text[0] != "=" for name, text in named.items())
    if not usable or len(named) < len(pairs) or named.keys() & {"timestamp", "host", "label"}:
        raise click.BadParameter("give each query a name of its own, as in load=node_load1", param_hint="--query")
    return named


def _duration(text: str) -> float | None:

    try:
        return float(str(seconds(text)))
    except ValueError:
        return None


def _moment(text: str, now: float, settings: Config, option: str) -> float:

    if text[-1:].isalpha() and (ago := _duration(text)) is not None:
        return max(now - ago, 0)
    if (moment := times.parse(text, ZoneInfo(settings.timezone))) >= 0:
        return moment
    raise click.BadParameter("write a time such as 2026-01-05T00:00:00Z, or 7d", param_hint=option)
