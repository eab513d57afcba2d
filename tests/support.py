"""Real parts for tests and benchmarks: a Kafka broker, the installed command, and patience."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
import yaml
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.forks import Fork

ROOT = Path(__file__).parent.parent
OUTLIERD = str(Path(sys.executable).with_name("outlierd"))
PACKAGES = {
    "java": "Java 25",
    "javac": "the JDK of Java 25",
    "mvn": "Maven 3.10",
    "qemu-system-x86_64": "qemu-system-x86",
    "promtool": "prometheus",
    "systemd-analyze": "systemd",
}
_reserved = []  # sockets


def need(program):
    """The program's path. Without it the test is skipped, which in CI is a failure."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return path or pytest.skip(f"{program} is missing: install {PACKAGES.get(program, program)}")


def wait_for(condition, what=None, timeout=120, pause=0.1):
    """The first true value of `condition()`. `what` describes it; a function is called only on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what() if callable(what) else what or condition}")
        time.sleep(pause)
    return value


def free_port():
    """It stays reserved: nothing listens on it, and only a server that asks for it by number can."""
    _reserved.append(held := socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("", 0))
    return held.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def unique(prefix="test"):
    """A topic or group name that no other test on the shared broker has."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def write_config(folder, **sections):
    path = Path(folder) / "config.yaml"
    path.write_text(yaml.safe_dump(sections))
    return path


def _forked():
    """Benchmarks measure the installed command, and tests run a fork that starts at once."""
    return "PYTEST_CURRENT_TEST" in os.environ


def outlierd(*arguments, check=True, input="", env=None, cwd=None, text=True):
    """Run a command to its end, with the options and the result of subprocess.run."""
    command, data = [OUTLIERD, *map(str, arguments)], input.encode() if isinstance(input, str) else input
    if _forked():
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "out"), Path(folder, "errors")
            fork = Fork(command, *paths, env, cwd, data)
            try:
                done = subprocess.CompletedProcess(command, fork.wait(), *(path.read_bytes() for path in paths))
            finally:
                fork.kill()
    else:
        done = subprocess.run(command, capture_output=True, input=data, env=env, cwd=cwd)
    if text:
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in str(done.stderr), done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


class Process:
    """A background program that logs to `log`, with its output in `log`.out. `with` stops it. Else it is a Popen."""

    def __init__(self, *command, log, env=None, cwd=None, **options):
        self.log_path, self.output_path = Path(log), Path(f"{log}.out")
        command, env = list(map(str, command)), os.environ | (env or {})
        with self.log_path.open("ab") as errors, self.output_path.open("ab") as output:
            if command[0] == OUTLIERD and _forked() and not options:
                self._child = Fork(command, self.output_path, self.log_path, env, cwd)
            else:
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
                self._child = subprocess.Popen(command, env=env, cwd=cwd, **streams | options)

    def __getattr__(self, name):
        return getattr(self._child, name)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def output(self):
        return self.output_path.read_text(errors="replace")

    def wait_for(self, condition, timeout=120):
        """As `wait_for`, but it fails at once, with the log, if the program ends."""

        def check():
            ended, value = self.poll() is not None, condition()
            assert value or not ended, f"{self.args} ended with {self.returncode}:\n{self.log[-5000:]}"
            return value

        return wait_for(check, lambda: f"{condition}; {self.args} logged:\n{self.log[-5000:]}", timeout)

    def stop(self, sig=signal.SIGTERM):
        """Returns the exit status."""
        self.send_signal(sig)
        self.send_signal(signal.SIGCONT)
        try:
            return self.wait(60)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Broker:
    """deploy/local-kafka. `properties` are the broker's; `arguments` are the script's, such as --listener."""

    def __init__(self, folder, properties=None, arguments=()):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.address = f"127.0.0.1:{self.port}"
        self.arguments = [*arguments, *(f"--set={key}={value}" for key, value in (properties or {}).items())]

    def launch(self):
        """Without waiting for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, ROOT / "deploy/local-kafka", "--port", self.port, "--dir", self.folder]
        self.process = Process(*command, *self.arguments, log=self.folder / "broker.log")

    def start(self):
        need("java"), need("mvn")
        self.launch()
        try:
            self.process.wait_for(lambda: answers(self.port), timeout=220)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def stop(self, sig=signal.SIGTERM):
        self.process.stop(sig)

    def restart(self, sig=signal.SIGTERM):
        self.stop(sig)
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


def answers(port):
    """Whether a broker does."""
    if listening(port):
        with contextlib.suppress(KafkaError), contextlib.closing(_admin(f"127.0.0.1:{port}")):
            return True
    return False


def _admin(broker):
    return KafkaAdminClient(bootstrap_servers=broker)


def create_topic(broker, name=None, partitions=1, **configs):
    """Returns its name once every partition has a leader. In `configs`, write cleanup_policy for cleanup.policy."""
    name = name or unique()
    configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
    with contextlib.closing(_admin(broker)) as admin:
        topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        admin.create_topics({name: topic}, wait_for_metadata=True)
    return name


def produce(broker, topic, values, key=None, partition=None):
    with contextlib.closing(KafkaProducer(bootstrap_servers=broker, linger_ms=20)) as producer:
        for sent in [producer.send(topic, value, key, partition=partition) for value in values]:
            sent.get(120)


def consume(broker, topic):
    """Every committed record that the topic holds now, or none if there is no such topic."""
    options = {"isolation_level": "read_committed", "allow_auto_create_topics": False, "fetch_max_wait_ms": 50}
    with contextlib.closing(KafkaConsumer(bootstrap_servers=broker, **options)) as consumer:
        if topic not in consumer.topics():
            return []
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends, records = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            for batch in consumer.poll(200).values():
                records += batch
        return records
