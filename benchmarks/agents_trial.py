"""Real Telegraf and the real OpenTelemetry Collector, set up as the manual says, on a host with known rates.

Each reads a made-up /proc and writes to a real broker. What outlierd makes of the topic must be the truth.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.measure import table
from tests.support import ROOT, Broker, Process, consume, create_topic, need, outlierd, write_config

TELEGRAF, COLLECTOR, CONFMAP = "v1.37.2", "v0.165.0", "v1.71.0"
HOST, INTERVAL, TICKS, TOLERANCE = "known", 5, 4, 0.05
KNOWN = {"cpu": 30, "memory": 93.75, "traffic": 1e6, "load": 1.5, "disk": 2e6}
# 16 GiB, of which 1 is available. Half is shared, which the Collector counts as both used and cached.
MEMORY_MIB = {"MemTotal": 16384, "MemFree": 256, "MemAvailable": 1024, "Buffers": 256, "Cached": 8704, "Shmem": 8192}


def documented(page: str, language: str) -> str:
    """The page's first example."""
    return re.search(rf"```{language}.*?\n(.*?)```", (ROOT / "docs/agents" / page).read_text(), re.DOTALL)[1]


def build(folder: Path) -> None:
    """Both, with only the plug-ins that the manual uses."""

    def run(*command: object) -> None:
        env = os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false"}
        subprocess.run(list(map(str, command)), check=True, cwd=folder, env=env, stdout=sys.stderr)

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "telegraf").exists():
        plugins = ",".join(re.findall(r"\[\[(.*)\]\]", documented("telegraf.md", "toml")))
        package = f"github.com/influxdata/telegraf/cmd/telegraf@{TELEGRAF}"
        run(need("go"), "install", "-tags", f"custom,serializers.influx,{plugins}", package)
    if not (folder / "collector/otelcol").exists():
        contrib = "github.com/open-telemetry/opentelemetry-collector-contrib"
        parts = {"receiver": "hostmetrics", "processor": "resource", "exporter": "kafka"}
        recipe = {f"{kind}s": [{"gomod": f"{contrib}/{kind}/{name}{kind} {COLLECTOR}"}] for kind, name in parts.items()}
        provider = "go.opentelemetry.io/collector/confmap/provider"
        recipe["providers"] = [{"gomod": f"{provider}/{name}provider {CONFMAP}"} for name in ("file", "env")]
        recipe["dist"] = {"name": "otelcol", "output_path": "collector"}
        (folder / "builder.yaml").write_text(yaml.safe_dump(recipe))
        run(need("go"), "run", f"go.opentelemetry.io/collector/cmd/builder@{COLLECTOR}", "--config", "builder.yaml")


def proc_files(seconds: float, mount: Path) -> dict[str, str]:
    """After so many seconds. Bridges, partitions and volumes repeat their hardware's bytes."""
    busy, idle = round(KNOWN["cpu"] * seconds), round((100 - KNOWN["cpu"]) * seconds)
    octets, sectors = round(KNOWN["traffic"] / 2 * seconds), round(KNOWN["disk"] / 2 / 512 * seconds)
    cores = {"cpu": 2, "cpu0": 1, "cpu1": 1}
    cards = (f"{name}: {octets} 7 0 0 0 0 0 0 {octets} 7 0 0 0 0 0 0\n" for name in ("lo", "eth0", "docker0"))
    drives = (
        f"8 {at} {name} 7 0 {sectors} 7 7 0 {sectors} 7 0 7 7\n" for at, name in enumerate(("sda", "sda1", "dm-0"))
    )
    return {
        "stat": "".join(f"{name} {n * busy} 0 0 {n * idle} 0 0 0 0 0 0\n" for name, n in cores.items()) + "btime 1\n",
        "meminfo": "".join(f"{name}: {size << 10} kB\n" for name, size in MEMORY_MIB.items()),
        "loadavg": f"{KNOWN['load']} 0.50 0.25 1/100 100\n",
        "uptime": f"{seconds:.2f} 0.00\n",
        "cpuinfo": "processor : 0\n\nprocessor : 1\n\n",
        "net/dev": "Inter-|\n face |\n" + "".join(cards),
        "diskstats": "".join(drives),
        "filesystems": "\text4\nnodev\ttmpfs\n",
        "1/mountinfo": f"20 1 8:1 / {mount} rw - ext4 /dev/sda1 rw\n21 1 0:5 / /dev/shm rw - tmpfs tmpfs rw\n",
    }


@contextmanager
def made_up_proc(folder: Path, mount: Path) -> Iterator[dict[str, str]]:
    """Gives the environment that points an agent at it."""

    def write() -> None:
        for name, text in proc_files(time.monotonic(), mount).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "draft").write_text(text)
            (folder / "draft").replace(folder / name)

    def keep_writing() -> None:
        while not stop.wait(0.01):
            write()

    write()
    stop = threading.Event()
    (thread := threading.Thread(target=keep_writing)).start()
    try:
        yield {"HOST_PROC": str(folder)}
    finally:
        stop.set()
        thread.join()


def telegraf(tools: Path, folder: Path, broker: str) -> list[object]:
    pace = f'[agent]\nhostname = "{HOST}"\ninterval = "{INTERVAL}s"\nflush_interval = "1s"\n'
    text = pace + documented("telegraf.md", "toml").replace("localhost:9092", broker)
    (settings := folder / "telegraf.conf").write_text(text)
    return [tools / "telegraf", "--config", settings]


def collector(tools: Path, folder: Path, broker: str) -> list[object]:
    """The host's name is given, not detected: resource_detection would bring every cloud's SDK into the build."""
    config = yaml.safe_load(documented("opentelemetry.md", "yaml").replace("localhost:9092", broker))
    config["receivers"]["host_metrics"]["collection_interval"] = f"{INTERVAL}s"
    config["processors"] = {"resource": {"attributes": [{"key": "host.name", "value": HOST, "action": "upsert"}]}}
    config["service"]["pipelines"]["metrics"]["processors"] = ["resource"]
    config["service"]["telemetry"] = {"metrics": {"level": "none"}}  # which would take a port
    (settings := folder / "collector.yaml").write_text(yaml.safe_dump(config))
    return [tools / "collector/otelcol", "--config", settings]


def trial(tools: Path, folder: Path, captures: Path) -> Iterator[list[object]]:
    mount = Path(tempfile.gettempdir())
    with Broker(folder / "kafka") as broker, made_up_proc(folder / "proc", mount) as env:
        for agent, topic in ((telegraf, "telegraf"), (collector, "otlp_metrics")):
            create_topic(broker.address, topic)
            with Process(*agent(tools, folder, broker.address), log=folder / f"{topic}.log", env=env) as running:
                running.wait_for(lambda topic=topic: consume(broker.address, topic))
                time.sleep(INTERVAL * (TICKS - 0.5))
            config = write_config(folder, kafka={"brokers": [broker.address], "metrics_topic": topic})
            (capture := captures / f"{agent.__name__}.jsonl.gz").unlink(missing_ok=True)
            outlierd("check", "--config", config)
            outlierd("record", capture, "--config", config)
            samples = list(map(json.loads, outlierd("parse", capture).stdout.splitlines()))
            space = shutil.disk_usage(mount)
            for metric, truth in (KNOWN | {"disk_used_percent": 100 * space.used / (space.used + space.free)}).items():
                read = [each[metric] for each in samples if each.get(metric) is not None]
                right = len(read) >= TICKS - 1 and all(abs(each / truth - 1) <= TOLERANCE for each in read)
                yield [agent.__name__, metric, truth, min(read, default=""), max(read, default=""), right]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=ROOT / "build/agents", help="where the agents are built, once")
    parser.add_argument("--captures", type=Path, help="a folder in which to keep each topic's recording")
    options = parser.parse_args()
    build(tools := options.tools.resolve())
    with tempfile.TemporaryDirectory() as name:
        rows = list(trial(tools, Path(name), options.captures or Path(name)))
    table(["Agent", "Metric", "True", "Least", "Most", "Right"], ([*row, "yes" if ok else "NO"] for *row, ok in rows))
    sys.exit(not all(row[-1] for row in rows))


if __name__ == "__main__":
    main()
