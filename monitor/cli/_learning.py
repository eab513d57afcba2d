"""What the commands that train and measure share."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from monitor.cli._files import progress, report_skipped
lazy from monitor import files
lazy from monitor.config import Config
lazy from monitor.learn import feedback
lazy from monitor.samples import Samples

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the results as one JSON object.")
label_option = click.option("--label", metavar="COLUMN", help="A table's column of labels, if it is not `label`.")
labels_option = click.option("--labels", type=EXISTING, help="Labelled stretches, as `outlierd labels` exports them.")
table_option = click.option("--table", is_flag=True, help="Read a plain table, although it has a column of times.")


def reading(paths: Sequence[Path], config: Config, doing: str, labels: Path | None = None) -> Iterator[Samples]:
    """The files' samples, behind a progress bar."""

    tally = files.Tally()
    batches = files.read(paths, config, tally)
    with progress(doing) as advance:
        for samples in feedback.applied(feedback.read(labels), batches) if labels else batches:
            yield samples
            advance(tally.share, f"{tally.samples_given:,} samples")
    report_skipped(tally)
