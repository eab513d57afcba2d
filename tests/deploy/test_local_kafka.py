import re
import socket
import subprocess
import sys

import pytest

from tests.support import ROOT, Broker, consume, create_topic, need, produce


def local_kafka(*arguments, **options):
    command = [sys.executable, ROOT / "deploy/local-kafka", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_records_survive_a_restart(tmp_path):
    with Broker(tmp_path / "a földer", {"message.max.bytes": 2_000_000}) as broker:
        topic = create_topic(broker.address, partitions=2)
        produce(broker.address, topic, [b"one", b"two"], key=b"k")
        broker.restart()
        assert [record.value for record in consume(broker.address, topic)] == [b"one", b"two"]
        assert consume(broker.address, "absent") == []


@pytest.mark.parametrize(
    ("versions", "complaint"),
    [
        ({}, "needs Java 25 or later, .* none was found"),
        ({"java": "openjdk 17.0.2 2022-01-18"}, "needs Java 25 or later, .*/java is 17.0.2"),
        ({"java": "openjdk 25 2025-09-16", "mvn": "Apache Maven 3.9.9"}, "needs Maven 3.10 or later, .*/mvn is 3.9.9"),
    ],
)
def test_a_missing_or_old_tool_is_named(tmp_path, versions, complaint):
    for name, version in versions.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}")
        (tmp_path / name).chmod(0o755)
    done = local_kafka("--dir", tmp_path, env={"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)})
    assert done.returncode == 1
    assert re.search(complaint, done.stderr)


def test_a_busy_port_is_named(tmp_path):
    need("java"), need("mvn")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        done = local_kafka("--dir", tmp_path, "--port", port)
    assert done.returncode == 1
    assert f"cannot listen on port {port}" in done.stderr
