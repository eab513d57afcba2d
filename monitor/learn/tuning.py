"""Running the engine over recorded streams, and searching for its threshold and weights."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from statistics import median_low
from typing import NamedTuple

from monitor.cluster import DaskCluster
from monitor.cluster.replay import replay
from monitor.config import Config
from monitor.config.detection import Weights
from monitor.engine.pipeline import Engine
from monitor.errors import UserError
from monitor.learn.evaluation import Evaluation, HostResults
from monitor.samples import Samples
lazy from monitor.learn.weights import Recording, fit

# A candidate is the configured threshold times 2 ** (step / OCTAVE).
OCTAVE = 16
STRIDE = 8
LOWEST, HIGHEST = -4 * OCTAVE, 8 * OCTAVE

# An incident is worth about 1 / incidents of page F1, so doubling or halving a weight has to gain about two of them.
CAUTION = 4.0
REACH = 3.0  # a recording has all the rows above a third of the threshold, and only a sample of the rest


def run(
    batches: Iterable[Samples], config: Config, cluster: DaskCluster | None = None, detailed: bool = False
) -> Evaluation:
    evaluation = Evaluation(detailed)
    with closing(replay(Engine(config), config, batches, cluster, bands=True, state=False)) as results:
        for samples, result in results:
            evaluation.add(samples, result)
    return evaluation


class Trial(NamedTuple):
    """A replay with these weights, at the chosen threshold."""

    weights: Weights
    validation: dict[str, float]
    held_aside: dict[str, float]


class Tuned(NamedTuple):
    threshold: float
    tried: dict[float, dict[str, float]]  # the measures of each candidate, on the validation part
    before: dict[str, float]  # on the part held aside, with the configured threshold
    unfitted: Trial  # with the configured weights
    fitted: Trial | None  # only for page F1, and a preset that has weights

    @property
    def chosen(self) -> Trial:
        if self.fitted and self.fitted.validation["page_f1"] > self.unfitted.validation["page_f1"]:
            return self.fitted
        return self.unfitted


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
    fits_weights = goal == "page_f1" and config.detection.preset == "default"

    def attempt(threshold: float, part: Iterable[Samples], weights: Weights = config.detection.weights) -> Evaluation:
        report(threshold)
        detection = config.detection.model_copy(update={"threshold": threshold, "weights": weights})
        return run(part, config.model_copy(update={"detection": detection}), detailed=fits_weights)

    configured = attempt(config.detection.threshold, batches)
    if isinstance(goal, str) and not configured.labelled:
        raise UserError("the files have no `label` column to tune by: add one, or give --labels or --pages-per-day")
    cuts = configured.cuts(share)
    validation = {host: (-math.inf, cut) for host, cut in cuts.items()}
    held_aside = {host: (cut, math.inf) for host, cut in cuts.items()}
    tried = {config.detection.threshold: (first := configured.measures(validation))}
    if math.isnan(first["pages_per_host_day"]):
        raise UserError("the validation part ends before any host has warmed up: give more data")
    if isinstance(goal, str) and not first["incidents"]:
        raise UserError("the validation part has no labelled incident: raise --validation, or give --pages-per-day")
    end = max(cuts.values())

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

    def trial(weights: Weights, evaluation: Evaluation) -> Trial:
        return Trial(weights, evaluation.measures(validation), evaluation.measures(held_aside))

    threshold, given, fitted = candidate(step), config.detection.weights, None
    chosen = attempt(threshold, batches) if step else configured
    if fits_weights:
        weights = adapt(chosen.hosts(validation), given, threshold)
        fitted = trial(weights, chosen if weights == given else attempt(threshold, batches, weights))
    return Tuned(threshold, dict(sorted(tried.items())), configured.measures(held_aside), trial(given, chosen), fitted)


def adapt(hosts: Iterable[HostResults], weights: Weights, threshold: float) -> Weights:
    """Move the weights that scored these hosts towards a better page F1: the fewer the incidents, the less far."""
    recording = Recording((host for host in hosts if len(host.rows)), weights, threshold)
    return fit(lambda each: recording.page_f1(recording.scores(each)), weights, CAUTION / recording.incidents, REACH)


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
