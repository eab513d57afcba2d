"""Real parts for tests and benchmarks: a Kafka broker, the installed command, and patience."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
import yaml
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

ROOT = Path(__file__).parent.parent
OUTLIERD = str(Path(sys.executable).with_name("outlierd"))
PACKAGES = {
    "java": "Java 25",
    "javac": "the JDK of Java 25",
    "mvn": "Maven 3.10",
    "promtool": "prometheus",
    "systemd-analyze": "systemd",
}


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
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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


def outlierd(*arguments, check=True, **options):
    """Run the installed command to its end. `options` go to subprocess.run."""
    done = subprocess.run([OUTLIERD, *map(str, arguments)], **{"capture_output": True, "text": True} | options)
    assert "Traceback" not in str(done.stderr), done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


class Process(subprocess.Popen):
    """A background program that logs to `log`, with its output in `log`.out. `with` stops it."""

    def __init__(self, *command, log, env=None, **options):
        self.log_path, self.output_path = Path(log), Path(f"{log}.out")
        with self.log_path.open("ab") as errors, self.output_path.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            super().__init__(list(map(str, command)), env=os.environ | (env or {}), **streams | options)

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

    def __exit__(self, *_):
        self.stop()


class Broker:
    """deploy/local-kafka. `properties` are the broker's; `arguments` are the script's, such as --listener."""

    def __init__(self, folder, properties=None, arguments=()):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.address = f"127.0.0.1:{self.port}"
        self.arguments = [*arguments, *(f"--set={key}={value}" for key, value in (properties or {}).items())]

    def start(self):
        need("java"), need("mvn")
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, ROOT / "deploy/local-kafka", "--port", self.port, "--dir", self.folder]
        self.process = Process(*command, *self.arguments, log=self.folder / "broker.log")
        try:
            self.process.wait_for(self._answers, timeout=220)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def _answers(self):
        if listening(self.port):
            with contextlib.suppress(KafkaError), contextlib.closing(_admin(self.address)):
                return True
        return False

    def stop(self, sig=signal.SIGTERM):
        self.process.stop(sig)

    def restart(self, sig=signal.SIGTERM):
        self.stop(sig)
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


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
