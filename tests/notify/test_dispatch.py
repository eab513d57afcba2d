from collections import Counter
from contextlib import closing

import pytest

from monitor.config.notify import Notify
from monitor.notify.dispatch import Dispatch
from monitor.notify.ledger import Ledger
from monitor.notify.messages import FORMATS
from monitor.notify.sender import Sender
from tests.incidents import START, incident
from tests.support import wait_for


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("status", [500, 400])
def test_a_message_that_always_fails_blocks_and_loses_no_other(endpoint, monkeypatch, kind, status):
    monkeypatch.setattr("monitor.notify.dispatch.FIRST_RETRY", 0.01)
    monkeypatch.setattr("monitor.notify.dispatch.LAST_RETRY", 0.1)
    monkeypatch.setitem(FORMATS, kind, FORMATS[kind]._replace(pause=0))
    monkeypatch.setenv("HOOK", endpoint.url)
    config = Notify(receivers={"pager": {"type": kind, "secret_url": {"env": "HOOK"}}}, wait=0)
    ledger, counts, others = Ledger(config, {}, START), Counter(), [f"host-{letter}" for letter in "abcdef"]
    for host in ["poison", *others]:
        ledger.read(*incident(host, 0), START)
    ledger.decide(START)
    endpoint.poison = {"poison": status}

    senders = [Sender("pager", config.receivers["pager"])]
    with closing(Dispatch(ledger, senders, lambda _, outcome, n: counts.update({outcome: n}), "group")) as dispatch:
        [channel] = dispatch.channels
        wait_for(lambda: counts["delivered"] == len(others) and channel.pending == (status == 500), pause=0.01)
        assert [sum(host in str(body) for body in endpoint.bodies) for host in others] == [1] * len(others)
        assert counts["dropped"] == (status == 400)
        if status == 500:
            assert channel.problem == "it answered 500 Internal Server Error"
            endpoint.poison = {}
            wait_for(lambda: channel.problem is None, pause=0.01)
            assert "poison" in str(endpoint.bodies[-1])
