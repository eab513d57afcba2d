import signal
from pathlib import Path
from threading import Event

import click

from monitor.cli._files import OUTPUT, progress, writing
from monitor.cli._options import config_option
from monitor.errors import UserError
lazy from monitor import config
lazy from monitor.files import recording
lazy from monitor.kafka import Cluster


@click.command()
@click.argument("path", metavar="[FILE]", type=OUTPUT, default="-")
@config_option
@click.option("--follow", is_flag=True, help="Go on with new records until stopped.")
@click.option("--new", is_flag=True, help="Leave out what the topics already hold. Implies --follow.")
def record(path: Path, config_path: Path | None, follow: bool, new: bool) -> None:
    """Copy the metrics topics to a file, for `replay` or `publish`.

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
        ends = cluster.ends(partitions)
        reader = cluster.reader(ends if new else cluster.starts(partitions))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with writing(path) as file, progress("Recording") as advance:
            while not stop.is_set() and (
                follow or new or not all(map(reader.reached, ends, ends.values(), strict=True))
            ):
                if batches := reader.poll(0.2):
                    file.writelines(map(recording.encode, batches))
                    file.flush()
                    count += sum(len(batch.values) for batch in batches)
                    advance(None, f"{count:,} records")
    click.echo(f"Recorded {count:,} records.", err=True)
