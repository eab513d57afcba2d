import contextlib
import csv
import gzip
import json
import os
import pty
import subprocess

import pytest

from tests.files.reading import T, write
from tests.support import OUTLIERD, outlierd

HOSTS = ("web-1", '=SUM(1,"2")\x1b[2J')
TICKS, FAULT = 500, range(400, 410)


def samples(ticks):
    for tick in ticks:
        for host in HOSTS:
            cpu = 98 if host == "web-1" and tick in FAULT else 40 + tick * 7 % 5
            yield {"timestamp": T + 60 * tick, "host": host, "cpu": cpu, "memory": 60 + tick * 3 % 4}


def as_json(ticks):
    return "".join(json.dumps(sample) + "\n" for sample in samples(ticks))


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """One replay of a CSV file, with every output."""
    folder = tmp_path_factory.mktemp("replay")
    with (folder / "in.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["timestamp", "host", "cpu", "memory"])
        writer.writeheader()
        writer.writerows(samples(range(TICKS)))
        file.write("soon,web-1,1,1\n")
    outputs = "--alerts", "alerts.jsonl", "--scores", "scores.csv", "--report", "report.html"
    return folder, outlierd("replay", "in.csv", *outputs, cwd=folder)


def test_a_fault_opens_and_resolves_once_and_the_summary_says_so(whole):
    folder, done = whole
    events = [json.loads(line) for line in (folder / "alerts.jsonl").read_text().splitlines()]
    steps = [(event["event"], event["host"]) for event in events if event["event"] != "updated"]
    assert steps == [("opened", "web-1"), ("resolved", "web-1")]
    assert done.stdout == ""
    for line in ("1,000 samples of 2 hosts", "1 incident (1 anomaly); 0 still open", "line 1002", "unreadable: 1 row"):
        assert line in done.stderr
    assert (folder / "report.html").read_text().startswith("<!doctype html>")


def test_every_sample_has_a_row_of_scores_and_names_stay_text(whole):
    scores = read_csv(whole[0] / "scores.csv")
    assert list(scores[0])[:3] == ["timestamp", "host", "score"]
    assert len(scores[0]) > 4
    assert [row["host"] for row in scores] == ["web-1", "'" + HOSTS[1].replace("\x1b", "\\x1b")] * TICKS
    assert (scores[0]["timestamp"], scores[0]["score"]) == ("2026-01-15T10:00:00Z", "")
    assert {row["score"] for row in scores if row["verdict"] == "warming"} == {""}
    first_raised = next(index for index, row in enumerate(scores) if float(row["score"] or 0) > 1)
    assert first_raised == 2 * FAULT[0]


def test_two_replays_joined_by_saved_state_equal_one(whole, tmp_path):
    cut = FAULT[5]  # with the incident open
    early = outlierd(
        "replay", "-", "--save-state", "state", "--scores", "1.csv", input=as_json(range(cut)), cwd=tmp_path
    )
    write(tmp_path, gzip.compress(as_json(range(cut, TICKS)).encode()), "late.jsonl.gz")
    late = outlierd("replay", "late.jsonl.gz", "--state", "state", "--scores", "2.csv", cwd=tmp_path)
    assert "1 still open" in early.stderr
    assert early.stdout + late.stdout == (whole[0] / "alerts.jsonl").read_text()
    assert read_csv(tmp_path / "1.csv") + read_csv(tmp_path / "2.csv") == read_csv(whole[0] / "scores.csv")


def test_a_terminal_gets_progress_and_readable_incidents(whole):
    ours, theirs = pty.openpty()
    command, shown = [OUTLIERD, "replay", whole[0] / "in.csv"], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that the program has left
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert b"Replaying" in shown
    assert b"cpu is 98" in shown
    assert b'"event"' not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.csv", "--scores", "./in.csv"], "would be overwritten"),
        (["in.csv", "--alerts", "old", "--report", "nowhere/report.html"], "no folder"),
        (["old", "--alerts", "in.csv"], "none of the columns"),
    ],
)
def test_a_mistake_costs_no_file(tmp_path, arguments, message):
    texts = {"in.csv": "timestamp,cpu\n1,2\n", "old": "earlier results\n"}
    paths = [write(tmp_path, text, name) for name, text in texts.items()]
    done = outlierd("replay", *arguments, cwd=tmp_path, check=False)
    assert done.returncode
    assert message in done.stderr
    assert [path.read_text() for path in paths] == list(texts.values())
