"""test_guarded_broker.py moves a running group to another cluster.

tests/released exports a stopped one, with windows, a freeze, an accepted incident and an undelivered page.
"""

import pytest

from monitor.daemon.export import export
from monitor.errors import UserError


def test_a_group_that_does_not_exist_is_named(rig, tmp_path):
    with pytest.raises(UserError, match=f"there is no group {rig.config.kafka.group}"):
        export(rig.config.kafka, tmp_path / "group.zip")
