"""With NUMBA_DISABLE_JIT=1 the engine is plain Python that can be stepped through, and gives the same results."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from monitor.config import Config
from monitor.engine.pipeline import Engine
from tests.engine.stories import DAY, HOUR, Host, stream

SETTINGS = {
    "default": {"detectors": {"lof": {"window": 80}}},
    "textbook, rtree": {"detection": {"preset": "textbook"}, "detectors": {"lof": {"index": "rtree", "window": 80}}},
}


def outcome(name):
    """It has a counter, gaps in a metric, a full window, habits, an anomaly and a silence."""
    host = Host("a", 3, 900).spike(2.5 * DAY, HOUR).set("memory", DAY, 2 * HOUR, np.nan)
    host.columns["bytes_total"] = host.columns.pop("traffic").cumsum()
    result = Engine(Config.model_validate(SETTINGS[name])).push(stream(host, Host("b", 0.5, 900, seed=1)))
    events = [[event.id, event.event, event.kind, event.severity] for event in result.events]
    return events, np.concatenate([trace.score for trace in result.traces]).tolist()


@pytest.mark.parametrize("name", SETTINGS)
def test_interpreted_and_compiled_agree(name):
    code = f"import json, tests.engine.test_interpreted as test; print(json.dumps(test.outcome({name!r})))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    (events, scores), (expected_events, expected_scores) = json.loads(printed), outcome(name)
    assert {kind for _, step, kind, _ in events if step == "resolved"} == {"anomaly", "silence"}
    assert events == expected_events
    np.testing.assert_allclose(scores, expected_scores, rtol=1e-3)
