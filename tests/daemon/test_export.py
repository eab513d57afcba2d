"""tests/released exports a stopped group too, with windows, a freeze, an accepted incident and an undelivered page."""

import pytest

from monitor.daemon.export import export, restore
from monitor.errors import UserError
from tests.daemon.rig import Rig, by_host, lines
from tests.support import Broker


def test_a_running_group_goes_on_in_another_cluster_as_if_nothing_had_happened(rig, fleet, tmp_path):
    path = tmp_path / "group.zip"
    rig.publish(lines(fleet.samples(0, 450)))
    with rig.running():
        before = rig.drain()
        assert export(rig.config.kafka, path).open_incidents == 2
    with Broker(tmp_path / "kafka") as other, Rig(other.address, tmp_path / "new", inputs=1) as new:
        whole = path.read_bytes()
        for damaged in (whole[:-100], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:], b"hello"):
            path.write_bytes(damaged)
            with pytest.raises(UserError, match="is damaged, or was not written by"):
                restore(new.config.kafka, path)
        path.write_bytes(whole)
        restore(new.config.kafka, path)
        with pytest.raises(UserError, match="has records already"):
            restore(new.config.kafka, path)
        carried = new.alerts()
        new.publish(lines(fleet.samples(300, 700)))  # a mirrored input repeats what the old group has seen
        with new.running():
            after = new.drain()
    assert len({event.id for event in carried}) == 2
    assert by_host(before + after[len(carried) :]) == by_host(rig.replayed(fleet.samples(0, 700)))


def test_a_group_that_does_not_exist_is_named(rig, tmp_path):
    with pytest.raises(UserError, match=f"there is no group {rig.config.kafka.group}"):
        export(rig.config.kafka, tmp_path / "group.zip")
