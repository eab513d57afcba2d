from itertools import chain
from pathlib import Path

import click

from monitor.cli._files import files_argument, report_skipped, samples_option, writing_samples
from monitor.cli._options import config_option
lazy from monitor import config, files
lazy from monitor.replay import check_outputs


@click.command()
@files_argument
@config_option
@samples_option
def parse(paths: tuple[Path, ...], config_path: Path | None, output: Path) -> None:
    """Print the samples that the engine would see, as native JSON lines.

    A FILE is anything that `replay` takes.
    """

    check_outputs([output], paths)
    batches = files.read(paths, config.load(config_path), tally := files.Tally())
    first = next(batches)  # unreadable input must not empty an earlier file
    with writing_samples(output) as write:
        for samples in chain([first], batches):
            write(samples)
    report_skipped(tally)
