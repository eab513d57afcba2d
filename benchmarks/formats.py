"""Decoding and assembling each input format, beside merely parsing the same records."""

import argparse
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks import agents, measure
from monitor.config import Config
from monitor.intake import Intake, warm_up

POLL_BYTES = 1 << 20  # Kafka's default fetch from one partition


def take_in(records: list[bytes], count: int) -> int:
    """As the daemon reads a backlog. Returns the number of samples."""
    partitions = {("metrics", number): records[number::count] for number in range(count)}
    intake, samples = Intake(Config(), partitions), 0
    poll = max(1, POLL_BYTES * 100 // sum(map(len, records[:100])))
    for start in range(0, len(records) // count + 1, poll):
        for tp, values in partitions.items():
            values = values[start : start + poll]
            if rejected := intake.add(tp, list(range(start, start + len(values))), values):
                raise ValueError(rejected[0])
        samples += len(intake.take())
    return samples + len(intake.flush())


def parse(parser: Callable[[bytes], object], records: list[bytes]) -> None:
    deque(map(parser, records), maxlen=0)


def rows(hosts: int, ticks: int, partitions: int) -> Iterator[list[object]]:
    readings, costs = agents.readings(hosts, ticks), {}
    for name, agent in {"Native": agents.native, **agents.AGENTS}.items():
        fleet = agents.readings(hosts, 20 * ticks) if name == "Native" else readings
        records = [record for reading in fleet for record in agent(reading)]
        if take_in(records, partitions) < len(fleet):
            raise ValueError(f"{name}: samples went missing")
        cost = costs[name] = measure.cpu_seconds(partial(take_in, records, partitions))
        if name == "Telegraf line protocol":
            peer, beside, target = "our Telegraf JSON", costs["Telegraf JSON"], 1
        else:
            peer, parser = (
                ("protobuf", MetricsData.FromString) if "protobuf" in name else ("msgspec", msgspec.json.decode)
            )
            beside, target = measure.cpu_seconds(partial(parse, parser, records)), 3
        yield [name, 1e6 * cost / len(records), 1e6 * cost / len(fleet), peer, *measure.at_most(cost / beside, target)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--ticks", type=int, default=300)
    parser.add_argument("--partitions", type=int, default=3, help="each host is scattered over them all")
    warm_up()
    header = ["Format", "µs a record", "µs a sample", "Beside", "Cost ratio", "Target", "Met"]
    measure.table(header, rows(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
