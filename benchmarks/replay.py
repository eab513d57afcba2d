"""A whole `outlierd replay` beside river's HalfSpaceTrees: speed, memory per host, and start-up.

Ours counts reading the CSV file, every default detector, learning and alerting, less start-up. The peer counts only
scaling, scoring and learning, of samples that are already dicts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
lazy from river import anomaly, preprocessing

from benchmarks.measure import at_least, at_most, cpu_seconds, table, wall_seconds
from monitor.demo import Simulation

# name: hosts, metrics, ticks, target
SHAPES = {"fleet": (300, 3, 4000, 2), "wide": (40, 38, 8000, 2), "single": (1, 3, 400_000, 1)}
PEER_HOSTS, PEER_TICKS = 5, 40_000


class Cost(NamedTuple):
    seconds: float  # of CPU
    peak: int  # bytes resident


def frame(hosts: int, metrics: int, ticks: int) -> pd.DataFrame:
    """A simulated fleet with a few faults, and their labels."""
    simulation = Simulation(hosts, metrics)
    simulation.scatter(ticks // 2, ticks, max(ticks // 20, 100), ("runaway", "drop", "surge"))
    samples = simulation.samples(0, ticks)
    who = {"timestamp": samples.time.astype(int), "host": np.array(simulation.hosts)[samples.layout]}
    return pd.DataFrame(who | dict(zip(simulation.metrics, samples.values.T, strict=True)) | {"label": samples.truth})


def outlierd(folder: Path, *arguments: object) -> Cost:
    """Memory is sampled, since the kernel's own peak for a child starts from its parent's size."""
    command, peak = [sys.executable, "-m", "monitor", *map(str, arguments)], 0
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        process, before = psutil.Process(child.pid), os.times()
        while child.returncode is None:
            peak = max(peak, process.memory_info().rss)
            try:
                child.wait(0.02)
            except subprocess.TimeoutExpired:
                continue
        if child.returncode:
            errors.seek(0)
            raise SystemExit(errors.read().decode())
    return Cost(sum(os.times()[2:4]) - sum(before[2:4]), peak)


def replayer(folder: Path, hosts: int, metrics: int, ticks: int) -> tuple[Path, str, Path]:
    frame(hosts, metrics, ticks).drop(columns="label").to_csv(path := folder / "in.csv", index=False)
    return folder, "replay", path


def peer_seconds(hosts: int, metrics: int, ticks: int) -> float:
    """For one sample. Its hosts live as long as ours, since building a host's trees costs a thousand samples' time."""

    hosts = min(hosts, PEER_HOSTS)
    rows = [(host, values) for _, host, values in Simulation(hosts, metrics).samples(0, min(ticks, PEER_TICKS))]

    def work() -> None:
        models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1))
        for host, values in rows:
            models[host].score_one(values)
            models[host].learn_one(values)

    return cpu_seconds(work, repeat=2) / len(rows)


def results(folder: Path, scale: float) -> Iterator[list[object]]:
    small = replayer(folder, 1, 3, 2000)
    outlierd(*small)  # fills the compiler's cache
    start_up = min(outlierd(*small) for _ in range(2))
    yield ["Start-up, s", "", "", *at_most(wall_seconds(lambda: outlierd(*small), repeat=2), 4)]
    for name, (hosts, metrics, ticks, target) in SHAPES.items():
        ticks = int(ticks * scale)
        cost = outlierd(*replayer(folder, hosts, metrics, ticks))
        ours = max(cost.seconds - start_up.seconds, 0.01) / (hosts * ticks)
        peer = peer_seconds(hosts, metrics, ticks)
        what = f"{name} ({hosts} by {metrics} metrics), times the peer's speed"
        yield [what, ours * 1e6, peer * 1e6, *at_least(peer / ours, target)]
        if name == "fleet":
            more = outlierd(*replayer(folder, 3 * hosts, metrics, ticks // 2))
            yield ["Memory per 3-metric host, KB", "", "", *at_most((more.peak - cost.peak) / (2 * hosts) / 1024, 250)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the length of every input")
    with tempfile.TemporaryDirectory() as folder:
        header = ["Replay", "Ours, µs a sample", "Peer, µs", "Result", "Target", "Met"]
        table(header, results(Path(folder), parser.parse_args().scale))


if __name__ == "__main__":
    main()
