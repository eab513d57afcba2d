from pathlib import Path

import click

from monitor.cli._options import config_option
from monitor.errors import UserError
lazy from monitor.config import load
lazy from monitor.notify.sender import Sender


@click.command()
@config_option
@click.option("--test", is_flag=True, help="Send each a test incident and its end, past any filter.")
@click.argument("names", nargs=-1)
def notify(config_path: Path | None, test: bool, names: tuple[str, ...]) -> None:
    """List the receivers that the daemon pages, or test them.

    NAMES are keys of notify.receivers. Without any, it takes all of them.
    """

    settings = load(config_path)
    receivers = settings.notify.receivers
    if not receivers:
        raise UserError("there is nobody to notify: add a receiver under notify.receivers in the configuration")
    if unknown := [name for name in names if name not in receivers]:
        raise UserError(f"there is no receiver {unknown[0]}; there are {', '.join(receivers)}")
    failures = []
    for name in names or receivers:
        try:
            sender = Sender(name, receivers[name])
            if test and not receivers[name].incidents:
                sender.send_heartbeat(settings.kafka.group)
            elif test:
                sender.send_test()
            click.echo(f"{name} ({receivers[name].type}): {'delivered' if test else 'configured'}")
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join(failures))
