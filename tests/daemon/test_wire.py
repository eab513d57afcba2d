"""Whatever is written to an internal topic is read or refused, and never stops a worker."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.commands import Freeze
from monitor.daemon import wire
from monitor.daemon.stages.base import Progress
from monitor.demo import Simulation
from monitor.engine.clock import StreamClock
from monitor.kafka import MAX_RECORD, CommittedOffset
from monitor.samples import MAX_METRICS, Samples
from tests.incidents import incident

REPORT = msgspec.json.encode(wire.EventBatch(0, 5, incident("web-1", 0, 60)))
COMMAND = msgspec.json.encode(Freeze("web-*"))


def test_one_wide_host_does_not_widen_the_others_packed_samples():
    small = Simulation(100).samples(0, 20)
    wide = Samples.of([(small.time[-1], "wide", {f"m{each}": each for each in range(MAX_METRICS)})])
    both = Samples.join([small, wide])
    [alone], [together] = (StreamClock().batch(each).pack(MAX_RECORD) for each in (small, both))
    assert len(together) < 1.1 * len(alone)
    assert list(wire.read_work(wire.seal(together), together).samples) == list(both)


def spoiled(record):
    """With a stretch replaced."""
    places = st.integers(0, len(record))
    noise = st.binary(max_size=8) | st.sampled_from([b"[" * 100_000, b"1e999", b"null", b"\xff"])
    return st.builds(lambda at, cut, new: record[:at] + new + record[at + cut :], places, st.integers(0, 8), noise)


@given(st.data())
def test_a_changed_parcel_is_refused(data):
    samples = Simulation(3).samples(0, 4)
    (record,) = StreamClock().batch(samples).pack(MAX_RECORD)
    assert list(wire.read_work(wire.seal(record), record).samples) == list(samples)
    with pytest.raises(wire.UNREADABLE):
        wire.read_work(wire.seal(record), data.draw(spoiled(record).filter(record.__ne__)))


@given(spoiled(REPORT), spoiled(COMMAND))
def test_a_changed_report_or_command_is_refused_or_still_one(report, command):
    with suppress(*wire.UNREADABLE):
        assert isinstance(wire.read_events(report).population, int)
    with suppress(*wire.UNREADABLE):
        assert isinstance(wire.read_work(wire.COMMAND, command), Freeze)


@given(st.text())
def test_another_tools_note_beside_an_offset_means_no_progress(note):
    assert Progress.of(CommittedOffset(5, note)) == Progress()
