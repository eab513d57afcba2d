"""The page in a real browser, over a board whose contents are known."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.commands import Accept, Freeze, Maintenance, Reset, Retire
from monitor.engine.results import Verdict
from monitor.events import Blame
from monitor.web.status import Health, ReceiverStatus, StatusCache
from tests.incidents import START, incident
from tests.web.support import HOSTILE, served, status, trace

BLAME = [Blame(HOSTILE, 7.0, 0.5, 0.1, 0.9, 1.0)]
OPENED, RESOLVED = incident(HOSTILE, 60 * 90, 60 * 100, metrics=BLAME, labels={HOSTILE: HOSTILE}, parent="fleet")


@pytest.fixture
def cache():
    cache, values, verdicts = StatusCache(), np.full((100, 2), 0.5), np.full(100, Verdict.NORMAL)
    verdicts[:10], verdicts[20:30] = Verdict.WARMING, Verdict.MAINTENANCE
    values[50, 0], verdicts[50] = 1.25, Verdict.RAISED
    values[90:, 0], verdicts[90:] = 7, Verdict.INCIDENT
    cache.record([trace([HOSTILE], range(100), values, (HOSTILE, "memory"), verdicts)])
    crowd = [status(f"web-{n}", n / 20_000) for n in range(9_999)]
    cache.set_hosts([status(HOSTILE, 7, "incident", labels={HOSTILE: HOSTILE}), *crowd])
    cache.note([OPENED])
    cache.health = Health(None, rejected={HOSTILE: 1})
    return cache


@pytest.fixture
def api(cache):
    with served(cache) as client:
        yield client


def test_names_stay_text_and_nothing_comes_from_elsewhere(page, api):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(api.url)
    expect(page.locator(".spotlight h3")).to_have_text(HOSTILE)
    page.locator(".host-row").first.click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    page.locator(".incident-row").click()
    expect(page.locator(".story tbody th")).to_have_text(HOSTILE)
    expect(page.locator(".charts h3")).to_have_text([HOSTILE, "memory", "Score"])
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.hacked") is None
    assert all(url.startswith(api.url) for url in fetched)


def test_ten_thousand_hosts_are_searched_and_the_page_follows_the_daemon(page, cache):
    with served(cache) as api:
        page.goto(api.url)
        expect(page.locator(".tile").nth(1)).to_contain_text("10,000")
        expect(page.locator(".host-row")).to_have_count(12)
        cache.note([RESOLVED])
        cache.health = Health("the broker is away")
        expect(page.locator(".incident-row")).to_contain_text("recovered")
        expect(page.locator(".notices")).to_contain_text("the broker is away")
        cache.health = Health(None, receivers={"pager": ReceiverStatus(2, "it answered 500")})
        expect(page.locator(".notices")).to_have_text("Receiver pager: it answered 500; 2 messages waiting")
        page.get_by_role("searchbox").press_sequentially("web-4321")
        expect(page.locator(".host-row b")).to_have_text(["web-4321"])
    expect(page.locator(".status")).to_have_text("offline")


def test_any_moment_says_why_it_did_not_page(page, api):
    page.goto(f"{api.url}/?incident={OPENED.id}")
    verdict = page.locator(".verdict")
    expect(verdict).to_contain_text("Part of an incident. It scored 7.00 against a threshold of 1.")
    for tick, why in {5: "still being learned", 25: "maintenance window", 40: "Every metric was in its usual"}.items():
        page.get_by_role("slider").fill(str(START + 60 * tick))
        expect(verdict).to_contain_text(why)

    page.get_by_role("button", name="All", exact=True).click()
    plot = page.locator(".u-over").first
    box = plot.bounding_box()
    plot.click(position={"x": box["width"] * 51 / 100, "y": 20})  # the chart begins a minute before the first sample
    page.reload()  # the moment is in the address
    expect(verdict).to_contain_text("it scored 1.25 against a threshold of 1, but was not strange enough")
    expect(page.locator(".readout").first).to_have_text("1.25usual 0.1 – 0.9")  # noqa: RUF001
    expect(page.locator(".readout").last).to_contain_text("autoencoder 0.63")
    detector = page.get_by_role("button", name="autoencoder")
    for pressed in ("true", "false"):
        detector.click()
        expect(detector).to_have_attribute("aria-pressed", pressed)

    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 20, steps=3)
    page.mouse.up()
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    assert float(page.get_by_role("slider").get_attribute("min")) == pytest.approx(START + 60 * 39, abs=60)


def test_a_trend_is_not_explained_by_its_score(page, api, cache):
    cache.note(incident(HOSTILE, 60 * 40, 60 * 45, kind="trend", id="leak"))
    page.goto(f"{api.url}/?incident=leak")
    expect(page.locator(".verdict")).to_contain_text("Part of a trend")


def test_each_button_sends_its_command_once_confirmed(page, api):
    page.goto(f"{api.url}/?incident={OPENED.id}")
    page.get_by_role("button", name="Reset").click()
    page.get_by_role("button", name="Cancel").click()
    for button in ("This is normal", "Freeze learning", "Reset", "Retire", "Maintenance"):
        page.get_by_role("button", name=button).click()
        page.get_by_role("button", name="Confirm").click()
        expect(page.locator("dialog")).to_have_count(0)
    only, window = re.sub(r"[*?[]", r"[\g<0>]", HOSTILE), api.commands.pop()
    assert api.commands == [Accept(HOSTILE, OPENED.id), Freeze(only), Reset(HOSTILE), Retire(HOSTILE)]
    assert window == Maintenance(only, window.start, window.start + 1800)


def test_a_fleet_incident_leads_to_its_hosts_and_an_unknown_one_says_so(page, api, cache):
    cache.note(incident(None, 0, kind="fleet", id="fleet"))
    page.goto(api.url)
    expect(page.locator(".spotlight h3")).to_have_text(f"{HOSTILE} on {HOSTILE}")
    page.get_by_role("link", name="Inspect").click()
    expect(page.locator("h1")).to_have_text("Whole fleet")
    expect(page.locator(".incident-row b")).to_have_text([HOSTILE])
    page.goto(f"{api.url}/?incident=gone")
    expect(page.locator("h1")).to_contain_text("not known")


def test_a_fleet_that_is_warming_up_does_not_read_as_healthy(page):
    cache = StatusCache()
    cache.set_hosts([status("web-1", np.nan, "warming", warm_up=0.4)])
    with served(cache) as api:
        page.goto(api.url)
        expect(page.locator(".tile").first).to_contain_text("No host can page yet")
        expect(page.locator(".host-row")).to_contain_text("warming up 40%")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_both_schemes(page, api, scheme):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme=scheme)
    for address in ("", f"?incident={OPENED.id}"):
        page.goto(f"{api.url}/{address}")
        page.wait_for_selector("canvas")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_the_browser_asks_for_the_token_once(browser, cache, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    known = {"username": "me", "password": "sesame"}
    with served(cache, token={"env": "TOKEN"}) as api, browser.new_context(http_credentials=known) as context:
        page = context.new_page()
        page.goto(f"{api.url}/?incident={OPENED.id}")
        expect(page.locator("h1")).to_have_text(HOSTILE)


def test_another_site_gets_nothing_through_the_browser(page, api):
    attempts = """async (url) => {
        const body = '{"command": "freeze", "hosts": "*"}', method = "POST";
        const tries = [
            fetch(`${url}/api/fleet`),
            fetch(`${url}/api/commands`, {method, body, mode: "no-cors"}),
            fetch(`${url}/api/commands`, {method, body, headers: {"Content-Type": "application/json"}}),
        ];
        return (await Promise.allSettled(tries)).filter(({value}) => value?.ok).length;
    }"""
    # A name of the other site's that resolves to this very server, as after DNS rebinding.
    rebound = api.url.replace("127.0.0.1", "evil.example")
    page.route(f"{rebound}/trap", lambda route: route.fulfill(content_type="text/html", body="<p>another site"))
    page.goto(f"{rebound}/trap")
    assert page.evaluate(attempts, api.url) == page.evaluate(attempts, rebound) == 0
    assert not api.commands
    page.goto(api.url)
    assert page.evaluate(attempts, api.url) == 2, "the same requests work from the page itself, all but the untyped one"


def test_info_is_shown_as_such_and_a_missing_value_as_missing(page, api, cache):
    metrics = [Blame("memory", None, 5.2e7, 4e7, 6e7, 1.0, "B")]
    [event] = incident(HOSTILE, 60 * 50, kind="data", severity="info", check="missing", metrics=metrics)
    cache.note([event])
    listed = api.get("/api/incidents").json()
    assert (listed["info_count"], listed["open"][-1]["check"], listed["open"][-1]["metrics"][0]["value"]) == (
        1,
        "missing",
        None,
    )
    page.goto(api.url)
    expect(page.locator(".tile .figure").first).to_have_text("1")
    expect(page.locator(".tile").first).to_contain_text("1 more as info")
    page.locator(".incident-row.info").click()
    expect(page.locator(".story .line")).to_have_text("infoData")
    expect(page.locator(".story")).to_contain_text("found by the missing check · on record only")
    expect(page.locator(".story tbody td")).to_contain_text(["missing", "52 MB", "60 MB"])
    expect(page.locator("main")).to_contain_text("No page: it is part of an incident that is only on record")
