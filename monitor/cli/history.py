from itertools import chain
from pathlib import Path

import click

from monitor.cli import _prometheus
from monitor.cli._files import progress, samples_option, writing_samples
from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.files import prometheus


@click.command()
@click.argument("url")
@config_option
@_prometheus.query_options
@click.option("--until", default="0s", help="The end, written as --since is.")
@click.option("--step", default="1m", help="Time between samples. Use the scrape interval.")
@samples_option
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

    settings, count = config.load(config_path), 0
    start, end = _prometheus.moment(since, settings, "--since"), _prometheus.moment(until, settings, "--until")
    seconds, own = _prometheus.step(_prometheus.duration(step), "--step"), _prometheus.named(queries, match)
    if start > end:
        raise click.UsageError("--since is after --until")
    with _prometheus.client(url) as client, progress("Fetching") as advance:
        pages = prometheus.HistoryQuery.of(client, settings.input, seconds, own, match, host_label).pages(start, end)
        pages = (page for page in pages if len(page[0]))
        if not (first := next(pages, None)):  # a wrong address or query must not empty an earlier file
            raise click.ClickException("Prometheus has no usable value in that time")
        with writing_samples(output) as write:
            for samples, share in chain([first], pages):
                write(samples)
                count += len(samples)
                advance(share, f"{count:,} samples")
    click.echo(f"Fetched {count:,} samples.", err=True)
