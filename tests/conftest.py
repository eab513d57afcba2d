import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Broker, answers, need, wait_for

# Tests run side by side, and their child processes inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The daemon's pauses, as they are for workers in a test's own process. Commands keep the real ones.
PAUSES = {
    "daemon.feed.QUIET": 0.3,
    "daemon.stages.fleet.COMMIT_EVERY": 0.1,
    "daemon.stages.fleet.IDLE_POLL": 0.2,
    "daemon.stages.notifier.TICK": 0.2,
    "daemon.stages.router.COMMIT_EVERY": 0.1,
    "daemon.stages.router.FRESH": 0.15,
    "daemon.stages.router.IDLE_POLL": 0.2,
    "daemon.stages.scorer.COMMIT_EVERY": 0.1,
    "daemon.stages.scorer.IDLE_POLL": 0.2,
    "daemon.stages.status.IDLE_POLL": 0.2,
    "daemon.stages.status.REFRESH_EVERY": 1.0,
    "kafka.base.FETCH_WAIT": 0.5,
    "notify.dispatch.FIRST_RETRY": 0.2,
}
SERVERS = {"broker", "guarded", "browser"}  # fixtures
SHARED_BROKER = pytest.StashKey[Broker]()


def pytest_configure(config):
    config.option.reportchars += "s"  # a skip's reason says what to install


def pytest_configure_node(node):
    """xdist's processes share a broker, which starts while they collect."""
    config = node.config
    if SHARED_BROKER not in config.stash:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        shared = config.stash[SHARED_BROKER] = Broker(folder.name)
        shared.launch()
        config.add_cleanup(lambda: shared.stop(signal.SIGKILL))
    shared = config.stash[SHARED_BROKER]
    node.workerinput["broker"] = shared.port, str(shared.process.log_path)


def pytest_collection_modifyitems(items):
    """Files that use servers are slow, and go first, so that no process is left with one at the end."""
    slow = {item.path for item in items if SERVERS & set(item.fixturenames)}
    items.sort(key=lambda item: item.path not in slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI", "").lower() in ("true", "1") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """Keeps the default state_dir out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _short_pauses(request, monkeypatch):
    if SERVERS & set(request.fixturenames):
        for name, seconds in PAUSES.items():
            monkeypatch.setattr(f"monitor.{name}", seconds)


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """The address of a real Kafka. Tests share it, so they use `unique` names."""
    if hasattr(request.config, "workerinput"):
        need("java"), need("mvn")
        port, log = request.config.workerinput["broker"]
        wait_for(lambda: answers(port), Path(log).read_text, timeout=220)
        yield f"127.0.0.1:{port}"
    else:
        with Broker(tmp_path_factory.mktemp("kafka")) as running:
            yield running.address
