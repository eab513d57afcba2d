"""Batch work on two local Dask workers, beside one process with no Dask. Figures are elapsed times.

The workers have started and loaded their libraries before a job is timed, and its input is in memory.
"""

import argparse
import os
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

os.environ["OMP_NUM_THREADS"] = "1"  # as on a worker, or the one process would not be one core

import numpy as np

from benchmarks.measure import at_least, table, wall_seconds
from detectors import CNNLSTM
from detectors.table_lof import BLOCK, table_lof
from detectors.trained import Job
from monitor.cluster import DaskCluster, connect
from monitor.cluster.replay import replay
from monitor.config import Config
from monitor.demo import Simulation
from monitor.engine.pipeline import Engine

TARGET = 1.7
WARMING = 0.02


def replaying(scale: float) -> partial[None]:
    def work(batches: list, cluster: DaskCluster | None) -> None:
        deque(replay(Engine(Config()), Config(), batches, cluster, bands=False, state=False), maxlen=0)

    return partial(work, list(Simulation(300, 3).batches(int(6000 * scale))))


def factors(scale: float) -> partial[None]:
    def work(rows: np.ndarray, cluster: DaskCluster | None) -> None:
        table_lof(rows, block=min(BLOCK, len(rows) // 4), map=cluster.map if cluster else map)

    return partial(work, np.random.default_rng(0).normal(size=(int(120_000 * scale), 10)))


def training(scale: float) -> partial[None]:
    def work(rows: np.ndarray, cluster: DaskCluster | None) -> None:
        job = Job(shards=cluster.size, map=cluster.map) if cluster else Job()
        CNNLSTM(steps=int(2000 * scale) + 2).fit(rows, rows[:, 0] > 1, job)

    return partial(work, np.random.default_rng(0).normal(size=(50_000, 38)))


JOBS = {"Replay of 300 hosts": replaying, "Exact LOF of a table": factors, "Training a CNN-LSTM": training}


def results(scale: float) -> Iterator[list[object]]:
    start = time.perf_counter()
    with connect(2) as cluster:
        yield ["Starting the cluster", "", time.perf_counter() - start]
        for name, prepare in JOBS.items():
            warm, work = prepare(WARMING), prepare(scale)
            for where in None, cluster:
                warm(where)
            one, two = (wall_seconds(partial(work, where), repeat=1) for where in (None, cluster))
            yield [name, one, two, *at_least(one / two, TARGET)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every job")
    header = ["Job", "One process, s", "Two workers, s", "Times the speed", "Target", "Met"]
    table(header, results(parser.parse_args().scale))


if __name__ == "__main__":
    main()
