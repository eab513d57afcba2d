from benchmarks.chaos import Plan, trial


def test_kills_freezes_and_newcomers_lose_and_double_nothing(broker, tmp_path):
    """The short form of `make chaos`. test_guarded_broker.py restarts a broker."""
    plan = Plan(kills=3, freezes=1, joins=0, leaves=1, restarts=0)
    outcome = trial(broker, tmp_path, plan, seed=1, session_timeout=2, snapshot_interval=2, partitions=3)
    assert outcome.sound, outcome
