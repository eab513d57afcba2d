import os
import signal
import threading
from pathlib import Path

import click

from monitor import systemd
from monitor.cli._options import config_option
lazy from monitor.daemon.service import Service

LAST_RESORT = 9.0  # seconds after a signal to stop; what is cut short then is recovered as after a crash


@click.command()
@config_option
@click.option(
    "--state",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start a new group with the models that `replay --save-state` saved.",
)
def run(config_path: Path | None, state: Path | None) -> None:
    """Watch the metrics topic and publish incidents. To scale out, start another."""
    signals: set[int] = set()

    def note(number: int, _: object) -> None:
        signals.add(number)
        if number != signal.SIGHUP:
            systemd.notify("STOPPING=1")
            threading.Timer(LAST_RESORT, os._exit, [0]).start()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, note)

    Service(config_path, signals).run(state)
    os._exit(0)  # a client that is still waiting for Kafka would hold up the interpreter's own exit
