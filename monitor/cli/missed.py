import click

from monitor.cli._remote import Daemon, local, steering
from monitor.cli._times import FORMS, read_time
from monitor.errors import UserError
lazy from monitor.commands import Missed


@click.command()
@click.argument("host")
@click.option("--from", "begin", required=True, metavar="TIME", help=f"When the trouble began: {FORMS}.")
@click.option("--to", metavar="TIME", help="When it ended, if it has.")
@steering
def missed(daemon: Daemon, host: str, begin: str, to: str | None, note: str, yes: bool) -> None:
    """Say that a stretch of a host's samples should have paged.

    This changes no verdict. `outlierd labels` exports it for `evaluate` and `tune`.
    """
    fleet = daemon.get("fleet", limit=0)
    zone, now = fleet["timezone"], fleet["now"]
    start, end = read_time(begin, "--from", zone, now), read_time(to, "--to", zone, now) if to else now
    if end < start:
        raise UserError(f"that stretch ends at {local(end, zone)}, before it begins")
    words = f"{host} should have paged from {local(start, zone)} to {local(end, zone)}."
    daemon.send(Missed(host.strip(), start, end, note=note), lambda _: words, yes)
