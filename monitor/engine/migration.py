"""State that format version 1 saved, in today's form. The names here are that format's, so they never change."""

from typing import Any

import msgspec

from monitor.engine.findings import Finding
from monitor.engine.incidents.machine import HostIncidents, Incident
from monitor.engine.results import State
from monitor.events import Event

_LANES = (("surprise", "0"), ("surprise", "1"), ("trend", ""))
_QUARTER = 900


def upgrade(state: State) -> list[State]:
    """The scorer's own state held the incidents of hosts that it had lost. Each such host now has a state."""
    host, facts, arrays = state.host, dict(state.facts), dict(state.arrays)
    if host is None:
        lost: dict[str, HostIncidents] = {}
        for event in facts.pop("orphans"):
            lost.setdefault(event["host"], HostIncidents()).open.append(_incident(event, "adopted", event["id"]))
        others = (State(name, {"incidents": msgspec.to_builtins(each)}, {}) for name, each in lost.items())
        return [State(None, facts, arrays), *others]

    events = [*facts.pop("open", [None] * len(_LANES)), facts.pop("silence")]
    sources = zip(events, (*_LANES, ("silence", "")), strict=True)
    incidents = [_incident(event, *source) for event, source in sources if event]
    facts["incidents"] = msgspec.to_builtins(HostIncidents(incidents, facts.pop("ended", [])))
    if "inputs" in facts:
        legend = facts["legend"] = dict(
            zip(("metrics", "meanings", "detectors", "preset"), facts["legend"], strict=True)
        )
        last, metrics = float(arrays["entry"]["last"][0]), arrays["metrics"]
        seen = dict(zip(legend["metrics"], metrics["last_time"].tolist(), strict=True))
        facts["last_seen"] = {name: seen.get(name) or last for name in facts["inputs"]}
        facts["origin"] = events[2] and events[2]["metrics"][0]
        # The zone was not saved, but its offset shows in the quarter of the day in which the last sample fell.
        facts["timezone"] = int(arrays["host"]["quarter"][0] - last // _QUARTER) * _QUARTER
        arrays["lanes"], arrays["detectors"] = arrays.pop("incidents"), arrays.pop("views")
    return [State(host, facts, arrays)]


def upgrade_fleet(saved: dict[str, Any]) -> dict[str, Any]:
    lone = {
        name: dict(zip(("host", "opened", "latest", "ended"), fields, strict=True))
        for name, fields in saved["lone"].items()
    }
    latest = {("fleet", name): group.pop("latest") for name, group in saved["groups"].items()}
    groups = {name: group | {"id": name} for name, group in saved["groups"].items()}
    if feed := saved["feed"]:
        latest["feed", ""], feed = feed, {"id": feed["id"], "since": feed["started_at"]}
    incidents = [_incident(event, *source) for source, event in latest.items() if event["event"] != "resolved"]
    return saved | {
        "lone": lone,
        "groups": groups,
        "feed": feed,
        "incidents": msgspec.to_builtins(HostIncidents(incidents)),
    }


def _incident(saved: dict[str, Any], check: str, subject: str) -> Incident:
    event = msgspec.convert(saved, Event)
    finding = Finding.behind(event, check, subject)
    return Incident(event, {finding.key: finding})
