from collections.abc import Iterator
from pathlib import Path

import click

from monitor.cli._files import files_argument, progress
from monitor.cli._learning import json_option, labels_option, reading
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
@labels_option
@json_option
def tune(
    paths: tuple[Path, ...],
    config_path: Path | None,
    measure: str,
    pages_per_day: float | None,
    validation: float,
    labels: Path | None,
    as_json: bool,
) -> None:
    """Choose `detection.threshold` on the earlier part of recorded metrics, and report on the later part.

    For the page F1, it also fits `detection.weights` to the labels.
    """
    settings = config.load(config_path)
    batches = list(reading(paths, settings, "Reading", labels))
    goal = measure if pages_per_day is None else pages_per_day
    with progress("Tuning") as advance:
        tuned = tuning.tune(batches, settings, validation, goal, lambda each: advance(None, f"threshold {each:g}"))
    click.echo(
        printing.as_json(_document(tuned)) if as_json else "\n".join(_lines(tuned, settings.detection.threshold))
    )


def _document(tuned: tuning.Tuned) -> dict[str, object]:
    def described(trial: tuning.Trial) -> dict[str, object]:
        return trial._asdict() | {"weights": trial.weights.model_dump()}

    return {
        "threshold": tuned.threshold,
        "weights": tuned.chosen.weights.model_dump(),
        "validation": [{"threshold": threshold} | found for threshold, found in tuned.tried.items()],
        "held_aside": {"configured": tuned.before, "tuned": tuned.chosen.held_aside},
        "fit": tuned.fitted and {"configured": described(tuned.unfitted), "fitted": described(tuned.fitted)},
    }


def _lines(tuned: tuning.Tuned, configured: float) -> Iterator[str]:
    took_weights = tuned.chosen is tuned.fitted
    tried = {
        f"{threshold:g}" + " <" * (threshold == tuned.threshold and not took_weights): found
        for threshold, found in tuned.tried.items()
    }
    columns = [
        (f"Configured, {configured:g}", tuned.before),
        (f"Tuned, {tuned.threshold:g}", tuned.unfitted.held_aside),
    ]
    if tuned.fitted:
        tried[f"{tuned.threshold:g}, fitted weights" + " <" * took_weights] = tuned.fitted.validation
        columns.append(("With fitted weights", tuned.fitted.held_aside))
    shown = [name for name in ("f1", "caught", "pages", "page_f1", "pages_per_host_day") if name in tuned.before]
    rows = [[title, *(printing.figure(found[name]) for name in shown)] for title, found in tried.items()]
    yield "On the validation part:"
    yield printing.aligned([["Threshold", *(TITLES[name] for name in shown)], *rows])
    yield "\nOn the part held aside:"
    yield printing.side_by_side(columns)
    if tuned.fitted and not took_weights:
        yield "\nThe fitted weights are no better on the validation part, so the configured ones stay."
    yield f"\nFor config.yaml:\ndetection:\n  threshold: {tuned.threshold:g}"
    if tuned.fitted:
        yield "  weights:"
        yield from (f"    {name}: {weight:g}" for name, weight in tuned.chosen.weights)
