"""Running the engine over recorded streams, and searching for its threshold."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from statistics import median_low
from typing import NamedTuple

from monitor.cluster import DaskCluster
from monitor.cluster.replay import replay
from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.errors import UserError
from monitor.learn.evaluation import Evaluation
from monitor.samples import Samples

# A candidate is the configured threshold times 2 ** (step / OCTAVE).
OCTAVE = 16
STRIDE = 8
LOWEST, HIGHEST = -4 * OCTAVE, 8 * OCTAVE


def run(batches: Iterable[Samples], config: Config, cluster: DaskCluster | None = None) -> Evaluation:
    evaluation = Evaluation()
    with closing(replay(Engine(config), config, batches, cluster, bands=True, state=False)) as results:
        for samples, result in results:
            evaluation.add(samples, result)
    return evaluation


class Tuned(NamedTuple):
    threshold: float
    tried: dict[float, dict[str, float]]  # the measures of each candidate, on the validation part
    before: dict[str, float]  # on the part held aside, with the configured threshold
    after: dict[str, float]


def tune(
    batches: Sequence[Samples],
    config: Config,
    share: float,
    goal: str | float,
    report: Callable[[float], None] = lambda threshold: None,
) -> Tuned:
    """`goal` is a measure to raise, or the pages a day that all hosts together may send.

    Each candidate is a replay of its own, since the threshold also decides which samples are learned.
    """
    report(config.detection.threshold)
    configured = run(batches, config)
    if isinstance(goal, str) and not configured.labelled:
        raise UserError("the files have no `label` column to tune by: add one, or give --pages-per-day")
    cuts = configured.cuts(share)
    validation = {host: (-math.inf, cut) for host, cut in cuts.items()}
    held_aside = {host: (cut, math.inf) for host, cut in cuts.items()}
    tried = {config.detection.threshold: (first := configured.measures(validation))}
    if math.isnan(first["pages_per_host_day"]):
        raise UserError("the validation part ends before any host has warmed up: give more data")
    if isinstance(goal, str) and not first["incidents"]:
        raise UserError("the validation part has no labelled incident: raise --validation, or give --pages-per-day")
    end = max(cuts.values())

    def attempt(threshold: float, part: Iterable[Samples]) -> Evaluation:
        report(threshold)
        detection = config.detection.model_copy(update={"threshold": threshold})
        return run(part, config.model_copy(update={"detection": detection}))

    def candidate(step: int) -> float:
        return float(f"{config.detection.threshold * 2 ** (step / OCTAVE):.3g}") if step else config.detection.threshold

    def measured(step: int) -> dict[str, float]:
        if (threshold := candidate(step)) not in tried:
            tried[threshold] = attempt(threshold, (b for b in batches if b.time.min() < end)).measures(validation)
        return tried[threshold]

    if isinstance(goal, str):
        step = best_step(lambda step: measured(step)[goal])
    else:
        step = lowest_step(lambda step: measured(step)["pages_per_host_day"] * len(cuts) <= goal)
    chosen = attempt(candidate(step), batches) if step else configured
    return Tuned(
        candidate(step), dict(sorted(tried.items())), *(each.measures(held_aside) for each in (configured, chosen))
    )


def best_step(worth: Callable[[int], float]) -> int:
    """A coarse grid, widened while its edge is best, then refined.

    A tie goes to step 0, or else to the middle of the tied steps, which leaves a margin on both sides.
    """
    steps = set(range(-2 * STRIDE, 3 * STRIDE + 1, STRIDE))
    worth = cache(worth)

    def best() -> int:
        most = max(map(worth, steps))
        tied = [step for step in steps if worth(step) == most]
        return 0 if 0 in tied else median_low(tied)

    while best() == max(steps) < HIGHEST:
        steps.add(max(steps) + STRIDE)
    while min(steps) > LOWEST and (best() == min(steps) or not worth(best())):  # perhaps nothing pages yet
        steps.add(min(steps) - STRIDE)
    for gap in STRIDE // 2, STRIDE // 4:
        steps |= {best() - gap, best() + gap}
    return best()


def lowest_step(fits: Callable[[int], bool]) -> int:
    """The most sensitive step within the budget.

    It is approached from the quiet side, and at most two octaves down: far too low a threshold also pages
    seldom, because its incidents never end.
    """
    good = 0
    while not fits(good):
        if (good := good + OCTAVE) > HIGHEST:
            raise UserError("no threshold keeps within that budget: see what pages with `outlierd replay`")
    bad = good - OCTAVE
    if good == 0:
        while good > -2 * OCTAVE and fits(good - STRIDE):
            good -= STRIDE
        bad = max(good - STRIDE, -2 * OCTAVE - 1)
    while good - bad > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good
