"""The quality and cost of each detector on SMD and ASD, at its default settings.

DIR/smd and DIR/asd hold HOST.csv.gz: `timestamp`, the metrics, and a `label` that is empty in the lead-in.
Each host's model is fitted on its lead-in. Online detectors alone learn every sample, having no verdict to go by.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.commands import outlierd, workers
from benchmarks.measure import table
from monitor import files
from monitor.config import Config
from monitor.engine.extras import Extras
from monitor.engine.pipeline import warm_up
from monitor.learn import measures, tuning

SETS = "smd", "asd"
BLOCK = 64
FITTED = "autoencoder", "dagmm", "svm", "vae", "vr-lof"
ONLINE: dict[str, dict[str, Any]] = {
    "gaussian": {"gaussian": True},
    "multivariate-gaussian": {"multivariate_gaussian": True},
    "half-space-trees": {"plugins": {"trees": {"use": "river.anomaly.HalfSpaceTrees"}}},
}
NAMES = "default", *ONLINE, *FITTED


def alone(config: Config, data: pd.DataFrame) -> dict[str, float]:
    metrics = data.drop(columns=["timestamp", "label"])
    extras, truth, scores = Extras(config, tuple(metrics)), data.label.to_numpy(float), []
    first = int(np.isnan(truth).argmin()) - BLOCK
    blocks = np.split(metrics.to_numpy(float), range(first % BLOCK, len(data), BLOCK))
    for block in blocks[: first // BLOCK + 1]:
        extras.keep(0, block)
        extras.learn(0)
    start = time.process_time()
    for block in blocks[first // BLOCK + 1 :]:
        scores.append(extras.score(0, block)[:, 0])
        extras.keep(0, block)
        extras.learn(0)
    seconds, score, truth = time.process_time() - start, np.concatenate(scores), truth[first:]
    found = measures.ranking(truth, score) | {"cost": 1e6 * seconds / len(score)}
    return found | {"flagged": (score[truth == 0] > 1).mean() if extras.calibrated[0] else np.nan}


def in_engine(config: Config, path: Path) -> dict[str, float]:
    batches = list(files.read([path], config))
    warm_up(config)
    start = time.process_time()
    evaluation = tuning.run(batches, config)
    return {"cost": 1e6 * (time.process_time() - start) / sum(map(len, batches))} | evaluation.measures()


def measure(path: Path, names: list[str], added: bool) -> list[dict[str, Any]]:
    data, rows = pd.read_csv(path), []
    with tempfile.TemporaryDirectory() as folder:
        lead_in, model = Path(folder, "lead-in.csv"), Path(folder, "model")
        data[data.label.isna()].drop(columns=["timestamp", "label"]).to_csv(lead_in, index=False)
        for name in names:
            section, fitting, start = ONLINE.get(name, {}), np.nan, time.process_time()
            if name in FITTED:
                outlierd("fit", lead_in, "--method", name, "--output", model)
                section, fitting = {"models": [model]}, time.process_time() - start
            config = Config.model_validate({"detectors": section})
            found = in_engine(config, path) if added or not section else alone(config, data)
            rows.append(found | {"name": name, "set": path.parent.name, "fit": fitting})
    return rows


def summary(hosts: pd.DataFrame, name: str, added: bool) -> Iterator[object]:
    yield name
    for _, own in hosts[hosts.name == name].groupby("set", sort=False):
        own = own.reindex(columns=["auc_pr", "caught", "incidents", "pages", "flagged", "cost", "fit"])
        paging = 2 * own.caught.sum() / (own.incidents.sum() + own.pages.sum()) if added else 100 * own.flagged.median()
        figures = own.auc_pr.mean(), paging, own.cost.median(), own.fit.median()
        yield from ("" if np.isnan(figure) else figure for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="these detectors")
    parser.add_argument("--hosts", type=int, help="at most this many of each set")
    parser.add_argument("--added", action="store_true", help="measure each added to the default, rather than alone")
    arguments = parser.parse_args()
    paths = [sorted((arguments.folder / name).glob("*.csv.gz"))[: arguments.hosts] for name in SETS]
    if not all(paths):
        parser.error(f"{arguments.folder} must hold smd/ and asd/")
    with workers() as pool:
        found = pool.map(partial(measure, names=arguments.only, added=arguments.added), [*paths[0], *paths[1]])
        hosts = pd.DataFrame([row for rows in found for row in rows])
    titles = "AUC-PR", "page F1" if arguments.added else "% of normal rows flagged", "µs a sample", "s to fit"
    header = ["Detector", *(f"{name.upper()} {title}" for name in SETS for title in titles)]
    table(header, (list(summary(hosts, name, arguments.added)) for name in arguments.only))


if __name__ == "__main__":
    main()
