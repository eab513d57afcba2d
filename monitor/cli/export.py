from pathlib import Path

import click

from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.daemon import export as exports


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@config_option
def export(path: Path, config_path: Path | None) -> None:
    """Write a group's whole state to a file, for `restore`. The group may be running."""
    kafka = config.load(config_path).kafka
    manifest = exports.export(kafka, path)
    click.echo(f"Exported {kafka.group} to {path}, with {manifest.open_incidents:,} open incidents.", err=True)
