import click

from monitor.cli._remote import Daemon, steering
lazy from monitor.commands import Freeze


@click.command()
@click.argument("hosts")
@click.option("--off", is_flag=True, help="Let them learn again.")
@steering
def freeze(daemon: Daemon, hosts: str, off: bool, note: str, yes: bool) -> None:
    """Stop some hosts' learning. They are still scored, and still page.

    HOSTS is names, patterns or labels, in quotes: 'web-1, web-2', 'db-*' or 'team=shop'.
    """
    verb = "Resume" if off else "Freeze"
    daemon.send(Freeze(hosts, not off, note=note), lambda touched: f"{verb} learning on {hosts} ({touched}).", yes)
