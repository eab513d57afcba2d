import click

from monitor.cli._remote import Daemon, local, steering
from monitor.cli._times import read_time
from monitor.errors import UserError
lazy from monitor.commands import Maintenance
lazy from monitor.config.base import seconds
lazy from monitor.engine.selector import parse


@click.command()
@click.argument("hosts")
@click.option("--for", "length", default="1h", metavar="DURATION", help="How long, such as 30m, 4h or 2d.")
@click.option(
    "--from",
    "begin",
    metavar="TIME",
    help="When, if not now: RFC 3339, or '2026-01-05 22:00' in the daemon's time zone.",
)
@click.option("--end", is_flag=True, help="End or cancel all windows that were given for these HOSTS.")
@steering
def maintenance(daemon: Daemon, hosts: str, length: str, begin: str | None, end: bool, note: str, yes: bool) -> None:
    """Add a window in which some hosts neither page nor learn.

    HOSTS is names, patterns or labels, in quotes: 'web-1, web-2', 'db-*' or 'team=shop'.
    """
    fleet = daemon.get("fleet", limit=0)
    if end:
        patterns = [window["hosts"] for window in fleet["maintenance"]]
        if not (count := sum(set(parse(each)) == set(parse(hosts)) for each in patterns)):
            raise UserError(f"no window has the pattern {hosts}; there are: {'; '.join(patterns) or 'none'}")
        windows = "the window" if count == 1 else f"all {count} windows"
        daemon.send(Maintenance(hosts, 0, 0), lambda touched: f"End {windows} on {hosts} ({touched}).", yes)
        return
    start = read_time(begin, "--from", fleet["timezone"], None) if begin else fleet["now"]
    try:
        window = Maintenance(hosts, start, start + float(str(seconds(length))), note=note)
        first, last = (local(time, fleet["timezone"]) for time in (start, window.end))
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(str(error), param_hint="--for") from None
    if window.end <= max(start, fleet["clock"]):
        raise UserError(f"that window ends at {last}, so it would cover no new sample")
    daemon.send(window, lambda touched: f"Maintenance from {first} to {last} on {hosts} ({touched}).", yes)
