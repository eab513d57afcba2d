"""State that format version 1 saved, in today's form. The names here are that format's, so they never change."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.commands import Accept, Maintenance, identified
from monitor.engine.behaviour import BEHAVIOUR, FIRST_VALUES
from monitor.engine.counters import COUNTER
from monitor.engine.findings import ADOPTED, Finding
from monitor.engine.incidents.machine import HostIncidents, Incident
from monitor.engine.incidents.symptoms import symptoms
from monitor.engine.model import blocks
from monitor.engine.model import state as model_state
from monitor.engine.results import State, assign
from monitor.events import Event

_QUARTER = 900
_VOTES = 16  # blocks that an old scale stands for, so that it gives way in a few days


def upgrade(state: State) -> list[State]:
    """The scorer's own state held the incidents of hosts that it had lost. Each such host now has a state."""
    host, facts, arrays = state.host, dict(state.facts), dict(state.arrays)
    if host is None:
        lost: dict[str, HostIncidents] = {}
        for event in facts.pop("orphans"):
            lost.setdefault(event["host"], HostIncidents()).open.append(_incident(event, ADOPTED, event["id"]))
        others = (State(name, {"incidents": msgspec.to_builtins(each)}, {}) for name, each in lost.items())
        facts["rules"] = msgspec.to_builtins(
            [*map(identified, msgspec.convert(facts.pop("windows"), list[Maintenance]))]
        )
        return [State(None, facts, arrays), *others]

    incidents = [_incident(event, ADOPTED, event["id"]) for event in facts.pop("open", []) if event]
    if silence := facts.pop("silence"):
        incidents.append(_incident(silence, "silence", ""))
    facts["incidents"] = msgspec.to_builtins(HostIncidents(incidents, facts.pop("ended", [])))
    if "inputs" in facts:
        legend = facts["legend"] = dict(
            zip(("metrics", "meanings", "detectors", "preset"), facts["legend"], strict=True)
        )
        last, metrics = float(arrays["entry"]["last"][0]), arrays["metrics"]
        seen = dict(zip(legend["metrics"], metrics["last_time"].tolist(), strict=True))
        facts["last_seen"] = {name: seen.get(name) or last for name in facts["inputs"]}
        # The zone was not saved, but its offset shows in the quarter of the day in which the last sample fell.
        facts["timezone"] = int(arrays["host"]["quarter"][0] - last // _QUARTER) * _QUARTER
        _upgrade_rules(host, facts, arrays)
        _upgrade_inputs(facts, arrays)
        _upgrade_metrics(arrays, last)
        _upgrade_detectors(legend, arrays, last)
    return [State(host, facts, arrays)]


def _upgrade_rules(host: str, facts: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """A freeze and all that was accepted were only fields of the model. As rules, they can be seen and undone."""
    facts["frozen"] = bool(arrays["host"]["frozen"][0])
    ranges = zip(
        facts["legend"]["metrics"], arrays["metrics"][["accepted_low", "accepted_high"]].tolist(), strict=False
    )
    if accepted := {name: (low, high) for name, (low, high) in ranges if low <= high}:
        rule = identified(Accept(host))
        facts["rules"], facts["effects"] = [msgspec.to_builtins(rule)], {rule.id: accepted}


def _upgrade_inputs(facts: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """What was scored as a gauge stays one."""
    inputs, counted = facts["inputs"], facts.pop("counters")
    behaviours, counters = np.zeros(len(inputs), BEHAVIOUR), np.zeros(len(inputs), COUNTER)
    behaviours["values"] = FIRST_VALUES
    for index, name in enumerate(counted):
        assign(counters[inputs.index(name), ...], arrays["counters"][index, ...])
    arrays["behaviours"], arrays["counters"] = behaviours, counters


def _upgrade_metrics(arrays: dict[str, NDArray[Any]], last: float) -> None:
    """Levels and habits keep their names. Each tail, which followed the hourly peaks, becomes a run of equal peaks."""
    old = arrays["metrics"]
    new = np.zeros(len(old), model_state.METRIC)
    assign(new, old)
    votes = np.minimum(old["blocks"], _VOTES)
    new["block"]["count"], new["block"]["first"], new["block"]["start"] = votes, arrays["host"]["first_time"], last
    new["typical_up"] = new["rare_up"] = old["up"]["size"]
    new["typical_down"] = new["rare_down"] = old["down"]["size"]
    new["span"] = new["reach"] = old["above"]["size"] + old["below"]["size"]
    new["peak"][:, 2:] = np.column_stack([old["previous"], -old["previous"]])
    extremes = old["centre"] + old["above"]["size"], old["below"]["size"] - old["centre"]
    peaks = np.column_stack([old["up"]["size"], old["down"]["size"], *extremes])[..., None].repeat(blocks.KEPT, axis=2)
    peaks[:, 2:, 0] = np.column_stack([old["ceiling"], -old["floor"]])

    new["slow"], new["slow_usual"] = old["level"], np.where(old["days"] > 0, old["usual_level"], old["level"])
    changed = (old["unsettled_until"] > last) & (new["slow"] > 0) & (new["slow_usual"] > 0)  # it was accepted lately
    new["growth"][changed] = new["slow"][changed] / new["slow_usual"][changed] - 1
    arrays |= {"metrics": new, "peaks": peaks.astype(np.float32)}
    arrays["episodes"] = np.zeros((len(old), 3), [("check", "i1")])  # the open incidents seed them
    del arrays["incidents"]


def _upgrade_detectors(legend: dict[str, Any], arrays: dict[str, NDArray[Any]], last: float) -> None:
    """The built-in detectors measure other things now, so they start from peaks that are on the high side."""
    old, width = dict(zip(legend["detectors"], arrays.pop("views"), strict=True)), max(len(legend["metrics"]), 1)
    built_in = 2 if legend["preset"] == "textbook" else 6
    peaks = {name: float(old[name]["tail"]["size"]) for name in legend["detectors"][built_in:]}
    means = {name: float(old[name]["mean"]) for name in peaks}
    if legend["preset"] != "textbook":
        usual = {
            "jump": 1.0,
            "correlation": 3.0,
            "record": 0.1,
            "drift": 0.3,
            "unrest": 1.0,
            "lof": 1.0,
            "autoencoder": 1.0,
        }
        peaks |= {name: peak * width**0.3 for name, peak in usual.items()}
        arrays["window"] = arrays["window"] / np.repeat(np.array([0.77, 1], np.float32), width)
        arrays["steps.moments"] = arrays["steps.moments"] / 4  # steps were in spans, and are now in about two
    legend["detectors"] = list(peaks)
    fields = [(name, "f8") for name in ("mean", "recent", "high", "rare")]
    arrays["detectors"] = np.array([(means.get(name, 0), *[peak] * 3) for name, peak in peaks.items()], fields)
    arrays["detector_peaks"] = np.array(list(peaks.values()), np.float32)[:, None].repeat(blocks.KEPT, axis=1)
    host = np.zeros(1, model_state.HOST)
    assign(host, arrays["host"])
    host["block"] = min(arrays["host"]["blocks"][0], _VOTES // 4), 0, last, arrays["host"]["first_time"][0]
    arrays["host"] = host


def upgrade_fleet(saved: dict[str, Any]) -> dict[str, Any]:
    """Its fleet incidents were of any trouble. They keep their members, and take in no more."""
    lone = {
        name: dict(zip(("host", "opened", "latest", "ended"), fields, strict=True))
        for name, fields in saved["lone"].items()
    }
    for each in lone.values():
        each["symptoms"] = symptoms(msgspec.convert(each["latest"], Event)) if each["latest"] else []
    latest = {("fleet", name): crowd.pop("latest") for name, crowd in saved["groups"].items()}
    crowds = {
        name: crowd | {"id": name, "severity": latest["fleet", name]["severity"], "symptom": _causes(crowd["causes"])}
        for name, crowd in saved["groups"].items()
    }
    if feed := saved["feed"]:
        latest["feed", ""], feed = feed, {"id": feed["id"], "since": feed["started_at"]}
    incidents = [_incident(event, *source) for source, event in latest.items() if event["event"] != "resolved"]
    return saved | {
        "lone": lone,
        "crowds": crowds,
        "feed": feed,
        "incidents": msgspec.to_builtins(HostIncidents(incidents)),
    }


def _causes(counts: dict[str, int]) -> str:
    return ", ".join(f"{cause} on {count}" for cause, count in counts.items())


def _incident(saved: dict[str, Any], check: str, subject: str) -> Incident:
    event = msgspec.convert(saved | ({} if check == ADOPTED else {"check": check}), Event)
    finding = Finding.behind(event, check, subject)
    return Incident(event, {finding.key: finding})
