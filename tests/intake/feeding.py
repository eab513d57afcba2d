"""Ways of giving records to an Intake."""

import random
from collections import defaultdict

from monitor.config import Config
from monitor.intake import Intake

ONE = ("metrics", 0)


def configured(**settings):
    return Config.model_validate({"input": settings})


def read(records, config=None, **options):
    """All at once, on one partition: the samples, and what was rejected."""
    intake = Intake(config or Config(), [ONE], **options)
    rejected = intake.add(ONE, range(len(records)), records)
    return intake.flush(), rejected


def rows(records, **settings):
    samples, rejected = read(records, configured(**settings))
    assert not rejected
    return list(samples)


def sent(agent, readings):
    return [record for reading in readings for record in agent(reading)]


def scatter(records, count, seed=0, run=1):
    """At random, `run` records at a time, as a sticky partitioner does."""
    rng, partitions = random.Random(seed), {("metrics", number): [] for number in range(count)}
    for start in range(0, len(records), run):
        partitions["metrics", rng.randrange(count)] += records[start : start + run]
    return partitions


def unevenly(intake, partitions, seed=0, most=300, begin=None):
    """Reads a backlog, favouring the first partitions and pausing as asked. Yields each take's samples."""
    rng, at = random.Random(seed), dict.fromkeys(partitions, 0) | (begin or {})
    while unread := [tp for tp in partitions if at[tp] < len(partitions[tp])]:
        allowed = [tp for tp in unread if tp not in intake.ahead()]
        assert allowed, "every stream with records is paused"
        (tp,) = rng.choices(allowed, [4.0**-number for _, number in allowed])
        values = partitions[tp][at[tp] : at[tp] + rng.randint(1, most)]
        assert not intake.add(tp, range(at[tp], at[tp] + len(values)), values)
        at[tp] += len(values)
        yield list(intake.take([each for each in partitions if at[each] == len(partitions[each])]))
    yield list(intake.flush())


def by_host(*batches):
    hosts = defaultdict(list)
    for batch in batches:
        for time, host, values in batch:
            hosts[host].append((time, values))
    return dict(hosts)
