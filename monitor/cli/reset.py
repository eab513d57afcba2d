import click

from monitor.cli._remote import Daemon, steering
lazy from monitor.commands import Reset

EFFECT = "They cannot page until they have warmed up again, and what was accepted on them is dropped."


@click.command()
@click.argument("hosts")
@steering
def reset(daemon: Daemon, hosts: str, note: str, yes: bool) -> None:
    """Forget what was learned about some hosts, so that they warm up again.

    HOSTS is names, patterns or labels, in quotes: 'web-1, web-2', 'db-*' or 'team=shop'.
    """
    daemon.send(Reset(hosts=hosts, note=note), lambda touched: f"Reset {hosts} ({touched}). {EFFECT}", yes)
