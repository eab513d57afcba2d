from pathlib import Path
from typing import Literal

import click
lazy import numpy as np

from monitor.cli._cluster import cluster_for, cluster_options
from monitor.cli._files import OUTPUT, files_argument, progress, writing
from monitor.cli._learning import label_option
from monitor.cli._options import config_option
lazy from detectors.table_lof import table_lof
lazy from monitor import config
lazy from monitor.errors import UserError
lazy from monitor.learn import dataset, fitting
lazy from monitor.replay import check_outputs


@click.command()
@files_argument
@click.option("--output", "-o", type=OUTPUT, default="-", help="Write `row,lof` here, as CSV.")
@click.option("--neighbours", type=click.IntRange(1), default=20, help="How many a row is compared with (k).")
@click.option("--scale", type=click.Choice(["auto", "minmax"]), default="auto", help="As for `fit`.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option("--block", type=click.IntRange(100), default=20_000, help="A task holds at most twice this many rows.")
@label_option
@cluster_options
@config_option
def lof(
    paths: tuple[Path, ...],
    output: Path,
    neighbours: int,
    scale: Literal["auto", "minmax"],
    ignore: tuple[str, ...],
    block: int,
    label: str | None,
    workers: int | None,
    scheduler: str | None,
    config_path: Path | None,
) -> None:
    """Give each row of a table its exact local outlier factor among all the others.

    A FILE is CSV, Parquet or a KDD file as published. About 1 is ordinary, and higher is stranger. Labels are not used.
    """

    check_outputs([output], paths)
    with progress("Finding neighbours") as advance:
        advance(None, "reading")
        data = dataset.read(paths, config.load(config_path), label, as_table=True)
        if len(data) <= neighbours:
            raise UserError(f"{neighbours} neighbours need more than these {len(data)} rows: lower --neighbours")
        table = fitting.features(data, scale, ignore)
        with cluster_for(workers, scheduler) as cluster:
            factors = table_lof(
                table, neighbours, block, cluster.map if cluster else map, lambda share: advance(share, "")
            )
    with writing(output) as file:
        file.write(b"row,lof\n")
        np.savetxt(file, np.column_stack([np.arange(len(factors)) + 1, factors]), "%d,%.9g")
