from pathlib import Path

import click

from monitor.cli._options import config_option
from monitor.cli._service import serving
lazy from monitor.config import load
lazy from monitor.daemon.service import Service


@click.command()
@config_option
@click.option(
    "--state",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start a new group with the models that `replay --save-state` saved.",
)
def run(config_path: Path | None, state: Path | None) -> None:
    """Watch the metrics topic and publish incidents. To scale out, start another."""
    with serving() as signals:
        Service(lambda: load(config_path), signals).run(state)
