import json

import click

from monitor.cli._remote import Daemon, describe_rule, remote, table


@click.command()
@click.option("--host", help="Only those that touch this host.")
@click.option("--json", "as_json", is_flag=True, help="Print the API's answer.")
@remote
def rules(daemon: Daemon, host: str | None, as_json: bool) -> None:
    """List the rules in force: windows, retirements, freezes and feedback."""
    found = daemon.get("rules", limit=10_000, **{"host": host.strip()} if host else {})
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    zone = daemon.get("fleet", limit=0)["timezone"]
    table(f"Rules in force: {found['count']:,}", [describe_rule(rule, zone) for rule in found["rules"]])
