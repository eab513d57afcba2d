"""The installed command, its page and its controls: as the demo, and as workers on real Kafka."""

import json
import re
import signal

from playwright.sync_api import expect

from monitor.demo import Fault, Simulation
from monitor.intake import native
from tests.support import OUTLIERD, Process, consume, create_topic, outlierd, produce, unique, write_config
from tests.web.support import client


def address(process):
    return process.wait_for(lambda: re.search(r"The page is at (\S+)", process.log), timeout=200)[1]


def printed(process, event):
    return [each for each in map(json.loads, process.output.split("\n")[:-1]) if each["event"] == event]


def test_the_demo_catches_a_fault_explains_it_and_obeys_the_operator(page, tmp_path):
    with Process(OUTLIERD, "demo", "--listen", "127.0.0.1:0", log=tmp_path / "log", cwd=tmp_path) as demo:
        url = address(demo)

        def run(*arguments, **options):
            return outlierd(*arguments, "--url", url, cwd=tmp_path, **options)

        page.goto(url)
        demo.wait_for(lambda: f"Watch at {url}" in demo.log, timeout=200)
        page.locator(".incident-row:not(.ended)", has_text=re.compile(r"cpu is 9\d% on web-02")).click()
        expect(page.locator(".verdict")).to_contain_text("Outside the usual range: cpu")
        expect(page.locator(".charts canvas")).to_have_count(4)

        assert "cpu is 9" in run("accept", page.url).stdout
        expect(page.locator(".story .badge")).to_have_text("marked normal")
        assert ("web-02", "accepted") in [(each["host"], each["reason"]) for each in printed(demo, "resolved")]
        assert "db-* (6 hosts now: db-01, " in run("maintenance", "db-*", "--for", "2d").stdout
        assert "(1 host now: web-03)" in run("freeze", "web-03").stdout
        run("reset", "web-04")
        demo.wait_for(lambda: re.search(r"web-04 +warming", run("status", "web-04").stdout))
        shown = run("status", "--limit", 99).stdout
        for line in (
            r": ready",
            r"maintenance +db-\* from",
            r"db-01 +maintenance",
            r"web-03 .* frozen",
            r"search +7 hosts +their names have the stem search",
        ):
            assert re.search(line, shown), shown
        assert "no host is named 'web-99'" in run("retire", "web-99", check=False).stderr
        run("maintenance", "db-*", "--end")
        with client(url) as api:
            demo.wait_for(lambda: not api.get("/api/fleet").json()["maintenance"])
            assert re.search(r"^outlierd_samples_total [1-9]", api.get("/metrics").text, re.MULTILINE)
        assert demo.stop() == 0
    assert "no daemon answers" in run("status", check=False).stderr


def test_the_demo_will_not_listen_beyond_loopback_without_a_token(tmp_path):
    assert "set http.token" in outlierd("demo", "--listen", "0.0.0.0:0", check=False, cwd=tmp_path).stderr


def test_the_demo_runs_through_kafka(broker, tmp_path):
    with Process(
        OUTLIERD, "demo", "--listen", "127.0.0.1:0", "--brokers", broker, log=tmp_path / "log", cwd=tmp_path
    ) as demo:
        first = demo.wait_for(lambda: printed(demo, "opened"), timeout=200)[0]
        assert demo.stop() == 0
    topic = re.search(r"topics are (\S+)\*", demo.log)[1] + "anomalies"
    assert json.loads(consume(broker, topic)[0].value) == first


def test_any_worker_shows_any_incident_and_commands_outlive_their_worker(page, broker, tmp_path):
    fleet = Simulation(8, faults=[Fault("runaway", 0, 600, 1000), Fault("drop", 1, 640, 1000)])
    topic, alerts = create_topic(broker), unique()
    kafka = {"brokers": [broker], "metrics_topic": topic, "alerts_topic": alerts, "group": unique(), "partitions": 2}
    http = {"listen": "127.0.0.1:0", "token": {"env": "TOKEN"}, "public_url": "https://ops.example/outlierd"}
    config = write_config(
        tmp_path, kafka=kafka | {"keyed": True, "session_timeout": "6s", "snapshot_interval": 1}, http=http
    )

    def worker(name):
        return Process(OUTLIERD, "run", "--config", config, log=tmp_path / name, env={"TOKEN": "sesame"})

    def announced(event):
        return {
            each["host"]: each
            for each in (json.loads(r.value) for r in consume(broker, alerts))
            if each["event"] == event
        }

    with worker("one") as one, worker("two") as two, client(address(one)) as api:
        api.headers["Authorization"] = "Bearer sesame"
        page.set_extra_http_headers({"Authorization": "Bearer sesame"})

        def overview():
            return api.get("/api/fleet").json()

        one.wait_for(lambda: [each["problem"] for each in overview()["workers"]] == [None, None], timeout=200)
        produce(broker, topic, native.encode(fleet.samples(0, 660)))
        one.wait_for(lambda: overview()["states"] == {"incident": 2, "normal": 6})
        owners = {host: api.get("/api/host", params={"host": host}).json()["worker"] for host in fleet.hosts}
        assert set(owners.values()) == {address(one), address(two)}

        opened = one.wait_for(lambda: announced("opened").get("web-01"))
        elsewhere = address(two if owners["web-01"] == address(one) else one)
        page.goto(opened["url"].replace(http["public_url"], elsewhere))
        expect(page.locator(".charts canvas")).to_have_count(4)
        page.get_by_role("button", name="This is normal").click()
        page.get_by_role("button", name="Confirm").click()
        expect(page.locator(".story .badge")).to_have_text("marked normal")
        assert announced("resolved")["web-01"]["reason"] == "accepted"

        api.post("/api/commands", json={"command": "freeze", "hosts": "*"}).raise_for_status()
        two.stop(signal.SIGKILL)
        one.wait_for(
            lambda: [host["frozen"] for host in overview()["hosts"]] == [True] * 8 and len(overview()["workers"]) == 1
        )
        assert overview()["states"] == {"incident": 1, "normal": 7}
        for host, metric in ("web-01", "cpu"), ("api-01", "traffic"):
            page.goto(announced("opened")[host]["url"].replace(http["public_url"], address(one)))
            expect(page.locator(".verdict")).to_contain_text(f"Outside the usual range: {metric}")
        assert owners["web-01"] != owners["api-01"], "so one of those charts was the dead worker's"
