"""What counts as an incident, for all hosts and for some."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator

from monitor.config.base import Duration, Section
from monitor.formulas import Formula


class Metric(Section):
    kind: Literal["gauge", "percent", "counter", "count"] | None = Field(
        None,
        description="A `count` is sent only when it is not zero. Unless set, the name or the behaviour tells.",
    )
    unit: str | None = Field(None, max_length=16, description="For summaries, such as B/s or ms. Unless set, by name.")
    direction: Literal["both", "up", "down"] = Field("both", description="Which moves count.")
    min_change: float | None = Field(
        None,
        ge=0,
        description="The least distance from the expected value that counts. Unless set: 5 for a percentage.",
    )
    transform: Literal["none", "log", "sqrt"] = Field("none", description="Score the logarithm or the root instead.")
    ignore: bool = Field(False, description="Do not score it. Derived metrics can still use it.")
    above: float | None = Field(None, allow_inf_nan=False, description="A fixed limit: anything higher is critical.")
    below: float | None = Field(None, allow_inf_nan=False, description="A fixed limit: anything lower is critical.")
    lasting: Duration = Field(0, description="How long it must stay beyond a fixed limit.")

    def rolled_up(self) -> Self:
        """For a group's median of the values that were scored under this rule."""
        unit = f"{(self.unit or '').removesuffix('/s')}/s" if self.kind == "counter" else self.unit
        kind = "percent" if self.kind == "percent" else "gauge"
        return self.model_copy(update={"kind": kind, "unit": unit, "above": None, "below": None, "ignore": False})


# What a name says, in any letter case. Later matches win.
_BY_NAME: dict[str, dict[str, Any]] = {
    r".*(errors|failures)": {"kind": "count"},
    r".*bytes(_.*)?": {"unit": "B"},
    r".*_seconds(_total)?": {"unit": "s"},
    r"traffic|disk|.*bytes_per_sec(ond)?": {"unit": "B/s"},
    r"cpu|memory|.*[_.]percent(age)?": {"kind": "percent"},
    r"disk_used_percent": {"above": 97},  # a disk that has always been full is no less in trouble
    r".*_total": {"kind": "counter"},
}


def _weight(default: float, description: str) -> Any:
    return Field(default, ge=0, allow_inf_nan=False, description=description)


class Weights(Section):
    # `make defaults` fits these.
    jump: float = _weight(0.5, "The distance from the expected values.")
    correlation: float = _weight(0.69, "Metrics that move unlike they do together.")
    record: float = _weight(0.13, "Values beyond all of the last ten days.")
    drift: float = _weight(0.23, "Values that stay beyond their usual ranges.")
    unrest: float = _weight(1.1, "Steps that stay larger than usual.")
    lof: float = _weight(0.57, "The local outlier factor. With 0, a changed rhythm goes unseen.")
    autoencoder: float = _weight(1.9, "The reconstruction error. With 0, a broken relation goes unseen.")


class Textbook(Section):
    lof: float = Field(3.0, gt=1, description="With the `textbook` preset, the raw LOF that is anomalous.")
    error: float = Field(
        0.25, gt=0, description="With the `textbook` preset, the mean squared error that is anomalous."
    )


class HostRules(Section):
    """The settings that can differ from host to host."""

    threshold: float = Field(
        1.0,
        gt=0,
        allow_inf_nan=False,
        description="The score that pages: the one sensitivity setting. Higher is quieter.",
    )
    warm_up: int = Field(150, ge=40, description="Samples that a host is learned from before it can page.")
    accept_after: Duration = Field(6 * 3600, description="How long a change lasts before it is the new normal.")
    silent_after: Duration = Field(180, description="A host is silent after this long, or five intervals if longer.")
    retire_after: Duration = Field(86400, description="How long a silence lasts before it ends as `retired`.")
    forget_after: Duration = Field(7 * 86400, description="How long a retired host's models are kept.")
    metrics: dict[str, Metric] = Field({}, description="Rules by metric name or pattern. Later matches win.")
    derived: dict[str, Annotated[str, AfterValidator(lambda text: Formula(text).text)]] = Field(
        {}, description="More metrics, each a formula over the others, such as `cpu / traffic`."
    )

    @field_validator("silent_after", "retire_after", "forget_after")
    @classmethod
    def _positive(cls, value: float) -> float:
        if value < 1:
            raise ValueError("must be at least 1s")
        return value

    def metric(self, name: str) -> Metric:
        """Every rule that matches, on top of what the name itself says."""
        rule: dict[str, Any] = {}
        for pattern, implied in _BY_NAME.items():
            rule |= implied if re.fullmatch(pattern, name, re.IGNORECASE) else {}
        for pattern, given in self.metrics.items():
            if pattern == name or fnmatchcase(name, pattern):
                rule |= given.model_dump(exclude_unset=True, exclude_none=True)
        return Metric(**({"unit": "%"} if rule.get("kind") == "percent" else {}) | rule)


class Detection(HostRules):
    preset: Literal["default", "textbook"] = Field(
        "default", description="`textbook` is plain windowed LOF and reconstruction error against fixed thresholds."
    )
    textbook: Textbook = Textbook()
    weights: Weights = Field(Weights(), description="Of each detector in the score. `outlierd tune` fits them.")
    hosts: dict[str, HostRules] = Field(
        {}, description="Any of the settings above `preset`, by host pattern or `group=PATTERN`. Later matches win."
    )

    def patterns_of(self, host: str, group: str | None = None) -> tuple[str, ...]:
        names = (host, f"group={group}") if group else (host,)
        return tuple(each for each in self.hosts if fnmatchcase(names[-each.startswith("group=")], each))

    def under(self, patterns: tuple[str, ...]) -> Self:
        """The settings of a host that matches these patterns."""
        merged = self
        for rules in map(self.hosts.__getitem__, patterns):
            changes = {key: getattr(rules, key) for key in rules.model_fields_set}
            inherited = {
                name: merged.metrics.get(name, rule).model_copy(update=rule.model_dump(exclude_unset=True))
                for name, rule in rules.metrics.items()
            }
            changes["metrics"] = {k: v for k, v in merged.metrics.items() if k not in inherited} | inherited
            changes["derived"] = merged.derived | rules.derived
            merged = merged.model_copy(update=changes)
        return merged
