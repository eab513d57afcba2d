"""The other things that users call, at a usual size and at ten times it. None should grow faster than its input.

Each figure is CPU time in this process, after a first run has loaded what it needs.
"""

import argparse
import contextlib
import logging
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import outlierd
from benchmarks.measure import at_most, cpu_seconds, table
from benchmarks.replay import frame
from monitor import cli, files, replay
from monitor.config import Config
from monitor.engine.pipeline import Engine
from monitor.files import recording
from monitor.kafka import Batch

HOSTS, TICKS, GROWTH = 10, 1500, 1.5
Jobs = dict[str, Callable[[], object]]


def command(*arguments: object) -> None:
    with (
        Path(os.devnull).open("w") as nothing,
        contextlib.redirect_stdout(nothing),
        contextlib.redirect_stderr(nothing),
    ):
        cli.main.main([str(each) for each in arguments], standalone_mode=False)


def read(*paths: Path) -> None:
    deque(files.read(paths, Config()), maxlen=0)


def reading(folder: Path, data: pd.DataFrame) -> Jobs:
    data.to_csv(folder / "clean.csv", index=False)
    data.to_csv(folder / "clean.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    data.to_parquet(folder / "clean.parquet")
    data.to_json(folder / "lines.jsonl", orient="records", lines=True)
    data[::-1].to_csv(folder / "newest.csv", index=False)
    data.sort_values("host", kind="stable").to_csv(folder / "hosts.csv", index=False)
    dates = pd.to_datetime(data.timestamp, unit="s").dt.strftime("%d.%m.%Y %H:%M")
    german = data.assign(timestamp=dates, cpu=data.cpu.astype(str).str.replace(".", ",") + " %")
    german.to_csv(folder / "german.csv", sep=";", decimal=",", index=False)
    lines = (folder / "clean.csv").read_text().splitlines()
    lines[1000::1000] = ["oops"] * len(lines[1000::1000])
    (folder / "bad.csv").write_text("\n".join(lines))
    (folder / "each").mkdir()
    for host, own in data.groupby("host"):
        own.drop(columns="host").to_csv(folder / "each" / f"{host}.csv", index=False)
    values = (folder / "lines.jsonl").read_bytes().splitlines()
    shares = [values[partition::4] for partition in range(4)]
    batches = [Batch(("metrics", n), list(range(len(s))), [None] * len(s), s) for n, s in enumerate(shares)]
    (folder / "recording.jsonl").write_bytes(b"".join(map(recording.encode, batches)))
    names = {
        "CSV": "clean.csv",
        "gzipped CSV": "clean.csv.gz",
        "CSV with local dates, decimal commas and units": "german.csv",
        "CSV with a bad row in each thousand": "bad.csv",
        "CSV, newest first": "newest.csv",
        "CSV, host after host": "hosts.csv",
        "a CSV file for each host": "each/*",
        "Parquet": "clean.parquet",
        "JSON lines": "lines.jsonl",
        "a recording of four partitions": "recording.jsonl",
    }
    return {f"Read {what}": partial(read, *sorted(folder.glob(name))) for what, name in names.items()}


def jobs(folder: Path, hosts: int, ticks: int) -> Jobs:
    folder.mkdir()
    readers = reading(folder, data := frame(hosts, 3, ticks))
    clean, state, engine = folder / "clean.csv", folder / "state", Engine(Config())
    for samples in files.read([clean], Config()):
        engine.push(samples)
    return readers | {
        "`parse`": partial(command, "parse", clean),
        "`replay`": partial(command, "replay", clean),
        "`replay --scores`": partial(command, "replay", clean, "--scores", folder / "scores.csv"),
        "`replay --report`": partial(command, "replay", clean, "--report", folder / "report.html"),
        "`outlierd.replay` of a pandas frame": partial(outlierd.replay, data),
        "`evaluate`": partial(command, "evaluate", clean),
        "`tune`": partial(command, "tune", clean),
        "`fit`": partial(command, "fit", clean, "--output", folder / "model"),
        "Save state": partial(replay.save, engine, state),
        "Load state": lambda: replay.load(Engine(Config()), state),
    }


def results(folder: Path, ticks: int, only: str) -> Iterator[list[object]]:
    usual, large = jobs(folder / "usual", HOSTS, ticks), jobs(folder / "large", 10 * HOSTS, ticks)
    for name in usual:
        if only in name or name == "Save state":  # which the next one reads
            small = cpu_seconds(usual[name], repeat=2) / (HOSTS * ticks)
            big = cpu_seconds(large[name], repeat=1) / (10 * HOSTS * ticks)
            yield [name, small * 1e6, big * 1e6, *at_most(big / small, GROWTH)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=TICKS, help="samples for each host")
    parser.add_argument("--only", default="", help="the rows whose names contain this")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        header = ["Interface", f"{HOSTS} hosts, µs a sample", f"{10 * HOSTS} hosts, µs", "Growth", "Target", "Met"]
        table(header, results(Path(folder), arguments.ticks, arguments.only))


if __name__ == "__main__":
    main()
