"""The lines that `outlierd check` prints."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from monitor.check.survey import Survey
from monitor.config import Config
from monitor.engine.groups.naming import NAME, Membership, group_of, is_generated
from monitor.events import moment
from monitor.kafka.topics import KafkaNames

CLOCK_SLACK = 600.0  # seconds that a sample may be ahead of this machine before it is worth a word
MOST_METRICS = MOST_GROUPS = 40
MEMORY_TOTALS = {
    *(f"system.memory.{name}" for name in ("utilization", "limit", "linux.available", "linux.shared")),
    "system.linux.memory.available",
}


class Line(NamedTuple):
    level: Literal["heading", "ok", "warning", "error", ""]
    text: str


def some(names: Collection[str], most: int = 8) -> str:
    return ", ".join(sorted(names)[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    size, unit = next(
        each for each in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if each[0] <= max(1, seconds / 2)
    )
    return f"{seconds / size:.3g} {unit}"


def data(survey: Survey, config: Config, now: float) -> Iterator[Line]:
    if not survey.records:
        yield Line("error", "no usable sample: the topic is empty. Is the agent writing to it?")
        return
    formats = [f"{form.name} {form.encoding} ({count:,} records)" for form, count in survey.formats.most_common()]
    if formats:
        yield Line("ok" if survey.values else "", f"format: {', '.join(formats)}")
    if survey.values:
        yield from _samples(survey, now)
        yield from _groups(survey, config)
        yield from _settings(survey, config)
    else:
        advice = "input.mappings can add the series that they hold" if survey.ignored else "see why below"
        yield Line("error", f"no usable sample in {survey.records:,} records: {advice}")
    if survey.unused or survey.ignored:
        whole = f"{survey.ignored:,} of {survey.records:,} records hold nothing in use; " if survey.ignored else ""
        yield Line("", f"ignored: {whole}{some(survey.unused, 60) or 'their labels match no mapping'}")
    for reason, count in survey.rejected.most_common():
        (_, partition), offset, value, _, detail = survey.examples[reason]
        yield Line("warning", f"rejected: {count:,} of {survey.records:,} records ({reason}): {detail}")
        yield Line("", f"  partition {partition}, offset {offset}: {value[:200].decode(errors='replace')}")


def _samples(survey: Survey, now: float) -> Iterator[Line]:
    yield Line("ok", f"hosts: {len(survey.times):,} ({some(survey.times)})")
    if steps := [float(np.median(np.diff(each))) for each in survey.times.values() if len(each) > 1]:
        low, usual, high = map(duration, (min(steps), float(np.median(steps)), max(steps)))
        yield Line("ok", f"interval: {usual}" + (f" (from {low} to {high})" if low != high else ""))
    else:
        yield Line("warning", "interval: unknown, since no host has two samples yet")
    yield Line("ok", f"metrics: {len(survey.values)}, with their latest values")
    shown = dict(list(survey.values.items())[:MOST_METRICS])
    for metric, values in shown.items():
        span = " to ".join(dict.fromkeys(f"{end(values.values()):.4g}" for end in (min, max)))
        yield Line("", f"  {metric:{max(map(len, shown))}}  {span}, on {len(values):,} of {len(survey.times):,} hosts")
    if rest := survey.values.keys() - shown.keys():
        yield Line("", f"  {some(rest)}")
    if early := [host for host, times in survey.times.items() if times[-1] > now + CLOCK_SLACK]:
        yield Line("warning", f"timestamps in the future, from {some(early)}: check their clocks and time zones")
    if past := [times[-1] for times in survey.times.values() if times[-1] <= now + CLOCK_SLACK]:
        age = duration(max(now - max(past), 0) // 1)
        yield Line("", f"newest sample: {moment(max(past)):%Y-%m-%d %H:%M:%S} UTC, {age} ago")


def _groups(survey: Survey, config: Config) -> Iterator[Line]:
    members = defaultdict[Membership, set[str]](set)
    for layout in survey.samples.layouts:
        if found := group_of(layout.host, layout.tags, config.input.group_by):
            members[found].add(layout.host)
    alone = len(survey.times.keys() - set().union(*members.values()))
    yield Line("ok", f"groups: {len(members):,}" + f", and {alone:,} of the hosts are in none" * bool(alone))
    for found, hosts in sorted(members.items(), key=lambda pair: (-len(pair[1]), pair[0]))[:MOST_GROUPS]:
        trial = found.source == NAME and not any(map(is_generated, hosts))
        why = found.why + ". It counts once they are seen to move together" * trial
        yield Line("", f"  {found.group}: {len(hosts):,} ({some(hosts, 3)}), since {why}")


def _settings(survey: Survey, config: Config) -> Iterator[Line]:
    """Where the configuration expects what the data does not show."""
    if config.kafka.keyed and (scattered := [host for host, seen in survey.partitions.items() if len(seen) > 1]):
        yield Line("error", f"kafka.keyed is true, but these hosts are on several partitions: {some(scattered)}")
    if absent := set(config.input.labels) - {key for each in survey.samples.layouts for key, _ in each.labels}:
        yield Line("warning", f"input.labels names {some(absent)}, which no sample carries")
    otlp = survey.series.get("otlp", set())
    if "system.memory.usage" in otlp and not otlp & MEMORY_TOTALS:
        yield Line(
            "warning",
            "the Collector sends no total of memory, so `memory` reads too low on hosts with much shared memory: "
            "enable system.memory.utilization in its memory scraper",
        )
    for name, mapping in config.input.mappings.items():
        asked = {source for series in mapping.series.values() for source in series.name}
        if name in survey.series and (unseen := asked - survey.series[name]):
            yield Line("warning", f"input.mappings.{name} asks for {some(unseen)}, which no record holds")


def needs(config: Config) -> Iterator[Line]:
    names = KafkaNames(config.kafka)
    yield Line("heading", "Topics that the daemon creates if they are missing, in either delivery mode")
    for name, partitions, required, preferences in names.topics():
        settings = {**required, **preferences}
        options = [f"--partitions {partitions}"] * (partitions > 0) + [f"--config {k}={v}" for k, v in settings.items()]
        yield Line("", " ".join([f"--topic {name}", *options]))
    basic = names.acls("at-least-once")
    extra = [acl for acl in names.acls("exactly-once") if acl not in basic]
    principal = shlex.quote(f"User:{config.kafka.sasl.username or 'NAME'}")
    for heading, acls in (
        (f"ACLs for at-least-once delivery, each after: kafka-acls.sh --add --allow-principal {principal}", basic),
        ("ACLs for exactly-once delivery: those above, and", extra),
    ):
        yield Line("heading", heading)
        for resource, name, prefixed, operations in acls:
            pattern = ["--resource-pattern-type prefixed"] * prefixed
            yield Line(
                "", " ".join([f"--{resource} {name}", *pattern, *(f"--operation {each}" for each in operations)])
            )
