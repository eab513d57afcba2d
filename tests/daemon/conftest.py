import pytest

from monitor.demo import Fault, Simulation
from tests.daemon.rig import Rig


@pytest.fixture
def rig(broker, tmp_path):
    with Rig(broker, tmp_path, kafka={"partitions": 3}) as rig:
        yield rig


@pytest.fixture
def fleet():
    """700 ticks, cut by the tests at 450, when two incidents are open."""
    faults = [Fault("runaway", 0, 350, 30), Fault("runaway", 1, 430, 50), Fault("silence", 2, 420, 60)]
    return Simulation(12, faults=[*faults, Fault("runaway", 3, 560, 30), Fault("drop", 4, 620, 30)])
