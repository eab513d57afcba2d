from pathlib import Path

import click

from monitor.cli._files import files_argument, progress
from monitor.cli._learning import json_option, reading
from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.learn import printing, tuning
lazy from monitor.learn.measures import TITLES


@click.command()
@files_argument
@config_option
@click.option(
    "--measure",
    type=click.Choice(["page_f1", "f1"]),
    default="page_f1",
    help="The F1 to raise: of pages against incidents, or row by row.",
)
@click.option(
    "--pages-per-day",
    type=click.FloatRange(min=0),
    help="Instead, be as sensitive as this budget for all the hosts together allows. It needs no labels.",
)
@click.option(
    "--validation",
    type=click.FloatRange(0.05, 0.95),
    default=0.6,
    help="The share of each host's samples that chooses. The later ones are held aside.",
)
@json_option
def tune(
    paths: tuple[Path, ...],
    config_path: Path | None,
    measure: str,
    pages_per_day: float | None,
    validation: float,
    as_json: bool,
) -> None:
    """Choose `detection.threshold` on the earlier part of recorded metrics, and report on the later part."""

    settings = config.load(config_path)
    batches = list(reading(paths, settings, "Reading"))
    goal = measure if pages_per_day is None else pages_per_day
    with progress("Tuning") as advance:
        tuned = tuning.tune(batches, settings, validation, goal, lambda each: advance(None, f"threshold {each:g}"))
    if as_json:
        tried = [{"threshold": threshold} | found for threshold, found in tuned.tried.items()]
        held_aside = {"configured": tuned.before, "tuned": tuned.after}
        click.echo(printing.as_json({"threshold": tuned.threshold, "validation": tried, "held_aside": held_aside}))
        return
    shown = [name for name in ("f1", "caught", "pages", "page_f1", "pages_per_host_day") if name in tuned.after]
    rows = [
        [f"{threshold:g}" + " <" * (threshold == tuned.threshold), *(printing.figure(found[name]) for name in shown)]
        for threshold, found in tuned.tried.items()
    ]
    click.echo("On the validation part:")
    click.echo(printing.aligned([["Threshold", *(TITLES[name] for name in shown)], *rows]))
    click.echo("\nOn the part held aside:")
    before, after = f"Configured, {settings.detection.threshold:g}", f"Tuned, {tuned.threshold:g}"
    click.echo(printing.side_by_side([(before, tuned.before), (after, tuned.after)]))
    click.echo(f"\nFor config.yaml:\ndetection:\n  threshold: {tuned.threshold:g}")
