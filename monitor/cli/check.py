from pathlib import Path

import click

from monitor.cli._options import config_option
from monitor.errors import UserError
from monitor.terminal import printable
lazy from monitor import config
lazy from monitor.check import findings

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@config_option
@click.option("--records", type=click.IntRange(1), default=320_000, help="The most to sample from each topic's end.")
def check(config_path: Path | None, records: int) -> None:
    """Check the configuration, the broker, the topics and the data.

    It says what it finds in the newest records, and which topics and ACLs the daemon needs. It changes nothing.
    """

    errors, heading = [], ""
    for level, text in findings(config.load(config_path), records):
        if level == "heading":
            click.echo("\n" * bool(heading) + click.style(heading := printable(text), bold=True))
        else:
            click.echo(f"  {click.style(f'{level:7}', fg=_COLOURS.get(level))}  {printable(text)}")
        if level == "error":
            errors.append(f"{heading}: {printable(text)}")
    if errors:
        raise UserError("\n".join(errors))
