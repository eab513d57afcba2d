import click

from monitor.cli._remote import Daemon, matched, remote
lazy from monitor.commands import Freeze


@click.command()
@click.argument("hosts")
@click.option("--off", is_flag=True, help="Let them learn again.")
@remote
def freeze(daemon: Daemon, hosts: str, off: bool) -> None:
    """Stop some hosts' learning. They are still scored, and still page.

    HOSTS is a name, or a pattern in quotes such as 'web-*'.
    """

    daemon.send(Freeze(hosts, not off), f"Learning {'resumed' if off else 'frozen'} on {matched(daemon, hosts)}.")
