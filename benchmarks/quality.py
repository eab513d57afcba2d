"""Detection quality on public data. DIR holds smd/, asd/, wsd/, nab/ and bitbrains/, each with files HOST.csv.gz."""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from monitor import config, files
from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.learn.evaluation import Evaluation
from monitor.samples import Floats, Rows, Samples

SETS = ("smd", "asd", "wsd", "nab", "bitbrains")
FIGURES = (
    "SMD page F1", "SMD AUC-PR", "ASD page F1", "ASD AUC-PR", "WSD page F1", "WSD AUC-PR",
    "NAB", "Bitbrains pages a day",
)  # fmt: skip


@cache
def load(folder: Path) -> Samples:
    return Samples.join(list(files.read(sorted(folder.glob("*.csv.gz")), Config())))


def replay(samples: Samples, settings: Config) -> Evaluation:
    engine, evaluation = Engine(settings), Evaluation(detailed=True)
    for start in range(0, len(samples), 200_000):
        part = samples.take(slice(start, start + 200_000))
        evaluation.add(part, engine.push(part))
    return evaluation


def figures(name: str, evaluation: Evaluation) -> list[float]:
    if name == "nab":
        hosts = list(evaluation.hosts())
        return [NabScore([host.rows["truth"] for host in hosts])([host.at for host in hosts])]
    found = evaluation.measures()
    return [found["page_f1"], found["auc_pr"]] if evaluation.labelled else [found["pages_per_host_day"]]


def measure(folder: Path, settings: Config, sets: Iterable[str] = SETS) -> list[float]:
    return [each for name in sets for each in figures(name, replay(load(folder / name), settings))]


class NabScore:
    """The Numenta Anomaly Benchmark's standard profile (Lavin and Ahmad, 2015): 0 for no pages, and 100 at best."""

    def __init__(self, truths: Sequence[Floats]) -> None:
        self._series, self._windows = [], 0
        for truth in truths:
            # What a page at each row earns beyond a miss, and the window in which only the first page earns it.
            gain, window = np.full(len(truth), -0.11), -1 - np.arange(len(truth))
            edges = np.flatnonzero(np.diff(truth == 1, prepend=False, append=False)).reshape(-1, 2)
            for first, stop in edges:
                gain[stop:] = -0.11 * np.tanh(2.5 * np.arange(1, len(truth) - stop + 1) / max(stop - first - 1, 1))
                gain[first:stop] = 1 + np.tanh(2.5 * np.arange(stop - first, 0, -1) / (stop - first)) / np.tanh(2.5)
                window[first:stop] = first
            self._series.append((gain, window, min(int(0.15 * len(truth)), 750)))
            self._windows += len(edges)

    def __call__(self, pages: Sequence[Rows]) -> float:
        total = 0.0
        for (gain, window, probation), rows in zip(self._series, pages, strict=True):
            rows = rows[rows >= probation]
            total += gain[rows[:1]].sum() + gain[rows[1:][window[rows[1:]] != window[rows[:-1]]]].sum()
        return 100 * total / (2 * self._windows)


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("folder", metavar="DIR", type=Path)
    return made


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--config", type=Path)
    given = arguments.parse_args()
    table(list(FIGURES), [measure(given.folder, config.load(given.config))])


if __name__ == "__main__":
    main()
