import signal
import threading
from pathlib import Path

import click
lazy import pydantic

from monitor.cli._options import config_option
lazy from monitor import config
lazy from monitor.demo import running


@click.command()
@config_option
@click.option("--listen", metavar="HOST:PORT", help="Where to serve the page, in place of http.listen.")
@click.option("--brokers", metavar="HOST:PORT,...", help="Run through new topics on this Kafka.")
def demo(config_path: Path | None, listen: str | None, brokers: str | None) -> None:
    """Watch a simulated fleet with faults, on a fast clock, until stopped.

    Incidents are printed, and shown on the page. Nobody is notified.
    """
    given = config.load(config_path)
    sections = {key: getattr(given, key) for key in ("timezone", "detection", "detectors")}
    sections["http"] = dict(given.http) | ({"listen": listen} if listen else {})
    sections["kafka"] = dict(given.kafka) | ({"brokers": brokers.split(",")} if brokers else {})
    try:
        settings = config.Config.model_validate(sections)
    except pydantic.ValidationError as error:
        raise click.BadParameter(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    (running.on_kafka if brokers else running.in_scratch_file)(settings, stop)
