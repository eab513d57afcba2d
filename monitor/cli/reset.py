import click

from monitor.cli._remote import Daemon, remote
lazy from monitor.commands import Reset


@click.command()
@click.argument("host")
@remote
def reset(daemon: Daemon, host: str) -> None:
    """Forget what was learned about a host, so that it warms up again."""

    daemon.send(Reset(host), f"Reset {host}: it will not page until it has warmed up again.")
