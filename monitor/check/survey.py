"""What a sample of a topic's records holds, as the daemon would read it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from monitor.config import Config
from monitor.intake import Intake, Rejected, TopicPartition
from monitor.intake.mapping import Agent
from monitor.intake.native import left_out
from monitor.intake.reader import Reader
from monitor.intake.rows import Names
from monitor.kafka import Batch
from monitor.samples import Samples

CLOSE_LOOK = 2000  # records of each batch whose every series is listed


class Survey:
    def __init__(self, config: Config, partitions: Iterable[TopicPartition], batches: Iterable[Batch]) -> None:
        self.records = 0
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, Rejected] = {}
        self.series: dict[str, set[str]] = defaultdict(set)  # every name that was sent, by format
        self.unused: set[str] = set()
        self.partitions: dict[str, set[int]] = defaultdict(set)  # by host

        self._input, self._names = config.input, Names()
        self._reader = Reader(config, self._names)
        intake, parts = Intake(config, partitions), []
        for batch in batches:
            rejected = intake.add(batch.topic_partition, batch.offsets, batch.values)
            self.records += len(batch.values)
            self.rejected.update(each.reason for each in rejected)
            self.examples = {each.reason: each for each in rejected} | self.examples
            self._look_closely(batch, {each.offset for each in rejected})
            parts.append(intake.take())
        self.samples = Samples.join([*parts, intake.flush()])
        self.formats, self.ignored = intake.records, intake.ignored

        times: dict[str, list[float]] = defaultdict(list)
        self.values: dict[str, dict[str, float]] = defaultdict(dict)  # by metric, each host's latest
        for time, host, values in self.samples:
            times[host].append(time)
            for metric, value in values.items():
                self.values[metric][host] = value
        self.times = {host: np.unique(each) for host, each in times.items()}

    @property
    def is_enough(self) -> bool:
        """Whether the usual host has sent enough for rates and an interval. A sample can begin within a tick."""
        return bool(self.times) and bool(np.median([len(each) for each in self.times.values()]) >= 4)

    def _look_closely(self, batch: Batch, rejected: set[int]) -> None:
        rows, _ = self._reader.read(batch.topic_partition[0], batch.values)
        for layout in np.unique(rows["layout"]).tolist():
            self.partitions[self._names.layouts[layout].host].add(batch.topic_partition[1])
        for offset, record in zip(batch.offsets[:CLOSE_LOOK], batch.values, strict=False):
            for form, piece in () if offset in rejected else self._reader.pieces(record):
                with suppress(ValueError):  # in a part that decoding skips
                    if isinstance(decoder := self._reader.decoder(form), Agent):
                        self.series[form.name].update(names := decoder.describe(piece))
                        self.unused.update(name for name in names if name not in decoder.wanted)
                    else:
                        self.unused.update(left_out(piece, self._input))
