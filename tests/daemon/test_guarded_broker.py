"""A broker of these tests' own, with TLS, SCRAM and ACLs, which they may also stop."""

import signal
import subprocess
import threading
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from monitor.config.kafka import Kafka
from monitor.daemon.worker import Worker
from monitor.kafka import Cluster, Denied, KafkaError
from monitor.web.status import StatusCache
from tests.daemon.rig import Rig, address, by_host, lines, status
from tests.support import Broker, free_port, need

PASSWORD = "correct-horse"


def certify(folder, name, *options):
    """NAME.pem and NAME.key, signed by themselves unless `options` name an authority."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    command = [need("openssl"), "req", "-x509", "-subj", f"/CN={name}", "-out", f"{name}.pem", *key, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certify(folder, "ca", "-addext", "keyUsage=keyCertSign")
    certify(folder, "stranger")
    certify(folder, "client", *signed)
    certify(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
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
        "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": login,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # the tests themselves, on the plain listener
    }
    ports = {"SSL": free_port(), "SASL_SSL": free_port()}
    listeners = [f"--listener={name}:{port}" for name, port in ports.items()]
    with Broker(folder, properties, [*listeners, f"--scram=outlierd:{PASSWORD}"]) as broker:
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
            ACL(f"User:{user}", "*", ACLOperation[each.upper()], ACLPermissionType.ALLOW, pattern)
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
