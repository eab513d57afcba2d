from pathlib import Path

import click

from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.daemon import export as exports


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
def restore(path: Path, config_path: Path | None) -> None:
    """Give a new group the state that `export` wrote. Then start its workers."""
    kafka = config.load(config_path).kafka
    manifest = exports.restore(kafka, path)
    click.echo(f"Restored {kafka.group}, with {manifest.open_incidents:,} open incidents. Start its workers.", err=True)
