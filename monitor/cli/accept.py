import click

from monitor.cli._remote import Daemon, remote
from monitor.errors import UserError
lazy from monitor.commands import Accept


@click.command()
@click.argument("incident")
@remote
def accept(daemon: Daemon, incident: str) -> None:
    """Say that an incident is normal, so that its like does not page again.

    INCIDENT is the id in an alert or in `outlierd status`, or the incident's link.
    """

    incident = incident.rpartition("incident=")[2].partition("&")[0]
    found = daemon.get("incidents", id=incident)
    if not (known := found["open"] + found["resolved"]):
        raise UserError(f"the daemon knows no incident {incident}")
    daemon.send(Accept(known[0]["host"] or "", incident), f"Accepted as normal: {known[0]['summary']}")
