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


def test_findings_that_come_together_are_one_incident_until_the_last_ends():
    machine, first = IncidentMachine(), finding("begins", 0)
    second = finding("begins", 1, "memory", check="limit", severity="critical", joins_since=0, summary="full")
    opened, updated = machine.report([first, second])
    assert (updated.id, updated.summary) == (opened.id, "full (also cpu)")
    assert [(blame.name, blame.share) for blame in updated.metrics] == [("memory", 0.5), ("cpu", 0.5)]
    assert machine.report([first.ended(2, "new_normal")]) == []
    (resolved,) = machine.report([second.ended(3, "recovered")])
    assert (resolved.id, resolved.reason, resolved.metrics[0].name) == (opened.id, "new_normal", "cpu")


def test_what_is_found_at_one_sample_is_one_event():
    (opened,) = IncidentMachine().report(finding("begins", 0, name, joins_since=0) for name in ("cpu", "memory"))
    assert [blame.name for blame in opened.metrics] == ["cpu", "memory"]


def test_an_incident_pages_when_it_rises_above_info_and_ends_when_only_info_is_left():
    freed, busy = finding("begins", 0, "memory", severity="info"), finding("begins", 1, joins_since=0)
    assert told(freed, busy, busy.ended(2, "recovered"), freed.ended(3, "new_normal")) == [
        ("opened", "info", None),
        ("updated", "warning", None),
        ("resolved", "warning", "recovered"),
    ]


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
            severity=st.sampled_from(["info", "warning", "critical"]),
            joins_since=st.sampled_from([0, 9]),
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
    unbroken = IncidentMachine()
    assert events == [event for each in findings for event in unbroken.report([each])]
    latest = {}
    for event in events:
        before = latest.pop(event.id, None)
        assert (before is None) == (event.event == "opened")
        assert before is None or before.time <= event.time
        assert before is None or before.severity != "critical" or event.severity == "critical"
        if event.event != "resolved":
            latest[event.id] = event
    assert not latest
