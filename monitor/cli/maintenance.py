from datetime import datetime
lazy from zoneinfo import ZoneInfo

import click

from monitor.cli._remote import Daemon, matched, remote
lazy from monitor.commands import Maintenance
lazy from monitor.config.base import seconds
lazy from monitor.errors import UserError


@click.command()
@click.argument("hosts")
@click.option("--for", "length", default="1h", metavar="DURATION", help="How long, such as 30m, 4h or 2d.")
@click.option(
    "--from",
    "begin",
    type=click.DateTime(["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M"]),
    metavar="TIME",
    help="When, if not now: RFC 3339, or '2026-01-05 22:00' in the daemon's time zone.",
)
@click.option("--end", is_flag=True, help="End or cancel this pattern's window.")
@remote
def maintenance(daemon: Daemon, hosts: str, length: str, begin: datetime | None, end: bool) -> None:
    """Open a window in which some hosts neither page nor learn.

    HOSTS is a name, or a pattern in quotes such as 'web-*'. A new window replaces that of the same pattern.
    """

    fleet = daemon.get("fleet", limit=0)
    if end:
        if hosts not in (patterns := [window["hosts"] for window in fleet["maintenance"]]):
            raise UserError(f"no window has the pattern {hosts}; there are: {', '.join(patterns) or 'none'}")
        daemon.send(Maintenance(hosts, 0, 0), f"Maintenance ended on {hosts}.")
        return
    zone = ZoneInfo(fleet["timezone"])
    start = begin.replace(tzinfo=begin.tzinfo or zone).timestamp() if begin else fleet["now"]
    try:
        window = Maintenance(hosts, start, start + float(str(seconds(length))))
        first, last = (f"{datetime.fromtimestamp(time, zone):%Y-%m-%d %H:%M %Z}" for time in (start, window.end))
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(str(error), param_hint="--for") from None
    if window.end <= max(start, fleet["clock"]):
        raise UserError(f"that window ends at {last}, so it would cover no new sample")
    daemon.send(window, f"Maintenance on {matched(daemon, hosts)} from {first} to {last}.")
