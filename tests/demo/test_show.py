import pytest

from monitor.config import Config
from monitor.demo import show
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine


@pytest.mark.parametrize("hour", [3, 14])
def test_the_demo_opens_on_a_leak_and_a_runaway_and_pages_for_nothing_but_its_faults(hour):
    fleet = show.fleet(MONDAY + 3600 * hour)
    events = Engine(Config()).push(fleet.samples(0, show.HISTORY + 10)).events
    ended = {event.id for event in events if event.event == "resolved"}
    pages = [event for event in events if event.event == "opened"]

    def cause(page):
        tick = (page.time.timestamp() - fleet.start) / fleet.interval
        for fault in fleet.faults:
            if fleet.hosts[fault.host] == page.host and 0 <= tick - fault.start < fault.length:
                return fault.kind
        return None

    assert {cause(page) for page in pages} == {"runaway", "drop", "surge", "silence", "leak"}
    assert {cause(page) for page in pages if page.id not in ended} == {"leak", "runaway"}
