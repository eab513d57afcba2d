import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.engine.findings import Edge, Finding
from monitor.engine.incidents.machine import REMEMBERED, HostIncidents, IncidentMachine
from monitor.events import Blame


def finding(edge, time, metric="cpu", value=99.0, **fields):
    about = {"host": "a", "check": "band", "subject": metric, "kind": "anomaly", "score": 2.0}
    return Finding(edge=Edge(edge), time=time, metrics=[Blame(metric, value, 50, 40, 60, 1)], **about | fields)


def told(*findings):
    return [(event.event, event.severity, event.reason) for event in IncidentMachine().report(findings)]


def test_a_finding_opens_updates_and_resolves_its_incident():
    assert told(finding("begins", 0), finding("worsens", 1, severity="critical"), finding("ends", 2)) == [
        ("opened", "warning", None),
        ("updated", "critical", None),
        ("resolved", "critical", "recovered"),
    ]


def test_findings_with_one_key_are_one_incident_until_the_last_ends():
    machine, first = IncidentMachine(), finding("begins", 0, dedup_key="host")
    second = finding("begins", 1, "memory", check="limit", severity="critical", dedup_key="host", summary="full")
    opened, updated = machine.report([first, second])
    assert (updated.id, updated.summary) == (opened.id, "full")
    assert [(blame.name, blame.share) for blame in updated.metrics] == [("memory", 0.5), ("cpu", 0.5)]
    assert machine.report([first.ended(2, "new_normal")]) == []
    (resolved,) = machine.report([second.ended(3, "recovered")])
    assert (resolved.id, resolved.reason, resolved.metrics[0].name) == (opened.id, "new_normal", "cpu")


@pytest.mark.parametrize(("value", "reason"), [(55, "recovered"), (65, "recovered"), (90, "reset")])
def test_under_other_settings_a_recovery_must_show_in_the_values(value, reason):
    assert told(finding("begins", 0), finding("ends", 1, value=value, settings="other"))[-1][2] == reason


def test_only_the_latest_ended_incidents_are_remembered():
    machine, ids = IncidentMachine(), []
    for time in range(REMEMBERED + 1):
        ids.append(machine.report([finding("begins", time), finding("ends", time, extremes={"cpu": (1, 2)})])[0].id)
    assert [machine.extremes("a", name) for name in ids] == [[], *[[{"cpu": (1, 2)}]] * REMEMBERED]


@settings(derandomize=True)
@given(
    st.lists(
        st.builds(
            finding,
            st.sampled_from(Edge),
            st.integers(0, 3),
            st.sampled_from(["cpu", "memory", "traffic"]),
            severity=st.sampled_from(["warning", "critical"]),
            dedup_key=st.sampled_from([None, "host"]),
        ),
        max_size=30,
    )
)
def test_any_findings_give_well_formed_incidents_across_restarts(findings):
    findings = findings + [finding("ends", 0, metric) for metric in ("cpu", "memory", "traffic")]
    events, saved = [], b"{}"
    for each in findings:
        machine = IncidentMachine()
        machine.load("a", msgspec.json.decode(saved, type=HostIncidents))
        events += machine.report([each])
        saved = msgspec.json.encode(machine.save("a"))
    assert events == IncidentMachine().report(findings)
    latest = {}
    for event in events:
        before = latest.pop(event.id, None)
        assert (before is None) == (event.event == "opened")
        assert before is None or before.time <= event.time
        assert before is None or before.severity != "critical" or event.severity == "critical"
        if event.event != "resolved":
            latest[event.id] = event
    assert not latest
