import sys
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import click

from monitor.cli._cluster import cluster_for, cluster_options
from monitor.cli._files import OUTPUT, files_argument, progress, report_skipped, writing
from monitor.cli._options import config_option
lazy from monitor import config, events, files, terminal
lazy from monitor.cluster import replay as split
lazy from monitor.engine.pipeline import Engine
lazy from monitor.files import tables
lazy from monitor.files.commands import interleave
lazy from monitor.files.scores import ScoreWriter
lazy from monitor.replay import Sink, Summary, check_outputs, load, save
lazy from monitor.web.report import Report

_FILE = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)


@click.command()
@files_argument
@config_option
@click.option("--alerts", type=OUTPUT, help="Write the events here, as JSON lines or .parquet.")
@click.option("--scores", type=OUTPUT, help="Write each sample's score here, as CSV or .parquet.")
@click.option("--report", type=_FILE, help="Write charts and incidents here, as one HTML file.")
@click.option("--state", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Start from saved state.")
@click.option("--save-state", type=_FILE, help="Save what was learned, for `run --state` or a later replay.")
@cluster_options
def replay(
    paths: tuple[Path, ...],
    config_path: Path | None,
    alerts: Path | None,
    scores: Path | None,
    report: Path | None,
    state: Path | None,
    save_state: Path | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Find the incidents in recorded metrics, with no broker.

    A FILE is CSV, Parquet, JSON lines, an agent's records or a recording; - is standard input.
    """

    settings, tally, summary = config.load(config_path), files.Tally(), Summary()
    check_outputs([alerts, scores, report, save_state], paths)
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Replaying"))
        batches = files.read(paths, settings, tally)
        batches = chain([next(batches)], batches)  # unreadable input must not cost the user an earlier run's output
        engine = Engine(settings)
        if state:
            load(engine, state)

        sinks: list[Sink] = [summary.add]
        if Path("-") not in (alerts, scores) and (not alerts or sys.stdout.isatty()):
            sinks.append(lambda _, result: terminal.show(result.events))
        if alerts and tables.is_parquet(alerts):
            add_events = stack.enter_context(tables.writing(alerts))
            sinks.append(lambda _, result: add_events(tables.of_structs(result.events, events.Event)))
        elif alerts:
            file = stack.enter_context(writing(alerts))
            sinks.append(lambda _, result: file.writelines(events.encode(event) + b"\n" for event in result.events))
        if scores and tables.is_parquet(scores):
            add_scores = stack.enter_context(tables.writing(scores))
            sinks.append(lambda samples, result: add_scores(tables.of_scores(samples, result)))
        elif scores:
            sinks.append(ScoreWriter(stack.enter_context(writing(scores))).add)
        if report:
            page = Report(settings, ", ".join(path.name for path in paths[:3]) + ", ..." * (len(paths) > 3))
            sinks.append(page.add)

        cluster = stack.enter_context(cluster_for(workers, scheduler))
        steps = interleave(batches, tally.commands)
        results = split.replay(engine, settings, steps, cluster, bands=bool(report), state=bool(save_state))
        for samples, result in stack.enter_context(closing(results)):
            for sink in sinks:
                sink(samples, result)
            advance(tally.share, f"{summary.samples:,} samples")
        if save_state:
            save(engine, save_state)
        if report:
            page.write(report)
    click.echo("\n".join(summary.lines()), err=True)
    report_skipped(tally)
