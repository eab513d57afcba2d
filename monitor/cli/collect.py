import itertools
import signal
import sys
import threading
from pathlib import Path

import click

from monitor.cli._source import source_options
lazy from monitor.collect import Machine, measure, publish
lazy from monitor.config import load
lazy from monitor.follow import Prometheus


@click.command()
@source_options
@click.option("--count", type=click.IntRange(1), help="Stop after this many samples.")
@click.option("--stdout", is_flag=True, help="Print JSON lines, and leave Kafka alone.")
def collect(config_path: Path | None, source: Machine | Prometheus, count: int | None, stdout: bool) -> None:
    """Send this machine's CPU, memory, traffic and disk space to the metrics topic.

    CPU and memory are percentages. Traffic is bytes a second, in and out, on all interfaces but loopback.
    disk_used_percent is that of the fullest filesystem.

    With --prometheus, send that server's history and then its news. Started again, it goes on where it stopped.
    Its login is read from the environment, as for `history`.
    """
    config, stop = load(config_path), threading.Event()
    machine = isinstance(source, Machine)
    for number in (signal.SIGTERM, signal.SIGINT):  # a follower holds nothing that it could not ask for again
        signal.signal(number, lambda *_: stop.set() if machine else sys.exit())
    if not isinstance(source, Machine):
        source.send(config, stop)
        return
    samples = itertools.islice(measure(source.host, source.interval, stop), count)
    if stdout:
        for sample in samples:
            click.echo(sample)
    else:
        publish(config.kafka, source.host, samples)
