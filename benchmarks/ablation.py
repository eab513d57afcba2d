"""What each part of the default detector adds, on SMD, ASD and Bitbrains' virtual machines.

DIR/smd, DIR/asd and DIR/bitbrains hold HOST.csv.gz. Without a part every score is lower, so the others' weights are
raised by its share of the score.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from monitor import files
from monitor.config import Config
from monitor.engine.model import tuning
from monitor.engine.model.state import DETECTORS
from monitor.engine.pipeline import Engine
from monitor.learn.evaluation import Evaluation
from monitor.samples import Floats, Samples

DEFAULT = tuning.TUNING


def replay(samples: Samples, constants: tuning.Tuning) -> tuple[dict[str, float], Floats]:
    """The measures, and each part's share of the scores that paged."""
    tuning.TUNING, evaluation = constants, Evaluation()
    result = Engine(Config()).push(samples)
    evaluation.add(samples, result)
    opened = [event.time.timestamp() for event in result.events if event.event == "opened"]
    parts = np.concatenate(
        [trace.detector_scores[(trace.score > 1) & np.isin(trace.time, opened)] for trace in result.traces]
    )
    return evaluation.measures(), (parts / parts.sum(axis=1, keepdims=True)).mean(axis=0)


def rows(sets: list[Samples]) -> Iterator[list[object]]:
    def figures(found: list[dict[str, float]]) -> list[float]:
        return [*(each[key] for each in found[:2] for key in ("page_f1", "auc_pr")), found[2]["pages_per_host_day"]]

    found, shares = zip(*(replay(samples, DEFAULT) for samples in sets), strict=True)
    yield ["Nothing", "", *figures(found)]
    share = np.mean(shares, axis=0)
    for names in [*([name] for name in DETECTORS), ["lof", "autoencoder"]]:
        gone = np.isin(DETECTORS, names)
        weights = tuple(np.where(gone, 0, DEFAULT.weights) / (1 - share[gone].sum()))
        found = [replay(samples, DEFAULT._replace(weights=weights))[0] for samples in sets]
        yield [" and ".join(f"`{name}`" for name in names), f"{share[gone].sum():.0%}", *figures(found)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args().folder
    paths = (sorted((folder / name).glob("*.csv.gz")) for name in ("smd", "asd", "bitbrains"))
    header = ["Without", "Its share", "SMD page F1", "SMD AUC-PR", "ASD page F1", "ASD AUC-PR", "Bitbrains pages a day"]
    table(header, rows([Samples.join(list(files.read(each, Config()))) for each in paths]))


if __name__ == "__main__":
    main()
