"""Native samples, timestamps, and the limits on records."""

import json
import math
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config import Config
from monitor.intake import Intake, native, recognise, times
from monitor.samples import Layout
from tests.intake.feeding import ONE, configured, read, rows

T = 1767607200
GOOD = b'{"timestamp": "2026-01-05T10:00:00Z", "host": "web-1", "cpu": 41.5}'


def record(**fields):
    return json.dumps({"timestamp": T, "host": "a"} | fields).encode()


@pytest.mark.parametrize(
    "spelling",
    [
        *(T + 0.25, T * 10**3 + 250, T * 10**6 + 250_000, T * 10**9 + 250_000_000, f"{T}.25", f"{T}250"),
        *("2026-01-05T10:00:00.25Z", "2026-01-05t10:00:00.250000000z", "2026-01-05 11:00:00.25+01:00"),
        "2026-01-05T10:00:00.25",
    ],
)
def test_spellings_of_a_time(spelling):
    assert times.parse(spelling) == T + 0.25
    assert times.parse_all([spelling, None])[0] == T + 0.25


@pytest.mark.parametrize("wrong", [None, True, -1, 1e30, 10**400, "", "soon", "nan", "9999-01-01T00:00:00Z", [T], {}])
def test_what_is_no_time(wrong):
    assert math.isnan(times.parse(wrong))


@given(st.datetimes(datetime(1974, 1, 1), datetime(2199, 1, 1)), st.integers(-720, 720))  # noqa: DTZ001
def test_times_agree_with_the_standard_library(moment, minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    microseconds = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    for spelling in (moment.isoformat(), microseconds, microseconds * 1000):
        assert times.parse(spelling) == pytest.approx(moment.timestamp(), rel=0, abs=2e-6)


def test_a_time_with_no_zone_follows_the_configured_one():
    samples, _ = read([record(timestamp="2026-01-05 11:00:00", cpu=1)], Config(timezone="Europe/Berlin"))
    assert samples.time.tolist() == [T]


@pytest.mark.parametrize(
    "spelling",
    [
        GOOD,
        b"\xef\xbb\xbf \n" + GOOD + b"\r\n",
        b"\n" + GOOD,
        b"[" + GOOD + b"]",
        GOOD.replace(b"timestamp", b"Timestamp").replace(b"host", b"HOST"),
        GOOD.replace(b"timestamp", b"time").replace(b"host", b"hostname"),
        GOOD.replace(b"41.5", b'"41.5"'),
        GOOD.replace(b"}", b', "note": "NaN is \\"fine\\"", "up": true, "more": {"x": 1}, "list": [1]}'),
    ],
)
def test_spellings_of_a_sample(spelling):
    assert rows([spelling]) == [(T, "web-1", {"cpu": 41.5})]


@pytest.mark.parametrize("missing", [b"null", b'""', b"NaN", b"-Infinity", b'"NaN"', b"1e999", b"9" * 400, b'"n/a"'])
def test_a_missing_value_leaves_the_other_metrics(missing):
    found = rows([record(memory="?", cpu=1).replace(b'"?"', missing), record(memory=2, cpu=3)])
    assert [values for _, _, values in found] == [{"cpu": 1}, {"memory": 2, "cpu": 3}]


def test_a_record_may_hold_several_samples_and_its_good_ones_count():
    several = [record(cpu=1), record(cpu=2, timestamp="soon"), record(memory=3), record(cpu=4)]
    samples, rejected = read([b"[" + b",".join(several) + b"]", b"\n".join(several)])
    assert [values for _, _, values in samples] == [{"cpu": 1}, {"memory": 3}, {"cpu": 4}] * 2
    assert [(each.offset, each.reason) for each in rejected] == [(0, "bad_time"), (1, "bad_time")]


def test_label_is_the_truth_and_never_a_metric():
    samples, _ = read([record(cpu=1, label=label) for label in (0, 1, True, False, "1", None)])
    assert samples.layouts == [Layout("a", ("cpu",))]
    np.testing.assert_equal(samples.truth, [0, 1, 1, 0, 1, np.nan])
    assert read([GOOD])[0].truth is None


def test_only_the_chosen_tags_are_carried():
    records = [record(cpu=1, team="shop", rack=12, owner="x"), record(cpu=1, host="b", tags={"team": "db"})]
    samples, _ = read(records, configured(labels=["team", "rack"]))
    expected = [Layout("a", ("cpu",), (("team", "shop"), ("rack", "12"))), Layout("b", ("cpu",), (("team", "db"),))]
    assert [samples.layouts[index] for index in samples.layout] == expected


def test_a_file_can_name_the_host():
    assert list(read([b'{"timestamp": 5, "cpu": 1}'], host="file")[0]) == [(5, "file", {"cpu": 1})]


BAD = [
    ("empty", b""),
    ("empty", None),
    ("too_large", record(cpu=1, padding="x" * (8 << 20))),
    ("too_deep", b'{"a":' * 100_000),
    ("malformed", GOOD[:-3]),
    ("malformed", GOOD.replace(b"web", b"\xff")),
    ("malformed", b"\n\x05\x01"),
    ("unknown_format", b"hello, world"),
    ("unknown_format", b"[1, 2]"),
    ("unknown_format", b"[]"),
    ("bad_time", b'{"host": "a", "cpu": 1}'),
    ("no_host", b'{"timestamp": 5, "cpu": 1}'),
    ("no_host", record(cpu=1, host={"name": "a"})),
    ("no_metrics", record(note="x", values={"cpu": 1})),
    ("long_name", record(cpu=1, host="h" * 256)),
    ("long_name", record(**{"m" * 256: 1})),
    ("many_metrics", record(**{f"m{n}": 1 for n in range(257)})),
]


@pytest.mark.parametrize(("reason", "bad"), BAD, ids=[reason for reason, _ in BAD])
def test_a_bad_record_is_rejected_with_its_reason_and_stops_no_other(reason, bad):
    intake = Intake(Config(), [ONE])
    for start in (10, 20):  # before the topic's format is known, and after
        (rejected,) = intake.add(ONE, range(start, start + 3), [GOOD, bad, GOOD])
        assert rejected[:4] == (ONE, start + 1, bad or b"", reason)
        assert list(intake.take()) == [(T, "web-1", {"cpu": 41.5})] * 2


def test_the_limits_themselves_are_allowed():
    ((_, host, values),) = rows([record(host="h" * 255, **{f"{n:0255}": n for n in range(256)})])
    assert (len(host), len(values)) == (255, 256)


def test_a_set_format_is_not_second_guessed():
    lookalike = record(name="x", fields=3)
    assert list(recognise([lookalike], configured(format="native"))) == ["native"]
    assert rows([lookalike], format="native") == [(T, "a", {"fields": 3})]
    assert read([b"cpu,host=a x=1 1"], configured(format="native"))[1][0].reason == "wrong_format"


names = st.text(min_size=1, max_size=5).filter(lambda name: name.lower() not in ("host", "label"))
objects = st.builds(
    lambda time, host, label, team, values: {"timestamp": time, "host": host, "label": label, "labels": team} | values,
    st.floats(0, 4e9),
    names,
    st.sampled_from([0, 1, None]),
    st.fixed_dictionaries({}, optional={"team": names}),
    st.dictionaries(names.filter(lambda name: name != "team"), st.floats(), min_size=1, max_size=3),
)


@given(st.lists(objects, min_size=1, max_size=5))
def test_encoded_samples_read_back_the_same(sent):
    config = configured(labels=["team"])
    first, rejected = read([json.dumps(each).encode() for each in sent], config)
    second, _ = read(list(native.encode(first)), config)
    assert (len(first), rejected, first.layouts) == (len(sent), [], second.layouts)
    assert list(first) == list(second)
    np.testing.assert_equal(first.truth, second.truth)


def test_a_record_with_far_too_many_metrics_costs_no_more_than_its_size():
    wide = json.dumps({"timestamp": 1767607200, "host": "a", **{f"m{n}": 1 for n in range(40_000)}}).encode()
    tracemalloc.start()
    try:
        samples, rejected = read([*[GOOD] * 5000, wide, *[GOOD] * 5000])
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()
    assert (len(samples), [each.reason for each in rejected]) == (10_000, ["many_metrics"])
