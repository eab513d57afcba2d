"""Each page's commands and programs, run in a folder of its own, beside a real broker and a daemon.

The folder holds metrics.csv (labelled), metrics.jsonl, table.csv, and a config.yaml that names that broker and daemon.
"""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from monitor.demo import Simulation
from monitor.intake import native
from tests.docs.manual import PAGES, SHELLS, each_page, examples
from tests.forks import Fork
from tests.support import OUTLIERD, Process, create_topic, free_port, listening, produce, unique, write_config
from tests.web.support import client

PLAIN = re.compile(r"outlierd ((?:'[^']*'|[^|&;<>$*'#])*)(?:> *([\w.-]+))? *(#.*)?")


def run(folder, output, *command):
    (folder / output).write_bytes(b"")
    fork = Fork(command, folder / output, folder / "errors.log", cwd=folder)
    try:
        assert fork.wait(120) == 0, f"{command}\n{(folder / 'errors.log').read_text()[-3000:]}"
    finally:
        fork.kill()


def write_data(folder):
    fleet = Simulation(4)
    fleet.scatter(300, 680, every=50, kinds=("runaway", "drop", "surge"))
    samples = fleet.samples(0, 700)
    rows = [{"timestamp": int(time), "host": host, **values} for time, host, values in samples]
    pd.DataFrame(rows).assign(label=samples.truth.astype(int)).to_csv(folder / "metrics.csv", index=False)
    records = list(native.encode(replace(samples, truth=None)))
    (folder / "metrics.jsonl").write_bytes(b"\n".join(records) + b"\n")

    rng = np.random.default_rng(0)
    label = (rng.random(400) < 0.1).astype(int)
    table = pd.DataFrame(rng.normal(4 * label[:, None], size=(400, 3)), columns=["duration", "sent", "received"])
    table.assign(protocol=rng.choice(["tcp", "udp"], 400), label=label).to_csv(folder / "table.csv", index=False)
    return records


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    """The folder that each page starts from, once the daemon that it names has scored the samples."""
    folder, port, topic = tmp_path_factory.mktemp("site"), free_port(), create_topic(broker)
    produce(broker, topic, write_data(folder))
    kafka = {"brokers": [broker], "metrics_topic": topic, "alerts_topic": unique(), "group": unique(), "partitions": 1}
    write_config(folder, kafka=kafka, http={"listen": f"127.0.0.1:{port}"})
    log = tmp_path_factory.mktemp("daemon") / "log"
    with Process(OUTLIERD, "run", log=log, cwd=folder) as daemon, client(f"http://127.0.0.1:{port}") as api:

        def settled():
            fleet = listening(port) and api.get("/api/fleet").json()
            return fleet and len(fleet["hosts"]) == 4 and not fleet["workers"][0]["problem"]

        daemon.wait_for(settled)
        yield folder


def run_shell(text, folder):
    lines = [line for line in text.replace("\\\n", " ").splitlines() if line and not line.startswith("#")]
    if all(plain := list(map(PLAIN.fullmatch, lines))):
        for match in plain:
            run(folder, match[2] or os.devnull, "outlierd", *shlex.split(match[1]))
        return
    env = os.environ | {"PATH": f"{Path(OUTLIERD).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    done = subprocess.run(["bash", "-ec", text], cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, text + done.stderr


def runnable(page):
    return [example for example in examples(*SHELLS, "python", pages=[page]) if not example.mark]


@each_page([page for page in PAGES if runnable(page)])
def test_a_pages_examples_run(page, site, tmp_path):
    shutil.copytree(site, tmp_path, dirs_exist_ok=True)
    ours, program = yaml.safe_load((site / "config.yaml").read_text()), ""
    for example in examples(pages=[page]):
        text = re.sub(r"(localhost|127\.0\.0\.1):9464", ours["http"]["listen"], example.text)
        text = re.sub(r"(localhost|127\.0\.0\.1):9092", ours["kafka"]["brokers"][0], text)
        if example.file:
            if example.language == "yaml" and example.mark != "other":
                text = yaml.safe_dump(yaml.safe_load(text) | ours, sort_keys=False)
            (tmp_path / example.file).write_text(text, "utf-8")
        elif example.language == "python" and not example.mark:
            program += text  # a page's blocks share their names, as they would for a reader
        elif example.language in SHELLS and not example.mark:
            run_shell(text, tmp_path)
    if program:
        (tmp_path / "examples.py").write_text(program, "utf-8")
        run(tmp_path, os.devnull, "examples.py")


@pytest.mark.parametrize("text", ["outlierd parse missing.csv", "false\ntrue"])
def test_a_failing_example_would_be_caught(text, tmp_path):
    with pytest.raises(AssertionError):
        run_shell(text, tmp_path)
