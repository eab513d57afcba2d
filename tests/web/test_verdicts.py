"""The page never contradicts an alert, whatever became of the chart's rows."""

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.engine.results import Verdict
from monitor.events import moment
from monitor.web.status import Health, StatusCache
from tests.incidents import START, incident
from tests.web.support import served, status, trace

LAST, SPIKE = 19_999, 19_300
INCIDENTS = {
    "trend": incident("a", 60 * 3000, 60 * 3001, "trend", id="trend"),
    "bridged": incident("a", 60 * 6003, 60 * 6006, "silence", id="bridged", started_at=moment(START + 60 * 6000)),
    "silence": incident("a", 60 * 19_505, 60 * 19_600, "silence", id="silence"),
    "peers": incident("a", 60 * 19_700, 60 * 19_710, id="peers", check="peers"),
}


@pytest.fixture(scope="module")
def api():
    cache, ticks = StatusCache(), np.r_[:6001, 6006:19_400, 19_430:19_501, 19_600 : LAST + 1]
    values, verdicts = np.full((len(ticks), 3), 0.5), np.full(len(ticks), Verdict.NORMAL)
    values[ticks == SPIKE, 0], verdicts[ticks == SPIKE] = 1.5, Verdict.RAISED
    verdicts[(ticks >= 19_690) & (ticks < 19_720)] = Verdict.WARMING
    cache.record([trace(["a"], ticks, values, verdict=verdicts)])
    cache.set_hosts([status("a", last_seen=START + 60 * LAST)])
    cache.note(event for events in INCIDENTS.values() for event in events)
    cache.health = Health(None)
    with served(cache) as client:
        yield client


def test_an_alerts_link_tells_of_its_incident_and_a_gap_of_no_sample(page, api):
    verdict = page.locator(".verdict")
    for place, words in {
        "incident=trend": ["Part of a trend", "extremes of"],
        "incident=silence": ["No sample is known for this moment. Part of a silence, which paged at"],
        "incident=bridged": ["No sample is known for this moment. Part of a silence"],
        "incident=peers": ["Part of an incident, found by the peers check"],
        f"host=a&at={START + 60 * 19_415}": ["no sample", "No sample is known for this moment."],
        f"host=a&at={START - 3600}": ["No sample is known"],
    }.items():
        page.goto(f"{api.url}/?{place}")
        for each in words:
            expect(verdict).to_contain_text(each)
        assert "No page" not in verdict.inner_text()
        assert ("no value" in page.locator(".readout").first.inner_text()) == ("No sample" in words[-1])


def test_on_a_phone_a_tap_finds_a_lone_spike_and_the_slider_still_works(browser, api):
    with browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto(f"{api.url}/?host=a")
        plot, verdict = page.locator(".u-over").first, page.locator(".verdict")
        width = plot.bounding_box()["width"]  # a day, so a sample has a fifth of a pixel
        plot.tap(position={"x": width * (1 - (LAST - SPIKE) / 1440) + 9, "y": 20})
        expect(verdict).to_contain_text("it scored 1.50")
        expect(verdict).to_contain_text("19:40:00 UTC")
        expect(page.locator(".zone")).to_be_visible()
        page.get_by_role("slider").press("End")
        expect(verdict).to_contain_text("Every metric was in its usual range")
