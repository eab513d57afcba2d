from pathlib import Path

import click

from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.daemon import export as exports
lazy from monitor.kafka import local


@click.command()
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@config_option
@click.option(
    "--watch",
    "state",
    metavar="STATE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Export a watch, from its .db file in state_dir, in place of a group.",
)
def export(path: Path, config_path: Path | None, state: Path | None) -> None:
    """Write a group's whole state to a file, for `restore`. The group may be running."""
    kafka = config.load(config_path).kafka
    if state:
        if path.exists() and path.samefile(state):
            raise click.UsageError(f"{path} would be overwritten: choose another name for the export")
        kafka = local.settings(state, kafka)
    manifest = exports.export(kafka, path)
    click.echo(f"Exported {kafka.group} to {path}, with {manifest.open_incidents:,} open incidents.", err=True)
