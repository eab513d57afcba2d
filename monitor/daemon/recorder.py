"""The operator's commands, picked out of the samples topic for a recording."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from monitor.commands import identified
from monitor.daemon.wire import UNREADABLE, read_work
from monitor.engine.batch import HELD, SampleBatch
from monitor.files.recording import RecordedMessage
from monitor.kafka import Batch, TopicPartition


class CommandRecorder:
    def __init__(self) -> None:
        self._clocks = defaultdict[TopicPartition, dict[int, float]](dict)  # each feed's settled time
        self._heard = defaultdict[TopicPartition, dict[str, float]](dict)  # since the last command

    def take(self, batch: Batch) -> Iterator[RecordedMessage]:
        """Each command, with the stream's time and the samples that its scorer had been given by then."""
        tp = batch.topic_partition
        for offset, key, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
            try:
                work = read_work(key, value)
            except UNREADABLE:  # the scorer skipped it too
                continue
            if isinstance(work, SampleBatch):
                hosts = (work.samples.layouts[each].host for each in work.samples.layout.tolist())
                self._heard[tp].update(zip(hosts, work.samples.time.tolist(), strict=True))
                if len(settled := work.ticks["time"][work.ticks["flags"] & HELD == 0]):
                    self._clocks[tp][work.feed] = float(settled[-1])
            else:
                command = replace(identified(work), clock=work.clock or max(self._clocks[tp].values(), default=0.0))
                yield RecordedMessage(*tp, offset, command=command, after=self._heard.pop(tp, {}))
