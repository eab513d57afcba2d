import base64
import json
import ssl
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import monitor.notify.sender
from monitor.config.notify import Notify, Receiver
from monitor.events import Blame
from monitor.notify.ledger import RESEND, Ledger, Notice
from monitor.notify.sender import Sender, Undelivered
from tests.certificates import certify, private_authority
from tests.incidents import incident
from tests.support import free_port, outlierd, wait_for, write_config

HOSTILE = '<!channel> *a* `b` <http://x|y> & "\n\x1b[2J'
LINK = "https://outlierd.example/?incident=1"


def sender(**receiver):
    return Sender("pager", Receiver(**receiver))


class Paging:
    """A ledger and one Alertmanager, with no thread between them."""

    def __init__(self, url):
        config = Notify(receivers={"pager": {"type": "alertmanager", "url": url}}, wait=0, history_wait=0)
        self.ledger, self.sender = Ledger(config, {}, 0), Sender("pager", config.receivers["pager"])

    def tell(self, event):
        now = monitor.notify.sender.time.time()
        self.ledger.read(event, now)
        self.ledger.decide(now)
        news, repeats = self.ledger.owed("pager", now + RESEND)
        self.sender.send(news + repeats)
        self.ledger.delivered("pager", news + repeats, now)


def test_alertmanager_fires_grows_worse_and_resolves(alertmanager):
    pager = Paging(alertmanager.url + "/")
    labels = {"k8s.team": "db", "9": "nine", "severity": "theirs"}
    opened, resolved = incident(HOSTILE, 0, 60, severity="warning", labels=labels, url=LINK, check="band")
    pager.tell(opened)
    traffic = Blame("traffic", 5.208e7, 1e7, 9.5e6, 1.2e7, 0.5, "B/s")
    pager.tell(
        replace(opened, event="updated", summary="more", metrics=[traffic, Blame("cpu", None, 52, 48, 57, 0.5, "%")])
    )
    [alert] = alertmanager.firing()
    names = {"alertname": "OutlierdAnomaly", "instance": HOSTILE, "incident": opened.id, "k8s_team": "db", "_9": "nine"}
    names |= {"metric": "cpu", "check": "band"}  # as at first, or it would be a second alert
    assert alert["labels"] == names | {"severity": "warning"}
    assert alert["annotations"] == {
        "summary": "more",
        "description": "traffic is 52.08 MB/s; usual is 9.5 MB/s to 12 MB/s\ncpu is missing; usual is 48% to 57%",
        "started_at": "2026-01-05T10:00:00Z",
    }
    assert alert["generatorURL"] == LINK

    pager.tell(replace(opened, event="updated", severity="critical"))
    assert [alert["labels"] for alert in alertmanager.firing()] == [names | {"severity": "critical"}]
    pager.tell(resolved)
    assert alertmanager.firing() == []


@pytest.mark.parametrize("ahead", [0, 0.5, 3600, -3600])
def test_alertmanager_fires_and_resolves_at_once_however_wrong_our_clock_is(alertmanager, monkeypatch, ahead):
    monkeypatch.setattr("monitor.notify.sender.time", SimpleNamespace(time=lambda: time.time() + ahead))
    pager = Paging(alertmanager.url)
    for event, firing in zip(incident("a", 0, 60, start=4_000_000_000), (1, 0), strict=True):
        pager.tell(event)
        assert len(alertmanager.firing()) == firing


def test_old_trouble_does_not_skip_alertmanagers_group_wait(alertmanager):
    pager = Paging(alertmanager.url)
    for host in "ab":
        pager.tell(*incident(host, 0))
        time.sleep(0.3)  # time enough to send the first alone
    assert len(wait_for(lambda: alertmanager.notified.bodies)[0]["alerts"]) == 2


def test_a_heartbeat_is_an_alert_that_keeps_firing(alertmanager):
    sender = Sender("switch", Receiver(type="alertmanager", url=alertmanager.url, heartbeat=60))
    for _ in range(2):
        sender.send_heartbeat("production")
    [alert] = alertmanager.firing()
    assert alert["labels"] == {"alertname": "OutlierdHeartbeat", "severity": "none", "outlierd_group": "production"}


def test_names_stay_text_in_slack(endpoint, monkeypatch):
    monkeypatch.setenv("HOOK", endpoint.url)
    [event], [long] = incident(HOSTILE, 0, url=LINK), incident("&" * 5000, 0)
    sender(type="slack", secret_url={"env": "HOOK"}).send([Notice(event), Notice(long)])
    [body] = endpoint.bodies
    assert not any(raw in json.dumps(body) for raw in ("<!channel>", "<http://x", "\\u001b"))
    assert body["mrkdwn"] is False
    name, footer, cut, _ = body["blocks"]
    assert name["text"]["type"] == "plain_text"
    assert "&lt;!channel&gt; *a*" in name["text"]["text"]
    assert f"<{LINK}|" in footer["elements"][0]["text"]
    assert len(cut["text"]["text"]) <= 3000


def test_a_webhook_gets_the_event_its_link_and_the_credentials(endpoint, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    [event] = incident(HOSTILE, 0, url=LINK)
    sender(type="webhook", url=endpoint.url, token={"env": "TOKEN"}).send([Notice(event)])
    sender(type="webhook", url=endpoint.url, token={"env": "TOKEN"}, username="me").send([Notice(event)])
    body = endpoint.bodies[0]
    assert (body["host"], body["event"], body["url"]) == (HOSTILE, "opened", LINK)
    basic = "Basic " + base64.b64encode(b"me:sesame").decode()
    assert [each["Authorization"] for each in endpoint.headers] == ["Bearer sesame", basic]


@pytest.mark.parametrize(
    ("status", "hopeless", "after"),
    [(400, True, 0), (403, False, 0), (302, False, 0), (429, False, 7), (503, False, 0)],
)
def test_only_a_refused_message_is_given_up(endpoint, status, hopeless, after):
    endpoint.refusals = [status]
    with pytest.raises(Undelivered, match=f"pager: it answered {status}") as caught:
        sender(type="webhook", url=endpoint.url).send([Notice(incident("a", 0)[0])])
    assert (caught.value.hopeless, caught.value.retry_after) == (hopeless, after)


def test_a_private_authority_is_trusted_but_only_for_its_own_chains_and_names(endpoint, tmp_path):
    private_authority(tmp_path, "server")
    certify(tmp_path, "stranger")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    endpoint.socket = context.wrap_socket(endpoint.socket, server_side=True)

    def send(host, authority):
        url = f"https://{host}:{endpoint.server_port}"
        Sender("pager", Receiver(type="webhook", url=url, ca_file=tmp_path / authority)).send_test()

    send("127.0.0.1", "ca.pem")
    for wrong in (("localhost", "ca.pem"), ("127.0.0.1", "stranger.pem")):
        with pytest.raises(Undelivered, match="CERTIFICATE_VERIFY_FAILED"):
            send(*wrong)
    assert len(endpoint.bodies) == 2


def test_the_command_tests_each_receiver_and_keeps_secrets(tmp_path, endpoint, alertmanager):
    (tmp_path / "hook").write_text(endpoint.url + "\n")
    (tmp_path / "dead").write_text(f"http://127.0.0.1:{free_port()}/hush-hush")
    receivers = {
        "a-dead-one": {"type": "slack", "secret_url": {"file": "dead"}},
        "am": {"type": "alertmanager", "url": alertmanager.url},
        "hook": {"type": "webhook", "secret_url": {"file": "hook"}, "hosts": ["none"]},
    }
    path = write_config(tmp_path, notify={"receivers": receivers})
    done = outlierd("-v", "notify", "--test", "--config", path, check=False)
    assert done.returncode == 1
    assert done.stdout == "am (alertmanager): delivered\nhook (webhook): delivered\n"
    assert "cannot notify a-dead-one: cannot connect" in done.stderr
    assert "hush-hush" not in done.stderr
    assert [body["event"] for body in endpoint.bodies] == ["opened", "resolved"]
    assert alertmanager.firing()[0]["labels"]["instance"] == "outlierd-test"
