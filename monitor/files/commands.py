"""A recording's commands: where each one fell among the samples when it was live, and the same place in a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from monitor.commands import Command
from monitor.files.recording import RecordedMessage
from monitor.samples import Samples

LOOK_AHEAD = 50_000  # samples from after a command, among which a replay still looks for those that came before it


def interleave(batches: Iterable[Samples], recorded: Sequence[RecordedMessage]) -> Iterator[Samples | Command]:
    """`recorded` need only be complete once the first batch has been read, as a tally's are."""
    batches = iter(batches)
    waiting = next(batches, Samples.of([]))
    for command, after in _merged(recorded):
        later: list[Samples] = []
        for samples in chain([waiting], batches):
            unheard = np.nextafter(command.clock, -np.inf)
            limits = np.array([after.get(each.host, unheard) for each in samples.layouts])
            if (before := samples.time <= limits[samples.layout]).any():
                yield samples.take(before)
            later += [] if before.all() else [samples.take(~before)]
            if sum(map(len, later)) >= LOOK_AHEAD:
                break
        yield command
        waiting = Samples.join(later)
    yield from filter(len, chain([waiting], batches))


def _merged(recorded: Iterable[RecordedMessage]) -> list[tuple[Command, dict[str, float]]]:
    """Every scorer was given each command, and has a line for it. A command that was sent twice counts twice."""
    copies, turns = defaultdict[object, list[RecordedMessage]](list), Counter[object]()
    for each in recorded:
        if each.command:
            turns[key := (each.topic, each.partition, each.command.id)] += 1
            copies[each.topic, each.command.id, turns[key]].append(each)
    merged = [
        (
            max((each.command for each in own if each.command), key=lambda command: command.clock),
            {host: time for each in own for host, time in each.after.items()},
        )
        for own in copies.values()
    ]
    return sorted(merged, key=lambda each: each[0].clock)
