"""`watch`, and `collect --prometheus`, against a real Prometheus and node_exporter."""

import json
import random
import signal
import time
from datetime import datetime

import httpx
import pytest

from monitor import events
from monitor.demo import Fault, Simulation
from tests.daemon.rig import Rig, address, by_host, lines
from tests.notify.conftest import endpoint  # noqa: F401
from tests.prometheus import Prometheus
from tests.support import (
    OUTLIERD,
    Process,
    consume,
    free_port,
    listening,
    need,
    outlierd,
    unique,
    wait_for,
    write_config,
)

TICKS = 700
FLEET = Simulation(
    6,
    start=(time.time() // 60 - TICKS) * 60,
    faults=[Fault("runaway", 0, 350, 30), Fault("drop", 1, 500, 30), Fault("runaway", 2, TICKS - 20, 60)],
)
QUERIES = [f"--query={name}=simulated_{name}" for name in FLEET.metrics]
LIVE = ["--interval", "1s", "--delay", "2s"]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """It has the simulated fleet's past, and scrapes this machine."""
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    past = [
        (f"simulated_{name}", {"instance": host}, at, values[name])
        for name in FLEET.metrics
        for at, host, values in FLEET.samples(0, TICKS)
    ]
    collectors = [f"--collector.{name}" for name in ("cpu", "meminfo", "loadavg", "netdev", "diskstats", "filesystem")]
    command = [need("prometheus-node-exporter"), f"--web.listen-address=127.0.0.1:{port}"]
    with Process(*command, "--collector.disable-defaults", *collectors, log=folder / "exporter") as exporter:
        exporter.wait_for(lambda: listening(port))
        with Prometheus(folder, past, f"127.0.0.1:{port}") as server:
            server.exporter = f"127.0.0.1:{port}"
            yield server


def start_watch(folder, *options, **sections):
    write_config(folder, state_dir="state", http={"listen": "127.0.0.1:0"}, **sections)
    return Process(OUTLIERD, "watch", *options, log=folder / unique("log"), cwd=folder)


def api(watch, path, **query):
    return httpx.get(f"{address(watch)}/api/{path}", params=query, timeout=60, trust_env=False).json()


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def await_scrapes(prometheus):
    """Until a follower would find a sample."""
    query = {"query": "count(irate(node_cpu_seconds_total[1m] offset 4s))"}
    prometheus.process.wait_for(
        lambda: httpx.get(f"{prometheus.url}/api/v1/query", params=query).json()["data"]["result"]
    )


def test_kills_lose_no_event_and_no_page_and_the_state_starts_a_group(prometheus, endpoint, broker, tmp_path):  # noqa: F811
    until = FLEET.start + 60 * (TICKS - 1)
    options = ["--prometheus", prometheus.url, "--since", "1d", "--delay", "1s", *QUERIES]
    notify = {"receivers": {"hook": {"type": "webhook", "url": endpoint.url}}, "wait": 0, "history_wait": 2}
    fetched = outlierd("history", prometheus.url, "--since", "1d", "--until", until, *QUERIES).stdout
    replayed = by_host(map(events.decode, outlierd("replay", "-", input=fetched).stdout.splitlines()))
    endpoint.refusals, printed, chance = [503] * 1000, "", random.Random(0)

    for _ in range(5):  # while it learns the history
        with start_watch(tmp_path, *options, notify=notify) as watch:
            watch.wait_for(lambda watch=watch: "following Prometheus" in watch.log)
            time.sleep(chance.uniform(0, 0.8))
            watch.stop(signal.SIGKILL)
        printed += watch.output
    with start_watch(tmp_path, *options, notify=notify) as watch:  # and with a page that it owes
        watch.wait_for(lambda: len(endpoint.refusals) < 1000)
        watch.stop(signal.SIGKILL)
    printed, endpoint.refusals = printed + watch.output, []

    with start_watch(tmp_path, *options, notify=notify) as watch:
        watch.wait_for(lambda: endpoint.bodies)
        watch.wait_for(lambda: [host["warm_up"] for host in api(watch, "fleet")["hosts"]] == [1] * 6)
        assert "another outlierd is using" in outlierd("watch", *options, cwd=tmp_path, check=False).stderr
        outlierd("freeze", FLEET.hosts[4], "--url", address(watch), cwd=tmp_path)
        watch.wait_for(lambda: any(host["frozen"] for host in api(watch, "fleet")["hosts"]))
        [state] = (tmp_path / "state").glob("*.db")
        outlierd("export", "group.zip", "--watch", state, cwd=tmp_path)
        assert watch.stop() == 0
    seen = dict.fromkeys((printed + watch.output).splitlines())  # a kill can make it print a line again
    shown = [event for event in map(events.decode, seen) if event.time.timestamp() <= until]
    assert by_host(shown) == replayed
    assert len(replayed) >= 3
    [page] = endpoint.bodies
    assert (page["host"], page["event"]) == (FLEET.hosts[2], "opened")

    with Rig(broker, tmp_path / "group", inputs=1, notify=notify) as rig:
        outlierd("restore", tmp_path / "group.zip", "--config", rig.path)
        rig.publish(lines(FLEET.samples(TICKS + 10, TICKS + 100)))
        with rig.running() as cache:
            wait_for(lambda: len(endpoint.bodies) > 1 and len(cache.hosts) == 6)
    assert [(body["id"], body["event"]) for body in endpoint.bodies] == [
        (page["id"], "opened"),
        (page["id"], "resolved"),
    ]
    assert [name for name, host in cache.hosts.items() if host.frozen] == [FLEET.hosts[4]]


def test_it_watches_this_machine_and_node_exporters_hosts_each_with_a_state_of_its_own(prometheus, tmp_path):
    def hosts(watch):
        return {host["name"]: host for host in api(watch, "fleet")["hosts"]}

    machine = "--interval", "100ms", "--host", "me"
    with start_watch(tmp_path, *machine, detection={"warm_up": 40}) as watch:
        watch.wait_for(lambda: hosts(watch).get("me", {}).get("warm_up") == 1)
        watch.send_signal(signal.SIGHUP)
        watch.wait_for(lambda: watch.log.count("The page is at") == 2)
        reloaded = time.time()
        watch.wait_for(lambda: hosts(watch).get("me", {}).get("last_seen", 0) > reloaded)
        watch.stop(signal.SIGKILL)
    await_scrapes(prometheus)
    with start_watch(tmp_path, "--prometheus", prometheus.url, "--since", "5m", *LIVE) as watch:
        started = time.time()
        watch.wait_for(lambda: hosts(watch).get(prometheus.exporter, {}).get("last_seen", 0) > started)
        assert list(hosts(watch)) == [prometheus.exporter]
    with start_watch(tmp_path, "--host", "me", detection={"warm_up": 40}) as watch:
        assert watch.wait_for(lambda: hosts(watch))["me"]["warm_up"] == 1


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_collectors_follow_with_no_gap_or_repeat_through_a_kill_and_an_outage(prometheus, broker, tmp_path, client):
    kafka = {"brokers": [broker], "metrics_topic": unique(), "group": unique(), "client": client, "session_timeout": 3}
    path = write_config(tmp_path, kafka=kafka)
    command = [OUTLIERD, "collect", "--config", path, "--prometheus", prometheus.url, "--since", "10m", *LIVE]

    def sent():
        return [json.loads(record.value) for record in consume(broker, kafka["metrics_topic"])]

    def await_news(collector):
        now = time.time() - 2
        collector.wait_for(lambda: any(seconds(each["timestamp"]) > now for each in sent()))

    await_scrapes(prometheus)
    with Process(*command, log=tmp_path / "first") as first:
        await_news(first)
        with Process(*command, log=tmp_path / "second") as second:
            second.wait_for(lambda: "Prometheus at" in second.log)
            first.stop(signal.SIGKILL)
            await_news(second)
            prometheus.__exit__()
            try:
                second.wait_for(lambda: "cannot reach Prometheus" in second.log)
            finally:
                prometheus.__enter__()
            await_news(second)
            assert second.stop() == 0
    samples = sent()
    span = "--since", seconds(samples[0]["timestamp"]) - 5, "--until", samples[-1]["timestamp"]
    fetched = list(map(json.loads, outlierd("history", prometheus.url, *span, "--step", "1s").stdout.splitlines()))
    assert [each["timestamp"] for each in samples] == [each["timestamp"] for each in fetched]
    assert 0 <= samples[-1]["cpu"] <= 100
    assert 0 < samples[-1]["memory"] < 100


def test_a_first_failure_ends_it_with_the_cause(prometheus, tmp_path):
    write_config(tmp_path, state_dir="state", http={"listen": "127.0.0.1:0"})
    for options, cause in [
        (["--prometheus", f"me:hunter2@127.0.0.1:{free_port()}"], "cannot reach Prometheus"),
        (["--prometheus", prometheus.url, "--query", "x=no_such_series"], "no data"),
        (["--prometheus", prometheus.url, "--host", "me"], "--host cannot go with --prometheus"),
        (["--since", "1d"], "--since needs --prometheus"),
    ]:
        done = outlierd("watch", *options, cwd=tmp_path, check=False)
        assert done.returncode
        assert cause in done.stderr
        assert "hunter2" not in done.stderr
