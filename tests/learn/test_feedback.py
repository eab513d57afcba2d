import json
from dataclasses import replace

import numpy as np
import pytest

from monitor.demo import Fault, Simulation
from monitor.errors import UserError
from monitor.events import moment
from monitor.intake import native
from monitor.learn import feedback
from monitor.learn.feedback import Label
from monitor.samples import Samples
from tests.support import outlierd


def test_what_nobody_corrected_was_right_and_names_survive_a_spreadsheets_guard(tmp_path):
    odd, path = '=cmd,"x"', tmp_path / "labels.csv"
    rules = [
        {"command": "missed", "host": odd, "start": 50, "end": 60, "note": "+1\nagain", "given_at": 2},
        {"command": "accept", "stretches": [{"host": "a", "start": 10, "end": 20}], "note": "", "given_at": 1},
        {"command": "freeze", "hosts": "*", "note": "", "given_at": None},
    ]
    pages = [
        {"host": "a", "kind": "anomaly", "started_at": "1970-01-01T00:00:10Z", "resolved_at": "1970-01-01T00:00:20Z"},
        {"host": "a", "kind": "trend", "started_at": "1970-01-01T00:01:00Z", "resolved_at": None},
        {"host": odd, "kind": "silence", "started_at": "1970-01-01T00:00:30Z", "resolved_at": None},
    ]
    path.write_bytes(feedback.encode(feedback.with_implied(feedback.from_rules(rules), pages, 70)))
    assert path.read_text().endswith('''"'=cmd,""x""",1970-01-01T00:00:50Z,1970-01-01T00:01:00Z,1,'+1\\nagain\n''')
    samples = Samples.of((time, host, {"cpu": 1}) for host in ("a", odd) for time in range(0, 90, 10))
    [labelled] = feedback.applied(feedback.read(path), [samples])
    unknown = np.nan
    expected = [[unknown, 0, 0, 0, 0, 0, 1, 1, unknown], [unknown, 0, 0, 0, 0, 1, 1, 0, unknown]]
    np.testing.assert_array_equal(labelled.truth.reshape(2, -1), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host,start,end\na,2026-01-05T10:00:00Z,2026-01-05T11:00:00Z", "line 2: .*`label`"),
        ("host,start,end,label\na,2026-01-05T10:00:00,2026-01-05T11:00:00Z,1", "timezone.*start"),
        ("host,start,end,label\na,2026-01-05T12:00:00Z,2026-01-05T11:00:00Z,1", "ends before it starts"),
        ("host,start,end,label\na,2026-01-05T10:00:00Z,2026-01-05T11:00:00Z,2", "label"),
    ],
)
def test_a_bad_label_is_named(tmp_path, text, cause):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        feedback.read(path)


def test_tune_reads_labels_beside_an_unlabelled_file(tmp_path):
    fleet, data, path = Simulation(1, faults=[Fault("runaway", 0, 450, 20)]), tmp_path / "data", tmp_path / "labels.csv"
    data.write_bytes(b"\n".join(native.encode(replace(fleet.samples(0, 600), truth=None))))
    stretches = [("*", 400, 599, 0), ("web-01", 450, 469, 1)]
    times = lambda *ticks: (moment(fleet.start + 60 * tick) for tick in ticks)  # noqa: E731
    path.write_bytes(feedback.encode(Label(host, *times(*ticks), label) for host, *ticks, label in stretches))
    tuned = json.loads(outlierd("tune", data, "--labels", path, "--json").stdout)
    [chosen] = (each for each in tuned["validation"] if each["threshold"] == tuned["threshold"])
    assert (chosen["incidents"], chosen["caught"]) == (1, 1)
