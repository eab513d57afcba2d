"""How an agent's series become metrics. The shipped mappings are in mappings.yaml, in the form that users write."""

import fnmatch
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from monitor.config.base import Section
from monitor.formulas import Formula

AGENTS = ("telegraf", "otlp", "metricbeat", "collectd", "prometheus")

MAX_SERIES, MAX_METRICS = 1024, 256


def _listed(given: object) -> object:
    """One or several. YAML reads `cpu: 0` as a number, but labels are text."""
    each = given if isinstance(given, list) else [given]
    return [str(word).lower() if isinstance(word, int | float) else word for word in each]


def _formulas(texts: list[str]) -> list[str]:
    return [Formula(text).text for text in texts]


Words = Annotated[list[str], BeforeValidator(_listed)]


@cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


class Series(Section):
    """A choice among an agent's series, combined into one number for each host."""

    name: Annotated[Words, Field(min_length=1)] = Field(description="The agent's name for the series, or several.")
    where: dict[str, Words] = Field({}, description="Only series whose labels match these shell-style patterns.")
    unless: dict[str, Words] = Field({}, description="No series whose labels match any of these patterns.")
    kind: Literal["gauge", "counter", "delta"] | None = Field(
        None, description="A counter or a delta becomes a rate per second. Unset: as the record says, or a gauge."
    )
    combine: Literal["sum", "mean", "max", "min"] = Field("sum", description="What to do when several series match.")
    each: str | None = Field(
        None,
        description="A label that names a part of a host, such as a mount point. A formula is then worked out for "
        "each part; the highest result counts, and alerts name that part.",
    )
    max_rate: float | None = Field(None, description="collectd: a value above this shows a host sends raw counters.")

    def matches(self, labels: dict[str, str]) -> bool:
        def fits(label: str, patterns: list[str]) -> bool:
            return bool(_any_of(*patterns).match(labels.get(label, "")))

        return all(fits(*each) for each in self.where.items()) and not any(fits(*each) for each in self.unless.items())


class Mapping(Section):
    """From one agent's series to metrics."""

    host: Words = Field([], description="The labels that may name the entity; the first one present counts.")
    host_suffix: str = Field("", description="An ending to take off the entity's name, such as a port or a domain.")
    replica: Words = Field([], description="Labels that tell apart copies of one series, of which only one counts.")
    time: str | None = Field(None, description="Your own JSON layout: the dotted path of the timestamp.")
    tags: Words = Field([], description="JSON layouts: paths that tell apart several series of one name on a host.")
    rates: bool | None = Field(None, description="collectd: its `StoreRates`. Unset: told from each host's CPU values.")
    series: dict[str, Series] = Field({}, description="Named series. One that no formula uses is a metric by itself.")
    metrics: dict[str, Annotated[Words, AfterValidator(_formulas)]] = Field(
        {}, description="Formulas over the series. Of several, the first with a value counts; `[]` removes a metric."
    )

    def uses(self, metric: str) -> list[str]:
        return [name for formula in self.metrics[metric] for name in Formula(formula).names]

    def over(self, base: Mapping) -> Mapping:
        """These additions, laid over a shipped mapping."""
        formulas = base.model_copy(update={"metrics": base.metrics | self.metrics})
        used = {name for each in (base, formulas) for metric in each.metrics for name in each.uses(metric)}
        alone = {name: [repr(name), *base.metrics.get(name, ())] for name in self.series if name not in used}
        merged = {
            "host": self.host + base.host,
            "tags": self.tags + base.tags,
            "series": base.series | self.series,
            "metrics": base.metrics | alone | self.metrics,
        }
        return base.model_copy(update={key: getattr(self, key) for key in self.model_fields_set} | merged)


def combined(own: dict[str, Mapping]) -> dict[str, Mapping]:
    """The shipped mappings with the user's. Raises ValueError, saying what is wrong."""
    mappings = _shipped() | {name: each.over(_shipped().get(name, Mapping())) for name, each in own.items()}
    for name in own:
        mapping = mappings[name]
        if name in ("auto", "native"):
            raise ValueError(f"a mapping cannot be named {name}")
        if name not in AGENTS and not (mapping.host and mapping.time and mapping.series):
            raise ValueError(
                f"mappings.{name} is not one of {', '.join(AGENTS)}, so it describes a JSON layout of your own, "
                "and needs host, time and series"
            )
        for metric in mapping.metrics:
            if metric.lower() in ("", "timestamp", "host", "label") or len(metric) > 255:
                raise ValueError(f"mappings.{name}: {metric!r} cannot be the name of a metric")
            if unknown := [each for each in mapping.uses(metric) if each not in mapping.series]:
                known = ", ".join(mapping.series)
                raise ValueError(f"mappings.{name}.metrics.{metric} uses {unknown[0]!r}, but its series are {known}")
            for formula in map(Formula, mapping.metrics[metric]):
                if len({bool(mapping.series[each].each) for each in formula.names}) > 1:
                    raise ValueError(f"mappings.{name}: in {formula.text!r}, all series or none must have `each`")
    metrics = {metric for each in mappings.values() for metric in each.metrics}
    if len(metrics) > MAX_METRICS or sum(len(each.series) for each in mappings.values()) > MAX_SERIES:
        raise ValueError(f"mappings may define up to {MAX_METRICS} metrics from {MAX_SERIES} series")
    return mappings


@cache
def _shipped() -> dict[str, Mapping]:
    source = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {agent: Mapping.model_validate(source[agent]) for agent in AGENTS}
