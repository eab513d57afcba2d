import pytest

from monitor.config import Config
from monitor.demo import show
from monitor.demo.simulation import KINDS, MONDAY
from monitor.engine.pipeline import Engine
from tests.engine.stories import pages


@pytest.mark.parametrize("hour", [3, 14])
def test_the_demo_shows_its_faults_a_bad_deploy_and_an_odd_host_and_pages_for_nothing_else(hour):
    fleet = show.fleet(MONDAY + 3600 * hour)
    events = Engine(Config()).push(fleet.samples(0, show.HISTORY + 50)).events
    paged = pages(events, -fleet.start, 2 * fleet.start)
    ended = {event.id for event in events if event.event == "resolved"}

    def cause(page):
        tick = (page.time.timestamp() - fleet.start) / fleet.interval
        for fault in fleet.faults:
            if fleet.hosts[fault.host] == page.host and 0 <= tick - fault.start < fault.length:
                return fault.kind
        return (
            page.group if tick > show.HISTORY else page.check if page.host == fleet.services[1].pods[-1].name else None
        )

    assert {cause(page) for page in paged} == {*KINDS, "checkout", "peers"}
    assert {cause(e) for e in paged if e.id not in ended} == {
        "leak",
        "runaway",
        "checkout",
        "peers",
    }
