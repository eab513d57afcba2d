from contextlib import suppress
from pathlib import Path

import click

from monitor.cli._options import config_option
from monitor.terminal import show
lazy from monitor.alerts import read
lazy from monitor.config import load


@click.command()
@config_option
@click.option("--history/--no-history", default=True, help="Start with the events that the topic already holds.")
@click.option("--follow/--no-follow", default=True, help="Keep waiting for new events.")
@click.option("--json", "as_json", is_flag=True, help="JSON lines on a terminal too.")
def alerts(config_path: Path | None, history: bool, follow: bool, as_json: bool) -> None:
    """Follow the anomaly topic.

    Events are readable on a terminal, and JSON lines in a pipe.
    """

    with suppress(KeyboardInterrupt):
        for events in read(load(config_path).kafka, history, follow):
            show(events, as_json)
