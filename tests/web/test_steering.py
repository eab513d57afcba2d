"""An operator's day on real Kafka, with Chromium and Alertmanager: each button, a restart, and then its recording."""

import json
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from monitor import events
from monitor.demo import Fault, Simulation
from monitor.learn import feedback
from tests.daemon.rig import Rig, by_host, lines
from tests.notify.conftest import alertmanager  # noqa: F401
from tests.support import free_port, listening, outlierd, wait_for

NOW = 700  # the tick at which the operator comes


@pytest.fixture
def fleet():
    faults = [
        Fault("runaway", 0, NOW - 10, 25),  # web-01, which is marked as normal ...
        Fault("runaway", 0, NOW + 60, 10),  # ... so that this does not page,
        Fault("drop", 0, NOW + 110, 99),  # but this does
        Fault("silence", 2, NOW + 5, 999),  # db-01 dies in its window
        Fault("drop", 1, NOW - 10, 999),  # api-01 is retired, and goes on reporting
    ]
    return Simulation(4, start=60 * (time.time() // 60 - NOW), faults=faults)


def confirm(page, button, shown, **fields):
    """The dialog names the hosts before it can be confirmed, and a double click sends the command once."""
    button.dblclick()
    for name, value in fields.items():
        page.locator(f"dialog [name={name}]").fill(value)
    expect(page.locator(".preview")).to_contain_text(shown)
    page.get_by_role("button", name="Confirm").dblclick()
    expect(page.locator("dialog")).to_have_count(0)


def test_rules_silence_only_what_they_say_and_outlive_a_restart(page, broker, alertmanager, fleet, tmp_path):  # noqa: F811
    receivers = {"manager": {"type": "alertmanager", "url": alertmanager.url}}
    kafka, notify = {"partitions": 2, "session_timeout": 6}, {"wait": 0, "history_wait": 0}
    http = {"listen": f"127.0.0.1:{(port := free_port())}"}
    url, notify = f"http://{http['listen']}", notify | {"receivers": receivers}
    with Rig(broker, tmp_path / "rig", inputs=1, kafka=kafka, notify=notify, http=http) as rig, ExitStack() as worker:

        def play(first, last):
            rig.publish(lines(fleet.samples(first, last)))
            rig.await_scored()

        def await_firing(*hosts):
            firing = lambda: sorted(each["labels"]["instance"] for each in alertmanager.firing())  # noqa: E731
            wait_for(lambda: firing() == list(hosts), firing)

        def button(name):
            return page.get_by_role("button", name=name)

        cache = worker.enter_context(rig.running())
        play(0, NOW)
        await_firing("api-01", "web-01")
        wait_for(lambda: len(cache.hosts) == 4)
        [surge] = (each for each in rig.alerts() if each.host == "web-01" and each.event == "opened")

        page.goto(surge.url)
        confirm(page, button("This is normal"), "1 host now: web-01", note="=load test")
        expect(page.locator(".rule-row")).to_contain_text(["=load test"])
        page.goto(f"{url}/?host=cache-01")
        confirm(page, button("This should have paged"), "cache-01")
        confirm(page, button("Maintenance"), "2 hosts now: cache-01, db-01", hosts="db-*, cache-01 ", note="today")
        outlierd("maintenance", "db-*", "--from", events.moment(time.time() + 86400).isoformat(), "--url", url)
        outlierd("retire", "api-*", "--url", url)
        await_firing()

        play(NOW, NOW + 20)
        page.goto(f"{url}/?host=db-01")
        expect(page.locator(".rule-row .badge")).to_have_text(["planned", "maintenance"])
        assert not [each for each in rig.alerts() if each.host == "db-01"]
        confirm(page, page.locator(".rule-row", has_text="today").get_by_role("button"), "2 hosts now")
        play(NOW + 20, NOW + 120)
        await_firing("db-01", "web-01")

        worker.close()
        cache = worker.enter_context(rig.running())
        wait_for(lambda: listening(port) and len(cache.hosts) == 4)
        page.goto(surge.url)
        expect(page.locator(".verdict")).to_contain_text("Outside the usual range: cpu")
        assert len(outlierd("rules", "--url", url).stdout.split("\n")[1:-2]) == 4
        outlierd("labels", labels := tmp_path / "labels.csv", "--url", url)
        outlierd("record", recording := tmp_path / "recording.jsonl", "--config", rig.path)
        live = rig.drain()
        week = outlierd("alerts", "--since", "7d", "--group", "web", "--severity", "warning", "--config", rig.path)

    def told(host):
        return {each.id: each.reason for each in live if each.host == host and each.severity != "info"}

    assert (list(told("web-01").values()), list(told("api-01").values())) == (["accepted", None], ["retired"])
    [silence] = by_host(live)["db-01"]
    assert 0 < silence.time.timestamp() - fleet.start - 60 * (NOW + 19) <= 300, "minutes after the window was ended"
    assert {json.loads(line)["host"] for line in week.stdout.splitlines()} == {"web-01"}

    replayed = outlierd("replay", recording, "--config", rig.path).stdout
    assert by_host(map(events.decode, replayed.splitlines())) == by_host(live)

    exported = [(each.host, each.label, each.note) for each in feedback.read(labels)]
    assert exported == [("web-01", 0, "'=load test"), ("cache-01", 1, "")]
    [result] = json.loads(outlierd("evaluate", recording, "--labels", labels, "--json").stdout)["results"]
    assert [each["host"] for each in result["missed"]] == ["cache-01"]
    assert [each["event"]["id"] for each in result["false_pages"]] == [surge.id]
