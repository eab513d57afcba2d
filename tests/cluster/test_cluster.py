import io
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.neighbors import LocalOutlierFactor

from detectors import DenseAutoencoder
from detectors.table_lof import table_lof
from detectors.trained import Job
from monitor import cluster as clusters
from monitor.cluster import replay as split
from monitor.cluster.security import Security
from monitor.commands import Retire
from monitor.config import Config
from monitor.demo import Fault, Simulation
from monitor.engine.pipeline import Engine
from monitor.errors import UserError
from tests.learn.helpers import answer, frame, run, saved
from tests.support import wait_for

FAULTS = [Fault("runaway", host, 350 + 40 * host, 25) for host in range(6)] + [Fault("silence", 7, 400, 60)]
FLEET = Simulation(8, faults=FAULTS)


@pytest.fixture(scope="module")
def cluster():
    with clusters.connect(2) as running:
        yield running


def test_a_broken_pipe_ends_no_other_connection():
    security = Security.temporary()

    def connection():
        near, far = socket.socketpair()
        with ThreadPoolExecutor() as pool:
            server = pool.submit(
                security.get_listen_args("scheduler")["ssl_context"].wrap_socket, far, server_side=True
            )
            return security.get_connection_args("client")["ssl_context"].wrap_socket(near), server.result()

    (gone, broken), (client, sound) = connection(), connection()
    with gone, broken, client, sound:
        gone.close()
        with pytest.raises(BrokenPipeError):
            broken.send(b"anyone?")
        sound.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)


def kill_a_worker(cluster):
    """Its supervisor starts another."""
    wait_for(lambda: len(cluster.workers()) == 2)
    os.kill(cluster.client.run(os.getpid)[cluster.workers()[0]], signal.SIGKILL)


def with_a_kill(cluster, items, at):
    for count, item in enumerate(items):
        if count == at:
            kill_a_worker(cluster)
        yield item


def outcome(results):
    events, scores = [], []
    for samples, result in results:
        events += [replace(event, parent=None) for event in result.events if event.host]
        scores.append(np.full(len(samples), np.nan))
        for trace in result.traces:
            scores[-1][trace.row] = trace.score
    return sorted(events, key=lambda event: event.host), np.concatenate(scores).tobytes()


def test_replay_equals_one_process_from_saved_state_and_through_a_lost_worker(cluster, monkeypatch, caplog):
    monkeypatch.setattr(split, "TASK_NUMBERS", 500)
    batches, whole, engine = list(FLEET.batches(700, rows=200)), Engine(Config()), Engine(Config())
    batches.insert(18, Retire(hosts="db-*"))
    expected = outcome(split.replay(whole, Config(), batches, None, bands=False, state=True))

    results = [(samples, engine.push(samples)) for samples in batches[:3]]
    spread = with_a_kill(cluster, batches[3:-5], at=14)
    results += split.replay(engine, Config(), spread, cluster, bands=False, state=True)
    results += [(samples, engine.push(samples)) for samples in batches[-5:]]

    assert outcome(results) == expected
    assert {event.kind for event in expected[0]} >= {"anomaly", "silence"}
    assert "retired" in [event.reason for event in expected[0]]
    assert "was lost" in caplog.text


def test_lof_and_training_equal_one_process_through_a_lost_worker(cluster):
    table = np.random.default_rng(0).normal(size=(4000, 4))
    calls = []

    def unlucky(function, items):
        calls.append(function)
        return cluster.map(function, with_a_kill(cluster, items, at=6) if len(calls) == 2 else items)

    assert (table_lof(table, 10, 250, unlucky) == table_lof(table, 10, 250)).all()

    here, there = DenseAutoencoder(steps=40), DenseAutoencoder(steps=40)
    here.fit(table, job=Job(shards=2))
    there.fit(table, job=Job(lambda share, loss: share == 0.5 and kill_a_worker(cluster), 2, cluster.map))
    assert (here.score_many(table) == there.score_many(table)).all()


def test_a_workers_error_reaches_the_user(cluster):
    config = Config.model_validate({"detectors": {"plugins": {"mine": {"use": "nowhere.Detector"}}}})
    with pytest.raises(UserError, match="No module named 'nowhere'"):
        list(split.replay(Engine(Config()), config, FLEET.batches(10), cluster, bands=False, state=False))


def test_the_local_cluster_lets_no_one_else_in(cluster):
    import dask

    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        for scheme in "tcp", "tls":
            address = cluster.client.scheduler.address.replace("tls", scheme)
            with pytest.raises(UserError, match="cannot reach"), clusters.connect(scheduler=address):
                pass


@pytest.fixture(scope="module")
def scheduler():
    """A cluster of the user's own. Its workers are threads, which start quickly."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None) as own:
        yield own.scheduler_address


def test_the_lof_command_gives_scikit_learns_factors_on_a_schedulers_workers(scheduler, tmp_path):
    table = np.random.default_rng(0).lognormal(size=(1500, 3))
    np.savetxt(path := tmp_path / "table.csv", table, delimiter=",", header="a,b,c", comments="")
    lof = partial(run, "lof", path, "--scale=minmax", "--block=200")
    output = lof("--scheduler", scheduler)
    expected = -LocalOutlierFactor().fit(table / np.ptp(table, axis=0)).negative_outlier_factor_
    np.testing.assert_allclose(np.loadtxt(io.StringIO(output), delimiter=",", skiprows=1)[:, 1], expected, rtol=1e-6)
    assert lof() == output


def test_replay_evaluate_and_fit_take_a_scheduler(scheduler, tmp_path):
    path, model = saved(frame(FLEET, 700), tmp_path / "fleet.csv"), tmp_path / "model"
    for command in ("replay", path, "--scores=-"), ("replay", path, "--alerts=-"), ("evaluate", path):
        assert run(*command, "--scheduler", scheduler) == run(*command) != ""
    run("fit", path, "--method=svm", "-o", model, "--scheduler", scheduler)
    assert answer("evaluate", path, "--model", model)["results"][0]["measures"]["recall"] > 0.9
