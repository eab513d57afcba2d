from pathlib import Path
lazy from dataclasses import replace

import click
lazy import numpy as np

from monitor.cli._cluster import cluster_for, cluster_options
from monitor.cli._files import files_argument
from monitor.cli._learning import EXISTING, json_option, label_option, labels_option, reading, table_option
from monitor.cli._options import config_option
from monitor.errors import UserError
lazy from detectors.model import Model
lazy from monitor import config, files
lazy from monitor.cluster import DaskCluster
lazy from monitor.learn import dataset, fitting, printing, tuning
lazy from monitor.learn.thresholds import Rule

_UNLABELLED = "no row has a label: add a column `label`, with 1 in an incident and 0 outside"


@click.command()
@files_argument
@config_option
@click.option("--compare", type=EXISTING, help="A second configuration, to measure beside the first.")
@click.option("--model", "models", type=EXISTING, multiple=True, help="Measure this fitted model alone, row by row.")
@click.option("--threshold", metavar="RULE", help="For --model: a score, or a percentile of these rows' scores.")
@labels_option
@label_option
@table_option
@cluster_options
@json_option
def evaluate(
    paths: tuple[Path, ...],
    config_path: Path | None,
    compare: Path | None,
    models: tuple[Path, ...],
    threshold: str | None,
    labels: Path | None,
    label: str | None,
    table: bool,
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Measure detection on labelled files, and list the missed incidents and the false pages.

    Labels are in a column `label`: 1 in an incident, 0 outside, and empty where nobody knows, or in --labels.
    With --model, a FILE can also be a plain table or a KDD file.
    """
    if models and compare:
        raise click.UsageError("--compare is for configurations; to compare models, repeat --model")
    if models and labels:
        raise click.UsageError("--labels is for a backtest, and does not go with --model")
    if models and (workers or scheduler):
        raise click.UsageError("--workers and --scheduler divide a backtest by host, and do not go with --model")
    if not models and (threshold or label or table):
        raise click.UsageError("--threshold, --label and --table go with --model")
    if models:
        _models(paths, config_path, models, threshold, label, table, as_json)
    else:
        with cluster_for(workers, scheduler) as cluster:
            _configurations(paths, [config_path, compare] if compare else [config_path], labels, cluster, as_json)


def _configurations(
    paths: tuple[Path, ...],
    config_paths: list[Path | None],
    labels: Path | None,
    cluster: DaskCluster | None,
    as_json: bool,
) -> None:

    if len(config_paths) > 1:
        dataset.require_files(paths)
    runs = []
    for path, settings in [(path, config.load(path)) for path in config_paths]:
        try:
            evaluation = tuning.run(reading(paths, settings, "Evaluating", labels), settings, cluster)
        except files.NoTimeColumn as error:
            raise UserError(f"{error}. For a plain table, fit a model and give it with --model") from error
        if not evaluation.labelled:
            raise UserError(f"no stretch in {labels} holds a sample of these files" if labels else _UNLABELLED)
        runs.append(
            (str(path or "current"), evaluation.measures(), list(evaluation.misses()), list(evaluation.false_pages()))
        )
    if as_json:
        results = [
            {
                "name": name,
                "measures": measures,
                "missed": [miss._asdict() for miss in misses],
                "false_pages": [page._asdict() for page in false_pages],
            }
            for name, measures, misses, false_pages in runs
        ]
        click.echo(printing.as_json({"results": results}))
        return
    click.echo(printing.side_by_side([(name, measures) for name, measures, _, _ in runs]))
    for name, _, misses, false_pages in runs:
        for line in printing.mistakes(misses, false_pages, f" with {name}" * (len(runs) > 1)):
            click.echo(line)


def _models(
    paths: tuple[Path, ...],
    config_path: Path | None,
    models: tuple[Path, ...],
    threshold: str | None,
    label: str | None,
    table: bool,
    as_json: bool,
) -> None:

    rule = Rule.parse(threshold) if threshold else None
    if rule and rule.kind in ("loss", "f1"):
        raise UserError(f"`{rule.kind}` chooses a threshold in training: give it to `outlierd fit`")
    data = dataset.read(paths, config.load(config_path), label, table)
    if not len(rows := np.flatnonzero(~np.isnan(data.truth))):
        raise UserError(_UNLABELLED)
    runs = []
    for path in models:
        try:
            model = Model.load(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{path}: {error}") from error
        scores = fitting.score(model, data, rows)
        model = replace(model, threshold=rule.choose(scores)) if rule else model
        runs.append((str(path), model.threshold, fitting.judge(model, data, rows, scores)))
    if as_json:
        results = [dict(zip(("name", "threshold", "measures"), run, strict=True)) for run in runs]
        click.echo(printing.as_json({"results": results}))
    else:
        click.echo(printing.side_by_side([(name, measures) for name, _, measures in runs]))
