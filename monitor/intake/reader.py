"""Recognises each record's format and has it decoded, a batch at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from monitor.config import Config
from monitor.config.mappings import AGENTS
from monitor.intake.collectd import Collectd
from monitor.intake.layout import JsonLayout
from monitor.intake.mapping import Agent, Plan
from monitor.intake.native import Native
from monitor.intake.otlp import OtlpJson
from monitor.intake.prometheus import Prometheus
from monitor.intake.protobuf import OtlpProtobuf
from monitor.intake.rows import FAULTS, SAMPLE, Names, Table, join
from monitor.intake.telegraf import TelegrafJson, TelegrafLines, is_line_protocol

MAX_RECORD_BYTES = 8 << 20

Problems = dict[int, tuple[str, str]]  # by a record's place in its batch: the reason, and the details


class Format(NamedTuple):
    name: str
    encoding: str = "JSON"


_DECODERS: dict[Format, type[Agent]] = {
    Format("telegraf"): TelegrafJson,
    Format("telegraf", "line protocol"): TelegrafLines,
    Format("otlp"): OtlpJson,
    Format("otlp", "protobuf"): OtlpProtobuf,
    Format("collectd"): Collectd,
    Format("prometheus"): Prometheus,
}
_TELLTALE_KEYS = {
    "metricbeat": {"@timestamp", "metricset"},
    "telegraf": {"name", "fields"},
    "otlp": {"resourceMetrics"},
    "collectd": {"dsnames", "values"},
    "prometheus": {"name", "labels", "value"},
}
_FAILURES = (ValueError, TypeError, LookupError, OverflowError, RecursionError, DecodeError)

# Python's json module, among others, writes these words. The closing quote is optional so that no string is rescanned.
_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:NaN|Infinity|nan|inf)\b', re.DOTALL)
_lenient = msgspec.json.Decoder(float_hook=float).decode_lines
_strict = msgspec.json.Decoder().decode


class Unreadable(Exception):
    """With the reason and the details."""


class Reader:
    def __init__(self, config: Config, names: Names, host: str = "") -> None:
        self.plan, self._names, self._zone = Plan(config.input), names, ZoneInfo(config.timezone)
        self._forced = None if config.input.format == "auto" else config.input.format
        self._layouts = {
            name: (_first_keys([mapping.time or ""]), _first_keys(self.plan.wanted[name]))
            for name, mapping in self.plan.mappings.items()
            if name not in AGENTS
        }
        native = Native(names, config.input, self._zone, host, lambda keys: self._name(keys) == "native")
        self._decoders: dict[Format, Callable[[Sequence[bytes]], Table]] = {Format("native"): native}
        self._usual: dict[str, Format] = {}
        self.records: Counter[Format] = Counter()
        self.ignored = 0

    def read(self, topic: str, records: Sequence[Any]) -> tuple[Table, Problems]:
        """Rows in the order of their records. A record may be partly good, and so both give rows and be a problem."""
        problems: Problems = {}
        try:  # nearly always, a topic's records are well formed and like its last ones
            usual = self._usual.get(topic) or self.pieces(records[0])[0][0]
            if max(map(len, records)) > MAX_RECORD_BYTES:
                raise ValueError
            if usual.encoding == "JSON" and not all(map(bytes.isascii, records)):
                b" ".join(records).decode()  # decoders do not check the parts that they skip
            rows = self.decoder(usual)(records)
            self._usual[topic] = usual
            self.records[usual] += len(records)
        except (*_FAILURES, Unreadable):
            rows = self._read_each(topic, records, problems)
        if (faulty := rows["rank"] < SAMPLE).any():
            for place, fault in rows[faulty][["offset", "rank"]].tolist():
                problems.setdefault(place, FAULTS[fault])
            rows = rows[~faulty]
        fruitful = np.zeros(len(records), bool)
        fruitful[rows["offset"]] = fruitful[list(problems)] = True
        self.ignored += len(records) - int(np.count_nonzero(fruitful))
        return rows, problems

    def decoder(self, form: Format) -> Callable[[Sequence[bytes]], Table]:
        if form not in self._decoders:
            parts = form.name, self.plan, self._names, self._zone
            if form in _DECODERS:
                self._decoders[form] = _DECODERS[form](*parts)
            else:
                telltales = set().union(*_TELLTALE_KEYS.values(), *chain.from_iterable(self._layouts.values()))
                self._decoders[form] = JsonLayout(*parts, telltales, lambda keys: self._name(keys) == form.name)
        return self._decoders[form]

    def pieces(self, record: bytes | None) -> list[tuple[Format, bytes]]:
        """The record as its decoder wants it: JSON that is batched, or not quite JSON, is taken apart and rewritten."""
        if not record or record.isspace():
            raise Unreadable("empty", "it has no value")
        if len(record) > MAX_RECORD_BYTES:
            raise Unreadable("too_large", f"it is larger than {MAX_RECORD_BYTES >> 20} MiB")
        # Protobuf begins with a newline, and its next byte, a length, can be a brace. JSON has no such control bytes.
        if record.startswith(b"\n") and re.search(rb"[\0-\x08\x0e-\x1f]", record):
            return [(self._allowed(Format("otlp", "protobuf")), record)]
        trimmed = record.removeprefix(b"\xef\xbb\xbf").lstrip()
        if not trimmed.startswith((b"{", b"[")):
            if is_line_protocol(trimmed):
                return [(self._allowed(Format("telegraf", "line protocol")), trimmed)]
            raise Unreadable("unknown_format", "it is not JSON, line protocol or OTLP")
        try:
            objects, whole = _objects(trimmed)
            if not objects or set(map(type, objects)) != {dict}:
                raise Unreadable("unknown_format", "it is JSON, but not an object or an array of objects")
            return [(Format(self._name(each)), trimmed if whole else msgspec.json.encode(each)) for each in objects]
        except RecursionError:
            raise Unreadable("too_deep", "its JSON is nested too deeply") from None
        except ValueError as error:
            raise Unreadable("malformed", str(error)) from None

    def _read_each(self, topic: str, records: Sequence[Any], problems: Problems) -> Table:
        groups: dict[Format, list[tuple[int, bytes]]] = defaultdict(list)
        for place, record in enumerate(records):
            try:
                for form, piece in self.pieces(record):
                    groups[form].append((place, piece))
            except Unreadable as error:
                problems[place] = error.args
        for form, group in groups.items():
            self.records[form] += len({place for place, _ in group})
        if groups:
            self._usual[topic] = max(groups, key=lambda form: len(groups[form]))
        rows = join(self._salvage(form, group, problems) for form, group in groups.items())
        return rows.take(np.argsort(rows["offset"], kind="stable"))

    def _salvage(self, form: Format, group: list[tuple[int, bytes]], problems: Problems) -> Table:
        """Halves a batch that fails until the records to blame stand alone."""
        places, pieces = zip(*group, strict=True)
        try:
            rows = self.decoder(form)(pieces)
        except _FAILURES as error:
            if len(group) > 1:
                half = len(group) // 2
                return join(self._salvage(form, part, problems) for part in (group[:half], group[half:]))
            problems[places[0]] = ("malformed", f"not valid {form.name} {form.encoding}: {str(error)[:200]}")
            return join([])
        rows["offset"] = np.array(places)[rows["offset"]]
        return rows

    def _allowed(self, form: Format) -> Format:
        if self._forced not in (None, form.name):
            raise Unreadable("wrong_format", f"it looks like {form.name}, but input.format is {self._forced}")
        return form

    def _name(self, keys: Collection[str]) -> str:
        """The format of a JSON object, by its keys."""
        if self._forced:
            return self._forced
        present = set(keys)
        for name, telltales in _TELLTALE_KEYS.items():
            if telltales <= present:
                return name
        own = (name for name, (time, series) in self._layouts.items() if time & present and series & present)
        return next(own, "native")


def _first_keys(paths: Collection[str]) -> set[str]:
    return {*paths, *(path.partition(".")[0] for path in paths)}


def _objects(record: bytes) -> tuple[list[Any], bool]:
    """What a JSON record holds, and whether the record is just that one thing."""
    try:
        found, whole = [_strict(record)], True
    except ValueError:
        found, whole = _lenient(_NON_FINITE.sub(lambda match: match[1] or b"null", record)), False
    objects = []
    for each in found:
        if type(each) is dict and len(each) == 1 and type(each.get("metrics")) is list:  # Telegraf's batch
            each = each["metrics"]
        objects += each if type(each) is list else [each]
    return objects, whole and objects == found
