import msgspec
from msgspec.structs import replace

from monitor.commands import Freeze, Reset
from monitor.daemon.recorder import CommandRecorder
from monitor.daemon.wire import COMMAND, seal
from monitor.demo import Simulation
from monitor.engine.clock import StreamClock
from monitor.files.commands import interleave
from monitor.kafka import MAX_RECORD, Batch
from monitor.samples import Samples


def test_a_command_keeps_its_place_in_the_middle_of_a_tick_and_when_it_is_sent_twice():
    samples, clock, recorder, recorded = Simulation(6).samples(0, 30), StreamClock(), CommandRecorder(), []
    reset = Reset(hosts="*", id="again")
    live = [Freeze("*", id="first"), samples.take(slice(63)), reset, samples.take(slice(63, 120)), reset]
    for step in live:
        pieces = clock.batch(step).split(2) if isinstance(step, Samples) else [None, None]
        for partition, piece in enumerate(pieces):
            value = next(piece.pack(MAX_RECORD)) if piece else msgspec.json.encode(step)
            keys = [b"not ours", seal(value) if piece else COMMAND]
            recorded += recorder.take(Batch(("samples", partition), [0, 1], keys, [b"", value]))

    def told(steps):
        return [list(each) if isinstance(each, Samples) else replace(each, clock=0.0) for each in steps]

    replayed = list(interleave([samples], sorted(recorded, key=lambda each: each.partition)))
    assert told(replayed) == told([*live, samples.take(slice(120, None))])
    assert [each.clock for each in replayed[::2]] == [0, samples.time[62], samples.time[119]]
