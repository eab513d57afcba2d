from pathlib import Path
from typing import Literal

import click

from detectors.methods import METHODS
from monitor.cli._cluster import cluster_for, cluster_options
from monitor.cli._files import files_argument, progress
from monitor.cli._learning import json_option, label_option, table_option
from monitor.cli._options import config_option
lazy from detectors.trained import Job
lazy from monitor import config
lazy from monitor.atomic import replacing
lazy from monitor.learn import dataset, fitting, printing
lazy from monitor.learn.thresholds import Rule
lazy from monitor.replay import check_outputs


@click.command()
@files_argument
@click.option("--method", type=click.Choice(list(METHODS)), default="autoencoder", help="The detector to train.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The model file.")
@click.option(
    "--threshold",
    metavar="RULE",
    default="99.9%",
    help="A score; a percentile of the training scores; `loss`, their mean; or `f1`, the best on a 60/20/20 split.",
)
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="A setting of the method.")
@click.option(
    "--scale",
    type=click.Choice(["auto", "minmax"]),
    default="auto",
    help="`auto` standardises each column, after a logarithm if its tail is heavy.",
)
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave a column out.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed gives the same model.")
@label_option
@table_option
@cluster_options
@config_option
@json_option
def fit(
    paths: tuple[Path, ...],
    method: str,
    output: Path,
    threshold: str,
    settings: tuple[str, ...],
    scale: Literal["auto", "minmax"],
    ignore: tuple[str, ...],
    seed: int,
    label: str | None,
    table: bool,
    workers: int | None,
    scheduler: str | None,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Train a model on recorded metrics or on a plain table, and save it.

    A FILE is anything that `replay` reads, a table with no time or host, or a KDD file as published.
    Rows that are labelled as faults are not learned as normal.
    """

    check_outputs([output], paths)
    named = {name: value for name, _, value in (each.partition("=") for each in settings)}
    recipe = fitting.Recipe(method, named, Rule.parse(threshold), scale, ignore, seed)
    with progress(f"Fitting {method}") as advance:
        advance(None, "reading")
        data = dataset.read(paths, config.load(config_path), label, table)
        job = Job(lambda share, loss: advance(share, f"loss {loss:.4g}"))
        advance(None, "training")
        with cluster_for(workers, scheduler) as cluster:
            job = Job(job.report, cluster.size, cluster.map) if cluster else job
            model, rows, held_aside = fitting.fit(data, recipe, job)
    with replacing(output) as file:
        file.write(model.save())

    facts = {"method": method, "rows": rows, "columns": model.columns, "classes": model.classes}
    if as_json:
        click.echo(printing.as_json(facts | {"threshold": model.threshold, "held_aside": held_aside}))
        return
    click.echo(f"Saved {output}: {method} on {rows:,} rows of {len(model.columns)} columns.")
    click.echo(f"The threshold is {model.threshold:.6g}, and a typical score is {model.typical:.6g}.")
    if held_aside:
        click.echo(printing.side_by_side([("Held aside", held_aside)]))
