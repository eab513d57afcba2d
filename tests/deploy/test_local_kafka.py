"""tests/daemon/test_guarded_broker.py restarts a broker."""

import os
import re
import socket
import subprocess
import sys

import pytest

from tests.support import ROOT, free_port, need


def local_kafka(*arguments, **options):
    command = [sys.executable, ROOT / "deploy/local-kafka", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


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


def test_the_controllers_port_is_reserved_before_the_broker_starts(tmp_path):
    """In a `java` that only looks, nobody else can bind the port, and a server like the broker can."""
    (java := tmp_path / "java").write_text(f"""#!{sys.executable}
import re, socket, sys
if "kafka.Kafka" in sys.argv:
    address = "127.0.0.1", int(re.search(r"CONTROLLER://127.0.0.1:(\\d+)", open(sys.argv[-1]).read())[1])
    socket.create_server(address).close()
    socket.socket().bind(address)
print("25")
""")
    java.chmod(0o755)
    need("mvn")
    assert local_kafka("--fetch").returncode == 0
    done = local_kafka(
        "--dir",
        tmp_path,
        "--port",
        str(free_port()),
        env=os.environ | {"JAVA_HOME": str(tmp_path), "PATH": str(tmp_path)},
    )
    assert "socket.socket().bind(address)" in done.stderr
    assert "Address already in use" in done.stderr


def test_a_busy_port_is_named(tmp_path):
    need("java"), need("mvn")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        done = local_kafka("--dir", tmp_path, "--port", port)
    assert done.returncode == 1
    assert f"cannot listen on port {port}" in done.stderr
