import signal
from pathlib import Path
from threading import Event

import click

from monitor.cli._files import OUTPUT, progress, writing
from monitor.cli._options import config_option
from monitor.errors import UserError
lazy from monitor import config
lazy from monitor.daemon.recorder import CommandRecorder
lazy from monitor.files import recording
lazy from monitor.kafka import Cluster, TopicPartition
lazy from monitor.kafka.base import Denied
lazy from monitor.kafka.topics import KafkaNames


@click.command()
@click.argument("path", metavar="[FILE]", type=OUTPUT, default="-")
@config_option
@click.option("--follow", is_flag=True, help="Go on with new records until stopped.")
@click.option("--new", is_flag=True, help="Leave out what the topics already hold. Implies --follow.")
def record(path: Path, config_path: Path | None, follow: bool, new: bool) -> None:
    """Copy the metrics topics and the operator's commands to a file, for `replay` or `publish`.

    Records of any format are kept byte for byte. A FILE that ends in .gz is compressed; none is standard output.
    """

    kafka, stop, count = config.load(config_path).kafka, Event(), 0
    if path.is_file():
        raise UserError(
            f"{path} exists, and the topic may no longer hold what it does: remove it, or choose another name"
        )
    with Cluster(kafka) as cluster:
        partitions = cluster.partitions(kafka.metrics_topics)
        if missing := set(kafka.metrics_topics) - {topic for topic, _ in partitions}:
            raise UserError(f"there is no topic {', '.join(sorted(missing))}")
        ends, recorder = cluster.ends(partitions + _of_scorers(cluster)), CommandRecorder()
        reader = cluster.reader(ends if new else cluster.starts(ends))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with writing(path) as file, progress("Recording") as advance:
            while not stop.is_set() and (
                follow or new or not all(map(reader.reached, ends, ends.values(), strict=True))
            ):
                for batch in (batches := reader.poll(0.2)):
                    if batch.topic_partition[0] in kafka.metrics_topics:
                        file.write(recording.encode(batch))
                        count += len(batch.values)
                    else:
                        file.write(recording.encode_lines(recorder.take(batch)))
                if batches:
                    file.flush()
                    advance(None, f"{count:,} records")
    click.echo(f"Recorded {count:,} records.", err=True)


def _of_scorers(cluster: Cluster) -> list[TopicPartition]:
    """The partitions that hold the group's commands. Without leave to read them, the metrics are still worth having."""
    try:
        return cluster.partitions([KafkaNames(cluster.config).samples])
    except Denied as error:
        click.echo(f"The operator's commands are left out: {error}", err=True)
        return []
