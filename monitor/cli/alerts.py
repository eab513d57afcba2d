import math
import time
from contextlib import suppress
from pathlib import Path

import click

from monitor.cli._options import config_option
from monitor.cli._times import FORMS, read_time
from monitor.terminal import COLOURS, show
lazy from monitor.alerts import read
lazy from monitor.config import load
lazy from monitor.engine import selector
lazy from monitor.events import Event, Severity, rank


@click.command()
@config_option
@click.option("--history/--no-history", default=True, help="Start with the events that the topic already holds.")
@click.option("--follow/--no-follow", default=None, help="Keep waiting for new events. So it does, without a TIME.")
@click.option("--since", metavar="TIME", help=f"Only events from then on: {FORMS}.")
@click.option("--until", metavar="TIME", help="Only events before then.")
@click.option("--host", metavar="HOSTS", help="Only these names, patterns or labels, such as 'db-*' or 'team=shop'.")
@click.option("--group", help="Only those of this group and its hosts.")
@click.option("--severity", type=click.Choice(list(COLOURS)), default="info", help="The least; `warning` is all pages.")
@click.option("--json", "as_json", is_flag=True, help="JSON lines on a terminal too.")
def alerts(
    config_path: Path | None,
    history: bool,
    follow: bool | None,
    since: str | None,
    until: str | None,
    host: str | None,
    group: str | None,
    severity: Severity,
    as_json: bool,
) -> None:
    """Follow the anomaly topic, or look back in it.

    Events are readable on a terminal, and JSON lines in a pipe.
    """
    config = load(config_path)
    start = read_time(since, "--since", config.timezone, time.time()) if since else 0
    end = read_time(until, "--until", config.timezone, time.time()) if until else math.inf

    def wanted(event: Event) -> bool:
        in_time, grave = start <= event.time.timestamp() < end, rank(event.severity) >= rank(severity)
        own = event.group or event.member_of
        chosen = not host or selector.matches(host, event.host or "", selector.with_group(event.labels, own))
        return in_time and grave and chosen and (not group or group.strip() == own)

    with suppress(KeyboardInterrupt):
        for events in read(config.kafka, history, not (since or until) if follow is None else follow):
            show(filter(wanted, events), as_json)
