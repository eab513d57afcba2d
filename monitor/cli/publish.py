from pathlib import Path

import click

from monitor.cli._files import files_argument, progress, report_skipped
from monitor.cli._options import config_option
from monitor.errors import UserError
lazy from monitor import config, files
lazy from monitor.files import playback
lazy from monitor.kafka import Cluster, Topic


@click.command()
@files_argument
@config_option
@click.option(
    "--speed",
    type=click.FloatRange(min=0),
    default=0,
    help="How many times faster than it happened: 1 is real time, and 0 is as fast as possible.",
)
def publish(paths: tuple[Path, ...], config_path: Path | None, speed: float) -> None:
    """Send recorded metrics to the metrics topic.

    A FILE is anything that `replay` takes. A recording or an agent's records go byte for byte; the rest goes as
    native samples, keyed by host.
    """

    settings, tally, sent = config.load(config_path), files.Tally(), 0
    topics = settings.kafka.metrics_topics
    records = playback.records(paths, settings, tally)
    with Cluster(settings.kafka) as cluster, progress("Publishing") as advance:
        cluster.create([Topic(name) for name in topics])
        partitions = {name: len(cluster.partitions([name])) for name in topics}
        producer = cluster.producer()
        for _, value, key, tp in playback.at_speed(records, speed) if speed > 0 else records:
            topic = tp[0] if tp and tp[0] in topics else topics[0]
            producer.send(topic, value, key, tp[1] % partitions[topic] if tp else None)
            sent += 1
            if speed > 0 or sent % 4096 == 0:
                advance(tally.share, f"{sent:,} records")
        producer.flush()
    report_skipped(tally)
    if not sent:
        raise UserError("there was no record to publish")
    click.echo(f"Published {sent:,} records to {', '.join(topics)}.", err=True)
    if tally.commands:
        click.echo("The recording's commands were left out: only `replay` gives them again.", err=True)
