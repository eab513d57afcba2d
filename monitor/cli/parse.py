from pathlib import Path

import click

from monitor.cli._files import files_argument, report_skipped, writing
from monitor.cli._options import config_option
lazy from monitor import config, files
lazy from monitor.intake import native


@click.command()
@files_argument
@config_option
def parse(paths: tuple[Path, ...], config_path: Path | None) -> None:
    """Print the samples that the engine would see, as native JSON lines.

    A FILE is anything that `replay` takes.
    """

    tally = files.Tally()
    with writing(Path("-")) as output:
        for samples in files.read(paths, config.load(config_path), tally):
            output.write(b"\n".join(native.encode(samples)) + b"\n")
    report_skipped(tally)
