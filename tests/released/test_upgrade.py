"""What release 0.1.0 stored opens whole. These tests see only commands, topics and events, and no exact score."""

import json
import re
from collections import Counter
from datetime import datetime

import httpx
import pytest

from tests.daemon.rig import Rig, address
from tests.notify.conftest import endpoint  # noqa: F401
from tests.released import fleet, group
from tests.released.fleet import DAY, END, HOUR, SAVED, START, WINDOW
from tests.released.group import FOLDER
from tests.support import outlierd

OPEN = {"api", "edge", "web"}


def hours(event):
    return (datetime.fromisoformat(event["time"]).timestamp() - SAVED) / HOUR


def pages(events, host):
    """For each of its incidents that pages in the day after the save, the hour of that day in which it does."""
    first = {}
    for event in events:
        if event["host"] == host and event["event"] != "resolved" and event["severity"] != "info":
            first.setdefault(event["id"], hours(event))
    return [int(hour) for hour in first.values() if hour >= 0]


def check_what_was_learned(events):
    assert pages(events, "batch") == [20], "the nightly job is a habit, and the fault six hours later is not"
    for host in OPEN:
        [end] = [event for event in events if event["host"] == host and event["event"] == "resolved"]
        assert (end["reason"], pages(events, host)) == ("recovered", [])
        assert hours(end) >= 1, "it ends when its fault does"


def test_a_state_file(tmp_path):
    day, alerts, scores = fleet.write(tmp_path / "day.jsonl", SAVED, END), tmp_path / "alerts", tmp_path / "scores"
    done = outlierd("replay", day, "--state", FOLDER / "replay.state", "--alerts", alerts, "--scores", scores)
    assert "reset" not in done.stderr
    rows = [line.split(",") for line in scores.read_text().splitlines()[1:]]
    assert len(rows) == len(fleet.samples(SAVED, END))
    unscored = [host for _, host, score, *_ in rows if not score]
    assert unscored in ([], ["edge"]), "no host warms up again; only the sample that ends a silence may lack a score"
    events = list(map(json.loads, alerts.read_text().splitlines()))
    assert not [event for event in events if event["host"] in OPEN and event["event"] == "opened"]
    check_what_was_learned(events)


def test_a_fitted_model_of_each_method(tmp_path):
    models = sorted((FOLDER / "models").iterdir())
    unseen = fleet.write_labelled(tmp_path / "unseen.csv", START + 4 * DAY, START + 6 * DAY)
    done = outlierd("evaluate", unseen, "--json", *(f"--model={model}" for model in models))
    scores = [each["measures"]["f1"] for each in json.loads(done.stdout)["results"]]
    assert len(scores) == 9
    assert min(scores) > 0.95, "each finds the faults, at the threshold that it was saved with"


@pytest.fixture(params=["in place", "exported"])
def rig(broker, tmp_path, endpoint, request):  # noqa: F811
    with (
        Rig(broker, tmp_path / "old", inputs=1, **group.settings(endpoint)) as old,
        Rig(broker, tmp_path / "new", inputs=1, **group.settings(endpoint)) as new,
    ):
        group.restore(old)
        if request.param == "exported":
            outlierd("export", tmp_path / "group.zip", "--config", old.path)
            outlierd("restore", tmp_path / "group.zip", "--config", new.path)
        yield new if request.param == "exported" else old


def test_a_live_group(rig, endpoint):  # noqa: F811
    def heard():
        return Counter((body["host"], body["event"]) for body in endpoint.bodies if body["id"] in inherited)

    def whole_fleet():
        view = httpx.get(f"{address(worker)}/api/fleet", timeout=60, trust_env=False).json()
        return len(view["hosts"]) == len(fleet.HOSTS) and len(view["maintenance"]) == 2 and view

    before = list(map(json.loads, rig.read(rig.config.kafka.alerts_topic)))
    inherited = {event["id"] for event in before}
    worker = rig.start()
    worker.wait_for(heard)
    view = worker.wait_for(whole_fleet)
    assert all(host["warm_up"] == 1 and host["state"] != "warming" for host in view["hosts"])
    assert [host["name"] for host in view["hosts"] if host["frozen"]] == ["cache"]
    assert {(each["start"], each["end"]) for each in view["maintenance"]} == {WINDOW}

    rig.publish(fleet.records(SAVED, END))
    rig.drain()
    worker.wait_for(lambda: all(heard()[host, "resolved"] for host in OPEN))
    assert worker.stop() == 0
    assert not re.search(r"error:|reset|not ours|unreadable|retention", worker.log), worker.log

    # Only the page that had not been delivered is sent, and then each incident's end.
    told = {key: count for key, count in heard().items() if key[1] != "updated"}
    assert told == {("api", "opened"): 1} | {(host, "resolved"): 1 for host in OPEN}
    events = list(map(json.loads, rig.read(rig.config.kafka.alerts_topic)))
    assert set(Counter((each["id"], each["event"]) for each in events if each["event"] != "updated").values()) == {1}
    news = events[len(before) :]
    assert min(map(hours, news)) >= 0, "what was re-read in recovery is not told again"
    check_what_was_learned([event for event in events if event["host"] in OPEN or event in news])
    assert pages(news, "db") == pages(news, "queue") == [8], "only the fault after the maintenance window pages"
    assert pages(news, "mail") == [22], "the accepted surge does not page again, and an outage does"
    assert pages(news, "cache") == [6]
    surge = [each["event"] for each in news if each["host"] == "cache" and each["severity"] != "info"]
    assert "resolved" not in surge, "it is frozen"
