from pathlib import Path

import click

from monitor.cli._service import serving
from monitor.cli._source import source_options
lazy from monitor.config import load
lazy from monitor.watch import Source, run


@click.command()
@source_options
def watch(config_path: Path | None, source: Source) -> None:
    """Watch this machine, or a Prometheus server's hosts, with no broker.

    Incidents are printed, shown on the page and sent to the receivers. The state is kept in state_dir.
    A Prometheus server's history is learned first. Its login is read from the environment, as for `history`.
    """
    with serving() as signals:
        run(lambda: load(config_path), source, signals)
