"""Fits the default weights, from equal ones, and measures each set under weights that were fitted without it.

DIR is as for benchmarks.quality. Bitbrains has no labels, so it is left out of every fit.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import quality
from benchmarks.measure import table
from monitor.config import Config
from monitor.config.detection import Detection, Weights
from monitor.demo import labelled
from monitor.engine.checks.surprise.score import DETECTORS
from monitor.learn.weights import Recording, fit
from monitor.samples import Floats

LABELLED = ("smd", "asd", "wsd", "nab")
START = Weights(**dict.fromkeys(DETECTORS, 0.3))
CAUTION = 0.002
PAGES = 2.0  # the worth of a figure about pages, beside one about scores

type Worth = Callable[[Floats], float]


def configured(weights: Weights) -> Config:
    return Config(detection=Detection(weights=weights))


def record(folder: Path, weights: Weights) -> dict[str, Worth]:
    """What any weights would be worth on each set, by one replay with these."""
    sets = {name: quality.load(folder / name) for name in LABELLED} | {"simulated": labelled.small_faults()}
    return {
        name: _worth(name, Recording(quality.replay(samples, configured(weights)).hosts(), weights))
        for name, samples in sets.items()
    }


def _worth(name: str, recording: Recording) -> Worth:
    nab = quality.NabScore(recording.truths) if name == "nab" else None

    def worth(weights: Floats) -> float:
        scores = recording.scores(weights)
        if nab:
            return (
                PAGES * float(np.mean([nab(recording.pages(scores, threshold)) for threshold in (0.95, 1, 1.05)])) / 100
            )
        if name == "simulated":
            return recording.page_f1(scores)
        return PAGES * recording.page_f1(scores) + recording.auc_pr(scores)

    return worth


def fitted(worths: dict[str, Worth], without: str = "") -> Weights:
    return fit(lambda weights: sum(each(weights) for name, each in worths.items() if name != without), START, CAUTION)


def main() -> None:
    folder = quality.parser(__doc__).parse_args().folder
    worths = record(folder, fitted(record(folder, START)))  # the second record is made with nearly the right weights
    weights = fitted(worths)
    print(f"{weights}\nThese are {'' if weights == Weights() else 'NOT '}the defaults.\n", flush=True)
    figures = quality.measure(folder, configured(weights))
    left_out = [each for name in LABELLED for each in quality.measure(folder, configured(fitted(worths, name)), [name])]
    table(["The set was", *quality.FIGURES], [["In the fit", *figures[:-1]], ["Left out", *left_out, figures[-1]]])


if __name__ == "__main__":
    main()
