import click

from monitor.cli._remote import Daemon, remote
lazy from monitor.commands import Retire


@click.command()
@click.argument("host")
@remote
def retire(daemon: Daemon, host: str) -> None:
    """Say that a host is gone for good, which ends its incidents."""

    daemon.send(Retire(host), f"Retired {host}.")
