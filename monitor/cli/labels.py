from pathlib import Path

import click

from monitor.cli._files import OUTPUT, writing
from monitor.cli._remote import Daemon, remote
lazy from monitor.learn import feedback


@click.command()
@click.argument("path", metavar="[FILE]", type=OUTPUT, default="-")
@click.option("--implied", is_flag=True, help="Add that all else was judged rightly: each other page, and each quiet.")
@remote
def labels(daemon: Daemon, path: Path, implied: bool) -> None:
    """Export "this is normal" and "this should have paged" as CSV, for `--labels` of `evaluate` and `tune`."""
    found = feedback.from_rules(daemon.get("rules", limit=10_000)["rules"])
    if implied:
        incidents = daemon.get("incidents", severity="warning", limit=10_000)
        now = daemon.get("fleet", limit=0)["clock"]
        found = feedback.with_implied(found, incidents["open"] + incidents["resolved"], now)
    with writing(path) as file:
        file.write(feedback.encode(found))
    click.echo(f"Exported {len(found):,} labelled stretch{'es' * (len(found) != 1)}.", err=True)
