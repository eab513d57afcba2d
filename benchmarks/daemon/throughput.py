"""CPU for each sample, over all of a worker's threads, while it works off a backlog. The broker's is not counted."""

import json
import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from kafka import KafkaConsumer
lazy from river import anomaly, preprocessing

from benchmarks.daemon.bench import Bench, cpu_seconds
from benchmarks.measure import at_least, at_most

PEER_WARM_UP, PEER_TICKS = 250, 60  # HalfSpaceTrees scores nothing until its first window of 250 is full


def _ours(bench: Bench, hosts: int, ticks: int, workers: int = 1, **kafka: object) -> float:
    """Microseconds."""
    fleet = bench.fleet(hosts)
    with bench.group(fleet, workers, **kafka) as (rig, started):
        records, before = fleet.records(ticks), cpu_seconds(started)
        for worker in started:  # or they would keep up with the publisher, and have no backlog
            worker.send_signal(signal.SIGSTOP)
        rig.publish(records)
        for worker in started:
            worker.send_signal(signal.SIGCONT)
        rig.drain(600)
        return 1e6 * (cpu_seconds(started) - before) / len(records)


def _plain_loop(broker: str, topic: str, skipped: int, timed: int) -> float:
    """What one would write in ten minutes, with no guarantees, alerts or saved state."""

    models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1))
    consumer = KafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest")
    count, marked = 0, None
    while count < skipped + timed:
        for records in consumer.poll(1000).values():
            for record in records:
                sample = json.loads(record.value)
                model = models[sample.pop("host")]
                del sample["timestamp"]
                model.score_one(sample)
                model.learn_one(sample)
            count += len(records)
        if not marked and count >= skipped:
            marked = count, time.process_time()
    consumer.close()
    return 1e6 * (time.process_time() - marked[1]) / (count - marked[0])


def _peer(bench: Bench) -> float:
    fleet = bench.fleet(1000)
    with bench.rig(keyed=True) as rig, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        rig.publish(fleet.records(PEER_WARM_UP + PEER_TICKS))
        counts = PEER_WARM_UP * fleet.size, PEER_TICKS * fleet.size
        return pool.submit(_plain_loop, rig.broker, rig.topic, *counts).result()


def speed(bench: Bench) -> Iterator[list[object]]:
    """1,000 hosts, with each client, keyed and scattered, beside kafka-python + json + HalfSpaceTrees."""
    peer = _peer(bench)
    yield ["The plain loop, µs a sample", peer]
    for keyed in (True, False):
        for client, target in (("kafka-python", 1.5), ("confluent", 2.5)):
            # The keyed runs are long enough for a backlog's snapshot of every host.
            ours = _ours(bench, 1000, 1010 if keyed else 500, keyed=keyed, client=client)
            what = f"{client}, {'keyed' if keyed else 'scattered'} ({ours:.1f} µs), times the plain loop's speed"
            yield [what, *(at_least(peer / ours, target) if keyed else [peer / ours])]


def scaling(bench: Bench) -> Iterator[list[object]]:
    """The cost of a sample with ten times the hosts, and with two workers."""
    usual = _ours(bench, 1000, 600, keyed=True)
    yield ["1,000 hosts on one worker, µs a sample", usual]
    yield ["Two workers against one", *at_most(_ours(bench, 1000, 600, workers=2, keyed=True) / usual, 1.15)]
    yield ["10,000 hosts against 1,000", *at_most(_ours(bench, 10_000, 60, keyed=True) / usual, 1.5)]
