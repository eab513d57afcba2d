import pydantic
import pytest

from monitor.config.http import Http
from monitor.web.status import Health, StatusCache
from tests.web.support import served

FREEZE = {"command": "freeze", "hosts": "*"}
GUARDED = ["/", "/static/live.js", "/metrics", "/api/fleet", "/api/incidents", "/api/worker/fleet"]


@pytest.fixture(scope="module")
def api():
    with served(StatusCache(), public_url="https://monitor.example/outlierd/") as client:
        yield client


@pytest.mark.parametrize("listen", ["0.0.0.0:9464", "[::]:9464", "10.1.2.3:80", "monitor.example:80"])
def test_listening_beyond_loopback_needs_a_token(listen):
    with pytest.raises(pydantic.ValidationError, match=r"set http\.token"):
        Http(listen=listen)
    assert Http(listen=listen, token={"env": "TOKEN"}).listen == listen


@pytest.mark.parametrize("fields", [{"listen": "9464"}, {"listen": "localhost:99999"}, {"public_url": "example.com"}])
def test_a_malformed_address_is_refused(fields):
    with pytest.raises(pydantic.ValidationError, match="such as"):
        Http(**fields)


def test_an_incidents_link_is_under_the_public_address():
    assert Http().link("ab12") == "http://127.0.0.1:9464/?incident=ab12"
    assert Http(listen="[::1]:80").link("ab12") == "http://[::1]:80/?incident=ab12"
    assert Http(public_url="https://ops.example/od/").link("ab12") == "https://ops.example/od/?incident=ab12"
    assert Http(listen="127.0.0.1:0").link("ab12") is None


def test_a_token_guards_everything_but_the_probes(monkeypatch):
    monkeypatch.setenv("TOKEN", "s3:cret")
    cache = StatusCache()
    cache.health = Health("cannot reach kafka.internal")
    with served(cache, token={"env": "TOKEN"}) as api:
        for path in GUARDED:
            assert api.get(path).status_code == 401
            assert api.get(path, headers={"Authorization": "Bearer s3"}).status_code == 401
            assert api.get(path, headers={"Authorization": "Bearer s3:cret", "Host": "any.example"}).status_code == 200
            assert api.get(path, auth=("anyone", "s3:cret")).status_code == 200
        assert api.get("/", headers={"Authorization": "Basic a"}).status_code == 400
        assert api.post("/api/commands", json=FREEZE).status_code == 401
        # A browser sends a password that it knows along with another site's request.
        elsewhere = {"Origin": "http://evil.example"}
        assert api.post("/api/commands", json=FREEZE, auth=("", "s3:cret"), headers=elsewhere).status_code == 403
        assert not api.commands
        assert api.get("/healthz").status_code == 200
        assert (api.get("/readyz").status_code, api.get("/readyz").text) == (503, "not ready\n")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example:9464"},
        {"Host": "127.0.0.1.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_can_neither_read_nor_command(api, headers):
    for answer in (api.get("/api/fleet", headers=headers), api.post("/api/commands", json=FREEZE, headers=headers)):
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers
    assert not api.commands


def test_a_form_cannot_send_a_command(api):
    answer = api.post(
        "/api/commands", content=b'{"command":"freeze","hosts":"*"}', headers={"Content-Type": "text/plain"}
    )
    assert (answer.status_code, api.commands) == (415, [])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:8000", "Origin": "http://localhost:8000"},  # an SSH tunnel
        {"Host": "[::1]:9464"},
        {"Host": "monitor.example", "Origin": "https://monitor.example"},
        {"Origin": "https://monitor.example", "Sec-Fetch-Site": "same-origin"},  # a proxy that sets its own Host
    ],
)
def test_the_operators_own_ways_in_are_open(api, headers):
    assert api.get("/api/fleet", headers=headers).status_code == 200


def test_a_link_from_a_pager_opens_the_page_but_no_frame_does(api):
    answer = api.get("/?incident=ab12", headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
