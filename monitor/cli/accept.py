import re

import click

from monitor.cli._remote import Daemon, steering
from monitor.errors import UserError
lazy from monitor.commands import Accept


@click.command()
@click.argument("what", metavar="INCIDENT|HOSTS")
@steering
def accept(daemon: Daemon, what: str, note: str, yes: bool) -> None:
    """Say that an incident is normal, so that its like does not page again.

    INCIDENT is the id in an alert or in `outlierd status`, or the incident's link. That of a group or the fleet also
    stands for its hosts' incidents. HOSTS, such as 'web-*' or 'group=web', stands for all that are open on them.
    """
    incident = what.rpartition("incident=")[2].partition("&")[0].strip()
    found = daemon.get("incidents", id=incident)
    if known := found["open"] + found["resolved"]:
        command, subject = Accept(known[0]["host"] or "", incident, note=note), known[0]["summary"]
    elif "incident=" in what or re.fullmatch("[0-9a-f]{20}", incident):
        raise UserError(f"the daemon knows no incident {incident}")
    else:
        command, subject = Accept(hosts=what, note=note), f"what is open on {what}"
    daemon.send(command, lambda hosts: f"Accept as normal: {subject} ({hosts}).", yes)
