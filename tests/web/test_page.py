"""The page in a real browser, over a board whose contents are known."""

import re
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.commands import Accept, Freeze, Maintenance, Missed, Reset, Retire
from monitor.engine.results import Verdict
from monitor.engine.selector import literally
from monitor.events import Blame
from monitor.web.status import Health, ReceiverStatus, StatusCache
from tests.incidents import START, incident
from tests.web.support import HOSTILE, group, plain, served, status, trace

BLAME = [Blame(HOSTILE, 7.0, 0.5, 0.1, 0.9, 1.0)]
OPENED, RESOLVED = incident(HOSTILE, 60 * 90, 60 * 100, metrics=BLAME, labels={HOSTILE: HOSTILE}, parent="fleet")
# WCAG's ratio for each tone of badge on each surface.
CONTRAST = """() => {
    const paint = document.createElement("canvas").getContext("2d"), ratios = {};
    const luminance = (...layers) => {
        for (paint.fillStyle of layers) paint.fillRect(0, 0, 1, 1);
        const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        const [red, green, blue] = [...paint.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    for (const tone of ["critical", "warning", "normal", "info", "maintenance", "labelled", "ended"]) {
        const style = getComputedStyle(document.body.appendChild(badge(tone)));
        for (const surface of ["page", "card", "hover"]) {
            const ratio = luminance(style.color) / luminance(colour(surface)(), style.backgroundColor);
            ratios[`${tone} on ${surface}`] = Math.max(ratio, 1 / ratio);
        }
    }
    return ratios;
}"""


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
    for button in ("This is normal", "Freeze learning", "Reset", "Retire", "This should have paged", "Maintenance"):
        page.get_by_role("button", name=button).dblclick()
        expect(page.locator(".preview")).to_contain_text(f"1 host now: {HOSTILE}")
        page.get_by_role("button", name="Confirm").dblclick()
        expect(page.locator("dialog")).to_have_count(0)
    only, (*commands, missed, window) = literally(HOSTILE), map(plain, api.commands)
    assert commands == [Accept(HOSTILE, OPENED.id), Freeze(only), Reset(HOSTILE), Retire(HOSTILE)]
    assert missed == Missed(HOSTILE, START + 60 * 75, START + 60 * 99)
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
    for address in ("view=history", "", f"incident={OPENED.id}"):
        page.goto(f"{api.url}/?{address}")
        page.wait_for_selector(".incident-row")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")
    ratios = page.evaluate(CONTRAST)
    assert len(ratios) > 20
    assert min(ratios.values()) >= 4.5, ratios


def test_the_browser_asks_for_the_token_once(browser, cache, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    known = {"username": "me", "password": "sesame"}
    with served(cache, token={"env": "TOKEN"}) as api, browser.new_context(http_credentials=known) as context:
        page = context.new_page()
        page.goto(f"{api.url}/?incident={OPENED.id}")
        expect(page.locator("h1")).to_have_text(HOSTILE)


def test_a_refused_or_changed_token_is_told_in_words(page, cache, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    with served(cache, token={"env": "TOKEN"}) as api:
        page.set_extra_http_headers({"Authorization": "Bearer sesame"})
        page.goto(api.url)
        expect(page.locator(".status .badge")).to_have_text("live")
        page.set_extra_http_headers({"Authorization": "Bearer outdated"})
        page.get_by_role("link", name="Rules").click()
        expect(page.locator(".status")).to_have_text("signed out")
        refusal = api.get("/", headers={"Accept": "text/html"})
    assert (refusal.status_code, "<h1>Sign in to outlierd</h1>" in refusal.text) == (401, True)


def test_a_dead_feed_does_not_read_as_healthy(page, api, cache):
    cache.note(incident(None, -600, kind="fleet", check="feed", start=time.time()))
    page.goto(api.url)
    expect(page.locator(".status .badge")).to_have_text("no data")
    expect(page.locator(".host-row .badge")).to_have_text(["incident"] + ["no data"] * 11)
    page.get_by_role("link", name="The feed is dead").click()
    expect(page.locator(".story")).to_contain_text(re.compile(r"open for 1\d min"))


def test_the_list_of_hosts_stands_still_while_it_is_used_and_is_found_again(page):
    cache, names = StatusCache(), [f"web-{n}" for n in range(40)]
    cache.set_hosts(status(name, 1 - n / 100) for n, name in enumerate(names))
    with served(cache) as api:
        page.goto(f"{api.url}/?limit=40")
        row = page.locator(".host-row", has_text="web-35")
        row.hover()
        row.focus()
        top = page.evaluate("scrollY")
        cache.set_hosts(status(name, n, "incident") for n, name in enumerate(names))
        expect(row).to_contain_text("incident")
        expect(page.locator(".host-row b")).to_have_text(names)
        expect(row).to_be_focused()
        row.press("Enter")
        expect(page.locator("h1")).to_have_text("web-35")
        page.mouse.move(0, 0)
        page.go_back()
        expect(row).to_be_focused()
        assert page.evaluate("scrollY") == top > 0
        expect(page.locator(".host-row b")).to_have_text(names[::-1])


def test_the_history_says_what_paged_and_leads_to_a_group_with_its_members(page):
    cache = StatusCache()
    cache.set_hosts([status("web-3", group=HOSTILE)])
    cache.groups.record(trace([HOSTILE], range(20)))
    cache.groups.show([group(HOSTILE, ["web-1", "web-2", "web-3"])])
    for day, host, severity in (
        (1, "web-3", "critical"),
        (2, "web-3", "warning"),
        (3, "db", "warning"),
        (9, "db", "warning"),
    ):
        cache.note(incident(host, -86400 * day, 0, severity=severity, member_of=(host != "db" and HOSTILE) or None))
    with served(cache, timezone="Asia/Tokyo") as api:
        page.goto(f"{api.url}/?view=history")
        listed, most = page.locator(".incident-row b"), page.locator("section", has_text="Hosts that page most")
        expect(most.locator(".row")).to_have_text(["web-32", "db1"])
        page.get_by_role("button", name="30 days").click()
        expect(listed).to_have_count(4)
        page.get_by_label("From").fill("2026-01-03T19:00")  # two days before, to the minute
        expect(listed).to_have_text(["web-3", "web-3"])
        page.get_by_label("Severity").select_option("Critical only")
        expect(listed).to_have_count(1)

        page.get_by_role("link", name="Groups").click()
        page.locator(".group-row", has_text=f"They have role={HOSTILE}.").click()
        expect(page.locator(".members tbody th")).to_have_text(["web-3", "web-1", "web-2"])
        expect(page.locator(".members .strange")).to_have_text(["72"])
        expect(page.locator(".charts canvas")).to_have_count(4)
        expect(listed).to_have_text(["web-3", "web-3"])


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
