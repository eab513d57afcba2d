import click

from monitor.cli._remote import Daemon, steering
lazy from monitor.commands import Retire

EFFECT = "They are watched again if they come back after a break."


@click.command()
@click.argument("hosts")
@steering
def retire(daemon: Daemon, hosts: str, note: str, yes: bool) -> None:
    """Say that some hosts are gone for good, which ends their incidents.

    HOSTS is names, patterns or labels, in quotes: 'web-1, web-2', 'db-*' or 'team=shop'.
    """
    daemon.send(Retire(hosts=hosts, note=note), lambda touched: f"Retire {hosts} ({touched}). {EFFECT}", yes)
