import re
from dataclasses import replace

import msgspec
import numpy as np
from playwright.sync_api import expect

import outlierd
from monitor.config import Config
from monitor.demo import Fault, Simulation
from monitor.engine.pipeline import Engine
from monitor.engine.results import Result
from monitor.replay import Summary
from monitor.samples import Samples
from monitor.web.report import Report
from tests.incidents import incident
from tests.web.support import HOSTILE, trace


def test_a_report_explains_a_replay_with_no_other_file(page, tmp_path):
    samples = Simulation(3, faults=[Fault("runaway", 0, 900, 30)]).samples(0, 1000)
    samples = replace(samples, layouts=[samples.layouts[0]._replace(host=HOSTILE), *samples.layouts[1:]])
    samples.truth[3 * 700 + 2] = 1
    config, path, fetched = Config(timezone="Asia/Tokyo"), tmp_path / "report.html", []
    report = Report(config, HOSTILE)
    report.add(samples, Engine(config).push(samples))
    report.write(path)

    page.on("request", lambda request: request.url.startswith("data:") or fetched.append(request.url))
    page.goto(path.as_uri())
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("dl div", has_text="Caught")).to_have_text("Caught1")
    expect(page.get_by_text("Pages", exact=True)).to_have_count(1)
    expect(page.locator("main")).not_to_contain_text("best F1")
    page.locator(".miss-row", has_text="db-01").click()
    expect(page.locator(".verdict")).to_contain_text("labelled incident, missed")
    page.go_back()
    expect(page.locator(".spotlight h3").first).to_have_text("cpu")
    page.get_by_role("searchbox").fill("<img")
    expect(page.locator(".host-row b")).to_have_text([HOSTILE])
    page.locator(".incident-row", has_text="6 Jan, 00:0").click()  # 15:00 UTC
    expect(page.locator(".story tbody th").first).to_have_text("cpu")
    expect(page.locator(".charts canvas")).to_have_count(4)
    assert page.get_by_role("button", name="Reset").count() == 0
    assert page.evaluate("window.hacked") is None
    assert fetched == [path.as_uri()]


def test_a_replay_shows_its_report_in_a_notebook_and_its_links_stay_there(page, tmp_path):
    samples = Simulation(2, faults=[Fault("runaway", 0, 350, 30)]).samples(0, 400)
    found = outlierd.replay({"timestamp": at, "host": host, **values} for at, host, values in samples)
    (notebook := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{found._repr_html_()}", "utf-8")
    page.goto(notebook.as_uri())
    output = page.frame_locator("iframe")
    output.get_by_role("searchbox").fill("web")
    expect(output.locator(".host-row b")).to_have_text(["web-01"])
    output.locator(".incident-row").click()
    expect(output.locator(".story tbody th").first).to_have_text("cpu")
    assert page.url == notebook.as_uri()

    found.report.write(str(tmp_path / "report.html"))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".incident-row")).to_have_count(1)


def test_the_worst_incident_is_the_one_with_the_highest_peak(page, tmp_path):
    report, values = Report(Config(), "title"), np.full((20, 3), 2.0)
    values[[11, 18], 0] = 50, 99  # b's peak, and a spike on a after its incident
    events = incident("a", 60, 300, score=9.0) + incident("b", 60, 480, score=1.5)
    report.add(Samples.of([]), Result(events, [trace(["a", "b"], range(10), values)]))
    report.write(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".spotlight .story")).to_contain_text(re.compile("on b.*peak score 50"))


def test_a_month_of_a_hundred_hosts_is_under_20_mb_and_keeps_a_lone_spike(page, tmp_path):
    hosts, report, path = [f"host-{n}" for n in range(100)], Report(Config(), "month"), tmp_path / "report.html"
    rng = np.random.default_rng(0)
    for day in range(30):
        values = rng.random((1440 * 100, 3))  # noise, which compresses worst
        noisy = trace(hosts, range(1440 * day, 1440 * (day + 1)), values)
        if day == 3:
            values[700 * 100 + 7, 1] = 4321
        parts, low, high = (rng.random(values.shape) for _ in range(3))
        noisy = replace(noisy, detectors=("a", "b", "c"), detector_scores=parts, low=low, high=high)
        report.add(Samples.of([]), Result(traces=[noisy]))
    report.write(path)
    assert path.stat().st_size < 20e6

    page.goto(f"{path.as_uri()}#host=host-7&at={noisy.time[0] - 26 * 86400 + 700 * 60}")
    expect(page.locator("figure", has_text="memory").locator(".strange")).to_contain_text("4321")


def test_a_replay_too_short_to_judge_still_has_a_report(page, tmp_path):
    samples, path = Simulation(1).samples(0, 1), tmp_path / "report.html"
    report = Report(Config(), "short")
    report.add(samples, Engine(Config()).push(samples))
    report.write(path)
    page.goto(path.as_uri())
    expect(page.get_by_text("No incidents.")).to_be_visible()


def test_info_is_no_page_in_the_report_or_the_summary(page, tmp_path):
    [quiet], [risen] = incident("a", 0, severity="info"), incident("b", 0, severity="info")
    result = Result([quiet, risen, msgspec.structs.replace(risen, event="updated", severity="warning")])
    report, summary = Report(Config(), "title"), Summary()
    for sink in (report, summary):
        sink.add(Samples.of([]), result)
    assert "2 incidents (2 anomaly), of which 1 only info; 2 still open." in summary.lines()
    report.write(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".tile .figure").first).to_have_text("1")
    expect(page.locator(".incident-row .badge")).to_have_text(["warning", "info"])
