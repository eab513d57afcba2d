import itertools
import signal
import socket
import threading
from pathlib import Path

import click

from monitor.cli._options import config_option
lazy from monitor.collect import measure, publish
lazy from monitor.config import load
lazy from monitor.config.base import seconds


def _interval(text: str) -> float:

    if not isinstance(value := seconds(text), float) or not 0.1 <= value <= 86400:
        raise ValueError("it should be from 100ms to 1d")
    return value


@click.command()
@config_option
@click.option("--interval", type=_interval, default="10s", metavar="DURATION", help="Time between samples.")
@click.option("--host", help="The name to report under. Without it: this machine's.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many samples.")
@click.option("--stdout", is_flag=True, help="Print JSON lines, and leave Kafka alone.")
def collect(config_path: Path | None, interval: float, host: str | None, count: int | None, stdout: bool) -> None:
    """Send this machine's CPU, memory, traffic and disk space to the metrics topic.

    CPU and memory are percentages. Traffic is bytes a second, in and out, on all interfaces but loopback.
    disk_used_percent is that of the fullest filesystem.
    """

    config, host, stop = load(config_path), host or socket.gethostname(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    samples = itertools.islice(measure(host, interval, stop), count)
    if stdout:
        for sample in samples:
            click.echo(sample)
    else:
        publish(config.kafka, host, samples)
