"""The live page and the replay report, over the real engine and in Chromium, at the usual size and at ten times it."""

import itertools
import tempfile
import time
from pathlib import Path

import click
from playwright.sync_api import Page

from benchmarks.measure import at_most, table, wall_seconds
from monitor.config import Config
from monitor.demo import Simulation
from monitor.engine.pipeline import Engine
from monitor.samples import Samples
from monitor.web.report import Report
from monitor.web.server import serve
from monitor.web.status import StatusCache
from tests.web.support import chromium, client

CONFIG = Config(http={"listen": "127.0.0.1:0"}, detection={"warm_up": 40})
HISTORY = 60  # ticks


def shown(tab: Page, url: str, selector: str) -> float:
    """Milliseconds from asking for a page until that part of it is there."""

    def visit() -> None:
        tab.goto("about:blank")
        tab.goto(url)
        tab.wait_for_selector(selector, state="attached")

    return 1000 * wall_seconds(visit)


def live(tab: Page, hosts: int, seconds: float) -> list[object]:
    fleet, engine, cache = Simulation(hosts), Engine(CONFIG), StatusCache()

    def push(samples: Samples) -> None:
        result = engine.push(samples)
        cache.record(result.traces)
        cache.note(result.events)
        cache.set_hosts(engine.scorer.hosts())

    fleet.scatter(HISTORY - 10, HISTORY, every=1, kinds=("runaway",))
    for samples in fleet.batches(HISTORY):
        push(samples)
    ticks = itertools.count(HISTORY)

    def scoring_rate() -> float:
        start, scored = time.perf_counter(), 0
        while time.perf_counter() < start + seconds:
            push(fleet.samples(tick := next(ticks), tick + 1))
            scored += hosts
        return scored / (time.perf_counter() - start)

    with serve(CONFIG, cache, engine.apply) as worker, client(worker) as api:
        paths = ("fleet?limit=12", "fleet?limit=12&search=web-1", "incidents?limit=12", "host?host=web-01")
        answers = [1000 * wall_seconds(lambda p=path: api.get(f"/api/{p}").raise_for_status(), 9) for path in paths]
        pages = [shown(tab, f"{api.url}/#host=web-01", ".charts canvas"), shown(tab, api.url, ".host-row")]
        watched = scoring_rate()
        tab.goto("about:blank")
        return [hosts, *answers, *pages, watched / scoring_rate(), cache.chart_bytes / hosts / 1000]


def report(tab: Page, hosts: int, days: int, path: Path) -> list[object]:
    fleet, engine, page = Simulation(hosts), Engine(Config()), Report(Config(), "benchmark")
    fleet.scatter(1440, 1440 * days, every=14_400 // hosts)  # a fault on each host every ten days
    scoring = reporting = 0.0
    for samples in fleet.batches(1440 * days):
        start = time.perf_counter()
        result = engine.push(samples)
        scored = time.perf_counter()
        page.add(samples, result)
        scoring, reporting = scoring + scored - start, reporting + time.perf_counter() - scored
    reporting += wall_seconds(lambda: page.write(path), 1)
    opening = shown(tab, path.as_uri(), ".host-row")
    return [hosts, days, reporting, reporting / scoring, opening, *at_most(path.stat().st_size / 1e6, 20)]


def sizes(largest: int) -> tuple[int, int]:
    return max(largest // 10, 1), largest


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--hosts", default=10_000, help="The larger live fleet.")
@click.option("--seconds", default=6.0, help="How long scoring is timed, with the page open and without.")
@click.option("--report-hosts", default=100, help="The larger report's hosts, which send a sample a minute.")
@click.option("--days", default=30, help="The reports' length.")
def main(hosts: int, seconds: float, report_hosts: int, days: int) -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        tab = browser.new_page()
        timed = ("Fleet API", "Search API", "Incidents API", "Host API", "Host page", "Fleet page")
        header = ["Hosts", *(f"{name}, ms" for name in timed), "Scoring speed, page open / shut", "Charts, KB a host"]
        table(header, (live(tab, size, seconds) for size in sizes(hosts)))
        table(
            ["Hosts", "Days", "Report, s", "Report / scoring", "Opens in, ms", "MB", "Target", "Met"],
            (report(tab, size, days, Path(folder, "report.html")) for size in sizes(report_hosts)),
        )


if __name__ == "__main__":
    main()
