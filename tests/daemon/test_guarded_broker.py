"""A broker of these tests' own, with TLS, SCRAM, OAuth, ACLs and a topic policy, which they may also stop.

A broker takes long to start, so all tests that need to stop one, or a second cluster, are here.
"""

import base64
import json
import runpy
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl

import psutil
import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from monitor.config.kafka import Kafka
from monitor.daemon.export import export, restore
from monitor.daemon.worker import Worker
from monitor.errors import UserError
from monitor.kafka import Cluster, CommittedOffset, Denied, KafkaError, tokens
from monitor.kafka.audit import audit
from monitor.kafka.compacted import read_range
from monitor.kafka.topics import KafkaNames
from monitor.web.status import StatusCache
from tests.certificates import certify, private_authority
from tests.daemon.rig import Rig, address, by_host, lines, status
from tests.support import (
    OUTLIERD,
    ROOT,
    Broker,
    Process,
    consume,
    create_topic,
    free_port,
    need,
    produce,
    unique,
    wait_for,
    write_config,
)

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder, plugins = tmp_path_factory.mktemp("guarded") / "a földer", tmp_path_factory.mktemp("plugins")
    folder.mkdir()
    private_authority(folder, "client", "broker")
    certify(folder, "stranger")
    need("mvn")
    jars = runpy.run_path(ROOT / "deploy/local-kafka")["fetch_jars"]()
    sources = Path(__file__).with_name("plugins").glob("*.java")
    subprocess.run([need("javac"), "-proc:none", "-cp", f"{jars}/*", "-d", plugins, *sources], check=True)
    (folder / "store.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    (folder / "password").write_text(PASSWORD)
    (folder / "wrong").write_text("battery-staple")
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "store.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.pem",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
        "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class": "TokenValidator",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # or sooner, as the token ends
        "create.topic.policy.class.name": "ManagedPolicy",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": login,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # the tests themselves, on the plain listener
    }
    ports = {"SSL": free_port(), "SASL_SSL": free_port()}
    listeners = [f"--listener={name}:{port}" for name, port in ports.items()]
    with Broker(folder, properties, [*listeners, f"--scram=outlierd:{PASSWORD}", f"--classpath={plugins}"]) as broker:
        broker.ports = ports
        yield broker


def with_scram(broker, mechanism="SCRAM-SHA-512", ca="ca.pem", password="password", host="127.0.0.1"):
    return {
        "brokers": [f"{host}:{broker.ports['SASL_SSL']}"],
        "tls": {"ca": str(broker.folder / ca)},
        "sasl": {"mechanism": mechanism, "username": "outlierd", "password": {"file": str(broker.folder / password)}},
    }


def with_certificate(broker):
    files = {"ca": "ca.pem", "certificate": "client.pem", "key": "client.key"}
    tls = {key: str(broker.folder / name) for key, name in files.items()}
    return {"brokers": [f"127.0.0.1:{broker.ports['SSL']}"], "tls": tls}


def grant(broker, user, acls):
    """Exactly what `outlierd check` prints."""
    granted = []
    for resource, name, prefixed, operations in acls:
        kind = ACLResourcePatternType.PREFIXED if prefixed else ACLResourcePatternType.LITERAL
        pattern = ResourcePattern(ResourceType[resource.upper().replace("-", "_")], name, kind)
        granted += [
            ACL(
                f"User:{user}",
                "*",
                ACLOperation[each.upper().replace("CONFIGS", "_CONFIGS")],
                ACLPermissionType.ALLOW,
                pattern,
            )
            for each in operations
        ]
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        assert not admin.create_acls(granted)["failed"]


@pytest.mark.parametrize(
    ("client", "way_in", "delivery"),
    [
        ("kafka-python", "SCRAM-SHA-512", "exactly-once"),
        ("kafka-python", "certificate", "at-least-once"),
        ("confluent", "SCRAM-SHA-256", "at-least-once"),
        ("confluent", "certificate", "exactly-once"),
    ],
)
def test_it_works_over_tls_with_only_the_listed_acls(guarded, fleet, tmp_path, caplog, client, way_in, delivery):
    caplog.set_level("DEBUG", "monitor")
    user, login = ("CN=client", with_certificate(guarded))
    if way_in != "certificate":
        user, login = "outlierd", with_scram(guarded, way_in)
    with Rig(guarded.address, tmp_path, kafka=login | {"client": client, "delivery": delivery, "partitions": 1}) as rig:
        grant(guarded, user, rig.names.acls())
        rig.publish(lines(fleet.samples(0, 450)))
        with rig.running():
            assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 450))) != {}
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"password": "wrong"}, "check kafka.sasl's username, password"),
        ({"ca": "stranger.pem"}, "CERTIFICATE_VERIFY_FAILED"),
        ({"host": "localhost"}, "Hostname mismatch"),
    ],
)
def test_a_wrong_password_authority_or_name_is_refused_with_its_cause(guarded, fault, cause):
    with pytest.raises(KafkaError if "password" in fault else Denied, match=cause):
        Cluster(Kafka.model_validate(with_scram(guarded, **fault)), timeout=2)


def test_without_leave_to_use_transactions_it_stops_and_names_the_way_out(guarded, tmp_path):
    with Rig(guarded.address, tmp_path, kafka=with_scram(guarded) | {"partitions": 1}) as rig:
        grant(guarded, "outlierd", rig.names.acls("at-least-once"))
        with pytest.raises(Denied, match="at-least-once"):
            Worker(rig.config, StatusCache()).run(threading.Event().wait)


class TokenServer(BaseHTTPRequestHandler):
    """Grants unsigned tokens that last for a few seconds."""

    LIFE = 4

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"robot:{PASSWORD}".encode()).decode()
        self.send_response(200 if known and form["grant_type"] == "client_credentials" else 401)
        self.end_headers()
        claims = {"sub": "robot", "scope": form["scope"], "iat": time.time() - 1, "exp": time.time() + self.LIFE}
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims)]
        self.server.grants.append(token := b".".join([*parts, b""]).decode())
        self.wfile.write(json.dumps({"access_token": token, "expires_in": self.LIFE}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def token_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenServer) as server:
        server.grants = []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def with_oauth(broker, server, password="password"):
    login, url = with_scram(broker, "OAUTHBEARER", password=password), f"http://127.0.0.1:{server.server_port}/token"
    login["sasl"] |= {
        "username": "robot",
        "token_url": url,
        "scope": "kafka",
        "extensions": {"logicalCluster": "lkc-1"},
    }
    return login


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_it_logs_in_with_oauth_and_outlasts_its_tokens(guarded, token_server, fleet, tmp_path, caplog, client):
    caplog.set_level("DEBUG", "monitor")
    login = with_oauth(guarded, token_server)
    with Rig(guarded.address, tmp_path, kafka=login | {"client": client, "partitions": 1}) as rig:
        grant(guarded, "robot", rig.names.acls())
        with rig.running() as cache:
            wait_for(lambda: not cache.health.problem)
            time.sleep(TokenServer.LIFE)  # idle, while every token so far runs out
            rig.publish(lines(fleet.samples(0, 450)))
            assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 450))) != {}
    assert len(token_server.grants) > 1
    assert not any(secret in caplog.text for secret in (PASSWORD, *token_server.grants))


def test_a_token_comes_even_while_another_thread_is_stuck_in_getting_one(guarded, token_server, monkeypatch):
    monkeypatch.setattr(tokens, "TIMEOUT", 1.0)
    with tokens._lock:
        assert tokens.token(Kafka.model_validate(with_oauth(guarded, token_server)).sasl).value in token_server.grants


def test_a_wrong_client_secret_is_refused_with_its_cause(guarded, token_server):
    with pytest.raises(Denied, match="token_url: it answered 401"):
        Cluster(Kafka.model_validate(with_oauth(guarded, token_server, "wrong")))


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_it_logs_in_with_a_token_from_the_signer_for_msk(guarded, tmp_path, monkeypatch, client):
    """Signing is local. These settings also keep AWS's library from looking anywhere else for credentials."""
    keys = {"ACCESS_KEY_ID": "FAKE", "SECRET_ACCESS_KEY": "fake", "EC2_METADATA_DISABLED": "true"}
    for name, value in (keys | dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], tmp_path / "none")).items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    topic = create_topic(guarded.address)
    grant(guarded, "iam", [("topic", topic, False, ["Read", "Write"])])
    login = with_scram(guarded) | {"sasl": {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}, "client": client}
    with Cluster(Kafka.model_validate(login)) as cluster:
        producer = cluster.producer()
        producer.send(topic, b"signed")
        producer.flush()
    assert [record.value for record in consume(guarded.address, topic)] == [b"signed"]


@pytest.mark.parametrize(("service", "segment"), [("confluent", 50 << 20), ("serverless", 1 << 30)])
def test_it_makes_its_topics_within_a_managed_services_policy(guarded, service, segment):
    names = KafkaNames(Kafka(brokers=[guarded.address], group=unique(service), alerts_topic=unique(service)))
    with Cluster(names.config) as cluster:
        assert names.prepare(cluster) == 6
        settings = cluster.settings(names.state)
        assert (settings["cleanup.policy"], int(settings["segment.bytes"])) == ("compact", segment)
        assert [flaw for flaw in audit(cluster) if flaw.level == "error"] == []


def test_a_policy_that_forbids_compaction_is_not_worked_around(guarded):
    names = KafkaNames(Kafka(brokers=[guarded.address], group=unique("uncompacted"), alerts_topic=unique()))
    with Cluster(names.config) as cluster, pytest.raises(Denied, match=r"cleanup\.policy=compact is not allowed"):
        names.prepare(cluster)


@pytest.mark.parametrize("hung", ["broker", "library"])
def test_confluents_transaction_ends_by_its_deadline_and_is_never_committed(guarded, hung):
    config, topic = (
        Kafka(brokers=[guarded.address], client="confluent", session_timeout=1),
        create_topic(guarded.address),
    )
    with Cluster(config) as cluster, ThreadPoolExecutor() as pool, ExitStack() as afterwards:
        member, producer = cluster.member(group := unique(), [topic]), cluster.producer(transactional=True)
        wait_for(lambda: member.poll(0.1) or member.settled, pause=0)
        producer.begin()
        producer.send(topic, b"never")
        producer.flush()
        if hung == "broker":
            guarded.process.send_signal(signal.SIGSTOP)
            afterwards.callback(guarded.process.send_signal, signal.SIGCONT)
        else:  # as it can after a broker's restart
            afterwards.callback((released := threading.Event()).set)
            producer._client = mock.Mock(wraps=producer._client, send_offsets_to_transaction=lambda *_: released.wait())
        with pytest.raises(KafkaError):
            pool.submit(producer.commit, {(topic, 0): CommittedOffset(0)}, member).result(60)
    with Cluster(config) as cluster:
        assert [value for batch in read_range(config, (topic, 0)) for value in batch.values] == []
        assert cluster.committed_offsets(group) == {}


def test_a_running_group_goes_on_in_another_cluster_as_if_nothing_had_happened(rig, fleet, tmp_path, guarded):
    path = tmp_path / "group.zip"
    rig.publish(lines(fleet.samples(0, 450)))
    with rig.running():
        before = rig.drain()
        assert export(rig.config.kafka, path).open_incidents == 2
    with Rig(guarded.address, tmp_path / "new", inputs=1) as new:
        whole = path.read_bytes()
        for damaged in (whole[:-100], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:], b"hello"):
            path.write_bytes(damaged)
            with pytest.raises(UserError, match="is damaged, or was not written by"):
                restore(new.config.kafka, path)
        path.write_bytes(whole)
        restore(new.config.kafka, path)
        with pytest.raises(UserError, match="has records already"):
            restore(new.config.kafka, path)
        carried = new.alerts()
        new.publish(lines(fleet.samples(300, 700)))  # a mirrored input repeats what the old group has seen
        with new.running():
            after = new.drain()
    assert len({event.id for event in carried}) == 2
    assert by_host(before + after[len(carried) :]) == by_host(rig.replayed(fleet.samples(0, 700)))


def test_collect_keeps_what_it_measured_while_kafka_was_away(guarded, tmp_path):
    produce(guarded.address, topic := create_topic(guarded.address), [b"from before"])
    path = write_config(tmp_path, kafka={"brokers": [guarded.address], "metrics_topic": topic})
    command = [OUTLIERD, "collect", "--config", path, "--interval", "200ms", "--host", "me"]
    guarded.stop()
    with Process(*command, log=tmp_path / "log") as collector:
        try:
            collector.wait_for(lambda: "trying again" in collector.log)
        finally:
            away = time.time()
            guarded.start()
        collector.wait_for(lambda: "sending" in collector.log)
        assert collector.stop() == 0
    before, *records = consume(guarded.address, topic)
    samples = [json.loads(record.value) for record in records]
    assert before.value == b"from before"
    assert {record.key for record in records} == {b"me"}
    assert datetime.fromisoformat(samples[0]["timestamp"]).timestamp() < away
    assert all(0 <= each["cpu"] <= 100 and each["traffic"] >= 0 and each["host"] == "me" for each in samples)
    assert abs(samples[-1]["memory"] - psutil.virtual_memory().percent) < 25


def test_it_outlives_its_broker_and_stops_without_one(guarded, fleet, tmp_path):
    with Rig(guarded.address, tmp_path, kafka={"partitions": 2, "session_timeout": 3}) as rig:
        rig.publish(lines(fleet.samples(0, 450)))
        worker = rig.start()
        ready = f"{address(worker)}/readyz"
        rig.drain()

        guarded.stop(signal.SIGKILL)
        worker.wait_for(lambda: status(ready) == 503)
        guarded.start()
        rig.publish(lines(fleet.samples(450, 700)))
        assert by_host(rig.drain()) == by_host(rig.replayed(fleet.samples(0, 700)))
        worker.wait_for(lambda: status(ready) == 200)

        guarded.stop(signal.SIGKILL)
        worker.terminate()
        assert worker.wait(10) == 0
