"""Made-up traces and statuses, a served board, and a browser."""

from contextlib import contextmanager

import httpx
import numpy as np
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from monitor.config import Config
from monitor.engine.groups.status import GroupStatus
from monitor.engine.results import HostStatus, Trace, Verdict
from monitor.web.server import serve
from monitor.web.status import url_of
from tests.incidents import START
from tests.support import need

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.example 127.0.0.1",  # other sites' names, for the tests of the guard
]
HOSTILE = "<img src=x onerror=window.hacked=1></script>\"'&#/?[a]* é"


def trace(hosts, ticks, values=None, metrics=("cpu", "memory", "traffic"), verdict=None):
    """Each host at each tick, a minute apart. `values` are rows by metrics, and the first is also the score."""
    host, time = np.tile(np.arange(len(hosts)), len(ticks)), np.repeat(START + 60.0 * np.asarray(ticks), len(hosts))
    values = np.full((len(host), len(metrics)), 0.5) if values is None else np.asarray(values, float)
    verdict = np.full(len(host), Verdict.NORMAL if verdict is None else verdict, np.int8)
    score, rows = values[:, 0], np.arange(len(host))
    parts = np.stack([score, score / 2], axis=1)
    usual = np.full_like(values, 0.5)
    return Trace(
        hosts,
        metrics,
        ("lof", "autoencoder"),
        1.0,
        rows,
        host,
        time,
        verdict,
        score,
        np.full(len(host), np.inf),
        parts,
        values,
        usual,
        usual - 0.4,
        usual + 0.4,
    )


def status(name, score=0.1, state="normal", **fields):
    return HostStatus(name, state, 1.0, score, START, False, {})._replace(**fields)


def group(name, members):
    """Its last member is the odd one out."""
    values, band = np.array([[40.0]] * (len(members) - 1) + [[72.0]]), np.array([[40.0], [25.0], [55.0]])
    return GroupStatus(name, f"they have role={name}", True, True, {}, members, ["cpu"], values, *band)


@contextmanager
def served(cache, submit=None, timezone="UTC", **http):
    """A client of the board's server. Its `commands` are those that were submitted."""
    config, commands = Config(timezone=timezone, http={"listen": "127.0.0.1:0"} | http), []
    with serve(config, cache, submit or commands.append) as worker, client(worker) as api:
        api.commands, api.worker = commands, worker
        yield api


def plain(command):
    """Without what the API adds."""
    return replace(command, id="", given_at=0.0, **{"stretches": ()} if hasattr(command, "stretches") else {})


def client(worker):
    api = httpx.Client(base_url=url_of(worker), trust_env=False, timeout=60, verify=False)  # no certificates to load
    api.url = url_of(worker)
    return api


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=FLAGS)
